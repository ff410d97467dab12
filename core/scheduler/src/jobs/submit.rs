//! New jobs.

use std::sync::Arc;

use skerry_model::{ArrayMember, ArrayRequest, ArrayShape, ArrayTasks, Caller, Estimate, Hold};
use skerry_model::{Job, JobKind, JobSpec, JobState, Owner, Refusal, RefusalCode};

use super::accept::{check_access, check_form};
use super::script_node::check_script_features;
use crate::{Accepted, Scheduler, Submission};

const MAX_SHARED_OWNERS: usize = 65_536;
const PRIORITY_IGNORED: &str = "--priority is ignored: only an operator can set a job's priority";

impl Scheduler {
    pub fn submit(&mut self, submission: Submission) -> Result<Accepted, Refusal> {
        let submission = self.choose_among_alternatives(submission)?;
        let (jobs, warnings) = self.draft_all(submission)?;
        let first = self.next_job_id;
        // The first goes last: it may end at once, for a hopeless dependency, and take the rest along.
        for job in jobs.into_iter().rev() {
            self.new_job_id();
            self.counts.count_submission(&job);
            self.put(job);
        }
        Ok(Accepted { job: first, warnings })
    }

    /// When and where the job would start, behind the jobs that would be ahead of it.
    pub fn estimate(&mut self, submission: Submission) -> Result<Estimate, Refusal> {
        // Starting an array's task takes an id, so the queue is settled before the job is given one.
        self.settle_queue();
        let submission = self.choose_among_alternatives(submission)?;
        let (jobs, _) = self.draft_all(submission)?;
        self.estimate_for(jobs)
    }

    /// Checks a submission and makes its record, under the next id.
    pub(super) fn draft(
        &mut self,
        submission: Submission,
    ) -> Result<(Job, Option<String>), Refusal> {
        let Submission {
            caller,
            owner,
            groups,
            mut spec,
            script,
            environment,
            array,
            dependencies,
            hold,
            further_components: _,
        } = submission;
        check_form(&spec)?;
        if spec.nice < 0 && !caller.is_admin {
            return Err(RefusalCode::InvalidNice
                .because("only an administrator can raise a job's priority"));
        }
        if array.is_some() && spec.kind != JobKind::Batch {
            return Err(RefusalCode::InvalidArray.because("only a batch job can be an array"));
        }
        self.take_reservations_partition(&mut spec);
        self.choose_partitions(&mut spec, caller, &groups)?;
        spec.waivers = Default::default();
        self.choose_account(&owner.user, &mut spec)?;
        let array = array.map(|request| self.array_member(request)).transpose()?;
        self.check_room_for(array.as_ref().map_or(1, |array| array.shape.count))?;
        self.check_deadline(&owner.user, &mut spec)?;
        let warning = self.complete_request(&owner.user, &mut spec)?;
        self.check_reservation(&spec, &owner, caller, &groups)?;
        check_script_features(&spec)?;
        // As in Slurm, 0 asks for nothing, and anybody else's wish is passed over.
        let priority = spec.priority.take().filter(|&priority| priority > 0);
        let is_passed_over = priority.is_some() && !caller.is_admin;
        let warning = warning.or(is_passed_over.then(|| PRIORITY_IGNORED.into()));
        let job = Job {
            id: self.next_job_id,
            owner: self.share_owner(owner),
            spec: Arc::new(spec),
            script,
            environment,
            array,
            component: None,
            state: JobState::Pending,
            submitted: self.now,
            eligible: None,
            hold: hold.then_some(Hold::User),
            fixed_priority: priority.filter(|_| caller.is_admin),
            site_factor: 0,
            admin_comment: Default::default(),
            requeue_cause: Default::default(),
            early_faults: 0,
            promise: None,
            dependencies: self.resolve_dependencies(dependencies)?,
            restarts: 0,
            run: None,
            ending: None,
        };
        Ok((job, warning))
    }

    /// One user's jobs keep one copy.
    fn share_owner(&mut self, owner: Owner) -> Arc<Owner> {
        if let Some(known) = self.owners.get(&owner.uid).filter(|known| ***known == owner) {
            return known.clone();
        }
        if self.owners.len() >= MAX_SHARED_OWNERS {
            self.owners.clear();
        }
        let owner = Arc::new(owner);
        self.owners.insert(owner.uid, owner.clone());
        owner
    }

    /// Every task of an array counts, since each will need a record and an id.
    pub(super) fn check_room_for(&self, tasks: u32) -> Result<(), Refusal> {
        let (most, live) = (self.settings.policy.max_job_count, self.jobs.task_count());
        let wanted = live.saturating_add(tasks);
        if wanted > most {
            let cause =
                format!("the queue holds {live} jobs and array tasks, and MaxJobCount is {most}");
            return Err(RefusalCode::QueueFull.because(cause));
        }
        let used_up = || RefusalCode::QueueFull.because("the cluster has used up its job ids");
        self.next_job_id.0.checked_add(wanted).map(drop).ok_or_else(used_up)
    }

    /// Fills in the default partition, and keeps those of the named ones that admit the user.
    pub(super) fn choose_partitions(
        &self,
        spec: &mut JobSpec,
        caller: Caller,
        groups: &[String],
    ) -> Result<(), Refusal> {
        if spec.partitions.is_empty() {
            let mut partitions = self.cluster.partitions.iter().map(|part| &part.partition);
            let default = partitions.find(|partition| partition.is_default);
            let missing = || {
                RefusalCode::NoDefaultPartition
                    .because("no partition has Default=YES: name one with -p")
            };
            spec.partitions.push(default.ok_or_else(missing)?.name.clone());
        }
        let (mut admitted, mut refusals) = (Vec::new(), Vec::new());
        for name in &spec.partitions {
            let unknown = || {
                self.cluster
                    .unknown_partition(name)
                    .with_detail(format!("invalid partition specified: {name}"))
            };
            match check_access(
                &self.cluster.partition(name).ok_or_else(unknown)?.partition,
                caller,
                groups,
            ) {
                Ok(()) if admitted.contains(name) => {}
                Ok(()) => admitted.push(name.clone()),
                Err(refusal) => refusals.push(refusal),
            }
        }
        spec.partitions = admitted;
        refusals.into_iter().next().filter(|_| spec.partitions.is_empty()).map_or(Ok(()), Err)
    }

    fn array_member(&self, request: ArrayRequest) -> Result<Box<ArrayMember>, Refusal> {
        let size = self.settings.policy.max_array_size;
        if request.tasks.last().is_none_or(|last| last >= size) {
            return Err(RefusalCode::InvalidArray
                .because(format!("an array's indices must stay below MaxArraySize, {size}")));
        }
        Ok(Box::new(ArrayMember {
            array_id: self.next_job_id,
            shape: ArrayShape::of(&request.tasks),
            tasks: ArrayTasks::Waiting(request.tasks),
            throttle: request.throttle,
            dropped: 0,
        }))
    }
}
