//! The beginning of a job's run: its record, and the orders to its nodes.

use std::sync::Arc;
use std::time::Duration;

use skerry_model::{AttemptClock, Dependencies, ExitStatus, Job, JobId, JobState, Launch};
use skerry_model::{MailEvent, Order, Run, TimeLimit};

use super::hooks::holds_back;
use crate::Scheduler;
use crate::cluster::NodeIndex;
use crate::placement::Placement;

impl Scheduler {
    /// Starts the job or, of an array's waiting record, the first task that is ready.
    pub(crate) fn start(
        &mut self,
        id: JobId,
        partition: &str,
        placement: Placement,
        limit: TimeLimit,
        backfilled: bool,
    ) {
        let Some(mut job) = self.take_next_run(id) else { return };
        self.forgo_promise(&mut job);
        if job.spec.time_limit != Some(limit) {
            Arc::make_mut(&mut job.spec).time_limit = Some(limit);
        }
        (job.state, job.dependencies) = (JobState::Running, Dependencies::default());
        let drawn_in = self.draw_in(&mut job, &placement);
        self.cluster.take_licenses(&job.spec.resources);
        placement.iter().for_each(|(node, share)| self.cluster.occupy(*node, &job, share));
        job.run = Some(Box::new(Run {
            partition: partition.into(),
            started: self.now,
            billing: None,
            priority: self.priorities.to_record(&job, partition),
            script_position: self.script_position(&job.spec, &placement),
            shares: placement.into_iter().map(|(_, share)| share).collect(),
            suspension_changed: None,
            time_suspended: Duration::ZERO,
            preemption: None,
            drawn_in,
            backfilled,
            resized: None,
            full_request: None,
            notice: None,
            steps: Vec::new(),
            next_step: Default::default(),
            step_exit: ExitStatus::default(),
            lacked_memory: false,
            hooks: Default::default(),
        }));
        self.start_prologs(&mut job);
        self.bill(&mut job);
        self.counts.started += 1;
        self.launch(&job, None);
        self.mail(&job, MailEvent::Begin);
        self.to_review.extend(self.jobs.affected_by(&job));
        let id = job.id;
        self.put(job);
        self.started.extend(self.jobs.get(id).cloned());
    }

    /// Takes out the job or, of an array's waiting record, the first task that is ready.
    pub(crate) fn take_next_run(&mut self, id: JobId) -> Option<Job> {
        let job = self.take(id)?;
        Some(match self.ready_tasks(&job, &job.dependencies).and_then(|ready| ready.first()) {
            Some(task) => self.split_task(job, task),
            None => job,
        })
    }

    pub(crate) fn clock_of(&self, job: &Job) -> AttemptClock {
        let limit = job.spec.time_limit.and_then(TimeLimit::duration);
        let remaining = limit.map(|limit| limit.saturating_sub(job.elapsed(self.now)));
        AttemptClock { remaining, suspended: job.state == JobState::Suspended }
    }

    /// Orders the launch on one of the job's nodes, or on all.
    pub(crate) fn launch(&mut self, job: &Job, only_on: Option<NodeIndex>) {
        let Some(run) = &job.run else { return };
        let nodes = Arc::new(run.nodes());
        let tasks_per_node = Arc::new(Vec::from_iter(run.shares.iter().map(|share| share.tasks)));
        let cpus_per_node = Arc::new(Vec::from_iter(run.shares.iter().map(|share| share.cpus)));
        for (position, share) in (0..).zip(&run.shares) {
            let node = self.cluster.index_of(&share.node).filter(|_| !share.released);
            let Some(node) = node.filter(|&node| only_on.is_none_or(|only| only == node)) else {
                continue;
            };
            if holds_back(job, position as usize) {
                continue;
            }
            let launch = Launch {
                attempt: job.attempt(),
                owner: job.owner.clone(),
                spec: job.spec.clone(),
                script: job.script,
                environment: job.environment,
                array: job.array.clone(),
                partition: run.partition.clone(),
                started: run.started,
                nodes: nodes.clone(),
                tasks_per_node: tasks_per_node.clone(),
                cpus_per_node: cpus_per_node.clone(),
                position,
                script_position: run.script_position,
                share: share.clone(),
                clock: self.clock_of(job),
                components: if position == run.script_position {
                    self.components_for_launch(job)
                } else {
                    Vec::new()
                },
            };
            self.order(node, Order::Launch(Box::new(launch)));
        }
    }
}
