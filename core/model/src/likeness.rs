//! Telling a waiting job by how it differs from another, which is how a long queue is listed briefly.

use std::sync::Arc;

use crate::{Job, JobId, JobSpec, JobView, Text, Timestamp};

/// All in which a job may differ from its model, but for its process, script and environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Likeness {
    pub id: JobId,
    pub submitted: Timestamp,
    pub eligible: Option<Timestamp>,
    pub priority: u32,
    /// None if it is the model's.
    pub name: Option<Text>,
}

/// It names every field, so that a new one cannot be forgotten.
macro_rules! agree {
    ($type:ident, $a:expr, $b:expr; $($field:ident),+; but $($other:ident),+) => {{
        let $type { $($field,)+ $($other: _,)+ } = $a;
        $(*$field == $b.$field)&&+
    }};
}

impl Likeness {
    /// None if they differ in more.
    pub fn between(model: &JobView, view: &JobView) -> Option<Self> {
        let (job, spec) = (&*view.job, &*view.job.spec);
        let is_alike = agree!(JobView, view, model;
                reason, explanation, time_limit, requested, requested_billing, expected_start,
                preemptable_from, cut_short_at, planned_nodes, unavailable_nodes;
                but job, priority)
            && agree!(Job, job, model.job;
                owner, array, component, state, hold, fixed_priority, site_factor, admin_comment,
                dependencies, restarts, requeue_cause, early_faults, promise, run, ending;
                but id, spec, script, environment, submitted, eligible)
            && agree!(JobSpec, spec, model.job.spec;
                kind, partitions, resources, time_limit, time_min, begin, deadline, nice, priority,
                requeue, kill_on_invalid_dependency, survive_node_failure, warning, script_features,
                gpu_binding, account, qos, waivers, wckey, reservation, comment, extra, mail_user,
                mail_events;
                but name, process);
        is_alike.then(|| Self {
            id: job.id,
            submitted: job.submitted,
            eligible: job.eligible,
            priority: view.priority,
            name: (spec.name != model.job.spec.name).then(|| spec.name.clone()),
        })
    }

    pub fn applied_to(self, model: &JobView) -> JobView {
        let Self { id, submitted, eligible, priority, name } = self;
        let mut job = Job { id, submitted, eligible, ..Job::clone(&model.job) };
        if let Some(name) = name {
            Arc::make_mut(&mut job.spec).name = name;
        }
        JobView { job: job.into(), priority, ..model.clone() }
    }
}
