//! The live jobs, and the indexes that keep the cost of a change independent of their number.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use skerry_model::Sharing;
use skerry_model::{
    DependencyKind, IndexSet, Job, JobId, JobRef, JobState, Reason, TaskSet, Text, Timestamp,
};

use crate::queue::{ChangedRuns, LineId};

pub type Entries = imbl::OrdMap<JobId, Arc<Entry>>;
/// The array tasks that have a live record of their own, by array and index.
pub type Tasks = imbl::OrdMap<(JobId, u32), JobId>;

#[derive(Clone, Debug)]
pub struct Entry {
    pub job: Arc<Job>,
    pub standing: Standing,
    /// When to look at it again.
    pub timer: Option<Timestamp>,
}

/// Derived from the record and the cluster, and never stored.
#[derive(Clone, Debug)]
pub enum Standing {
    /// Something other than a lack of free resources keeps it waiting.
    Gated {
        reason: Reason,
        explanation: Text,
    },
    /// In each of these lines: one for each partition that would take it.
    Queued(Box<[LineId]>),
    Started,
}

impl Standing {
    pub fn gated(reason: Reason) -> Self {
        Self::Gated { reason, explanation: Text::default() }
    }
}

/// A hash of owner and name, which is all that `singleton` needs to narrow its search.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NameKey(u64);

impl NameKey {
    pub fn of(job: &Job) -> Self {
        let mut hasher = DefaultHasher::new();
        (job.owner.uid, &job.spec.name).hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Default)]
pub struct JobTable {
    pub entries: Entries,
    pub tasks: Tasks,
    /// The jobs that hold resources, by when they will have given them up.
    pub by_deadline: BTreeSet<(Timestamp, JobId)>,
    pub preempting: crate::preemption::Preempting,
    pub changed_runs: ChangedRuns,
    /// The jobs with `--exclusive=user`.
    private: BTreeSet<JobId>,
    timers: BTreeSet<(Timestamp, JobId)>,
    by_name: BTreeSet<(NameKey, JobId)>,
    /// In the order of submission.
    singletons: BTreeSet<((NameKey, JobId), JobId)>,
    /// Pairs of a job or array, and a job that waits for it.
    dependents: BTreeSet<(JobId, JobId)>,
    /// Pairs of an array and a record of it that its throttle holds back.
    throttled: BTreeSet<(JobId, JobId)>,
    started_tasks: BTreeMap<JobId, u32>,
    task_count: u32,
    pub limits: crate::limits::Limiter,
}

fn under<K: Copy>(key: K) -> RangeInclusive<(K, JobId)> {
    (key, JobId(0))..=(key, JobId(u32::MAX))
}

pub fn set_member<T: Ord>(set: &mut BTreeSet<T>, item: T, is_member: bool) {
    if is_member {
        set.insert(item)
    } else {
        set.remove(&item)
    };
}

/// The live records that a reference names. The waiting record of an array may match only in part.
pub fn members<'a>(entries: &'a Entries, tasks: &'a Tasks, reference: &JobRef) -> Vec<&'a Entry> {
    let id = reference.id;
    // The first component may have finished before the others.
    let from_here = entries.range(id..).map(|(_, entry)| entry.as_ref());
    let components = from_here.take_while(|it| it.job.component.is_some() && it.job.leader() == id);
    let components = Vec::from_iter(components.filter(|it| it.job.is_component_of(reference)));
    if !components.is_empty() || reference.offset.is_some() {
        return components;
    }
    let every_task = IndexSet::from_ranges([0..=u32::MAX]);
    let wanted = reference.tasks.as_ref().unwrap_or(&every_task);
    let singles =
        wanted.ranges().flat_map(|range| tasks.range((id, *range.start())..=(id, *range.end())));
    let own = entries.get(&id).filter(|entry| match entry.job.array.as_deref() {
        Some(array) if array.array_id == id => {
            array.waiting().is_some_and(|waiting| !waiting.within(wanted).is_empty())
        }
        _ => reference.tasks.is_none(),
    });
    singles.filter_map(|(_, job)| entries.get(job)).chain(own).map(Arc::as_ref).collect()
}

/// Whether the job, or any task of the array, is live.
pub fn is_live(entries: &Entries, tasks: &Tasks, id: JobId) -> bool {
    entries.contains_key(&id) || tasks.range((id, 0)..=(id, u32::MAX)).next().is_some()
}

impl JobTable {
    pub fn get(&self, id: JobId) -> Option<&Arc<Job>> {
        self.entries.get(&id).map(|entry| &entry.job)
    }

    pub fn members(&self, reference: &JobRef) -> Vec<Arc<Job>> {
        members(&self.entries, &self.tasks, reference)
            .into_iter()
            .map(|entry| entry.job.clone())
            .collect()
    }

    pub fn is_live(&self, id: JobId) -> bool {
        is_live(&self.entries, &self.tasks, id)
    }

    pub fn insert_unreviewed(&mut self, job: Arc<Job>) {
        self.insert(Entry { job, standing: Standing::gated(Reason::None), timer: None });
    }

    pub fn insert(&mut self, entry: Entry) {
        self.index(&entry, true);
        self.entries.insert(entry.job.id, Arc::new(entry));
    }

    pub fn remove(&mut self, id: JobId) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        self.index(&entry, false);
        Some(Arc::unwrap_or_clone(entry))
    }

    /// For any but the last of a job's shares, on which no index rests.
    pub fn release_share(
        &mut self,
        id: JobId,
        position: usize,
    ) -> Option<&skerry_model::NodeShare> {
        self.changed_runs.note(id, self.by_deadline.len());
        let job = Arc::make_mut(&mut Arc::make_mut(self.entries.get_mut(&id)?).job);
        let share = job.run.as_mut()?.shares.get_mut(position)?;
        share.released = true;
        Some(share)
    }

    fn index(&mut self, entry: &Entry, is_live: bool) {
        let (job, id, name) = (&entry.job, entry.job.id, NameKey::of(&entry.job));
        self.limits.count(job, is_live);
        set_member(&mut self.by_name, (name, id), is_live);
        let tasks = job.array.as_ref().and_then(|array| array.waiting()).map_or(1, TaskSet::len);
        self.task_count = if is_live {
            self.task_count.saturating_add(tasks)
        } else {
            self.task_count.saturating_sub(tasks)
        };
        entry.timer.inspect(|&at| set_member(&mut self.timers, (at, id), is_live));
        for item in &job.dependencies.items {
            match item.kind {
                DependencyKind::Singleton => {
                    set_member(&mut self.singletons, ((name, job.submitted_id()), id), is_live)
                }
                _ => set_member(&mut self.dependents, (item.job, id), is_live),
            }
        }
        if job.run.is_some() {
            set_member(&mut self.by_deadline, (Self::free_by(job), id), is_live);
        }
        let holds_some = job.run.is_some() || job.promise.is_some();
        if holds_some {
            self.changed_runs.note(id, self.by_deadline.len());
            self.preempting.index(job, is_live);
        }
        if job.spec.resources.sharing == Sharing::SameUser {
            set_member(&mut self.private, id, is_live);
        }
        let Some(array) = &job.array else { return };
        if let Some(key) = array.task().map(|task| (array.array_id, task)) {
            if is_live {
                self.tasks.insert(key, id)
            } else {
                self.tasks.remove(&key)
            };
        }
        if matches!(entry.standing, Standing::Gated { reason: Reason::JobArrayTaskLimit, .. }) {
            set_member(&mut self.throttled, (array.array_id, id), is_live);
        }
        if holds_some {
            match self.started_tasks(array.array_id).saturating_add_signed(if is_live {
                1
            } else {
                -1
            }) {
                0 => self.started_tasks.remove(&array.array_id),
                count => self.started_tasks.insert(array.array_id, count),
            };
        }
    }

    /// When a started job will have given up what it holds.
    pub fn free_by(job: &Job) -> Timestamp {
        let by_limit = job.deadline().filter(|_| job.state != JobState::Suspended);
        job.ending.as_ref().map(|ending| ending.at).or(by_limit).unwrap_or(Timestamp::NEVER)
    }

    pub fn has_private_jobs(&self) -> bool {
        !self.private.is_empty()
    }

    /// The live jobs, with each of an array's tasks counted.
    pub fn task_count(&self) -> u32 {
        self.task_count
    }

    pub fn started_tasks(&self, array: JobId) -> u32 {
        self.started_tasks.get(&array).copied().unwrap_or(0)
    }

    pub fn dependents(&self, on: JobId) -> impl Iterator<Item = JobId> + '_ {
        self.dependents.range(under(on)).map(|pair| pair.1)
    }

    pub fn has_dependents(&self, on: JobId) -> bool {
        self.dependents(on).next().is_some()
    }

    /// The jobs that may have this one's owner and name.
    pub fn namesakes(&self, job: &Job) -> impl Iterator<Item = &Arc<Job>> {
        self.by_name.range(under(NameKey::of(job))).filter_map(|pair| self.get(pair.1))
    }

    /// The jobs whose standing may depend on this one's.
    pub fn affected_by(&self, job: &Job) -> impl Iterator<Item = JobId> + '_ {
        let of_array = job.array.as_deref().map(|array| {
            let started = self.started_tasks(array.array_id);
            let free_places = array.throttle.map_or(u32::MAX, |most| most.saturating_sub(started));
            let throttled = self.throttled.range(under(array.array_id)).map(|pair| pair.1);
            self.dependents(array.array_id).chain(throttled.take(free_places as usize))
        });
        // Every later singleton waits for the first submitted.
        let name = NameKey::of(job);
        let first = self.singletons.range(((name, JobId(0)), JobId(0))..).next();
        let first = first.map(|(key, _)| *key).filter(|key| key.0 == name);
        let singletons =
            first.into_iter().flat_map(|key| self.singletons.range(under(key)).map(|pair| pair.1));
        self.dependents(job.id).chain(of_array.into_iter().flatten()).chain(singletons)
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|timer| timer.0)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<JobId> {
        self.next_timer().filter(|&at| at <= now)?;
        self.timers.pop_first().map(|timer| timer.1)
    }
}
