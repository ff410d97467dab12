//! `scontrol update job`: a change is made whole, or not at all.

use std::sync::Arc;

use skerry_model::{Caller, Hold, Job, JobSpec, JobState, JobUpdate, Order, Refusal, RefusalCode};
use skerry_model::{TimeChange, TimeLimit, Timestamp};

use super::accept::{check_form, check_length};
use super::actions::hold_by;
use super::control::Request;
use super::fields::{change_labels, change_request, changes_request, set};
use crate::Scheduler;
use crate::cluster::assign;

/// The time limit under which a running job ends at `end`, or within a minute after it.
fn limit_until(job: &Job, end: Timestamp, now: Timestamp) -> Result<TimeChange, Refusal> {
    if !job.state.is_active() {
        return Err(RefusalCode::NotRunning.because("only a job that runs has an end to move"));
    }
    let seconds = (job.elapsed(now) + end.since(now)).as_secs();
    match u32::try_from(seconds.div_ceil(60).max(1)) {
        Ok(minutes) if end > now && minutes <= TimeLimit::MAX_MINUTES => {
            Ok(TimeChange::Set(TimeLimit::Minutes(minutes)))
        }
        _ => Err(RefusalCode::InvalidTime.because("the end lies in the past, or too far ahead")),
    }
}

fn change_reserved_fields(
    job: &mut Job,
    update: &JobUpdate,
    caller: Caller,
) -> Result<(), Refusal> {
    let reserved = [
        ("move a deadline", update.deadline.is_some()),
        ("set AdminComment", update.admin_comment.is_some()),
        ("set SiteFactor", update.site_factor.is_some()),
        ("set OverSubscribe", update.sharing.is_some()),
    ];
    if let Some((what, _)) = reserved.iter().find(|(_, is_set)| *is_set && !caller.is_admin) {
        return Err(RefusalCode::AccessDenied.because(format!("only an administrator can {what}")));
    }
    assign(&mut job.admin_comment, &update.admin_comment);
    assign(&mut job.site_factor, &update.site_factor);
    check_length("AdminComment", job.admin_comment.len(), skerry_model::limits::MAX_NAME_BYTES)
}

pub(crate) fn changed_limit(
    current: TimeLimit,
    change: TimeChange,
    most: TimeLimit,
) -> Result<TimeLimit, Refusal> {
    let limit = match (change, current) {
        (TimeChange::Set(limit), _) => limit,
        (TimeChange::Add(more), TimeLimit::Minutes(minutes)) => {
            match minutes.checked_add_signed(more) {
                Some(minutes) if minutes > 0 => TimeLimit::Minutes(minutes),
                _ => {
                    return Err(RefusalCode::InvalidTimeLimit
                        .because(format!("its limit is only {current}")));
                }
            }
        }
        (TimeChange::Add(_), TimeLimit::Unlimited) => {
            return Err(
                RefusalCode::InvalidTimeLimit.because("the job has no time limit to add to")
            );
        }
    };
    if limit > current.max(most) {
        let cause = "only an administrator can raise a limit once the job runs, or over the partition's MaxTime";
        return Err(RefusalCode::AccessDenied.because(cause));
    }
    Ok(limit)
}

/// What an update would make of a request whose time limit is `limit`. Nothing is checked.
pub fn amended(spec: &JobSpec, limit: TimeLimit, update: &JobUpdate) -> JobSpec {
    let mut spec = spec.clone();
    change_request(&mut spec, update);
    change_labels(&mut spec, update);
    let changed = |change| changed_limit(limit, change, TimeLimit::Unlimited).ok();
    set(&mut spec.time_limit, &update.time_limit.and_then(changed));
    spec
}

fn change_priority(job: &mut Job, update: &JobUpdate, caller: Caller) -> Result<(), Refusal> {
    let raises =
        update.nice.is_some_and(|nice| nice < job.spec.nice.min(0)) || update.priority > Some(0);
    if raises && !caller.is_admin {
        return Err(
            RefusalCode::AccessDenied.because("only an administrator can raise a job's priority")
        );
    }
    match update.priority {
        Some(0) => job.hold = hold_by(caller, job, Some(Hold::Admin)),
        Some(priority) => (job.hold, job.fixed_priority) = (None, Some(priority)),
        None => {}
    }
    Ok(())
}

impl Scheduler {
    pub(super) fn update(
        &mut self,
        request: Request<'_>,
        current: &Job,
        update: &JobUpdate,
    ) -> Result<(), Refusal> {
        let (mut update, mut kept_nodes) = (update.clone(), None);
        if let Some(end) = update.end_time {
            update.time_limit = Some(limit_until(current, end, self.now)?);
        }
        if current.state.is_active() {
            kept_nodes = self.kept_nodes(request.caller, current, &update)?;
            (update.nodes, update.required_nodes) = (None, None);
        }
        let update = &update;
        let mut job = self.revised(request, current, update)?;
        if update.time_limit.is_some() || changes_request(&current.spec, update) {
            self.forgo_promise(&mut job);
        }
        self.take(job.id);
        self.to_review.extend(self.jobs.affected_by(current));
        if let Some(kept) = kept_nodes {
            self.shrink(&mut job, &kept);
        }
        if update.time_limit.is_some() && job.state.is_active() {
            self.queue.replan();
            self.order_all(
                &job,
                &Order::SetClock { attempt: job.attempt(), clock: self.clock_of(&job) },
            );
        }
        self.put(job);
        Ok(())
    }

    /// The job as it would be after the update, if that is allowed. Nothing is changed yet.
    pub(super) fn revised(
        &mut self,
        request: Request<'_>,
        current: &Job,
        update: &JobUpdate,
    ) -> Result<Job, Refusal> {
        let (mut job, mut spec) = (current.clone(), JobSpec::clone(&current.spec));
        change_request(&mut spec, update);
        let request_changes =
            spec != *current.spec || update.partitions.is_some() || update.cpus.is_some();
        if (request_changes || update.dependencies.is_some()) && job.state != JobState::Pending {
            return Err(RefusalCode::NotPending.because(format!("job {} is {}", job.id, job.state)));
        }
        if update.deadline.is_some_and(|deadline| deadline < self.now) {
            return Err(RefusalCode::InvalidTime.because("the deadline lies in the past"));
        }
        change_reserved_fields(&mut job, update, request.caller)?;
        let least = update.cpus.and_then(|_| crate::least_totals(&spec.resources));
        if update.cpus.zip(least).is_some_and(|(cpus, least)| least.tasks > cpus.max) {
            let cause = "the job has more tasks than that: lower NumTasks too";
            return Err(RefusalCode::BadTaskCount.because(cause));
        }
        // It becomes eligible anew as it is filed.
        job.eligible.take_if(|_| update.reset_age && job.state == JobState::Pending);
        change_priority(&mut job, update, request.caller)?;
        change_labels(&mut spec, update);
        if let Some(change) = update.time_limit {
            let partition = job.partitions().first().map_or("", String::as_str);
            let limit = spec.time_limit.unwrap_or_else(|| self.time_limit_in(&job, partition));
            let most = match self.cluster.partition(partition) {
                _ if request.caller.is_admin => TimeLimit::Unlimited,
                Some(part) if job.state == JobState::Pending => {
                    self.terms(&job, partition).max_time(&part.partition)
                }
                _ => limit,
            };
            let (before, limit) = (limit, changed_limit(limit, change, most)?);
            spec.waivers.time = request.caller.is_admin || spec.waivers.time && limit <= before;
            (spec.time_limit, spec.time_min) =
                (Some(limit), spec.time_min.map(|least| least.min(limit)));
        }
        if let Some(throttle) = update.array_throttle {
            let no_array =
                || RefusalCode::InvalidArray.because(format!("job {} is no array", current.id));
            job.array.as_deref_mut().ok_or_else(no_array)?.throttle =
                Some(throttle).filter(|&most| most > 0);
        }
        check_form(&spec)?;
        if request_changes {
            self.recheck_request(&current.owner.user, &mut spec, request, update)?;
            self.check_reservation(&spec, &job.owner, request.caller, request.groups)?;
        }
        if let Some(dependencies) = &update.dependencies {
            job.dependencies = self.resolve_dependencies(dependencies.clone())?;
            if job.dependencies.items.iter().any(|item| item.job == job.id && item.task.is_none()) {
                return Err(RefusalCode::Dependency.because("a job cannot wait for itself"));
            }
            if self.is_circular(&job, &job.dependencies) {
                return Err(RefusalCode::CircularDependency
                    .because(format!("job {} would wait for itself", job.id)));
            }
        }

        job.spec = Arc::new(spec);
        if request_changes {
            let counted = self.check_submit_limits(std::slice::from_ref(&job), Some(current));
            counted.map_err(|refusal| refusal.with_detail(""))?;
        }
        // A slip of the finger must not end the job.
        if job.state == JobState::Pending && self.too_late_at(&job).is_some_and(|at| at <= self.now)
        {
            let cause = "it could then no longer end by its deadline";
            return Err(RefusalCode::InvalidTimeLimit.because(cause));
        }
        Ok(job)
    }

    fn recheck_request(
        &mut self,
        user: &str,
        spec: &mut JobSpec,
        request: Request<'_>,
        update: &JobUpdate,
    ) -> Result<(), Refusal> {
        if update.partitions.is_some() {
            let chosen = self.choose_partitions(spec, request.caller, request.groups);
            chosen.map_err(|refusal| refusal.with_detail(""))?;
        }
        let moves = update.partitions.is_some() || update.account.is_some() || update.qos.is_some();
        if moves || update.reservation.is_some() {
            self.change_account(user, spec, update, request.caller)?;
        }
        match self.complete_request(user, spec) {
            // As in Slurm, a job that grows past a limit under which it was accepted only waits.
            Err(refusal) if refusal.code == RefusalCode::AccountingPolicy && !moves => Ok(()),
            checked => checked.map(drop).map_err(|refusal| refusal.with_detail("")),
        }
    }
}
