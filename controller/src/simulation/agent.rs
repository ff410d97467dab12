//! A node, and the agent on it: the real ledger, between a simulated stream and a simulated spool.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use skerry_agent::ledger::{Action, End, Found, Ledger, Report, StepResult};
use skerry_model::{AttemptId, EndCause, Order, StepId, StepNumber, Timestamp};
use skerry_scheduler::Registration;

use super::network::Message;
use super::sights::Sight;
use super::site;
use super::supervisor::{Phase, Processes};
use super::world::World;

const WELCOME_PATIENCE: Duration = Duration::from_secs(10);
const NEWS_TIME: Duration = Duration::from_millis(5);

/// An attempt's folder in the spool.
#[derive(Default)]
pub struct Record {
    pub was_started: bool,
    pub outcome: Option<End>,
    pub steps: BTreeMap<StepNumber, Option<StepResult>>,
}

pub struct Agent {
    pub ledger: Ledger,
    /// Tells this process from those before and after it.
    process: u64,
    link: Option<usize>,
    dialled: Timestamp,
    is_welcomed: bool,
    /// What is on its way from supervisors, or held back by the outbox.
    errands: u32,
}

#[derive(Default)]
pub struct Node {
    pub name: String,
    pub agent: Option<Agent>,
    /// What really runs here.
    pub processes: BTreeMap<AttemptId, Processes>,
    /// All that ever ran here. No reboot clears it.
    pub ever_started: BTreeSet<AttemptId>,
    pub spool: BTreeMap<AttemptId, Record>,
    pub boot: u64,
    stored_boot: u64,
    stored_epoch: u64,
    pub off_until: Timestamp,
    pub cut_off_until: Timestamp,
}

impl Node {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn link(&self) -> Option<usize> {
        self.agent.as_ref()?.link
    }

    /// Its link, if the agent is in session and has sent all that it knows.
    pub fn idle_link(&self) -> Option<usize> {
        self.agent.as_ref().filter(|agent| agent.is_welcomed && agent.errands == 0)?.link
    }

    fn find(&self, attempt: AttemptId) -> Found {
        let record = &self.spool[&attempt];
        match (self.processes.get(&attempt), &record.outcome) {
            (Some(processes), _) if processes.phase != Phase::Orphaned => Found::Running,
            (_, Some(end)) => Found::Ended(end.clone()),
            _ if record.was_started => Found::Orphaned,
            _ => Found::Unstarted,
        }
    }

    /// Steps start without the ledger, which learns of them from the spool.
    pub fn read_steps(&mut self, attempt: AttemptId) {
        let Some((agent, record)) = self.agent.as_mut().zip(self.spool.get(&attempt)) else {
            return;
        };
        for (&number, result) in &record.steps {
            agent.ledger.on_step(StepId { attempt, number }, result.clone());
        }
    }
}

impl World {
    pub fn start_agent(&mut self, index: usize) {
        let (process, node) = (self.next_serial(), &mut self.nodes[index]);
        if node.agent.is_some() || self.now < node.off_until {
            return;
        }
        let (ledger, has_rebooted) =
            (Ledger::new(node.stored_epoch), node.stored_boot != node.boot);
        node.agent = Some(Agent {
            ledger,
            process,
            link: None,
            dialled: self.now,
            is_welcomed: false,
            errands: 0,
        });
        self.note_on(index, "agent starts");
        for attempt in Vec::from_iter(self.nodes[index].spool.keys().copied()) {
            let found = self.nodes[index].find(attempt);
            if found == Found::Running {
                self.saw(Sight::RunningJobAdopted);
                self.tell_progress(index, attempt);
            }
            self.nodes[index].read_steps(attempt);
            self.with_ledger(index, |ledger, _| ledger.adopt(attempt, found, has_rebooted));
        }
        let node = &mut self.nodes[index];
        if node.agent.is_some() {
            node.stored_boot = node.boot;
            self.dial(index);
        }
    }

    pub fn crash_agent(&mut self, node: usize, when: Sight) {
        let Some(agent) = self.nodes[node].agent.take() else { return };
        self.saw(when);
        self.note_on(node, format_args!("FAULT: {when:?}"));
        agent.link.into_iter().for_each(|link| self.send(link, Message::AgentLeft));
        let absence = if self.dice.percent(20) { 10..=60 } else { 0..=2 };
        let absence = self.dice.seconds(absence);
        self.after(absence, move |world| world.start_agent(node));
    }

    /// Does this later, unless the agent has died by then.
    pub fn errand(&mut self, node: usize, delay: Duration, work: impl FnOnce(&mut Self) + 'static) {
        let Some(agent) = &mut self.nodes[node].agent else { return };
        agent.errands += 1;
        let process = agent.process;
        self.after(delay, move |world| {
            let agent = world.nodes[node].agent.as_mut();
            if let Some(agent) = agent.filter(|agent| agent.process == process) {
                agent.errands -= 1;
                work(world);
            }
        });
    }

    /// A supervisor's word reaches the agent, in the order in which it was said.
    pub fn tell_agent(&mut self, node: usize, news: impl FnOnce(&mut Self) + 'static) {
        self.errand(node, NEWS_TIME, news);
    }

    fn dial(&mut self, index: usize) {
        if self.controller.is_none() || self.now < self.nodes[index].cut_off_until {
            return self.dial_soon(index);
        }
        let (link, now) = (self.open_link(index), self.now);
        let node = &mut self.nodes[index];
        Vec::from_iter(node.processes.keys().copied())
            .into_iter()
            .for_each(|it| node.read_steps(it));
        let Some(agent) = &mut node.agent else { return };
        (agent.link, agent.dialled) = (Some(link), now);
        let inventory = agent.ledger.hello(now);
        let hello = Registration {
            node: node.name.clone(),
            incarnation: node.boot,
            machine: site::machine(),
            health: Default::default(),
            running: inventory.running,
            ended: inventory.ended,
            running_steps: inventory.running_steps,
            ended_steps: inventory.ended_steps,
        };
        self.send(link, Message::Hello(hello.into()));
        self.after(WELCOME_PATIENCE, move |world| {
            if world.nodes[index].agent.as_ref().is_some_and(|agent| !agent.is_welcomed) {
                world.hang_up(link);
            }
        });
    }

    fn dial_soon(&mut self, node: usize) {
        let pause = self.dice.millis(20..=2000);
        self.errand(node, pause, move |world| world.dial(node));
    }

    /// The agent gives this link up, if it still holds it.
    pub fn hang_up(&mut self, link: usize) {
        let node = self.links[link].node;
        let agent = self.nodes[node].agent.as_mut();
        if let Some(agent) = agent.filter(|agent| agent.link == Some(link)) {
            (agent.link, agent.is_welcomed) = (None, false);
            self.note_on(node, format_args!("leaves link {link}"));
            self.send(link, Message::AgentLeft);
            self.dial_soon(node);
        }
    }

    pub fn agent_hears(&mut self, index: usize, message: Message) {
        let node = &mut self.nodes[index];
        let Some(agent) = &mut node.agent else { return };
        if let Message::Welcome { epoch } | Message::Order { epoch, .. } = message {
            // There is one controller at a time, and it stores its epoch before it speaks.
            agent.ledger.admit_epoch(epoch).expect("a controller's epoch has gone back");
            node.stored_epoch = epoch;
        }
        match message {
            Message::Welcome { .. } => {
                agent.is_welcomed = true;
                self.send_reports(index);
            }
            Message::Order { order, .. } => {
                if let Order::Launch(launch) = &order {
                    if node.ever_started.contains(&launch.attempt) {
                        self.saw(Sight::LaunchIgnored);
                    } else if launch.started < agent.dialled {
                        self.saw(Sight::LaunchOnReturn);
                    }
                }
                self.with_ledger(index, |ledger, now| ledger.on_order(order, now));
            }
            Message::StepOrder(step, order) => {
                self.with_ledger(index, |ledger, now| ledger.on_step_order(step, order, now));
            }
            _ => agent.link.into_iter().for_each(|link| self.hang_up(link)),
        }
    }

    /// Puts an event to the ledger, and does what follows from it.
    pub fn with_ledger(
        &mut self,
        node: usize,
        event: impl FnOnce(&mut Ledger, Timestamp) -> Option<Action>,
    ) {
        let Some(agent) = &mut self.nodes[node].agent else { return };
        let action = event(&mut agent.ledger, self.now);
        self.perform(node, action);
    }

    fn perform(&mut self, node: usize, action: Option<Action>) {
        match action {
            Some(action) if self.befalls(self.weather.sudden_deaths) => {
                if let Action::Start(launch) = action {
                    self.nodes[node].spool.entry(launch.attempt).or_default();
                }
                return self.crash_agent(node, Sight::AgentCrashBeforeAction);
            }
            Some(Action::Start(launch)) => self.start_supervisor(node, *launch),
            Some(Action::Tell(attempt, instruction)) => self.instruct(node, attempt, instruction),
            Some(Action::Sweep(attempt)) => {
                let time = self.dice.seconds(0..=5);
                self.errand(node, time, move |world| {
                    world.nodes[node].processes.remove(&attempt);
                    world.note_on(node, format_args!("has swept up after {attempt}"));
                    world.with_ledger(node, |ledger, now| ledger.on_swept(attempt, now));
                });
            }
            Some(Action::Record(attempt, end)) => {
                self.nodes[node].spool.entry(attempt).or_default().outcome = Some(end);
            }
            Some(Action::Erase(attempt)) => _ = self.nodes[node].spool.remove(&attempt),
            None => {}
        }
        self.send_reports(node);
    }

    fn send_reports(&mut self, node: usize) {
        while let Some(agent) = self.nodes[node].agent.as_mut().filter(|it| it.is_welcomed)
            && let Some(link) = agent.link
            && agent.ledger.has_report()
        {
            match agent.ledger.next_report(self.now) {
                // The outbox holds a failure back while the health checks look, and others pass it.
                Some(Report::Attempt(mut end))
                    if end.cause == EndCause::Exited && !end.exit.is_success() =>
                {
                    let wait = self.dice.millis(0..=500);
                    end.ago += wait;
                    let message = Message::Report(Report::Attempt(end));
                    self.errand(node, wait, move |world| world.send(link, message));
                }
                Some(report) => self.send(link, Message::Report(report)),
                None => {}
            }
        }
    }
}
