//! Keeping the timeline abreast of the running jobs, at no cost while nobody plans.

use std::collections::BTreeMap;

use skerry_model::{JobId, Timestamp};

use super::Timeline;
use crate::cluster::{Cluster, NodeIndex};
use crate::jobs::JobTable;

/// So many changes are noted beyond the number of running jobs.
const SLACK: usize = 64;

/// The started jobs that have changed since the timeline last looked. None once it would be
/// quicker to look at all of them.
#[derive(Default)]
pub struct ChangedRuns(Option<Vec<JobId>>);

impl ChangedRuns {
    pub fn note(&mut self, job: JobId, running: usize) {
        self.0.take_if(|noted| noted.len() > running + SLACK);
        if let Some(noted) = self.0.as_mut().filter(|noted| noted.last() != Some(&job)) {
            noted.push(job);
        }
    }
}

/// The nodes on which the timeline has each running job.
#[derive(Default)]
pub struct Runs(BTreeMap<JobId, Vec<NodeIndex>>);

impl Runs {
    pub fn follow(&mut self, timeline: &mut Timeline, jobs: &mut JobTable, cluster: &Cluster) {
        timeline.make_room(cluster.nodes.len());
        let mut touched = jobs.changed_runs.0.is_some().then(Vec::new);
        let mut changed = jobs.changed_runs.0.replace(Vec::new()).unwrap_or_else(|| {
            let started = jobs.by_deadline.iter().map(|(_, job)| job);
            self.0.keys().chain(started).chain(&jobs.preempting.promised).copied().collect()
        });
        changed.sort_unstable();
        changed.dedup();
        for id in changed {
            if let Some(nodes) = self.0.remove(&id) {
                timeline.remove_run(id, &nodes);
                touched.iter_mut().for_each(|touched| touched.extend(&nodes));
            }
            if let Some((job, promise)) =
                jobs.get(id).and_then(|it| Some((it, it.promise.as_ref()?)))
            {
                self.0.insert(id, timeline.add_promise(job, promise, cluster));
            }
            let Some(job) = jobs.get(id).filter(|job| job.run.is_some()) else { continue };
            let until = Some(JobTable::free_by(job)).filter(|&at| at < Timestamp::NEVER);
            let nodes = timeline.add_run(job, until, cluster);
            touched.iter_mut().for_each(|touched| touched.extend(&nodes));
            self.0.insert(id, nodes);
        }
        timeline.find_openings(touched, cluster);
    }
}
