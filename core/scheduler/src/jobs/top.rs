//! `scontrol top`: reordering one user's waiting jobs by their nice values.
//!
//! The named jobs take the highest priorities that the user's like jobs have, and the others pay
//! for what those gain. So the user gets no further ahead of anybody else.

use std::collections::BTreeSet;
use std::sync::Arc;

use skerry_model::{Job, JobId, JobRef, JobRefusal, JobState, Refusal, RefusalCode};

use super::control::Request;
use crate::Scheduler;

fn check_can_move(job: &Job) -> Result<(), Refusal> {
    let (code, why) = match job.state {
        JobState::Pending if job.hold.is_some() => (RefusalCode::Held, "is held"),
        JobState::Pending if job.fixed_priority.is_some() => {
            (RefusalCode::Disabled, "has a priority that an administrator has fixed")
        }
        JobState::Pending if job.spec.partitions.len() > 1 => {
            (RefusalCode::Disabled, "waits in several partitions")
        }
        JobState::Pending => return Ok(()),
        _ => (RefusalCode::NotPending, "has started"),
    };
    Err(code.because(format!("job {} {why}", job.id)))
}

fn kin(job: &Job) -> impl PartialEq + '_ {
    (job.owner.uid, &job.spec.partitions, &job.spec.account, &job.spec.qos)
}

/// The new priorities of jobs, of which the first `moved` go to the top in their order.
fn reordered(priorities: &[i64], moved: usize) -> Vec<i64> {
    let mut best = priorities.to_vec();
    best.sort_unstable_by(|a, b| b.cmp(a));
    let (mut new, mut last) = (Vec::new(), i64::MAX);
    for &priority in best.iter().take(moved) {
        last = priority.min(last - 1).max(1);
        new.push(last);
    }
    let mut owed = new.iter().zip(priorities).map(|(new, old)| new - old).sum::<i64>().max(0);
    let others = priorities.get(moved..).unwrap_or_default();
    for (&old, left) in others.iter().zip((1..=others.len() as i64).rev()) {
        let priority = (old - owed / left).min(last - 1).max(1);
        owed = (owed - (old - priority)).max(0);
        new.push(priority);
    }
    new
}

impl Scheduler {
    /// Those that have started or are held are passed over, unless that leaves none.
    pub(super) fn move_to_top(
        &mut self,
        request: Request<'_>,
        references: &[JobRef],
    ) -> Result<(), JobRefusal> {
        let (mut jobs, mut seen) = (Vec::<Arc<Job>>::new(), BTreeSet::<JobId>::new());
        let mut passed_over = None;
        for reference in references {
            let movable = self.movable(request, reference, jobs.first().map(AsRef::as_ref));
            let movable = movable.map_err(|refusal| JobRefusal { job: reference.clone(), refusal });
            match movable {
                Ok(movable) => jobs.extend(movable.into_iter().filter(|job| seen.insert(job.id))),
                Err(it)
                    if matches!(it.refusal.code, RefusalCode::NotPending | RefusalCode::Held) =>
                {
                    passed_over = Some(it);
                }
                Err(refused) => return Err(refused),
            }
        }
        let (Some(first), moved) = (jobs.first().cloned(), jobs.len()) else {
            return passed_over.map_or(Ok(()), Err);
        };
        let all = self.jobs.entries.values().map(|entry| &entry.job);
        let like = all.filter(|job| kin(job) == kin(&first) && !seen.contains(&job.id));
        jobs.extend(like.filter(|job| check_can_move(job).is_ok()).cloned());

        self.refresh_priorities();
        let old = Vec::from_iter(jobs.iter().map(|job| i64::from(self.priorities.highest(job))));
        for ((job, old), new) in jobs.iter().zip(&old).zip(reordered(&old, moved)) {
            let nice = i32::try_from(i64::from(job.spec.nice) + old - new);
            if let Some(nice) = nice.ok().filter(|&nice| nice != job.spec.nice) {
                self.edit(job.id, |job| Arc::make_mut(&mut job.spec).nice = nice);
            }
        }
        Ok(())
    }

    /// The waiting records that the reference names.
    fn movable(
        &self,
        request: Request<'_>,
        reference: &JobRef,
        first: Option<&Job>,
    ) -> Result<Vec<Arc<Job>>, Refusal> {
        if !request.caller.is_admin && !self.settings.policy.user_top {
            let cause = "users may do this only under SchedulerParameters=enable_user_top";
            return Err(RefusalCode::AccessDenied.because(cause));
        }
        let mut jobs = self.jobs.members(reference);
        let unknown = || RefusalCode::InvalidJobId.because(format!("there is no job {reference}"));
        let example = jobs.first().cloned().ok_or_else(unknown)?;
        request.check_permission(&example)?;
        jobs.retain(|job| check_can_move(job).is_ok());
        let Some(one) = jobs.first() else { return check_can_move(&example).map(|()| Vec::new()) };
        if jobs.iter().any(|job| kin(job) != kin(first.unwrap_or(one))) {
            let cause = "the jobs must have one user, partition, account and QOS";
            return Err(RefusalCode::Disabled.because(cause));
        }
        Ok(jobs)
    }
}

#[cfg(test)]
mod tests {
    use super::reordered;

    #[test]
    fn the_named_jobs_come_first_and_the_sum_never_grows() {
        assert_eq!(reordered(&[100, 100, 100], 1), [100, 99, 99]);
        assert_eq!(reordered(&[99, 99, 99, 100], 2), [100, 99, 98, 98]);
        assert_eq!(reordered(&[10, 100, 90], 1), [100, 55, 45]);
    }
}
