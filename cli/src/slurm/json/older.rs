//! The shapes of the data parsers before `v0.0.42`, for the tools that ask for one.

use serde_json::{Map, Value};

use super::Subject;
use super::dialect::Shape::{self, V40, V41, V42};
use super::value::{empty_list, object};

/// The fields that each version brought, as JSON pointers.
const ADDED: &[(Subject, Shape, &str)] = &[
    (Subject::Jobs, V42, "/priority_by_partition /required_switches"),
    (Subject::History, V42, "/qosreq /restart_cnt"),
    (Subject::History, V41, "/stdin /stdout /stderr /time/planned"),
    (Subject::History, V41, "/stdin_expanded /stdout_expanded /stderr_expanded"),
    (Subject::Sinfo, V42, "/resource_spec"),
    (Subject::Sinfo, V41, "/partition/select_type"),
    (Subject::Nodes, V41, "/gpu_spec /res_cores_per_gpu"),
    (Subject::Partitions, V41, "/select_type"),
    (Subject::Pings, V42, "/primary /responding"),
];

pub fn reshape(mut item: Value, subject: Subject, shape: Shape) -> Value {
    if subject == Subject::Jobs && shape < V42 {
        add_former_job_fields(&mut item, shape);
    }
    let later = ADDED.iter().filter(|&&(of, since, _)| of == subject && since > shape);
    for (parent, key) in later.flat_map(|row| row.2.split(' ')).filter_map(|it| it.rsplit_once('/'))
    {
        if let Some(Value::Object(fields)) = item.pointer_mut(parent) {
            fields.shift_remove(key);
        }
    }
    item
}

fn add_former_job_fields(job: &mut Value, shape: Shape) {
    let is_exclusive = job["shared"][0] == "none";
    job["exclusive"] = if is_exclusive { ["true"].into() } else { job["shared"].clone() };
    job["oversubscribe"] = (!is_exclusive).into();
    job["minimum_switches"] = job["required_switches"].clone();
    job["show_flags"] = empty_list();
    if shape == V40 {
        job["job_resources"] = former_resources(&job["job_resources"]);
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// `v0.0.40` lists only the cores that the job has, keyed by their numbers.
fn former_resources(resources: &Value) -> Value {
    if resources.is_null() {
        return Value::Object(Map::new());
    }
    let (mut nodes, mut core_count) = (Vec::new(), 0);
    for node in items(&resources["nodes"]["allocation"]) {
        let mut sockets = Map::new();
        for socket in items(&node["sockets"]) {
            let own = items(&socket["cores"]).filter(|core| core["status"][0] == "ALLOCATED");
            let cores =
                Map::from_iter(own.map(|core| (core["index"].to_string(), "allocated".into())));
            core_count += cores.len();
            if !cores.is_empty() {
                sockets.insert(socket["index"].to_string(), object! { "cores": cores });
            }
        }
        nodes.push(object! {
            "sockets": sockets,
            "nodename": node["name"].clone(),
            "cpus_used": node["cpus"]["used"].clone(),
            "memory_used": node["memory"]["used"].clone(),
            "memory_allocated": node["memory"]["allocated"].clone(),
        });
    }
    object! {
        "nodes": resources["nodes"]["list"].clone(),
        "allocated_cores": core_count,
        // Slurm counts here only where it allocates by CPU, and not by core.
        "allocated_cpus": 0,
        "allocated_hosts": nodes.len(),
        "allocated_nodes": nodes,
    }
}
