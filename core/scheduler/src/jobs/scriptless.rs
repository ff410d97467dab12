//! The end of a job that has no script to end it: one from `srun` or `salloc`.

use skerry_model::{Caller, Ending, ExitStatus, JobId, JobKind, JobState, Reason};
use skerry_model::{Refusal, RefusalCode};

use super::check_owner;
use super::ending::natural_ending;
use crate::Scheduler;

impl Scheduler {
    /// Ends a job with the status of what was run in it. One that has already ended stays as it is,
    /// and one that has yet to start is cancelled.
    pub fn relinquish(
        &mut self,
        caller: Caller,
        id: JobId,
        exit: ExitStatus,
        cancel: bool,
    ) -> Result<(), Refusal> {
        let job = self.known_job(id)?;
        check_owner(caller, &job)?;
        if job.spec.kind == JobKind::Batch {
            return Err(RefusalCode::InvalidArgument
                .because(format!("job {id} is a batch job, which ends with its script")));
        }
        let ending = if cancel || job.run.is_none() {
            let cancelled = Ending::new(self.now, JobState::Cancelled, Reason::None);
            Ending { exit, cancelled_by: Some(caller.uid), ..cancelled }
        } else {
            natural_ending(self.now, exit)
        };
        self.end_once(id, ending);
        Ok(())
    }

    /// Cancels an attended job whose `srun` or `salloc` has gone.
    pub fn abandon_job(&mut self, id: JobId) {
        if self.jobs.get(id).is_some_and(|job| job.spec.kind == JobKind::Attended) {
            let explanation = "the srun or salloc that asked for it has gone".into();
            let cancelled = Ending::new(self.now, JobState::Cancelled, Reason::None);
            self.end_once(id, Ending { explanation, ..cancelled });
        }
    }

    fn end_once(&mut self, id: JobId, ending: Ending) {
        if self.jobs.get(id).is_some_and(|job| job.ending.is_none())
            && let Some(job) = self.take(id)
        {
            self.end(job, ending);
        }
    }
}
