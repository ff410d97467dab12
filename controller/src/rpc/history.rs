//! Reading the history: runs of live and finished jobs with their steps, a page at a time.

use std::ops::ControlFlow;
use std::sync::Arc;

use prost::Message;
use skerry_model::{AttemptId, HistoryQuery, Job, JobFilter, JobId, JobState, JobView};
use skerry_model::{Ending, JobKind, StepId, StepNumber, Timestamp, Uid};
use skerry_proto::v1::history_entry::Entry;
use skerry_proto::{Wire, v1};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::Services;
use super::list::PAGE_BYTES;
use super::named::{finished_ids, hide_secrets, narrow};
use crate::identity::{Identity, Viewer};
use crate::records::{FinishedJobs, timeline};
use crate::store::StoreResult;
use crate::view::View;
use crate::{now, off_thread};

/// A page is sent after so many jobs even if none matched, so that neither end waits in the dark.
const JOBS_PER_PAGE: usize = 4096;

pub type Pages = ReceiverStream<Result<v1::HistoryPage, Status>>;

/// One call's place in the history.
struct Reader {
    view: Arc<View>,
    history: FinishedJobs,
    query: HistoryQuery,
    is_admin: bool,
    user: Option<Uid>,
    viewer: Viewer,
    /// The jobs still to be looked at, last first.
    jobs: Vec<JobId>,
    /// The current job's runs that are still to be sent, last first.
    runs: Vec<JobView>,
    /// The first step of the current run that is still to be sent, and whose it is.
    next_step: Option<(StepId, Uid)>,
}

#[derive(Default)]
struct Page {
    entries: Vec<v1::HistoryEntry>,
    bytes: usize,
}

impl Page {
    fn add(&mut self, entry: Entry) {
        let entry = v1::HistoryEntry { entry: Some(entry) };
        self.bytes += entry.encoded_len();
        self.entries.push(entry);
    }

    fn is_full(&self) -> bool {
        self.bytes >= PAGE_BYTES
    }
}

impl Services {
    pub(super) fn start_reading(
        &self,
        identity: &Identity,
        viewer: Viewer,
        mut query: HistoryQuery,
    ) -> Pages {
        let view = self.view();
        query.until.get_or_insert(Timestamp(now().0 + 1));
        let history = self.history(&view, Timestamp(i64::MIN));
        let (is_admin, user) = (identity.is_admin(), identity.user().map(|user| user.caller.uid));
        let (jobs, runs, next_step) = Default::default();
        let reader = Reader { view, history, query, is_admin, user, viewer, jobs, runs, next_step };
        let (pages, stream) = mpsc::channel(2);
        tokio::spawn(async move {
            if let Err(status) = reader.send_to(&pages).await {
                pages.send(Err(status)).await.ok();
            }
        });
        Pages::new(stream)
    }
}

/// A completing job has either ended for good, or may yet turn out to have ended otherwise.
fn settle(job: &mut Job) {
    let run = job.run.as_deref();
    let has_steps = run.is_some_and(|run| !run.steps.is_empty());
    let script_node = run.and_then(|run| run.script_share()).filter(|share| !share.released);
    let awaits_script = |ending: &Ending| {
        let is_own_end = ending.state.is_own_end();
        let has_told = is_own_end || ending.script_usage.is_some();
        job.spec.kind == JobKind::Batch && script_node.is_some() && !has_told
    };
    match job.ending.as_deref().filter(|ending| !has_steps && !awaits_script(ending)) {
        Some(ending) => job.state = ending.state,
        None => (job.state, job.ending) = (JobState::Running, None),
    }
}

impl Reader {
    /// No thread is held while the caller reads.
    async fn send_to(
        mut self,
        pages: &mpsc::Sender<Result<v1::HistoryPage, Status>>,
    ) -> Result<(), Status> {
        let mut is_first = true;
        loop {
            let entries;
            (self, entries) = off_thread(move || -> StoreResult<_> {
                if is_first {
                    self.jobs = self.candidates()?;
                }
                let page = self.next_page()?;
                Ok((self, page.entries))
            })
            .await?;
            is_first = false;
            let is_last = self.jobs.is_empty() && self.runs.is_empty() && self.next_step.is_none();
            if pages.send(Ok(v1::HistoryPage { entries })).await.is_err() || is_last {
                return Ok(());
            }
        }
    }

    fn candidates(&self) -> StoreResult<Vec<JobId>> {
        let HistoryQuery { filter, since, until, .. } = &self.query;
        let snapshot = &self.view.snapshot;
        let mut ids = match &filter.jobs[..] {
            [] => {
                let window = *since..until.unwrap_or(Timestamp::NEVER);
                timeline::jobs_within(&*self.history.store, &filter.users, &window)?
            }
            named => finished_ids(snapshot, &self.history, named)?,
        };
        // An earlier run of a named job may match where the present one does not.
        let only_named = JobFilter { jobs: filter.jobs.clone(), ..JobFilter::default() };
        let live = snapshot.jobs(if filter.jobs.is_empty() { filter } else { &only_named });
        ids.extend(live.map(|view| view.job.id));
        if self.query.all_components && !filter.jobs.is_empty() {
            for id in ids.clone() {
                ids.extend(self.latest_run(id)?.iter().flat_map(|view| view.job.component_ids()));
            }
        }
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids.dedup();
        Ok(ids)
    }

    fn latest_run(&self, id: JobId) -> StoreResult<Option<JobView>> {
        let snapshot = &self.view.snapshot;
        match snapshot.job_view(id) {
            Some(live) => Ok(Some(live)),
            None => Ok(self.history.job(id)?.map(|job| snapshot.view_finished(job))),
        }
    }

    /// Those that match, last first.
    fn runs_of(&self, id: JobId) -> StoreResult<Vec<JobView>> {
        let latest = self.latest_run(id)?;
        // A finished job that was requeued since the view was taken is among the earlier runs now.
        let restarts = latest.as_ref().map_or(u32::MAX, |view| view.job.restarts);
        let earlier = self.history.earlier_runs(id, restarts)?.into_iter();
        let earlier = earlier.map(|job| self.view.snapshot.view_finished(job));
        let (mut runs, mut requeued) = (Vec::new(), None);
        for mut view in earlier.chain(latest) {
            let mut job = Arc::unwrap_or_clone(view.job);
            job.submitted = requeued.unwrap_or(job.submitted);
            requeued = job.ended();
            if job.state == JobState::Completing {
                settle(&mut job);
            }
            let Some(job) = narrow(job, &self.query.filter.jobs) else { continue };
            if self.viewer.sees_record(&job) && self.query.admits(&job) {
                view.job = Arc::new(job);
                runs.push(view);
            }
        }
        runs.reverse();
        runs.truncate(if self.query.every_run { usize::MAX } else { 1 });
        Ok(runs)
    }

    fn next_page(&mut self) -> StoreResult<Page> {
        let (mut page, mut looked_at) = (Page::default(), 0);
        while !page.is_full() && looked_at < JOBS_PER_PAGE {
            if let Some((first, owner)) = self.next_step {
                self.next_step = self.add_steps(&mut page, first, owner)?.map(|id| (id, owner));
            } else if let Some(run) = self.runs.pop() {
                self.add_run(&mut page, &run);
            } else if let Some(id) = self.jobs.pop() {
                self.runs = self.runs_of(id)?;
                looked_at += 1;
            } else {
                break;
            }
        }
        Ok(page)
    }

    fn may_see_secrets_of(&self, owner: Uid) -> bool {
        self.is_admin || self.user == Some(owner)
    }

    fn add_run(&mut self, page: &mut Page, view: &JobView) {
        let (job, mut row) = (&view.job, Wire::<v1::JobView>::to_wire(view));
        if !self.may_see_secrets_of(job.owner.uid) {
            hide_secrets(&mut row);
        }
        // They follow as entries of their own.
        let run = row.job.as_mut().and_then(|job| job.run.as_mut());
        let unfinished = run.map(|run| std::mem::take(&mut run.steps)).unwrap_or_default();
        page.add(Entry::Run(row));
        if self.query.with_steps && job.run.as_ref().is_some_and(|run| run.next_step.0 > 0) {
            unfinished.into_iter().for_each(|step| self.add_step(page, step, job.owner.uid));
            self.next_step = Some((first_step(job.attempt()), job.owner.uid));
        }
    }

    /// Gives the first finished step that found no room.
    fn add_steps(&self, page: &mut Page, first: StepId, owner: Uid) -> StoreResult<Option<StepId>> {
        let mut rest = None;
        self.history.visit_steps(first, &mut |id, step| {
            if page.is_full() {
                rest = Some(id);
                return ControlFlow::Break(());
            }
            self.add_step(page, step, owner);
            ControlFlow::Continue(())
        })?;
        Ok(rest)
    }

    fn add_step(&self, page: &mut Page, mut step: v1::Step, owner: Uid) {
        if !self.may_see_secrets_of(owner) {
            step.command.clear();
        }
        page.add(Entry::Step(step));
    }
}

fn first_step(attempt: AttemptId) -> StepId {
    StepId { attempt, number: StepNumber(0) }
}
