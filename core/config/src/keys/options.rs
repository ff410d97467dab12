//! The cluster's keys whose values are themselves looked up: choices and lists of options.

use std::time::Duration;

use super::cluster::Cluster;
use super::{Key, Outcome, Shortfall, honour, needless, put, unsupported};
use crate::values::{optional_count, seconds, within};
use crate::{PartitionLimitCheck, Planning, ReturnToService};

pub const NO_POWER_SAVING: &str = "nodes are not powered up or down";
pub const NO_LEAST_LOADED: &str = "jobs are packed, not spread over nodes";
const NO_EFFECT: &str = "it has no effect";

type Table = &'static [Key<Cluster>];

#[rustfmt::skip]
pub const ENFORCE_PART_LIMITS: Table = &[
    honour("NO false 0", |c, _| put(&mut c.settings.policy.partition_limit_check, PartitionLimitCheck::No)),
    honour("ANY yes true 1", |c, _| put(&mut c.settings.policy.partition_limit_check, PartitionLimitCheck::Any)),
    honour("ALL", |c, _| put(&mut c.settings.policy.partition_limit_check, PartitionLimitCheck::All)),
];

pub const FAST_SCHEDULE: Table = &[
    unsupported("0", "a node's configured sizes hold, not its real ones"),
    needless("1"),
    honour("2", |c, _| put(&mut c.settings.agent.config_overrides, true)),
];

pub const PLACEMENT: Table = &[
    honour("topology", |c, _| put(&mut c.settings.policy.first_free, false)),
    honour("first-free", |c, _| put(&mut c.settings.policy.first_free, true)),
];

#[rustfmt::skip]
pub const RETURN_TO_SERVICE: Table = &[
    honour("0", |c, _| put(&mut c.settings.policy.return_to_service, ReturnToService::Never)),
    honour("1", |c, _| put(&mut c.settings.policy.return_to_service, ReturnToService::IfUnresponsive)),
    honour("2", |c, _| put(&mut c.settings.policy.return_to_service, ReturnToService::Always)),
];

pub const SCHEDULER_TYPE: Table = &[
    honour("sched/backfill", |c, _| put(&mut c.settings.policy.backfill, true)),
    honour("sched/builtin", |c, _| put(&mut c.settings.policy.backfill, false)),
];

#[rustfmt::skip]
pub const SELECT_TYPE: Table = &[
    honour("select/cons_tres select/cons_res", |c, _| put(&mut c.settings.policy.whole_nodes, false)),
    honour("select/linear", |c, _| put(&mut c.settings.policy.whole_nodes, true)),
];

fn by_whole_cores(cluster: &mut Cluster, track_memory: bool) -> Outcome {
    cluster.track_memory = Some(track_memory);
    Err(Shortfall::Partly("jobs get whole cores, not single threads or whole sockets"))
}

#[rustfmt::skip]
pub const SELECT_TYPE_PARAMETERS: Table = &[
    honour("CR_Core", |c, _| put(&mut c.track_memory, Some(false))),
    honour("CR_Core_Memory CR_Memory", |c, _| put(&mut c.track_memory, Some(true))),
    honour("CR_CPU CR_Socket CR_Board", |c, _| by_whole_cores(c, false)),
    honour("CR_CPU_Memory CR_Socket_Memory CR_Board_Memory", |c, _| by_whole_cores(c, true)),
    needless("CR_CORE_DEFAULT_DIST_BLOCK"),
    unsupported("CR_LLN", NO_LEAST_LOADED),
    unsupported("CR_ONE_TASK_PER_CORE", "each thread can hold a task"),
    unsupported("CR_Pack_Nodes", "tasks are laid out as without it"),
    unsupported("ENFORCE_BINDING_GRES", "each job must ask with --gres-flags=enforce-binding"),
    unsupported("LL_SHARED_GRES MULTIPLE_SHARING_GRES_PJ ONE_TASK_PER_SHARING_GRES", super::gres::NO_GPU_SHARING),
];

#[rustfmt::skip]
pub const DEPENDENCY_PARAMETERS: Table = &[
    honour("max_switch_wait", |c, v| put(&mut c.settings.policy.max_switch_wait, seconds(v)?)),
    honour("kill_invalid_depend", |c, _| put(&mut c.settings.policy.kill_invalid_dependencies, true)),
    needless("disable_remote_singleton max_depend_depth"),
];

#[rustfmt::skip]
pub const SCHEDULER_PARAMETERS: Table = &[
    honour("nohold_on_prolog_fail", |c, _| put(&mut c.settings.hooks.flags.no_hold_on_failure, true)),
    honour("enable_user_top", |c, _| put(&mut c.settings.policy.user_top, true)),
    honour("disable_job_shrink", |c, _| put(&mut c.settings.policy.user_shrink, false)),
    honour("requeue_delay", |c, v| put(&mut c.settings.policy.requeue_delay, seconds(v)?)),
    honour("kill_invalid_depend", |c, _| put(&mut c.settings.policy.kill_invalid_dependencies, true)),
    // As in Slurm, zero asks for as many as can be.
    honour("bf_job_part_count_reserve", |c, v| put(&mut c.settings.policy.planning.per_partition,
        optional_count(v)?.unwrap_or(u32::MAX).min(Planning::MAX_RESERVED))),
    honour("bf_max_job_array_resv", |c, v| put(&mut c.settings.policy.planning.per_array, within(v, 0..=Planning::MAX_RESERVED)?)),
    honour("bf_max_job_test", |c, v| put(&mut c.settings.policy.planning.depth, within(v, 1..=1_000_000)?)),
    honour("bf_max_job_user", |c, v| put(&mut c.settings.policy.planning.per_user, optional_count(v)?)),
    honour("bf_min_age_reserve", |c, v| put(&mut c.settings.policy.planning.min_age, seconds(v)?)),
    honour("bf_min_prio_reserve", |c, v| put(&mut c.settings.policy.planning.min_priority, within(v, 0..=u32::MAX)?)),
    honour("bf_window", |c, v| put(&mut c.settings.policy.planning.window,
        optional_count(v)?.map(|minutes| Duration::from_secs(60) * minutes))),
    // Licenses are always planned.
    needless("bf_licenses"),
    // These ration the time of a scheduler that runs in passes. Skerry's runs on events.
    needless("batch_sched_delay bf_continue bf_interval bf_max_job_assoc bf_max_job_part bf_max_job_start \
        bf_max_job_user_part bf_max_time bf_node_space_size bf_one_resv_per_job bf_resolution \
        bf_running_job_reserve bf_window_linear bf_yield_interval bf_yield_sleep \
        build_queue_timeout correspond_after_task_cnt default_queue_depth defer defer_batch \
        enable_job_state_cache max_depend_depth max_rpc_cnt max_sched_time no_backup_scheduling \
        no_env_cache partition_job_depth reduce_completing_frag sched_interval sched_max_job_start \
        sched_min_interval step_retry_count step_retry_time"),
    unsupported("max_array_tasks max_script_size max_submit_line_size", "Skerry's own limit holds"),
    needless("preempt_reorder_count preempt_strict_order"),
    unsupported("preempt_youngest_first", super::preemption::LEAST_WORK_LOST),
    unsupported("bf_hetjob_immediate bf_hetjob_prio disable_hetjob_steps enable_hetjob_steps whole_hetjob",
        "there are no heterogeneous jobs"),
    unsupported("allow_zero_lic assoc_limit_stop bb_array_stage_cnt bf_allow_magnetic_slot bf_busy_nodes \
        bf_topopt_enable bf_topopt_iterations \
        delay_boot extra_constraints ignore_constraint_validation \
        Ignore_NUMA ignore_prefer_validation pack_serial_at_end \
        requeue_setup_env_fail salloc_wait_nodes sbatch_wait_nodes spec_cores_first \
        time_min_as_soft_limit", NO_EFFECT),
];

#[rustfmt::skip]
pub const SLURMD_PARAMETERS: Table = &[
    honour("config_overrides", |c, _| put(&mut c.settings.agent.config_overrides, true)),
    needless("conmgr_max_connections conmgr_threads conmgr_use_poll conmgr_connect_timeout \
        conmgr_read_timeout conmgr_wait_write_delay conmgr_write_timeout allow_ecores"),
    unsupported("l3cache_as_socket numa_node_as_socket", "a socket is a physical package"),
    unsupported("shutdown_on_reboot contain_spank", NO_EFFECT),
];

#[rustfmt::skip]
pub const SLURMCTLD_PARAMETERS: Table = &[
    needless("cloud_dns cloud_reg_addrs conmgr_max_connections conmgr_threads conmgr_use_poll \
        conmgr_connect_timeout conmgr_read_timeout conmgr_wait_write_delay conmgr_write_timeout \
        disable_triggers enable_configless enable_stepmgr max_dbd_msg_action no_quick_restart \
        validate_nodeaddr_threads"),
    unsupported("idle_on_node_suspend max_powered_nodes power_save_interval power_save_min_interval \
        reboot_from_controller", NO_POWER_SAVING),
    honour("rl_enable", |c, _| put(&mut c.settings.controller.rate_limit.is_enabled, true)),
    honour("rl_bucket_size", |c, v| put(&mut c.settings.controller.rate_limit.bucket_size, within(v, 1..=u32::MAX)?)),
    honour("rl_refill_rate", |c, v| put(&mut c.settings.controller.rate_limit.refill_rate, within(v, 1..=u32::MAX)?)),
    honour("rl_refill_period", |c, v| put(&mut c.settings.controller.rate_limit.refill_period, Duration::from_secs(within(v, 1..=86_400)?))),
    honour("rl_log_freq", |c, v| put(&mut c.settings.controller.rate_limit.log_interval, (v != "-1").then(|| seconds(v)).transpose()?)),
    needless("rl_table_size"),
    honour("preempt_send_user_signal", |c, _| put(&mut c.settings.policy.preemption.send_user_signal, true)),
    unsupported("allow_user_triggers node_reg_mem_percent user_resv_delete", NO_EFFECT),
];

#[rustfmt::skip]
pub const LAUNCH_PARAMETERS: Table = &[
    needless("disable_send_gids send_gids lustre_no_flush slurmstepd_memlock slurmstepd_memlock_all"),
    unsupported("batch_step_set_cpu_freq cray_net_exclusive enable_nss_slurm mem_sort mpir_use_nodeaddr \
        test_exec ulimit_pam_adopt", NO_EFFECT),
    honour("use_interactive_step", |c, _| put(&mut c.settings.agent.interactive_step, true)),
];
