//! The supervisor's dealings with the job's cgroups, steps aside.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};

use super::NOTICE_WAIT;
use crate::Folder;
use crate::cgroup::memory::{Lookout, notice};
use crate::cgroup::{Leaf, files};
use crate::child::{self, identity, streams};
use crate::protocol::{Cause, OUT_OF_MEMORY, Outcome, Plan};
use crate::wait::{KILL_ROUND, wait};

/// Takes this process out of the agent's unit, which systemd must find empty to start it again.
pub fn move_out(plan: &Plan) -> io::Result<()> {
    plan.homes.iter().try_for_each(|home| files::move_process(streams::as_path(home), 0))
}

pub struct Enclosure {
    lookout: Lookout,
    /// Among the script's processes. They are counted when the last of those has gone.
    oom_kills: Option<u64>,
    /// When to try closing again. Nothing tells when a process that is not a descendant dies.
    retry: Option<Instant>,
    pause: Duration,
}

impl Enclosure {
    pub fn new(plan: &Plan) -> Self {
        let environment = plan.batch.as_ref().map_or(&[][..], |batch| &batch.environment);
        let lookout = Lookout::new(&plan.cgroups, Leaf::Batch, environment);
        Self { lookout, oom_kills: None, retry: None, pause: Duration::from_millis(1) }
    }

    /// Makes the cgroups. Their record comes first, so that they are found after any crash.
    pub fn open(plan: &Plan, folder: &Folder) -> io::Result<()> {
        if plan.cgroups.is_empty() {
            return Ok(());
        }
        folder.write_cgroups(&plan.cgroups)?;
        plan.cgroups.create()?;
        if plan.batch.is_some() {
            plan.cgroups.make_leaf(Leaf::Batch, None)?;
        }
        if plan.clock.suspended {
            plan.cgroups.set_frozen(true);
        }
        Ok(())
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.retry.into_iter().chain(self.lookout.deadline()).min()
    }

    pub fn follow_clock(&mut self, plan: &Plan) {
        self.retry.take_if(|retry| *retry <= Instant::now());
        if self.lookout.sees_victim(&plan.cgroups) {
            plan.cgroups.kill(Leaf::Batch);
        }
    }

    pub fn kill_outside_steps(plan: &Plan) {
        [Leaf::Batch, Leaf::Login].into_iter().for_each(|leaf| plan.cgroups.kill(leaf));
    }

    /// For when the supervisor has no child left. True once the cgroups are gone.
    pub fn close(&mut self, plan: &Plan) -> bool {
        let mut has_child = false;
        if self.oom_kills.is_none() {
            let kills = *self.oom_kills.insert(plan.cgroups.oom_kills(Leaf::Batch));
            has_child = kills > 0 && announce(plan, kills).is_some();
        }
        let is_closed = plan.cgroups.dissolve() && !has_child;
        if !is_closed {
            self.retry = Some(Instant::now() + self.pause);
            self.pause = (self.pause * 2).min(KILL_ROUND);
        }
        is_closed
    }

    /// As in Slurm, a script has run out of memory even if it outlived the victim.
    pub fn judge(&self, outcome: Outcome) -> Outcome {
        match outcome.cause() == Cause::Exited && self.oom_kills.is_some_and(|kills| kills > 0) {
            true => Outcome { code: 0, signal: OUT_OF_MEMORY, ..outcome },
            false => outcome,
        }
    }
}

/// Has a child add the line to the job's error file, which may lie on a hung mount.
fn announce(plan: &Plan, kills: u64) -> Option<i32> {
    let batch = plan.batch.as_ref()?;
    let (done, writing) = io::pipe().ok()?;
    let writer = child::spawn(&[writing.as_raw_fd()], || {
        if identity::assume(plan.uid, plan.gid).is_ok() {
            streams::append_error(&batch.stderr, notice(kills, plan.job, "batch").as_bytes());
        }
    });
    drop(writing);
    wait(vec![PollFd::new(done.as_fd(), PollFlags::POLLIN)], Some(Instant::now() + NOTICE_WAIT));
    writer.ok()
}
