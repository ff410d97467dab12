//! Requests that can never run are refused, with the cause.

use skerry_config::PartitionLimitCheck;
use skerry_model::RefusalCode::*;
use skerry_model::{JobId, PartitionState, PartitionUpdate};

use crate::rig::*;

#[test]
fn each_refusal_names_its_cause_and_leaves_no_job() {
    let mut rig = Rig::new();
    for (words, code, cause) in [
        ("partition=nowhere", InvalidPartition, "only: gpu, debug"),
        ("gres=gpu:9", NodeConfigUnavailable, "has over 8"),
        ("gres=gpu:h100:1", NodeConfigUnavailable, "the types there are: a100, v100"),
        ("gres=gpu:a100:1 constraint=v100", NodeConfigUnavailable, "among n[3-4]"),
        ("gres=fpga:1", InvalidGres, "only: gpu, nvme"),
        ("gres=nvme:5", NodeConfigUnavailable, "has over 4"),
        ("gpus=33", NodeConfigUnavailable, "32 GPUs in all"),
        ("cpus-per-task=17", NodeConfigUnavailable, "has over 16"),
        ("mem=65G", NodeConfigUnavailable, "has over 64G"),
        ("constraint=h100", InvalidFeature, "a100, v100"),
        ("nodelist=n9", InvalidNodeName, "n9"),
        ("nodelist=n3 partition=debug", NodeConfigUnavailable, "n3 is not in partition debug"),
        ("licenses=solver:3", InvalidLicenses, "only 2"),
        ("nodes=2 gpus=1", InvalidNodeCount, "at least 2"),
        ("mem-per-gpu=1G", InvalidGres, "no GPU"),
        ("exclusive mem-per-cpu=8G", NodeConfigUnavailable, "memory"),
        ("nice=-1", InvalidNice, "administrator"),
        ("time=5 time-min=10", InvalidTimeMin, "5:00"),
        ("dependency=afterok:999", Dependency, "999"),
        (&format!("name={}", "x".repeat(1025)), TooLong, "1024"),
    ] {
        let refusal = rig.try_submit(ALICE, words).unwrap_err();
        assert!(refusal.code == code && refusal.cause.contains(cause), "{words}: {refusal}");
    }
    assert_eq!(rig.submit(""), "1");
}

#[test]
fn a_job_over_its_partitions_limits_waits_and_says_why() {
    let mut rig = Rig::new();
    let accepted = rig.try_submit(ALICE, "partition=debug time=45").unwrap();
    assert!(accepted.warnings[0].contains("MaxTime of partition debug, 30:00"), "{accepted:?}");
    rig.submit("partition=debug nodes=2");
    assert_eq!(rig.statuses("1 2"), "PartitionTimeLimit PartitionNodeLimit");
    assert!(rig.view("2").explanation.to_string().contains("MaxNodes=1"));

    let update = PartitionUpdate {
        name: "debug".into(),
        max_time: "60".parse().ok(),
        ..PartitionUpdate::default()
    };
    rig.scheduler.update_partition(&update).unwrap();
    rig.settle();
    assert_eq!(rig.status("1"), "n1");
}

#[test]
fn enforced_limits_refuse_at_once() {
    let mut rig =
        Rig::with(|settings| settings.policy.partition_limit_check = PartitionLimitCheck::Any);
    assert_eq!(
        rig.try_submit(ALICE, "partition=debug time=45").unwrap_err().code,
        InvalidTimeLimit
    );
    assert!(rig.try_submit(ALICE, "partition=debug,gpu time=45").is_ok());
}

#[test]
fn only_an_operator_submits_with_a_priority() {
    let mut rig = Rig::new();
    for (caller, job, fixed, warnings) in [(ALICE, "1", None, 1), (ROOT, "2", Some(7), 0)] {
        let mut asked = submission(caller, "");
        asked.spec.priority = Some(7);
        assert_eq!(rig.scheduler.submit(asked).unwrap().warnings.len(), warnings);
        rig.settle();
        assert_eq!(rig.view(job).job.fixed_priority, fixed);
    }
}

#[test]
fn partitions_keep_out_whom_they_should() {
    let mut rig = Rig::with(|settings| settings.partitions[1].allow_groups = vec!["lab".into()]);
    assert_eq!(rig.try_submit(ALICE, "partition=debug").unwrap_err().code, GroupNotPermitted);
    let member = skerry_scheduler::Submission {
        groups: vec!["lab".into()],
        ..submission(ALICE, "partition=debug")
    };
    assert!(rig.scheduler.submit(member).is_ok());

    let drain = PartitionUpdate {
        name: "gpu".into(),
        state: Some(PartitionState::Drain),
        ..PartitionUpdate::default()
    };
    rig.scheduler.update_partition(&drain).unwrap();
    rig.settle();
    rig.restart();
    assert_eq!(rig.try_submit(ALICE, "").unwrap_err().code, PartitionUnavailable);
}

#[test]
fn the_queue_has_a_first_id_and_a_limit() {
    let mut rig = Rig::with(|settings| {
        (settings.policy.first_job_id, settings.policy.max_job_count) = (JobId(500), 1)
    });
    assert_eq!(rig.try_submit(ALICE, "array=1-2").unwrap_err().code, QueueFull);
    assert_eq!(rig.submit(""), "500");
    assert_eq!(rig.try_submit(ALICE, "").unwrap_err().code, QueueFull);
}
