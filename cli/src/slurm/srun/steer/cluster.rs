//! What the nodes and the controller report.

use std::rc::Rc;

use nix::sys::signal::Signal::{SIGCONT, SIGTERM};
use skerry_model::{ExitStatus, Step, StepStop, Text};
use skerry_supervisor::stream::{Abort, Farewell, FromStep, PeerMessage, TaskEnd, ToStep};
use tokio::time::Instant;

use super::{Alarm, FAILED, GATHERING, SECOND, Steering};
use crate::slurm::failure::Line;
use crate::slurm::step_io::News;

impl Steering<'_> {
    pub(super) fn on_record(&mut self, index: usize, record: Option<Step>) {
        let mut sizes = self.steps.iter().map(|it| it.step.shares.len());
        let (first, count) = (sizes.by_ref().take(index).sum(), sizes.next().unwrap_or(0));
        for (offset, place) in (first..first + count).enumerate() {
            let is_there = |step: &Step| {
                !step.state.is_finished()
                    && step.shares.get(offset).is_some_and(|share| !share.released)
            };
            if let Some(node) =
                self.nodes.get(place).filter(|_| !record.as_ref().is_some_and(is_there))
            {
                node.expect_no_more();
            }
        }
        if record.as_ref().is_none_or(|step| step.stop.is_some() || step.state.is_finished()) {
            self.has_heard_end = true;
            self.alarms.remove(&Alarm::Unexplained);
        }
        let Some(Step { stop: Some(stop), explanation, .. }) = record else { return };
        if stop == StepStop::NodeFailure
            && !std::mem::replace(&mut self.has_told_node_failure, true)
        {
            self.has_failed = true;
            self.writer.say(Line::error(format!("Node failure: {explanation}")));
        }
        self.on_stop();
    }

    /// The cluster is stopping a step, without which any others that srun runs cannot go on.
    fn on_stop(&mut self) {
        if self.is_stopping {
            return;
        }
        self.tell_stop();
        if self.steps.len() > 1 {
            self.set(Alarm::Kill, self.kill_wait);
        }
    }

    pub(super) fn on_news(&mut self, place: usize, news: News) {
        let node = self.nodes.get(place).map(|node| node.name.clone()).unwrap_or_default();
        match news {
            News::Heard(FromStep::TaskEnded(end)) => self.on_task_end(&node, end),
            News::Heard(FromStep::Notice(text)) => {
                self.noticed = Some(Instant::now());
                self.writer.say(Line::Bare(Text::from(text.trim_ascii_end()).to_string()));
            }
            News::Heard(FromStep::Peer(message)) => self.relay(place, message),
            News::Heard(FromStep::Abort(abort)) => self.on_abort(&node, abort),
            News::Heard(FromStep::Started(_)) => self.say_if_verbose(|| {
                let share = self.steps.iter().flat_map(|it| &it.step.shares).nth(place);
                format!("Node {node}, {} tasks started", share.map_or(0, |it| it.ranks.len()))
            }),
            News::Heard(_) => {}
            News::Gone(end) => {
                if end.as_ref().is_ok_and(|farewell| farewell.halt.is_some()) {
                    self.on_stop();
                }
                self.tell_failures(Some(&node));
                match end {
                    Ok(Farewell { failure, .. }) if failure.is_empty() => {}
                    Ok(Farewell { failure, .. }) => self.on_loss(&node, Text::from(failure)),
                    Err(cause) => {
                        self.on_loss(&node, cause);
                        if !self.has_heard_end {
                            self.set(Alarm::Unexplained, 2 * SECOND);
                        }
                    }
                }
            }
        }
    }

    /// The node could not start its tasks, or cannot tell how they ended.
    fn on_loss(&mut self, node: &str, cause: impl std::fmt::Display) {
        self.writer.say(Line::error(format!("{node}: {cause}")));
        self.has_failed = true;
        if !self.is_stopping {
            self.cause = Some(FAILED);
            self.kill();
        }
    }

    fn on_task_end(&mut self, node: &str, end: TaskEnd) {
        let has_failed = !self.tally.add(node, end).is_success();
        if let Some(delay) = self.straggling_time() {
            self.set(Alarm::Stragglers, delay);
        }
        if !has_failed {
            self.say_if_verbose(|| format!("{node}: task {}: Completed", end.rank));
            return;
        }
        self.set(Alarm::TellFailures, GATHERING);
        let owner = self.steps.iter().rfind(|it| it.first_rank <= end.rank);
        if owner.is_some_and(|it| it.part.step.kill_on_bad_exit == Some(true)) && !self.is_stopping
        {
            self.is_stopping = true;
            self.tell_failures(None);
            self.say_of_steps("Terminating");
            [SIGCONT, SIGTERM].into_iter().for_each(|signal| self.signal(signal));
            self.set(Alarm::Kill, self.kill_wait);
        }
    }

    /// The node that says so may be one that only waits for the rank.
    fn on_abort(&mut self, sender: &str, abort: Abort) {
        let is_stopped_otherwise = self.is_stopping && self.aborted.is_none();
        if is_stopped_otherwise || !abort.outranks(self.aborted.as_ref()) {
            return;
        }
        let Abort { rank, cause, code, .. } = self.aborted.insert(abort).clone();
        let node = self.steps.iter().find_map(|it| it.node_of(rank)).unwrap_or(sender);
        self.writer.say(Line::error(format!("{node}: task {rank}: {}", Text::from(cause))));
        self.cause = Some(ExitStatus { code: (code as u8).max(1), signal: 0 });
        self.kill();
    }

    fn relay(&self, sender: usize, PeerMessage { place, data }: PeerMessage) {
        let message = ToStep::Peer(PeerMessage { place: sender.try_into().ok(), data });
        match place {
            None => self.nodes.send_all(message),
            Some(place) => {
                if let Some(node) = self.nodes.get(place as usize) {
                    node.send(&Rc::new(message));
                }
            }
        }
    }
}
