//! What associations and QOS have used, and the priorities that follow from it.

use crate::{Association, AssociationId, JobId, Owner, QosId, Resource, Text, Timestamp, Tres};

/// Something that jobs are charged to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Payer {
    Association(AssociationId),
    Qos(QosId),
}

/// A figure for one resource that need not be whole.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceFigure {
    pub resource: Resource,
    pub value: f64,
}

/// Time spent running, and resources multiplied by the time that they were held. All in seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Consumption {
    pub wall: f64,
    /// In the order of the resources.
    pub resources: Vec<ResourceFigure>,
}

// No figure is NaN.
impl Eq for Consumption {}

impl Consumption {
    pub fn seconds(&self, resource: &Resource) -> f64 {
        self.resources.iter().find(|it| it.resource == *resource).map_or(0.0, |it| it.value)
    }

    /// Rounded down.
    pub fn minutes(&self) -> Tres {
        self.resources.iter().map(|it| (it.resource.clone(), (it.value / 60.0) as u64)).collect()
    }

    pub fn scale(&mut self, factor: f64) {
        self.wall *= factor;
        self.resources.iter_mut().for_each(|it| it.value *= factor);
    }

    /// Adds `other` so many times. That may be negative, but no figure goes below zero.
    pub fn add(&mut self, other: &Self, times: f64) {
        self.wall = (self.wall + other.wall * times).max(0.0);
        other.resources.iter().for_each(|it| self.add_one(&it.resource, it.value * times));
    }

    pub fn add_one(&mut self, resource: &Resource, seconds: f64) {
        match self.resources.binary_search_by(|it| it.resource.cmp(resource)) {
            Ok(at) => self.resources[at].value = (self.resources[at].value + seconds).max(0.0),
            Err(at) if seconds > 0.0 => {
                let figure = ResourceFigure { resource: resource.clone(), value: seconds };
                self.resources.insert(at, figure);
            }
            Err(_) => {}
        }
    }
}

/// What one payer has been charged for the time that its own jobs have stopped running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    pub payer: Payer,
    /// When it was last reset. Nothing earlier counts, even of a job that still runs.
    pub since: Timestamp,
    /// The moment to which `consumed` is decayed.
    pub at: Timestamp,
    pub consumed: Consumption,
}

/// An association's standing in the fair-share tree.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FairShare {
    /// Its part of its level's shares or, without Fair Tree, of the cluster's.
    pub shares: f64,
    /// Its part of the cluster's usage.
    pub usage: f64,
    /// Its part of its parent's usage or, without Fair Tree, `usage` drawn towards its parent's.
    pub effective_usage: f64,
    /// Fair Tree's shares over usage, which is infinite without usage.
    pub level: Option<f64>,
    /// From 0 to 1. Under Fair Tree, only users have one.
    pub factor: Option<f64>,
}

/// A row of `sshare`.
#[derive(Clone, Debug, PartialEq)]
pub struct ShareView {
    pub association: Association,
    /// Its parent's account. Empty for the root.
    pub parent_account: String,
    pub standing: FairShare,
    /// With all below it, and with running jobs so far.
    pub consumed: Consumption,
    /// What those running jobs may yet use within their time limits.
    pub committed: Consumption,
}

/// What a QOS has been charged, and what its running jobs may yet use.
#[derive(Clone, Debug, PartialEq)]
pub struct QosUsage {
    pub qos: QosId,
    pub consumed: Consumption,
    pub committed: Consumption,
}

/// One figure for each part of a priority: the site's weights, or a job's factors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriorityParts {
    pub age: f64,
    pub association: f64,
    pub fair_share: f64,
    pub size: f64,
    pub partition: f64,
    pub qos: f64,
    pub resources: Vec<ResourceFigure>,
}

impl PriorityParts {
    /// Each of these factors times its weight.
    pub fn times(&self, weights: &Self) -> Self {
        let weighted = |factor: &ResourceFigure| {
            let weight = weights.resources.iter().find(|it| it.resource == factor.resource)?;
            Some(ResourceFigure { value: factor.value * weight.value, ..factor.clone() })
        };
        Self {
            age: self.age * weights.age,
            association: self.association * weights.association,
            fair_share: self.fair_share * weights.fair_share,
            size: self.size * weights.size,
            partition: self.partition * weights.partition,
            qos: self.qos * weights.qos,
            resources: self.resources.iter().filter_map(weighted).collect(),
        }
    }

    pub fn sum(&self) -> f64 {
        let plain = [self.age, self.association, self.fair_share, self.size, self.partition];
        let resources = self.resources.iter().map(|it| it.value);
        plain.into_iter().chain([self.qos]).chain(resources).sum()
    }
}

/// A row of `sprio`: one waiting job in one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct PriorityView {
    pub job: JobId,
    pub owner: std::sync::Arc<Owner>,
    pub partition: String,
    pub account: Text,
    pub qos: Text,
    pub nice: i32,
    pub site_factor: i32,
    pub priority: u32,
    /// None if an administrator has fixed the priority.
    pub factors: Option<PriorityParts>,
}
