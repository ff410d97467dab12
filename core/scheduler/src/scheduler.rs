//! The state, and the cycle that every caller drives it through.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skerry_config::Settings;
use skerry_model::{Accounts, Job, JobId, Order, Owner, Timestamp, Uid};

use crate::cluster::{Cluster, NodeIndex};
use crate::jobs::{Finished, JobTable};
use crate::priority::Priorities;
use crate::queue::{Forecast, Queue};
use crate::reservations::Reservations;
use crate::usage::Ledger;
use crate::{Batch, Change, Effect, History, JobCounts, Snapshot, Stored};

pub struct Scheduler {
    pub(crate) settings: Arc<Settings>,
    pub(crate) accounts: Arc<Accounts>,
    pub(crate) now: Timestamp,
    pub(crate) next_job_id: JobId,
    /// Runs that began before this may have ended, and been forgotten, since the backup.
    pub(crate) restored: Timestamp,
    pub(crate) jobs: JobTable,
    pub(crate) owners: BTreeMap<Uid, Arc<Owner>>,
    pub(crate) finished: Finished,
    pub(crate) cluster: Cluster,
    pub(crate) reservations: Reservations,
    pub(crate) queue: Queue,
    pub(crate) usage: Ledger,
    pub(crate) priorities: Arc<Priorities>,
    pub(crate) counts: JobCounts,
    pub(crate) started: Vec<Arc<Job>>,
    pub(crate) forecast: Forecast,
    pub(crate) hunt: crate::queue::Hunt,
    /// Waiting jobs whose standing may have changed through something that happened to another.
    pub(crate) to_review: BTreeSet<JobId>,
    pub(crate) unsaved_jobs: BTreeSet<JobId>,
    /// Jobs in which something has happened that a waiting step cares about.
    pub(crate) step_room: BTreeSet<JobId>,
    pub(crate) changes: Vec<Change>,
    pub(crate) effects: Vec<Effect>,
}

impl Scheduler {
    /// Resumes from stored records. No node takes work until its agent has registered.
    pub fn restore(
        settings: Arc<Settings>,
        stored: Stored,
        history: Box<dyn History>,
        now: Timestamp,
    ) -> Self {
        let (cluster, changes) = Cluster::new(&settings, stored.nodes, stored.partitions, now);
        let mut scheduler = Self {
            restored: stored.restored,
            next_job_id: stored.next_job_id.max(settings.policy.first_job_id).max(JobId(1)),
            settings,
            accounts: Arc::new(stored.accounts),
            now,
            jobs: JobTable::default(),
            owners: BTreeMap::new(),
            finished: Finished::new(history),
            reservations: Reservations::new(stored.reservations, &cluster, now),
            cluster,
            queue: Queue::default(),
            usage: Ledger::new(stored.usage),
            priorities: Arc::default(),
            counts: JobCounts::default(),
            started: Vec::new(),
            forecast: Forecast::default(),
            hunt: Default::default(),
            to_review: BTreeSet::new(),
            unsaved_jobs: BTreeSet::new(),
            step_room: BTreeSet::new(),
            changes,
            effects: Vec::new(),
        };
        scheduler.adopt(stored.jobs.into_iter().map(Arc::new).collect());
        scheduler.restart_hooks();
        scheduler.forget_removed_prologs();
        // slurm.conf may have changed since the records were stored.
        for (index, node) in scheduler.cluster.nodes.clone().iter().enumerate() {
            scheduler.follow_hardware(index, &node.machine);
        }
        scheduler
    }

    /// Takes up new settings. Jobs and agents' connections go on, and changed partitions are reset.
    pub fn reconfigure(&mut self, settings: Arc<Settings>) {
        let current = self.cluster.partitions.iter().map(|part| &part.partition);
        let resets = current.chain(&self.settings.partitions).map(|it| it.name.clone());
        self.changes.extend(BTreeSet::from_iter(resets).into_iter().map(Change::PartitionReset));
        self.rebuild(settings, self.cluster.stored_nodes(), Vec::new());
    }

    /// Takes up settings that differ only in the log's level and in fair share's dampening.
    pub fn tune(&mut self, settings: Arc<Settings>) {
        self.settings = settings;
        self.queue.outdate_priorities();
    }

    /// Numbers the nodes anew, and with them all that refers to one.
    pub(crate) fn rebuild(
        &mut self,
        settings: Arc<Settings>,
        nodes: Vec<crate::StoredNode>,
        partitions: Vec<crate::StoredPartition>,
    ) {
        let (mut cluster, _) = Cluster::new(&settings, nodes, partitions, self.now);
        cluster.keep_contacts_of(&self.cluster, &settings);
        self.next_job_id = self.next_job_id.max(settings.policy.first_job_id);
        self.settings = settings;
        let old = std::mem::replace(&mut self.cluster, cluster);
        let reservations = self.reservations.records().cloned().collect();
        self.reservations = Reservations::new(reservations, &self.cluster, self.now);
        self.queue.clear();
        self.forecast.survey = Default::default();
        let jobs = std::mem::take(&mut self.jobs);
        self.adopt(jobs.entries.values().map(|entry| entry.job.clone()).collect());
        self.forget_removed_prologs();
        for before in &old.nodes {
            if let Some(index) = self.cluster.index_of(before.name()) {
                self.follow_hardware(index, &before.machine);
            }
        }
    }

    /// Sets the time, which never goes back, and does what has come due.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        self.tend_reservations();
        self.reset_usage_if_due();
        while let Some(job) = self.jobs.pop_due(self.now) {
            self.on_timer(job);
        }
        while let Some(node) = self.cluster.pop_overdue(self.now) {
            self.on_node_silent(node);
        }
        self.ring_node_alarms();
        self.watch_limits();
    }

    pub(crate) fn settle_queue(&mut self) {
        self.tend_reservations();
        self.refresh_priorities();
        loop {
            while let Some(job) = self.to_review.pop_first() {
                self.review(job);
            }
            self.tend_preemptions();
            if !self.to_review.is_empty() {
                continue;
            }
            self.run_pass();
            if self.to_review.is_empty() && !self.start_promised_elsewhere() {
                break;
            }
        }
    }

    /// Starts whatever can start, and gives all that has changed since the last batch.
    pub fn settle(&mut self) -> Batch {
        self.issue_reboots();
        self.settle_queue();
        self.survey_limits();
        self.queue.forget_unused_shapes();
        self.finished.end_batch(|array| self.jobs.has_dependents(array));

        let mut changes = std::mem::take(&mut self.changes);
        changes.extend(self.usage.take_changes());
        let unsaved = std::mem::take(&mut self.unsaved_jobs).into_iter();
        changes.extend(unsaved.filter_map(|id| self.jobs.get(id).cloned()).map(Change::Live));
        self.effects.extend(std::mem::take(&mut self.step_room).into_iter().map(Effect::StepRoom));
        let timers = [
            self.jobs.next_timer(),
            self.cluster.next_timeout(),
            self.cluster.upkeep.next_alarm(),
            self.forecast.refresh_at(),
            self.next_preemption_event(),
            self.priorities_due_at(),
            self.usage.resets_at(),
        ];
        Batch {
            changes,
            next_job_id: self.next_job_id,
            effects: std::mem::take(&mut self.effects),
            wake_at: timers
                .into_iter()
                .flatten()
                .chain(self.next_limit_watch())
                .chain(self.next_survey())
                .chain(self.reservations.next_edge())
                .min(),
            counts: self.take_counts(),
            started: std::mem::take(&mut self.started),
        }
    }

    /// Everything that queries need, sharing its memory with the live state.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            settings: self.settings.clone(),
            accounts: self.accounts.clone(),
            entries: self.jobs.entries.clone(),
            tasks: self.jobs.tasks.clone(),
            usage: self.usage.meters.clone(),
            priorities: self.priorities.clone(),
            nodes: self.cluster.nodes.clone(),
            partitions: self.cluster.partitions.clone(),
            licenses: self.cluster.licenses.clone(),
            reservations: self.reservations.clone(),
            verdicts: self.forecast.verdicts.clone(),
            held_back: self.forecast.survey.held_back.clone(),
            plans: self.forecast.plans.clone(),
        }
    }

    pub(crate) fn order(&mut self, node: NodeIndex, order: Order) {
        self.effects.push(Effect::Order { node: self.cluster.node(node).name().into(), order });
    }

    /// Fills the empty job table, and charges the nodes for what the jobs hold.
    fn adopt(&mut self, jobs: Vec<Arc<Job>>) {
        self.configure_usage();
        self.follow_limits();
        self.refresh_priorities();
        let mut homeless: BTreeMap<JobId, Vec<String>> = BTreeMap::new();
        let ids: Vec<JobId> = jobs.iter().map(|job| job.id).collect();
        for job in jobs {
            if job.run.is_some() {
                self.cluster.take_licenses(&job.spec.resources);
            }
            for share in job.run.iter().flat_map(|run| &run.shares).filter(|share| !share.released)
            {
                match self.cluster.index_of(&share.node) {
                    Some(node) => self.cluster.occupy(node, &job, share),
                    None => homeless.entry(job.id).or_default().push(share.node.clone()),
                }
            }
            self.jobs.insert_unreviewed(job);
        }
        // Only now that all are there can dependencies and throttles be judged.
        ids.into_iter().for_each(|id| self.review(id));
        // The running jobs' usage is known only now.
        self.queue.outdate_priorities();
        for (job, nodes) in homeless {
            nodes.iter().for_each(|node| self.lose_share(job, node, "is no longer in slurm.conf"));
        }
    }
}
