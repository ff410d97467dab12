//! Nodes, their hardware, and partitions.

use skerry_model::*;
use skerry_topology::{Gpu, GpuLinks, GpuPort, Machine, Mig, Nic, NicFabric, NicPort, NicRole};
use skerry_topology::{NumaNode, NvDomain, PcieLink, PcieSwitch, Slot, Vendor, Wiring};

use super::{Malformed, Wire, enums, structs};
use crate::v1;

structs! {
    Machine {
        sockets, cores_per_socket, threads_per_core, memory, gpus, wiring, nics, numa_nodes,
        nvswitches, driver,
    }
    Gpu {
        kind, uuid, device, more_devices, vendor, model, memory, address, minor, slot, links, mig,
        domain,
    }
    GpuLinks { up, switched, rate }
    Mig { parent, profile, gpu_instance, compute_instance }
    NvDomain { cluster_uuid, clique }
    NicPort { name, port, fabric, rate, up, address, flow_control, slot }
    NumaNode { id, cores, memory }
    Slot { numa_node, host_bridge, switches, link }
    PcieSwitch { name, link }
    PcieLink { generation, width, max_generation, max_width }
    Wiring { ports, nics }
    GpuPort { numa_node, cores, gpu_links, nic_links }
    Nic { name, role }
    NodeRecord {
        name, drained, down, unresponsive, outage, comment, incarnation, health, extra, instance_id,
        instance_type, failing, resume_at, reboot,
    }
    Reboot { next, has_drained, due }
    Outage { reason, by, at }
    NodeLoad { load, free_memory, booted, agent_started, sent, received, unconfined }
    Unconfined { processes, cores, memory, swap, devices }
    Partition {
        preempt_mode, grace_time, needs_reservation,
        name, nodes, state, is_default, hidden, root_only, disable_root_jobs, allow_groups, max_time,
        default_time, min_nodes, max_nodes, priority_tier, sharing, default_memory,
        job_factor, billing_weights, bills_largest,
        default_memory_per_gpu, default_cpus_per_gpu, max_memory,
        admitted_accounts, admitted_qos, qos,
    }
    AccessList { allow, deny }
    ClusterView { name, nodes, partitions, licenses, reservations }
    NodeView {
        record, contact, address, hostname, port, sockets, cores_per_socket, threads_per_core, memory,
        tmp_disk, weight, features, gpus, gres, pretend, partitions, allocated_cpus, allocated_memory,
        allocated_gpus, allocated_gres, completing, only_completing, reservation, maintenance, last_busy, load,
        awaited_since,
    }
    LicenseView { name, total, used }
}

enums! {
    NicRole { Compute, Storage, Other }
    NicFabric { InfiniBand, Roce, Ethernet }
    Vendor { Nvidia, Amd }
    PartitionState { Up, Down, Drain, Inactive }
    Contact { Never, Connected, Lost }
}
