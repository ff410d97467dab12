//! The ledger of what associations and QOS have used.
//!
//! Only spells of running that are over are stored, in the tallies of those who pay directly. The
//! open spells follow from the jobs' records, and the sums up the tree from the book. So a restart
//! loses no second and counts none twice, and a job costs as much as its association is deep.

mod meter;
mod spell;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skerry_config::ResetPeriod;
use skerry_model::{Accounts, AssociationId, Consumption, Job, JobId, JobState, Payer, QosFlag};
use skerry_model::{QosId, Tally, Timestamp, Tres};

use crate::{Change, Scheduler};
use meter::Decay;
pub use meter::Meters;
pub use spell::{Spell, association_of, qos_of, with_ancestors};

#[derive(Default)]
pub struct Ledger {
    /// The book by which the meters were made.
    accounts: Arc<Accounts>,
    decay: Decay,
    /// The QOS with `NoDecay`.
    lasting: BTreeSet<Payer>,
    /// Nothing from before the present reset period counts.
    period_start: Timestamp,
    period_end: Option<Timestamp>,
    tallies: BTreeMap<Payer, Tally>,
    unsaved: BTreeSet<Payer>,
    open: BTreeMap<JobId, Spell>,
    pub meters: Meters,
}

impl Ledger {
    pub fn new(tallies: Vec<Tally>) -> Self {
        Self { tallies: tallies.into_iter().map(|it| (it.payer, it)).collect(), ..Self::default() }
    }

    /// With all below the payer, and with running jobs so far.
    pub fn consumed(&self, payer: Payer, now: Timestamp) -> Consumption {
        self.meters.consumed(payer, now)
    }

    /// When the usage is next reset, if there is any.
    pub fn resets_at(&self) -> Option<Timestamp> {
        let is_used = || self.tallies.values().any(|it| it.at > self.period_start);
        self.period_end.filter(|_| !self.open.is_empty() || is_used())
    }

    pub fn take_changes(&mut self) -> impl Iterator<Item = Change> + '_ {
        std::mem::take(&mut self.unsaved).into_iter().map(|payer| match self.tallies.get(&payer) {
            Some(tally) => Change::Usage(tally.clone()),
            None => Change::UsageDropped(payer),
        })
    }

    fn decay_of(&self, payer: Payer) -> Decay {
        if self.lasting.contains(&payer) { Decay(None) } else { self.decay }
    }

    /// The moment, or the payer's last reset if that is later.
    fn counted_from(&self, payer: Payer, moment: Timestamp) -> Timestamp {
        let since = self.tallies.get(&payer).map_or(moment, |tally| tally.since);
        moment.max(since).max(self.period_start)
    }

    /// Adds `times` of `consumed` to the payer's stored tally.
    fn charge(&mut self, payer: Payer, consumed: &Consumption, times: f64, now: Timestamp) {
        let decay = self.decay_of(payer);
        let tally = self.tallies.entry(payer).or_insert_with(|| blank(payer, Timestamp(0)));
        tally.consumed.scale(decay.left(tally.at, now));
        tally.consumed.add(consumed, times);
        tally.at = tally.at.max(now);
        self.unsaved.insert(payer);
    }

    fn open(&mut self, job: JobId, spell: Spell, now: Timestamp) {
        for &payer in &spell.payers {
            let (from, decay) = (self.counted_from(payer, spell.from), self.decay_of(payer));
            for each in with_ancestors(&self.accounts, payer) {
                self.meters.of(each, decay).start(&spell.rate, from, now);
            }
        }
        self.open.insert(job, spell);
    }

    /// Sets the end of an open spell, or corrects it.
    fn halt(&mut self, job: JobId, until: Timestamp, now: Timestamp) {
        let Some(spell) = self.open.get_mut(&job) else { return };
        let before = spell.until.replace(until);
        let Some(spell) = self.open.get(&job).filter(|_| before != Some(until)) else { return };
        for &payer in &spell.payers {
            let (from, decay) = (self.counted_from(payer, spell.from), self.decay_of(payer));
            for each in with_ancestors(&self.accounts, payer) {
                let meter = self.meters.of(each, decay);
                before.inspect(|&before| meter.start(&spell.rate, before.max(from), now));
                meter.stop(&spell.rate, until.max(from), now);
            }
        }
    }

    /// Moves a spell that has been halted into the tallies.
    fn close(&mut self, job: JobId, now: Timestamp) {
        let Some(Spell { from, until, payers, rate }) = self.open.remove(&job) else { return };
        for payer in payers {
            let (from, decay) = (self.counted_from(payer, from), self.decay_of(payer));
            self.charge(payer, &rate, decay.seconds(from, until.unwrap_or(now), now), now);
        }
    }

    fn reset(&mut self, payer: Payer, at: Timestamp) {
        self.tallies.insert(payer, blank(payer, at));
        self.unsaved.insert(payer);
    }

    /// Goes by a new book. What a removed association has used stays with the nearest one above.
    fn take_up(&mut self, accounts: &Arc<Accounts>, now: Timestamp) {
        let old = std::mem::replace(&mut self.accounts, accounts.clone());
        let lasting = accounts.all_qos().filter(|qos| qos.has(QosFlag::NoDecay));
        self.lasting = lasting.map(|qos| Payer::Qos(qos.id)).collect();
        let known_qos = BTreeSet::from_iter(accounts.all_qos().map(|qos| qos.id));
        let exists = |payer: &Payer| match payer {
            Payer::Association(id) => accounts.association(*id).is_some(),
            Payer::Qos(id) => known_qos.contains(id),
        };
        let gone = Vec::from_iter(self.tallies.extract_if(.., |payer, _| !exists(payer)));
        for (payer, tally) in gone {
            self.unsaved.insert(payer);
            if let Some(heir) = with_ancestors(&old, payer).find(exists) {
                self.charge(heir, &tally.consumed, self.decay.left(tally.at, now), now);
            }
        }
    }

    /// Makes the meters anew, from the tallies alone.
    fn sum_up(&mut self, now: Timestamp) {
        (self.meters, self.open) = Default::default();
        for tally in self.tallies.values() {
            let decay = self.decay_of(tally.payer);
            for each in with_ancestors(&self.accounts, tally.payer) {
                self.meters.of(each, decay).add(&tally.consumed, tally.at, now);
            }
        }
    }
}

fn blank(payer: Payer, since: Timestamp) -> Tally {
    Tally { payer, since, at: since, consumed: Consumption::default() }
}

impl Scheduler {
    /// Sets the price of a job that has just been given its nodes.
    pub(crate) fn bill(&self, job: &mut Job) {
        let part = job.run.as_ref().and_then(|run| self.cluster.partition(&run.partition));
        let weighted = part.filter(|part| !part.partition.billing_weights.is_empty());
        let billing = weighted.and_then(|part| part.partition.bill(&Tres::allocated(job)));
        job.run.iter_mut().for_each(|run| run.billing = billing);
    }

    /// Keeps the ledger in step with a job that has a run. A completing job's spell stays open,
    /// since the time of its end may yet be corrected.
    pub(crate) fn follow_usage(&mut self, job: &Job) {
        let Some(run) = job.run.as_deref() else { return };
        let is_over = job.state == JobState::Suspended || job.state.is_finished();
        if !is_over && !self.usage.open.contains_key(&job.id) {
            let partition = self.cluster.partition(&run.partition).map(|part| &part.partition);
            if let Some(spell) = Spell::of(job, &self.usage.accounts, partition) {
                self.usage.open(job.id, spell, self.now);
            }
        }
        let suspended = run.suspension_changed.filter(|_| job.state == JobState::Suspended);
        if let Some(until) = job.ending.as_ref().map(|ending| ending.at).or(suspended) {
            self.usage.halt(job.id, until, self.now);
        }
        if is_over {
            self.usage.close(job.id, self.now);
        }
    }

    /// Charges a running job up to now, before it changes size.
    pub(crate) fn close_spell(&mut self, job: JobId) {
        self.usage.halt(job, self.now, self.now);
        self.usage.close(job, self.now);
    }

    /// Forgets what these have used so far, and all associations below them.
    pub fn reset_usage(&mut self, associations: &[AssociationId], qos: &[QosId]) {
        self.usage.take_up(&self.accounts, self.now);
        let below = associations.iter().flat_map(|id| self.accounts.subtree(*id));
        let payers = below.map(|(_, it)| Payer::Association(it.id));
        for payer in payers.chain(qos.iter().copied().map(Payer::Qos)) {
            self.usage.reset(payer, self.now);
        }
        self.reckon_usage();
    }

    /// Takes up the settings, at a start or a reconfiguration, before any job is adopted.
    pub(crate) fn configure_usage(&mut self) {
        let priority = &self.settings.priority;
        self.usage.decay = Decay(priority.half_life);
        if priority.reset_period == ResetPeriod::Now {
            let payers = Vec::from_iter(self.usage.tallies.keys().copied());
            payers.into_iter().for_each(|payer| self.usage.reset(payer, self.now));
            self.usage.period_start = self.now;
        }
        self.begin_usage_period();
    }

    pub(crate) fn reset_usage_if_due(&mut self) {
        if self.usage.period_end.is_some_and(|end| end <= self.now) {
            self.begin_usage_period();
        }
    }

    fn begin_usage_period(&mut self) {
        let (start, end) = self.settings.priority.period_around(self.now).unzip();
        self.usage.period_end = end;
        if let Some(start) = start {
            self.usage.period_start = start;
            let is_old = |it: &&Tally| it.at < start && it.consumed != Consumption::default();
            let old = Vec::from_iter(self.usage.tallies.values().filter(is_old).map(|it| it.payer));
            old.into_iter().for_each(|payer| self.usage.reset(payer, start));
        }
        self.reckon_usage();
    }

    /// Works out all that is derived, after a change to the book or a reset.
    pub(crate) fn reckon_usage(&mut self) {
        self.usage.take_up(&self.accounts, self.now);
        self.usage.sum_up(self.now);
        let started = self.jobs.by_deadline.iter().filter_map(|(_, id)| self.jobs.get(*id));
        Vec::from_iter(started.cloned()).iter().for_each(|job| self.follow_usage(job));
        self.queue.outdate_priorities();
    }
}
