//! Sees the running tasks to their end: passes signals and MPI's messages on, reports failures, and
//! stops the rest when it must.

mod caller;
mod cluster;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use nix::sys::signal::Signal;
use skerry_model::{ExitStatus, Step};
use skerry_supervisor::stream::{Abort, ToStep};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::launch::Granted;
use crate::client::Link;
use crate::slurm::failure::Line;
use crate::slurm::signals::Signals;
use crate::slurm::step_io::{Nodes, Tally, Terminal, Writer, worse};

/// Tasks that fail within this time of each other share a line.
const GATHERING: Duration = Duration::from_millis(250);
/// A second Ctrl-C this soon ends the step, whose tasks then have as long again to heed it.
const SECOND: Duration = Duration::from_secs(1);
/// How long an srun that was told to end waits for its nodes, and for its output to be taken.
const PATIENCE: Duration = Duration::from_secs(10);
const FAILED: ExitStatus = ExitStatus { code: 1, signal: 0 };

/// What the controller says of the step with this index. None if it no longer knows it.
pub type Record = (usize, Option<Step>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    TellFailures,
    /// From `--wait`.
    Stragglers,
    /// A SIGTERM turns out to be meant for srun alone.
    Terminate,
    Kill,
    /// A node has turned the step away, and the controller may yet say why.
    Unexplained,
    GiveUp,
}

pub struct Verdict {
    pub exit: ExitStatus,
    /// The user ended it with Ctrl-C. As in Slurm, after any other signal its job has failed.
    pub is_cancelled: bool,
}

pub struct Steering<'a> {
    link: Link,
    steps: &'a [Granted],
    nodes: Nodes,
    writer: Writer,
    terminal: Option<Terminal>,
    kill_wait: Duration,
    tally: Tally,
    alarms: BTreeMap<Alarm, Instant>,
    interrupted: Option<Instant>,
    /// When a node last had something to say, as it does before it stops the step.
    noticed: Option<Instant>,
    /// The tasks have been told to end, by srun or by the cluster.
    is_stopping: bool,
    is_cancelled: bool,
    has_told_stop: bool,
    has_told_node_failure: bool,
    /// The controller has said that a step is stopped or over.
    has_heard_end: bool,
    /// Something went wrong that the tasks' own ends may not show.
    has_failed: bool,
    /// The cause of the step's end, which outranks how the tasks then ended.
    cause: Option<ExitStatus>,
    aborted: Option<Abort>,
}

impl<'a> Steering<'a> {
    pub fn new(
        link: &Link,
        steps: &'a [Granted],
        nodes: Nodes,
        writer: Writer,
        terminal: Option<Terminal>,
        tally: Tally,
        kill_wait: Duration,
    ) -> Self {
        let (alarms, interrupted, noticed, cause) = Default::default();
        let [is_stopping, is_cancelled, has_failed] = [false; 3];
        let [has_told_stop, has_told_node_failure, has_heard_end] = [false; 3];
        Self {
            link: link.clone(),
            steps,
            nodes,
            writer,
            terminal,
            kill_wait,
            tally,
            alarms,
            interrupted,
            noticed,
            is_stopping,
            is_cancelled,
            has_told_stop,
            has_told_node_failure,
            has_heard_end,
            has_failed,
            cause,
            aborted: None,
        }
    }

    pub async fn run(
        mut self,
        signals: &mut Signals,
        records: &mut mpsc::Receiver<Record>,
    ) -> Verdict {
        let (mut troubled, flusher) = (self.writer.clone(), self.writer.clone());
        let mut flushed = std::pin::pin!(flusher.flush());
        let mut is_over = false;
        loop {
            let alarm = self.alarms.iter().map(|(&alarm, &at)| (at, alarm)).min();
            tokio::select! {
                news = self.nodes.next(), if !is_over => match news {
                    Some((place, news)) => self.on_news(place, news),
                    None => is_over = true,
                },
                () = &mut flushed, if is_over && !self.alarms.contains_key(&Alarm::Unexplained) => break,
                Some((index, step)) = records.recv() => self.on_record(index, step),
                signal = signals.next() => self.on_signal(signal),
                () = troubled.failing() => self.on_trouble(),
                alarm = ring(alarm) => if !self.on_alarm(alarm) {
                    self.has_failed = true;
                    break;
                },
            }
        }
        let is_cut_short =
            self.writer.trouble().is_some_and(|kind| kind != io::ErrorKind::BrokenPipe);
        let least = if self.has_failed || is_cut_short { FAILED } else { ExitStatus::default() };
        let exit = self.cause.unwrap_or_else(|| worse(self.tally.worst(), least));
        let is_interrupted = self.cause.is_some_and(|cause| cause.signal == Signal::SIGINT as u8);
        Verdict { exit, is_cancelled: self.is_cancelled && is_interrupted }
    }

    fn say(&self, text: impl Into<String>) {
        if self.steps.first().is_some_and(|first| !first.part.conduct.quiet) {
            self.writer.say(Line::Named(text.into()));
        }
    }

    fn say_if_verbose(&self, text: impl FnOnce() -> String) {
        if self.steps.first().is_some_and(|first| first.part.conduct.verbose) {
            self.say(text());
        }
    }

    /// From `--wait`.
    fn straggling_time(&self) -> Option<Duration> {
        self.steps.iter().find_map(|it| it.part.step.stragglers.filter(|time| !time.is_zero()))
    }

    fn say_of_steps(&self, what: &str) {
        self.steps.iter().for_each(|it| self.say(format!("{what} StepId={}", it.step.id)));
    }

    fn show_tasks(&self) {
        let states = self.steps.iter().flat_map(|it| self.tally.states(it.step.id, &it.ranks()));
        states.for_each(|line| self.say(line));
    }

    fn tell_failures(&mut self, node: Option<&str>) {
        let lines = self.tally.tell(node);
        // The user who pressed Ctrl-C knows why they ended.
        if self.cause.is_none_or(|cause| cause.signal == 0) {
            lines.into_iter().for_each(|line| self.writer.say(line));
        }
    }

    /// An alarm that is set already can only come sooner.
    fn set(&mut self, alarm: Alarm, delay: Duration) {
        let Some(at) = Instant::now().checked_add(delay) else { return };
        self.alarms.entry(alarm).and_modify(|set| *set = at.min(*set)).or_insert(at);
    }

    fn signal(&self, signal: Signal) {
        self.nodes.send_all(ToStep::Signal(signal as i32));
    }

    fn kill(&mut self) {
        self.is_stopping = true;
        self.nodes.send_all(ToStep::Kill(true));
    }

    /// Kills through the controller, which then knows who did it, or else without it.
    fn kill_on_record(&mut self) {
        for Granted { job, step, .. } in self.steps {
            let (link, job, number) = (self.link.clone(), job.id.into(), step.id.number);
            tokio::task::spawn_local(
                async move { link.control_step(&job, number, None).await.ok() },
            );
        }
        self.set(Alarm::Kill, SECOND);
    }

    fn tell_stop(&mut self) {
        self.is_stopping = true;
        if !std::mem::replace(&mut self.has_told_stop, true) {
            let seconds = self.kill_wait.as_secs().saturating_add(2);
            self.say(format!(
                "Job step aborted: Waiting up to {seconds} seconds for job step to finish."
            ));
        }
    }

    /// Ends the step at the user's wish, after `grace`.
    fn cancel(&mut self, grace: Duration) {
        self.is_cancelled = true;
        self.say("forcing job termination");
        self.tell_stop();
        if grace.is_zero() {
            self.kill_on_record()
        } else {
            self.set(Alarm::Kill, grace)
        }
        self.set(Alarm::GiveUp, PATIENCE);
    }

    /// False when srun is to wait no longer.
    fn on_alarm(&mut self, alarm: Alarm) -> bool {
        self.alarms.remove(&alarm);
        match alarm {
            Alarm::TellFailures => self.tell_failures(None),
            Alarm::Stragglers if !self.is_stopping => {
                let waited = self.straggling_time().unwrap_or_default();
                self.say(format!("First task exited {}s ago", waited.as_secs()));
                self.show_tasks();
                self.say_of_steps("Terminating");
                self.tell_stop();
                self.kill_on_record();
            }
            Alarm::Stragglers | Alarm::Unexplained => {}
            Alarm::Terminate
                if self.has_told_stop
                    || self.noticed.is_some_and(|at| at.elapsed() < 2 * SECOND) =>
            {
                self.set(Alarm::GiveUp, self.kill_wait.saturating_add(PATIENCE));
            }
            Alarm::Terminate => self.cancel(Duration::ZERO),
            Alarm::Kill => self.kill(),
            Alarm::GiveUp => return false,
        }
        true
    }
}

async fn ring(alarm: Option<(Instant, Alarm)>) -> Alarm {
    let Some((at, alarm)) = alarm else { return std::future::pending().await };
    sleep_until(at).await;
    alarm
}
