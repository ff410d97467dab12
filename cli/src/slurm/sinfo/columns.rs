//! sinfo's columns.

use std::fmt::{self, Display};

use skerry_model::{NodeView, Partition, Sharing, Text, TimeLimit};

use super::group::{Group, Span};
use crate::slurm::display::node::{NodeState, load, version};
use crate::slurm::display::time::timestamp_or;
use crate::slurm::display::{escaped, list, or, tres};
use crate::slurm::table::Merge::{AsRange, AsSum};
use crate::slurm::table::{Column, Fit, Host, columns};

fn limit(limit: TimeLimit) -> impl Display {
    or(limit.duration().map(|_| limit), "infinite")
}

fn starred(partition: &Partition) -> String {
    format!("{}{}", partition.name, if partition.is_default { "*" } else { "" })
}

/// The least and the most nodes of a job: `1`, `2-8` or `1-infinite`.
fn job_size(partition: &Partition) -> impl Display {
    fmt::from_fn(|f| match (partition.min_nodes.max(1), partition.max_nodes) {
        (min, Some(max)) if min == max => min.fmt(f),
        (min, max) => write!(f, "{min}-{}", or(max, "infinite")),
    })
}

fn geometry([sockets, cores, threads]: [Span; 3]) -> String {
    format!("{sockets}:{cores}:{threads}")
}

/// Some text of the line's first node, or `(null)` if it is empty.
fn of_first(row: &Group, text: fn(&NodeView) -> String) -> impl Display {
    let text = row.first().map(text).filter(|text| !text.is_empty());
    or(text.map(Text::from), "(null)")
}

fn features(node: &NodeView) -> String {
    node.features.join(",")
}

fn first_host(row: &Group, name: fn(&NodeView) -> &str) -> Host<'_> {
    Host(row.first().map(name))
}

pub const COLUMNS: &[Column<Group>] = columns! { row: Group;
    'P' "Partition" "PARTITION" [fit: Fit::Starred] => starred(row.partition()),
        by &row.partition().name;
    'R' "PartitionName" "PARTITION" => row.partition().name;
    'a' "Available" "AVAIL" => row.partition().state.word().to_ascii_lowercase();
    'l' "Time" "TIMELIMIT" => limit(row.partition().max_time), by row.partition().max_time;
    'L' "DefaultTime" "DEFAULTTIME" => or(row.partition().default_time.map(limit), "n/a"),
        by row.partition().default_time;
    's' "Size" "JOB_SIZE" => job_size(row.partition()),
        by (row.partition().min_nodes, row.partition().max_nodes.unwrap_or(u32::MAX));
    'r' "Root" "ROOT" => if row.partition().root_only { "yes" } else { "no" };
    'h' "OverSubscribe" "OVERSUBSCRIBE"
        => if row.partition().sharing == Sharing::Exclusive { "EXCLUSIVE" } else { "NO" };
    'g' "Groups" "GROUPS"
        => or(list(row.partition().allow_groups.iter().map(|group| escaped(group))), "all");
    'p' "PriorityTier|Priority" "PRIO_TIER" => row.partition().priority_tier,
        by row.partition().priority_tier;
    'V' "Cluster" "CLUSTER" => if row.context.is_named { &row.context.cluster.name } else { "N/A" };

    'N' "NodeList" "NODELIST" [merge: AsSum] => row.hosts(|node| &node.record.name),
        by first_host(row, |node| &node.record.name);
    'n' "NodeHost" "HOSTNAMES" => or(row.first().map(|node| escaped(&node.hostname)), ""),
        by first_host(row, |node| &node.hostname);
    'o' "NodeAddr" "NODE_ADDR" => or(row.first().map(|node| escaped(&node.address)), ""),
        by first_host(row, |node| &node.address);
    _ "Port" "PORT" [merge: AsRange] => row.first().map_or(0, |node| node.port);
    'v' "Version" "VERSION" => row.first().and_then(version).unwrap_or("N/A");
    'D' "Nodes" "NODES" [merge: AsSum] => row.nodes.len(), by row.nodes.len();
    'A' "NodeAI" "NODES(A/I)" [merge: AsSum]
        => format_args!("{}/{}", row.node_usage().allocated, row.node_usage().idle),
        by row.node_usage().allocated;
    'F' "NodeAIOT" "NODES(A/I/O/T)" [merge: AsSum] => row.node_usage(),
        by row.node_usage().allocated;
    'C' "CPUsState" "CPUS(A/I/O/T)" [merge: AsSum] => row.cpu_usage(), by row.cpu_usage();

    't' "StateCompact" "STATE" => or(row.state().map(NodeState::compact), "n/a"), by row.state();
    'T' "StateLong" "STATE" => or(row.state().map(NodeState::long), "n/a"), by row.state();
    _ "StateComplete" "STATECOMPLETE" => or(row.state(), "n/a").to_string().to_ascii_lowercase();
    'E' "Reason" "REASON" => or(row.outage().map(|outage| outage.reason), "none"),
        by row.outage().map(|outage| outage.reason);
    'H' "TimeStamp" "TIMESTAMP" => timestamp_or(row.outage().map(|outage| outage.at), "Unknown"),
        by row.outage().map(|outage| outage.at.seconds());
    'u' "User" "USER" => or(row.outage_author().map(|(name, _)| name), "Unknown");
    'U' "UserLong" "USER"
        => or(row.outage_author().map(|(name, uid)| format!("{name}({uid})")), "Unknown");
    _ "Comment" "COMMENT" => of_first(row, |node| node.record.comment.to_string());

    'c' "CPUs" "CPUS" [merge: AsRange] => row.span(NodeView::cpus), by row.span(NodeView::cpus).min;
    'X' "Sockets" "SOCKETS" [merge: AsRange] => row.geometry()[0], by row.geometry()[0].min;
    'Y' "Cores" "CORES" [merge: AsRange] => row.geometry()[1], by row.geometry()[1].min;
    'Z' "Threads" "THREADS" [merge: AsRange] => row.geometry()[2], by row.geometry()[2].min;
    'z' "SocketCoreThread" "S:C:T" [merge: AsRange] => geometry(row.geometry()), by row.geometry();
    'O' "CPUsLoad" "CPU_LOAD" [merge: AsRange] => row.load().both_ends(load), by row.load().min;
    'm' "Memory" "MEMORY" [merge: AsRange] => row.span(|node| node.memory.0),
        by row.span(|node| node.memory.0).min;
    'e' "FreeMem" "FREE_MEM" [merge: AsRange] => row.free_memory().both_ends(|megabytes| megabytes),
        by row.free_memory().min;
    _ "AllocMem" "ALLOCMEM" => row.first().map_or(0, |node| node.allocated_memory.0);
    'd' "Disk" "TMP_DISK" [merge: AsRange] => row.span(|node| node.tmp_disk.0),
        by row.span(|node| node.tmp_disk.0).min;
    'w' "Weight" "WEIGHT" [merge: AsRange] => row.span(|node| node.weight),
        by row.span(|node| node.weight).min;
    'f' "Features" "AVAIL_FEATURES" => of_first(row, features);
    'b' "features_act" "ACTIVE_FEATURES" => of_first(row, features);
    'G' "Gres" "GRES" => of_first(row, tres::node_gres);
    _ "GresDrain" "GRES_DRAIN" => of_first(row, tres::node_gres_drained);
    _ "GresUsed" "GRES_USED" => of_first(row, tres::node_gres_used);

    // For things that Skerry lacks: what Slurm prints when they are not in use.
    'S' "AllocNodes" "ALLOCNODES" => "all";
    'B' "MaxCPUsPerNode" "MAX_CPUS_PER_NODE" => "UNLIMITED";
    'M' "PreemptMode" "PREEMPT_MODE" => or(row.partition().preempt_mode, "OFF");
    'i' "Reservation" "RESERVATION" => row.first().map_or("", |node| &node.reservation);
    'I' "PriorityJobFactor" "PRIO_JOB_FACTOR" => row.partition().job_factor,
        by row.partition().job_factor;
    _ "Extra" "EXTRA" => of_first(row, |node| node.record.extra.to_string());
};
