//! The supervisor's record of its steps, and its hold on their processes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use prost::Message;

use super::callers::refuse;
use super::orders::{Envelope, Order, Stop};
use super::process;
use crate::cgroup::Leaf;
use crate::child::groups::GroupCache;
use crate::child::{self, Exit};
use crate::connection::{Connection, message_in};
use crate::protocol::{Cgroups, Clock, OUT_OF_MEMORY, Plan, Role, StepOutcome, StopReason};
use crate::stream::{Halt, StepPlan};
use crate::timer::Timer;
use crate::wait::KILL_ROUND;
use crate::{Folder, tree};

/// How long a stopped step has, once its tasks are due to be dead, to get its last words to `srun`.
const DELIVERY_WAIT: Duration = Duration::from_secs(10);

enum State {
    Running(Timer),
    /// Its process has been told, and is killed if it is still there by then.
    Stopping {
        until: Instant,
    },
    /// Its process has gone, and may have left others behind.
    Sweeping {
        outcome: Box<StepOutcome>,
        until: Instant,
    },
}

struct Step {
    pid: i32,
    connection: Connection,
    state: State,
    halt: Option<Halt>,
    /// When the supervisor began to kill what is left of it.
    killed: Option<Instant>,
}

impl Step {
    /// A process that is too far behind to take an order does without. A stop has its deadline.
    fn tell(&self, order: Order, descriptors: &[RawFd]) {
        self.connection.send(&Envelope { order: Some(order) }, descriptors).ok();
    }

    fn has_process(&self) -> bool {
        !matches!(self.state, State::Sweeping { .. })
    }

    fn stop(&mut self, stop: Stop, kill_wait: Duration) {
        let grace = if stop.is_gentle() { kill_wait } else { Duration::ZERO };
        let deadline = Instant::now() + grace + DELIVERY_WAIT;
        self.state = match self.state {
            State::Running(_) => State::Stopping { until: deadline },
            State::Stopping { until } => State::Stopping { until: until.min(deadline) },
            State::Sweeping { .. } => return,
        };
        self.halt.get_or_insert(stop.halt());
        self.tell(Order::Stop(stop), &[]);
        // It stands still if the job is suspended.
        tree::signal_process(self.pid, libc::SIGCONT);
    }

    /// Its processes stay behind as the job's, whose end deals with them.
    fn given_up(&self, number: u32) -> StepOutcome {
        let outcome = match &self.state {
            State::Sweeping { outcome, .. } => **outcome,
            _ => self.outcome(number, Exit::killed()),
        };
        StepOutcome { has_survivors: true, ..outcome }
    }

    /// What its process said before it went or, if it said nothing, how it died.
    fn outcome(&self, number: u32, exit: Exit) -> StepOutcome {
        let said = self.connection.receive().ok().flatten();
        let said = said.and_then(|packet| StepOutcome::decode(&*packet.bytes).ok());
        let Exit { code, signal, .. } = exit;
        let died = StepOutcome { code, signal, ..StepOutcome::new(number, self.halt) };
        StepOutcome { number, ..said.unwrap_or(died) }
    }
}

pub struct Roster {
    folder: Folder,
    cgroups: Cgroups,
    kill_wait: Duration,
    /// How long a step may outlast SIGKILL.
    patience: Option<Duration>,
    groups: GroupCache,
    steps: BTreeMap<u32, Step>,
    /// Every step that has started here or been ruled out, so that none starts twice.
    known: BTreeSet<u32>,
    is_suspended: bool,
    /// Set once the whole job is stopping.
    closing: Option<Stop>,
    /// What a step is told that comes after that.
    refusal: &'static str,
    ended: Vec<StepOutcome>,
}

impl Roster {
    pub fn new(plan: &Plan, folder: &Folder) -> Self {
        Self {
            folder: folder.clone(),
            cgroups: plan.cgroups.clone(),
            kill_wait: plan.grace(),
            patience: plan.patience(),
            groups: GroupCache::default(),
            steps: BTreeMap::new(),
            known: BTreeSet::new(),
            is_suspended: plan.clock.suspended,
            closing: None,
            refusal: "the job is ending",
            ended: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether every step has had its time to stop.
    pub fn are_all_killed(&self) -> bool {
        self.steps.values().all(|step| step.killed.is_some())
    }

    pub fn has_had_steps(&self) -> bool {
        !self.known.is_empty()
    }

    /// The steps' own processes. Each signals what is below it.
    pub fn processes(&self) -> Vec<i32> {
        self.steps.values().filter(|step| step.has_process()).map(|step| step.pid).collect()
    }

    pub fn take_ended(&mut self) -> Vec<StepOutcome> {
        std::mem::take(&mut self.ended)
    }

    pub fn start(&mut self, job: &Plan, number: u32, stream: OwnedFd, plan: OwnedFd) {
        if !self.known.insert(number) {
            return self.attach(number, Role::Launcher, stream);
        }
        if let Some(stop) = self.closing {
            refuse(stream, Some(stop.halt()), self.refusal.into());
            return self.ended.push(StepOutcome::new(number, Some(stop.halt())));
        }
        match self.fork(job, &stream, plan) {
            Ok(step) => {
                self.folder.write_step(number, None);
                self.steps.insert(number, step);
            }
            Err(error) => {
                refuse(stream, None, child::cannot("start", b"the step's process", error));
                self.ended.push(StepOutcome { code: 1, ..StepOutcome::new(number, None) });
            }
        }
    }

    fn fork(&mut self, job: &Plan, stream: &OwnedFd, plan: OwnedFd) -> io::Result<Step> {
        let plan: StepPlan = message_in(plan)?;
        let clock = Clock { remaining: plan.time_limit, suspended: self.is_suspended };
        self.cgroups.make_leaf(Leaf::Step(plan.number), plan.memory)?;
        let (connection, theirs) = Connection::pair()?;
        let stream = stream.try_clone()?;
        let groups = self.groups.for_child();
        let kept =
            [&[theirs.as_raw_fd(), stream.as_raw_fd()], groups.descriptor().as_slice()].concat();
        let pid =
            child::spawn(&kept, || process::run(job, groups, &self.folder, plan, theirs, stream))?;
        if self.is_suspended {
            tree::freeze_descendants();
            self.cgroups.set_frozen(true);
        }
        let state = State::Running(Timer::new(clock, None, Instant::now()));
        Ok(Step { pid, connection, state, halt: None, killed: None })
    }

    pub fn attach(&self, number: u32, role: Role, stream: OwnedFd) {
        if let Some(step) = self.steps.get(&number) {
            step.tell(Order::Attach(role.into()), &[stream.as_raw_fd()]);
        }
    }

    pub fn inspect(&self, number: u32, socket: OwnedFd) {
        let Some(step) = self.steps.get(&number).filter(|step| step.has_process()) else { return };
        if self.is_suspended {
            // Its process cannot answer, and only that knows which task is which.
            return crate::usage::of_tree(&tree::below(step.pid, &[])).answer(Vec::new(), socket);
        }
        step.tell(Order::Inspect(true), &[socket.as_raw_fd()]);
    }

    /// Without a number it is for every step.
    pub fn signal(&self, number: Option<u32>, signal: i32) {
        let chosen = self.steps.range(number.unwrap_or(0)..=number.unwrap_or(u32::MAX));
        chosen.for_each(|(_, step)| step.tell(Order::Signal(signal), &[]));
    }

    pub fn set_limit(&mut self, number: u32, limit: Option<u64>) {
        if let Some(Step { state: State::Running(timer), .. }) = self.steps.get_mut(&number) {
            timer.set_total(limit.map(Duration::from_millis));
        }
    }

    /// Each step's number and own process.
    pub fn numbered_processes(&self) -> impl Iterator<Item = (u32, i32)> {
        self.steps
            .iter()
            .filter(|(_, step)| step.has_process())
            .map(|(&number, step)| (number, step.pid))
    }

    pub fn stop(&mut self, number: u32, halt: Halt) {
        self.known.insert(number);
        match self.steps.get_mut(&number) {
            // The job's own stop has promised the tasks their time.
            Some(_) if self.closing.is_some() => {}
            Some(step) => {
                self.cgroups.thaw(Leaf::Step(number));
                step.stop(Stop::step(halt), self.kill_wait);
            }
            None => self.ended.push(StepOutcome::new(number, Some(halt))),
        }
    }

    /// Stops every step, and starts no more.
    pub fn close(&mut self, reason: StopReason) {
        if self.closing.is_none() {
            if self.is_suspended {
                self.cgroups.set_frozen(false);
            }
            let stop = *self.closing.insert(Stop::job(reason));
            self.steps.values_mut().for_each(|step| step.stop(stop, self.kill_wait));
        }
    }

    pub fn close_because(&mut self, reason: StopReason, refusal: &'static str) {
        self.refusal = refusal;
        self.close(reason);
    }

    pub fn set_suspended(&mut self, is_suspended: bool, now: Instant) {
        self.is_suspended = is_suspended;
        for step in self.steps.values_mut() {
            if let State::Running(timer) = &mut step.state {
                timer.set_suspended(is_suspended, now);
            }
        }
    }

    pub fn on_exit(&mut self, pid: i32, exit: Exit) {
        let mut steps = self.steps.iter_mut();
        let found = steps.find(|(_, step)| step.pid == pid && step.has_process());
        let Some((&number, step)) = found else { return };
        let mut outcome = step.outcome(number, exit);
        if self.cgroups.oom_kills(Leaf::Step(number)) > 0 {
            (outcome.code, outcome.signal) = (0, OUT_OF_MEMORY);
        }
        let is_clear = self.cgroups.clear_leaf(Leaf::Step(number));
        if is_clear && (exit.code, exit.signal) == (process::LEFT_NOTHING.unsigned_abs(), 0) {
            self.steps.remove(&number);
            self.ended.push(outcome);
        } else {
            step.state = State::Sweeping { outcome: outcome.into(), until: Instant::now() };
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let deadline = |step: &Step| match &step.state {
            State::Running(timer) => timer.next().map(|(due, _)| due),
            State::Stopping { until } | State::Sweeping { until, .. } => Some(*until),
        };
        self.steps.values().filter_map(deadline).min()
    }

    pub fn follow_clock(&mut self, now: Instant) {
        let others = self.processes();
        self.steps.retain(|&number, step| {
            match &mut step.state {
                State::Running(timer) => {
                    if timer.take_due(now).is_some() {
                        step.stop(Stop::step(Halt::TimeLimit), self.kill_wait);
                    }
                }
                State::Stopping { until } if *until <= now => {
                    *until = now + KILL_ROUND;
                    step.killed.get_or_insert(now);
                    self.cgroups.kill(Leaf::Step(number));
                    tree::signal_all(&tree::below(step.pid, &[]), &[libc::SIGKILL]);
                    tree::signal_process(step.pid, libc::SIGKILL);
                }
                State::Stopping { .. } => {}
                State::Sweeping { outcome, until } => {
                    *until = now + KILL_ROUND;
                    step.killed.get_or_insert(now);
                    let is_clear = self.cgroups.clear_leaf(Leaf::Step(number));
                    if tree::kill_orphans(step.pid, &self.folder.step_marker(number), &others) == 0
                        && is_clear
                    {
                        self.ended.push(**outcome);
                        return false;
                    }
                }
            }
            // What the steps of a job that is ending leave is given up on with the job.
            let patience = self.patience.filter(|_| self.closing.is_none());
            let is_stuck = step.killed.zip(patience).is_some_and(|(at, most)| now - at >= most);
            self.ended.extend(is_stuck.then(|| step.given_up(number)));
            !is_stuck
        });
    }
}
