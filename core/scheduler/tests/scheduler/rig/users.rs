//! What a test does and sees in a user's place.

use std::time::Duration;

use skerry_model::*;
use skerry_scheduler::*;

use super::{ALICE, ROOT, Rig, submission};

impl Rig {
    /// The job's script exits.
    pub fn exit(&mut self, job: &str, code: u8) {
        let job = self.view(job).job;
        let node = &job.run.as_ref().unwrap().shares[0].node;
        self.report(node, job.attempt(), EndCause::Exited, ExitStatus { code, signal: 0 });
        self.settle();
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now = self.now.plus(Duration::from_secs(seconds));
        self.scheduler.advance(self.now);
        self.settle();
    }

    pub fn try_submit(&mut self, caller: Caller, words: &str) -> Result<Accepted, Refusal> {
        let outcome = self.scheduler.submit(submission(caller, words));
        self.settle();
        outcome
    }

    /// Gives the job's id.
    pub fn submit(&mut self, words: &str) -> String {
        self.try_submit(ALICE, words).unwrap().job.to_string()
    }

    pub fn act(
        &mut self,
        caller: Caller,
        jobs: &str,
        action: JobAction,
    ) -> Result<(), RefusalCode> {
        let refusals = self.scheduler.control(caller, &naming(jobs), &action, &[]);
        self.settle();
        refusals.first().map_or(Ok(()), |refused| Err(refused.refusal.code))
    }

    pub fn update(
        &mut self,
        caller: Caller,
        jobs: &str,
        update: JobUpdate,
    ) -> Result<(), RefusalCode> {
        self.act(caller, jobs, JobAction::Update(Box::new(update)))
    }

    pub fn set_nodes(&mut self, nodes: &str, action: NodeAction) -> Result<(), Refusal> {
        let (nodes, reason) = (nodes.parse().unwrap(), Some("repairs".into()));
        let update = NodeUpdate { nodes, action: Some(action), reason, ..NodeUpdate::default() };
        let outcome = self.scheduler.update_nodes(ROOT, &update);
        self.settle();
        outcome
    }

    pub fn view(&self, job: &str) -> JobView {
        let (snapshot, filter) = (self.scheduler.snapshot(), naming(job));
        let mut finished = self.history.job(filter.jobs[0].id);
        if let Some(tasks) = &filter.jobs[0].tasks {
            self.history
                .visit_array(filter.jobs[0].id, Some(tasks), &mut |task| finished = Some(task));
        }
        let live = snapshot.jobs(&filter).next();
        live.or_else(|| finished.map(|job| snapshot.view_finished(job))).unwrap()
    }

    /// The reason of a waiting job, the nodes of a running one, or else the state.
    pub fn status(&self, job: &str) -> String {
        let view = self.view(job);
        match (view.job.state, &view.job.run) {
            (JobState::Pending, _) => view.reason.to_string(),
            (JobState::Running, Some(run)) => run.nodes().to_string(),
            (state, _) => state.to_string(),
        }
    }

    pub fn statuses(&self, jobs: &str) -> String {
        Vec::from_iter(jobs.split(' ').map(|job| self.status(job))).join(" ")
    }
}

fn naming(jobs: &str) -> JobFilter {
    JobFilter { jobs: JobRef::parse_list(jobs).unwrap(), ..JobFilter::default() }
}
