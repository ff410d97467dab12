//! `WatchJobs`: following named jobs to their ends.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use prost::Message;
use skerry_model::{Job, JobFilter, JobId, JobRef, JobState, JobView, RefusalCode, Timestamp};
use skerry_proto::v1;
use tonic::Status;

use super::{Reader, Told};
use crate::identity::Identity;
use crate::records::FinishedJobs;
use crate::rpc::attend::{Feed, Updates};
use crate::rpc::list::PAGE_BYTES;
use crate::rpc::named::{finished_ids, narrow};
use crate::rpc::{Services, refuse};
use crate::store::StoreResult;
use crate::view::View;
use crate::waiters::Subscription;
use crate::writer::stopping;

const MAX_NAMED: usize = 10_000;
/// So many of the named jobs wake their watcher at once.
const MAX_SUBSCRIPTIONS: usize = 16;
/// For what wakes nobody: a waiting job's reason, an array's tasks, and jobs past that number.
const DETAIL_INTERVAL: Duration = Duration::from_millis(500);
/// How many finished records are read from the store at a time.
const READ_AHEAD: usize = 256;

/// What one watcher has been told.
struct Progress {
    named: JobFilter,
    live: Told,
    finished: BTreeSet<JobId>,
    is_first: bool,
    /// What ended before this had left `squeue` when the watch began.
    listed_since: Timestamp,
}

/// One round, with the view that it tells of.
struct Round {
    view: Arc<View>,
    history: FinishedJobs,
    reader: Reader,
    listed_since: Timestamp,
}

#[derive(Default)]
struct Page {
    jobs: Vec<v1::JobView>,
    bytes: usize,
}

struct Differences {
    changed: Vec<JobView>,
    left: Vec<JobId>,
    /// Those that the history may have.
    ended: Vec<JobId>,
}

impl Progress {
    fn advance(&mut self, round: &Round) -> StoreResult<Differences> {
        let live = round.view.snapshot.jobs(&self.named);
        let (changed, left) =
            self.live.replace(live.filter(|view| round.reader.viewer.sees_job(&view.job)));
        // A task that began and ended since the last round has changed its array's waiting record.
        let may_have_ended =
            self.is_first || !left.is_empty() || changed.iter().any(|it| it.job.array.is_some());
        for requeued in &changed {
            self.finished.remove(&requeued.job.id);
        }
        let mut ended = match may_have_ended {
            true => finished_ids(&round.view.snapshot, &round.history, &self.named.jobs)?,
            false => Vec::new(),
        };
        ended.sort_unstable();
        ended.dedup();
        ended.retain(|id| !self.finished.contains(id) && round.view.snapshot.job(*id).is_none());
        Ok(Differences { changed, left, ended })
    }
}

impl Round {
    /// By the rule of `squeue` for a recent job, and by that of `sacct` for an older one.
    fn shows_finished(&self, job: &Job) -> bool {
        match job.ended().is_some_and(|at| at >= self.listed_since) {
            true => self.reader.viewer.sees_job(job),
            false => self.reader.viewer.sees_record(job),
        }
    }

    fn read(&self, ids: &[JobId], named: &[JobRef]) -> StoreResult<Vec<JobView>> {
        let mut views = Vec::new();
        for &id in ids {
            let job = self.history.job(id)?.filter(|job| self.shows_finished(job));
            let job = job.and_then(|job| narrow(job, named));
            views.extend(job.map(|job| self.view.snapshot.view_finished(job)));
        }
        Ok(views)
    }

    /// Adds the records to the page, which is sent whenever it has no room for the next.
    async fn send(
        &self,
        views: Vec<JobView>,
        page: &mut Page,
        feed: &Feed<v1::JobChanges>,
    ) -> Result<(), Status> {
        for view in views {
            if page.bytes >= PAGE_BYTES {
                let jobs = std::mem::take(page).jobs;
                feed.send(v1::JobChanges { jobs, gone: Vec::new(), has_more: true }).await?;
            }
            let row = self.reader.row(&view);
            page.bytes += row.encoded_len();
            page.jobs.push(row);
        }
        Ok(())
    }
}

type Change<'a> = Pin<Box<dyn Future<Output = Result<(), Status>> + Send + 'a>>;

fn any_change<'a>(subscriptions: &'a mut [Subscription<'_>]) -> Change<'a> {
    let mut changes = Vec::<Change>::new();
    for subscription in subscriptions {
        changes.push(Box::pin(subscription.changed()));
    }
    Box::pin(poll_fn(move |context| {
        let mut polled = changes.iter_mut().map(|change| change.as_mut().poll(context));
        polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
    }))
}

impl Services {
    pub(in crate::rpc) fn start_job_watch(
        &self,
        identity: Identity,
        jobs: Vec<JobRef>,
    ) -> Result<Updates<v1::JobChanges>, Status> {
        if !(1..=MAX_NAMED).contains(&jobs.len()) {
            let cause = format!("name from 1 to {MAX_NAMED} jobs, not {}", jobs.len());
            return Err(refuse(RefusalCode::InvalidArgument.because(cause)));
        }
        let services = self.clone();
        Ok(Feed::start(None, |feed| services.follow_named(identity, jobs, feed)))
    }

    async fn follow_named(
        self,
        identity: Identity,
        jobs: Vec<JobRef>,
        feed: Feed<v1::JobChanges>,
    ) -> Result<(), Status> {
        let waking = Vec::from_iter(jobs.iter().take(MAX_SUBSCRIPTIONS).map(|named| named.id));
        let mut subscriptions = Vec::new();
        for &id in &waking {
            subscriptions.push(self.waiters.subscribe(id)?);
        }
        let (named, (live, finished)) =
            (JobFilter { jobs, ..Default::default() }, Default::default());
        let age = self.view().site.settings.controller.finished_job_age;
        let listed_since = crate::now().minus(age);
        let mut progress = Progress { named, live, finished, is_first: true, listed_since };
        let mut views = self.views.clone();
        loop {
            views.mark_unchanged();
            let rest;
            (progress, rest) = self.tell_round(&identity, progress, &feed).await?;
            if progress.live.0.is_empty() {
                return Ok(());
            }
            let needs_looking = progress.live.0.values().any(|view| {
                view.job.state == JobState::Pending || !waking.contains(&view.job.leader())
            });
            tokio::time::sleep(rest).await;
            let next_batch = async {
                tokio::time::sleep(DETAIL_INTERVAL).await;
                views.changed().await
            };
            tokio::select! {
                changed = any_change(&mut subscriptions) => changed?,
                changed = next_batch, if needs_looking => changed.map_err(|_| stopping())?,
            }
        }
    }

    /// Also gives the rest that is due before the next.
    async fn tell_round(
        &self,
        identity: &Identity,
        mut progress: Progress,
        feed: &Feed<v1::JobChanges>,
    ) -> Result<(Progress, Duration), Status> {
        let (reader, view) = (self.reader(identity).await?, self.view());
        let (history, listed_since) = (self.history(&view, Timestamp(0)), progress.listed_since);
        let round = Arc::new(Round { view, history, reader, listed_since });
        let shared = round.clone();
        let advance = move || progress.advance(&shared).map(|found| (progress, found));
        let (advanced, rest) = self.watchers.work(advance).await;
        let (mut progress, Differences { changed, mut left, ended }) = advanced?;

        let (named, mut page) = (Arc::<[JobRef]>::from(&progress.named.jobs[..]), Page::default());
        round.send(changed, &mut page, feed).await?;
        for ids in ended.chunks(READ_AHEAD) {
            let (shared, ids, named) = (round.clone(), ids.to_vec(), named.clone());
            let views = self.watchers.work(move || shared.read(&ids, &named)).await.0?;
            progress.finished.extend(views.iter().map(|view| view.job.id));
            round.send(views, &mut page, feed).await?;
        }
        // A view that is kept pins its version of every job.
        drop(round);
        left.retain(|id| !progress.finished.contains(id));
        let (jobs, gone) = (page.jobs, Vec::from_iter(left.into_iter().map(|id| id.0)));
        if !jobs.is_empty() || !gone.is_empty() {
            feed.send(v1::JobChanges { jobs, gone, has_more: false }).await?;
        } else if let Some(unknown) = named.first().filter(|_| progress.is_first) {
            let cause = format!("there is no job {unknown}");
            return Err(refuse(RefusalCode::InvalidJobId.because(cause)));
        }
        progress.is_first = false;
        Ok((progress, rest))
    }
}
