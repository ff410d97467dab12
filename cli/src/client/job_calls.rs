//! The calls of the commands that stay with a job: `salloc`, `srun` and their kin.

use skerry_model::{Estimate, ExitStatus, Job, JobFilter, JobId, JobRef, JobView, RefusalCode};
use skerry_model::{Signal, Step, StepId, StepNumber, StepRequest};
use skerry_proto::{Wire, brief, v1};

use super::link::Retry::{ForAWhile, ForEver};
use super::{CallError, Link, Watch, request_key, unary};

impl Link {
    pub async fn submit(
        &self,
        request: v1::SubmitRequest,
    ) -> Result<v1::SubmitResponse, CallError> {
        let request = v1::SubmitRequest { request_key: request_key()?, ..request };
        unary!(self, submit(request), ForAWhile).await
    }

    /// Also gives the messages of the site's submit filter.
    pub async fn test_submit(
        &self,
        request: v1::SubmitRequest,
    ) -> Result<(Estimate, Vec<String>), CallError> {
        let answer = unary!(self, test_submit(request), ForAWhile).await?;
        Ok((Wire::from_wire(answer.estimate)?, answer.messages))
    }

    /// An empty `filter.states` lists recently finished jobs too.
    pub async fn jobs(
        &self,
        filter: &JobFilter,
        skip_hidden: bool,
    ) -> Result<Vec<JobView>, CallError> {
        self.list(v1::ListJobsRequest { filter: filter.to_wire(), skip_hidden, brief: false }).await
    }

    /// A brief listing lacks the jobs' processes, and is in no order.
    pub async fn list(&self, request: v1::ListJobsRequest) -> Result<Vec<JobView>, CallError> {
        let listed = self.call(ForAWhile, async |mut stub| {
            let (mut pages, mut reader) =
                (stub.list_jobs(request.clone()).await?.into_inner(), brief::Reader::default());
            while let Some(page) = pages.message().await? {
                if let Err(malformed) = reader.read(page) {
                    return Ok(Err(malformed));
                }
            }
            Ok(Ok(reader.jobs))
        });
        Ok(listed.await??)
    }

    /// The job with this very id, and not the rest of its array.
    pub async fn job(&self, id: JobId) -> Result<JobView, CallError> {
        let filter = JobFilter { jobs: vec![id.into()], ..Default::default() };
        let found = self.jobs(&filter, false).await?.into_iter().find(|view| view.job.id == id);
        let unknown = || RefusalCode::InvalidJobId.because(format!("there is no job {id}"));
        found.ok_or_else(|| CallError::Refused(unknown()))
    }

    pub async fn settings(&self) -> Result<v1::GetSettingsResponse, CallError> {
        unary!(self, get_settings(v1::GetSettingsRequest {}), ForAWhile).await
    }

    /// Follows a job's components. With `keep`, the job is cancelled soon after the watch goes.
    pub fn attend_job(&self, job: JobId, keep: bool) -> Watch<Vec<JobView>> {
        let request = v1::AttendJobRequest { job: job.0, keep };
        Watch::start(
            self.clone(),
            move |mut stub| async move { stub.attend_job(request).await },
            |page| Wire::from_wire(page.jobs),
            |views: &Vec<JobView>| views.iter().all(|view| view.job.state.is_finished()),
        )
    }

    pub async fn relinquish(
        &self,
        job: JobId,
        exit: ExitStatus,
        cancel: bool,
    ) -> Result<(), CallError> {
        let (job, exit) = (job.0, exit.to_wire());
        let request = v1::RelinquishRequest { request_key: request_key()?, job, exit, cancel };
        unary!(self, relinquish(request), ForAWhile).await.map(drop)
    }

    /// With `wait`, this lasts for as long as other steps are in the way.
    pub async fn create_step(
        &self,
        job: JobId,
        step: &StepRequest,
        wait: bool,
    ) -> Result<(Step, v1::Access), CallError> {
        let (job, step) = (job.0, step.to_wire());
        let request = v1::CreateStepRequest { request_key: request_key()?, job, step, wait };
        let retry = if wait { ForEver } else { ForAWhile };
        let grant = unary!(self, create_step(request), retry).await?;
        Ok((Wire::from_wire(grant.step)?, grant.access.unwrap_or_default()))
    }

    /// Follows a step, which is stopped as abandoned soon after the watch goes.
    pub fn attend_step(&self, step: StepId) -> Watch<Step> {
        let request: v1::StepId = step.to_wire();
        Watch::start(
            self.clone(),
            move |mut stub| async move { stub.attend_step(request).await },
            <Step as Wire<v1::Step>>::from_wire,
            |step| step.state.is_finished(),
        )
    }

    /// Without a signal, cancels the step.
    pub async fn control_step(
        &self,
        job: &JobRef,
        step: StepNumber,
        signal: Option<Signal>,
    ) -> Result<(), CallError> {
        let (job, step, signal) = (job.to_wire(), step.0, signal.map(|signal| signal.0.into()));
        let request = v1::ControlStepRequest { request_key: request_key()?, job, step, signal };
        unary!(self, control_step(request), ForAWhile).await.map(drop)
    }

    pub async fn reach_job(
        &self,
        job: &JobRef,
        step: Option<StepNumber>,
    ) -> Result<(Job, v1::Access), CallError> {
        let request = v1::ReachJobRequest { job: job.to_wire(), step: step.map(|step| step.0) };
        let answer = unary!(self, reach_job(request), ForAWhile).await?;
        Ok((Wire::from_wire(answer.job)?, answer.access.unwrap_or_default()))
    }
}
