//! `scontrol notify`: a line for whoever reads a job's output.

use skerry_model::limits::MAX_NAME_BYTES;
use skerry_model::{Job, JobKind, Notice, Refusal, RefusalCode, Text};

use super::check_length;
use crate::Scheduler;

impl Scheduler {
    pub(super) fn notify(&mut self, job: &Job, text: &Text) -> Result<(), Refusal> {
        check_length("the message", text.len(), MAX_NAME_BYTES)?;
        let leader = self.jobs.get(job.leader()).map_or(job, |leader| leader);
        if leader.id != job.id && leader.state.is_active() {
            // A heterogeneous job has one reader, who is told through its first component.
            return Ok(());
        }
        let unheard = |why| Err(RefusalCode::Disabled.because(format!("job {} {why}", job.id)));
        match job.spec.kind {
            _ if !job.state.is_active() => return unheard("has not started"),
            JobKind::Detached => return unheard("has no script, srun or salloc to tell"),
            JobKind::Batch => self.explain(job, text.clone()),
            JobKind::Attended => self.edit(job.id, |job| {
                if let Some(run) = job.run.as_deref_mut() {
                    let number = run.notice.as_ref().map_or(0, |it| it.number).wrapping_add(1);
                    run.notice = Some(Notice { number, text: text.clone() });
                }
            }),
        }
        Ok(())
    }
}
