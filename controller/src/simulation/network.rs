//! The agents' streams, and the controller's end of each.
//!
//! A stream keeps its order, as TCP does. So a message that is dropped takes all later ones of its
//! direction along, and each end finds out by itself, some heartbeats later.

use skerry_agent::ledger::Report as FromLedger;
use skerry_model::{NodeLoad, Order, Refusal, StepId, StepOrder, Timestamp};
use skerry_proto::v1::Welcome;
use skerry_scheduler::Registration;
use tokio::sync::{mpsc, oneshot};

use super::sights::Sight;
use super::world::World;
use crate::writer::{Arrival, Command, Dispatch, Report, SessionId};

const WAITING_ORDERS: usize = 1024;

#[derive(Clone)]
pub enum Message {
    Hello(Box<Registration>),
    Report(FromLedger),
    AgentLeft,
    Welcome { epoch: u64 },
    Order { epoch: u64, order: Order },
    StepOrder(StepId, StepOrder),
    ControllerLeft,
}

impl Message {
    /// Which of a link's two lanes it takes.
    fn lane(&self) -> usize {
        usize::from(matches!(self, Self::Hello(_) | Self::Report(_) | Self::AgentLeft))
    }

    fn describe(&self) -> String {
        let step = |step: &StepId| format!("step {} of {}", step.number, step.attempt);
        match self {
            Self::Hello(hello) => {
                let running = Vec::from_iter(hello.running.iter().map(ToString::to_string));
                let ended = Vec::from_iter(hello.ended.iter().map(|end| end.attempt.to_string()));
                let (running, ended) = (running.join(" "), ended.join(" "));
                format!("Hello, boot {}, running [{running}], ended [{ended}]", hello.incarnation)
            }
            Self::Report(FromLedger::Attempt(end)) => {
                let epilog = if end.epilog.is_running { ", in its epilog" } else { "" };
                format!("End of {}: {} {}{epilog}", end.attempt, end.cause, end.exit)
            }
            Self::Report(FromLedger::Step(end)) => format!("End of {}", step(&end.step)),
            Self::Report(FromLedger::Prepared(attempt)) => format!("Prepared {attempt}"),
            Self::Report(FromLedger::Stuck(stuck)) => format!("Stuck {}", stuck.end.attempt),
            Self::AgentLeft | Self::ControllerLeft => "the end of the stream".into(),
            Self::Welcome { epoch } => format!("Welcome, epoch {epoch}"),
            Self::StepOrder(id, order) => format!("{order:?} {}", step(id)),
            Self::Order { order, .. } => match order {
                Order::Launch(launch) => format!("Launch {}", launch.attempt),
                Order::Stop { attempt, cause } => format!("Stop {attempt}: {cause}"),
                Order::SetClock { attempt, clock } => format!("{clock:?} for {attempt}"),
                Order::Signal { attempt, signal, .. } => format!("{signal:?} to {attempt}"),
                Order::Explain { attempt, .. } => format!("Explain {attempt}"),
                Order::Forget { attempt } => format!("Forget {attempt}"),
            },
        }
    }

    /// The longest until a copy may follow. None for what the protocol does not allow twice.
    fn repeats_within(&self) -> Option<u64> {
        match self {
            // A late copy would undo a newer clock.
            Self::Order { order: Order::SetClock { .. }, .. } => Some(0),
            Self::Order { order: Order::Signal { .. } | Order::Explain { .. }, .. } => None,
            Self::Order { .. } | Self::StepOrder(..) | Self::Report(_) => Some(20),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Lane {
    is_broken: bool,
    last_arrival: Timestamp,
}

enum Session {
    AwaitingHello,
    Registering(oneshot::Receiver<Result<Welcome, Refusal>>, mpsc::Receiver<(u64, Dispatch)>),
    Open(mpsc::Receiver<(u64, Dispatch)>),
    Closed,
}

pub struct Link {
    pub node: usize,
    id: SessionId,
    session: Session,
    lanes: [Lane; 2],
    in_flight: u32,
}

impl Link {
    /// Each end has heard all that the other has said.
    pub fn is_quiet(&self) -> bool {
        let is_whole = !self.lanes[0].is_broken && !self.lanes[1].is_broken;
        is_whole && self.in_flight == 0 && matches!(self.session, Session::Open(_))
    }
}

impl World {
    pub fn open_link(&mut self, node: usize) -> usize {
        let (id, session) = (SessionId::new(&self.nodes[node].name), Session::AwaitingHello);
        self.links.push(Link { node, id, session, lanes: Default::default(), in_flight: 0 });
        self.links.len() - 1
    }

    pub fn send(&mut self, link: usize, message: Message) {
        let copy = message.repeats_within().filter(|_| self.befalls(self.weather.repeats));
        let copy = copy.map(|most| (self.dice.seconds(0..=most), message.clone()));
        self.carry(link, message);
        let Some((delay, copy)) = copy else { return };
        self.saw(Sight::MessageRepeated);
        match delay.is_zero() {
            true => self.carry(link, copy),
            false => self.after(delay, move |world| world.carry(link, copy)),
        }
    }

    fn carry(&mut self, link: usize, message: Message) {
        let mut delay = self.dice.millis(1..=10);
        if self.befalls(self.weather.delays) {
            self.saw(Sight::MessageDelayed);
            delay = self.dice.seconds(0..=20);
        }
        let lane = &mut self.links[link].lanes[message.lane()];
        lane.last_arrival = lane.last_arrival.max(self.now.plus(delay));
        let arrival = lane.last_arrival;
        self.links[link].in_flight += 1;
        self.at(arrival, move |world| world.deliver(link, message));
    }

    fn deliver(&mut self, link: usize, message: Message) {
        self.links[link].in_flight -= 1;
        let (node, lane) = (self.links[link].node, message.lane());
        let is_heard = match lane {
            0 => self.nodes[node].link() == Some(link),
            _ => !matches!(self.links[link].session, Session::Closed),
        };
        if self.links[link].lanes[lane].is_broken || !is_heard {
            return;
        }
        let (verb, words) = (["hears", "tells"][lane], message.describe());
        if self.befalls(self.weather.drops) {
            self.saw(Sight::MessageDropped);
            self.note_on(node, format_args!("FAULT: link {link} drops {words}"));
            return self.break_lane(link, lane);
        }
        self.note_on(node, format_args!("{verb} {words} (link {link})"));
        match message {
            Message::Hello(registration) => self.register(link, *registration),
            Message::Report(report) => {
                let report = match report {
                    FromLedger::Attempt(end) => Report::Ended(end),
                    FromLedger::Step(end) => Report::StepEnded(end),
                    FromLedger::Prepared(attempt) => Report::Prepared(attempt),
                    FromLedger::Stuck(stuck) => Report::Stuck(stuck),
                };
                self.tell(Command::Report(self.links[link].id.clone(), report));
            }
            Message::AgentLeft => self.end_session(link),
            to_agent => self.agent_hears(node, to_agent),
        }
    }

    fn break_lane(&mut self, link: usize, lane: usize) {
        if std::mem::replace(&mut self.links[link].lanes[lane].is_broken, true) {
            return;
        }
        let timeout = self.settings.policy.node_timeout.unwrap_or_default();
        let three_heartbeats = timeout.as_secs() * 3 / 4;
        let [one, other] = [(); 2].map(|()| self.dice.seconds(0..=three_heartbeats));
        self.after(one, move |world| world.end_session(link));
        self.after(other, move |world| world.hang_up(link));
    }

    /// Nothing more gets through on any connection that the node has made.
    pub fn break_links_of(&mut self, node: usize) {
        for link in 0..self.links.len() {
            if self.links[link].node == node {
                (0..2).for_each(|lane| self.break_lane(link, lane));
            }
        }
    }

    fn register(&mut self, link: usize, registration: Registration) {
        let ((orders, queue), (reply, answer)) =
            (mpsc::channel(WAITING_ORDERS), oneshot::channel());
        let (session, load) = (self.links[link].id.clone(), NodeLoad::default());
        self.links[link].session = Session::Registering(answer, queue);
        let arrival = Arrival { session, registration, load, orders };
        self.tell(Command::Register(arrival.into(), reply));
    }

    /// Sends what the writer has released for the agents.
    pub fn relay_orders(&mut self) {
        for link in 0..self.links.len() {
            while let Some(message) = self.links[link].session.next_message() {
                match message {
                    Message::ControllerLeft => self.end_session(link),
                    message => self.send(link, message),
                }
            }
        }
    }

    fn end_session(&mut self, link: usize) {
        if self.links[link].session.close() {
            self.tell(Command::Report(self.links[link].id.clone(), Report::Gone));
            self.send(link, Message::ControllerLeft);
        }
    }

    /// For a controller that has died: its process alone, or its machine and all that was on the way.
    pub fn lose_sessions(&mut self) {
        let is_silent = self.dice.percent(30);
        for link in 0..self.links.len() {
            match self.links[link].session.close() {
                true if is_silent => self.break_lane(link, 0),
                true => self.send(link, Message::ControllerLeft),
                false => {}
            }
        }
    }
}

impl Session {
    /// Tells whether it was open.
    fn close(&mut self) -> bool {
        !matches!(std::mem::replace(self, Self::Closed), Self::Closed)
    }

    fn next_message(&mut self) -> Option<Message> {
        match self {
            Self::AwaitingHello | Self::Closed => None,
            Self::Registering(answer, _) => match answer.try_recv() {
                Err(oneshot::error::TryRecvError::Empty) => None,
                Err(_) | Ok(Err(_)) => Some(Message::ControllerLeft),
                Ok(Ok(Welcome { epoch, .. })) => {
                    if let Self::Registering(_, queue) = std::mem::replace(self, Self::Closed) {
                        *self = Self::Open(queue);
                    }
                    Some(Message::Welcome { epoch })
                }
            },
            Self::Open(queue) => match queue.try_recv() {
                Err(mpsc::error::TryRecvError::Empty) => None,
                Err(_) => Some(Message::ControllerLeft),
                Ok((epoch, Dispatch::Attempt(order))) => Some(Message::Order { epoch, order }),
                Ok((_, Dispatch::Step(step, order))) => Some(Message::StepOrder(step, order)),
                Ok(_) => self.next_message(),
            },
        }
    }
}
