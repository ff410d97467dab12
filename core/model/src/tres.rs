//! Trackable resources (TRES): what limits, usage and charges are counted in.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::parse::write_joined;
use crate::{Count, GPU, GresRequest, Job, NodeShare, ParseError, Resource, Resources, Totals};

/// Amounts of some resources. As a limit, it leaves the others unlimited, and zero forbids.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tres(Vec<(Resource, u64)>);

impl Tres {
    pub const NONE: Self = Self(Vec::new());

    /// What a job was given for its present or last run. Empty if it has none.
    pub fn allocated(job: &Job) -> Self {
        let Some(run) = &job.run else { return Self::NONE };
        Self::of_shares(&run.shares, &job.spec.resources.licenses).billed_at(run.billing)
    }

    /// Each CPU is billed as one.
    pub fn of_shares(shares: &[NodeShare], licenses: &[Count]) -> Self {
        let mut tres = Self(Vec::with_capacity(6));
        for share in shares {
            tres.add_one(Resource::Cpu, share.cpus.into());
            tres.add_one(Resource::Memory, share.memory.0);
            tres.add_one(Resource::Node, 1);
            tres.add_one(Resource::Billing, share.cpus.into());
            for grant in &share.gpus {
                tres.add_gres(GPU, grant.kind.as_deref(), grant.gpus.len().into());
            }
            for gres in &share.gres {
                tres.add_gres(&gres.name, gres.kind.as_deref(), gres.amount());
            }
        }
        tres.with_licenses(licenses)
    }

    /// The least that would satisfy a request whose sums are `totals`.
    pub fn requested(totals: Totals, resources: &Resources) -> Self {
        let mut tres = Self::from(totals);
        let mut gpu_requests = (resources.gres_per_node.iter().filter(|gres| gres.is_gpu()))
            .chain(&resources.gpus_per_job)
            .chain(&resources.gpus_per_task)
            .chain(&resources.gpus_per_socket);
        let is_per_node = resources.gpus_per_job.is_none();
        let times_nodes = |gres: &GresRequest| gres.amount().saturating_mul(totals.nodes.into());
        for gres in &resources.gres_per_node {
            if !gres.is_gpu() {
                tres.add_gres(&gres.name, gres.kind.as_deref(), times_nodes(gres));
            } else if is_per_node && gres.kind.is_some() {
                tres.add_one(Resource::gres(GPU, gres.kind.as_deref()), times_nodes(gres));
            }
        }
        let has_kinds = tres.iter().any(|(resource, _)| matches!(resource, Resource::GpuKind(_)));
        if !has_kinds && let Some(kind) = gpu_requests.find_map(|gres| gres.kind.as_deref()) {
            tres.add_one(Resource::gres(GPU, Some(kind)), totals.gpus.into());
        }
        tres.with_licenses(&resources.licenses)
    }

    fn with_licenses(mut self, licenses: &[Count]) -> Self {
        for license in licenses {
            self.add_one(Resource::license(&license.name), license.amount().into());
        }
        self
    }

    /// One with a type counts as that and as any.
    pub fn add_gres(&mut self, name: &str, kind: Option<&str>, amount: u64) {
        self.add_one(Resource::gres(name, None), amount);
        if kind.is_some() {
            self.add_one(Resource::gres(name, kind), amount);
        }
    }

    fn position(&self, resource: &Resource) -> Result<usize, usize> {
        self.0.binary_search_by(|(listed, _)| listed.cmp(resource))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Resource, u64)> + Clone {
        self.0.iter().map(|(resource, amount)| (resource, *amount))
    }

    pub fn get(&self, resource: &Resource) -> Option<u64> {
        self.position(resource).ok().map(|at| self.0[at].1)
    }

    /// Zero if it is not listed.
    pub fn amount(&self, resource: &Resource) -> u64 {
        self.get(resource).unwrap_or(0)
    }

    pub fn set(&mut self, resource: Resource, amount: u64) {
        match self.position(&resource) {
            Ok(at) => self.0[at].1 = amount,
            Err(at) => self.0.insert(at, (resource, amount)),
        }
    }

    pub fn remove(&mut self, resource: &Resource) {
        self.0.retain(|(listed, _)| listed != resource);
    }

    /// Adding zero lists nothing.
    pub fn add_one(&mut self, resource: Resource, amount: u64) {
        match self.position(&resource) {
            Ok(at) => self.0[at].1 = self.0[at].1.saturating_add(amount),
            Err(at) if amount > 0 => self.0.insert(at, (resource, amount)),
            Err(_) => {}
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.iter().for_each(|(resource, amount)| self.add_one(resource.clone(), amount));
    }

    /// What reaches zero is listed no longer.
    pub fn subtract(&mut self, other: &Self) {
        self.0.retain_mut(|(resource, amount)| {
            *amount = amount.saturating_sub(other.amount(resource));
            *amount > 0
        });
    }

    pub fn times(&self, factor: u64) -> Self {
        self.iter().map(|(it, amount)| (it.clone(), amount.saturating_mul(factor))).collect()
    }

    /// With the amounts of `fallback` for the resources that it does not list.
    pub fn or(&self, fallback: &Self) -> Self {
        fallback.iter().chain(self.iter()).map(|(it, amount)| (it.clone(), amount)).collect()
    }

    /// Reads `cpu=8,mem=-1`, where -1 asks to remove a limit and comes as None.
    pub fn parse_changes(text: &str) -> Result<Vec<(Resource, Option<u64>)>, ParseError> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        let change = |item: &str| {
            let no_pair = || ParseError::new(item, "is not of the form resource=amount");
            let (name, amount) = item.split_once('=').ok_or_else(no_pair)?;
            let (resource, amount) = (name.trim().parse::<Resource>()?, amount.trim());
            let amount = (amount != "-1").then(|| resource.parse_amount(amount)).transpose()?;
            Ok((resource, amount))
        };
        items.map(change).collect()
    }

    pub fn apply(&mut self, changes: &[(Resource, Option<u64>)]) {
        for (resource, amount) in changes {
            match amount {
                Some(amount) => self.set(resource.clone(), *amount),
                None => self.remove(resource),
            }
        }
    }

    /// As sacct and sacctmgr list them: `billing=8,cpu=8,gres/gpu=2,mem=4G,node=1`.
    pub fn alphabetical(&self) -> String {
        let pairs = self.iter().map(|(it, amount)| format!("{it}={}", it.show(amount)));
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort();
        pairs.join(",")
    }

    /// Without units: `cpu=8,mem=4096`.
    pub fn plain(&self) -> String {
        Vec::from_iter(self.iter().map(|(it, amount)| format!("{it}={amount}"))).join(",")
    }
}

/// A later amount of a resource replaces an earlier one.
impl FromIterator<(Resource, u64)> for Tres {
    fn from_iter<I: IntoIterator<Item = (Resource, u64)>>(amounts: I) -> Self {
        let mut tres = Self::NONE;
        amounts.into_iter().for_each(|(resource, amount)| tres.set(resource, amount));
        tres
    }
}

/// Leaves out what is zero, and bills each CPU as one.
impl From<Totals> for Tres {
    fn from(totals: Totals) -> Self {
        let amounts = [
            (Resource::Cpu, totals.cpus.into()),
            (Resource::Memory, totals.memory.0),
            (Resource::Node, totals.nodes.into()),
            (Resource::Billing, totals.cpus.into()),
            (Resource::Gpu, totals.gpus.into()),
        ];
        Self(amounts.into_iter().filter(|(_, amount)| *amount > 0).collect())
    }
}

/// As scontrol lists them: `cpu=8,mem=4G,node=2,billing=8,gres/gpu=16`.
impl Display for Tres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.iter();
        let pairs = pairs.map(|(it, n)| fmt::from_fn(move |f| write!(f, "{it}={}", it.show(n))));
        write_joined(f, pairs, ",")
    }
}

impl FromStr for Tres {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut tres = Self::NONE;
        tres.apply(&Self::parse_changes(text)?);
        Ok(tres)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tres(text: &str) -> Tres {
        text.parse().unwrap()
    }

    #[test]
    fn every_printed_form_reads_back() {
        let given = tres("GRES/gpu:A100=2, mem=1.5gb,license/x=0,CPU=2K,gres/gpu=4,node=-1,");
        assert_eq!(given.to_string(), "cpu=2048,mem=1.50G,gres/gpu=4,gres/gpu:a100=2,license/x=0");
        assert_eq!(
            given.alphabetical(),
            "cpu=2048,gres/gpu:a100=2,gres/gpu=4,license/x=0,mem=1.50G"
        );
        for printed in [given.to_string(), given.alphabetical(), given.plain()] {
            assert_eq!(tres(&printed), given);
        }
        for bad in ["cpu", "cpu=", "cpu=1.5", "cpu=-2", "gpu=1", "gres/=1", "mem=4X", "cpu=99999P"]
        {
            assert!(bad.parse::<Tres>().is_err(), "{bad}");
        }
    }

    #[test]
    fn what_comes_to_nothing_is_no_longer_listed() {
        let mut used = tres("cpu=4,gres/gpu=1");
        used.add(&tres("cpu=1,node=1"));
        used.subtract(&tres("gres/gpu=1"));
        assert_eq!(used, tres("cpu=5,node=1"));
    }
}
