//! What the account book says to a new job, and to a changed one.

use skerry_model::{Caller, JobUpdate, Text};
use skerry_model::{Job, JobSpec, NORMAL_QOS, Partition, QosFlag, Reason, Refusal, RefusalCode};

use super::judge::Judge;
use super::rules::Measure;
use super::tally::{Stake, Tally};
use super::{Breach, Terms};
use crate::Scheduler;
use crate::placement::Demand;

fn lower_case(name: &Text) -> Text {
    str::from_utf8(name.as_bytes()).map_or_else(|_| name.clone(), |it| it.to_lowercase().into())
}

impl Terms {
    /// Why the job may not run here at all.
    pub fn objection(&self, spec: &JobSpec) -> Option<&(Reason, String)> {
        self.objections
            .iter()
            .find(|(reason, _)| *reason != Reason::InvalidQos || !spec.waivers.qos)
    }
}

impl Scheduler {
    /// Fills in the account and the QOS, and keeps those of the job's partitions in which the user
    /// may use the two.
    pub(crate) fn choose_account(&self, user: &str, spec: &mut JobSpec) -> Result<(), Refusal> {
        self.fill_in_names(&user.to_lowercase(), spec);
        let (mut valid, mut refusals) = (Vec::new(), Vec::new());
        for name in &spec.partitions {
            let terms = self.jobs.limits.terms(user, spec, name);
            match terms.objection(spec) {
                Some((Reason::InvalidAccount, cause)) => {
                    refusals.push(RefusalCode::InvalidAccount.because(cause))
                }
                Some((Reason::InvalidQos, cause)) => {
                    refusals.push(RefusalCode::InvalidQos.because(cause))
                }
                _ if terms.has(QosFlag::RequiresReservation) && spec.reservation.is_empty() => {
                    let cause = format!("QOS {} is only for jobs in a reservation", spec.qos);
                    refusals.push(RefusalCode::InvalidQos.because(cause))
                }
                _ => valid.push(name.clone()),
            }
        }
        if let Some(refusal) = refusals.into_iter().next().filter(|_| valid.is_empty()) {
            return Err(refusal);
        }
        // A long queue would carry the spare room about.
        valid.shrink_to_fit();
        spec.partitions = valid;
        Ok(())
    }

    /// After an update has named an account, a QOS, partitions or a reservation.
    pub(crate) fn change_account(
        &self,
        user: &str,
        spec: &mut JobSpec,
        update: &JobUpdate,
        caller: Caller,
    ) -> Result<(), Refusal> {
        let enforce = self.settings.policy.enforce;
        if enforce.associations && spec.account.is_empty() && update.account.is_some() {
            return Err(RefusalCode::InvalidAccount.because("a job must have an account"));
        }
        if update.qos.is_some() {
            if enforce.qos && self.accounts.qos(&lower_case(&spec.qos).to_string()).is_none() {
                return Err(
                    RefusalCode::InvalidQos.because(format!("there is no QOS {:?}", spec.qos))
                );
            }
            spec.waivers.qos = caller.is_admin;
        } else if update.account.is_some() {
            spec.waivers.qos &= caller.is_admin;
        }
        self.choose_account(user, spec)
    }

    fn fill_in_names(&self, user: &str, spec: &mut JobSpec) {
        let book = &self.accounts;
        spec.account = lower_case(&spec.account);
        // Every book has root, who on a site without accounting is to see what other users see.
        let policy = &self.settings.policy;
        if book.revision() == 0 && !policy.names_accounting && !policy.enforce.associations {
            return;
        }
        spec.qos = lower_case(&spec.qos);
        if let Some(user) = book.user(user).filter(|_| spec.account.is_empty()) {
            spec.account = user.default_account.as_str().into();
        }
        if !spec.qos.is_empty() {
            return;
        }
        let account = spec.account.to_string();
        let mut partitions = spec.partitions.iter();
        let Some(own) = partitions.find_map(|name| book.association_for(user, &account, name))
        else {
            if self.settings.policy.names_accounting {
                spec.qos = NORMAL_QOS.into();
            }
            return;
        };
        let effective = book.effective(own.id);
        let only = effective.qos.first().filter(|_| effective.qos.len() == 1);
        spec.qos =
            effective.default_qos.as_ref().or(only).map_or(NORMAL_QOS, String::as_str).into();
    }

    /// A limit that the job would be over even if nothing else ran.
    pub(crate) fn limit_at_submission(
        &self,
        spec: &JobSpec,
        terms: &Terms,
        partition: &Partition,
        demand: &Demand,
    ) -> Option<Breach> {
        terms.caps.first()?;
        let limit = spec.time_limit.unwrap_or_else(|| terms.implied_time_limit(partition));
        let limit = limit.min(terms.max_time(partition));
        let ask = self.jobs.limits.least_ask(&self.cluster, spec, &partition.name, demand, limit);
        let is_safe = terms.denies || self.settings.policy.enforce.safe;
        let judge = Judge { tally: &Tally::default(), spent: &|_, _| 0.0, now: self.now, is_safe };
        judge.breaches(terms, &ask).find(|breach| breach.cap.measure != Measure::Running)
    }

    /// Refuses jobs that would be too many for a limit on those submitted. `replaced` is the record
    /// that an update changes: where that is counted already, nothing is added.
    pub(crate) fn check_submit_limits(
        &self,
        jobs: &[Job],
        replaced: Option<&Job>,
    ) -> Result<(), Refusal> {
        let limits = &self.jobs.limits;
        if limits.basis.is_none() {
            return Ok(());
        }
        let counted = replaced.map(|job| limits.all_terms(job)).unwrap_or_default();
        let mut added = Tally::default();
        for job in jobs {
            let all_terms = limits.all_terms(job);
            let caps = all_terms.iter().flat_map(|terms| &terms.caps);
            let mut caps = caps.filter(|cap| cap.measure == Measure::Submitted).peekable();
            if caps.peek().is_some() || jobs.len() > 1 {
                let all_terms = Vec::from_iter(all_terms.iter().map(|terms| &**terms));
                added.change(&all_terms, &Stake::of(job), true);
            }
            for cap in caps.filter(|cap| !counted.iter().any(|it| it.caps.contains(cap))) {
                let submitted =
                    |tally: &Tally| tally.of(&cap.holder).map_or(0, |held| held.submitted);
                let is_counted = counted.iter().any(|it| it.holders.contains_key(&cap.holder));
                let own = replaced.filter(|_| is_counted).map_or(0, |it| Stake::of(it).submitted);
                let used = submitted(&limits.tally).saturating_sub(own.into());
                let breach =
                    Breach { cap: cap.clone(), used, asked: submitted(&added), kept_for: None };
                if breach.used + breach.asked > cap.value {
                    return Err(breach.refusal());
                }
            }
        }
        Ok(())
    }
}
