//! A standby's doors. Commands at its socket are passed on to the leader, and machines at its TLS
//! port are told who leads, or why nobody does.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::{Request, Response};
use skerry_proto::dial::watchful;
use skerry_proto::lobby::{Lobby, Ticket};
use skerry_proto::relay::{self, Upstream};
use skerry_proto::store::v1::Leader;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::server::{TcpIncoming, TlsConnectInfo};
use tonic::transport::{Channel, Endpoint, Server};

use crate::daemon::{HANDSHAKE_PATIENCE, MAX_STRANGERS};
use crate::identity::Authority;
use crate::listen::Doors;

/// The way to the leader.
#[derive(Clone)]
pub struct Way {
    pub name: String,
    pub address: String,
    pub channel: Channel,
}

impl Way {
    /// It connects at the first call.
    pub fn to(
        leader: &Leader,
        authority: &Authority,
        own_name: &str,
        lease: Duration,
    ) -> Result<Self> {
        skerry_proto::node::prefer_x25519();
        let Leader { name, address } = leader.clone();
        let tls = authority.standby_tls(own_name)?.timeout(lease);
        let endpoint = Endpoint::from_shared(format!("https://{address}"))?.tls_config(tls)?;
        Ok(Self { name, address, channel: relay::roomy(watchful(endpoint, lease)).connect_lazy() })
    }
}

/// What the doors are told.
pub struct Porter {
    own_name: String,
    upstream: watch::Sender<Result<Channel, Status>>,
    /// For members, and for strangers.
    answers: watch::Sender<[Status; 2]>,
    /// None until the controller knows its cluster's.
    authority: watch::Sender<Option<Arc<Authority>>>,
}

impl Porter {
    pub fn new(own_name: &str) -> Self {
        let starting = || Status::unavailable(format!("the controller {own_name} is starting"));
        Self {
            own_name: own_name.into(),
            upstream: watch::Sender::new(Err(starting())),
            answers: watch::Sender::new([starting(), starting()]),
            authority: watch::Sender::default(),
        }
    }

    pub fn authority(&self) -> Option<Arc<Authority>> {
        self.authority.borrow().clone()
    }

    pub fn serve_under(&self, authority: Arc<Authority>) {
        self.authority.send_replace(Some(authority));
    }

    pub fn show(&self, way: &Way) {
        let words = format!("{} stands by, and {} leads", self.own_name, way.name);
        let answer = skerry_proto::referral(words, &way.address);
        self.answers.send_replace([answer.clone(), answer]);
        self.upstream.send_modify(|upstream| *upstream = Ok(way.channel.clone()));
    }

    pub fn turn_away(&self, why: &str) {
        let answer = Status::unavailable(format!(
            "no controller leads, as far as {} knows: {why}",
            self.own_name
        ));
        self.answers.send_replace([answer.clone(), Status::unavailable("no controller leads")]);
        self.upstream.send_modify(|upstream| *upstream = Err(answer));
    }

    /// Serves until it fails, or its runtime ends.
    pub fn open(&self, doors: Doors) -> impl Future<Output = Result<()>> + use<> {
        let upstream: Upstream = self.upstream.subscribe();
        let (answers, authority) = (self.answers.subscribe(), self.authority.subscribe());
        let lost = format!("the standby {} cannot reach the leader", self.own_name);
        async move {
            let listeners = doors.listen(None)?;
            let commands =
                relay::serve(listeners.unix, upstream, |_| true, Status::unavailable(lost));
            tokio::select! {
                ended = commands => Ok(ended?),
                ended = answer_machines(listeners.tcp, answers, authority) => ended,
            }
        }
    }
}

async fn answer_machines(
    port: TcpListener,
    answers: watch::Receiver<[Status; 2]>,
    mut authority: watch::Receiver<Option<Arc<Authority>>>,
) -> Result<()> {
    let known = authority.wait_for(Option::is_some).await?.clone();
    let Some(authority) = known else { return Ok(()) };
    let service = tower::service_fn(move |request: Request<Body>| {
        let connection = request.extensions().get::<TlsConnectInfo<Ticket>>();
        let is_stranger = connection.and_then(TlsConnectInfo::peer_certs).is_none();
        let answer: Response<Body> = answers.borrow()[usize::from(is_stranger)].clone().into_http();
        std::future::ready(Ok::<_, Infallible>(answer))
    });
    let lobby = Lobby::for_strangers(MAX_STRANGERS);
    let arrivals = lobby.arrivals(TcpIncoming::from(port).with_nodelay(Some(true)));
    let server =
        Server::builder().tls_config(authority.server_tls()?.timeout(HANDSHAKE_PATIENCE))?;
    tokio::select! {
        ended = server.serve_with_incoming(service, arrivals) => Ok(ended?),
        never = lobby.expel_idlers() => match never {},
    }
}
