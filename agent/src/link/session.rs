//! One stream to the controller, from Hello until it breaks.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use skerry_model::{AttemptId, Launch, Order, StepId, StepOrder};
use skerry_proto::v1::agent_message::Message as Outgoing;
use skerry_proto::v1::agents_client::AgentsClient;
use skerry_proto::v1::controller_message::Message as Incoming;
use skerry_proto::{MAX_MESSAGE_BYTES, Malformed, Wire, v1};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;
use tonic::transport::Channel;

use super::outbox::Outbox;
use super::plainly;
use crate::health::Monitor;
use crate::jobs::Jobs;
use crate::plan::{Contents, Site};
use crate::{Local, discovery, hooks};

/// Further ends wait in the ledger.
const QUEUE_LENGTH: usize = 64;
const MAX_UNANSWERED_HEARTBEATS: u32 = 3;

pub struct Session {
    site: Arc<Site>,
    heartbeat_interval: Duration,
    incoming: Streaming<v1::ControllerMessage>,
    outgoing: mpsc::Sender<v1::AgentMessage>,
    outbox: Outbox,
    /// The digest of the controller's configuration.
    configuration: Vec<u8>,
    pub standbys: Option<v1::Standbys>,
}

fn wrapped(message: Outgoing, local: &Local) -> v1::AgentMessage {
    let gpu_use = local.hardware.meter.take_due(Instant::now().into()).to_wire();
    v1::AgentMessage { message: Some(message), gpu_use }
}

fn load(local: &Local) -> v1::NodeLoad {
    v1::NodeLoad {
        sent: crate::now().0,
        unconfined: Some(local.confiner.unconfined()).filter(|it| !it.names().is_empty()).to_wire(),
        ..discovery::load(Path::new("/"), local.started).to_wire()
    }
}

impl Session {
    pub async fn open(
        channel: Channel,
        local: &Arc<Local>,
        jobs: &mut Jobs,
        monitor: &Monitor,
    ) -> Result<Self> {
        let inventory = jobs.hello();
        let (outbox, health) = jobs.tend_during(Outbox::open(monitor, &inventory.ended)).await;
        let hello = v1::Hello {
            incarnation: jobs.incarnation(),
            machine: local.hardware.machine.to_wire(),
            running: inventory.running.to_wire(),
            ended: inventory.ended.to_wire(),
            load: Some(load(local)),
            version: env!("CARGO_PKG_VERSION").into(),
            port: local.port.into(),
            running_steps: inventory.running_steps.to_wire(),
            ended_steps: inventory.ended_steps.to_wire(),
            health: health.to_wire(),
        };
        let (outgoing, queued) = mpsc::channel(QUEUE_LENGTH);
        outgoing.try_send(wrapped(Outgoing::Hello(hello), local))?;
        let mut client = AgentsClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let answer = client.session(ReceiverStream::new(queued)).await.map_err(plainly)?;
        let mut incoming = answer.into_inner();
        let first = incoming.message().await.map_err(plainly)?;
        let Some(Incoming::Welcome(mut welcome)) = first.and_then(|first| first.message) else {
            bail!("it did not answer with a welcome");
        };
        jobs.admit_epoch(welcome.epoch)?;
        let heartbeat_interval =
            Duration::from_millis(welcome.heartbeat_interval.clamp(10, 3_600_000));
        if welcome.is_login {
            welcome.machine = local.hardware.machine.to_wire();
        }
        let configuration = std::mem::take(&mut welcome.configuration);
        let standbys = welcome.standbys.take();
        let site = Site::new(local, welcome)?.into();
        Ok(Self { site, heartbeat_interval, incoming, outgoing, outbox, configuration, standbys })
    }

    /// Tells `configuration` each digest that the controller gives.
    pub async fn run(
        mut self,
        jobs: &mut Jobs,
        configuration: &watch::Sender<Vec<u8>>,
    ) -> Result<Infallible> {
        configuration.send_replace(self.configuration);
        let period = self.heartbeat_interval;
        let mut heartbeats = interval_at(Instant::now() + period, period);
        // Time that this process spent frozen is not the controller's silence.
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut unanswered = 0;
        loop {
            tokio::select! {
                received = self.incoming.message() => {
                    let received = received.map_err(plainly)?.context("it ended the session")?;
                    unanswered = 0;
                    match received.message {
                        Some(Incoming::HealthStored(number)) => self.outbox.confirm(number),
                        Some(Incoming::Reconfigured(digest)) => drop(configuration.send_replace(digest)),
                        Some(Incoming::Reboot(program)) => hooks::reboot(program, &self.site),
                        Some(message) => obey(message, jobs, &self.site)?,
                        // A message from a later version.
                        None => {}
                    }
                }
                () = jobs.tend() => {}
                () = self.outbox.tend() => {}
                room = self.outgoing.reserve(), if jobs.has_report() || self.outbox.has_message() => {
                    let room = room.context("it stopped listening")?;
                    if let Some(message) = self.outbox.next(jobs) {
                        room.send(wrapped(message, &self.site.local));
                    }
                }
                _ = heartbeats.tick() => {
                    ensure!(unanswered < MAX_UNANSWERED_HEARTBEATS, "it has gone silent");
                    unanswered += 1;
                    // A full queue shows the controller just as well that the node is alive.
                    let local = &self.site.local;
                    self.outgoing.try_send(wrapped(Outgoing::Heartbeat(load(local)), local)).ok();
                }
            }
        }
    }
}

fn obey(message: Incoming, jobs: &mut Jobs, site: &Arc<Site>) -> Result<()> {
    if let Incoming::Launch(order) = message {
        jobs.admit_epoch(order.epoch)?;
        let attempt =
            AttemptId::from_wire(order.launch.as_ref().and_then(|launch| launch.attempt))?;
        match launch_of(order) {
            Ok((launch, contents)) => jobs.launch(launch, contents, site),
            Err(problem) => {
                jobs.refuse_launch(attempt, format!("cannot read the launch: {problem}"))
            }
        }
        return Ok(());
    }
    if let Incoming::Stop(order @ v1::StopOrder { exit: Some(_), .. }) = &message {
        let status =
            hooks::status_of(Wire::from_wire(order.exit)?, Wire::from_wire(order.derived_exit)?);
        jobs.tell_status(Wire::from_wire(order.attempt)?, status);
    }
    let obeyed = match message {
        Incoming::Step(order) => Wire::from_wire(order)
            .map(|(step, order): (StepId, StepOrder)| jobs.obey_for_step(step, order)),
        other => order_of(other).map(|order| order.into_iter().for_each(|order| jobs.obey(order))),
    };
    if let Err(problem) = obeyed {
        tracing::warn!("cannot read an order: {problem}");
    }
    Ok(())
}

fn launch_of(order: v1::LaunchOrder) -> Result<(Launch, Contents), Malformed> {
    let environment = v1::Environment::decode(&*order.environment).map_err(Malformed::new)?;
    Ok((Wire::from_wire(order.launch)?, Contents { script: order.script, environment }))
}

fn order_of(message: Incoming) -> Result<Option<Order>, Malformed> {
    Ok(Some(match message {
        Incoming::Stop(v1::StopOrder { attempt, cause, .. }) => {
            Order::Stop { attempt: Wire::from_wire(attempt)?, cause: Wire::from_wire(cause)? }
        }
        Incoming::Signal(v1::SignalOrder { attempt, signal, target }) => Order::Signal {
            attempt: Wire::from_wire(attempt)?,
            signal: Wire::from_wire(signal)?,
            target: Wire::from_wire(target)?,
        },
        Incoming::SetClock(v1::ClockOrder { attempt, clock }) => {
            Order::SetClock { attempt: Wire::from_wire(attempt)?, clock: Wire::from_wire(clock)? }
        }
        Incoming::Explain(v1::ExplainOrder { attempt, words }) => {
            Order::Explain { attempt: Wire::from_wire(attempt)?, words: words.into() }
        }
        Incoming::HealthStored(_) | Incoming::Reconfigured(_) => return Ok(None),
        Incoming::Reboot(_) => return Ok(None),
        Incoming::Forget(attempt) => Order::Forget { attempt: Wire::from_wire(attempt)? },
        Incoming::Step(_) | Incoming::Launch(_) | Incoming::Welcome(_) | Incoming::Alive(_) => {
            return Ok(None);
        }
    }))
}
