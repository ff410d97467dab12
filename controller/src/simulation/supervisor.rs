//! What really runs on a node: each attempt's supervisor, hooks, script and steps.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use skerry_agent::ledger::{End, Instruction, Progress, StepResult};
use skerry_model::{AttemptClock, AttemptId, EndCause, ExitStatus, GpuSet, Launch, Step, StepId};
use skerry_model::{JobKind, StepNumber, StepOrder, StepStop, StopCause, Timestamp};

use super::sights::Sight;
use super::world::World;

const TERMINATED: ExitStatus = ExitStatus { code: 0, signal: 15 };

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A stop lets it finish.
    Prolog {
        stop: Option<EndCause>,
    },
    Running,
    /// Between SIGTERM and the last process's end.
    Stopping,
    Epilog(End),
    /// The supervisor is dead, and the others hold their devices until they are swept up.
    Orphaned,
}

pub struct RunningStep {
    pub gpus: GpuSet,
    pub is_stopping: bool,
}

pub struct Processes {
    pub launch: Launch,
    pub phase: Phase,
    pub steps: BTreeMap<StepNumber, RunningStep>,
    /// Those that have started or been ruled out.
    known_steps: BTreeSet<StepNumber>,
    has_had_prolog: bool,
    script_end: Option<Timestamp>,
    limit: Option<Timestamp>,
    pub suspended_since: Option<Timestamp>,
}

impl Processes {
    /// Nothing has told it to end.
    pub fn is_going_on(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Prolog { stop: None })
    }
}

impl World {
    fn supervised(&mut self, node: usize, attempt: AttemptId) -> Option<&mut Processes> {
        self.nodes[node].processes.get_mut(&attempt).filter(|it| it.phase != Phase::Orphaned)
    }

    pub fn start_supervisor(&mut self, node: usize, launch: Launch) {
        let (attempt, clock, share) = (launch.attempt, launch.clock, &launch.share);
        let gpus = Vec::from_iter(share.gpu_set().iter());
        self.note_on(node, format_args!("starts {attempt}: cores {}, GPUs {gpus:?}", share.cores));
        self.check_start(node, &launch);
        let processes = Processes {
            launch,
            phase: Phase::Prolog { stop: None },
            steps: BTreeMap::new(),
            known_steps: BTreeSet::new(),
            has_had_prolog: false,
            script_end: None,
            limit: None,
            suspended_since: None,
        };
        self.nodes[node].processes.insert(attempt, processes);
        self.nodes[node].spool.entry(attempt).or_default().was_started = true;
        self.set_clock(node, attempt, clock);
        if self.settings.hooks.node.prologs.is_empty() {
            return self.begin_work(node, attempt);
        }
        let time = self.dice.seconds(0..=3);
        self.after(time, move |world| world.end_prolog(node, attempt));
    }

    fn end_prolog(&mut self, node: usize, attempt: AttemptId) {
        let has_failed = self.befalls(self.weather.failing_hooks);
        let Some(processes) = self.supervised(node, attempt) else { return };
        if has_failed {
            self.saw(Sight::PrologFailure);
            return self.close(node, attempt, EndCause::PrologFailed, ExitStatus::default());
        }
        if let Phase::Prolog { stop: Some(cause) } = processes.phase {
            return self.close(node, attempt, cause, ExitStatus::default());
        }
        processes.has_had_prolog = true;
        self.tell_progress(node, attempt);
        self.begin_work(node, attempt);
    }

    fn begin_work(&mut self, node: usize, attempt: AttemptId) {
        let Some(processes) = self.nodes[node].processes.get_mut(&attempt) else { return };
        processes.phase = Phase::Running;
        if processes.launch.position == 0 && processes.launch.spec.kind == JobKind::Batch {
            let work = super::workload::index_of(&processes.launch.spec);
            let began = processes.suspended_since.unwrap_or(self.now);
            processes.script_end = Some(began.plus(self.work[work].duration));
            self.plan_steps(node, attempt, work);
        }
        self.follow_clock(node, attempt);
    }

    /// Tells how far the hooks have got, as a supervisor does to each new agent too.
    pub fn tell_progress(&mut self, node: usize, attempt: AttemptId) {
        let progress = match self.supervised(node, attempt) {
            Some(Processes { phase: Phase::Epilog(end), .. }) => Progress::Closing(end.clone()),
            Some(Processes { has_had_prolog: true, .. }) => Progress::Prepared,
            _ => return,
        };
        self.tell_agent(node, move |world| {
            world.with_ledger(node, |ledger, _| {
                ledger.on_progress(attempt, progress);
                None
            })
        });
    }

    pub fn instruct(&mut self, node: usize, attempt: AttemptId, instruction: Instruction) {
        match instruction {
            Instruction::Stop(StopCause::TimeLimit) => {
                self.stop(node, attempt, EndCause::TimeLimit)
            }
            Instruction::Stop(_) => self.stop(node, attempt, EndCause::Stopped),
            Instruction::SetClock(clock) => self.set_clock(node, attempt, clock),
            Instruction::Step(number, StepOrder::Stop(stop)) => {
                self.stop_step(node, StepId { attempt, number }, stop)
            }
            Instruction::Step(number, StepOrder::Forget) => {
                if self.supervised(node, attempt).is_some() {
                    self.nodes[node].spool.entry(attempt).or_default().steps.remove(&number);
                }
            }
            // These programs ignore signals.
            Instruction::Signal(..)
            | Instruction::Step(_, StepOrder::Signal(_) | StepOrder::SetLimit(_)) => {}
        }
    }

    fn set_clock(&mut self, node: usize, attempt: AttemptId, clock: AttemptClock) {
        let now = self.now;
        let Some(processes) = self.supervised(node, attempt) else { return };
        let pause = now.since(processes.suspended_since.unwrap_or(now));
        processes.script_end = processes.script_end.map(|end| end.plus(pause));
        processes.suspended_since = clock.suspended.then_some(now);
        processes.limit = clock.remaining.map(|remaining| now.plus(remaining));
        if clock.suspended {
            self.saw(Sight::Suspended);
        }
        self.follow_clock(node, attempt);
    }

    fn follow_clock(&mut self, node: usize, attempt: AttemptId) {
        let now = self.now;
        let runs = |it: &&mut Processes| it.phase == Phase::Running && it.suspended_since.is_none();
        let Some(processes) = self.supervised(node, attempt).filter(runs) else { return };
        let (script_end, limit) = (processes.script_end, processes.limit);
        let work = super::workload::index_of(&processes.launch.spec);
        match script_end.into_iter().chain(limit).min() {
            Some(due) if due > now => self.at(due, move |world| world.follow_clock(node, attempt)),
            Some(due) if Some(due) == script_end => {
                self.work[work].exited.insert(attempt);
                self.close(node, attempt, EndCause::Exited, self.work[work].exit);
            }
            Some(_) => {
                self.work[work].timed_out.insert(attempt);
                self.stop(node, attempt, EndCause::TimeLimit);
            }
            None => {}
        }
    }

    fn stop(&mut self, node: usize, attempt: AttemptId, cause: EndCause) {
        let Some(processes) = self.supervised(node, attempt) else { return };
        match &mut processes.phase {
            Phase::Prolog { stop } => _ = stop.get_or_insert(cause),
            Phase::Running => {
                processes.phase = Phase::Stopping;
                let exit =
                    if processes.script_end.is_some() { TERMINATED } else { Default::default() };
                let time = self.time_to_die();
                self.after(time, move |world| world.close(node, attempt, cause, exit));
            }
            _ => {}
        }
    }

    /// Some programs make use of `KillWait`.
    fn time_to_die(&mut self) -> Duration {
        if self.dice.percent(25) { self.dice.seconds(1..=15) } else { self.dice.millis(0..=50) }
    }

    /// The job's own processes are gone.
    fn close(&mut self, node: usize, attempt: AttemptId, cause: EndCause, exit: ExitStatus) {
        let end = End { exit, ..End::new(cause, self.now, "") };
        let Some(processes) = self.supervised(node, attempt) else { return };
        processes.phase = Phase::Epilog(end.clone());
        for number in Vec::from_iter(processes.steps.keys().copied()) {
            self.end_step(node, StepId { attempt, number }, Some(StepStop::Cancelled));
        }
        if self.settings.hooks.node.epilogs.is_empty() {
            return self.leave(node, attempt, end);
        }
        self.tell_progress(node, attempt);
        let time = self.dice.seconds(0..=3);
        self.after(time, move |world| world.leave(node, attempt, end));
    }

    fn leave(&mut self, node: usize, attempt: AttemptId, end: End) {
        if self.supervised(node, attempt).is_some() {
            self.note_on(node, format_args!("{attempt} is over: {} {}", end.cause, end.exit));
            self.nodes[node].processes.remove(&attempt);
            self.nodes[node].spool.entry(attempt).or_default().outcome = Some(end.clone());
            self.tell_gone(node, attempt, Some(end));
        }
    }

    pub fn kill_supervisor(&mut self, node: usize, attempt: AttemptId) {
        let Some(processes) = self.supervised(node, attempt) else { return };
        processes.phase = Phase::Orphaned;
        self.saw(Sight::SupervisorKilled);
        self.note_on(node, format_args!("FAULT: the supervisor of {attempt} is killed"));
        self.tell_gone(node, attempt, None);
    }

    fn tell_gone(&mut self, node: usize, attempt: AttemptId, end: Option<End>) {
        self.tell_agent(node, move |world| {
            world.nodes[node].read_steps(attempt);
            world.with_ledger(node, |ledger, _| ledger.on_supervisor_gone(attempt, end));
        });
    }

    /// What `srun` does on one node. False if it must try again.
    pub fn start_step(&mut self, node: usize, step: &Step, duration: Duration) -> bool {
        let (id, name) = (step.id, &self.nodes[node].name);
        let share = step.shares.iter().find(|share| share.node == *name).unwrap();
        if self.nodes[node].agent.is_none() || self.now < self.nodes[node].cut_off_until {
            return false;
        }
        let is_ready = |it: &&mut Processes| !matches!(it.phase, Phase::Prolog { .. });
        let Some(processes) = self.supervised(node, id.attempt).filter(is_ready) else {
            return false;
        };
        if !processes.known_steps.insert(id.number) {
            return true;
        }
        if processes.phase != Phase::Running {
            self.report_step(node, id, Some(StepStop::Cancelled));
            return true;
        }
        processes.steps.insert(id.number, RunningStep { gpus: share.gpus, is_stopping: false });
        self.nodes[node].spool.entry(id.attempt).or_default().steps.insert(id.number, None);
        self.saw(Sight::StepStart);
        self.note_on(node, format_args!("starts step {} of {}", id.number, id.attempt));
        self.after(duration, move |world| world.end_step(node, id, None));
        true
    }

    fn stop_step(&mut self, node: usize, id: StepId, stop: StepStop) {
        let Some(processes) = self.supervised(node, id.attempt) else { return };
        processes.known_steps.insert(id.number);
        let Some(step) = processes.steps.get_mut(&id.number) else {
            return self.report_step(node, id, Some(stop));
        };
        step.is_stopping = true;
        self.saw(Sight::StepStopped);
        let time = self.time_to_die();
        self.after(time, move |world| world.end_step(node, id, Some(stop)));
    }

    fn end_step(&mut self, node: usize, id: StepId, stop: Option<StepStop>) {
        if self.supervised(node, id.attempt).and_then(|it| it.steps.remove(&id.number)).is_some() {
            self.report_step(node, id, stop);
        }
    }

    /// A step's first outcome stands.
    fn report_step(&mut self, node: usize, id: StepId, stop: Option<StepStop>) {
        let (exit, usage) = Default::default();
        let stored = self.nodes[node].spool.entry(id.attempt).or_default().steps.entry(id.number);
        let result = StepResult { exit, stop, at: self.now, usage };
        let result = stored.or_default().get_or_insert(result).clone();
        self.tell_agent(node, move |world| {
            world.with_ledger(node, |ledger, _| {
                ledger.on_step(id, Some(result));
                None
            })
        });
    }
}
