//! What takes a walk over every job, worked out once for all who look. Pages apply `PrivateData`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use skerry_model::{ClusterView, Job, JobFilter, JobState, NodeShare, NodeView, Reason, TaskSet};

use super::reading::Reading;
use crate::lock;
use crate::view::View;

/// Up to so many jobs and nodes, every page shows the very latest view.
const SMALL: usize = 2000;
/// Beyond that, a census serves for this long, however many people look.
const SHELF_LIFE: Duration = Duration::from_secs(5);

pub struct Census {
    pub view: Arc<View>,
    pub cluster: ClusterView,
    pub reading: Reading,
    taken: Instant,
    tenants: HashMap<String, Vec<Tenant>>,
    queue: OnceLock<Vec<Queued>>,
}

/// A job on one of its nodes.
pub struct Tenant {
    pub job: Arc<Job>,
    place: usize,
}

pub struct Queued {
    pub job: Arc<Job>,
    pub reason: Reason,
    priority: u32,
}

#[derive(Default)]
pub struct Censuses(Mutex<Option<Arc<Census>>>);

impl Censuses {
    pub fn of(&self, view: Arc<View>) -> Arc<Census> {
        let mut kept = lock(&self.0);
        kept.take_if(|census| !census.stands_for(&view));
        kept.get_or_insert_with(|| Arc::new(Census::take(view))).clone()
    }

    /// A view that is kept pins its version of every job.
    pub fn drop_stale(&self, view: &Arc<View>) {
        lock(&self.0).take_if(|census| !census.stands_for(view));
    }
}

impl Census {
    fn take(view: Arc<View>) -> Self {
        let mut tenants = HashMap::<String, Vec<Tenant>>::new();
        for job in view.snapshot.records() {
            let shares = job.run.iter().flat_map(|run| run.shares.iter().enumerate());
            for (place, share) in shares.filter(|(_, share)| !share.released) {
                let tenant = Tenant { job: job.clone(), place };
                tenants.entry(share.node.clone()).or_default().push(tenant);
            }
        }
        let cluster = view.snapshot.cluster();
        let reading = Reading::of(&cluster.nodes, view.snapshot.records());
        Self { view, cluster, reading, taken: Instant::now(), tenants, queue: OnceLock::new() }
    }

    fn stands_for(&self, latest: &Arc<View>) -> bool {
        let is_large = self.view.snapshot.records().len() + self.cluster.nodes.len() > SMALL;
        Arc::ptr_eq(&self.view, latest) || is_large && self.taken.elapsed() < SHELF_LIFE
    }

    pub fn node(&self, name: &str) -> Option<&NodeView> {
        self.cluster.nodes.iter().find(|node| node.record.name == name)
    }

    /// By id.
    pub fn tenants(&self, node: &str) -> &[Tenant] {
        self.tenants.get(node).map_or(&[], Vec::as_slice)
    }

    /// The job on each of a node's GPUs. One that runs goes before one that is suspended.
    pub fn holders(&self, node: &NodeView) -> Vec<Option<&Job>> {
        let count = super::reading::gpus_of(node).iter().last().map_or(0, |last| last + 1);
        let mut holders = vec![None::<&Job>; count as usize];
        for tenant in self.tenants(&node.record.name) {
            for gpu in tenant.share().into_iter().flat_map(|share| share.gpu_set().iter()) {
                if let Some(holder) = holders.get_mut(gpu as usize)
                    && holder.is_none_or(|other| other.state == JobState::Suspended)
                {
                    *holder = Some(&tenant.job);
                }
            }
        }
        holders
    }

    /// Those that wait come first, by priority, as in squeue.
    pub fn queue(&self) -> &[Queued] {
        self.queue.get_or_init(|| {
            let all = JobFilter::default();
            let views = self.view.snapshot.jobs(&all);
            let mut queue = Vec::from_iter(views.map(|it| Queued {
                job: it.job,
                reason: it.reason,
                priority: it.priority,
            }));
            // The sort is stable, and they come by id.
            queue.sort_by_cached_key(|it| match it.job.state {
                JobState::Pending => (JobState::Pending, Reverse(it.priority), None),
                state => (state, Reverse(0), Some((it.job.submitted_id(), it.job.task()))),
            });
            queue
        })
    }
}

impl Tenant {
    pub fn share(&self) -> Option<&NodeShare> {
        self.job.run.as_ref()?.shares.get(self.place)
    }
}

/// An array's waiting tasks have one record between them.
pub fn jobs_in(record: &Job) -> u64 {
    record.array.as_ref().and_then(|array| array.waiting()).map_or(1, TaskSet::len).into()
}
