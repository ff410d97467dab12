//! What must hold. It is judged by the processes that the world runs, the batches that have landed
//! on its disk and the answers that its clients got, and never by the scheduler's memory.

use skerry_model::{AttemptId, GpuSet, Job, JobState, Launch, PreemptMode, Reason, Run, StepId};

use super::agent::Node;
use super::sights::Sight;
use super::site::URGENT;
use super::supervisor::{Phase, Processes};
use super::workload::index_of;
use super::world::World;

/// Whether prologs elsewhere keep the launch from this place of the run.
fn is_held_back(run: &Run, position: usize) -> bool {
    run.hooks.on_controller.is_some() || position == 0 && !run.hooks.awaited_prologs.is_empty()
}

impl World {
    pub fn check_nodes(&self) {
        let is_idle = self.controller.as_ref().is_some_and(|controller| controller.is_idle());
        for node in &self.nodes {
            self.check_devices(node);
            if is_idle && node.idle_link().is_some_and(|link| self.links[link].is_quiet()) {
                self.check_nothing_is_missing(node);
                self.check_nothing_is_stray(node);
            }
        }
    }

    /// No device has two owners. Dying, stale and orphaned processes are owners too.
    fn check_devices(&self, Node { name, processes, .. }: &Node) {
        let lends_cores = self.settings.policy.preemption.mode == PreemptMode::Suspend;
        for (attempt, Processes { launch, steps, .. }) in processes {
            for (earlier, other) in processes.range(..attempt) {
                let (one, other) = (launch, &other.launch);
                let gpus = one.share.gpu_set().intersection(other.share.gpu_set());
                assert!(gpus.is_empty(), "{earlier} and {attempt} share a GPU of {name}");
                let is_lent =
                    lends_cores && (one.partition == URGENT) != (other.partition == URGENT);
                let is_apart =
                    is_lent || one.share.cores.intersection(&other.share.cores).is_empty();
                assert!(is_apart, "{earlier} and {attempt} share a core of {name}");
            }
            let mut free: GpuSet = launch.share.gpu_set();
            for (number, step) in steps {
                let is_own = step.gpus.difference(free).is_empty();
                assert!(is_own, "step {number} of {attempt} has another's GPU on {name}");
                free = free.difference(step.gpus);
            }
        }
    }

    /// An attempt starts at most once on a node, and only as a part of a whole that is stored.
    pub fn check_start(&mut self, node: usize, launch: &Launch) {
        let (attempt, Node { name, ever_started, .. }) = (launch.attempt, &mut self.nodes[node]);
        assert!(ever_started.insert(attempt), "{attempt} starts a second time on {name}");
        let Some(shares) = self.books.grants.get(&attempt) else {
            panic!("{attempt} starts on {name}, but was never stored");
        };
        let asked = self.work[index_of(&launch.spec)].nodes;
        assert!(shares.len() == asked as usize, "{attempt} has {} of {asked} nodes", shares.len());
        let is_as_stored = shares.get(launch.position as usize) == Some(&launch.share)
            && launch.share.node == *name
            && launch.nodes.names().iter().eq(shares.iter().map(|share| &share.node));
        assert!(is_as_stored, "{attempt} starts on {name} with another share than is stored");

        let is_twin = |other: &AttemptId| other.job == attempt.job && *other != attempt;
        let has_twin = self.nodes.iter().any(|node| node.processes.keys().any(is_twin));
        for (is_seen, sight) in [
            (asked > 1, Sight::MultiNodeStart),
            (launch.array.is_some(), Sight::ArrayTaskStart),
            (!launch.components.is_empty(), Sight::HeterogeneousStart),
            (has_twin, Sight::TwinRunning),
        ] {
            is_seen.then(|| self.saw(sight));
        }
    }

    /// With no message on its way, a node runs its part of every job that holds it, in the state
    /// that is stored. So a job that has started on one node has started on all, or is being stopped.
    fn check_nothing_is_missing(&self, Node { name, processes, .. }: &Node) {
        for job in self.books.live.values() {
            let Some(run) = &job.run else { continue };
            let position = run.shares.iter().position(|it| !it.released && it.node == *name);
            if position.is_none_or(|position| is_held_back(run, position)) {
                continue;
            }
            let attempt = job.attempt();
            let Some(processes) = processes.get(&attempt) else {
                panic!("{attempt} is {} on {name}, which runs nothing of it", job.state);
            };
            let is_suspended = processes.suspended_since.is_some();
            let agrees = is_suspended == (job.state == JobState::Suspended);
            assert!(agrees || !processes.is_going_on(), "{name} missed {attempt}'s {}", job.state);
        }
    }

    /// With no message on its way, whatever a node runs and should not has been told to stop.
    fn check_nothing_is_stray(&self, Node { name, processes, .. }: &Node) {
        for (&attempt, processes) in processes.iter().filter(|(_, it)| it.is_going_on()) {
            let job = self.books.live.get(&attempt.job);
            let job = job.filter(|job| job.attempt() == attempt && job.state.is_active());
            let holds = |run: &Run| run.shares.iter().any(|it| !it.released && it.node == *name);
            let Some(job) = job.filter(|job| job.run.as_deref().is_some_and(holds)) else {
                panic!("{attempt} goes on running on {name}, which it no longer holds");
            };
            for (&number, _) in processes.steps.iter().filter(|(_, step)| !step.is_stopping) {
                let stored = job.step(StepId { attempt, number }).map(|step| step.state);
                let is_wanted =
                    stored == Some(JobState::Running) || processes.phase != Phase::Running;
                assert!(is_wanted, "step {number} of {attempt} goes on running on {name}");
            }
        }
    }

    /// No acknowledged job is lost, and none is there twice, or in part.
    pub fn check_submissions(&self) {
        let mut stored = vec![0; self.work.len()];
        for job in self.books.jobs() {
            let index = index_of(&job.spec);
            stored[index] +=
                job.array.as_ref().and_then(|it| it.waiting()).map_or(1, |it| it.len());
            let id = if job.is_follower() { job.leader() } else { job.submitted_id() };
            let told = self.work[index].acknowledged.unwrap_or(id);
            assert!(told == id, "w{index} is job {told}, but stored as {id}");
        }
        for (index, (work, stored)) in self.work.iter().zip(stored).enumerate() {
            let is_absent = stored == 0 && work.acknowledged.is_none();
            let tasks = work.tasks + u32::from(work.has_follower);
            assert!(
                is_absent || stored == tasks,
                "w{index} has {tasks} job(s), and {stored} stored"
            );
        }
    }

    /// No component of a heterogeneous job waits while another runs.
    pub fn check_components(&self) {
        for job in self.books.live.values().filter(|job| job.state.is_active()) {
            for other in job.component_ids().filter_map(|id| self.books.live.get(&id)) {
                assert!(other.run.is_some(), "job {} runs without job {}", job.id, other.id);
            }
        }
    }

    /// A run's record tells the truth about how it ended.
    pub fn check_ending(&self, job: &Job) {
        let (work, attempt) = (&self.work[index_of(&job.spec)], job.attempt());
        let reason = job.ending.as_ref().map(|ending| ending.reason);
        let is_true = match job.state {
            // It takes its leader's ending.
            state if job.is_follower() => state.is_finished(),
            JobState::Completed | JobState::Failed => {
                let is_success = job.state == JobState::Completed;
                work.exited.contains(&attempt)
                    && job.exit() == work.exit
                    && is_success == work.exit.is_success()
            }
            JobState::Timeout => job
                .component_ids()
                .any(|job| work.timed_out.contains(&AttemptId { job, ..attempt })),
            JobState::Cancelled => work.may_be_cancelled || reason == Some(Reason::LaunchFailed),
            state => state.is_finished(),
        };
        assert!(is_true, "{attempt} is recorded as {} {}, untruly", job.state, job.exit());
    }

    /// Every job has ended, and nothing of any is left on a node.
    pub fn is_at_rest(&self) -> bool {
        let is_clean = |node: &Node| {
            let has_forgotten = node.agent.as_ref().is_some_and(|agent| agent.ledger.is_empty());
            has_forgotten && node.processes.is_empty() && node.spool.is_empty()
        };
        self.books.live.is_empty() && self.clients.are_done() && self.nodes.iter().all(is_clean)
    }

    pub fn unfinished(&self) -> String {
        let jobs = self.books.live.values().map(|job| format!("job {} is {}", job.id, job.state));
        let records = self.nodes.iter().flat_map(|node| {
            node.spool.keys().map(|attempt| format!("{} keeps {attempt}", node.name))
        });
        let calls = (!self.clients.are_done()).then(|| "a call is unanswered".into());
        Vec::from_iter(jobs.chain(records).chain(calls)).join(", ")
    }
}
