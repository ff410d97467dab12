//! The way from a supervisor to whichever agent is running now.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags};
use prost::Message;

use crate::connection::{Connection, Listener};
use crate::protocol::{Command, Outcome, Reply, Report, Request, StepOutcome};

pub struct Line {
    listener: Listener,
    agent: Option<Connection>,
    /// Until an agent says that they are stored elsewhere.
    ended_steps: BTreeMap<u32, StepOutcome>,
    /// Those of them that this agent has yet to hear of.
    untold: BTreeSet<u32>,
    /// How far the hooks have got, and whether this agent has yet to hear of it.
    progress: Option<Report>,
    is_progress_untold: bool,
}

impl Line {
    pub fn new(listener: Listener) -> Self {
        let (agent, ended_steps, untold, progress, is_progress_untold) = Default::default();
        Self { listener, agent, ended_steps, untold, progress, is_progress_untold }
    }

    /// `has_more` is whether the caller has something of its own to tell.
    pub fn descriptors(&self, has_more: bool) -> Vec<PollFd<'_>> {
        let mut events = PollFlags::POLLIN;
        events.set(
            PollFlags::POLLOUT,
            has_more || !self.untold.is_empty() || self.is_progress_untold,
        );
        let agent = self.agent.iter().map(|agent| PollFd::new(agent.as_fd(), events));
        agent.chain([PollFd::new(self.listener.0.as_fd(), PollFlags::POLLIN)]).collect()
    }

    /// The next waiting command. A new agent is heard once the last one has been heard out.
    pub fn command(&mut self) -> Option<(Command, Vec<OwnedFd>)> {
        loop {
            match self.agent.as_ref().map(Connection::receive) {
                Some(Ok(Some(packet))) => {
                    if let Ok(Request { command: Some(command) }) = Request::decode(&*packet.bytes)
                    {
                        return Some((command, packet.descriptors));
                    }
                }
                Some(Ok(None)) => self.agent = None,
                Some(Err(_)) | None => {
                    self.agent = Some(self.listener.accept()?);
                    self.untold = self.ended_steps.keys().copied().collect();
                    self.is_progress_untold = self.progress.is_some();
                }
            }
        }
    }

    /// A step's first outcome stands, and is told again in place of a later one.
    pub fn keep(&mut self, outcome: StepOutcome) -> StepOutcome {
        self.untold.insert(outcome.number);
        *self.ended_steps.entry(outcome.number).or_insert(outcome)
    }

    /// Whether there was such an outcome.
    pub fn forget(&mut self, number: u32) -> bool {
        self.untold.remove(&number);
        self.ended_steps.remove(&number).is_some()
    }

    /// It takes the place of the last, and goes out after the steps' outcomes.
    pub fn set_progress(&mut self, progress: Report) {
        (self.progress, self.is_progress_untold) = (Some(progress), true);
    }

    /// Tells as many of the steps' outcomes as the agent has room for, and then the progress.
    pub fn tell_steps(&mut self) {
        while let Some(&outcome) = self.untold.first().and_then(|next| self.ended_steps.get(next))
            && self.send(Report::StepEnded(outcome.into()))
        {
            self.untold.pop_first();
        }
        if self.is_progress_untold && self.untold.is_empty() {
            self.is_progress_untold = self.progress.clone().is_some_and(|it| !self.send(it));
        }
    }

    /// Whether an agent has now been told everything.
    pub fn tell(&mut self, outcome: &Outcome) -> bool {
        while self.command().is_some() {}
        self.tell_steps();
        self.untold.is_empty() && self.send(Report::Ended(outcome.clone()))
    }

    fn send(&self, report: Report) -> bool {
        let reply = Reply { report: Some(report) };
        self.agent.as_ref().is_some_and(|agent| agent.send(&reply, &[]).is_ok())
    }
}
