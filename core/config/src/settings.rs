//! The typed settings. Their defaults describe a cluster with no configuration at all.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::limits::{MAX_ARRAY_INDEX, MAX_LIVE_JOBS};
use skerry_model::{
    Count, GresRequest, JobId, Megabytes, MemoryRequest, OpenMode, Partition, Text,
};
use skerry_topology::{Machine, NicRoles};

use crate::HardwareSources;

use crate::Fabric;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The slurm.conf that these came from.
    pub source: Option<PathBuf>,
    /// For nodes to keep. Only [`load_with_copy`](crate::load_with_copy) makes it.
    pub copy: std::sync::Arc<[crate::CopiedFile]>,
    pub cluster_name: String,
    pub controller: ControllerSettings,
    pub agent: AgentSettings,
    pub policy: Policy,
    pub hooks: crate::Hooks,
    pub private_data: std::collections::BTreeSet<crate::Private>,
    pub priority: crate::PrioritySettings,
    /// An agent whose name is not here may join only if this is empty.
    pub nodes: Vec<NodeConfig>,
    pub partitions: Vec<Partition>,
    pub fabric: Fabric,
    pub history: crate::HistorySettings,
    pub licenses: Vec<Count>,
    /// The generic resources that jobs may name, besides GPUs.
    pub gres_types: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerHost {
    pub name: String,
    pub address: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Quiet,
    Error,
    #[default]
    Info,
    Debug,
    Trace,
}

/// An agent's paths may hold `%n` and `%h`, for its node's name and host name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DaemonFiles {
    /// `StateSaveLocation` or `SlurmdSpoolDir`. The default depends on who runs the daemon.
    pub state_dir: Option<PathBuf>,
    pub pid_file: Option<PathBuf>,
    /// Logs go to standard error as well.
    pub log_file: Option<PathBuf>,
    pub log_level: LogLevel,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerSettings {
    /// Empty means this machine.
    pub hosts: Vec<ControllerHost>,
    /// Zero takes any free port, which agents on the same machine learn through the socket.
    pub port: u16,
    /// `SlurmUser`, an administrator beside root and the user who runs the controller.
    pub admin_user: Option<String>,
    pub files: DaemonFiles,
    pub mail_program: PathBuf,
    /// `MailDomain`, for jobs that name no address.
    pub mail_domain: Option<String>,
    /// `MinJobAge`: how long `squeue -t all` goes on listing a finished job.
    pub finished_job_age: Duration,
    pub rate_limit: crate::RateLimit,
    /// How long a machine that joined by a token stays a member without renewing.
    pub certificate_lifetime: Duration,
    pub dashboard: crate::DashboardSettings,
    pub etcd: crate::EtcdSettings,
    /// In a controller, its own place among the hosts.
    pub own_host: usize,
}

impl ControllerSettings {
    pub fn own_host(&self) -> Option<&ControllerHost> {
        self.hosts.get(self.own_host)
    }

    /// As `host:port`.
    pub fn address_of(&self, host: &ControllerHost) -> String {
        let host = host.dialled().trim_matches(['[', ']']).into();
        crate::ListenAddress { host, port: self.port }.to_string()
    }
}

impl ControllerHost {
    /// Its address, or else its name.
    pub fn dialled(&self) -> &str {
        self.address.as_ref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentSettings {
    pub files: DaemonFiles,
    /// From SIGTERM to SIGKILL.
    pub kill_wait: Duration,
    /// `UnkillableStepTimeout`: how long a process may outlast SIGKILL.
    pub unkillable_timeout: Duration,
    /// `MpiDefault`: what `srun` takes for `--mpi` when it is given none.
    pub default_mpi: &'static str,
    /// `KillOnBadExit` and `WaitTime`: likewise for `--kill-on-bad-exit` and `--wait`.
    pub kill_on_bad_exit: bool,
    pub wait_time: Duration,
    /// `LaunchParameters=use_interactive_step`: salloc's shell runs on the job's first node.
    pub interactive_step: bool,
    /// The submitter's resource limits that a job inherits, by their names in slurm.conf.
    pub propagate_limits: Vec<String>,
    /// `SlurmdParameters=config_overrides`: take the nodes' configured sizes on trust.
    pub config_overrides: bool,
    /// Keep a job's processes on its cores. `TaskPlugin=task/none` turns this off.
    pub bind_cores: bool,
    pub confinement: crate::Confinement,
    pub health: crate::HealthSettings,
    /// `ExportNICs`: give jobs `NCCL_IB_HCA` and `UCX_NET_DEVICES` for their own NICs.
    pub export_nics: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnToService {
    /// 0: a down node stays down until an administrator resumes it.
    Never,
    /// 1: it returns when its agent does, if it was down only for not responding.
    IfUnresponsive,
    /// 2: it returns whenever its agent registers.
    Always,
}

/// `EnforcePartLimits`: which of its partitions' limits a job must meet to be accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionLimitCheck {
    No,
    Any,
    All,
}

/// What the scheduler goes by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub first_job_id: JobId,
    pub max_job_count: u32,
    /// Array indices stay below this.
    pub max_array_size: u32,
    /// In one run of a job, finished ones included.
    pub max_step_count: u32,
    /// False for `CR_Core` and its kin, under which memory keeps no job waiting.
    pub track_memory: bool,
    /// `select/linear`: every job takes whole nodes.
    pub whole_nodes: bool,
    /// None gives each job a share of its node's memory in proportion to its cores.
    pub default_memory: Option<MemoryRequest>,
    pub default_memory_per_gpu: Option<Megabytes>,
    pub default_cpus_per_gpu: Option<u32>,
    /// Per node or per CPU.
    pub max_memory: Option<MemoryRequest>,
    pub partition_limit_check: PartitionLimitCheck,
    pub enforce: crate::Enforcement,
    /// `AccountingStorageType` names a storage, so every job has a QOS. Records are kept either way.
    pub names_accounting: bool,
    /// False for `sched/builtin`: no job passes one that waits in its partition.
    pub backfill: bool,
    pub planning: crate::Planning,
    /// `Placement=first-free`: the first nodes with room, and their lowest free GPUs.
    pub first_free: bool,
    /// `JobRequeue`.
    pub requeue_by_default: bool,
    /// `JobFileAppend`.
    pub default_open_mode: Option<OpenMode>,
    pub requeue_delay: Duration,
    /// `enable_user_top`: users may reorder their own jobs.
    pub user_top: bool,
    /// False under `disable_job_shrink`.
    pub user_shrink: bool,
    /// `ResumeTimeout`: how long a node may take to reboot.
    pub reboot_timeout: Duration,
    pub preemption: crate::PreemptionSettings,
    /// The longest that a job waits for the leaves of its `--switches`.
    pub max_switch_wait: Duration,
    pub kill_invalid_dependencies: bool,
    /// `SlurmdTimeout`: how long an agent may be away before its node is down. None waits for ever.
    pub node_timeout: Option<Duration>,
    pub return_to_service: ReturnToService,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeConfig {
    pub name: String,
    pub hostname: String,
    pub address: String,
    pub port: u16,
    /// None if its line gives no sizes: then the node is what its agent reports.
    pub machine: Option<Arc<Machine>>,
    /// `machine` comes from `Hardware=`, so its wiring holds over what discovery finds.
    pub wired_by_file: bool,
    /// Its line gives `Hardware=` and no sizes, so its processors and memory are its agent's.
    pub sized_by_agent: bool,
    pub detection: Detection,
    /// Already applied to `machine`, but not to what discovery finds.
    pub nic_roles: NicRoles,
    /// The hardware is a stand-in, and is labelled so wherever it shows.
    pub pretend: bool,
    /// Generic resources other than GPUs.
    pub gres: Vec<GresRequest>,
    pub features: Vec<String>,
    /// Lighter nodes are used first.
    pub weight: u32,
    pub tmp_disk: Megabytes,
    pub sources: HardwareSources,
    /// From `State=DRAIN` and `State=DOWN`, with `Reason=`.
    pub drained: bool,
    pub down: bool,
    pub reason: Text,
}

/// gres.conf's `AutoDetect`: how the wiring that an agent finds ranks against that of the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detection {
    /// It is not used.
    Off,
    /// It supplies what `Links` and `Cores` leave out.
    #[default]
    Supplementary,
    /// It holds over them.
    Preferred,
}

impl NodeConfig {
    /// A node about which nothing but the name is configured.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            hostname: name.into(),
            address: name.into(),
            port: 6818,
            machine: None,
            wired_by_file: false,
            sized_by_agent: false,
            detection: Detection::default(),
            nic_roles: NicRoles::default(),
            pretend: false,
            gres: Vec::new(),
            features: Vec::new(),
            weight: 1,
            tmp_disk: Megabytes(0),
            sources: HardwareSources::default(),
            drained: false,
            down: false,
            reason: Text::default(),
        }
    }
}

pub(crate) const RESOURCE_LIMITS: [&str; 10] =
    ["AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK"];

impl Default for Settings {
    fn default() -> Self {
        // A login's few megabytes of locked memory would break RDMA, so jobs keep the agent's.
        let limits = RESOURCE_LIMITS.into_iter().filter(|limit| *limit != "MEMLOCK");
        Self {
            source: None,
            copy: Default::default(),
            cluster_name: "skerry".into(),
            controller: ControllerSettings {
                hosts: Vec::new(),
                port: 6817,
                admin_user: None,
                files: DaemonFiles::default(),
                mail_program: "/bin/mail".into(),
                mail_domain: None,
                finished_job_age: Duration::from_secs(300),
                rate_limit: crate::RateLimit::default(),
                certificate_lifetime: Duration::from_secs(90 * 86_400),
                dashboard: Default::default(),
                etcd: Default::default(),
                own_host: 0,
            },
            agent: AgentSettings {
                files: DaemonFiles::default(),
                kill_wait: Duration::from_secs(30),
                unkillable_timeout: Duration::from_secs(60),
                default_mpi: "none",
                kill_on_bad_exit: false,
                wait_time: Duration::ZERO,
                interactive_step: false,
                propagate_limits: limits.map(String::from).collect(),
                config_overrides: false,
                bind_cores: true,
                confinement: Default::default(),
                health: Default::default(),
                export_nics: true,
            },
            policy: Policy {
                first_job_id: JobId(1),
                max_job_count: MAX_LIVE_JOBS,
                max_array_size: MAX_ARRAY_INDEX + 1,
                max_step_count: u32::MAX,
                track_memory: true,
                whole_nodes: false,
                default_memory: None,
                default_memory_per_gpu: None,
                default_cpus_per_gpu: None,
                max_memory: None,
                partition_limit_check: PartitionLimitCheck::No,
                enforce: crate::Enforcement::default(),
                names_accounting: false,
                backfill: true,
                planning: Default::default(),
                requeue_by_default: true,
                first_free: false,
                default_open_mode: None,
                requeue_delay: Duration::from_secs(10),
                user_top: false,
                user_shrink: true,
                reboot_timeout: Duration::from_secs(60),
                preemption: Default::default(),
                max_switch_wait: Duration::from_secs(300),
                kill_invalid_dependencies: false,
                node_timeout: Some(Duration::from_secs(300)),
                return_to_service: ReturnToService::IfUnresponsive,
            },
            hooks: Default::default(),
            private_data: Default::default(),
            priority: Default::default(),
            nodes: Vec::new(),
            partitions: vec![Partition { is_default: true, ..Partition::new("main") }],
            fabric: Fabric::default(),
            history: Default::default(),
            licenses: Vec::new(),
            gres_types: Vec::new(),
        }
    }
}
