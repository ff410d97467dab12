//! A job without a script, as `salloc` and `srun` ask for it, wait for it, keep it and give it up.

mod wording;

use std::sync::Arc;
use std::time::Duration;

use skerry_model::{ExitStatus, Job, JobId, JobKind, JobState, JobView, Reason, RefusalCode};
use skerry_proto::{Wire, v1};
use tokio::time::{sleep, timeout};

use super::clusters;
use super::failure::{Failure, Line, Outcome};
use super::job_options::{Conduct, Request, Submitter, Variables};
use super::signals::Signals;
use crate::client::{CallError, Link, Watch};

pub use wording::{call_failure, refused};

/// A wait this short goes unmentioned, and is not held against `--immediate`. The nodes of the
/// caller's previous job may take a moment to come free.
const MOMENT: Duration = Duration::from_millis(250);
/// How long an impatient caller waits to withdraw a job. The controller notices its exit anyway.
const WITHDRAWAL_PATIENCE: Duration = Duration::from_secs(2);

/// Who asks, and how.
pub struct Manner<'a> {
    pub submitter: Submitter,
    pub conduct: &'a Conduct,
    /// How long the job may wait.
    pub immediate: Option<Duration>,
    pub variables: &'a Variables,
}

/// A job that the controller cancels soon after this is dropped, unless it is of the detached kind.
pub struct Allocation {
    link: Link,
    id: JobId,
    cluster: String,
    jobs: Vec<Arc<Job>>,
    news: Watch<Vec<JobView>>,
}

/// One submission for all the components of a job, which are held or kept waiting as one.
pub fn submission(components: Vec<Request>) -> v1::SubmitRequest {
    let dependencies = components.iter().map(|component| component.dependency.as_str());
    let mut dependencies = Vec::from_iter(dependencies.filter(|list| !list.is_empty()));
    // Components inherit them, and a list joined by `?` must not meet a comma.
    dependencies.dedup();
    let mut specs = components.iter().map(|component| component.spec.to_wire());
    v1::SubmitRequest {
        spec: specs.next(),
        further_components: specs.collect(),
        dependency: dependencies.join(","),
        hold: components.iter().any(|component| component.hold),
        // Each step brings its own environment to the nodes.
        ..Default::default()
    }
}

/// Prints each message of `scontrol notify` once.
fn print_notices(submitter: Submitter) -> impl FnMut(&Vec<JobView>) + Send + 'static {
    let mut last = 0;
    move |views| {
        if let Some(notice) = views.first().and_then(|view| view.job.run.as_ref()?.notice.as_ref())
            && std::mem::replace(&mut last, notice.number) != notice.number
        {
            Line::Named(notice.text.to_string()).print(submitter.name());
        }
    }
}

impl Allocation {
    /// Submits the job and waits until it runs. Any of `signals` ends the wait, and the job.
    pub async fn obtain(
        link: &Link,
        components: Vec<Request>,
        manner: &Manner<'_>,
        signals: &mut Signals,
    ) -> Outcome<Self> {
        let mut allocation = tokio::select! {
            submitted = Self::submit(link, components, manner) => submitted?,
            _ = signals.next() => return Err(manner.interrupted(None)),
        };
        let id = allocation.id;
        let failure = tokio::select! {
            waited = allocation.wait(manner) => match waited {
                Ok(()) => return Ok(allocation),
                Err(failure) => failure,
            },
            _ = signals.next() => manner.interrupted(Some(id)),
        };
        timeout(WITHDRAWAL_PATIENCE, allocation.relinquish(ExitStatus::default(), true)).await.ok();
        Err(failure)
    }

    async fn submit(link: &Link, components: Vec<Request>, manner: &Manner<'_>) -> Outcome<Self> {
        let failed = |error| wording::call_failure(&error, manner.submitter);
        if !manner.conduct.clusters.is_empty() {
            let own = clusters::name_in(link.settings().await.map_err(failed)?);
            clusters::check_any(&manner.conduct.clusters, &own, manner.submitter.name())?;
        }
        let keep = components.iter().all(|component| component.spec.kind == JobKind::Attended);
        let v1::SubmitResponse { job, cluster, warnings, messages } =
            link.submit(submission(components)).await.map_err(failed)?;
        messages.into_iter().for_each(|message| manner.say(Line::Named(message)));
        warnings.iter().for_each(|warning| manner.say(Line::Cause(format!("warning: {warning}"))));
        let id = JobId(job);
        let news = link.attend_job(id, keep);
        news.tap(print_notices(manner.submitter));
        Ok(Self { link: link.clone(), id, cluster, jobs: Vec::new(), news })
    }

    async fn wait(&mut self, manner: &Manner<'_>) -> Outcome<()> {
        let failed = |error| wording::call_failure(&error, manner.submitter);
        let mut views = self.news.next().await.map_err(failed)?;
        let moment = sleep(MOMENT);
        let patience = sleep(manner.immediate.map_or(Duration::MAX, |limit| limit.max(MOMENT)));
        tokio::pin!(moment, patience);
        let mut told = None;
        while let Some(waiting) = views.iter().find(|view| view.job.state == JobState::Pending) {
            if told.is_some_and(|reason| reason != waiting.reason) {
                manner.say(wording::waits_for(waiting));
                told = Some(waiting.reason);
            }
            tokio::select! {
                biased;
                news = self.news.next() => views = news.map_err(failed)?,
                () = &mut patience => return Err(manner.gave_up(waiting, told.is_some())),
                () = &mut moment, if told.is_none() => {
                    manner.announce_wait(self.id, waiting);
                    told = Some(waiting.reason);
                }
            }
        }
        while views.iter().any(|view| view.reason == Reason::Prolog) {
            views = self.news.next().await.map_err(failed)?;
        }
        if let Some(over) = views.iter().find(|view| !view.job.state.is_active()) {
            return Err(manner.ended_unstarted(&over.job));
        }
        if told.is_some() {
            manner.say(Line::Named(format!("job {} has been allocated resources", self.id)));
        }
        self.jobs = views.into_iter().map(|view| view.job).collect();
        Ok(())
    }

    /// Of a heterogeneous job, the first component's.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// The components, as they were when they started.
    pub fn jobs(&self) -> &[Arc<Job>] {
        &self.jobs
    }

    pub fn cluster(&self) -> &str {
        &self.cluster
    }

    /// Waits until the job is taken away, and gives its record. The loss of a later component does
    /// not count. Loses nothing if it is cancelled.
    pub async fn ended(&mut self) -> Arc<Job> {
        loop {
            let over = match self.news.next().await {
                Ok(views) => {
                    let leader = views.into_iter().next().map(|view| view.job);
                    leader.filter(|job| !job.state.is_active())
                }
                // The controller no longer knows the job, as after its state was wiped.
                Err(CallError::Refused(_)) => self.jobs.first().cloned(),
                Err(CallError::Unreachable(_)) => None,
            };
            if let Some(job) = over {
                return job;
            }
        }
    }

    /// Ends the job with the status of what ran in it, or as cancelled. It may have ended already.
    pub async fn relinquish(&self, exit: ExitStatus, cancel: bool) -> Outcome<()> {
        use RefusalCode::{AlreadyEnding, AlreadyFinished, InvalidJobId};
        match self.link.relinquish(self.id, exit, cancel).await {
            Err(CallError::Refused(refusal))
                if matches!(refusal.code, AlreadyEnding | AlreadyFinished | InvalidJobId) =>
            {
                Ok(())
            }
            answer => answer.map_err(|error| {
                Failure::of_call(&error, |message| {
                    Line::error(format!("Unable to clean up job allocation {}: {message}", self.id))
                })
            }),
        }
    }
}
