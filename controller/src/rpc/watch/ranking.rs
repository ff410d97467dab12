//! The whole queue in order, with who is on each node. It is worked out once for all watchers.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skerry_model::{GpuSet, Job, JobState, NodeView, Reason};

use super::{Watchers, rest_after};
use crate::view::{View, Views};
use crate::{lock, off_thread};

const SHORTEST_REST: Duration = Duration::from_millis(100);

/// A live record, with what a watcher needs to count it without following the pointer.
pub struct Ranked {
    pub job: Arc<Job>,
    pub reason: Reason,
    pub tasks: u32,
    pub is_waiting: bool,
    /// All of its partitions are.
    pub is_hidden: bool,
}

pub struct RankedNode {
    /// Without what changes at every heartbeat.
    pub view: NodeView,
    pub tenants: Vec<(Arc<Job>, GpuSet)>,
}

pub struct Ranking {
    pub view: Arc<View>,
    pub jobs: Vec<Ranked>,
    pub nodes: Vec<RankedNode>,
    /// Its view was the latest at some time after this.
    begun: Instant,
}

impl Ranking {
    fn of(view: Arc<View>, begun: Instant) -> Self {
        let snapshot = &view.snapshot;
        let mut keyed = Vec::from_iter(snapshot.standings().map(|(job, reason, priority)| {
            let is_waiting = job.state == JobState::Pending;
            let rank = job.started().filter(|_| !is_waiting).map_or(priority.into(), |at| at.0);
            let waiting = job.array.as_ref().and_then(|array| array.waiting());
            let (tasks, is_hidden) = (waiting.map_or(1, |it| it.len()), snapshot.is_hidden(&job));
            ((is_waiting, Reverse(rank)), Ranked { job, reason, tasks, is_waiting, is_hidden })
        }));
        // Equals stay in the order of their ids.
        keyed.sort_by_key(|(key, _)| *key);
        let jobs = Vec::from_iter(keyed.into_iter().map(|(_, ranked)| ranked));

        let mut on_node = HashMap::<&str, Vec<_>>::new();
        for Ranked { job, .. } in jobs.iter().take_while(|ranked| !ranked.is_waiting) {
            for share in job.run.iter().flat_map(|run| &run.shares).filter(|it| !it.released) {
                on_node.entry(&share.node).or_default().push((job.clone(), share.gpu_set()));
            }
        }
        let nodes = Vec::from_iter(snapshot.cluster().nodes.into_iter().map(|node| {
            let mut tenants = on_node.remove(node.record.name.as_str()).unwrap_or_default();
            tenants.sort_by_key(|(job, _)| (job.state == JobState::Suspended, job.id));
            RankedNode { view: NodeView { load: None, last_busy: None, ..node }, tenants }
        }));
        Self { view, jobs, nodes, begun }
    }
}

struct Latest {
    ranking: Arc<Ranking>,
    /// No other is begun before this.
    rested: Instant,
}

#[derive(Default)]
pub struct Ranker(Arc<tokio::sync::Mutex<Option<Latest>>>);

impl Ranker {
    /// One that is no older than this call.
    pub async fn fresh(&self, views: &Views) -> Arc<Ranking> {
        let (asked, wanted) = (Instant::now(), views.borrow().clone());
        let mut latest = self.0.clone().lock_owned().await;
        if let Some(Latest { ranking, rested }) = &*latest {
            if Arc::ptr_eq(&ranking.view, &wanted) || ranking.begun > asked {
                return ranking.clone();
            }
            tokio::time::sleep_until((*rested).into()).await;
        }
        let (begun, view) = (Instant::now(), views.borrow().clone());
        // The lock goes along, so that a caller who hangs up leaves the work done and the rest due.
        off_thread(move || {
            let ranking = Arc::new(Ranking::of(view, begun));
            let rested = Instant::now() + rest_after(begun).max(SHORTEST_REST);
            *latest = Some(Latest { ranking: ranking.clone(), rested });
            ranking
        })
        .await
    }
}

impl Watchers {
    pub(super) fn ranker(&self) -> Arc<Ranker> {
        let mut shared = lock(&self.ranker);
        let ranker = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&ranker);
        ranker
    }
}
