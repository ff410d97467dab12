//! Finding the jobs and array tasks that a command means, and whether its caller may act on them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use skerry_model::limits::MAX_INDEX_RUNS;
use skerry_model::{Caller, IndexSet, Job, JobAction, JobFilter, JobId, JobRef, JobRefusal};
use skerry_model::{JobState, Refusal, RefusalCode, Signal, TaskSet};

use super::actions::hold_by;
use crate::{Change, Scheduler};

/// How many array tasks one command may give records of their own, or bring back from the history.
const MAX_TASKS_AT_ONCE: u32 = 10_000;
pub const SIGKILL: Signal = Signal(9);

/// One command's action, and who asks for it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub caller: Caller,
    /// The accounts of which the caller is a coordinator.
    coordinated: &'a BTreeSet<String>,
    pub groups: &'a [String],
    pub action: &'a JobAction,
    /// How many more tasks the command may split off or bring back.
    budget: &'a Cell<u32>,
}

impl Request<'_> {
    fn spend(&self, tasks: usize) -> Result<(), Refusal> {
        let left = u32::try_from(tasks).ok().and_then(|tasks| self.budget.get().checked_sub(tasks));
        let cause =
            || format!("one command can single out at most {MAX_TASKS_AT_ONCE} array tasks");
        left.map(|left| self.budget.set(left))
            .ok_or_else(|| RefusalCode::InvalidArray.because(cause()))
    }

    fn oversees(&self, job: &Job) -> bool {
        self.caller.is_admin || job.is_charged_to_any(self.coordinated)
    }

    /// The codes differ by action as Slurm's do.
    pub(super) fn check_permission(&self, job: &Job) -> Result<(), Refusal> {
        let owner = format!("job {} belongs to another user", job.id);
        match self.action {
            _ if self.oversees(job) => Ok(()),
            JobAction::Suspend | JobAction::Resume => Err(RefusalCode::AccessDenied
                .because("only an operator or a coordinator can suspend or resume a job")),
            _ if self.caller.uid == job.owner.uid => Ok(()),
            JobAction::Hold { .. }
            | JobAction::Release
            | JobAction::Update(_)
            | JobAction::Notify(_)
            | JobAction::LimitSteps(_) => Err(RefusalCode::InvalidUser.because(owner)),
            _ => Err(RefusalCode::AccessDenied.because(owner)),
        }
    }
}

pub fn wrong_state(job: &Job, otherwise: RefusalCode) -> Refusal {
    let code = match job.state {
        JobState::Pending => RefusalCode::Pending,
        state if state.is_active() => otherwise,
        _ => RefusalCode::AlreadyFinished,
    };
    code.because(format!("job {} is {}", job.id, job.state))
}

impl Scheduler {
    /// Acts on every job that the filter picks, and gives the named ones on which that failed.
    pub fn control(
        &mut self,
        caller: Caller,
        filter: &JobFilter,
        action: &JobAction,
        groups: &[String],
    ) -> Vec<JobRefusal> {
        self.control_as(caller, &BTreeSet::new(), filter, action, groups)
    }

    /// The same for the coordinator of those accounts, who may also act on their jobs.
    pub fn control_as(
        &mut self,
        caller: Caller,
        coordinated: &BTreeSet<String>,
        filter: &JobFilter,
        action: &JobAction,
        groups: &[String],
    ) -> Vec<JobRefusal> {
        let budget = &Cell::new(MAX_TASKS_AT_ONCE);
        let request = Request { caller, coordinated, groups, action, budget };
        if *action == JobAction::Top {
            return Vec::from_iter(self.move_to_top(request, &filter.jobs).err());
        }
        if filter.jobs.is_empty() {
            let jobs = self.jobs.entries.values().map(|entry| &entry.job);
            let picked = jobs.filter(|job| {
                filter.admits(job) && (request.oversees(job) || job.owner.uid == caller.uid)
            });
            let picked: Vec<JobId> = picked.map(|job| job.id).collect();
            let refusal_of = |id: JobId| {
                let refusal = self.act_on(request, id, None).err()?;
                (refusal.code == RefusalCode::AccessDenied)
                    .then(|| JobRefusal { job: id.into(), refusal })
            };
            return picked.into_iter().filter_map(refusal_of).collect();
        }
        let refusals_of = |job: &JobRef| {
            let refused = |refusal| vec![JobRefusal { job: job.clone(), refusal }];
            self.act_on_reference(request, job, filter).unwrap_or_else(refused)
        };
        filter.jobs.iter().flat_map(refusals_of).collect()
    }

    /// The job as it would be if its owner made the update.
    pub(crate) fn revised_by_owner(
        &mut self,
        job: &Job,
        update: &skerry_model::JobUpdate,
        groups: &[String],
    ) -> Result<Job, Refusal> {
        let caller = Caller { uid: job.owner.uid, is_admin: false };
        let action = &JobAction::Update(Box::new(update.clone()));
        let (coordinated, budget) = (&BTreeSet::new(), &Cell::new(0));
        self.revised(Request { caller, coordinated, groups, action, budget }, job, update)
    }

    /// An array's tasks are in different states. Gives those that the action did not suit, unless it
    /// suited none.
    fn act_on_reference(
        &mut self,
        request: Request<'_>,
        reference: &JobRef,
        filter: &JobFilter,
    ) -> Result<Vec<JobRefusal>, Refusal> {
        let mut live = self.jobs.members(reference);
        // A heterogeneous job's first component takes the others along.
        let is_passed_on = matches!(request.action, JobAction::Cancel | JobAction::Requeue { .. });
        if is_passed_on
            && live.first().is_some_and(|first| {
                first.component.is_some() && !first.is_follower() && filter.admits(first)
            })
        {
            live.truncate(1);
        }
        let finished = match request.action {
            JobAction::Requeue { .. } => {
                self.finished.members(reference, MAX_TASKS_AT_ONCE as usize + 1)
            }
            _ if live.is_empty() => Vec::from_iter(
                self.finished
                    .job(reference.id)
                    .filter(|_| reference.offset.is_none())
                    .or_else(|| self.finished.members(reference, 1).pop()),
            ),
            _ => Vec::new(),
        };
        if live.is_empty() && finished.is_empty() {
            return Err(RefusalCode::InvalidJobId.because(format!("there is no job {reference}")));
        }
        if matches!(request.action, JobAction::Requeue { .. }) {
            request.spend(finished.len())?;
        }
        let (mut has_suited, mut refused) = (false, Vec::<(Refusal, Vec<_>)>::new());
        for job in live.into_iter().chain(finished).filter(|job| filter.admits(job)) {
            let outcome = if job.state.is_finished() {
                self.act_on_finished(request, job.clone(), reference.tasks.as_ref())
            } else {
                self.act_on(request, job.id, reference.tasks.as_ref())
            };
            let Err(refusal) = outcome else {
                has_suited = true;
                continue;
            };
            let tasks =
                job.array.as_ref().map(|array| array.task_set().indices()).unwrap_or_default();
            match refused.iter_mut().find(|(earlier, _)| earlier.code == refusal.code) {
                Some((_, ranges)) => ranges.extend(tasks.ranges()),
                None => refused.push((refusal, tasks.ranges().collect())),
            }
        }
        if !has_suited {
            return refused.into_iter().next().map_or(Ok(Vec::new()), |(refusal, _)| Err(refusal));
        }
        // Signals are for whichever tasks run, and a task that is just ending needs nothing more.
        let is_signal = matches!(request.action, JobAction::Signal { .. });
        refused.retain(|(refusal, _)| !is_signal && refusal.code != RefusalCode::AlreadyFinished);
        let of_tasks = |(refusal, ranges)| {
            let tasks = IndexSet::from_ranges(ranges);
            let tasks =
                reference.tasks.as_ref().map_or(tasks.clone(), |named| named.intersection(&tasks));
            let is_listable = !tasks.is_empty() && tasks.ranges().count() <= MAX_INDEX_RUNS;
            JobRefusal {
                job: JobRef { tasks: is_listable.then_some(tasks), ..reference.clone() },
                refusal,
            }
        };
        Ok(refused.into_iter().map(of_tasks).collect())
    }

    fn act_on_finished(
        &mut self,
        request: Request<'_>,
        job: Arc<Job>,
        tasks: Option<&IndexSet>,
    ) -> Result<(), Refusal> {
        let JobAction::Requeue { hold } = request.action else {
            return Err(wrong_state(&job, RefusalCode::AlreadyFinished));
        };
        request.check_permission(&job)?;
        self.check_requeue(request, &job)?;
        let unstarted = job.array.as_ref().and_then(|array| array.waiting());
        if unstarted.zip(tasks).is_some_and(|(all, named)| !all.without(named).is_empty()) {
            let cause = "tasks that were cancelled together before they started can only be requeued together";
            return Err(RefusalCode::InvalidArray.because(cause));
        }
        self.check_room_for(unstarted.map_or(1, TaskSet::len))?;
        self.finished.revive(&job);
        self.changes.push(Change::Revived(job.clone()));
        self.to_review.extend(self.jobs.affected_by(&job));
        self.queue_again(Arc::new(Job {
            hold: hold_by(request.caller, &job, *hold),
            ..Job::clone(&job)
        }));
        Ok(())
    }

    /// `tasks` narrows the action to a part of an array's waiting record.
    fn act_on(
        &mut self,
        request: Request<'_>,
        id: JobId,
        tasks: Option<&IndexSet>,
    ) -> Result<(), Refusal> {
        let Some(job) = self.jobs.get(id).cloned() else { return Ok(()) };
        request.check_permission(&job)?;
        let waiting = job.array.as_ref().and_then(|array| array.waiting());
        let Some((waiting, tasks)) =
            waiting.zip(tasks).filter(|(waiting, tasks)| !waiting.without(tasks).is_empty())
        else {
            return self.apply(request, &job);
        };
        match request.action {
            JobAction::Cancel | JobAction::Signal { signal: SIGKILL, .. } => {
                self.drop_tasks(id, tasks)
            }
            JobAction::Hold { .. } | JobAction::Release | JobAction::Update(_) => {
                let picked = waiting.within(tasks);
                request.spend(picked.len() as usize)?;
                for task in picked.iter() {
                    let Some(single) = self.take(id).map(|record| self.split_task(record, task))
                    else {
                        break;
                    };
                    self.put(single.clone());
                    self.apply(request, &single)?;
                }
            }
            _ => return Err(wrong_state(&job, RefusalCode::Pending)),
        }
        Ok(())
    }
}
