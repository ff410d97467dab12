//! The keys of slurm.conf that apply to the whole cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use skerry_model::limits::{MAX_ARRAY_INDEX, MAX_LIVE_JOBS};
use skerry_model::{Count, GPU, JobId, MemoryRequest, OpenMode, ParseError};

use super::gres::{NO_GPU_SHARING, shares_gpus};
use super::hooks;
use super::options::{self as of, NO_POWER_SAVING};
use super::{Key, Outcome, Shortfall, choice, honour, needless, options, put};
use super::{cgroup, health, preemption, priority, restricts, topology, unsupported};
use crate::values::{boolean, is_among, items, log_level, name, optional_count, optional_path};
use crate::values::{optional_size, optional_text, seconds, within};
use crate::{ControllerHost, Settings};

/// Slurm keeps the ids above this for itself.
const MAX_FIRST_JOB_ID: u32 = 0x7fff_0000;

/// What `MinJobAge=0` stands for.
pub const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

/// The settings, and the values that take effect only once other lines are known.
#[derive(Default)]
pub struct Cluster {
    pub settings: Settings,
    pub agent_port: Option<u16>,
    pub controller_address: Option<String>,
    pub disable_root_jobs: bool,
    /// `PrologEpilogTimeout`, which the timeouts of their own outrank.
    pub hook_timeout: Option<Duration>,
    pub track_memory: Option<bool>,
    pub cgroups: cgroup::Wishes,
    pub topology_plugin: topology::Plugin,
    /// From `PropagateResourceLimitsExcept`, which outranks `PropagateResourceLimits`.
    pub withheld_limits: Option<Vec<String>>,
}

#[rustfmt::skip]
pub const KEYS: &[Key<Cluster>] = &[
    honour("ClusterName", |c, v| put(&mut c.settings.cluster_name, name(v)?.to_ascii_lowercase())),
    honour("SlurmctldHost ControlMachine", add_controllers),
    honour("ControlAddr SlurmctldAddr", |c, v| put(&mut c.controller_address, optional_text(v))),
    honour("SlurmctldPort", |c, v| put(&mut c.settings.controller.port, first_port(v)?)),
    honour("SlurmdPort", |c, v| put(&mut c.agent_port, Some(within(v, 0..=u16::MAX)?))),
    honour("SlurmUser", |c, v| put(&mut c.settings.controller.admin_user, optional_text(v))),
    honour("CertificateLifetime", |c, v| put(&mut c.settings.controller.certificate_lifetime, crate::parse_lifetime(v)?)),
    honour("DashboardAddress", |c, v| put(&mut c.settings.controller.dashboard.address, optional_text(v).map(|it| it.parse()).transpose()?)),
    honour("DashboardCertificate", |c, v| put(&mut c.settings.controller.dashboard.certificate, health::optional_absolute(v)?)),
    honour("DashboardKey", |c, v| put(&mut c.settings.controller.dashboard.key, health::optional_absolute(v)?)),
    honour("EtcdEndpoints", |c, v| put(&mut c.settings.controller.etcd.endpoints, items(v).map(str::parse).collect::<Result<_, _>>()?)),
    honour("EtcdCACertificate", |c, v| put(&mut c.settings.controller.etcd.authority, health::optional_absolute(v)?)),
    honour("EtcdCertificate", |c, v| put(&mut c.settings.controller.etcd.certificate, health::optional_absolute(v)?)),
    honour("EtcdKey", |c, v| put(&mut c.settings.controller.etcd.key, health::optional_absolute(v)?)),
    honour("EtcdLease", |c, v| put(&mut c.settings.controller.etcd.lease, Duration::from_secs(within(v, 2..=600)?))),
    honour("StateSaveLocation", |c, v| put(&mut c.settings.controller.files.state_dir, optional_path(v))),
    honour("SlurmctldPidFile", |c, v| put(&mut c.settings.controller.files.pid_file, optional_path(v))),
    honour("SlurmctldLogFile", |c, v| put(&mut c.settings.controller.files.log_file, optional_path(v))),
    honour("SlurmctldDebug", |c, v| put(&mut c.settings.controller.files.log_level, log_level(v)?)),
    honour("SlurmdSpoolDir", |c, v| put(&mut c.settings.agent.files.state_dir, optional_path(v))),
    honour("SlurmdPidFile", |c, v| put(&mut c.settings.agent.files.pid_file, optional_path(v))),
    honour("SlurmdLogFile", |c, v| put(&mut c.settings.agent.files.log_file, optional_path(v))),
    honour("SlurmdDebug", |c, v| put(&mut c.settings.agent.files.log_level, log_level(v)?)),
    honour("MailProg", |c, v| put(&mut c.settings.controller.mail_program, v.into())),
    honour("MinJobAge", |c, v| put(&mut c.settings.controller.finished_job_age, period(v)?.unwrap_or(FOR_EVER))),
    honour("KillWait", |c, v| put(&mut c.settings.agent.kill_wait, seconds(v)?)),
    honour("UnkillableStepTimeout", |c, v| put(&mut c.settings.agent.unkillable_timeout, hooks::unkillable_timeout(v)?)),
    honour("RebootProgram", |c, v| put(&mut c.settings.hooks.reboot_program, optional_text(v))),
    honour("ResumeTimeout", |c, v| put(&mut c.settings.policy.reboot_timeout, seconds(v)?)),
    honour("UnkillableStepProgram", |c, v| put(&mut c.settings.hooks.node.unkillable_program, optional_text(v))),
    honour("ExportNICs", |c, v| put(&mut c.settings.agent.export_nics, boolean(v)?)),
    honour("MpiDefault", set_default_mpi),
    honour("KillOnBadExit", |c, v| put(&mut c.settings.agent.kill_on_bad_exit, boolean(v)?)),
    honour("WaitTime", |c, v| put(&mut c.settings.agent.wait_time, seconds(v)?)),
    honour("SlurmdTimeout", |c, v| put(&mut c.settings.policy.node_timeout, period(v)?)),
    honour("PropagateResourceLimits", |c, v| put(&mut c.settings.agent.propagate_limits, limit_names(v)?)),
    honour("PropagateResourceLimitsExcept", |c, v| put(&mut c.withheld_limits, Some(limit_names(v)?))),
    choice("PriorityType", priority::TYPES),
    honour("PriorityFlags", priority::set_flags),
    honour("PriorityCalcPeriod", |c, v| put(&mut c.settings.priority.calculation_period, priority::period(v)?)),
    honour("PriorityDecayHalfLife", |c, v| put(&mut c.settings.priority.half_life, priority::optional_time(v)?)),
    honour("PriorityUsageResetPeriod", priority::set_reset_period),
    honour("PriorityFavorSmall", |c, v| put(&mut c.settings.priority.favor_small, boolean(v)?)),
    honour("PriorityMaxAge", |c, v| put(&mut c.settings.priority.max_age, priority::period(v)?)),
    honour("PriorityWeightAge", |c, v| put(&mut c.settings.priority.weights.age, within(v, 0..=u32::MAX)?)),
    honour("PriorityWeightAssoc", |c, v| put(&mut c.settings.priority.weights.association, within(v, 0..=u32::MAX)?)),
    honour("PriorityWeightFairshare", |c, v| put(&mut c.settings.priority.weights.fair_share, within(v, 0..=u32::MAX)?)),
    honour("PriorityWeightJobSize", |c, v| put(&mut c.settings.priority.weights.size, within(v, 0..=u32::MAX)?)),
    honour("PriorityWeightPartition", |c, v| put(&mut c.settings.priority.weights.partition, within(v, 0..=u32::MAX)?)),
    honour("PriorityWeightQOS", |c, v| put(&mut c.settings.priority.weights.qos, within(v, 0..=u32::MAX)?)),
    honour("PriorityWeightTRES", |c, v| put(&mut c.settings.priority.weights.resources, v.parse()?)),
    honour("FairShareDampeningFactor", |c, v| put(&mut c.settings.priority.dampening, within(v, 1..=u16::MAX)?)),

    honour("FirstJobId", |c, v| put(&mut c.settings.policy.first_job_id, JobId(within(v, 1..=MAX_FIRST_JOB_ID)?))),
    honour("MaxJobCount", |c, v| put(&mut c.settings.policy.max_job_count, within(v, 1..=MAX_LIVE_JOBS)?)),
    honour("MaxArraySize", |c, v| put(&mut c.settings.policy.max_array_size, within(v, 0..=MAX_ARRAY_INDEX + 1)?)),
    honour("MaxStepCount", |c, v| put(&mut c.settings.policy.max_step_count, within(v, 1..=u32::MAX)?)),
    honour("DefMemPerCPU", |c, v| put(&mut c.settings.policy.default_memory, optional_size(v)?.map(MemoryRequest::PerCpu))),
    honour("DefMemPerNode", |c, v| put(&mut c.settings.policy.default_memory, optional_size(v)?.map(MemoryRequest::PerNode))),
    honour("DefMemPerGPU", |c, v| put(&mut c.settings.policy.default_memory_per_gpu, optional_size(v)?)),
    honour("DefCpuPerGPU", |c, v| put(&mut c.settings.policy.default_cpus_per_gpu, optional_count(v)?)),
    honour("MaxMemPerCPU", |c, v| put(&mut c.settings.policy.max_memory, optional_size(v)?.map(MemoryRequest::PerCpu))),
    honour("MaxMemPerNode", |c, v| put(&mut c.settings.policy.max_memory, optional_size(v)?.map(MemoryRequest::PerNode))),
    choice("PreemptType", preemption::TYPE),
    honour("PreemptMode", |c, v| preemption::set_mode(v, |mode| c.settings.policy.preemption.mode = mode)),
    honour("PreemptExemptTime", |c, v| put(&mut c.settings.policy.preemption.exempt_time, preemption::exempt_time(v)?)),
    options("PreemptParameters", preemption::PARAMETERS),
    honour("JobRequeue", |c, v| put(&mut c.settings.policy.requeue_by_default, boolean(v)?)),
    honour("JobFileAppend", |c, v| put(&mut c.settings.policy.default_open_mode, boolean(v)?.then_some(OpenMode::Append))),
    honour("DisableRootJobs", |c, v| put(&mut c.disable_root_jobs, boolean(v)?)),
    honour("GresTypes", set_gres_types),
    honour("Licenses", set_licenses),
    honour("HealthCheckProgram", |c, v| put(&mut c.settings.agent.health.program.path, health::optional_absolute(v)?)),
    honour("HealthCheckInterval", |c, v| put(&mut c.settings.agent.health.program.interval, period(v)?)),
    honour("HealthCheckNodeState", health::set_node_states),
    honour("HealthXids", |c, v| put(&mut c.settings.agent.health.xids, health::verdicts(v)?)),
    honour("HealthSXids", |c, v| put(&mut c.settings.agent.health.sxids, health::verdicts(v)?)),
    honour("HealthMounts", |c, v| put(&mut c.settings.agent.health.mounts, health::mounts(v)?)),
    honour("HealthDiskFree", |c, v| put(&mut c.settings.agent.health.disks, health::disks(v)?)),
    honour("FabricManagerLog", |c, v| put(&mut c.settings.agent.health.fabric_manager_log, health::optional_absolute(v)?)),
    honour("Prolog", |c, v| hooks::add_pattern(&mut c.settings.hooks.node.prologs, v)),
    honour("Epilog", |c, v| hooks::add_pattern(&mut c.settings.hooks.node.epilogs, v)),
    honour("PrologSlurmctld", |c, v| hooks::add_program(&mut c.settings.hooks.controller_prologs, v)),
    honour("EpilogSlurmctld", |c, v| hooks::add_program(&mut c.settings.hooks.controller_epilogs, v)),
    honour("TaskProlog", |c, v| put(&mut c.settings.hooks.node.task_prolog, optional_text(v))),
    honour("TaskEpilog", |c, v| put(&mut c.settings.hooks.node.task_epilog, optional_text(v))),
    honour("SrunProlog", |c, v| put(&mut c.settings.hooks.srun_prolog, optional_text(v))),
    honour("SrunEpilog", |c, v| put(&mut c.settings.hooks.srun_epilog, optional_text(v))),
    honour("PrologEpilogTimeout", |c, v| put(&mut c.hook_timeout, hooks::timeout(v)?)),
    honour("PrologTimeout", |c, v| put(&mut c.settings.hooks.node.prolog_timeout, hooks::timeout(v)?)),
    honour("EpilogTimeout", |c, v| put(&mut c.settings.hooks.node.epilog_timeout, hooks::timeout(v)?)),
    options("PrologFlags", hooks::PROLOG_FLAGS),
    honour("SubmitFilter", |c, v| put(&mut c.settings.hooks.submit_filter.program, optional_text(v))),
    honour("SubmitFilterTimeout", |c, v| put(&mut c.settings.hooks.submit_filter.timeout, hooks::filter_timeout(v)?)),
    honour("MailDomain", |c, v| put(&mut c.settings.controller.mail_domain, hooks::mail_domain(v)?)),
    honour("PrivateData", hooks::set_private_data),
    options("HealthParameters", health::PARAMETERS),
    honour("AccountingStorageTRES", super::history::track),
    honour("AccountingStoreFlags", super::history::set_store_flags),
    honour("AccountingStoreJobComment", super::history::set_store_comment),
    honour("PurgeJobAfter", |c, v| put(&mut c.settings.history.keep_for, super::history::retention(v)?)),
    choice("EnforcePartLimits", of::ENFORCE_PART_LIMITS),
    choice("FastSchedule", of::FAST_SCHEDULE),
    choice("Placement", of::PLACEMENT),
    choice("ReturnToService", of::RETURN_TO_SERVICE),
    choice("SchedulerType", of::SCHEDULER_TYPE),
    choice("SelectType", of::SELECT_TYPE),
    options("AccountingStorageEnforce", super::enforcement::OPTIONS),
    choice("AccountingStorageType", super::enforcement::STORAGE_TYPES),
    options("DependencyParameters", of::DEPENDENCY_PARAMETERS),
    options("LaunchParameters", of::LAUNCH_PARAMETERS),
    options("SchedulerParameters", of::SCHEDULER_PARAMETERS),
    options("SelectTypeParameters", of::SELECT_TYPE_PARAMETERS),
    options("SlurmctldParameters", of::SLURMCTLD_PARAMETERS),
    options("SlurmdParameters", of::SLURMD_PARAMETERS),
    options("TaskPlugin", cgroup::TASK_PLUGINS),
    options("TaskPluginParam", cgroup::TASK_PLUGIN_PARAMETERS).unless("sched cores"),
    honour("ProctrackType", cgroup::set_proctrack),

    // Identity comes from the kernel and from mutual TLS.
    needless("AuthType AuthInfo CredType CryptoType HashPlugin TLSType TLSParameters CertmgrType \
        CertmgrParameters JobCredentialPrivateKey JobCredentialPublicCertificate SlurmdUser"),
    // There is no database daemon to reach.
    needless("AccountingStorageBackupHost AccountingStorageHost AccountingStorageLoc \
        AccountingStorageParameters AccountingStoragePass AccountingStoragePort AccountingStorageUser \
        DefaultStorageHost DefaultStorageLoc DefaultStoragePass DefaultStoragePort DefaultStorageType \
        DefaultStorageUser MaxDBDMsgs JobCompHost JobCompParams JobCompPass JobCompPort JobCompUser"),
    // Processor time and the peak of memory are always measured, and a job's wckey is always kept.
    needless("JobAcctGatherType JobAcctGatherFrequency TrackWCKey"),
    // Slurm's plugins, and the tuning of its messages, caches and logs.
    needless("BatchStartTimeout CacheGroups CommunicationParameters CompleteWait DataParserParameters \
        DebugFlags EioTimeout EpilogMsgTime GetEnvTimeout GroupUpdateForce GroupUpdateTime KeepAliveTime \
        LaunchType LogTimeFormat MaxNodeCount MessageTimeout MsgAggregationParams PluginDir \
        PrEpParameters RoutePlugin SchedulerAuth SchedulerPort SchedulerRootFilter \
        SlurmctldSyslogDebug SlurmctldTimeout SlurmdSyslogDebug SlurmSchedLogFile SlurmSchedLogLevel \
        SrunPortRange TCPTimeout TmpFS TreeWidth"),
    // These only tune a feature that another key turns on, and that key is reported.
    needless("AcctGatherNodeFreq \
        MCSParameters PrioritySiteFactorParameters ResumeRate \
        SchedulerTimeSlice SuspendExcNodes SuspendExcParts SuspendExcStates SuspendRate SuspendTimeout \
        SwitchParameters BurstBufferParameters PowerParameters"),

    restricts("JobSubmitPlugins", "no plugin would vet submissions (a SubmitFilter program can)").unless("none"),
    restricts("MCSPlugin", "jobs with different labels would share nodes").unless("mcs/none"),
    // What a lost backslash leaves on a line of its own.
    restricts("AllowGroups AllowAccounts DenyAccounts AllowQos DenyQos AllocNodes ReqResv RootOnly",
        "it applies to no partition unless it is on a PartitionName line").unless("ALL no"),
    restricts("UsePAM", "PAM would not be asked before a job starts").unless("0 no false"),

    unsupported("AccountingStorageExternalHost", "the history is sent nowhere"),
    unsupported("PurgeStepAfter", "steps are kept for as long as their job"),
    unsupported("JobAcctGatherParams", "memory is measured as resident size, and only cgroups limit it"),
    unsupported("AcctGatherEnergyType AcctGatherFilesystemType AcctGatherInfinibandType \
        AcctGatherInterconnectType AcctGatherProfileType ExtSensorsType ExtSensorsFreq",
        "energy and I/O are not sampled")
        .unless("0 acct_gather_energy/none acct_gather_filesystem/none \
            acct_gather_infiniband/none acct_gather_interconnect/none acct_gather_profile/none ext_sensors/none"),
    unsupported("JobCompType JobCompLoc", "no completion log is written").unless("jobcomp/none"),
    unsupported("PrioritySiteFactorPlugin", "only scontrol sets a job's site factor").unless("site_factor/none"),
    needless("PriorityParameters"),
    unsupported("ResvProlog ResvEpilog \
        SlurmctldPrimaryOnProg SlurmctldPrimaryOffProg", "the program is not run"),
    choice("TopologyPlugin", topology::PLUGINS),
    options("TopologyParam", topology::PARAMETERS),
    unsupported("SuspendProgram ResumeProgram ResumeFailProgram SuspendTime PowerPlugin", NO_POWER_SAVING)
        .unless("-1 none infinite power/none"),
    unsupported("BackupController BackupAddr", "standbys are named by further SlurmctldHost lines"),
    unsupported("BurstBufferType CheckpointType JobCheckpointDir CliFilterPlugins CoreSpecPlugin \
        JobContainerType Layouts NodeFeaturesPlugins PlugStackConfig PrEpPlugins SlurmctldPlugstack \
        SwitchType", "Slurm's plugins are not loaded")
        .unless("none burst_buffer/none checkpoint/none core_spec/none job_container/none prep/script switch/none"),
    unsupported("AuthAltTypes AuthAltParameters", "no tokens are issued or accepted"),
    unsupported("AllowSpecResourcesUsage", "no cores are set aside").unless("0 no"),
    unsupported("BcastExclude BcastParameters SbcastParameters", "sbcast goes by its own options alone"),
    unsupported("CpuFreqDef CpuFreqGovernors GpuFreqDef", "clock rates are left alone"),
    unsupported("FederationParameters", "there are no federations"),
    unsupported("InactiveLimit InteractiveStepOptions SallocDefaultCommand \
        X11Parameters", "it has no effect on job steps").unless("0 none"),
    unsupported("MpiParams", "no ports are reserved for MPI").unless("none"),
    unsupported("JobDefaults", "use DefCpuPerGPU and DefMemPerGPU"),
    unsupported("MaxBatchRequeue", "requeues are not counted against it"),
    unsupported("MaxJobId", "job ids never wrap"),
    unsupported("MaxTasksPerNode", "only a node's CPUs limit its tasks"),
    unsupported("MemLimitEnforce VSizeFactor", "only cgroups limit a job's memory").unless("0 no"),
    unsupported("OverTimeLimit ResvOverRun", "jobs end at their time limit").unless("0"),
    unsupported("PropagatePrioProcess", "jobs do not inherit the submitter's nice value").unless("0"),
    unsupported("ReconfigFlags", "partitions are always read afresh"),
    unsupported("RequeueExit RequeueExitHold", "no exit code requeues a job"),
    unsupported("ScronParameters", "there is no scrontab"),
];

/// Reads `name` or `name(address)`, or a list of them.
fn add_controllers(cluster: &mut Cluster, text: &str) -> Outcome {
    let hosts = &mut cluster.settings.controller.hosts;
    for item in items(text) {
        let (host, address) = item.strip_suffix(')').and_then(|item| item.split_once('(')).unzip();
        let host = host.unwrap_or(item);
        if host.contains(['(', ')']) {
            return Err(ParseError::new(item, "is not of the form name or name(address)").into());
        }
        hosts.push(ControllerHost { name: name(host)?, address: address.map(name).transpose()? });
    }
    Ok(())
}

/// Slurm spreads its load over a range of ports. One is enough here.
fn first_port(text: &str) -> Result<u16, ParseError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first = within(first, 0..=u16::MAX)?;
    within(last, first..=u16::MAX).map(|_| first)
}

/// Zero turns it off.
fn period(text: &str) -> Result<Option<Duration>, ParseError> {
    seconds(text).map(|period| Some(period).filter(|period| !period.is_zero()))
}

fn limit_names(text: &str) -> Result<Vec<String>, ParseError> {
    let all = crate::settings::RESOURCE_LIMITS.map(String::from);
    let mut chosen = BTreeSet::new();
    for item in items(text).map(str::to_ascii_uppercase) {
        match item.trim_start_matches("RLIMIT_") {
            "ALL" => chosen.extend(&all),
            "NONE" => {}
            limit => {
                let unknown = || ParseError::new(limit, format!("is none of {}", all.join(", ")));
                chosen.insert(all.iter().find(|known| *known == limit).ok_or_else(unknown)?);
            }
        }
    }
    Ok(chosen.into_iter().cloned().collect())
}

/// Slurm has a plugin for each version of PMIx. Here the library on the node decides.
fn set_default_mpi(cluster: &mut Cluster, text: &str) -> Outcome {
    let lower = text.to_ascii_lowercase();
    cluster.settings.agent.default_mpi = match lower.trim_start_matches("mpi/") {
        "" | "none" | "openmpi" => "none",
        "pmi2" => "pmi2",
        pmix if pmix == "pmix" || pmix.starts_with("pmix_v") => "pmix",
        "cray_shasta" => return Err(Shortfall::Partly("Cray's own PMI is not served")),
        _ => return Err(ParseError::new(text, "is none of none, pmi2, pmix").into()),
    };
    Ok(())
}

fn set_gres_types(cluster: &mut Cluster, text: &str) -> Outcome {
    let counted = items(text).filter(|item| !is_among(item, GPU) && !shares_gpus(item));
    cluster.settings.gres_types = counted.map(name).collect::<Result<_, _>>()?;
    if items(text).any(shares_gpus) { Err(Shortfall::Partly(NO_GPU_SHARING)) } else { Ok(()) }
}

fn set_licenses(cluster: &mut Cluster, text: &str) -> Outcome {
    let licenses: Vec<Count> =
        text.split(';').flat_map(items).map(str::parse).collect::<Result<_, _>>()?;
    let mut names = BTreeSet::new();
    if let Some(repeated) = licenses.iter().find(|license| !names.insert(&license.name)) {
        return Err(ParseError::new(&repeated.name, "is listed twice").into());
    }
    put(&mut cluster.settings.licenses, licenses)
}
