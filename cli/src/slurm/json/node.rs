//! A node's object.

use serde_json::Value;
use skerry_model::NodeView;

use super::value::*;
use crate::slurm::display::node::{NodeState, outage_author, version};
use crate::slurm::display::tres;
use crate::slurm::display::user_name;

pub fn node(node: &NodeView) -> Value {
    let reason = node.reason();
    let (outage, load) = (reason.as_ref(), node.load);
    let fields = object! {
        "name": node.record.name.as_str(),
        "active_features": node.features.as_slice(),
        "address": node.address.as_str(),
        "alloc_cpus": node.allocated_cpus,
        "alloc_idle_cpus": node.cpus().saturating_sub(node.allocated_cpus),
        "alloc_memory": node.allocated_memory.0,
        "boards": 1,
        "boot_time": moment(load.map(|load| load.booted)),
        "comment": text(&node.record.comment),
        "extra": text(&node.record.extra),
        "instance_id": text(&node.record.instance_id),
        "instance_type": text(&node.record.instance_type),
        "next_state_after_reboot": [node.record.reboot.and_then(|it| it.next).map_or("INVALID", |it| it.word())],
        "resume_after": moment(node.record.resume_at),
        "cores": node.cores_per_socket,
        "cpu_load": load.map_or(0, |load| load.load),
        "cpus": node.cpus(),
        "effective_cpus": node.cpus(),
        "features": node.features.as_slice(),
        "free_mem": number(load.map(|load| load.free_memory.0)),
        "gres": tres::node_gres(node),
        "gres_drained": tres::node_gres_drained(node),
        "gres_used": tres::node_gres_used(node),
        "hostname": node.hostname.as_str(),
        "last_busy": moment(node.last_busy),
        "partitions": node.partitions.as_slice(),
        "port": node.port,
        "real_memory": node.memory.0,
        "reason": outage.map_or("".into(), |outage| text(&outage.reason)),
        "reason_changed_at": moment(outage.map(|outage| outage.at)),
        "reason_set_by_user": shown(outage.map(outage_author).map(user_name)),
        "reservation": node.reservation.as_str(),
        "slurmd_start_time": moment(load.map(|load| load.agent_started)),
        "sockets": node.sockets,
        "state": NodeState::of(node).words(),
        "temporary_disk": node.tmp_disk.0,
        "threads": node.threads_per_core,
        "tres": tres::configured(node).to_string(),
        "tres_used": tres::in_use(node).to_string(),
        "tres_weighted": f64::from(node.allocated_cpus),
        "version": shown(version(node)),
        "weight": node.weight,
    };
    let texts = "architecture burstbuffer_network_address cluster_name gpu_spec
        mcs_label operating_system owner specialized_cpus";
    let energy = with_constants(
        object! { "current_watts": number(Some(0)) },
        [(
            0.into(),
            "average_watts base_consumed_energy consumed_energy previous_consumed_energy
            last_collected",
        )],
    );
    let unused = [
        ("".into(), texts),
        (0.into(), "cpu_binding res_cores_per_gpu specialized_cores specialized_memory"),
        (energy, "energy"),
        (object! {}, "external_sensors power"),
    ];
    with_constants(fields, unused)
}
