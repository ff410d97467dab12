//! The link to the controller: finding it, dialling it, and dialling again.

mod controllers;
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

use anyhow::{Context, Result, anyhow, ensure};
use skerry_config::ControllerSettings;
use skerry_proto::{leader_in, refusal_of, relay};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use self::controllers::{Controllers, Reached};
pub use self::credentials::{Certificates, Credentials};
use self::renewal::keep_renewed;
use self::session::Session;
use crate::Local;
use crate::enrolment::Enrolment;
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

/// A standby's answer.
#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub struct Referral {
    words: String,
    /// As `host:port`.
    pub leader: String,
}

/// What the controller said, without gRPC's trappings.
pub fn plainly(status: Status) -> anyhow::Error {
    if let Some(leader) = leader_in(&status) {
        return Referral { words: status.message().into(), leader }.into();
    }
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
    skerry_proto::node::prefer_x25519();
    let endpoint = Endpoint::from_shared(format!("https://{address}"))?;
    Ok(endpoint.connect_timeout(PATIENCE).tcp_nodelay(true))
}

pub struct Link {
    local: Arc<Local>,
    credentials: Credentials,
    /// None unless the node joined by a token.
    enrolment: Option<Enrolment>,
    controllers: Controllers,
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
        let controllers = Controllers::new(joined, controller);
        // Running steps can be reached again at once, even if the controller is away.
        let stored = credentials.stored().filter(|it| it.authority == spool.state().authority);
        let stored = stored.and_then(|stored| credentials.membership(&stored).ok());
        let (local, membership) = (Arc::clone(local), watch::Sender::new(stored.map(Arc::new)));
        let configuration = watch::Sender::default();
        let link = Self {
            local,
            credentials,
            enrolment,
            controllers,
            upstream,
            configuration,
            membership,
        };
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
            let problem = match self.connect(&mut jobs, &monitor, down_since).await {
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
                    match problem.downcast_ref() {
                        Some(Referral { leader, .. }) => {
                            self.controllers.follow_referral(leader.clone())
                        }
                        None => self.controllers.pass_over_next(),
                    }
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

    async fn connect(
        &mut self,
        jobs: &mut Jobs,
        monitor: &Monitor,
        down_since: Instant,
    ) -> Result<(Session, Channel)> {
        let (certificates, address) = jobs.tend_during(self.find_controller()).await?;
        jobs.join(&certificates.authority).await?;
        self.announce(&certificates)?;
        let (tls, tell) = (self.credentials.tls(&certificates), |why| self.refuse_calls(why));
        let reaching = self.controllers.reach(address, tls, down_since, tell);
        let Reached { address, endpoint, channel } = jobs.tend_during(reaching).await?;
        let open = Session::open(channel.clone(), &self.local, jobs, monitor);
        let opened = timeout(PATIENCE, open).await.unwrap_or(Err(anyhow!("no answer")));
        let session = opened.with_context(|| address.clone())?;
        ensure!(self.controllers.learn(session.standbys.as_ref()), "it has standbys now");
        tracing::info!("connected to the controller at {address}");
        // Commands get a connection of their own, so that they do not hold up the node's orders.
        let for_commands = match self.controllers.have_standbys() {
            true => relay::roomy(endpoint),
            false => relay::roomy(endpoint).http2_keep_alive_interval(PATIENCE),
        };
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
        // This machine's controller may be the one that has frozen, while another leads.
        let can_do_without = self.controllers.have_standbys() && self.stored().is_some();
        let patience = if can_do_without { PATIENCE / 20 } else { PATIENCE };
        let enrolled =
            timeout(patience, self.credentials.enrol(&socket, &self.local.name.node)).await;
        enrolled.unwrap_or(Err(anyhow!("no answer"))).or_else(|problem| {
            let problem = problem.context(format!(
                "this machine has not joined one (--join), and cannot enrol through {}",
                socket.display()
            ));
            self.stored().ok_or(problem)
        })
    }

    fn stored(&self) -> Option<(Certificates, String)> {
        self.credentials.stored().zip(self.controllers.next())
    }
}
