//! A controller whose every word the test chooses, and a real agent to talk to it.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use prost::Message;
use rcgen::{BasicConstraints, CertificateParams, CertificateSigningRequestParams};
use rcgen::{CertifiedIssuer, DnType, IsCa, KeyPair, SanType, SigningKey};
use skerry_config::Settings;
use skerry_model::{AttemptEnd, Launch, Megabytes, StepEnd};
use skerry_proto::dial::RunDir;
use skerry_proto::v1::agents_server::{Agents, AgentsServer};
use skerry_proto::v1::{
    agent_message::Message as FromAgent, controller_message::Message as ToAgent,
};
use skerry_proto::{
    CALLER_HEADER, CONTROLLER_TLS_NAME, Wire, credential_message, node_tls_name, v1,
};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_stream::wrappers::{ReceiverStream, TcpListenerStream, UnixListenerStream};
use tonic::service::Routes;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};
use tonic::{Request, Response, Status, Streaming};

use crate::{Agent, NodeName};

type Orders = Result<v1::ControllerMessage, Status>;

#[derive(Clone)]
struct Service {
    authority: Arc<CertifiedIssuer<'static, KeyPair>>,
    address: String,
    sessions: mpsc::Sender<Session>,
}

#[tonic::async_trait]
impl Agents for Service {
    type SessionStream = ReceiverStream<Orders>;

    async fn enrol(
        &self,
        request: Request<v1::EnrolRequest>,
    ) -> Result<Response<v1::EnrolResponse>, Status> {
        let asked = CertificateSigningRequestParams::from_pem(&request.get_ref().signing_request);
        let mut asked = asked.unwrap();
        let name = node_tls_name(&request.get_ref().node);
        asked.params.subject_alt_names = vec![SanType::DnsName(name.try_into().unwrap())];
        let certificate = asked.signed_by(&self.authority).unwrap().pem();
        let (authority, address) = (self.authority.pem(), self.address.clone());
        Ok(Response::new(v1::EnrolResponse { certificate, authority, address }))
    }

    async fn session(
        &self,
        request: Request<Streaming<v1::AgentMessage>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let (orders, stream) = mpsc::channel(8);
        let mut reports = request.into_inner();
        let Some(FromAgent::Hello(hello)) = reports.message().await?.unwrap().message else {
            panic!("a session opens with Hello");
        };
        self.sessions.send(Session { hello, orders, reports }).await.ok();
        Ok(Response::new(stream.into()))
    }
}

pub struct Controller {
    pub port: u16,
    pub authority: Arc<CertifiedIssuer<'static, KeyPair>>,
    sessions: mpsc::Receiver<Session>,
    _servers: JoinSet<Result<(), tonic::transport::Error>>,
}

impl Controller {
    /// Each has an authority of its own. It refuses every other call by naming its callers.
    pub async fn start(folder: &Path) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "authority");
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let authority = CertifiedIssuer::self_signed(params, key).unwrap();
        let (key, params) = (KeyPair::generate().unwrap(), [CONTROLLER_TLS_NAME.into()]);
        let own = CertificateParams::new(params).unwrap().signed_by(&key, &authority).unwrap();
        let tls = ServerTlsConfig::new()
            .identity(Identity::from_pem(own.pem(), key.serialize_pem()))
            .client_ca_root(Certificate::from_pem(authority.pem()));

        let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = tcp.local_addr().unwrap();
        let run_dir = RunDir(folder.join("run"));
        std::fs::remove_file(run_dir.controller_socket()).ok();
        let unix = run_dir.listen(&run_dir.controller_socket()).unwrap();
        let (sender, sessions) = mpsc::channel(8);
        let authority = Arc::new(authority);
        let service = Service {
            authority: authority.clone(),
            address: address.to_string(),
            sessions: sender,
        };
        let name_callers = |headers: http::HeaderMap| async move {
            let callers: Vec<_> = headers.get_all(CALLER_HEADER).iter().collect();
            Status::not_found(format!("{callers:?}")).into_http::<tonic::body::Body>()
        };
        let routes =
            Routes::new(AgentsServer::new(service)).into_axum_router().fallback(name_callers);

        let mut servers = JoinSet::new();
        let local = Server::builder().add_routes(routes.clone().into());
        servers.spawn(local.serve_with_incoming(UnixListenerStream::new(unix)));
        let remote = Server::builder().tls_config(tls).unwrap().add_routes(routes.into());
        servers.spawn(remote.serve_with_incoming(TcpListenerStream::new(tcp)));
        Self { port: address.port(), authority, sessions, _servers: servers }
    }

    pub fn sign(&self, claims: &v1::Claims) -> v1::Credential {
        let claims = claims.encode_to_vec();
        let signature = self.authority.key().sign(&credential_message(&claims)).unwrap();
        v1::Credential { claims, signature }
    }

    pub async fn welcome(&mut self, epoch: u64) -> Session {
        self.welcome_with_heartbeat(epoch, 600_000).await
    }

    pub async fn welcome_with_heartbeat(&mut self, epoch: u64, heartbeat_interval: u64) -> Session {
        let session = self.sessions.recv().await.unwrap();
        let machine = skerry_topology::Machine::plain(1, 1, 1, Megabytes(1)).to_wire();
        let welcome = v1::Welcome { epoch, heartbeat_interval, machine, ..Default::default() };
        session.send(ToAgent::Welcome(welcome)).await;
        session
    }
}

pub struct Session {
    pub hello: v1::Hello,
    orders: mpsc::Sender<Orders>,
    reports: Streaming<v1::AgentMessage>,
}

impl Session {
    pub async fn send(&self, message: ToAgent) {
        self.orders.send(Ok(v1::ControllerMessage { message: Some(message) })).await.unwrap();
    }

    pub async fn launch(&self, epoch: u64, launch: &Launch, script: &str) {
        let variables = vec![b"PATH=/usr/bin:/bin".into()];
        let environment = v1::Environment { variables, limits: Vec::new() }.encode_to_vec();
        let script = format!("#!/bin/sh\n{script}\n").into();
        let order = v1::LaunchOrder { epoch, launch: launch.to_wire(), script, environment };
        self.send(ToAgent::Launch(order)).await;
    }

    pub async fn next_message(&mut self) -> FromAgent {
        self.reports.message().await.unwrap().unwrap().message.unwrap()
    }

    pub async fn next_step_end(&mut self) -> StepEnd {
        loop {
            let report = self.reports.message().await.unwrap().unwrap();
            if let Some(FromAgent::StepEnded(end)) = report.message {
                return Wire::from_wire(end).unwrap();
            }
        }
    }

    /// None once the agent has left.
    pub async fn next_end(&mut self) -> Option<AttemptEnd> {
        loop {
            if let Some(FromAgent::Ended(end)) = self.reports.message().await.ok()??.message {
                return Some(Wire::from_wire(end).unwrap());
            }
        }
    }
}

/// The agent of n1, on a thread and runtime of its own. Dropping it is as if it were killed.
pub struct RunningAgent(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl RunningAgent {
    /// `port` is the one that slurm.conf would give.
    pub fn start(folder: &Path, port: u16) -> Self {
        let mut settings = Settings::default();
        settings.agent.files.state_dir = Some(folder.join("spool"));
        settings.controller.port = port;
        settings.nodes = vec![skerry_config::NodeConfig::new("n1")];
        (settings.nodes[0].pretend, settings.nodes[0].port) = (true, 0);
        let kernel_log = folder.join("kernel.log");
        std::fs::File::options().create(true).append(true).open(&kernel_log).unwrap();
        settings.nodes[0].sources.kernel_log = Some(kernel_log);
        let run_dir = RunDir(folder.join("run"));
        std::fs::remove_file(run_dir.agent_socket("n1")).ok();
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let name = NodeName::choose(Some("n1"), &[]).unwrap();
                tokio::select! {
                    failed = Agent::open(settings, name, run_dir, None).unwrap().run() => drop(failed.unwrap()),
                    _ = stopped => {}
                }
            });
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for RunningAgent {
    fn drop(&mut self) {
        let (stop, thread) = self.0.take().unwrap();
        drop(stop);
        thread.join().ok();
    }
}
