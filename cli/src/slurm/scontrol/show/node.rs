//! The record of a node.

use skerry_model::{NodeView, Text};

use super::job::given;
use super::record::Record;
use crate::slurm::display::node::{NodeState, load, outage_author};
use crate::slurm::display::time::{timestamp, timestamp_or};
use crate::slurm::display::tres::{self, node_gres, node_gres_drained, node_gres_used};
use crate::slurm::display::{escaped, list, or, or_null, user_name};
use crate::slurm::scontrol::session::Switches;

pub fn record(node: &NodeView, switches: Switches) -> Record {
    let mut record = Record::new(switches.one_line);
    let features = Text::from(node.features.join(","));
    let heard = node.load;
    record
        .field("NodeName", &node.record.name)
        .field("CoresPerSocket", node.cores_per_socket)
        .gap();
    record
        .line()
        .field("CPUAlloc", node.allocated_cpus)
        .field("CPUEfctv", node.cpus())
        .field("CPUTot", node.cpus())
        .field("CPULoad", load(heard.map_or(0, |heard| heard.load)));
    record.line().field("AvailableFeatures", or_null(&features));
    record.line().field("ActiveFeatures", or_null(&features));
    record.line().field("Gres", or_null(&node_gres(node).into()));
    if switches.details {
        record.line().field("GresDrain", escaped(&node_gres_drained(node)));
        record.line().field("GresUsed", or_null(&node_gres_used(node).into()));
    }
    record
        .line()
        .field("NodeAddr", escaped(&node.address))
        .field("NodeHostName", escaped(&node.hostname))
        .field("Port", node.port);
    record
        .line()
        .field("RealMemory", node.memory.0)
        .field("AllocMem", node.allocated_memory.0)
        .field("FreeMem", or(heard.map(|heard| heard.free_memory.0), "N/A"))
        .field("Sockets", node.sockets)
        .field("Boards", 1);
    record
        .line()
        .field("State", NodeState::of(node))
        .field("ThreadsPerCore", node.threads_per_core)
        .field("TmpDisk", node.tmp_disk.0)
        .field("Weight", node.weight)
        .word("Owner=N/A MCS_label=N/A");
    record.line().optional("NextState", node.record.reboot.and_then(|reboot| reboot.next));
    if let Some(partitions) = list(&node.partitions) {
        record.line().field("Partitions", partitions).gap();
    }
    record
        .line()
        .field("BootTime", timestamp_or(heard.map(|heard| heard.booted), "None"))
        .field("SlurmdStartTime", timestamp_or(heard.map(|heard| heard.agent_started), "None"));
    record
        .line()
        .field("LastBusyTime", timestamp_or(node.last_busy, "Unknown"))
        .field("ResumeAfterTime", timestamp_or(node.record.resume_at, "None"));
    record.line().field("CfgTRES", tres::configured(node));
    record.line().field("AllocTRES", tres::in_use(node));
    record.line().word("CurrentWatts=0 AveWatts=0");
    record.line().optional("Hardware", node.pretend.then_some("pretend"));
    record.line().optional("Withheld", list(node.record.health.parts()));
    record.line().gap();
    if let Some(outage) = &node.reason() {
        let (by, at) = (user_name(outage_author(outage)), timestamp(outage.at));
        record.line().field("Reason", format_args!("{} [{by}@{at}]", outage.reason));
    }
    record.line().optional("Comment", given(&node.record.comment));
    record.line().optional("Extra", given(&node.record.extra));
    record
        .line()
        .optional("InstanceId", given(&node.record.instance_id))
        .optional("InstanceType", given(&node.record.instance_type));
    record.line().optional("ReservationName", Some(&node.reservation).filter(|it| !it.is_empty()));
    record
}
