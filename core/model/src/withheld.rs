//! What the controller has done about a node's findings: the parts that are out, and their history.

use crate::parse::words;
use crate::{CoreSet, Finding, GpuSet, Hostlist, JobId, Megabytes, Outage, Part, Remnant};
use crate::{Text, Timestamp, Uid, Verdict};

words! {
    /// What brings a part back, from the soonest to the latest. An administrator always can.
    Until, "an end of withholding" {
        Cleared = "cleared",
        Reboot = "reboot",
        Returned = "returned",
    }
}

/// One cause for which a part is out of service. A part may have several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Withheld {
    pub finding: Finding,
    pub until: Until,
    /// By the controller's clock.
    pub since: Timestamp,
    /// None if the controller did it by itself.
    pub by: Option<Uid>,
    /// Of the GPU, by which it is followed if its index changes.
    pub uuid: Option<String>,
    /// What a [`Part::Job`] consists of.
    pub remnant: Option<Remnant>,
}

impl Withheld {
    pub fn drains_node(&self) -> bool {
        self.finding.verdict == Verdict::Drain || self.finding.part == Part::Node
    }
}

/// One time that a part in service failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartFailure {
    pub part: Part,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeHealth {
    /// Oldest first.
    pub withheld: Vec<Withheld>,
    /// All that held at the last report, whether or not they keep anything out.
    pub conditions: Vec<Finding>,
    /// Those of the last day.
    pub failures: Vec<PartFailure>,
    /// The number of the last event heard from this incarnation.
    pub last_event: u64,
    /// The node is drained for its health alone, and so returns with it.
    pub has_drained: bool,
    /// How many entries its history has ever had: those that took a part out or brought one back,
    /// and the others.
    pub logged_changes: u64,
    pub logged_notes: u64,
}

impl NodeHealth {
    /// In order, each once.
    pub fn parts(&self) -> Vec<&Part> {
        let mut parts = Vec::from_iter(self.withheld.iter().map(|it| &it.finding.part));
        parts.sort();
        parts.dedup();
        parts
    }

    pub fn gpus(&self) -> GpuSet {
        let index =
            |it: &Withheld| if let Part::Gpu(at) = it.finding.part { Some(at) } else { None };
        let broken = self.withheld.iter().filter_map(index).collect();
        self.remnants().map(|remnant| remnant.gpus).fold(broken, GpuSet::union)
    }

    pub fn remnants(&self) -> impl Iterator<Item = &Remnant> {
        self.withheld.iter().filter_map(|it| it.remnant.as_ref())
    }

    pub fn cores(&self) -> CoreSet {
        self.remnants().fold(CoreSet::default(), |all, remnant| all.union(&remnant.cores))
    }

    pub fn memory(&self) -> Megabytes {
        self.remnants().map(|remnant| remnant.memory).fold(Megabytes(0), Megabytes::plus)
    }

    /// The GPUs whose NVLinks are out.
    pub fn dead_links(&self) -> GpuSet {
        let index =
            |it: &Withheld| if let Part::NvLinks(at) = it.finding.part { Some(at) } else { None };
        self.withheld.iter().filter_map(index).collect()
    }

    pub fn nics(&self) -> Vec<&str> {
        let parts = self.withheld.iter().map(|it| &it.finding.part);
        parts
            .filter_map(|part| if let Part::Nic(name) = part { Some(&**name) } else { None })
            .collect()
    }

    /// The conditions that keep nothing out of service.
    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        let is_heeded = |finding: &Finding| {
            self.withheld.iter().any(|it| it.finding.is_about_the_same(finding))
        };
        self.conditions.iter().filter(move |finding| !is_heeded(finding))
    }
}

impl Outage {
    /// The causes as one reason, dated by the first. None if there are none.
    pub fn for_causes<'a>(causes: impl IntoIterator<Item = &'a Withheld>) -> Option<Self> {
        const NAMED: usize = 3;
        let causes = Vec::from_iter(causes);
        let first = causes.first()?;
        let mut words = Vec::from_iter(causes.iter().take(NAMED).map(|it| it.finding.to_string()));
        words.extend((causes.len() > NAMED).then(|| format!("and {} more", causes.len() - NAMED)));
        Some(Self { reason: words.join("; ").into(), by: first.by, at: first.since })
    }
}

words! {
    /// What an entry of the history tells of its finding.
    Happening, "a kind of entry" {
        /// It was seen, and took nothing more out of service.
        Noted = "noted",
        /// A condition that kept nothing out has gone.
        Passed = "passed",
        Withheld = "withheld",
        /// Withheld until an administrator returns it, since it keeps failing.
        KeptOut = "kept-out",
        Cleared = "cleared",
        Rebooted = "rebooted",
        /// Another GPU has taken its place, or slurm.conf now leaves it out.
        Replaced = "replaced",
        /// By an administrator.
        Returned = "returned",
    }
}

impl Happening {
    pub fn is_note(self) -> bool {
        matches!(self, Self::Noted | Self::Passed)
    }
}

/// One line of a node's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthEntry {
    pub node: String,
    /// Its place in that history.
    pub number: u64,
    /// By the controller's clock.
    pub at: Timestamp,
    pub happening: Happening,
    pub finding: Finding,
    pub by: Option<Uid>,
    /// Those that held the GPU.
    pub jobs: Vec<JobId>,
}

/// An administrator's word on some parts of some nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthUpdate {
    pub nodes: Hostlist,
    /// To return none is to return all that are out.
    pub parts: Vec<Part>,
    /// Given to withhold the parts, and left out to return them.
    pub reason: Option<Text>,
    /// The jobs on withheld GPUs are requeued, and not left to finish.
    pub requeue: bool,
}
