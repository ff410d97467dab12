//! Telling `srun` which of a step's tasks have run out of memory.

use super::Step;
use crate::cgroup::Leaf;
use crate::cgroup::memory::notice;
use crate::protocol::OUT_OF_MEMORY;
use crate::stream::{Abort, FromStep, TaskEnd};

impl Step<'_> {
    /// The kernel counts its victims, and does not name them. So each is put down to the next task
    /// that fails, and what is left over to the last that ends.
    pub(super) fn judge(&mut self, end: TaskEnd, is_last: bool) -> TaskEnd {
        if (end.code, end.signal) == (0, 0) && !is_last {
            return end;
        }
        let kills = self.job.cgroups.oom_kills(Leaf::Step(self.plan.number));
        if kills <= self.blamed {
            return end;
        }
        if self.blamed == 0 {
            self.tell(&notice(kills, self.job.job, self.plan.number));
        }
        self.blamed += 1;
        self.lookout.hurry();
        TaskEnd { code: 0, signal: OUT_OF_MEMORY, dumped_core: false, ..end }
    }

    /// With `--oom-kill-step`, has `srun` end the step on every node.
    pub(super) fn look_out(&mut self) {
        if self.lookout.sees_victim(&self.job.cgroups) {
            let rank = self.plan.launch.tasks.first().map_or(0, |task| task.rank);
            let cause = b"a process on its node ran out of memory, which ends the step".into();
            self.callers.send(FromStep::Abort(Abort { rank, cause, code: 1, is_crash: true }));
        }
    }
}
