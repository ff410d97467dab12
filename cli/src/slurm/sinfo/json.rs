//! A line of sinfo as a JSON object.

use serde_json::Value;

use super::group::{Group, Span, UNREPORTED, Usage};
use crate::slurm::display::node::NodeState;
use crate::slurm::display::tres;
use crate::slurm::json::{infinite, number, object, text};

/// The columns in which nodes must agree to share an object.
pub const DISTINCTIONS: &str = "PartitionName,StateComplete,Reason,TimeStamp,User,Comment,Features,\
    Gres,GresUsed,AllocMem,SocketCoreThread,Memory,Disk,Weight";

fn span(span: Span) -> Value {
    object! { "minimum": span.min, "maximum": span.max }
}

fn usage(usage: Usage) -> Value {
    let Usage { allocated, idle, other } = usage;
    object! { "allocated": allocated, "idle": idle, "other": other, "total": usage.total() }
}

fn joined(parts: impl IntoIterator<Item = Value>) -> Value {
    let objects = parts.into_iter().filter_map(|part| match part {
        Value::Object(fields) => Some(fields),
        _ => None,
    });
    Value::Object(objects.flatten().collect())
}

pub fn group(group: &Group, partition: Value) -> Value {
    let (first, outage) = (group.first(), group.outage());
    let features = first.map(|node| node.features.join(",")).unwrap_or_default();
    let reported = |figure| Some(figure).filter(|&figure| figure != UNREPORTED);
    let [sockets, cores, threads] = group.geometry().map(span);
    let names = object! {
        "hostnames": Value::Array(Vec::new()),
        "addresses": Value::Array(Vec::new()),
        "nodes": group.hosts(|node| &node.record.name).names(),
    };
    let load = object! {
        "load": span(group.span(|node| node.load.map_or(0, |load| load.load))),
        "per_node": object! { "max": infinite() },
    };
    let memory_in_use = object! {
        "free": object! {
            "minimum": number(reported(group.free_memory().min)),
            "maximum": number(reported(group.free_memory().max)),
        },
        "allocated": first.map_or(0, |node| node.allocated_memory.0),
    };
    object! {
        "port": first.map_or(0, |node| node.port),
        "node": object! { "state": group.state().map_or(vec!["UNKNOWN"], NodeState::words) },
        "nodes": joined([usage(group.node_usage()), names]),
        "cpus": joined([usage(group.cpu_usage()), span(group.span(|node| node.cpus())), load]),
        "sockets": sockets,
        "cores": cores,
        "threads": threads,
        "disk": span(group.span(|node| node.tmp_disk.0)),
        "memory": joined([span(group.span(|node| node.memory.0)), memory_in_use]),
        "weight": span(group.span(|node| node.weight)),
        "features": object! { "total": features.as_str(), "active": features.as_str() },
        "gres": object! {
            "total": first.map(tres::node_gres).unwrap_or_default(),
            "used": first.map(tres::node_gres_used).unwrap_or_default(),
        },
        "cluster": "",
        "comment": first.map_or("".into(), |node| text(&node.record.comment)),
        "extra": first.map_or("".into(), |node| text(&node.record.extra)),
        "reason": object! {
            "description": outage.as_ref().map_or("".into(), |outage| text(&outage.reason)),
            "time": outage.map_or(0, |outage| outage.at.seconds()),
            "user": group.outage_author().unwrap_or_default().0,
        },
        "reservation": first.map_or("", |node| &node.reservation),
        "resource_spec": object! { "cpus": "", "memory": 0 },
        "partition": partition,
    }
}
