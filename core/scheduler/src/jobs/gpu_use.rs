//! What agents read of the use of each job's GPUs.

use skerry_model::GpuUseReport;

use super::ending::position_on;
use crate::Scheduler;

impl Scheduler {
    /// A report about a share that the attempt no longer holds is dropped.
    pub fn add_gpu_use(&mut self, node: &str, GpuUseReport { attempt, used }: GpuUseReport) {
        let current = self.jobs.get(attempt.job).filter(|job| job.attempt() == attempt);
        let Some(position) = current.and_then(|job| position_on(job, node)) else { return };
        let Some(mut job) = self.take(attempt.job) else { return };
        if let Some(share) = job.run.as_mut().and_then(|run| run.shares.get_mut(position)) {
            share.gpu_use = share.gpu_use.plus(used);
        }
        self.put(job);
    }
}
