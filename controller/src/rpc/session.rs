//! One agent's stream: its reports go to the writer, and the writer's orders go to it.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::{AttemptEnd, EndCause, Launch, NodeLoad, Order, RefusalCode};
use skerry_model::{AttemptId, StopCause};
use skerry_proto::v1::agent_message::Message as FromAgent;
use skerry_proto::v1::controller_message::Message as ToAgent;
use skerry_proto::{Fingerprint, Wire, v1};
use skerry_scheduler::Registration;
use skerry_topology::Machine;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tokio_stream::adapters::Map;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::{Services, refuse};
use crate::identity::Holder;
use crate::store::{StoreError, StoreResult};
use crate::writer::{Arrival, Command, Dispatch, OrderSender, Report, SessionId, login_welcome};

const HELLO_PATIENCE: Duration = Duration::from_secs(30);
const MISSED_HEARTBEATS: u32 = 3;
/// Orders are small until their scripts are attached, so many may wait.
const WAITING_ORDERS: usize = 1 << 17;
const MESSAGES_IN_FLIGHT: usize = 8;
/// An agent that reads nothing for this long is given up.
const SEND_PATIENCE: Duration = Duration::from_secs(60);

type Inbound = Streaming<v1::AgentMessage>;
type Sent = Result<v1::ControllerMessage, Status>;
/// A channel keeps room for 32 items, and a launch is large. So they travel in boxes.
pub type Outbound = Map<ReceiverStream<Box<Sent>>, fn(Box<Sent>) -> Sent>;

struct Session {
    services: Services,
    id: SessionId,
    holder: Arc<Holder>,
    peer: IpAddr,
    outbound: mpsc::Sender<Box<Sent>>,
}

pub fn start(services: Services, holder: Arc<Holder>, peer: IpAddr, inbound: Inbound) -> Outbound {
    let (outbound, stream) = mpsc::channel(MESSAGES_IN_FLIGHT);
    let id = SessionId::new(&holder.certified.name);
    let session = Session { services, id, holder, peer, outbound };
    tokio::spawn(async move {
        let Err(why) = session.run(inbound).await;
        tracing::info!("the session of node {} ended: {}", session.id.node, why.message());
        session.services.directory.depart(&session.id);
        session.report(Report::Gone).await.ok();
        session.outbound.try_send(Err(why).into()).ok();
    });
    ReceiverStream::new(stream).map(|sent| *sent)
}

/// With the time of its arrival, by which the two clocks are compared.
fn stamped(load: v1::NodeLoad) -> Result<NodeLoad, Status> {
    Ok(NodeLoad { received: crate::now(), ..Wire::from_wire(load)? })
}

impl Session {
    async fn run(&self, mut inbound: Inbound) -> Result<Infallible, Status> {
        let (orders, queue) = mpsc::channel(WAITING_ORDERS);
        // In a box, so that the session does not keep the room that this takes.
        let (interval, digest, _no_orders) = Box::pin(self.greet(&mut inbound, orders)).await?;
        tracing::info!("node {} is connected", self.id.node);
        tokio::select! {
            ended = self.listen(inbound, interval) => ended,
            ended = self.relay(queue) => ended,
            ended = self.announce_configurations(digest) => ended,
        }
    }

    /// Gives the interval of heartbeats and the digest that it has told. A login node gets no
    /// orders, so then their sender comes back.
    async fn greet(
        &self,
        inbound: &mut Inbound,
        orders: OrderSender,
    ) -> Result<(Duration, Fingerprint, Option<OrderSender>), Status> {
        let first = timeout(HELLO_PATIENCE, inbound.message()).await;
        let first = first.unwrap_or_else(|_| Ok(Some(v1::AgentMessage::default())))?;
        let Some(FromAgent::Hello(hello)) = self.unpack(first).await? else {
            return Err(refuse(RefusalCode::InvalidArgument.because("a session opens with Hello")));
        };
        // Before the node can be given work, so that nobody is sent to the port of an earlier agent.
        self.services.directory.arrive(&self.id, self.peer, hello.port);
        let (welcome, unused) = match self.welcome_as_login() {
            Some(welcome) => (welcome, Some(orders)),
            None => {
                let (load, session) = (stamped(hello.load.unwrap_or_default())?, self.id.clone());
                let arrival = Arrival { session, registration: self.read(hello)?, load, orders };
                let register = |reply| Command::Register(Box::new(arrival), reply);
                (self.services.writer.ask(register).await?, None)
            }
        };
        let interval = Duration::from_millis(welcome.heartbeat_interval);
        let digest = self.services.view().site.digest;
        self.send(ToAgent::Welcome(v1::Welcome { configuration: digest.0.into(), ..welcome }))
            .await?;
        Ok((interval, digest, unused))
    }

    /// The scheduler never hears of a login node, and so the writer passes over its reports.
    fn welcome_as_login(&self) -> Option<v1::Welcome> {
        let view = self.services.view();
        let is_login = view.roll.member(&self.id.node).is_some_and(|member| member.is_login);
        is_login.then(|| login_welcome(&view.site.settings, view.epoch))
    }

    /// Nothing passes in either direction from the moment that the node is shut out.
    fn check_standing(&self) -> Result<(), Status> {
        let view = self.services.views.borrow();
        Ok(view.roll.standing(&self.holder, &view.site, crate::now()).map(drop)?)
    }

    async fn announce_configurations(&self, mut told: Fingerprint) -> Result<Infallible, Status> {
        let mut reconfigured = self.services.reconfigured.subscribe();
        loop {
            let digest = self.services.view().site.digest;
            if std::mem::replace(&mut told, digest) != digest {
                self.send(ToAgent::Reconfigured(digest.0.into())).await?;
            }
            reconfigured.changed().await.map_err(|_| crate::writer::stopping())?;
        }
    }

    /// Passes on the readings that ride on a message, and gives the rest.
    async fn unpack(
        &self,
        received: Option<v1::AgentMessage>,
    ) -> Result<Option<FromAgent>, Status> {
        let received = received.ok_or_else(|| Status::unavailable("the agent left"))?;
        self.check_standing()?;
        if !received.gpu_use.is_empty() {
            let reports = Wire::from_wire(received.gpu_use)?;
            self.services.writer.tell(Command::GpuUse(self.id.clone(), reports)).await?;
        }
        Ok(received.message)
    }

    fn read(&self, hello: v1::Hello) -> Result<Registration, Status> {
        let machine = Machine::from_wire(hello.machine)?;
        machine
            .validate()
            .map_err(|problem| refuse(RefusalCode::InvalidArgument.because(problem)))?;
        Ok(Registration {
            node: self.id.node.to_string(),
            incarnation: hello.incarnation,
            machine,
            health: Wire::from_wire(hello.health)?,
            running: Wire::from_wire(hello.running)?,
            ended: Wire::from_wire(hello.ended)?,
            running_steps: Wire::from_wire(hello.running_steps)?,
            ended_steps: Wire::from_wire(hello.ended_steps)?,
        })
    }

    async fn listen(&self, mut inbound: Inbound, interval: Duration) -> Result<Infallible, Status> {
        // Counting the waits, rather than timing the silence, forgives a controller's own standstill.
        let mut missed = 0;
        while missed < MISSED_HEARTBEATS {
            let Ok(message) = timeout(interval + interval / 8, inbound.message()).await else {
                missed += 1;
                continue;
            };
            missed = 0;
            match self.unpack(message?).await? {
                Some(FromAgent::Heartbeat(load)) => {
                    let report = Report::Heartbeat(stamped(load)?);
                    self.services.writer.mention(Command::Report(self.id.clone(), report));
                    // If there is no room, the orders in the way show just as well that we live.
                    let alive =
                        v1::ControllerMessage { message: Some(ToAgent::Alive(v1::Alive {})) };
                    self.outbound.try_send(Ok(alive).into()).ok();
                }
                Some(FromAgent::Health(report)) => {
                    self.report(Report::Health(Wire::from_wire(report)?)).await?;
                }
                Some(FromAgent::Ended(end)) => {
                    self.report(Report::Ended(Wire::from_wire(end)?)).await?;
                }
                Some(FromAgent::Prepared(attempt)) => {
                    self.report(Report::Prepared(Wire::from_wire(attempt)?)).await?;
                }
                Some(FromAgent::Stuck(stuck)) => {
                    self.report(Report::Stuck(Wire::from_wire(stuck)?)).await?;
                }
                Some(FromAgent::StepEnded(end)) => {
                    self.report(Report::StepEnded(Wire::from_wire(end)?)).await?;
                }
                Some(FromAgent::Hello(_)) => {
                    return Err(refuse(RefusalCode::InvalidArgument.because("Hello comes once")));
                }
                // A later agent's kind of message.
                None => {}
            }
        }
        Err(Status::unavailable(format!("{MISSED_HEARTBEATS} heartbeats were missed")))
    }

    async fn relay(
        &self,
        mut queue: mpsc::Receiver<(u64, Dispatch)>,
    ) -> Result<Infallible, Status> {
        while let Some((epoch, dispatch)) = queue.recv().await {
            let order = match dispatch {
                Dispatch::Attempt(order) => order,
                Dispatch::HealthStored(number) => {
                    self.send(ToAgent::HealthStored(number)).await?;
                    continue;
                }
                Dispatch::Reboot(program) => {
                    self.send(ToAgent::Reboot(program)).await?;
                    continue;
                }
                Dispatch::Step(step, order) => {
                    self.send(ToAgent::Step((step, order).to_wire())).await?;
                    continue;
                }
            };
            let message = match order {
                Order::Launch(launch) => match self.launch_order(epoch, &launch).await {
                    Ok(order) => ToAgent::Launch(order),
                    // Registering again would only meet the same damage, and hold up other jobs.
                    Err(damage @ StoreError::Damaged(_)) => {
                        self.report(Report::Ended(failed_launch(&launch, &damage))).await?;
                        continue;
                    }
                    Err(error) => return Err(error.into()),
                },
                Order::Stop { attempt, cause } => ToAgent::Stop(self.stop_order(attempt, cause)),
                Order::Signal { attempt, signal, target } => ToAgent::Signal(v1::SignalOrder {
                    attempt: attempt.to_wire(),
                    signal: signal.to_wire(),
                    target: target.to_wire(),
                }),
                Order::SetClock { attempt, clock } => ToAgent::SetClock(v1::ClockOrder {
                    attempt: attempt.to_wire(),
                    clock: clock.to_wire(),
                }),
                Order::Explain { attempt, words } => ToAgent::Explain(v1::ExplainOrder {
                    attempt: attempt.to_wire(),
                    words: words.to_wire(),
                }),
                Order::Forget { attempt } => ToAgent::Forget(attempt.to_wire()),
            };
            self.send(message).await?;
        }
        Err(Status::unavailable("the controller asks the agent to register again"))
    }

    fn stop_order(&self, attempt: AttemptId, cause: StopCause) -> v1::StopOrder {
        let view = self.services.view();
        let has_epilog = !view.site.settings.hooks.node.epilogs.is_empty();
        let job = has_epilog.then(|| view.snapshot.job(attempt.job)).flatten();
        let job = job.filter(|job| job.attempt() == attempt);
        v1::StopOrder {
            attempt: attempt.to_wire(),
            cause: cause.to_wire(),
            exit: job.map(|job| job.exit().to_wire()),
            derived_exit: job.map(|job| job.derived_exit().to_wire()),
        }
    }

    async fn launch_order(&self, epoch: u64, launch: &Launch) -> StoreResult<v1::LaunchOrder> {
        let mut order = v1::LaunchOrder { epoch, launch: launch.to_wire(), ..Default::default() };
        if launch.position == launch.script_position {
            order.script = self.services.contents.get(launch.script).await?;
            order.environment = self.services.contents.get(launch.environment).await?;
        }
        Ok(order)
    }

    async fn send(&self, message: ToAgent) -> Result<(), Status> {
        self.check_standing()?;
        let message = Ok(v1::ControllerMessage { message: Some(message) });
        let sent = self.outbound.send_timeout(message.into(), SEND_PATIENCE).await;
        sent.map_err(|_| Status::unavailable("the agent takes no orders"))
    }

    async fn report(&self, report: Report) -> Result<(), Status> {
        self.services.writer.tell(Command::Report(self.id.clone(), report)).await
    }
}

fn failed_launch(launch: &Launch, damage: &StoreError) -> AttemptEnd {
    tracing::error!("job {} cannot start: {damage}", launch.attempt.job);
    AttemptEnd {
        attempt: launch.attempt,
        cause: EndCause::LaunchFailed,
        exit: skerry_model::ExitStatus { code: 1, signal: 0 },
        ago: Duration::ZERO,
        explanation: damage.to_string().into(),
        epilog: Default::default(),
        usage: None,
    }
}
