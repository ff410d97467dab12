//! The questions and changes of controller.proto.

use skerry_model::*;

use super::{Malformed, Wire, as_field, enums, one_of, structs};
use crate::v1::job_action::{self, Action};
use crate::v1::{self, Done};

structs! {
    Refusal { code, detail, cause }
    JobRefusal { job, refusal }
    Estimate { job, start, cpus, nodes, partition }
    Prospect {
        obstacles, ahead, ahead_count, awaited, awaited_count, start, nodes, is_reserved, advice,
        doubt,
    }
    Obstacle { reason, text }
    Advice { job, update, release, nodes }
    JobFilter {
        reservations,
        jobs, users, states, names, partitions, accounts, qos, wckeys, licenses, nodes, ignore_case,
    }
    JobView {
        job, reason, explanation, priority, time_limit, requested, expected_start, planned_nodes,
        unavailable_nodes, requested_billing, preemptable_from, cut_short_at,
    }
    HistoryQuery { filter, since, until, states, every_run, with_steps, all_components }
    Totals { nodes, tasks, cpus, memory, gpus }
    JobUpdate {
        reservation,
        name, comment, wckey, mail_user, mail_events, time_limit, requeue, nice, priority,
        array_throttle, account, qos, partitions, time_min, begin, deadline, dependencies, work_dir, stdin,
        stdout, stderr, nodes, tasks, tasks_per_node, cpus_per_task, min_cpus_per_node, memory,
        gres_per_node, gpus_per_job, constraint, prefer, required_nodes, excluded_nodes, contiguous, licenses,
        switches, switch_wait,
        end_time, extra, admin_comment, site_factor, reset_age, cpus, sockets_per_node,
        cores_per_socket, threads_per_core, tmp_disk, sharing,
    }
    CpuRange { min, max }
    StepLimit { step, change }
    NodeUpdate {
        nodes, action, reason, comment, features, weight, extra, instance_id, instance_type,
        resume_after, reboot,
    }
    GpuDefaults { cpus, memory }
    PartitionUpdate {
        preempt_mode, grace_time, needs_reservation,
        name, state, nodes, is_default, hidden, root_only, max_time, default_time, min_nodes,
        job_factor, billing_weights,
        max_nodes, priority_tier, default_memory, allow_groups,
        allow_accounts, deny_accounts, allow_qos, deny_qos, qos,
        action, disable_root_jobs, exclusive, exclusive_user, max_memory, job_defaults,
    }
}

enums! {
    NodeAction { Drain, Down, Resume, Undrain, Idle, Fail, CancelReboot }
    RebootWhen { Idle, Asap }
    PartitionAction { Update, Create, Delete }
}

one_of!(TimeChange as TimeChange.change: v1::time_change::Change { Set, Add });
as_field!(JobAction, v1::JobAction);

impl Wire<v1::JobAction> for JobAction {
    fn to_wire(&self) -> v1::JobAction {
        let action = match self {
            Self::Cancel => Action::Cancel(Done {}),
            Self::Signal { signal, target } => Action::Signal(job_action::Signal {
                signal: signal.to_wire(),
                target: target.to_wire(),
            }),
            Self::Hold { releasable } => Action::Hold(*releasable),
            Self::Release => Action::Release(Done {}),
            Self::Requeue { hold } => Action::Requeue(job_action::Requeue { hold: hold.to_wire() }),
            Self::Suspend => Action::Suspend(Done {}),
            Self::Resume => Action::Resume(Done {}),
            Self::Update(update) => Action::Update(update.to_wire()),
            Self::Top => Action::Top(Done {}),
            Self::Notify(text) => Action::Notify(text.to_wire()),
            Self::LimitSteps(limit) => Action::LimitSteps(limit.to_wire()),
        };
        v1::JobAction { action: Some(action) }
    }

    fn from_wire(wire: v1::JobAction) -> Result<Self, Malformed> {
        Ok(match wire.action.ok_or_else(|| Malformed::new("the action is missing"))? {
            Action::Cancel(_) => Self::Cancel,
            Action::Signal(job_action::Signal { signal, target }) => {
                Self::Signal { signal: Wire::from_wire(signal)?, target: Wire::from_wire(target)? }
            }
            Action::Hold(releasable) => Self::Hold { releasable },
            Action::Release(_) => Self::Release,
            Action::Requeue(requeue) => Self::Requeue { hold: Wire::from_wire(requeue.hold)? },
            Action::Suspend(_) => Self::Suspend,
            Action::Resume(_) => Self::Resume,
            Action::Update(update) => Self::Update(Wire::from_wire(update)?),
            Action::Top(_) => Self::Top,
            Action::Notify(text) => Self::Notify(text.into()),
            Action::LimitSteps(limit) => Self::LimitSteps(Wire::from_wire(limit)?),
        })
    }
}
