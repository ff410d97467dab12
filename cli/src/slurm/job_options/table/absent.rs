//! The rows for Slurm's options that have no counterpart. Each says why in place of its help.

use super::{ALLOCATORS, INTERACTIVE};
use crate::slurm::job_options::rule::Submitter::{Salloc, Sbatch, Srun};
use crate::slurm::job_options::rule::Support::Needless;
use crate::slurm::job_options::rule::Variable::{Each, Of};
use crate::slurm::job_options::rule::{Row, flag, optional, value};

#[rustfmt::skip]
pub const NEEDLESS: &[Row] = &[
    value(&["acctg-freq"], "SECONDS", "there is no sampling interval to tune")
        .reads(&[Each("ACCTG_FREQ")]).is(Needless),
    value(&["cluster-constraint"], "FEATURES", "there is only one cluster to choose from").is(Needless),
    value(&["delay-boot"], "MINUTES", "nodes are never rebooted for a job")
        .reads(&[Each("DELAY_BOOT")]).is(Needless),
    value(&["network"], "OPTIONS", "it tunes Cray and Slingshot switches, which are not managed")
        .reads(&[Each("NETWORK")]).is(Needless),
    flag(&["oversubscribe"], "jobs share nodes by default, and never share cores").letter(b's').is(Needless),
    value(&["profile"], "KINDS", "as in a Slurm without a profiling plugin, nothing records a profile")
        .reads(&[Each("PROFILE")]).is(Needless),
    flag(&["stepmgr"], "it moves work off Slurm's controller").is(Needless),
    value(&["wait-all-nodes"], "0|1", "a job is only given nodes that are up").only(ALLOCATORS)
        .reads(&[Each("WAIT_ALL_NODES")]).is(Needless),
];

#[rustfmt::skip]
pub const UNSUPPORTED: &[Row] = &[
    value(&["bb"], "SPEC", "there are no burst buffers").reads(&[Each("BURST_BUFFER")]),
    value(&["bbf"], "FILE", "there are no burst buffers"),
    value(&["container"], "BUNDLE", "start the container from the script").reads(&[Of(Sbatch, "SBATCH_CONTAINER"), Of(Salloc, "SALLOC_CONTAINER"), Of(Srun, "SRUN_CONTAINER")]),
    value(&["container-id"], "ID", "start the container from the script").reads(&[Of(Sbatch, "SBATCH_CONTAINER_ID"), Of(Salloc, "SALLOC_CONTAINER_ID"), Of(Srun, "SRUN_CONTAINER_ID")]),
    value(&["context"], "CONTEXT", "jobs get no SELinux context"),
    value(&["mcs-label"], "LABEL", "there are no security categories"),
    flag(&["reboot"], "nodes are never rebooted for a job"),
    optional(&["resv-ports"], "N", "ports are not reserved").only(ALLOCATORS),
    optional(&["x11"], "NODES", "use ssh -X to a node of the job").only(INTERACTIVE),
];
