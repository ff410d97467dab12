//! Questions about one job, which may be live or finished: whether it exists, its script, its result.

use std::sync::Arc;
use std::time::Duration;

use skerry_model::{Caller, Job, JobFilter, JobId, JobRef, JobState, RefusalCode, Timestamp};
use skerry_proto::{Wire, v1};
use skerry_scheduler::ArrayOutcome;
use tonic::Status;

use super::{Services, refuse};
use crate::off_thread;
use crate::records::{FinishedJobs, decode, read_meta};
use crate::store::StoreResult;
use crate::view::View;

/// How long a reader waits for a stored batch to be published.
const CATCH_UP: Duration = Duration::from_secs(1);

/// What a look into the history came to.
pub enum Found<T> {
    Here(T),
    /// Not there, but a newer view exists: the job may have been requeued meanwhile.
    LookAgain,
}

impl Services {
    /// The history that goes with `view`, back to `since`.
    pub(super) fn history(&self, view: &View, since: Timestamp) -> FinishedJobs {
        FinishedJobs { store: self.store.clone(), batch: view.batch, since }
    }

    /// Refuses with `InvalidJobId` if `read` finds nothing in a history that has not moved on.
    pub(super) async fn find_finished<T: Send + 'static>(
        &self,
        history: FinishedJobs,
        id: JobId,
        read: impl FnOnce(&FinishedJobs) -> StoreResult<Option<T>> + Send + 'static,
    ) -> Result<Found<T>, Status> {
        let batch = history.batch;
        let look = move || Ok::<_, Status>((read(&history)?, read_meta(&*history.store)?.batch));
        match off_thread(look).await? {
            (Some(found), _) => Ok(Found::Here(found)),
            (None, stored) if stored > batch => {
                let mut views = self.views.clone();
                let published = views.wait_for(|view| view.batch >= stored);
                tokio::time::timeout(CATCH_UP, published).await.map(drop).ok();
                if self.view().snapshot.is_live(id) {
                    Ok(Found::LookAgain)
                } else {
                    Err(unknown(id))
                }
            }
            (None, _) => Err(unknown(id)),
        }
    }

    pub(super) async fn wait(&self, id: JobId) -> Result<v1::WaitJobResponse, Status> {
        let mut subscription = self.waiters.subscribe(id)?;
        loop {
            let view = self.view();
            let (is_live, history) = (view.snapshot.is_live(id), self.history(&view, Timestamp(0)));
            // A view that is kept pins its version of every job.
            drop(view);
            if is_live {
                subscription.changed().await?;
            } else if let Found::Here(result) =
                self.find_finished(history, id, move |history| result_of(history, id)).await?
            {
                return Ok(result);
            }
        }
    }

    pub(super) async fn script(&self, caller: Caller, wanted: JobRef) -> Result<Vec<u8>, Status> {
        Ok(self.contents.get(self.own_job(caller, wanted).await?.script).await?)
    }

    pub(super) async fn environment(
        &self,
        caller: Caller,
        wanted: JobRef,
    ) -> Result<v1::Environment, Status> {
        Ok(decode(&self.contents.get(self.own_job(caller, wanted).await?.environment).await?)?)
    }

    async fn own_job(&self, caller: Caller, wanted: JobRef) -> Result<Arc<Job>, Status> {
        let (id, view) = (wanted.id, self.view());
        let filter = JobFilter { jobs: vec![wanted.clone()], ..JobFilter::default() };
        let live = view.snapshot.jobs(&filter).next().map(|listed| listed.job);
        let job = match live {
            Some(job) => job,
            None => {
                let history = self.history(&view, Timestamp(0));
                let finished = off_thread(move || any_record(&history, &wanted)).await?;
                Arc::new(finished.ok_or_else(|| unknown(id))?)
            }
        };
        check_owner(caller, &job, RefusalCode::InvalidUser)?;
        Ok(job)
    }
}

/// Lets administrators pass too.
pub fn check_owner(caller: Caller, job: &Job, otherwise: RefusalCode) -> Result<(), Status> {
    if job.owner.uid == caller.uid || caller.is_admin {
        return Ok(());
    }
    Err(refuse(otherwise.because(format!("job {} belongs to another user", job.id))))
}

pub fn unknown(id: JobId) -> Status {
    refuse(RefusalCode::InvalidJobId.because(format!("there is no job {id}")))
}

/// One of the finished records that `wanted` names.
pub fn any_record(history: &FinishedJobs, wanted: &JobRef) -> StoreResult<Option<Job>> {
    if wanted.offset.is_some() {
        return Ok(history.job(wanted.record())?.filter(|job| job.is_component_of(wanted)));
    }
    if wanted.tasks.is_none()
        && let Some(job) = history.job(wanted.id)?
    {
        return Ok(Some(job));
    }
    let ids = history.ids_of_array(wanted.id, wanted.tasks.as_ref())?;
    ids.into_iter().find_map(|id| history.job(id).transpose()).transpose()
}

fn result_of(history: &FinishedJobs, id: JobId) -> StoreResult<Option<v1::WaitJobResponse>> {
    let Some(job) = history.job(id)? else { return Ok(None) };
    if job.array.is_some() && job.submitted_id() == id {
        let mut outcome = ArrayOutcome::default();
        history.visit_array(id, None, &mut |task| outcome.record(&task))?;
        let (succeeded, exit) = (!outcome.any_failed, outcome.highest_exit.to_wire());
        return Ok(Some(v1::WaitJobResponse { succeeded, exit, explanation: Vec::new() }));
    }
    let explanation = match (job.state, &job.ending) {
        (_, Some(ending)) if !ending.explanation.is_empty() => ending.explanation.to_wire(),
        (JobState::Cancelled, _) => b"it was cancelled".to_vec(),
        (JobState::Timeout, _) => b"it reached its time limit".to_vec(),
        (JobState::OutOfMemory, _) => b"it ran out of memory".to_vec(),
        (JobState::NodeFail, _) => b"one of its nodes failed".to_vec(),
        _ => Vec::new(),
    };
    let succeeded = job.state == JobState::Completed;
    Ok(Some(v1::WaitJobResponse { succeeded, exit: job.exit().to_wire(), explanation }))
}
