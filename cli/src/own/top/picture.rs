//! The cluster as the subscription has told it.

use std::collections::HashMap;

use skerry_model::{Contact, GpuSet, Job, JobId, JobView, NodeView, natural_order};
use skerry_proto::v1::{QueueSummary, Tenant};

use crate::client::{NodeUse, QueueRound};
use crate::slurm::display::job::batch_host;

#[derive(Default)]
pub struct Picture {
    jobs: HashMap<JobId, JobView>,
    /// In natural order.
    pub nodes: Vec<NodeUse>,
    pub summary: QueueSummary,
}

#[derive(Clone, Copy)]
pub enum Gpu<'a> {
    Free,
    /// It is withheld, or its node takes no jobs.
    Out,
    /// None if `PrivateData` hides the job.
    Held(Option<&'a Tenant>),
}

pub fn takes_jobs(node: &NodeView) -> bool {
    !node.record.down && !node.record.drained && node.contact == Contact::Connected
}

/// In the order of their indices.
pub fn gpus(NodeUse { view, tenants }: &NodeUse) -> impl Iterator<Item = Gpu<'_>> + Clone {
    let all = view.gpus.iter().map(|model| model.gpus).fold(GpuSet::default(), GpuSet::union);
    let out = if takes_jobs(view) { view.record.health.gpus() } else { all };
    all.iter().map(move |index| {
        let tenant = tenants.iter().find(|tenant| GpuSet(tenant.gpus).contains(index));
        if tenant.is_some() || view.allocated_gpus.contains(index) {
            Gpu::Held(tenant)
        } else if out.contains(index) {
            Gpu::Out
        } else {
            Gpu::Free
        }
    })
}

impl Picture {
    pub fn apply(&mut self, round: QueueRound) {
        round.jobs.gone.iter().for_each(|id| drop(self.jobs.remove(id)));
        self.jobs.extend(round.jobs.jobs.into_iter().map(|view| (view.job.id, view)));
        self.nodes.retain(|node| !round.gone_nodes.contains(&node.view.record.name));
        for node in round.nodes {
            match self.place_of(&node.view.record.name) {
                Ok(place) => self.nodes[place] = node,
                Err(place) => self.nodes.insert(place, node),
            }
        }
        if let Some(summary) = round.summary {
            self.summary = summary;
        }
    }

    fn place_of(&self, name: &str) -> Result<usize, usize> {
        self.nodes.binary_search_by(|node| {
            natural_order(&node.view.record.name, name)
                .then_with(|| node.view.record.name.as_str().cmp(name))
        })
    }

    pub fn job_count(&self) -> usize {
        self.summary.order.len()
    }

    pub fn job_at(&self, row: usize) -> Option<&JobView> {
        self.jobs.get(&JobId(*self.summary.order.get(row)?))
    }

    pub fn row_of(&self, id: JobId) -> Option<usize> {
        self.summary.order.iter().position(|&other| other == id.0)
    }

    pub fn script_node(&self, job: &Job) -> Option<&NodeView> {
        Some(&self.nodes[self.place_of(batch_host(job)?).ok()?].view)
    }
}
