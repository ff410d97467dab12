//! The reason of a job that a pass could not start, and whom it holds up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skerry_model::{Hostlist, Job, JobId, Reason, Text};

use super::pass::Pass;
use super::plan::{Candidate, Span};
use super::unavailable::unavailable;
use super::{Closure, LineId, ShapeId};
use crate::Scheduler;
use crate::cluster::{Cluster, Fleet, NodeIndex, NodeSet};
use crate::placement::Demand;

/// Why a line is not moving, or all the lines of a shape.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub head: JobId,
    pub reason: Reason,
    pub unavailable_nodes: Arc<Hostlist>,
    /// What the head waits for, where the reason alone would puzzle its owner.
    pub explanation: Text,
}

impl Verdict {
    pub fn new(head: JobId, reason: Reason) -> Self {
        Self { head, reason, unavailable_nodes: Arc::default(), explanation: Text::default() }
    }

    pub fn explained(head: JobId, reason: Reason, explanation: impl Into<Text>) -> Self {
        Self { explanation: explanation.into(), ..Self::new(head, reason) }
    }
}

/// Each kind has its own count of bookings, so that neither crowds the other out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wait {
    /// For the nodes that the rest of its partition uses too.
    Common,
    /// In a reservation. Such a job holds up no others.
    Apart,
}

impl Wait {
    pub fn of(job: &Job) -> Self {
        if job.spec.reservation.is_empty() { Self::Common } else { Self::Apart }
    }
}

/// What the jobs ahead wait for.
#[derive(Default)]
pub(super) struct Blocked {
    partitions: BTreeSet<String>,
    named_nodes: BTreeSet<NodeIndex>,
    /// The nodes of those partitions, and the named ones.
    nodes: Option<NodeSet>,
    /// For each shape, the nodes that were last closed to it, and whether the others would do.
    closed: BTreeMap<ShapeId, (NodeSet, bool)>,
}

impl Blocked {
    pub fn nodes_held_up(&self) -> Option<&NodeSet> {
        self.nodes.as_ref()
    }

    pub fn holds_up(&self, Candidate { partition, demand, .. }: &Candidate) -> bool {
        self.partitions.contains(partition)
            || demand.required.iter().any(|index| self.named_nodes.contains(index))
    }

    /// As in Slurm, a job that names its nodes holds up only those who want the same ones.
    pub fn add(&mut self, cluster: &Cluster, Candidate { partition, demand, .. }: &Candidate) {
        let nodes = self.nodes.get_or_insert_with(|| cluster.set_of([]));
        nodes.extend(demand.required.iter().copied());
        self.named_nodes.extend(&demand.required);
        if demand.required.is_empty() && !self.partitions.contains(partition) {
            cluster.partition(partition).inspect(|part| nodes.union_with(&part.members));
            self.partitions.insert(partition.clone());
        }
    }
}

impl Scheduler {
    /// Gives the job's line a verdict if it has none. None if nodes must return to service first.
    pub(super) fn note_blocked(
        &mut self,
        pass: &mut Pass,
        job: &Job,
        line: LineId,
        candidate: &Candidate,
    ) -> Option<Wait> {
        let (id, demand) = (line.shape, &candidate.demand);
        let has_licenses = self.cluster.has_licenses_for(&demand.resources);
        if !self.is_serviceable(id, demand) {
            let reason = if has_licenses { Reason::ReqNodeNotAvail } else { Reason::Licenses };
            let (unavailable_nodes, explanation) = unavailable(demand, &self.cluster);
            let verdict = Verdict {
                head: job.id,
                reason,
                unavailable_nodes: unavailable_nodes.into(),
                explanation,
            };
            pass.verdicts.entry(id.all_lines()).or_insert(verdict);
            return None;
        }
        if let Some(closure) = self.shutting_out(&mut pass.blocked, id, candidate) {
            let verdict =
                || Verdict::explained(job.id, closure.reason, closure.explanation.clone());
            pass.verdicts.entry(line).or_insert_with(verdict);
            return Some(Wait::of(job));
        }
        if !job.spec.reservation.is_empty() {
            let reason = if has_licenses { Reason::Resources } else { Reason::Licenses };
            pass.verdicts.entry(line).or_insert_with(|| Verdict::new(job.id, reason));
            return Some(Wait::Apart);
        }
        if pass.verdicts.contains_key(&id.all_lines()) {
            return Some(Wait::Common);
        }
        let mut verdict = Verdict::new(job.id, Reason::Licenses);
        if has_licenses {
            let fits = self.queue.shapes.get(&id).is_some_and(|shape| shape.unfit_at.is_none());
            let is_behind = pass.blocked.holds_up(candidate)
                || fits && (pass.blocked.nodes.is_some() || !pass.entitled.is_empty());
            verdict.reason = if is_behind { Reason::Priority } else { Reason::Resources };
            if !is_behind && !fits && !self.forecast.is_unread {
                verdict.explanation =
                    demand.holds_out_for(&mut self.cluster).unwrap_or_default().into();
            }
            pass.blocked.add(&self.cluster, candidate);
        }
        pass.verdicts.insert(id.all_lines(), verdict);
        Some(Wait::Common)
    }

    /// The closure to blame if the job could not start now even on an idle cluster.
    pub(super) fn shutting_out<'c>(
        &mut self,
        blocked: &mut Blocked,
        id: ShapeId,
        Candidate { applicant, demand, .. }: &'c Candidate,
    ) -> Option<&'c Closure> {
        let run = Span::of(self.now, applicant.shortest);
        let closed =
            applicant.closures.closed(run).filter(|it| !it.is_disjoint(&demand.eligible))?;
        let known = blocked.closed.get(&id).filter(|(nodes, _)| *nodes == closed).map(|it| it.1);
        let fits = known.unwrap_or_else(|| {
            demand.without(&closed).fits_when_idle(&mut self.cluster, Fleet::InService)
        });
        blocked.closed.insert(id, (closed, fits));
        let mut barring = applicant.closures.barring(run).filter(|_| !fits);
        barring.find(|closure| !closure.nodes.is_disjoint(&demand.eligible))
    }

    pub(super) fn is_serviceable(&mut self, id: ShapeId, demand: &Demand) -> bool {
        let (Some(shape), version) = (self.queue.shapes.get_mut(&id), self.cluster.service_version)
        else {
            return false;
        };
        let known = shape.serviceable.filter(|(at, _)| *at == version).map(|(_, answer)| answer);
        let answer =
            known.unwrap_or_else(|| demand.fits_when_idle(&mut self.cluster, Fleet::InService));
        shape.serviceable = Some((version, answer));
        answer
    }
}
