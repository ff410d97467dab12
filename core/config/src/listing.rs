//! The settings under Slurm's names, for `scontrol show config`.

use std::path::PathBuf;
use std::time::Duration;

use skerry_model::{GPU, Megabytes, MemoryRequest, OpenMode, Text};

use crate::keys::cluster::FOR_EVER;
use crate::{ControllerHost, DaemonFiles, HealthSettings, LogLevel};
use crate::{PartitionLimitCheck, ReturnToService, Settings};

/// The release of Slurm that Skerry follows.
const SLURM_VERSION: &str = "24.11.5";
const UNSET: &str = "(null)";

#[derive(Default)]
struct Listing(Vec<(String, String)>);

impl Settings {
    /// Keys and values as Slurm spells them, sorted by key, with the controllers' hosts in order.
    pub fn listing(&self) -> Vec<(String, String)> {
        let mut listing = Listing::default();
        listing.add_daemons(self);
        listing.add_policy(self);
        listing.add_preemption(self.policy.preemption);
        let priority = crate::keys::priority::listing(&self.priority);
        priority.into_iter().for_each(|(key, value)| listing.add(key, value));
        listing.add_health(&self.agent.health);
        listing.add_hooks(self);
        self.history.listing().into_iter().for_each(|(key, value)| listing.add(key, value));
        listing.add("TopologyPlugin", self.fabric.plugin());
        // Tools look these up to learn what the cluster can do.
        listing.add("AccountingStorageEnforce", self.policy.enforce);
        let storage = self.policy.names_accounting.then_some("accounting_storage/slurmdbd");
        listing.add("AccountingStorageType", storage.unwrap_or(UNSET));
        listing.add("SLURM_VERSION", SLURM_VERSION);
        listing.0.sort_by_cached_key(|(key, _)| key.split('[').next().map(str::to_ascii_lowercase));
        listing.0
    }
}

impl Listing {
    fn add(&mut self, key: &str, value: impl ToString) {
        let value = Some(value.to_string()).filter(|value| !value.is_empty());
        self.0.push((key.into(), Text::from(value.as_deref().unwrap_or(UNSET)).to_string()));
    }

    fn add_seconds(&mut self, key: &str, duration: Duration) {
        self.add(key, format!("{} sec", duration.as_secs()));
    }

    fn add_path(&mut self, key: &str, path: Option<&PathBuf>) {
        self.add(key, path.map(|path| path.to_string_lossy()).unwrap_or_default());
    }

    fn add_list<T: ToString>(&mut self, key: &str, items: impl IntoIterator<Item = T>) {
        self.add(key, items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(","));
    }

    fn add_preemption(&mut self, settings: crate::PreemptionSettings) {
        let seconds = settings.exempt_time.as_secs();
        let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        self.add("PreemptExemptTime", clock);
        self.add("PreemptMode", settings.mode);
        self.add_list("PreemptParameters", settings.send_user_signal.then_some("send_user_signal"));
        self.add("PreemptType", settings.by.plugin());
    }

    fn add_memory(&mut self, prefix: &str, memory: Option<MemoryRequest>) {
        let (unit, amount) = match memory.unwrap_or(MemoryRequest::PerNode(Megabytes(0))) {
            MemoryRequest::PerNode(amount) => ("Node", amount.0),
            MemoryRequest::PerCpu(amount) => ("CPU", amount.0),
            MemoryRequest::PerGpu(amount) => ("GPU", amount.0),
        };
        let value = if amount == 0 { "UNLIMITED".into() } else { amount.to_string() };
        self.add(&format!("{prefix}MemPer{unit}"), value);
    }

    fn add_files(&mut self, daemon: &str, state_key: &str, files: &DaemonFiles) {
        self.add_path(state_key, files.state_dir.as_ref());
        self.add_path(&format!("{daemon}LogFile"), files.log_file.as_ref());
        self.add_path(&format!("{daemon}PidFile"), files.pid_file.as_ref());
        let level = match files.log_level {
            LogLevel::Quiet => "quiet",
            LogLevel::Error => "error",
            LogLevel::Info => "info",
            LogLevel::Debug => "debug",
            LogLevel::Trace => "debug2",
        };
        self.add(&format!("{daemon}Debug"), level);
    }

    fn add_daemons(&mut self, settings: &Settings) {
        let Settings { controller, agent, .. } = settings;
        self.add("ClusterName", &settings.cluster_name);
        self.add_path("SLURM_CONF", settings.source.as_ref());
        self.add_files("Slurmctld", "StateSaveLocation", &controller.files);
        self.add_files("Slurmd", "SlurmdSpoolDir", &agent.files);
        if controller.hosts.is_empty() {
            self.add("SlurmctldHost[0]", "localhost");
        }
        for (index, ControllerHost { name, address }) in controller.hosts.iter().enumerate() {
            let address =
                address.as_ref().map(|address| format!("({address})")).unwrap_or_default();
            self.add(&format!("SlurmctldHost[{index}]"), format!("{name}{address}"));
        }
        self.add("SlurmctldPort", controller.port);
        self.add("SlurmUser", controller.admin_user.as_deref().unwrap_or("root"));
        self.add_list("DashboardAddress", &controller.dashboard.address);
        self.add_path("DashboardCertificate", controller.dashboard.certificate.as_ref());
        self.add_path("DashboardKey", controller.dashboard.key.as_ref());
        self.add_list("EtcdEndpoints", &controller.etcd.endpoints);
        self.add_path("EtcdCACertificate", controller.etcd.authority.as_ref());
        self.add_path("EtcdCertificate", controller.etcd.certificate.as_ref());
        self.add_path("EtcdKey", controller.etcd.key.as_ref());
        self.add_seconds("EtcdLease", controller.etcd.lease);
        self.add("CertificateLifetime", crate::lifetime_text(controller.certificate_lifetime));
        self.add_path("MailProg", Some(&controller.mail_program));
        let age = Some(controller.finished_job_age).filter(|&age| age != FOR_EVER);
        self.add_seconds("MinJobAge", age.unwrap_or_default());
        self.add_seconds("KillWait", agent.kill_wait);
        self.add_seconds("UnkillableStepTimeout", agent.unkillable_timeout);
        self.add("ExportNICs", if agent.export_nics { "Yes" } else { "No" });
        self.add("MpiDefault", agent.default_mpi);
        self.add("KillOnBadExit", u8::from(agent.kill_on_bad_exit));
        self.add_seconds("WaitTime", agent.wait_time);
        match &agent.propagate_limits {
            none if none.is_empty() => self.add("PropagateResourceLimits", "NONE"),
            all if *all == crate::settings::RESOURCE_LIMITS => {
                self.add("PropagateResourceLimits", "ALL");
            }
            some => self.add_list("PropagateResourceLimits", some),
        }
        self.add_list("LaunchParameters", agent.interactive_step.then_some("use_interactive_step"));
        self.add_list("SlurmdParameters", agent.config_overrides.then_some("config_overrides"));
        let plugins =
            [(agent.confinement.constrains(), "task/cgroup"), (agent.bind_cores, "task/affinity")];
        self.add_list(
            "TaskPlugin",
            plugins.into_iter().filter_map(|(is_on, it)| is_on.then_some(it)),
        );
        agent.confinement.listing().into_iter().for_each(|(key, value)| self.add(key, value));
        let counted = settings.gres_types.iter().map(String::as_str);
        self.add_list("GresTypes", std::iter::once(GPU).chain(counted));
        self.add_list("Licenses", &settings.licenses);
    }

    fn add_hooks(&mut self, settings: &Settings) {
        let crate::Hooks { node, flags, submit_filter, .. } = &settings.hooks;
        for (key, programs) in [
            ("Prolog", &node.prologs),
            ("Epilog", &node.epilogs),
            ("PrologSlurmctld", &settings.hooks.controller_prologs),
            ("EpilogSlurmctld", &settings.hooks.controller_epilogs),
        ] {
            for (index, program) in programs.iter().enumerate() {
                self.add(&format!("{key}[{index}]"), program);
            }
        }
        for (key, value) in [
            ("TaskProlog", &node.task_prolog),
            ("TaskEpilog", &node.task_epilog),
            ("UnkillableStepProgram", &node.unkillable_program),
            ("RebootProgram", &settings.hooks.reboot_program),
            ("SrunProlog", &settings.hooks.srun_prolog),
            ("SrunEpilog", &settings.hooks.srun_epilog),
            ("SubmitFilter", &submit_filter.program),
            ("MailDomain", &settings.controller.mail_domain),
        ] {
            self.add_list(key, value);
        }
        self.add_seconds("PrologTimeout", node.prolog_timeout.unwrap_or_default());
        self.add_seconds("EpilogTimeout", node.epilog_timeout.unwrap_or_default());
        self.add_seconds("SubmitFilterTimeout", submit_filter.timeout);
        let flags = [
            ("Alloc", flags.alloc),
            ("DeferBatch", flags.defer_batch),
            ("ForceRequeueOnFail", flags.force_requeue),
            ("NoHold", flags.no_hold),
            ("Serial", node.serial),
        ];
        self.add_list("PrologFlags", flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0));
        let private = settings.private_data.iter().map(|kind| kind.word());
        self.add_list(
            "PrivateData",
            private.chain(settings.private_data.is_empty().then_some("none")),
        );
    }

    fn add_health(&mut self, health: &HealthSettings) {
        let program = &health.program;
        self.add_path("HealthCheckProgram", program.path.as_ref());
        self.add_seconds("HealthCheckInterval", program.interval.unwrap_or_default());
        let words = [("CYCLE", program.staggered), ("ANY", program.states.is_empty())];
        let words = words.into_iter().filter(|word| word.1).map(|word| word.0.to_string());
        let states = program.states.iter().map(ToString::to_string);
        self.add_list("HealthCheckNodeState", words.chain(states));
        for (key, verdicts) in [("HealthXids", &health.xids), ("HealthSXids", &health.sxids)] {
            self.add_list(key, verdicts.iter().map(|(code, verdict)| format!("{code}:{verdict}")));
        }
        self.add_list("HealthMounts", health.mounts.iter().map(|path| path.display()));
        let disks = health.disks.iter().map(|(path, least)| format!("{}:{least}", path.display()));
        self.add_list("HealthDiskFree", disks);
        self.add_path("FabricManagerLog", health.fabric_manager_log.as_ref());
        let times = [
            ("storage_interval", health.storage_interval),
            ("storage_timeout", health.storage_timeout),
            ("program_timeout", program.timeout),
        ];
        let times = times.into_iter().map(|(name, time)| format!("{name}={}", time.as_secs()));
        let drains = program.drains.then(|| "program_drains".into());
        self.add_list("HealthParameters", times.chain(drains));
    }

    fn add_policy(&mut self, Settings { policy, .. }: &Settings) {
        self.add("FirstJobId", policy.first_job_id);
        self.add("MaxJobCount", policy.max_job_count);
        self.add("MaxArraySize", policy.max_array_size);
        self.add("MaxStepCount", policy.max_step_count);
        self.add("Placement", if policy.first_free { "first-free" } else { "topology" });
        let select = if policy.whole_nodes { "select/linear" } else { "select/cons_tres" };
        self.add("SelectType", select);
        let consumed = match (policy.whole_nodes, policy.track_memory) {
            (false, false) => "CR_CORE",
            (false, true) => "CR_CORE_MEMORY",
            (true, false) => "NONE",
            (true, true) => "CR_MEMORY",
        };
        self.add("SelectTypeParameters", consumed);
        // A share in proportion to the job's cores has no spelling in Slurm.
        if policy.default_memory.is_some() || !policy.track_memory {
            self.add_memory("Def", policy.default_memory);
        }
        self.add_memory("Max", policy.max_memory);
        let cpus = policy.default_cpus_per_gpu.map(|cpus| format!("DefCpuPerGPU={cpus}"));
        let memory = policy.default_memory_per_gpu.map(|size| format!("DefMemPerGPU={}", size.0));
        self.add_list("JobDefaults", cpus.into_iter().chain(memory));
        let check = match policy.partition_limit_check {
            PartitionLimitCheck::No => "NO",
            PartitionLimitCheck::Any => "ANY",
            PartitionLimitCheck::All => "ALL",
        };
        self.add("EnforcePartLimits", check);
        self.add("SchedulerType", if policy.backfill { "sched/backfill" } else { "sched/builtin" });
        let delay = format!("requeue_delay={}", policy.requeue_delay.as_secs());
        let flags =
            [(!policy.user_shrink, "disable_job_shrink"), (policy.user_top, "enable_user_top")];
        let flags = flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1.to_string());
        self.add_list("SchedulerParameters", policy.planning.options().chain(flags).chain([delay]));
        self.add_seconds("ResumeTimeout", policy.reboot_timeout);
        self.add("JobRequeue", u8::from(policy.requeue_by_default));
        self.add("JobFileAppend", u8::from(policy.default_open_mode == Some(OpenMode::Append)));
        let kill = policy.kill_invalid_dependencies.then_some("kill_invalid_depend");
        self.add_list("DependencyParameters", kill);
        self.add_seconds("SlurmdTimeout", policy.node_timeout.unwrap_or_default());
        let returns = match policy.return_to_service {
            ReturnToService::Never => 0,
            ReturnToService::IfUnresponsive => 1,
            ReturnToService::Always => 2,
        };
        self.add("ReturnToService", returns);
    }
}
