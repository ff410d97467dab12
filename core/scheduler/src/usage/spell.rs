//! A stretch of time in which a job runs, and who pays how much for it.

use skerry_model::{Accounts, AssociationId, Consumption, Job, Partition, Payer, Qos, Resource};
use skerry_model::{Timestamp, Tres};

pub struct Spell {
    /// The job's start, or its last resumption or change of size.
    pub from: Timestamp,
    /// None while it lasts.
    pub until: Option<Timestamp>,
    /// Its association, its QOS and its partition's QOS, as far as it has them.
    pub payers: Vec<Payer>,
    /// For each second.
    pub rate: Consumption,
}

/// The association that pays for the job if it runs in that partition.
pub fn association_of(accounts: &Accounts, job: &Job, partition: &str) -> Option<AssociationId> {
    let account = str::from_utf8(job.spec.account.as_bytes()).ok()?;
    Some(accounts.association_for(&job.owner.user, account, partition)?.id)
}

pub fn qos_of<'a>(accounts: &'a Accounts, job: &Job) -> Option<&'a Qos> {
    accounts.qos(str::from_utf8(job.spec.qos.as_bytes()).ok()?).map(AsRef::as_ref)
}

impl Spell {
    /// The job's latest one. None if nobody pays for it.
    pub fn of(job: &Job, accounts: &Accounts, partition: Option<&Partition>) -> Option<Self> {
        let (run, qos) = (job.run.as_deref()?, qos_of(accounts, job));
        let of_partition = partition.and_then(|it| accounts.qos(it.qos.as_ref()?));
        let association = association_of(accounts, job, &run.partition);
        let mut payers = Vec::from_iter(association.map(Payer::Association));
        payers.extend(qos.map(|qos| Payer::Qos(qos.id)));
        payers.extend(of_partition.map(|qos| Payer::Qos(qos.id)));
        payers.dedup();
        if payers.is_empty() {
            return None;
        }

        let mut rate = Consumption { wall: 1.0, resources: Vec::new() };
        let mut held = Tres::allocated(job);
        if let Some(billing) = run.billing {
            held.remove(&Resource::Billing);
            rate.add_one(&Resource::Billing, billing.value());
        }
        held.iter().for_each(|(resource, amount)| rate.add_one(resource, amount as f64));
        rate.scale(qos.map_or(1.0, |qos| qos.usage_factor.value()));
        Some(Self {
            from: run.suspension_changed.max(run.resized).unwrap_or(run.started),
            until: None,
            payers,
            rate,
        })
    }
}

/// The payer, and all who answer for it.
pub fn with_ancestors(accounts: &Accounts, payer: Payer) -> impl Iterator<Item = Payer> + '_ {
    let own = if let Payer::Association(id) = payer { Some(id) } else { None };
    let above = own.into_iter().flat_map(|id| accounts.lineage(id).skip(1));
    [payer].into_iter().chain(above.map(|it| Payer::Association(it.id)))
}
