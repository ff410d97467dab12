//! An agent that does only what a test tells it.

use std::time::Duration;

use rcgen::{CertificateParams, KeyPair};
use skerry_model::{AttemptEnd, AttemptId, EndCause, ExitStatus, Launch, Megabytes, Text};
use skerry_proto::v1::agent_message::Message as FromAgent;
use skerry_proto::v1::agents_client::AgentsClient;
use skerry_proto::v1::controller_message::Message as ToAgent;
use skerry_proto::{CONTROLLER_TLS_NAME, Wire, v1};
use skerry_topology::Machine;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Status, Streaming};

use super::harness::{Cluster, soon};

pub struct Credentials {
    pub enrolment: v1::EnrolResponse,
    /// None presents no certificate.
    pub key: Option<String>,
}

pub fn signing_request() -> (String, String) {
    signing_request_for(&KeyPair::generate().unwrap())
}

fn signing_request_for(key: &KeyPair) -> (String, String) {
    let request = CertificateParams::default().serialize_request(key).unwrap();
    (request.pem().unwrap(), key.serialize_pem())
}

impl Credentials {
    /// A node keeps its key, since a new one would shut out its earlier connections.
    pub async fn enrol(cluster: &Cluster, node: &str) -> Self {
        let file = cluster.folder.path().join(format!("{node}.key"));
        let kept = std::fs::read_to_string(&file).map(|pem| KeyPair::from_pem(&pem).unwrap());
        let (signing_request, key) =
            kept.map_or_else(|_| signing_request(), |key| signing_request_for(&key));
        std::fs::write(file, &key).unwrap();
        let request = v1::EnrolRequest { node: node.into(), signing_request };
        let answer = AgentsClient::new(cluster.socket.clone()).enrol(request).await.unwrap();
        Self { enrolment: answer.into_inner(), key: Some(key) }
    }

    pub fn channel(&self) -> Channel {
        let v1::EnrolResponse { certificate, authority, address } = &self.enrolment;
        let mut tls = ClientTlsConfig::new()
            .domain_name(CONTROLLER_TLS_NAME)
            .ca_certificate(Certificate::from_pem(authority));
        if let Some(key) = &self.key {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        let endpoint = Endpoint::from_shared(format!("https://{address}")).unwrap();
        endpoint.tls_config(tls).unwrap().connect_lazy()
    }
}

pub struct Agent {
    pub welcome: v1::Welcome,
    reports: mpsc::Sender<v1::AgentMessage>,
    orders: Streaming<v1::ControllerMessage>,
}

pub fn hello(running: &[AttemptId]) -> v1::Hello {
    let machine = Machine::plain(1, 4, 1, Megabytes(4096)).to_wire();
    v1::Hello { incarnation: 1, machine, running: running.to_vec().to_wire(), ..Default::default() }
}

impl Agent {
    pub async fn join(cluster: &Cluster) -> Self {
        Self::open(cluster, hello(&[])).await.unwrap()
    }

    pub async fn open(cluster: &Cluster, hello: v1::Hello) -> Result<Self, Status> {
        Self::with(&Credentials::enrol(cluster, "n1").await, hello).await
    }

    pub async fn with(credentials: &Credentials, hello: v1::Hello) -> Result<Self, Status> {
        let mut client = AgentsClient::new(credentials.channel());
        let (reports, stream) = mpsc::channel(16);
        let orders = client.session(ReceiverStream::new(stream)).await?.into_inner();
        let mut agent = Self { welcome: v1::Welcome::default(), reports, orders };
        agent.send(FromAgent::Hello(hello)).await;
        match agent.next().await? {
            ToAgent::Welcome(welcome) => Ok(Self { welcome, ..agent }),
            other => panic!("{other:?} came before the welcome"),
        }
    }

    pub async fn send(&self, message: FromAgent) {
        self.reports
            .send(v1::AgentMessage { message: Some(message), gpu_use: Vec::new() })
            .await
            .unwrap();
    }

    pub async fn next(&mut self) -> Result<ToAgent, Status> {
        let message = soon(self.orders.message()).await?.and_then(|message| message.message);
        message.ok_or_else(|| Status::unavailable("the stream ended"))
    }

    /// Passes over other messages.
    pub async fn launch(&mut self) -> (AttemptId, v1::LaunchOrder) {
        loop {
            if let ToAgent::Launch(order) = self.next().await.unwrap() {
                return (Launch::from_wire(order.launch.clone()).unwrap().attempt, order);
            }
        }
    }

    pub async fn finish(&self, attempt: AttemptId, code: u8) {
        let (cause, exit) = (EndCause::Exited, ExitStatus { code, signal: 0 });
        let end = AttemptEnd {
            attempt,
            cause,
            exit,
            ago: Duration::ZERO,
            explanation: Text::default(),
            epilog: Default::default(),
            usage: None,
        };
        self.send(FromAgent::Ended(end.to_wire())).await;
    }

    pub async fn hung_up(&mut self) -> Status {
        loop {
            if let Err(why) = self.next().await {
                return why;
            }
        }
    }
}
