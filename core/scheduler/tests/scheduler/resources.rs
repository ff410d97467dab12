//! What each way of asking gets.

use skerry_config::Settings;
use skerry_model::{Link, Megabytes, MemoryRequest};
use skerry_topology::builtin;

use crate::rig::*;

/// Each node's `name:tasks/cpus/gpus/memory`.
fn shares(rig: &mut Rig, words: &str) -> String {
    let job = rig.submit(words);
    let run = rig.view(&job).job.run.clone().unwrap();
    let shares = run.shares.iter();
    let shares = shares
        .map(|s| format!("{}:{}/{}/{}/{}", s.node, s.tasks, s.cpus, s.gpu_set().len(), s.memory));
    Vec::from_iter(shares).join(" ")
}

#[test]
fn requests_on_an_idle_cluster() {
    for (words, expected) in [
        ("", "n1:1/1/0/1G"),
        ("nodes=2 ntasks=5", "n1:4/4/0/4G n2:1/1/0/1G"),
        ("ntasks=20", "n1:16/16/0/16G n2:4/4/0/4G"),
        ("ntasks=5 ntasks-per-node=4", "n1:3/3/0/3G n2:2/2/0/2G"),
        ("ntasks=2 cpus-per-task=9", "n1:1/9/0/9G n2:1/9/0/9G"),
        ("ntasks=10 mem-per-cpu=8G", "n1:8/8/0/64G n2:2/2/0/16G"),
        ("nodes=2-3", "n1:1/1/0/1G n2:1/1/0/1G n3:1/1/0/1G"),
        ("mem=0", "n1:1/1/0/64G"),
        ("gres=gpu:v100:2 cpus-per-gpu=4 mem-per-gpu=3G", "n3:1/8/2/6G"),
        ("gpus=12", "n1:1/1/6/1G n2:1/1/6/1G"),
        ("gres=gpu:2 gpus=4", "n1:1/1/2/1G n2:1/1/2/1G"),
        ("ntasks=3 gpus-per-task=4", "n1:2/2/8/2G n2:1/1/4/1G"),
        ("gpus=4 gpus-per-task=2", "n1:2/2/4/2G"),
        ("gpus=3 ntasks-per-gpu=2", "n1:6/6/3/6G"),
        ("ntasks=6 ntasks-per-gpu=3", "n1:6/6/2/6G"),
        ("gres=gpu:4 ntasks-per-gpu=2", "n1:8/8/4/8G"),
        ("exclusive gres=gpu:1 mem=2G", "n1:1/16/8/2G"),
        ("exclusive nodes=2 ntasks=5", "n1:3/16/8/16G n2:2/16/8/16G"),
    ] {
        assert_eq!(shares(&mut Rig::new(), words), expected, "{words}");
    }
}

#[test]
fn features_and_node_lists_narrow_the_choice() {
    for (words, expected) in [
        ("nodes=2 constraint=v100", "n[3-4]"),
        ("nodes=2 constraint=[a100|v100] exclude=n1", "n[3-4]"),
        ("constraint=[a100*1&v100*2]", "n[1,3-4]"),
        ("prefer=v100", "n3"),
        ("nodes=3 prefer=v100", "n[1-3]"),
        ("nodelist=n4,n1", "n[1,4]"),
        ("nodes=3 nodelist=n4 exclude=n1", "n[2-4]"),
        ("nodes=1 nodelist=n[3-4]", "n3"),
        ("nodes=2 contiguous exclude=n2", "n[3-4]"),
        ("partition=debug,gpu constraint=v100", "n3"),
    ] {
        let mut rig = Rig::new();
        let job = rig.submit(words);
        assert_eq!(rig.status(&job), expected, "{words}");
    }
}

#[test]
fn memory_licenses_and_counted_resources_run_out() {
    for (words, reason) in [
        ("nodelist=n1 mem=40G", "Resources"),
        ("nodelist=n1 gres=nvme:3", "Resources"),
        ("licenses=solver:2", "Licenses"),
    ] {
        let mut rig = Rig::new();
        let (first, second) = (rig.submit(words), rig.submit(words));
        assert_eq!(rig.status(&second), reason, "{words}");
        rig.exit(&first, 0);
        assert_eq!(rig.status(&second), "n1", "{words}");
    }
}

#[test]
fn a_node_kept_for_one_user_admits_only_that_users_jobs() {
    let mut rig = Rig::new();
    rig.submit("nodelist=n1 exclusive=user time=5");
    rig.try_submit(BOB, "nodelist=n1").unwrap();
    rig.submit("nodelist=n1 time=1");
    assert_eq!(rig.statuses("1 2 3"), "n1 Resources n1");
}

#[test]
fn one_node_is_chosen_by_weight_then_ring_then_tightness() {
    let wire = |settings: &mut Settings| {
        settings.nodes[0].machine = builtin("pcie-ethernet").map(Into::into);
        settings.nodes[1].machine = builtin("dgx-a100").map(Into::into);
        settings.nodes[2].machine = builtin("dgx-a100").map(Into::into);
        settings.nodes[3].machine = builtin("hgx-h100").map(Into::into);
        settings.nodes[3].weight = 10;
    };
    let mut rig = Rig::with(wire);
    rig.submit("nodelist=n3 gres=gpu:4");
    let jobs =
        ["gres=gpu:2", "gres=gpu:8", "gres=gpu:8", "gres=gpu:8"].map(|words| rig.submit(words));
    assert_eq!(rig.statuses(&jobs.join(" ")), "n3 n2 n1 n4");
    let share = rig.view("2").job.run.as_ref().unwrap().shares[0].clone();
    assert_eq!((share.quality.ring, share.nics.len()), (Some(Link::NvLink(12)), 2));
}

#[test]
fn enforced_binding_waits_for_cores_next_to_the_gpus() {
    let mut rig =
        Rig::with(|settings| settings.nodes[0].machine = builtin("dgx-1").map(Into::into));
    let half = builtin("dgx-1").unwrap().cpus() / 2;
    rig.submit(&format!("nodelist=n1 gres=gpu:1 cpus-per-task={half} mem=1G"));
    rig.submit("nodelist=n1 gres=gpu:4 mem=1G");
    let loose = rig.submit("nodelist=n1 gres=gpu:1 mem=1G");
    let bound = rig.submit("nodelist=n1 gres=gpu:1 mem=1G enforce-binding");
    assert_eq!(rig.statuses(&format!("{loose} {bound}")), "n1 Resources");
}

#[test]
fn memory_over_the_limit_per_cpu_costs_cpus() {
    let limit = |settings: &mut Settings| {
        settings.policy.max_memory = Some(MemoryRequest::PerCpu(Megabytes(2048)))
    };
    assert_eq!(shares(&mut Rig::with(limit), "mem-per-cpu=6G"), "n1:1/3/0/6G");
    assert_eq!(shares(&mut Rig::with(limit), "mem=7G"), "n1:1/4/0/7G");
}
