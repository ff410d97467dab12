//! When a part goes out of service, and when it comes back.

use std::time::Duration;

use skerry_model::{AttemptId, Check, Finding, Happening, HealthEntry, NodeHealth, Part, Remnant};
use skerry_model::{PartFailure, Timestamp, Uid, Until, Verdict, Withheld};
use skerry_topology::Machine;

use super::parts::{gpu_of, uuid_of};

/// A part that fails this often within [`FAILURE_WINDOW`] no longer returns by itself.
const MAX_FAILURES: usize = 3;
const FAILURE_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);
/// Past this many, a node's mildest conditions are dropped.
const MAX_CONDITIONS: usize = 256;

/// Whether it tells of broken hardware. An outage of storage strikes every node at once, and a node
/// may wait for its NVLink fabric at every boot.
fn counts_as_failure(finding: &Finding) -> bool {
    match finding.check {
        Check::Mount | Check::Disk | Check::Configuration => false,
        Check::NvLink => finding.part != Part::Node,
        _ => true,
    }
}

/// One node's health while it is being changed.
pub struct Revision<'a> {
    pub node: &'a str,
    pub machine: &'a Machine,
    pub now: Timestamp,
    pub health: NodeHealth,
    /// For the history, which has yet to number them and name their jobs.
    pub entries: Vec<HealthEntry>,
    /// The faults for which a GPU's job has to go.
    pub fatal: Vec<Finding>,
}

impl Revision<'_> {
    pub fn hear_event(&mut self, finding: Finding) {
        self.hear(finding, Until::Reboot);
    }

    /// Acts on the difference from the last report. So a part that an administrator has returned
    /// stays in service although its condition goes on.
    pub fn hear_conditions(&mut self, mut present: Vec<Finding>) {
        present.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));
        present.truncate(MAX_CONDITIONS);
        let is_among = |all: &[Finding], one: &Finding| {
            all.iter().any(|it| it.is_about_the_same(one) && it.verdict == one.verdict)
        };
        let before = std::mem::take(&mut self.health.conditions);
        // What has arisen comes first, so that a part which goes from one fault to another fails once.
        for finding in present.iter().filter(|finding| !is_among(&before, finding)) {
            self.hear(finding.clone(), Until::Cleared);
        }
        let goes_on = |cause: &Finding| {
            present.iter().any(|it| it.is_about_the_same(cause) && it.verdict.is_fault())
        };
        let is_clearing = |it: &Withheld| {
            it.until == Until::Cleared && it.remnant.is_none() && !goes_on(&it.finding)
        };
        let cleared = self.lift(Happening::Cleared, None, is_clearing);
        for gone in before {
            let mut told = present.iter().chain(cleared.iter().map(|it| &it.finding));
            if !told.any(|it| it.is_about_the_same(&gone)) {
                self.log(Happening::Passed, gone, None);
            }
        }
        for withheld in self.health.withheld.iter_mut().filter(|it| it.until == Until::Cleared) {
            if let Some(latest) = present.iter().find(|it| it.is_about_the_same(&withheld.finding))
            {
                withheld.finding.words.clone_from(&latest.words);
                withheld.finding.verdict = withheld.finding.verdict.min(latest.verdict);
            }
        }
        self.health.conditions = present;
    }

    fn hear(&mut self, finding: Finding, until: Until) {
        if !finding.verdict.is_fault() {
            return self.log(Happening::Noted, finding, None);
        }
        // Its job may have been left to finish on a GPU that an administrator withheld. A narrow
        // link only slows it.
        self.fatal.extend((finding.check != Check::PcieWidth).then(|| finding.clone()));
        let causes = Vec::from_iter(self.causes_of(&finding.part));
        let is_covered = causes.iter().any(|it| {
            let is_as_long = it.until >= until
                && (until > Until::Cleared || it.finding.is_about_the_same(&finding));
            is_as_long && it.by.is_none() && it.finding.verdict >= finding.verdict
        });
        if is_covered {
            return self.log(Happening::Noted, finding, None);
        }
        let is_failure = causes.is_empty() && counts_as_failure(&finding);
        // A condition that has grown graver is still one cause.
        self.health
            .withheld
            .retain(|it| it.until != until || !it.finding.is_about_the_same(&finding));
        if is_failure && self.count_failure(&finding.part) >= MAX_FAILURES {
            self.take_out(Happening::KeptOut, finding, Until::Returned, None);
        } else {
            self.take_out(Happening::Withheld, finding, until, None);
        }
    }

    /// Gives how often the part has failed of late, this time included.
    fn count_failure(&mut self, part: &Part) -> usize {
        let (failures, now) = (&mut self.health.failures, self.now);
        failures.retain(|failure| now.since(failure.at) < FAILURE_WINDOW);
        failures.push(PartFailure { part: part.clone(), at: now });
        failures.iter().filter(|failure| failure.part == *part).count()
    }

    /// A new incarnation has begun.
    pub fn rebooted(&mut self) {
        self.health.last_event = 0;
        self.lift(Happening::Rebooted, None, |it| it.until == Until::Reboot);
    }

    /// An administrator's second word on a part replaces the first.
    pub fn withhold(&mut self, finding: Finding, by: Uid) {
        self.health.withheld.retain(|it| it.by.is_none() || it.finding.part != finding.part);
        self.take_out(Happening::Withheld, finding, Until::Returned, Some(by));
    }

    pub fn withhold_remnant(&mut self, finding: Finding, remnant: Remnant) {
        self.take_out(Happening::Withheld, finding, Until::Cleared, None);
        if let Some(withheld) = self.health.withheld.last_mut() {
            withheld.remnant = Some(remnant);
        }
    }

    pub fn free_remnants(&mut self, is_gone: impl Fn(AttemptId) -> bool) {
        let is_over = |it: &Withheld| it.remnant.as_ref().is_some_and(|it| is_gone(it.attempt));
        self.lift(Happening::Cleared, None, is_over);
    }

    /// Returns the parts whatever their causes, and forgets their failures.
    pub fn give_back(&mut self, is_meant: impl Fn(&Part) -> bool, by: Uid) {
        self.lift(Happening::Returned, Some(by), |it| is_meant(&it.finding.part));
        self.health.failures.retain(|failure| !is_meant(&failure.part));
        if is_meant(&Part::Node) {
            // A GPU that drained its node stays out by itself.
            let draining = self.health.withheld.iter_mut().filter(|it| it.drains_node());
            let eased = Vec::from_iter(draining.map(|it| {
                it.finding.verdict = Verdict::Withhold;
                Finding { part: Part::Node, ..it.finding.clone() }
            }));
            eased.into_iter().for_each(|it| self.log(Happening::Returned, it, Some(by)));
        }
    }

    /// Follows each withheld GPU to its place in the machine, which was `before` until now. A
    /// configured node has fewer GPUs than before only because its administrator says so.
    pub fn follow_gpus(&mut self, before: &Machine, is_configured: bool) {
        let gpus = &self.machine.gpus;
        if gpus.iter().all(|gpu| gpu.uuid.is_none()) {
            return;
        }
        let position = |it: &Withheld| (0..).zip(gpus).find(|(_, gpu)| gpu.uuid == it.uuid);
        // A card that the driver cannot read keeps its place, but tells no UUID.
        let is_unread = |it: &Withheld| {
            let in_its_place = gpu_of(&it.finding.part).and_then(|at| gpus.get(at as usize));
            in_its_place.is_some_and(|gpu| gpu.uuid.is_none())
        };
        let is_gone = |it: &Withheld| it.uuid.is_some() && position(it).is_none() && !is_unread(it);
        if is_configured || (1..=gpus.len()).contains(&before.gpus.len()) {
            let replaced = self.lift(Happening::Replaced, None, is_gone);
            let was_replaced = |part: &Part| replaced.iter().any(|it| it.finding.part == *part);
            self.health.failures.retain(|failure| !was_replaced(&failure.part));
        }
        for it in self.health.withheld.iter_mut().filter(|it| it.uuid.is_some()) {
            if position(it).is_none() && is_unread(it) {
                continue;
            }
            match (position(it), &mut it.finding.part) {
                (Some((index, _)), Part::Gpu(at) | Part::NvLinks(at)) => *at = index,
                // No index names it now, and it must not come back unnoticed.
                (_, part) => {
                    it.finding.words = format!("{part} has gone: {}", it.finding.words).into();
                    (*part, it.uuid) = (Part::Node, None);
                }
            }
        }
    }

    fn causes_of<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = &'a Withheld> {
        self.health.withheld.iter().filter(move |it| it.finding.part == *part)
    }

    fn take_out(&mut self, happening: Happening, finding: Finding, until: Until, by: Option<Uid>) {
        let uuid = gpu_of(&finding.part).and_then(|index| uuid_of(self.machine, index)).cloned();
        self.log(happening, finding.clone(), by);
        let (since, remnant) = (self.now, None);
        self.health.withheld.push(Withheld { finding, until, since, by, uuid, remnant });
    }

    fn lift(
        &mut self,
        happening: Happening,
        by: Option<Uid>,
        is_over: impl Fn(&Withheld) -> bool,
    ) -> Vec<Withheld> {
        let lifted = Vec::from_iter(self.health.withheld.extract_if(.., |it| is_over(it)));
        lifted.iter().for_each(|it| self.log(happening, it.finding.clone(), by));
        lifted
    }

    fn log(&mut self, happening: Happening, finding: Finding, by: Option<Uid>) {
        let (node, at, jobs) = (self.node.into(), self.now, Vec::new());
        self.entries.push(HealthEntry { node, number: 0, at, happening, finding, by, jobs });
    }
}
