//! What a step gets of a job that runs no other. Unless a test says otherwise, Slurm gives the same.

use skerry_model::RefusalCode::*;
use skerry_model::{JobId, Megabytes, StepRequest};
use skerry_topology::Machine;

use crate::rig::*;
use crate::step_rig::*;

#[track_caller]
fn check_ranks(job: &str, cases: &[(&str, &str)]) {
    let mut rig = Rig::running(job);
    for (words, expected) in cases {
        assert_eq!(
            by_node(&rig.brief_step(words), |share| share.ranks.clone()),
            *expected,
            "{words}"
        );
    }
}

#[track_caller]
fn check_gpus(job: &str, cases: &[(&str, &str)]) {
    let mut rig = Rig::running(job);
    for (words, expected) in cases {
        assert_eq!(by_node(&rig.brief_step(words), |share| share.gpus.len()), *expected, "{words}");
    }
}

#[test]
fn a_step_spreads_over_as_many_of_the_jobs_nodes_as_it_can() {
    check_ranks(
        "nodes=3 exclusive",
        &[
            ("", "n1:0 n2:1 n3:2"),
            ("ntasks=1", "n1:0"),
            ("ntasks=7", "n1:0-2 n2:3-4 n3:5-6"),
            ("nodes=2", "n1:0 n2:1"),
            ("nodes=3 ntasks=1", "n1:0"),
            ("nodes=1-2 ntasks=5", "n1:0-2 n2:3-4"),
            ("nodes=2-5", "n1:0 n2:1 n3:2"),
            ("ntasks-per-node=2", "n1:0-1 n2:2-3 n3:4-5"),
            ("ntasks=4 ntasks-per-node=2", "n1:0-1 n2:2 n3:3"),
            ("ntasks=7 ntasks-per-node=2", "n1:0-2 n2:3-4 n3:5-6"),
            ("cpus-per-task=4", "n1:0-3 n2:4-7 n3:8-11"),
            ("nodes=1 cpus-per-task=5", "n1:0-2"),
        ],
    );
}

#[test]
fn a_step_picks_nodes_by_name_place_or_feature() {
    check_ranks(
        "nodes=3 exclusive",
        &[
            ("nodelist=n2 ntasks=4", "n2:0-3"),
            ("nodelist=n3,n1", "n1:0 n3:1"),
            ("nodelist=n3 nodes=2", "n1:0 n3:1"),
            ("nodelist=n[2-3] ntasks=1", "n2:0"),
            ("exclude=n1,n4 ntasks=4", "n2:0-1 n3:2-3"),
            ("relative=1 ntasks=2", "n2:0 n3:1"),
            ("relative=2 nodes=1", "n3:0"),
            ("constraint=v100 ntasks=1", "n3:0"),
        ],
    );
}

#[test]
fn a_distribution_deals_so_many_ranks_at_a_time() {
    check_ranks(
        "nodes=3 exclusive",
        &[
            ("ntasks=7 plane=1", "n1:0,3,6 n2:1,4 n3:2,5"),
            ("ntasks=7 plane=2", "n1:0-1,6 n2:2-3 n3:4-5"),
            ("ntasks=9 plane=2", "n1:0-1,6-7 n2:2-3,8 n3:4-5"),
            ("ntasks=4 plane=4", "n1:0-1 n2:2 n3:3"),
            ("ntasks=20 pack", "n1:0-15 n2:16-18 n3:19"),
            ("arbitrary=n2,n1,n2,n2", "n1:1 n2:0,2-3"),
        ],
    );
}

#[test]
fn tasks_go_where_an_uneven_job_has_cpus() {
    check_ranks(
        "ntasks=20",
        &[
            ("ntasks=6", "n1:0-2 n2:3-5"),
            ("ntasks=10", "n1:0-5 n2:6-9"),
            ("ntasks-per-node=5", "n1:0-5 n2:6-9"),
            ("ntasks=12 plane=3", "n1:0-2,6-8,10-11 n2:3-5,9"),
            ("ntasks=30 overcommit", "n1:0-20 n2:21-29"),
        ],
    );
}

#[test]
fn a_step_takes_all_the_jobs_cpus_on_a_node_unless_it_counts_them() {
    let mut rig = Rig::running("nodes=2 ntasks-per-node=8 gres=gpu:4");
    for (words, cpus) in [
        ("ntasks=1", "n1:8"),
        ("ntasks=3 exact", "n1:2 n2:1"),
        ("ntasks=2 cpus-per-task=3", "n1:3 n2:3"),
        ("ntasks=1 gpus=2 cpus-per-gpu=3", "n1:6"),
        ("ntasks=1 cpus-per-task=17 overcommit", "n1:8"),
    ] {
        assert_eq!(by_node(&rig.brief_step(words), |share| share.cpus), cpus, "{words}");
    }
    assert_eq!(rig.brief_step("nodes=1 ntasks=2 gpus=2 cpus-per-gpu=3").cpus_per_task, 3);
}

#[test]
fn steps_get_whole_cores() {
    let mut rig = Rig::with(|settings| {
        settings.nodes[0].machine = Some(Machine::plain(1, 4, 2, Megabytes(65_536)).into());
    });
    rig.submit("nodelist=n1 ntasks=6");
    for (words, cores) in [
        ("ntasks=1 exact", 1),
        ("ntasks=3 exact", 2),
        ("ntasks=3 exact threads-per-core=1", 3),
        ("ntasks=2 exact ntasks-per-core=1", 2),
    ] {
        let share = &rig.brief_step(words).shares[0];
        assert_eq!((share.cores.len(), share.cpus), (cores, 2 * cores), "{words}");
    }
    // Slurm would run this once on each thread.
    rig.submit("nodelist=n1 cpus-per-task=1");
    assert_eq!(rig.step_in(JobId(2), "cpus-per-task=1").unwrap().tasks(), 1);
}

#[test]
fn a_step_counts_its_gpus_in_any_of_a_jobs_ways() {
    check_gpus(
        "nodes=2 ntasks-per-node=4 gres=gpu:4",
        &[
            ("ntasks=1 gres=gpu:A100:2", "n1:2"),
            ("ntasks=1 gres=gpu:0", "n1:0"),
            ("ntasks=1 gres=none", "n1:0"),
            ("ntasks=2 gpus=3", "n1:2 n2:1"),
            ("gpus=1", "n1:1 n2:0"),
            ("ntasks=3 gpus-per-task=2", "n1:4 n2:2"),
            ("gpus=2 ntasks-per-gpu=2", "n1:1 n2:1"),
            ("gpus=1 ntasks-per-gpu=2", "n1:1"),
            ("ntasks=6 ntasks-per-gpu=2", "n1:2 n2:1"),
            ("ntasks-per-gpu=1", "n1:4 n2:4"),
            ("ntasks=1 gres=gpu:4 gpus=1", "n1:1"),
        ],
    );
}

#[test]
fn a_step_that_names_no_gpus_asks_as_its_job_did() {
    check_gpus(
        "nodes=2 ntasks-per-node=2 gres=gpu:4",
        &[("", "n1:4 n2:4"), ("ntasks=1 exact", "n1:4")],
    );
    check_gpus(
        "nodes=2 ntasks=4 gpus-per-task=2",
        &[("ntasks=1", "n1:2"), ("ntasks=4", "n1:4 n2:4")],
    );
    check_gpus("nodes=2 exclusive gres=gpu:2", &[("", "n1:2 n2:2"), ("gres=gpu:8", "n1:8 n2:8")]);
    check_gpus("nodes=2 exclusive gpus=3", &[("", "n1:2 n2:1")]);
    check_gpus("exclusive", &[("", "n1:0")]);
    // Slurm refuses this, since one node has not all six.
    check_gpus("nodes=2 gpus=6", &[("ntasks=1", "n1:3")]);
}

#[test]
fn a_launcher_gets_all_the_gpus_for_its_ranks() {
    check_gpus("nodes=2 ntasks=4 gpus-per-task=2", &[("all-gpus", "n1:4 n2:4")]);
    check_gpus("exclusive gres=gpu:2", &[("all-gpus", "n1:8")]);
}

#[test]
fn a_step_that_can_never_fit_is_told_what_the_job_has() {
    let mut rig = Rig::running("nodes=2 ntasks-per-node=2 mem=2G gres=gpu:2");
    // A step in the way must not turn a refusal into a wait without end.
    rig.step("").unwrap();
    for (words, code, cause) in [
        ("ntasks=5", TooManyProcessors, "more CPUs on its 2 node(s) than the job has: 2 on n[1-2]"),
        ("ntasks=1 cpus-per-task=3", TooManyProcessors, "CPUs on its 1 node(s)"),
        ("gpus=2 cpus-per-gpu=3", TooManyProcessors, "CPUs"),
        ("mem=3G", InvalidMemory, "2G on n[1-2]"),
        ("ntasks=4 mem-per-cpu=2G", TooManyProcessors, "memory"),
        ("gpus=2 mem-per-gpu=3G", InvalidGres, "memory"),
        ("gres=gpu:3", InvalidGres, "2 a100 on n[1-2]"),
        ("gres=gpu:v100:1", InvalidGres, "2 a100 on n[1-2]"),
        ("ntasks=1 gpus=3", InvalidGres, "GPUs"),
        ("gres=nvme:1", InvalidGres, "none on n[1-2]"),
        ("ntasks=3 gpus-per-task=2", TooManyProcessors, "GPUs"),
        ("ntasks=6 gpus-per-task=1 overcommit", InsufficientGres, "GPUs"),
        ("nodes=1 ntasks=513 overcommit", BadTaskCount, "at most 512"),
        ("ntasks=4000000000 overcommit", BadTaskCount, "at most 1000000"),
        ("ntasks=2 arbitrary=n1,n2,n1", BadTaskCount, "one node for each task"),
        ("ntasks=0", InvalidArgument, "--ntasks"),
        ("threads-per-core=2", TooManyThreads, "1 thread(s) of each core"),
        ("nodelist=n3", NodeConfigUnavailable, "n3 is not among the job's nodes, n[1-2]"),
        ("arbitrary=n1,n4", NodeConfigUnavailable, "n4 is not among"),
        ("nodelist=n[1-2] nodes=1", NodeConfigUnavailable, "names 2 nodes"),
        ("nodelist=n1 exclude=n1", NodeConfigUnavailable, "rules out n1"),
        ("constraint=v100", NodeConfigUnavailable, "rules out all of n[1-2]"),
        ("relative=2", InvalidNodeCount, "counts from 0"),
    ] {
        let refusal = rig.step(words).unwrap_err();
        assert_eq!(refusal.code, code, "{words}: {refusal}");
        assert!(refusal.cause.contains(cause), "{words}: {refusal}");
    }
    assert_eq!(rig.step("nodes=3").unwrap_err().detail, "Only allocated 2 nodes asked for 3");
    assert_eq!(rig.step("overlap").unwrap().id.to_string(), "1.1", "refusals take no number");
}

#[test]
fn only_the_owner_of_a_running_job_gets_a_step() {
    let mut rig = Rig::running("");
    rig.submit("hold");
    rig.submit("");
    rig.exit("3", 0);
    let plain = StepRequest::default();
    let named = |name: &str| StepRequest { name: name.into(), ..StepRequest::default() };
    for (caller, job, request, code) in [
        (BOB, 1, &plain, AccessDenied),
        (ALICE, 2, &plain, Pending),
        (ALICE, 3, &plain, AlreadyEnding),
        (ALICE, 4, &plain, InvalidJobId),
        (ALICE, 1, &named(&"x".repeat(1025)), TooLong),
        (ALICE, 1, &named("a\0b"), InvalidArgument),
    ] {
        assert_eq!(rig.scheduler.create_step(caller, JobId(job), request).unwrap_err().code, code);
    }
    assert_eq!(rig.scheduler.create_step(ROOT, JobId(1), &plain).unwrap().tasks(), 1);
}
