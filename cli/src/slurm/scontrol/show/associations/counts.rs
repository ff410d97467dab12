//! What live jobs count against limits, and the `LIMIT(USED)` in which both are shown.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use skerry_model::{
    Accounts, AssociationId, ClusterView, Job, JobView, QosId, Resource, Tres, Uid,
};

use crate::slurm::display::{or, tres};

#[derive(Default)]
pub struct Count {
    pub running: u64,
    /// Those that wait and are eligible.
    pub accruing: u64,
    pub submitted: u64,
    held: Tres,
    nodes: BTreeSet<String>,
    /// What the running ones may yet use, in seconds.
    committed: Tres,
}

impl Count {
    fn add(&mut self, job: &Job, now: skerry_model::Timestamp) {
        let tasks = job.array.as_ref().and_then(|array| array.waiting()).map_or(1, |it| it.len());
        self.submitted += u64::from(tasks);
        let Some(run) = &job.run else {
            self.accruing += u64::from(job.eligible.is_some_and(|since| since <= now));
            return;
        };
        let limit = job.spec.time_limit.and_then(|limit| limit.duration()).unwrap_or_default();
        let held = Tres::allocated(job);
        self.running += 1;
        self.committed.add(&held.times(limit.saturating_sub(job.elapsed(now)).as_secs()));
        self.held.add(&held);
        self.nodes.extend(run.shares.iter().map(|share| share.node.clone()));
    }

    /// A node counts once, however many of the jobs are on it.
    pub fn held(&self) -> Tres {
        let mut held = self.held.clone();
        held.set(Resource::Node, self.nodes.len() as u64);
        held
    }

    pub fn committed_minutes(&self) -> Tres {
        self.committed.iter().map(|(resource, seconds)| (resource.clone(), seconds / 60)).collect()
    }
}

#[derive(Default)]
pub struct QosCounts {
    pub all: Count,
    pub by_account: BTreeMap<String, Count>,
    pub by_user: BTreeMap<(Uid, String), Count>,
}

#[derive(Default)]
pub struct Counts {
    pub associations: BTreeMap<AssociationId, Count>,
    pub qos: BTreeMap<QosId, QosCounts>,
}

impl Counts {
    pub fn of(views: &[JobView], book: &Accounts, cluster: &ClusterView) -> Self {
        let (mut counts, now) = (Self::default(), crate::slurm::display::time::now());
        for JobView { job, .. } in views.iter().filter(|view| !view.job.state.is_finished()) {
            let (account, owner) = (job.spec.account.to_string(), &job.owner);
            let partition = job.partitions().first().map_or("", String::as_str);
            let own = book.association_for(&owner.user, &account, partition);
            for association in own.iter().flat_map(|own| book.lineage(own.id)) {
                counts.associations.entry(association.id).or_default().add(job, now);
            }
            let partition = cluster.partitions.iter().find(|it| it.name == partition);
            let names = [Some(job.spec.qos.to_string()), partition.and_then(|it| it.qos.clone())];
            let ids = names.iter().flatten().filter_map(|name| Some(book.qos(name)?.id));
            for id in BTreeSet::from_iter(ids) {
                let qos = counts.qos.entry(id).or_default();
                qos.all.add(job, now);
                qos.by_account.entry(account.clone()).or_default().add(job, now);
                qos.by_user.entry((owner.uid, owner.user.clone())).or_default().add(job, now);
            }
        }
        counts
    }
}

/// `4(1)`, or `N(1)` without a limit.
pub fn against(limit: Option<impl Display>, used: impl Display) -> String {
    format!("{}({used})", or(limit, "N"))
}

/// The resources that every list names.
pub struct Columns(Vec<String>);

impl Columns {
    /// Scripts pick from these lists by position, so those that Skerry does not count stay in place.
    const FIXED: &str = "cpu mem energy node billing fs/disk vmem pages";

    pub fn of(cluster: &ClusterView) -> Self {
        let mut names = Vec::from_iter(Self::FIXED.split(' ').map(String::from));
        if tres::of_nodes(&cluster.nodes).get(&Resource::Gpu).is_some() {
            names.extend(["gres/gpu", "gres/gpumem", "gres/gpuutil"].map(String::from));
        }
        Self(names)
    }

    /// Any other resource is listed where it has a limit.
    pub fn against(&self, limit: &Tres, used: &Tres) -> String {
        let limited = limit.iter().map(|(resource, _)| resource.to_string());
        let names = self.0.iter().cloned().chain(limited.filter(|name| !self.0.contains(name)));
        let entry = |name: String| {
            let amount = |of: &Tres| of.get(&name.parse().ok()?);
            format!("{name}={}", against(amount(limit), amount(used).unwrap_or(0)))
        };
        Vec::from_iter(names.map(entry)).join(",")
    }
}
