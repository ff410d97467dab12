//! Listing jobs: the live ones from a view, then the recently finished ones that go with it.

use std::sync::Arc;

use prost::Message;
use skerry_model::{Job, JobFilter, JobId, JobRef, JobView, Uid};
use skerry_proto::{Wire, brief, v1};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::Services;
use super::lookup::any_record;
use super::named::{finished_ids, hide_secrets, narrow};
use crate::identity::{Identity, Viewer};
use crate::records::FinishedJobs;
use crate::store::StoreResult;
use crate::view::View;
use crate::{now, off_thread};

/// A page is sent once it has this much.
pub const PAGE_BYTES: usize = 64 << 10;
/// A listing pauses after looking at so many jobs, which takes about half a millisecond.
const SLICE: usize = 1024;
/// How many finished jobs are read from the store at a time.
const READ_AHEAD: usize = 256;

pub type Pages = ReceiverStream<Result<v1::JobPage, Status>>;

struct Listing {
    view: Arc<View>,
    history: FinishedJobs,
    filter: JobFilter,
    skip_hidden: bool,
    is_admin: bool,
    reader: Option<Uid>,
    viewer: Viewer,
}

struct Pager {
    pages: mpsc::Sender<Result<v1::JobPage, Status>>,
    page: v1::JobPage,
    bytes: usize,
    /// How many jobs have been looked at since the last pause.
    sifted: usize,
    brief: Option<brief::Writer>,
    turns: Arc<Turns>,
    /// None for the first slice, so that a short listing waits for no long one.
    turn: Option<OwnedSemaphorePermit>,
}

/// Long listings take turns on half of the cores, and leave the rest to all other calls.
pub struct Turns(Arc<Semaphore>);

impl Default for Turns {
    fn default() -> Self {
        let threads = tokio::runtime::Handle::current().metrics().num_workers();
        Self(Semaphore::new((threads / 2).max(1)).into())
    }
}

impl Services {
    pub(super) async fn list(
        &self,
        identity: &Identity,
        request: v1::ListJobsRequest,
    ) -> Result<Pages, Status> {
        let filter = JobFilter::from_wire(request.filter)?;
        let viewer = self.viewer(identity).await;
        if let [JobRef { id, .. }] = filter.jobs[..] {
            self.check_job_visible(&viewer, id).await?;
        }
        let mut view = self.view();
        let since = now().minus(view.site.settings.controller.finished_job_age);
        if let [JobRef { id, .. }] = filter.jobs[..]
            && !view.snapshot.is_live(id)
        {
            let exists = move |history: &_| Ok(any_record(history, &id.into())?.map(drop));
            self.find_finished(self.history(&view, since), id, exists).await?;
            view = self.view();
        }
        let (is_admin, reader) = (identity.is_admin(), identity.user().map(|user| user.caller.uid));
        let (history, skip_hidden) = (self.history(&view, since), request.skip_hidden && !is_admin);
        let listing =
            Arc::new(Listing { view, history, filter, skip_hidden, is_admin, reader, viewer });
        let (pages, stream) = mpsc::channel(2);
        let (brief, turns) =
            (request.brief.then(brief::Writer::default), self.listing_turns.clone());
        tokio::spawn(async move {
            let (page, bytes, sifted, turn) = Default::default();
            let mut pager = Pager { pages, page, bytes, sifted, brief, turns, turn };
            if let Err(status) = listing.write_to(&mut pager).await {
                pager.turn = None;
                pager.pages.send(Err(status)).await.ok();
            }
        });
        Ok(Pages::new(stream))
    }
}

impl Pager {
    /// True if it is time to pause.
    fn add(&mut self, job: Option<JobView>, listing: &Listing) -> bool {
        self.sifted += 1;
        if let Some(job) = job.filter(|job| listing.shows(&job.job)) {
            let is_readers = listing.is_admin || listing.reader == Some(job.job.owner.uid);
            let censor = |row: &mut _| {
                if !is_readers {
                    hide_secrets(row)
                }
            };
            self.bytes += match &mut self.brief {
                Some(brief) => brief.add(&mut self.page, job, censor),
                None => {
                    let row = self.page.jobs.push_mut(job.to_wire());
                    censor(row);
                    row.encoded_len()
                }
            };
        }
        self.bytes >= PAGE_BYTES || self.sifted >= SLICE
    }

    /// It holds no turn while its reader is slow.
    async fn pause(&mut self) -> Result<(), Status> {
        tokio::task::yield_now().await;
        (self.sifted, self.turn) = (0, None);
        if self.bytes >= PAGE_BYTES / 4 || self.pages.is_closed() {
            self.flush().await?;
        }
        self.turn = self.turns.0.clone().acquire_owned().await.ok();
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Status> {
        (self.bytes, self.turn) = (0, None);
        let page = std::mem::take(&mut self.page);
        self.pages.send(Ok(page)).await.map_err(|_| Status::cancelled("the caller has gone"))
    }
}

impl Listing {
    async fn write_to(self: Arc<Self>, pager: &mut Pager) -> Result<(), Status> {
        for job in self.view.snapshot.sift(&self.filter) {
            if pager.add(job, &self) {
                pager.pause().await?;
            }
        }
        if self.needs_history() {
            let listing = self.clone();
            pager.turn = None;
            let ids = off_thread(move || listing.finished_ids()).await?;
            for ids in ids.chunks(READ_AHEAD) {
                let (listing, ids) = (self.clone(), ids.to_vec());
                pager.turn = None;
                for job in off_thread(move || listing.finished_views(&ids)).await? {
                    if pager.add(job, &self) {
                        pager.pause().await?;
                    }
                }
            }
        }
        pager.flush().await
    }

    fn shows(&self, job: &Job) -> bool {
        !(self.skip_hidden && self.view.snapshot.is_hidden(job)) && self.viewer.sees_job(job)
    }

    fn needs_history(&self) -> bool {
        let JobFilter { states, jobs, .. } = &self.filter;
        let is_plain_and_live = |named: &JobRef| {
            self.view
                .snapshot
                .job(named.id)
                .is_some_and(|job| job.array.is_none() && job.component.is_none())
        };
        (states.is_empty() || states.iter().any(|state| state.is_finished()))
            && (jobs.is_empty() || !jobs.iter().all(is_plain_and_live))
    }

    /// Each at most once, and none that the view has as live.
    fn finished_ids(&self) -> StoreResult<Vec<JobId>> {
        let mut ids = match &self.filter.jobs[..] {
            [] => self.history.ids_of_users(&self.filter.users)?,
            named => finished_ids(&self.view.snapshot, &self.history, named)?,
        };
        ids.sort_unstable();
        ids.dedup();
        ids.retain(|&id| self.view.snapshot.job(id).is_none());
        Ok(ids)
    }

    fn finished_views(&self, ids: &[JobId]) -> StoreResult<Vec<Option<JobView>>> {
        let row =
            |job: Job| Some(self.view.snapshot.view_finished(narrow(job, &self.filter.jobs)?));
        let admitted = |id| Ok(self.history.job(id)?.filter(|job| self.filter.admits(job)));
        ids.iter().map(|&id| admitted(id).map(|job| job.and_then(row))).collect()
    }
}
