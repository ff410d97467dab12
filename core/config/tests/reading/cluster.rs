use std::path::Path;

use skerry_config::NoticeKind::{Blocking, Inconsistent, Needless, Partial, Unsupported};
use skerry_config::{Settings, expand_path};
use skerry_model::{Megabytes, MemoryRequest};

use crate::{Site, assert_refused};

#[test]
fn an_empty_file_is_the_same_as_none() {
    assert_eq!(Site::new("").settings(), Settings::default());
    assert_eq!(skerry_config::load(None).unwrap().settings, Settings::default());
}

#[test]
fn honoured_keys_show_in_the_listing_as_slurm_spells_them() {
    let rows = [
        ("ClusterName=Lab", "ClusterName = lab"),
        ("SlurmctldHost=head(10.0.0.1)", "SlurmctldHost[0] = head(10.0.0.1)"),
        ("ControlAddr=10.0.0.1 ControlMachine=head", "SlurmctldHost[0] = head(10.0.0.1)"),
        ("SlurmctldPort=6820-6825", "SlurmctldPort = 6820"),
        ("SlurmctldPort=0", "SlurmctldPort = 0"),
        ("SlurmdDebug=5", "SlurmdDebug = debug"),
        ("SlurmdSpoolDir=/spool/%n", "SlurmdSpoolDir = /spool/%n"),
        ("KillWait=3", "KillWait = 3 sec"),
        ("KillOnBadExit=1", "KillOnBadExit = 1"),
        ("Waittime=20", "WaitTime = 20 sec"),
        ("UnkillableStepTimeout=180", "UnkillableStepTimeout = 180 sec"),
        ("UnkillableStepTimeout=0", "UnkillableStepTimeout = 1 sec"),
        ("UnkillableStepProgram=/bin/page", "UnkillableStepProgram = /bin/page"),
        ("MpiDefault=PMIx_v4", "MpiDefault = pmix"),
        ("MpiDefault=mpi/pmi2", "MpiDefault = pmi2"),
        ("MinJobAge=0", "MinJobAge = 0 sec"),
        ("SlurmdTimeout=0", "SlurmdTimeout = 0 sec"),
        ("FirstJobId=5000", "FirstJobId = 5000"),
        ("MaxArraySize=4000001", "MaxArraySize = 4000001"),
        ("MaxStepCount=40000", "MaxStepCount = 40000"),
        ("DefMemPerCPU=1024", "DefMemPerCPU = 1024"),
        ("MaxMemPerNode=2G", "MaxMemPerNode = 2048"),
        ("DefMemPerGPU=9 DefCpuPerGPU=2", "JobDefaults = DefCpuPerGPU=2,DefMemPerGPU=9"),
        ("SelectTypeParameters=CR_Core,CR_LLN", "SelectTypeParameters = CR_CORE"),
        ("SelectType=select/linear", "SelectTypeParameters = NONE"),
        ("SchedulerType=sched/builtin", "SchedulerType = sched/builtin"),
        (
            "AccountingStorageEnforce=Safe,qos",
            "AccountingStorageEnforce = associations,limits,qos,safe",
        ),
        ("EnforcePartLimits=yes", "EnforcePartLimits = ANY"),
        ("ReturnToService=2", "ReturnToService = 2"),
        ("JobRequeue=0", "JobRequeue = 0"),
        ("JobFileAppend=1", "JobFileAppend = 1"),
        ("TaskPlugin=task/none", "TaskPlugin = (null)"),
        ("FastSchedule=2", "SlurmdParameters = config_overrides"),
        ("DependencyParameters=kill_invalid_depend", "DependencyParameters = kill_invalid_depend"),
        ("GresTypes=nic,gpu,mps", "GresTypes = gpu,nic"),
        ("Licenses=solver:2,cad", "Licenses = solver:2,cad"),
        ("PropagateResourceLimits=stack,CORE", "PropagateResourceLimits = CORE,STACK"),
        ("PropagateResourceLimits=all", "PropagateResourceLimits = ALL"),
        (
            "PropagateResourceLimitsExcept=ALL PropagateResourceLimits=CORE",
            "PropagateResourceLimits = NONE",
        ),
    ];
    for (text, expected) in rows {
        let listing = Site::new(text).settings().listing();
        let lines: Vec<_> = listing.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        assert!(lines.iter().any(|line| line == expected), "{text} gave {lines:#?}");
    }
}

#[test]
fn values_out_of_range_are_refused() {
    for (text, cause) in [
        ("MaxArraySize=4000002", "from 0 to 4000001"),
        ("MaxJobCount=5000001", "from 1 to 5000000"),
        ("FirstJobId=4294967297", "from 1 to"),
        ("SlurmctldPort=72353", "from 0 to 65535"),
        ("KillWait=18446744073709551619", "too large"),
        ("MpiDefault=pmi", "none of none, pmi2, pmix"),
        ("SelectType=select/cray", "none of select/cons_tres"),
        ("SchedulerParameters=requeue_delay=soon", "SchedulerParameters=requeue_delay:"),
        ("Licenses=a:1,a:2", "listed twice"),
        ("PropagateResourceLimitsExcept=MEMLOK", "none of AS, CORE"),
    ] {
        assert_refused(&Site::new(text), "slurm.conf:1", cause);
    }
}

#[test]
fn keys_are_judged_by_their_values() {
    let site = Site::new(
        "AuthType=auth/munge\nUsePAM=no\nResvProlog=/etc/resv\nResvEpilog=\n\
         SchedulerParameters=bf_interval=2,spec_cores_first\n\
         PartitionName=a AllocNodes=ALL OverSubscribe=NO\nPartitionName=b OverSubscribe=FORCE:4",
    );
    let needless = "AuthType UsePAM ResvEpilog SchedulerParameters=bf_interval AllocNodes";
    assert_eq!(site.keys(Needless).join(" "), needless);
    let unsupported = "ResvProlog SchedulerParameters=spec_cores_first";
    assert_eq!(site.keys(Unsupported).join(" "), unsupported);
    assert_eq!(site.keys(Partial), ["OverSubscribe"]);
    assert_eq!(site.settings().partitions.len(), 2);
}

#[test]
fn restrictions_that_would_not_hold_stop_the_daemon_and_are_all_listed() {
    let site =
        Site::new("UsePAM=1\nPartitionName=a AllocNodes=x\nPartitionName=b allocnodes=ALL,y");
    assert_eq!(site.keys(Blocking), ["UsePAM", "AllocNodes", "AllocNodes"]);
    assert_refused(&site, "slurm.conf:1", "UsePAM is unsupported and restricts access");
    // On a line of its own, by a lost backslash, it must not pass for an unknown key.
    assert_refused(&Site::new("PartitionName=a\n AllowGroups=x"), "slurm.conf:2", "restricts");
}

#[test]
fn an_unknown_key_is_named_with_the_nearest_known_one() {
    let notices = Site::new("\nKilWait=3\nKilWait=4").inspect().unwrap().notices;
    let expected = "slurm.conf:2: KilWait is unsupported: it is unknown; did you mean KillWait? \
        (and 1 more line)";
    assert!(notices[0].is_unsupported() && notices[0].to_string().ends_with(expected));
}

#[test]
fn the_last_value_of_a_repeated_key_holds() {
    let site = Site::new("PrivateData=jobs\nprivatedata=none\nKillWait=1\nKillWait=1");
    assert_eq!(site.keys(Inconsistent), ["PrivateData"]);
    assert_eq!(site.settings().agent.kill_wait.as_secs(), 1);
}

#[test]
fn default_memory_is_the_whole_node_only_where_memory_is_known() {
    let whole = Some(MemoryRequest::PerNode(Megabytes(0)));
    for (text, tracked, default) in [
        ("NodeName=a", true, None),
        ("NodeName=a CPUs=2 RealMemory=64", true, whole),
        ("NodeName=a CPUs=2", false, None),
        ("NodeName=a CPUs=2\nNodeName=b CPUs=2 RealMemory=64", true, None),
        ("SelectTypeParameters=CR_Core\nNodeName=a RealMemory=64", false, None),
    ] {
        let policy = Site::new(text).settings().policy;
        assert_eq!((policy.track_memory, policy.default_memory), (tracked, default), "{text}");
    }
}

#[test]
fn paths_take_the_names_of_node_and_host() {
    assert_eq!(expand_path(Path::new("/%h/%n.%x%"), "n%h", "box"), Path::new("/box/n%h.%x%"));
}

#[test]
fn preemption_is_read_and_time_slicing_is_reported() {
    use skerry_model::PreemptMode::{Cancel, Off, Suspend};
    let site = Site::new(
        "PreemptType=preempt/partition_prio\nPreemptMode=gang,suspend\nPreemptExemptTime=1:30\n\
         PreemptParameters=send_user_signal,reclaim_licenses\n\
         PartitionName=a PreemptMode=CANCEL GraceTime=20\nPartitionName=b PreemptMode=GANG",
    );
    let settings = site.settings();
    let read = settings.policy.preemption;
    assert_eq!(read.by, skerry_config::PreemptBy::PartitionTier);
    assert_eq!((read.mode, read.exempt_time.as_secs(), read.send_user_signal), (Suspend, 90, true));
    let own = settings.partitions.iter().map(|it| (it.preempt_mode, it.grace_time.as_secs()));
    assert_eq!(Vec::from_iter(own), [(Some(Cancel), 20), (Some(Off), 0)]);
    assert_eq!(site.keys(Unsupported), ["PreemptParameters=reclaim_licenses"]);
    assert_eq!(site.keys(Partial), ["PreemptMode"]);
}

#[test]
fn the_options_of_backfill_are_read() {
    let site = Site::new(
        "SchedulerParameters=bf_job_part_count_reserve=0,bf_max_job_user=4,bf_max_job_array_resv=0,\
         bf_window=90,bf_min_age_reserve=30,bf_min_prio_reserve=7,bf_max_job_test=500",
    );
    let expected = skerry_config::Planning {
        per_partition: 1000,
        per_user: Some(4),
        per_array: 0,
        window: Some(std::time::Duration::from_secs(5400)),
        min_age: std::time::Duration::from_secs(30),
        min_priority: 7,
        depth: 500,
    };
    assert_eq!(site.settings().policy.planning, expected);
}
