//! `scontrol write config`: the slurm.conf in force, with the partitions as they are now.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;

use skerry_model::{MemoryRequest, Partition, Sharing, Text};

use super::session::Session;
use crate::client::{CallError, Needs};
use crate::slurm::display::time::{limit_clock, local_now};
use crate::slurm::failure::{Failure, Outcome};

fn memory(prefix: &str, request: Option<MemoryRequest>) -> Option<String> {
    request.map(|request| match request {
        MemoryRequest::PerNode(amount) => format!("{prefix}MemPerNode={}", amount.0),
        MemoryRequest::PerCpu(amount) => format!("{prefix}MemPerCPU={}", amount.0),
        MemoryRequest::PerGpu(amount) => format!("{prefix}MemPerGPU={}", amount.0),
    })
}

/// `lists_nodes` is false where nodes describe themselves, and so cannot be named in the file.
fn line(it: &Partition, lists_nodes: bool) -> String {
    let flag = |is_set: bool, words: &str| is_set.then(|| words.to_owned());
    let names = |key: &str, names: &[String]| {
        flag(!names.is_empty(), &format!("{key}={}", names.join(",")))
    };
    let nodes = it.nodes.as_ref().filter(|_| lists_nodes).map(ToString::to_string);
    let settings = [
        Some(format!("PartitionName={}", it.name)),
        Some(format!("Nodes=\"{}\"", nodes.as_deref().unwrap_or("ALL"))),
        flag(it.is_default, "Default=YES"),
        it.default_time.map(|limit| format!("DefaultTime={}", limit_clock(limit))),
        Some(format!("MaxTime={} MinNodes={}", limit_clock(it.max_time), it.min_nodes)),
        it.max_nodes.map(|most| format!("MaxNodes={most}")),
        flag(it.hidden, "Hidden=YES"),
        flag(it.root_only, "RootOnly=YES"),
        flag(it.disable_root_jobs, "DisableRootJobs=YES"),
        flag(it.needs_reservation, "ReqResv=YES"),
        flag(it.sharing == Sharing::Exclusive, "OverSubscribe=EXCLUSIVE"),
        flag(it.sharing == Sharing::SameUser, "ExclusiveUser=YES"),
        names("AllowGroups", &it.allow_groups),
        names("AllowAccounts", &it.admitted_accounts.allow),
        names("DenyAccounts", &it.admitted_accounts.deny),
        names("AllowQos", &it.admitted_qos.allow),
        names("DenyQos", &it.admitted_qos.deny),
        names("QOS", it.qos.as_slice()),
        Some(format!("PriorityTier={} PriorityJobFactor={}", it.priority_tier, it.job_factor)),
        it.preempt_mode.map(|mode| format!("PreemptMode={mode}")),
        flag(!it.grace_time.is_zero(), &format!("GraceTime={}", it.grace_time.as_secs())),
        flag(
            !it.billing_weights.is_empty(),
            &format!("TRESBillingWeights=\"{}\"", it.billing_weights),
        ),
        memory("Def", it.default_memory),
        memory("Def", it.default_memory_per_gpu.map(MemoryRequest::PerGpu)),
        it.default_cpus_per_gpu.map(|cpus| format!("DefCpuPerGPU={cpus}")),
        memory("Max", it.max_memory),
        Some(format!("State={}", it.state)),
    ];
    Text::from(Vec::from_iter(settings.into_iter().flatten()).join(" ")).to_string()
}

fn begins_with(line: &str, key: &str) -> bool {
    line.split_once('=').is_some_and(|(first, _)| first.eq_ignore_ascii_case(key))
}

pub fn write(session: &mut Session, named: Option<&OsString>) -> Outcome<()> {
    let client = &mut session.client;
    let mut load = || {
        Ok::<_, CallError>((
            client.config_text()?,
            client.cluster_for(Needs::Both)?,
            client.settings()?,
        ))
    };
    let (configured, cluster, answer) =
        load().map_err(|it| session.failed("slurm_load_ctl_conf", &it))?;
    let source =
        answer.settings.into_iter().find(|it| it.key == "SLURM_CONF" && it.value != "(null)");
    let base = named.cloned().or_else(|| std::env::var_os("SLURM_CONF_OUT"));
    let mut path = base.or(source.map(|it| it.value.into())).unwrap_or("slurm.conf".into());
    let stamp = local_now().strftime("%Y-%m-%dT%H:%M:%S").to_string();
    path.push(format!(".{stamp}"));

    let lists_nodes = configured.lines().any(|line| begins_with(line, "NodeName"));
    let mut lines = vec![format!("# Written by scontrol at {stamp}")];
    lines.extend(
        configured.lines().filter(|it| !begins_with(it, "PartitionName")).map(String::from),
    );
    lines.extend(cluster.partitions.iter().map(|partition| line(partition, lists_nodes)));
    let shown = Text::from(path.as_os_str());
    let written = File::create(&path).and_then(|mut file| writeln!(file, "{}", lines.join("\n")));
    written.map_err(|error| {
        let cause = nix::errno::Errno::from_raw(error.raw_os_error().unwrap_or(libc::EIO)).desc();
        Failure::bare(format!("Could not create file {shown}: {cause}"))
    })?;
    Ok(writeln!(session.out, "Slurm config saved to {shown}")?)
}
