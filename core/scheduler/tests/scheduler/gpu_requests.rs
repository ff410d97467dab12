//! Asking for GPUs by model, memory and wiring.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use skerry_model::{Megabytes, RefusalCode};
use skerry_topology::builtin;

use crate::rig::{ALICE, Rig};
use crate::seeded::seeded;

/// Gives a node's GPUs, from the one at `first` on, another model and size.
fn refit(settings: &mut skerry_config::Settings, node: usize, first: usize, kind: &str, size: u64) {
    for gpu in &mut settings.nodes[node].machine.as_mut().map(Arc::make_mut).unwrap().gpus[first..]
    {
        (gpu.kind, gpu.memory) = (Some(kind.into()), Some(Megabytes(size)));
    }
}

/// Every node is that built-in machine.
fn all(name: &str) -> Rig {
    Rig::with(|settings| {
        settings.nodes.iter_mut().for_each(|node| node.machine = builtin(name).map(Into::into))
    })
}

/// Each node with the job's GPUs there.
fn held(rig: &Rig, job: &str) -> String {
    let run = rig.view(job).job.run.clone().unwrap();
    let shares = run.shares.iter().map(|share| format!("{}:{}", share.node, share.gpu_set()));
    Vec::from_iter(shares).join(" ")
}

fn cause(rig: &mut Rig, words: &str) -> String {
    let refusal = rig.try_submit(ALICE, words).unwrap_err();
    assert_eq!(refusal.code, RefusalCode::NodeConfigUnavailable, "{words}");
    refusal.cause
}

#[test]
fn a_node_with_two_models_gives_a_job_one() {
    let mut rig = Rig::with(|settings| refit(settings, 0, 3, "l40s", 46_068));
    rig.submit("nodelist=n1 gres=gpu:4");
    rig.submit("nodelist=n1 gres=gpu:4");
    assert_eq!((held(&rig, "1"), rig.status("2")), ("n1:3-6".into(), "Resources".into()));
    assert!(rig.view("2").explanation.to_string().contains("GPUs of one model"));
    rig.act(ALICE, "2", skerry_model::JobAction::Cancel).unwrap();
    rig.submit("nodelist=n1 gres=gpu:4 gpu-models=mixed");
    assert_eq!(held(&rig, "3"), "n1:0-2,7");
    assert_eq!(
        cause(&mut rig, "nodelist=n1 gres=gpu:6"),
        "it would need GPUs of different models (a100, l40s, v100); --gpu-models=mixed allows that"
    );
    rig.submit("nodelist=n1 gres=gpu:a100:3 gres=gpu:l40s:3");
}

#[test]
fn a_constraint_that_names_a_model_gets_that_model() {
    for (request, expected) in [
        ("constraint=l40s gres=gpu:1", "4-7"),
        ("constraint=a100 gres=gpu:1", "0-3"),
        ("constraint=l40s gres=gpu:4", "4-7"),
        ("constraint=l40s gres=gpu:4 gpu-models=mixed", "4-7"),
        ("constraint=l40s gres=gpu:a100:2", "0-3"),
        ("constraint=a100&l40s gres=gpu:8 gpu-models=mixed", "0-7"),
    ] {
        let mut rig = Rig::with(|settings| refit(settings, 0, 4, "l40s", 46_068));
        rig.submit(&format!("nodelist=n1 {request}"));
        let given = rig.view("1").job.run.clone().unwrap().shares[0].gpu_set();
        let expected: skerry_model::IndexSet = expected.parse().unwrap();
        assert!(given.iter().all(|gpu| expected.contains(gpu)), "{request}: {given}");
    }
    let mut rig = Rig::with(|settings| refit(settings, 0, 4, "l40s", 46_068));
    assert!(cause(&mut rig, "constraint=l40s gres=gpu:5").ends_with("has over 4 of them"));
}

#[test]
fn a_job_waits_for_one_model_on_all_its_nodes() {
    for request in ["nodes=2 gres=gpu:8", "gpus=16", "ntasks=4 gpus-per-task=4"] {
        let mut rig = Rig::new();
        rig.submit("nodelist=n1 gres=gpu:1");
        rig.submit("nodelist=n3 gres=gpu:1");
        rig.submit(request);
        assert_eq!(rig.status("3"), "Resources", "{request}");
        assert_eq!(rig.view("3").planned_nodes.to_string(), "n[1-2]");
        rig.submit(&format!("{request} gpu-models=mixed time=1"));
        assert_eq!(rig.status("4"), "n[2,4]");
        rig.exit("4", 0);
        rig.exit("2", 0);
        assert_eq!(rig.status("3"), "n[3-4]");
    }
}

#[test]
fn nodes_differ_in_model_only_if_no_model_could_ever_hold_the_job() {
    let mut rig = Rig::new();
    assert!(cause(&mut rig, "nodes=3 gres=gpu:1 gpu-models=same").contains("different models"));
    assert!(rig.try_submit(ALICE, "nodes=2 gres=gpu:1").unwrap().warnings.is_empty());
    let accepted = rig.try_submit(ALICE, "nodes=4 gres=gpu:1").unwrap();
    assert!(accepted.warnings[0].contains("its nodes may differ"));
    assert_eq!(rig.status(&accepted.job.to_string()), "n[1-4]");
}

#[test]
fn weight_and_preference_decide_between_models() {
    let mut rig = Rig::with(|settings| settings.nodes[1].weight = 9);
    rig.submit("nodes=2 gres=gpu:1");
    rig.submit("nodes=2 gres=gpu:1 prefer=a100");
    assert_eq!(rig.statuses("1 2"), "n[3-4] n[1-2]");
}

#[test]
fn a_gpu_of_unknown_model_goes_with_any() {
    let mut rig = Rig::with(|settings| {
        settings.nodes[3]
            .machine
            .as_mut()
            .map(Arc::make_mut)
            .unwrap()
            .gpus
            .iter_mut()
            .for_each(|gpu| gpu.kind = None);
    });
    rig.submit("nodes=3 gres=gpu:1 gpu-models=same");
    assert_eq!(rig.status("1"), "n[1-2,4]");
}

#[test]
fn memory_goes_by_the_size_that_a_gpu_is_sold_as() {
    let mut rig = Rig::with(|settings| {
        refit(settings, 0, 0, "a100", 40_960);
        refit(settings, 1, 0, "a100", 40_960);
        refit(settings, 1, 6, "h100", 81_559);
    });
    rig.submit("gpus=2 gpu-mem=80G");
    rig.submit("gpus=1 gpu-mem=41G");
    assert_eq!((held(&rig, "1"), rig.status("2")), ("n2:6-7".into(), "Resources".into()));
    for (words, expected) in [
        ("gpus=1 gpu-mem=81G", "it asks for GPUs of 81G, and no such GPU in gpu has over 80G"),
        ("gpus=a100:1 gpu-mem=41G", "no such GPU in gpu has over 40G"),
        ("gres=gpu:3 gpu-mem=41G", "it needs 3 GPUs of 41G on one node"),
        ("nodes=3 gres=gpu:1 gpu-mem=1G", "and there are 16 on 2 node(s) in gpu"),
        ("gpus=v100:1 gpu-mem=1G", "no node in gpu tells the memory of such GPUs"),
    ] {
        let cause = cause(&mut rig, words);
        assert!(cause.contains(expected), "{words}: {cause}");
    }
    assert_eq!(rig.try_submit(ALICE, "gpu-mem=1G").unwrap_err().code, RefusalCode::InvalidGres);
}

#[test]
fn require_waits_for_the_best_ring_where_prefer_takes_what_is_free() {
    let mut rig = all("pcie-bridged");
    (0..8).for_each(|_| _ = rig.submit("nodelist=n1 gres=gpu:1"));
    let holder = |rig: &Rig, gpu| (1..=8).map(|it| it.to_string()).find(|it| held(rig, it) == gpu);
    let [first, partner, other] = ["n1:0", "n1:1", "n1:2"].map(|gpu| holder(&rig, gpu).unwrap());
    rig.exit(&first, 0);
    rig.exit(&other, 0);
    let strict = rig.submit("nodelist=n1 gres=gpu:2 gpu-topology=require");
    assert_eq!(
        rig.view(&strict).explanation.to_string(),
        "under --gpu-topology=require it waits for at most 1 node(s), a ring of NV12"
    );
    let lax = rig.submit("nodelist=n1 gres=gpu:2 time=1");
    assert_eq!(held(&rig, &lax), "n1:0,2");
    rig.exit(&lax, 0);
    rig.exit(&partner, 0);
    assert_eq!(held(&rig, &strict), "n1:0-1");
}

#[test]
fn require_never_splits_what_one_node_could_hold() {
    for request in ["gpus=4", "ntasks=4 gpus-per-task=1"] {
        let mut rig = all("pcie-bridged");
        (1..=4).for_each(|node| _ = rig.submit(&format!("nodelist=n{node} gres=gpu:6")));
        let strict = rig.submit(&format!("{request} gpu-topology=require"));
        assert_eq!(rig.status(&strict), "Resources");
        rig.exit("3", 0);
        assert_eq!(rig.status(&strict), "n3");
    }
}

#[test]
fn require_asks_no_more_than_the_hardware_has_for_all_the_nodes() {
    let mut rig = Rig::with(|settings| {
        let names = ["dgx-1", "dgx-1", "pcie-ethernet", "hgx-h100"];
        settings
            .nodes
            .iter_mut()
            .zip(names)
            .for_each(|(node, name)| node.machine = builtin(name).map(Into::into));
    });
    rig.submit("nodelist=n4 gres=gpu:8");
    rig.submit("nodes=2 gres=gpu:2 gpu-topology=require");
    rig.submit("gres=gpu:2 gpu-topology=require");
    assert_eq!(rig.statuses("2 3"), "n[1-2] Resources");
}

fn request() -> impl Strategy<Value = String> {
    let count = prop_oneof![
        (1..=12).prop_map(|gpus| format!("gpus={gpus}")),
        (1..=3, 1..=6).prop_map(|(nodes, gpus)| format!("nodes={nodes} gres=gpu:{gpus}")),
        (1..=5, 1..=3).prop_map(|(tasks, gpus)| format!("ntasks={tasks} gpus-per-task={gpus}")),
    ];
    (count, select(&["", "gpu-mem=48G"][..]), select(&["prefer", "require"][..])).prop_map(
        |(count, memory, rule)| format!("{count} {memory} gpu-topology={rule} gpu-models=same"),
    )
}

proptest! {
    #![proptest_config(seeded(1, 48))]

    #[test]
    fn every_accepted_job_runs_at_last_on_one_model_of_the_size_it_asked(
        splits in prop::array::uniform4(0..=8_usize),
        requests in prop::collection::vec(request(), 1..12),
    ) {
        let mut rig = Rig::with(|settings| {
            for (node, name) in ["dgx-1", "dgx-1", "pcie-bridged", "pcie-bridged"].iter().enumerate() {
                settings.nodes[node].machine = builtin(name).map(Into::into);
                refit(settings, node, 0, "small", 16_384);
                refit(settings, node, splits[node], "large", 46_068);
            }
        });
        let accepted = requests.iter().filter_map(|words| rig.try_submit(ALICE, words).ok());
        let mut left = Vec::from_iter(accepted.map(|it| it.job.to_string()));
        while !left.is_empty() {
            let running = left.iter().position(|id| rig.view(id).job.run.is_some());
            let id = left.remove(running.expect("jobs wait on an idle cluster"));
            let job = rig.view(&id).job;
            let grants = job.run.iter().flat_map(|run| &run.shares).flat_map(|share| &share.gpus);
            let mut kinds = Vec::from_iter(grants.filter_map(|grant| grant.kind.as_deref()));
            kinds.dedup();
            let may_be_small = job.spec.resources.gpu_memory.is_none();
            prop_assert!(kinds == ["large"] || kinds == ["small"] && may_be_small, "{kinds:?}");
            rig.exit(&id, 0);
        }
    }
}
