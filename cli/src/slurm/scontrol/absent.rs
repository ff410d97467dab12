//! Why Skerry lacks the commands, entities, states, keys and flags of Slurm's that it refuses.

use crate::slurm::failure::Failure;

/// Each reason, after the names that it is for.
#[rustfmt::skip]
const REASONS: &[(&str, &str)] = &[
    ("token", "there is no slurmrestd to show a JWT to; see `skerry token create`"),
    ("errnumstr", "Skerry reports its errors in words, and has no numbers for them"),
    ("setdebugflags schedloglevel", "there is one log, whose level setdebug sets"),
    ("power POWER_DOWN POWER_DOWN_ASAP POWER_DOWN_FORCE POWER_UP SuspendExcNodes SuspendExcParts \
        SuspendExcStates PowerDownOnIdle", "nodes are not powered down and up"),
    ("slurmd", "an agent tells the controller all of that: see `show node`, and liststeps"),
    ("FUTURE", "no node is hidden: set it down until it is ready"),
    ("NORESP", "whether a node responds follows from its agent's connection"),
    ("SpecialExit", "there is no such state: plain requeuehold holds the job"),
    ("FrontendName", "there are no front ends"),
    ("BurstBuffer", "there are no burst buffers"),
    ("Clusters ClusterFeatures", "there are no federations"),
    ("CoreSpec ThreadSpec", "a job cannot set cores aside for the system"),
    ("Reboot DelayBoot", "nodes are not rebooted for a job"),
    ("Gres NodeAddr NodeHostname", "that comes from slurm.conf or from the node's agent"),
    ("CpuBind", "tasks are bound as srun's --cpu-bind says"),
    ("AllocNodes", "jobs can be submitted from any machine"),
    ("Alternate", "jobs are not passed to another partition"),
    ("ExclusiveTopo", "jobs share switches and blocks"),
    ("LLN", "nodes are filled, and never chosen for being the least loaded"),
    ("MaxCPUsPerNode MaxCPUsPerSocket", "a partition's jobs may use every CPU of its nodes"),
    ("OverTimeLimit", "jobs end at their time limit"),
    ("ANY_NODES LICENSE_ONLY", "a reservation is of whole nodes, and nothing else"),
    ("PURGE_COMP USER_DELETE", "a reservation lasts until its end, or until an operator deletes it"),
    ("REPLACE", "nodes are replaced only when they fail, under REPLACE_DOWN"),
    ("TIME_FLOAT", "a reservation has a fixed start"),
];

/// None for a name that is not known to be Slurm's.
pub fn reason(name: &str) -> Option<&'static str> {
    let lists = |names: &str| names.split_whitespace().any(|it| it.eq_ignore_ascii_case(name));
    REASONS.iter().find(|(names, _)| lists(names)).map(|(_, reason)| *reason)
}

/// `WHAT is not supported`, with the reason for `name`.
pub fn refused(what: impl std::fmt::Display, name: &str) -> Failure {
    Failure::error(format!("{what} is not supported")).because(reason(name).unwrap_or_default())
}
