//! The link to the controller: finding it, dialling it, and dialling again.

mod credentials;
mod outbox;
mod renewal;
mod session;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::error::Error;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use skerry_config::ControllerSettings;
use skerry_proto::refusal_of;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

pub use self::credentials::{Certificates, Credentials};
use self::renewal::keep_renewed;
use self::session::Session;
use crate::Local;
use crate::enrolment::{Address, Enrolment};
use crate::forward::{self, Upstream};
use crate::health::Monitor;
use crate::jobs::Jobs;
use crate::node::Membership;
use crate::spool::Spool;

/// For each of enrolling, connecting and being welcomed.
const PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Grows with the outage, so that a restart costs little time and a long absence little effort.
fn pause_after(outage: Duration) -> Duration {
    (outage / 25).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

/// The node's certificate no longer counts, and only a token can help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ShutOut(String);

/// What the controller said, without gRPC's trappings.
pub fn plainly(status: Status) -> anyhow::Error {
    match refusal_of(&status) {
        Some(refusal) if refusal.cause.is_empty() => anyhow!("{refusal}"),
        Some(refusal) => anyhow!("{}", refusal.cause),
        None if status.code() == Code::Unauthenticated => ShutOut(status.message().into()).into(),
        None if status.source().is_some() => root_cause(status),
        None => anyhow!("{}", status.message()),
    }
}

/// A transport's errors come wrapped in layers that add nothing.
pub fn root_cause(error: impl Into<anyhow::Error>) -> anyhow::Error {
    anyhow!("{}", error.into().root_cause())
}

pub fn endpoint(address: &impl Display) -> Result<Endpoint> {
    let endpoint = Endpoint::from_shared(format!("https://{address}"))?;
    Ok(endpoint.connect_timeout(PATIENCE).tcp_nodelay(true))
}

/// As `host:port`. With none configured, the controller is on this machine.
fn configured_addresses(controller: &ControllerSettings) -> Vec<String> {
    let hosts = controller.hosts.iter().map(|host| host.address.as_ref().unwrap_or(&host.name));
    let hosts = hosts.map(String::as_str).chain(controller.hosts.is_empty().then_some("127.0.0.1"));
    let with_port = |host: &str| Address { host: host.into(), port: controller.port }.to_string();
    hosts.filter(|_| controller.port != 0).map(with_port).collect()
}

pub struct Link {
    local: Arc<Local>,
    credentials: Credentials,
    /// None unless the node joined by a token.
    enrolment: Option<Enrolment>,
    /// The next to try comes first.
    addresses: Vec<String>,
    upstream: watch::Sender<Result<Channel, Status>>,
    configuration: watch::Sender<Vec<u8>>,
    membership: watch::Sender<Option<Arc<Membership>>>,
}

impl Link {
    pub fn new(
        local: &Arc<Local>,
        controller: &ControllerSettings,
        spool: &Spool,
        enrolment: Option<Enrolment>,
    ) -> Result<(Self, Upstream)> {
        let credentials = match &enrolment {
            Some(enrolment) => enrolment.credentials()?,
            None => Credentials::open(spool.credentials())?,
        };
        let (upstream, for_commands) = watch::channel(Err(forward::unreachable()));
        let joined = enrolment.iter().flat_map(Enrolment::addresses);
        let mut addresses = Vec::from_iter(joined.map(|address| address.to_string()));
        let mut configured = configured_addresses(controller);
        configured.retain(|address| !addresses.contains(address));
        addresses.extend(configured);
        // Running steps can be reached again at once, even if the controller is away.
        let stored = credentials.stored().filter(|it| it.authority == spool.state().authority);
        let stored = stored.and_then(|stored| credentials.membership(&stored).ok());
        let (local, membership) = (Arc::clone(local), watch::Sender::new(stored.map(Arc::new)));
        let configuration = watch::Sender::default();
        let link =
            Self { local, credentials, enrolment, addresses, upstream, configuration, membership };
        Ok((link, for_commands))
    }

    /// The digest of the controller's configuration, told at each connection and each change.
    pub fn configuration(&self) -> watch::Receiver<Vec<u8>> {
        self.configuration.subscribe()
    }

    pub fn membership(&self) -> watch::Receiver<Option<Arc<Membership>>> {
        self.membership.subscribe()
    }

    pub async fn keep_up(mut self, mut jobs: Jobs, monitor: Monitor) -> Infallible {
        jobs.tend_during(monitor.first_looks()).await;
        let mut down_since = Instant::now();
        let mut said = Vec::new();
        loop {
            let problem = match self.connect(&mut jobs, &monitor).await {
                Ok((session, channel)) => {
                    let up_since = Instant::now();
                    let Err(problem) = tokio::select! {
                        ended = session.run(&mut jobs, &self.configuration) => ended,
                        never = keep_renewed(channel), if self.enrolment.is_some() => Ok(never),
                    };
                    self.refuse_calls(forward::unreachable());
                    // A session that ends at once is part of the same outage.
                    if up_since.elapsed() > LONGEST_PAUSE {
                        down_since = Instant::now();
                        said.clear();
                    }
                    format!("lost the controller: {problem:#}")
                }
                Err(problem) if problem.is::<ShutOut>() => {
                    jobs.tend_during(self.come_back(problem)).await
                }
                Err(problem) => {
                    let tried = self.addresses.len().min(1);
                    self.addresses.rotate_left(tried);
                    format!("waiting for the controller: {problem:#}")
                }
            };
            if !said.contains(&problem) {
                tracing::warn!("{}", skerry_model::Text::from(problem.as_str()));
                said.truncate(15);
                said.insert(0, problem);
            }
            jobs.tend_during(sleep(pause_after(down_since.elapsed()))).await;
        }
    }

    fn refuse_calls(&self, answer: Status) {
        self.upstream.send_modify(|upstream| *upstream = Err(answer));
    }

    /// Joins again if there is a token to do it with, and says what came of that.
    async fn come_back(&mut self, problem: anyhow::Error) -> String {
        let shut_out = format!("this node is shut out: {}", problem.root_cause());
        let Some(enrolment) = &mut self.enrolment else { return shut_out };
        match enrolment.join_again(&self.credentials).await {
            Ok(()) => {
                self.refuse_calls(forward::unreachable());
                format!("{shut_out}; it has joined again")
            }
            Err(obstacle) => {
                self.refuse_calls(Status::unauthenticated(&shut_out));
                format!("{shut_out}; it cannot join again: {obstacle:#}")
            }
        }
    }

    async fn connect(&mut self, jobs: &mut Jobs, monitor: &Monitor) -> Result<(Session, Channel)> {
        let (certificates, address) = jobs.tend_during(self.find_controller()).await?;
        jobs.join(&certificates.authority).await?;
        self.announce(&certificates)?;
        let open = async {
            let endpoint = endpoint(&address)?.tls_config(self.credentials.tls(&certificates))?;
            let channel = jobs.tend_during(endpoint.connect()).await.map_err(root_cause)?;
            let session = Session::open(channel.clone(), &self.local, jobs, monitor).await?;
            anyhow::Ok((session, channel, endpoint))
        };
        let opened = timeout(PATIENCE, open).await.unwrap_or(Err(anyhow!("no answer")));
        let (session, channel, endpoint) = opened.with_context(|| address.clone())?;
        tracing::info!("connected to the controller at {address}");
        // Commands get a connection of their own, with room for many that have stopped reading, so
        // that they hold up neither the node's orders nor each other.
        let for_commands = endpoint
            .initial_stream_window_size(1 << 18)
            // More than all of one user's calls can fill with answers that nobody reads.
            .initial_connection_window_size(3 << 29)
            .http2_keep_alive_interval(PATIENCE);
        self.upstream.send_modify(|upstream| *upstream = Ok(for_commands.connect_lazy()));
        Ok((session, channel))
    }

    /// Tells the Node service of a new cluster. Another certificate from the same one is no news.
    fn announce(&self, certificates: &Certificates) -> Result<()> {
        let is_known = |known: &Arc<Membership>| known.authority == certificates.authority;
        if !self.membership.borrow().as_ref().is_some_and(is_known) {
            self.membership.send_replace(Some(self.credentials.membership(certificates)?.into()));
        }
        Ok(())
    }

    /// A controller on this machine enrols the node each time, since its port or its whole state may
    /// be new. Any other, and one that was joined by token, is dialled with the stored certificate.
    async fn find_controller(&mut self) -> Result<(Certificates, String)> {
        if self.enrolment.is_some() {
            return self.stored().context("this node's certificate is gone: restart with a token");
        }
        let socket = self.local.run_dir.controller_socket();
        let enrolled =
            timeout(PATIENCE, self.credentials.enrol(&socket, &self.local.name.node)).await;
        enrolled.unwrap_or(Err(anyhow!("no answer"))).or_else(|problem| {
            let problem = problem.context(format!(
                "this machine has not joined one (--join), and cannot enrol through {}",
                socket.display()
            ));
            self.stored().ok_or(problem)
        })
    }

    fn stored(&self) -> Option<(Certificates, String)> {
        self.credentials.stored().zip(self.addresses.first().cloned())
    }
}
