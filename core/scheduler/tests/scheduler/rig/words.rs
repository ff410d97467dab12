//! Submissions, written as briefly as on a command line.

use std::sync::Arc;
use std::time::Duration;

use skerry_model::*;
use skerry_scheduler::Submission;

/// Reads `key=value` words named after sbatch's options. A `:` by itself begins the next component.
pub fn submission(caller: Caller, words: &str) -> Submission {
    let words = Vec::from_iter(words.split_whitespace());
    let mut components =
        words.split(|&word| word == ":").map(|it| component(caller, &it.join(" ")));
    let first = components.next().unwrap();
    Submission { further_components: components.map(|it| it.spec).collect(), ..first }
}

fn component(caller: Caller, words: &str) -> Submission {
    let mut spec = JobSpec { name: "job".into(), ..JobSpec::default() };
    spec.process.work_dir = "/".into();
    let (mut array, mut dependencies, mut hold) = (None, Dependencies::default(), false);
    let mut resources = Resources::default();
    for word in words.split_whitespace() {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        match key {
            "nodes" => {
                let (min, max) = value.split_once('-').unwrap_or((value, value));
                resources.nodes =
                    Some(NodeRange { min: min.parse().unwrap(), max: max.parse().unwrap() });
            }
            "ntasks" => resources.tasks = value.parse().ok(),
            "ntasks-per-node" => resources.tasks_per_node = value.parse().ok(),
            "ntasks-per-gpu" => resources.tasks_per_gpu = value.parse().ok(),
            "cpus-per-task" => resources.cpus_per_task = value.parse().ok(),
            "cpus-per-gpu" => resources.cpus_per_gpu = value.parse().ok(),
            "mem" => resources.memory = value.parse().ok().map(MemoryRequest::PerNode),
            "mem-per-cpu" => resources.memory = value.parse().ok().map(MemoryRequest::PerCpu),
            "mem-per-gpu" => resources.memory = value.parse().ok().map(MemoryRequest::PerGpu),
            "gres" => resources.gres_per_node.push(value.parse().unwrap()),
            "gpus" => resources.gpus_per_job = format!("gpu:{value}").parse().ok(),
            "gpus-per-task" => resources.gpus_per_task = format!("gpu:{value}").parse().ok(),
            "gpu-mem" => resources.gpu_memory = value.parse().ok(),
            "gpu-models" => resources.gpu_models = value.parse().unwrap(),
            "gpu-topology" => resources.gpu_topology = value.parse().unwrap(),
            "enforce-binding" => resources.enforce_binding = true,
            "exclusive" => resources.sharing = value.parse().unwrap_or(Sharing::Exclusive),
            "constraint" => resources.constraint = value.parse().ok(),
            "prefer" => resources.prefer = value.parse().ok(),
            "nodelist" => resources.required_nodes = value.parse().unwrap(),
            "exclude" => resources.excluded_nodes = value.parse().unwrap(),
            "segment" => resources.segment = value.parse().ok(),
            "switches" => {
                let (leaves, seconds) = value.split_once('@').unwrap_or((value, ""));
                let wait = seconds.parse().ok().map(Duration::from_secs);
                resources.switches = Some(SwitchLimit { leaves: leaves.parse().unwrap(), wait });
            }
            "contiguous" => resources.contiguous = true,
            "licenses" => resources.licenses.push(value.parse().unwrap()),
            "partition" => spec.partitions = value.split(',').map(Into::into).collect(),
            "time" => spec.time_limit = value.parse().ok(),
            "time-min" => spec.time_min = value.parse().ok(),
            "begin" => spec.begin = value.parse().ok().map(Timestamp::from_seconds),
            "deadline" => spec.deadline = value.parse().ok().map(Timestamp::from_seconds),
            "nice" => spec.nice = value.parse().unwrap(),
            "account" => spec.account = value.into(),
            "qos" => spec.qos = value.into(),
            "name" => spec.name = value.into(),
            "reservation" => spec.reservation = value.into(),
            "mail" => spec.mail_events.push(value.parse().unwrap()),
            "no-requeue" => spec.requeue = Some(false),
            "no-kill" => spec.survive_node_failure = true,
            "kill-on-invalid-dep" => spec.kill_on_invalid_dependency = Some(true),
            "array" => array = value.parse().ok(),
            "dependency" => dependencies = value.parse().unwrap(),
            "kind" => spec.kind = value.parse().unwrap(),
            "overcommit" => resources.overcommit = true,
            "threads-per-core" => resources.threads_per_core = value.parse().ok(),
            "ntasks-per-core" => resources.tasks_per_core = value.parse().ok(),
            "hold" => hold = true,
            _ => panic!("no such option: {word}"),
        }
    }
    spec.resources = Arc::new(resources);
    let owner = Owner { uid: caller.uid, user: format!("user{}", caller.uid), ..Owner::default() };
    let (script, environment) = Default::default();
    Submission {
        caller,
        owner,
        groups: Vec::new(),
        spec,
        further_components: Vec::new(),
        script,
        environment,
        array,
        dependencies,
        hold,
    }
}
