//! Following a job or a step for its `srun` or `salloc`, whose open call keeps it alive.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::{Caller, Job, JobId, JobState, JobView, Reason, RefusalCode, Step};
use skerry_model::{StepId, TimeLimit, Timestamp};
use skerry_proto::{Wire, v1};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::lookup::{check_owner, unknown};
use super::{Services, refuse};
use crate::attendance::{Keeper, Ward};
use crate::directory::Route;
use crate::view::View;
use crate::writer::{Command, stopping};
use crate::{now, off_thread};

/// For what can change with every batch: a waiting job's reason, and the nodes that a step has left.
const DETAIL_INTERVAL: Duration = Duration::from_secs(1);

pub type Updates<T> = ReceiverStream<Result<T, Status>>;

/// One caller's stream. A slow caller misses changes in between, and never the last.
pub(super) struct Feed<T>(mpsc::Sender<Result<T, Status>>);

impl<T: Send + 'static> Feed<T> {
    /// Runs `follow` until it ends or the caller goes, and holds the keeper for as long.
    pub fn start<F>(keeper: Option<Keeper>, follow: impl FnOnce(Self) -> F) -> Updates<T>
    where
        F: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let (updates, stream) = mpsc::channel(1);
        let following = follow(Self(updates.clone()));
        tokio::spawn(async move {
            tokio::select! {
                ended = following => if let Err(status) = ended {
                    updates.send(Err(status)).await.ok();
                },
                () = updates.closed() => {}
            }
            drop(keeper);
        });
        Updates::new(stream)
    }

    pub async fn send(&self, update: T) -> Result<(), Status> {
        self.0.send(Ok(update)).await.map_err(|_| Status::cancelled("the caller has gone"))
    }
}

/// What a follower of a job is told about.
fn gist(view: &JobView) -> (JobState, Reason, TimeLimit, u32, Option<u32>) {
    let notice = view.job.run.as_ref().and_then(|run| Some(run.notice.as_ref()?.number));
    (view.job.state, view.reason, view.time_limit, view.job.restarts, notice)
}

pub(super) fn without_steps(mut view: JobView) -> JobView {
    if view.job.run.as_ref().is_some_and(|run| !run.steps.is_empty()) {
        Arc::make_mut(&mut view.job).run.iter_mut().for_each(|run| run.steps.clear());
    }
    view
}

impl Services {
    pub(super) async fn attend_to_job(
        &self,
        caller: Caller,
        id: JobId,
        keep: Option<Route>,
    ) -> Result<Updates<v1::JobPage>, Status> {
        let job = self.owned_job(caller, id).await?;
        let keeper = Ward::of_job(&job).zip(keep);
        let keeper = keeper.map(|(ward, route)| self.attendance.keep(ward, route));
        let (services, ids) = (self.clone(), job.component_ids().collect());
        Ok(Feed::start(keeper, |feed| services.follow_job(job.leader(), ids, feed)))
    }

    pub(super) async fn attend_to_step(
        &self,
        caller: Caller,
        id: StepId,
        route: Route,
    ) -> Result<Updates<v1::Step>, Status> {
        let leader = self.owned_job(caller, id.attempt.job).await?.leader();
        let (services, keeper) = (self.clone(), self.attendance.keep(Ward::Step(id), route));
        Ok(Feed::start(Some(keeper), |feed| services.follow_step(leader, id, feed)))
    }

    async fn owned_job(&self, caller: Caller, id: JobId) -> Result<Arc<Job>, Status> {
        let view = self.view();
        let job = match view.snapshot.job(id) {
            Some(job) => job.clone(),
            None => Arc::new(self.finished_job(&view, id).await?),
        };
        check_owner(caller, &job, RefusalCode::AccessDenied).map(|()| job)
    }

    async fn finished_job(&self, view: &View, id: JobId) -> Result<Job, Status> {
        let history = self.history(view, Timestamp(0));
        off_thread(move || history.job(id)).await?.ok_or_else(|| unknown(id))
    }

    async fn job_views(&self, ids: &[JobId]) -> Result<Vec<JobView>, Status> {
        let (view, mut jobs) = (self.view(), Vec::new());
        for &id in ids {
            jobs.push(match view.snapshot.job_view(id) {
                Some(live) => live,
                None => view.snapshot.view_finished(self.finished_job(&view, id).await?),
            });
        }
        Ok(jobs)
    }

    async fn follow_job(
        self,
        leader: JobId,
        ids: Vec<JobId>,
        feed: Feed<v1::JobPage>,
    ) -> Result<(), Status> {
        let mut subscription = self.waiters.subscribe(leader)?;
        let (mut views, mut told) = (self.views.clone(), Vec::new());
        loop {
            views.mark_unchanged();
            let jobs = self.job_views(&ids).await?;
            let news = Vec::from_iter(jobs.iter().map(gist));
            if news != told {
                let jobs = Vec::from_iter(jobs.into_iter().map(without_steps)).to_wire();
                feed.send(v1::JobPage { jobs, alike: Vec::new() }).await?;
                told = news;
            }
            if told.iter().all(|(state, ..)| state.is_finished()) {
                return Ok(());
            }
            let is_pending = told.iter().any(|(state, ..)| *state == JobState::Pending);
            let next_batch = async {
                tokio::time::sleep(DETAIL_INTERVAL).await;
                views.changed().await
            };
            tokio::select! {
                changed = subscription.changed() => changed?,
                changed = next_batch, if is_pending => changed.map_err(|_| stopping())?,
            }
        }
    }

    async fn follow_step(
        self,
        leader: JobId,
        id: StepId,
        feed: Feed<v1::Step>,
    ) -> Result<(), Status> {
        let mut subscription = self.waiters.subscribe(leader)?;
        let (mut told, mut quiet_until) = (None::<Arc<Step>>, Instant::now());
        while let Some(step) = self.live_step(id) {
            let is_news = told.as_ref() != Some(&step);
            let is_urgent = told.as_ref().is_none_or(|told| {
                (told.state, &told.explanation) != (step.state, &step.explanation)
            });
            if is_urgent || is_news && quiet_until <= Instant::now() {
                feed.send(step.as_ref().to_wire()).await?;
                (told, quiet_until) = (Some(step), Instant::now() + DETAIL_INTERVAL);
                continue;
            }
            tokio::select! {
                changed = subscription.changed() => changed?,
                () = tokio::time::sleep_until(quiet_until), if is_news => {}
            }
        }
        let history = self.history(&self.view(), Timestamp(0));
        let missing =
            || refuse(RefusalCode::InvalidJobId.because(format!("there is no step {id}")));
        feed.send(off_thread(move || history.step(id)).await?.ok_or_else(missing)?).await
    }

    fn live_step(&self, id: StepId) -> Option<Arc<Step>> {
        self.view().snapshot.step(id).cloned()
    }

    /// Ends the jobs and steps that nobody keeps, for as long as the writer runs.
    pub async fn patrol(self) -> Result<Infallible, Status> {
        loop {
            let ward = self.attendance.next_abandoned(&self.directory).await;
            let view = self.view();
            if !ward.is_live(&view.snapshot) {
                continue;
            }
            if ward.keeper_may_be_suspended(&view.snapshot, now()) {
                self.attendance.postpone(ward);
            } else {
                tracing::info!("{ward} is abandoned: its srun or salloc has gone");
                self.writer.tell(Command::Abandon(ward)).await?;
            }
        }
    }
}
