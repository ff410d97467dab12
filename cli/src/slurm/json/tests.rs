use serde_json::json;

use super::*;
use crate::slurm::display::fixtures::{array, cluster, killed};

fn wrapped(number: u64) -> Value {
    json!({ "set": true, "infinite": false, "number": number })
}

#[test]
fn an_ended_job_tells_what_it_had_and_how_it_ended() {
    let job = Jobs::new(&cluster()).job(&killed(5));
    assert_eq!(job["job_state"], json!(["FAILED"]));
    assert_eq!(job["exit_code"]["status"], json!(["SIGNALED"]));
    assert_eq!(job["exit_code"]["signal"], json!({ "id": wrapped(9), "name": "KILL" }));
    assert_eq!(job["end_time"], wrapped(1_700_000_065));
    assert_eq!(job["tres_alloc_str"], "cpu=4,mem=4G,node=2,billing=4,gres/gpu=4");
    assert_eq!(job["gres_detail"], json!(["gpu:a100:2(IDX:0-1)", "gpu:a100:2(IDX:0-1)"]));
    let cores = &job["job_resources"]["nodes"]["allocation"][1]["sockets"][0]["cores"];
    assert_eq!([&cores[1]["status"][0], &cores[2]["status"][0]], ["ALLOCATED", "UNALLOCATED"]);
}

#[test]
fn a_completing_job_has_its_final_state_too() {
    let mut view = killed(5);
    std::sync::Arc::make_mut(&mut view.job).state = skerry_model::JobState::Completing;
    assert_eq!(Jobs::new(&cluster()).job(&view)["job_state"], json!(["FAILED", "COMPLETING"]));
}

#[test]
fn a_waiting_array_has_no_task_and_no_resources() {
    let job = Jobs::new(&cluster()).job(&array(3, "1-6%2"));
    assert_eq!(job["array_task_string"], "1-6%2");
    assert_eq!(job["array_max_tasks"], wrapped(2));
    assert_eq!(job["array_task_id"], json!({ "set": false, "infinite": false, "number": 0 }));
    assert_eq!(job["job_resources"], Value::Null);
    assert_eq!(job["burst_buffer"], "");
}

#[test]
fn nodes_and_partitions_sum_their_resources() {
    let cluster = cluster();
    assert_eq!(node(&cluster.nodes[0])["tres"], "cpu=16,mem=64G,billing=16,gres/gpu=8");
    let debug = partition(&cluster, &cluster.partitions[1]);
    assert_eq!(debug["nodes"]["configured"], "n[1-2]");
    assert_eq!(debug["tres"]["configured"], "cpu=32,mem=128G,node=2,billing=32,gres/gpu=16");
    assert_eq!(debug["maximums"]["time"], wrapped(30));
    assert_eq!(debug["maximums"]["nodes"], infinite());
}

#[test]
fn a_document_keeps_users_text_whole_and_harmless() {
    let (name, mut out) = ("größe\x1b\x7f\u{9b}\u{202e}", Vec::new());
    Dialect::JSON.write(&mut out, Subject::Jobs, "test", [text(&name.into())]).unwrap();
    let printed = String::from_utf8(out).unwrap();
    assert!(printed.contains(r"größe\u001b\u007f\u009b\u202e"), "{printed}");
    let document: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(document["jobs"], json!([name]));
    assert_eq!(document["errors"], json!([]));
    assert_eq!(document["meta"]["slurm"]["cluster"], "test");
}

fn job_as(parser: &str) -> Value {
    let (dialect, mut out) = (Dialect::read(Notation::Json, parser).unwrap(), Vec::new());
    dialect
        .write(&mut out, Subject::Jobs, "test", [Jobs::new(&cluster()).job(&killed(5))])
        .unwrap();
    serde_json::from_slice::<Value>(&out).unwrap()["jobs"][0].take()
}

#[test]
fn an_older_parser_gives_its_own_shape() {
    let job = job_as("data_parser/v0.0.41");
    assert_eq!([&job["minimum_switches"], &job["job_resources"]["cpus"]], [0, 4]);
    assert_eq!(job.get("required_switches"), None);
    let resources = &job_as("v0.0.40")["job_resources"];
    assert_eq!([&resources["allocated_cores"], &resources["allocated_hosts"]], [4, 2]);
    let cores = json!({ "0": { "cores": { "0": "allocated", "1": "allocated" } } });
    assert_eq!(resources["allocated_nodes"][1]["sockets"], cores);
}

#[test]
fn complex_values_stand_bare() {
    let job = job_as("latest+fast+complex");
    let fields = ["end_time", "tasks_per_core", "array_task_id", "comment"].map(|key| &job[key]);
    assert_eq!(json!(fields), json!([1_700_000_065, "Infinity", null, null]));
    for unknown in ["v0.0.39", "v0.0.42+simple", "42"] {
        assert!(Dialect::read(Notation::Yaml, unknown).is_err(), "{unknown}");
    }
}
