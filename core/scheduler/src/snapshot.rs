//! The state as queries see it: fixed at one batch, and free to read while the scheduler goes on.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use skerry_config::Settings;
use skerry_model::{
    ArrayTasks, ClusterView, Hold, Hostlist, IndexSet, Job, JobFilter, JobId, JobView, LicenseView,
};
use skerry_model::{GpuSet, Refusal, RefusalCode, Step, StepId};
use skerry_model::{JobRef, Megabytes, Partition, Reason, Text, TimeLimit, Totals, natural_order};
use skerry_topology::{Machine, Wiring};

use crate::cluster::{Node, PartitionNodes};
use crate::jobs::{Entries, Entry, Standing, Tasks, is_live, members};
use crate::placement::Need;
use crate::preemption::preemptable_from;
use crate::queue::{LineId, Plan, Verdict};

static NO_NODES: LazyLock<Arc<Hostlist>> = LazyLock::new(Arc::default);

/// How it ended or else, if a fault sent it back to the queue, what that was.
fn explanation(job: &Job) -> Text {
    if let Some(mark) =
        job.run.as_ref().and_then(|run| run.preemption).filter(|_| job.ending.is_none())
    {
        return format!("preempted by job {}", mark.by).into();
    }
    match job.ending.as_ref().filter(|ending| !ending.explanation.is_empty()) {
        Some(ending) => ending.explanation.clone(),
        None if job.requeue_cause.is_empty() => Text::default(),
        None => format!("requeued: {}", job.requeue_cause).into(),
    }
}

/// The least that would satisfy a request. None if it makes no sense.
pub fn least_totals(resources: &skerry_model::Resources) -> Option<Totals> {
    crate::jobs::check_counts(resources).ok()?;
    Some(Need::of(resources).ok()?.totals(resources))
}

#[derive(Clone)]
pub struct Snapshot {
    pub(crate) settings: Arc<Settings>,
    pub(crate) accounts: Arc<skerry_model::Accounts>,
    pub(crate) entries: Entries,
    pub(crate) tasks: Tasks,
    pub(crate) usage: crate::usage::Meters,
    pub(crate) priorities: Arc<crate::priority::Priorities>,
    pub(crate) nodes: imbl::Vector<Arc<Node>>,
    pub(crate) partitions: Arc<Vec<PartitionNodes>>,
    pub(crate) licenses: Arc<Vec<LicenseView>>,
    pub(crate) reservations: crate::reservations::Reservations,
    pub(crate) verdicts: Arc<BTreeMap<LineId, Verdict>>,
    pub(crate) held_back: Arc<BTreeMap<LineId, Verdict>>,
    pub(crate) plans: Arc<BTreeMap<JobId, Plan>>,
}

/// What a node has, and what of that is in service.
pub struct HardwareView<'a> {
    pub machine: &'a Machine,
    pub wiring: &'a Wiring,
    pub usable_gpus: GpuSet,
    pub pretend: bool,
}

impl Snapshot {
    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub fn job(&self, id: JobId) -> Option<&Arc<Job>> {
        self.entries.get(&id).map(|entry| &entry.job)
    }

    /// Every live record, by id, with nothing derived.
    pub fn records(&self) -> impl ExactSizeIterator<Item = &Arc<Job>> {
        self.entries.values().map(|entry| &entry.job)
    }

    /// A step that has not finished.
    pub fn step(&self, id: StepId) -> Option<&Arc<Step>> {
        self.job(id.attempt.job)?.step(id)
    }

    pub fn job_view(&self, id: JobId) -> Option<JobView> {
        self.entries.get(&id).map(|entry| self.view_live(entry))
    }

    /// The live record with that very id, or else the first that the reference names.
    pub fn one_job(&self, reference: &JobRef) -> Option<&Arc<Job>> {
        let exact = self.job(reference.id).filter(|_| *reference == reference.id.into());
        exact.or_else(|| Some(&members(&self.entries, &self.tasks, reference).first()?.job))
    }

    /// Whether the job, or any task of the array, is live.
    pub fn is_live(&self, id: JobId) -> bool {
        is_live(&self.entries, &self.tasks, id)
    }

    /// The live jobs that match, by id. An array's waiting record shows only the tasks asked for.
    pub fn jobs<'a>(&'a self, filter: &'a JobFilter) -> impl Iterator<Item = JobView> + Send + 'a {
        self.sift(filter).flatten()
    }

    /// The same, with None for each job that is passed over, so that a long search can pause.
    pub fn sift<'a>(
        &'a self,
        filter: &'a JobFilter,
    ) -> impl Iterator<Item = Option<JobView>> + Send + 'a {
        let mut named: BTreeMap<JobId, (&Entry, Option<IndexSet>)> = BTreeMap::new();
        for reference in &filter.jobs {
            for entry in members(&self.entries, &self.tasks, reference) {
                let (_, tasks) =
                    named.entry(entry.job.id).or_insert((entry, Some(IndexSet::default())));
                *tasks = tasks
                    .as_ref()
                    .zip(reference.tasks.as_ref())
                    .map(|(some, more)| some.union(more));
            }
        }
        let all = filter.jobs.is_empty().then(|| self.entries.values()).into_iter().flatten();
        let picked = all.map(|entry| (entry.as_ref(), None)).chain(named.into_values());
        picked.map(|(entry, tasks)| {
            let mut view = filter.admits(&entry.job).then(|| self.view_live(entry))?;
            let waiting = view.job.array.as_ref().and_then(|array| array.waiting());
            if let Some(narrowed) =
                waiting.zip(tasks).map(|(waiting, tasks)| waiting.within(&tasks))
                && let Some(array) = Arc::make_mut(&mut view.job).array.as_deref_mut()
            {
                array.tasks = match narrowed.first() {
                    Some(only) if narrowed.len() == 1 => ArrayTasks::Single(only),
                    _ => ArrayTasks::Waiting(narrowed),
                };
            }
            Some(view)
        })
    }

    pub fn view_finished(&self, job: Job) -> JobView {
        self.view(Arc::new(job))
    }

    fn view(&self, job: Arc<Job>) -> JobView {
        let partition = job.partitions().first().and_then(|name| self.partition(name));
        let implied = || partition.map(Partition::implied_time_limit);
        let requested = self.requested(&job);
        let weighted = partition.filter(|it| !it.billing_weights.is_empty());
        let asked = || skerry_model::Tres::requested(requested, &job.spec.resources);
        JobView {
            reason: job.ending.as_ref().map_or(Reason::None, |ending| ending.reason),
            explanation: explanation(&job),
            priority: self.priorities.highest(&job),
            time_limit: job.spec.time_limit.or_else(implied).unwrap_or(TimeLimit::Unlimited),
            requested,
            requested_billing: weighted.and_then(|it| it.bill(&asked())),
            expected_start: None,
            preemptable_from: preemptable_from(&job, &self.settings, &self.accounts),
            cut_short_at: self.reservations.cuts_short(&job),
            planned_nodes: Hostlist::default(),
            unavailable_nodes: NO_NODES.clone(),
            job,
        }
    }

    /// A request for all of each node's memory counts by the partition's first node.
    fn requested(&self, job: &Job) -> Totals {
        let resources = &job.spec.resources;
        let mut totals = Need::of(resources).map(|need| need.totals(resources)).unwrap_or_default();
        if totals.memory == Megabytes(0) && resources.memory.is_some() {
            let part =
                self.partitions.iter().find(|part| job.partitions().contains(&part.partition.name));
            let node = part.and_then(|part| self.nodes.get(part.members.minimum()?));
            totals.memory =
                node.map_or(Megabytes(0), |node| node.machine.memory.times(totals.nodes));
        }
        totals
    }

    fn view_live(&self, entry: &Entry) -> JobView {
        let (mut view, id) = (self.view(entry.job.clone()), entry.job.id);
        match &entry.standing {
            Standing::Started if entry.job.ending.is_some() => {}
            Standing::Started
                if entry.job.run.as_ref().is_some_and(|it| it.hooks.awaits_prolog()) =>
            {
                view.reason = Reason::Prolog;
            }
            Standing::Started => view.reason = entry.job.hold.map_or(Reason::None, Hold::reason),
            Standing::Gated { reason, explanation } => {
                view.reason = *reason;
                if !explanation.is_empty() {
                    view.explanation = explanation.clone();
                }
                view.expected_start = entry.job.spec.begin.filter(|_| *reason == Reason::BeginTime);
                if let Some(promise) = &entry.job.promise {
                    view.expected_start = Some(promise.due);
                    view.planned_nodes = promise.shares.iter().map(|it| it.node.as_str()).collect();
                }
            }
            Standing::Queued(lines) => {
                if let Some((reason, verdict)) = self.verdict_on(id, lines) {
                    (view.reason, view.unavailable_nodes) =
                        (reason, verdict.unavailable_nodes.clone());
                    if view.reason == verdict.reason && !verdict.explanation.is_empty() {
                        view.explanation = verdict.explanation.clone();
                    }
                }
                if let Some(plan) = self.plans.get(&id) {
                    (view.expected_start, view.planned_nodes) = (plan.start, plan.nodes.clone());
                }
            }
        }
        view
    }

    /// Of several partitions, the one in which the job is nearest to starting.
    fn verdict_on(&self, id: JobId, lines: &[LineId]) -> Option<(Reason, &Verdict)> {
        let verdicts = lines.iter().filter_map(|line| {
            let of_shape = self.verdicts.get(&line.shape.all_lines());
            let is_tried = of_shape.is_some_and(|verdict| verdict.head == id);
            let surveyed = self.held_back.get(line).filter(|_| !is_tried);
            self.verdicts.get(line).or(surveyed).or(of_shape)
        });
        let reasoned = verdicts.map(|verdict| match verdict.reason {
            Reason::Resources if verdict.head != id => (Reason::Priority, verdict),
            reason => (reason, verdict),
        });
        reasoned.min_by_key(|(reason, _)| *reason)
    }

    /// Every live job and, if it waits, why. For counting, at a small part of the cost of views.
    pub fn jobs_with_reasons(&self) -> impl Iterator<Item = (&Job, Option<Reason>)> {
        self.entries.values().map(|entry| {
            let reason = match &entry.standing {
                Standing::Started => None,
                Standing::Gated { reason, .. } => Some(*reason),
                Standing::Queued(lines) => {
                    Some(self.verdict_on(entry.job.id, lines).map_or(Reason::None, |it| it.0))
                }
            };
            (&*entry.job, reason)
        })
    }

    /// Every live job by id, with its reason and priority. For ranking, likewise.
    pub fn standings(&self) -> impl Iterator<Item = (Arc<Job>, Reason, u32)> + '_ {
        self.entries.values().zip(self.jobs_with_reasons()).map(|(entry, (job, reason))| {
            let reason = reason.unwrap_or_else(|| self.view_live(entry).reason);
            (entry.job.clone(), reason, self.priorities.highest(job))
        })
    }

    fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().map(|part| &part.partition).find(|partition| partition.name == name)
    }

    /// Whether all of the job's partitions are hidden.
    pub fn is_hidden(&self, job: &Job) -> bool {
        job.partitions()
            .iter()
            .all(|name| self.partition(name).is_some_and(|partition| partition.hidden))
    }

    /// Whether a submission's groups matter.
    pub fn admits_by_group(&self) -> bool {
        self.partitions.iter().any(|part| !part.partition.allow_groups.is_empty())
            || self.reservations.admit_by_group()
    }

    pub fn hardware(&self, name: &str) -> Result<HardwareView<'_>, Refusal> {
        let refusal = |cause: String| RefusalCode::InvalidNodeName.because(cause);
        match self.nodes.iter().find(|node| node.name() == name) {
            None => Err(refusal(format!("there is no node {}", Text::from(name)))),
            Some(node) if !node.is_described() => {
                Err(refusal(format!("the agent of {name} has not told its hardware yet")))
            }
            Some(node) => Ok(HardwareView {
                machine: &node.machine,
                wiring: node.wiring(),
                usable_gpus: node.usable_gpus(),
                pretend: node.config.pretend,
            }),
        }
    }

    /// The nodes that are being kept, each with when the oldest of those jobs became eligible.
    fn awaited_nodes(&self) -> BTreeMap<&str, skerry_model::Timestamp> {
        let mut awaited = BTreeMap::new();
        for (&id, plan) in self.plans.iter() {
            let waiting = self.job(id).filter(|job| job.run.is_none());
            let Some(since) = waiting.and_then(|job| job.eligible) else { continue };
            for node in plan.nodes.names() {
                let oldest = awaited.entry(node.as_str()).or_insert(since);
                *oldest = since.min(*oldest);
            }
        }
        awaited
    }

    pub fn cluster(&self) -> ClusterView {
        let awaited = self.awaited_nodes();
        let view = |(index, node): (usize, &Arc<Node>)| {
            let parts = self.partitions.iter().filter(|part| part.members.contains(index));
            let mut view = node.view(parts.map(|part| part.partition.name.clone()).collect());
            view.awaited_since = awaited.get(node.name()).copied();
            self.reservations.mark(index, view)
        };
        let mut nodes: Vec<_> = self.nodes.iter().enumerate().map(view).collect();
        nodes.sort_by(|a, b| natural_order(&a.record.name, &b.record.name));
        let spelled_out = |part: &PartitionNodes| {
            let names: Hostlist =
                part.members.ones().map(|index| self.nodes[index].name()).collect();
            let mode = part.partition.preempt_mode.unwrap_or(self.settings.policy.preemption.mode);
            Partition {
                nodes: Some(names.sorted()),
                preempt_mode: Some(mode),
                ..part.partition.clone()
            }
        };
        ClusterView {
            name: self.settings.cluster_name.clone(),
            nodes,
            partitions: self.partitions.iter().map(spelled_out).collect(),
            licenses: self.licenses.to_vec(),
            reservations: self.reservations.records().cloned().collect(),
        }
    }
}
