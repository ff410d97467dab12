//! What an update makes of a request's fields. Nothing is checked here.

use std::sync::Arc;

use skerry_model::{CpuRange, JobSpec, JobUpdate, Resources, SwitchLimit};

use crate::cluster::assign;

/// Sets an optional field if the update names it.
pub fn set<T: Clone>(field: &mut Option<T>, update: &Option<T>) {
    assign(field, &update.clone().map(Some));
}

/// The fields that matter only before the job starts.
pub fn change_request(spec: &mut JobSpec, update: &JobUpdate) {
    assign(&mut spec.account, &update.account);
    assign(&mut spec.qos, &update.qos);
    assign(&mut spec.partitions, &update.partitions);
    assign(&mut spec.reservation, &update.reservation);
    set(&mut spec.time_min, &update.time_min);
    set(&mut spec.begin, &update.begin);
    set(&mut spec.deadline, &update.deadline);
    assign(&mut spec.process.work_dir, &update.work_dir);
    assign(&mut spec.process.stdin, &update.stdin);
    assign(&mut spec.process.stdout, &update.stdout);
    assign(&mut spec.process.stderr, &update.stderr);

    let resources = Arc::make_mut(&mut spec.resources);
    set(&mut resources.nodes, &update.nodes);
    assign(&mut resources.node_counts, &update.nodes.map(|_| Default::default()));
    set(&mut resources.tasks, &update.tasks);
    set(&mut resources.tasks_per_node, &update.tasks_per_node);
    set(&mut resources.cpus_per_task, &update.cpus_per_task);
    set(&mut resources.min_cpus_per_node, &update.min_cpus_per_node);
    set(&mut resources.sockets_per_node, &update.sockets_per_node);
    set(&mut resources.cores_per_socket, &update.cores_per_socket);
    set(&mut resources.threads_per_core, &update.threads_per_core);
    set(&mut resources.tmp_disk, &update.tmp_disk);
    assign(&mut resources.sharing, &update.sharing);
    set(&mut resources.memory, &update.memory);
    assign(&mut resources.gres_per_node, &update.gres_per_node);
    set(&mut resources.gpus_per_job, &update.gpus_per_job);
    assign(&mut resources.constraint, &update.constraint);
    assign(&mut resources.prefer, &update.prefer);
    assign(&mut resources.required_nodes, &update.required_nodes);
    assign(&mut resources.excluded_nodes, &update.excluded_nodes);
    assign(&mut resources.contiguous, &update.contiguous);
    assign(&mut resources.licenses, &update.licenses);
    if let Some(leaves) = update.switches {
        let wait = resources.switches.and_then(|limit| limit.wait);
        resources.switches = (leaves > 0).then_some(SwitchLimit { leaves, wait });
    }
    if let Some(limit) = &mut resources.switches {
        set(&mut limit.wait, &update.switch_wait);
    }
    if let Some(cpus) = update.cpus {
        spread_cpus(resources, cpus, update.min_cpus_per_node);
    }
}

/// A request has no count of CPUs in all, so that becomes a least for each node and a most for each task.
fn spread_cpus(resources: &mut Resources, cpus: CpuRange, per_node: Option<u32>) {
    let Some(least) = crate::least_totals(resources) else { return };
    resources.min_cpus_per_node = per_node.max(Some(cpus.min.div_ceil(least.nodes.max(1))));
    let per_task = (cpus.max / least.tasks.max(1)).max(1);
    resources.cpus_per_task = resources.cpus_per_task.map(|asked| asked.min(per_task));
    let per_gpu = (cpus.max / least.gpus.max(1)).max(1);
    resources.cpus_per_gpu = resources.cpus_per_gpu.map(|asked| asked.min(per_gpu));
}

pub fn changes_request(spec: &JobSpec, update: &JobUpdate) -> bool {
    let mut changed = spec.clone();
    change_request(&mut changed, update);
    changed != *spec
}

pub fn change_labels(spec: &mut JobSpec, update: &JobUpdate) {
    assign(&mut spec.name, &update.name);
    assign(&mut spec.comment, &update.comment);
    assign(&mut spec.extra, &update.extra);
    assign(&mut spec.wckey, &update.wckey);
    assign(&mut spec.mail_user, &update.mail_user);
    assign(&mut spec.mail_events, &update.mail_events);
    assign(&mut spec.nice, &update.nice);
    set(&mut spec.requeue, &update.requeue);
}
