//! `scontrol update PartitionName=…`.

use std::collections::HashSet;
use std::ffi::OsString;

use skerry_model::{GpuDefaults, Megabytes, ParseError, PartitionAction, TimeLimit, parse_number};
use skerry_model::{Hostlist, MemoryRequest, PartitionState, PartitionUpdate, RefusalCode};

use super::setting::Reader::{Plain, Signed};
use super::setting::{self, Keys, Problem, Setting, Sign, refuse, set};
use super::{every_node, joined_settings, load_cluster, means_every_node, refused};
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::scontrol::keyword;
use crate::slurm::scontrol::session::Session;
use crate::slurm::values::parse_scaled_count;

#[derive(Debug, Default)]
pub struct Request {
    pub update: PartitionUpdate,
    /// Nodes to add to those that the partition has, and to take from them, in order.
    pub node_changes: Vec<(Sign, String)>,
}

pub const KEYS: Keys<Request> = {
    use MemoryRequest::{PerCpu, PerNode};
    &[
        ("Par|titionName", Plain(name)),
        ("AllowG|roups", Plain(|r, s| set(&mut r.update.allow_groups, groups(s)))),
        ("AllowA|ccounts", Plain(|r, s| set(&mut r.update.allow_accounts, groups(s)))),
        ("AllowQ|os", Plain(|r, s| set(&mut r.update.allow_qos, groups(s)))),
        ("DenyA|ccounts", Plain(|r, s| set(&mut r.update.deny_accounts, s.names()))),
        ("DenyQ|os", Plain(|r, s| set(&mut r.update.deny_qos, s.names()))),
        ("Q|oS", Plain(|r, s| set(&mut r.update.qos, s.value.clone()))),
        ("Default", Plain(|r, s| set(&mut r.update.is_default, switch(s, "Default")?))),
        ("DefaultT|ime", Plain(|r, s| set(&mut r.update.default_time, limit(s)?))),
        ("DefMemPerC|PU", Plain(|r, s| set(&mut r.update.default_memory, memory(s, PerCpu)?))),
        ("DefMemPerN|ode", Plain(|r, s| set(&mut r.update.default_memory, memory(s, PerNode)?))),
        (
            "Di|sableRootJobs",
            Plain(|r, s| set(&mut r.update.disable_root_jobs, switch(s, "DisableRootJobs")?)),
        ),
        (
            "E|xclusiveUser",
            Plain(|r, s| set(&mut r.update.exclusive_user, switch(s, "ExclusiveUser")?)),
        ),
        ("Gr|aceTime", Plain(|r, s| set(&mut r.update.grace_time, grace_time(s)?))),
        ("H|idden", Plain(|r, s| set(&mut r.update.hidden, switch(s, "Hidden")?))),
        ("JobD|efaults", Plain(job_defaults)),
        ("MaxMemPerC|PU", Plain(|r, s| set(&mut r.update.max_memory, memory(s, PerCpu)?))),
        ("MaxMemPerN|ode", Plain(|r, s| set(&mut r.update.max_memory, memory(s, PerNode)?))),
        ("MaxN|odes", Plain(|r, s| set(&mut r.update.max_nodes, max_nodes(s)?))),
        ("MaxT|ime", Plain(|r, s| set(&mut r.update.max_time, limit(s)?))),
        ("Mi|nNodes", Plain(|r, s| set(&mut r.update.min_nodes, parse_scaled_count(&s.value)?))),
        ("N|odes", Signed(|r, s| signed_nodes(&mut r.update.nodes, &mut r.node_changes, s))),
        ("OverS|ubscribe", Plain(over_subscribe)),
        ("Sh|ared", Plain(over_subscribe)),
        ("Priority", Plain(both_priorities)),
        ("Pre|emptMode", Plain(|r, s| set(&mut r.update.preempt_mode, s.value.parse()?))),
        ("Pri|orityTier", Plain(|r, s| set(&mut r.update.priority_tier, s.number()?))),
        ("Req|Resv", Plain(|r, s| set(&mut r.update.needs_reservation, switch(s, "ReqResv")?))),
        ("PriorityJ|obFactor", Plain(|r, s| set(&mut r.update.job_factor, s.number()?))),
        ("TRESB|illingWeights", Plain(|r, s| set(&mut r.update.billing_weights, s.value.parse()?))),
        ("Roo|tOnly", Plain(|r, s| set(&mut r.update.root_only, switch(s, "RootOnly")?))),
        ("St|ate", Plain(|r, s| set(&mut r.update.state, state(s)?))),
    ]
};

fn name(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    request.update.name.clone_from(&setting.value);
    Ok(())
}

fn groups(setting: &Setting) -> Vec<String> {
    if setting.value.eq_ignore_ascii_case("ALL") { Vec::new() } else { setting.names() }
}

fn both_priorities(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    request.update.job_factor = Some(setting.number()?);
    set(&mut request.update.priority_tier, setting.number()?)
}

fn over_subscribe(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let (mode, jobs) = setting.value.split_once(':').unzip();
    let modes =
        [("N|O", Some(false)), ("E|XCLUSIVE", Some(true)), ("Y|ES", None), ("F|ORCE", None)];
    match keyword::find(&modes, mode.unwrap_or(&setting.value)) {
        Some((_, &Some(is_exclusive))) => set(&mut request.update.exclusive, is_exclusive),
        Some(_) if jobs == Some("1") => set(&mut request.update.exclusive, false),
        Some(_) => {
            let failure = Failure::error(format!("{} is not supported", setting.word));
            Err(Problem::Worded(failure.because("no two jobs share a core")))
        }
        None => Err(unacceptable(setting, "OverSubscribe", "NO, EXCLUSIVE, YES:#, and FORCE:#")),
    }
}

fn job_defaults(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let mut defaults = GpuDefaults::default();
    for item in setting.names() {
        let (key, amount) = item.split_once('=').unwrap_or((&item, ""));
        match (key.to_ascii_lowercase().as_str(), parse_number::<u32>(amount)) {
            ("defcpupergpu", Ok(cpus @ 1..)) => defaults.cpus = Some(cpus),
            ("defmempergpu", Ok(size @ 1..)) => defaults.memory = Some(Megabytes(size.into())),
            _ => {
                let failure =
                    Failure::bare("slurm_update error: Invalid JobDefaults specification");
                return Err(Problem::Worded(
                    failure.because("write DefCpuPerGPU=N,DefMemPerGPU=MB"),
                ));
            }
        }
    }
    set(&mut request.update.job_defaults, defaults)
}

fn grace_time(setting: &Setting) -> Result<std::time::Duration, Problem> {
    Ok(std::time::Duration::from_secs(setting.number::<u32>()?.into()))
}

fn unacceptable(setting: &Setting, key: &str, values: &str) -> Problem {
    let failure = Failure::error(format!("Invalid input: {}", setting.word));
    Problem::Worded(failure.and(Line::error(format!("Acceptable {key} values are {values}"))))
}

fn switch(setting: &Setting, key: &str) -> Result<bool, Problem> {
    setting.yes_or_no().ok_or_else(|| unacceptable(setting, key, "YES and NO"))
}

fn state(setting: &Setting) -> Result<PartitionState, Problem> {
    use PartitionState::{Down, Drain, Inactive, Up};
    let states = [("U|P", Up), ("D|OWN", Down), ("DR|AIN", Drain), ("I|NACTIVE", Inactive)];
    let found = keyword::find(&states, &setting.value).map(|(_, state)| *state);
    found.ok_or_else(|| unacceptable(setting, "State", "UP, DOWN, DRAIN and INACTIVE"))
}

fn limit(setting: &Setting) -> Result<TimeLimit, Problem> {
    setting.value.parse().map_err(|cause| {
        Problem::Worded(Failure::error(format!("Invalid input {}", setting.word)).because(cause))
    })
}

/// Zero brings back the cluster's default.
fn memory(
    setting: &Setting,
    per: fn(Megabytes) -> MemoryRequest,
) -> Result<Option<MemoryRequest>, Problem> {
    Ok(Some(setting.megabytes()?).filter(|amount| amount.0 > 0).map(per))
}

fn max_nodes(setting: &Setting) -> Result<Option<u32>, Problem> {
    if ["UNLIMITED", "INFINITE"].iter().any(|word| word.eq_ignore_ascii_case(&setting.value)) {
        return Ok(None);
    }
    match parse_scaled_count(&setting.value)? {
        0 => Err(ParseError::new("0", "would let no job run").into()),
        most => Ok(Some(most)),
    }
}

/// Reads `Nodes=LIST`, `Nodes+=LIST`, `Nodes-=LIST` or `Nodes=+LIST,-LIST`.
pub fn signed_nodes(
    whole: &mut Option<Hostlist>,
    changes: &mut Vec<(Sign, String)>,
    setting: &Setting,
) -> Result<(), Problem> {
    let invalid = refuse(RefusalCode::InvalidNodeName);
    let listed: Hostlist = setting.value.parse().map_err(&invalid)?;
    if setting.sign.is_none() && !setting.value.starts_with(['+', '-']) {
        return set(whole, listed);
    }
    for signed in listed.names() {
        let (sign, name) = Sign::split(signed);
        let unsigned = || invalid(ParseError::new(signed, "lacks its + or -"));
        changes.push((sign.or(setting.sign).ok_or_else(unsigned)?, name.into()));
    }
    Ok(())
}

pub fn changed(nodes: &Hostlist, changes: &[(Sign, String)]) -> Hostlist {
    let mut names: HashSet<&String> = nodes.names().iter().collect();
    for (sign, name) in changes {
        match sign {
            Sign::Plus => names.insert(name),
            Sign::Minus => names.remove(name),
        };
    }
    Hostlist::from_iter(names).sorted()
}

fn read(words: &[OsString]) -> Outcome<Request> {
    let unknown = |message| {
        Failure::error(message).and(Line::Bare(String::new())).and(Line::error("Request aborted"))
    };
    setting::read(KEYS, &joined_settings(words)?, refused, unknown)
}

pub fn parse(words: &[OsString]) -> Outcome<Request> {
    let request = read(words)?;
    let unchanged = PartitionUpdate { name: request.update.name.clone(), ..Default::default() };
    if request.update == unchanged && request.node_changes.is_empty() {
        return Err(Failure::error("No changes specified"));
    }
    Ok(request)
}

/// Works `ALL`, `+=` and `-=` into a plain list of nodes.
fn resolved(session: &mut Session, request: Request) -> Outcome<PartitionUpdate> {
    let Request { mut update, node_changes } = request;
    if update.nodes.as_ref().is_some_and(means_every_node) {
        update.nodes = Some(every_node(&load_cluster(session)?));
    }
    if !node_changes.is_empty() {
        let mut cluster = load_cluster(session)?;
        cluster.nodes.retain(|node| node.partitions.contains(&update.name));
        let before = update.nodes.unwrap_or_else(|| every_node(&cluster));
        update.nodes = Some(changed(&before, &node_changes));
    }
    Ok(update)
}

pub fn create(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let update =
        PartitionUpdate { action: PartitionAction::Create, ..resolved(session, read(words)?)? };
    if update.name.eq_ignore_ascii_case("DEFAULT") {
        return Err(Failure::error("PartitionName cannot be \"DEFAULT\"."));
    }
    let line = |message: &str| Line::Bare(format!("Error creating the partition: {message}"));
    let created = session.client.update_partition(&update);
    created.map_err(|error| session.hushed(Failure::of_call(&error, line)))
}

pub fn update(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let update = resolved(session, parse(words)?)?;
    session.client.update_partition(&update).map_err(|error| session.failed("slurm_update", &error))
}
