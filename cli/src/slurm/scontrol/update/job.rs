//! `scontrol update JobId=…`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use skerry_model::{
    Constraint, Hostlist, JobAction, JobFilter, JobUpdate, parse_duration, parse_number,
};
use skerry_model::{CpuRange, Sharing};
use skerry_model::{MemoryRequest, ParseError, RefusalCode, TimeChange, TimeLimit, Timestamp, Uid};

use super::setting::Reader::{Plain, Signed};
use super::setting::{self, Keys, Problem, Setting, Sign, aborted, refuse, set};
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::scontrol::act;
use crate::slurm::scontrol::keyword::Keyword;
use crate::slurm::scontrol::session::Session;
use crate::slurm::values;

/// What a bare `Nice` means.
const DEFAULT_NICE: &[u8] = b"100";
/// A key without a value.
const RESET_AGE: &str = "Reset|AccrueTime";
/// The rest of the 32 bits are Slurm's marks for "unset" and "unlimited".
const MAX_NICE: u32 = i32::MAX as u32 - 2;

#[derive(Debug, Default)]
pub struct Request {
    pub ids: Option<String>,
    /// Narrows the jobs that are picked.
    pub owner: Option<Uid>,
    pub update: JobUpdate,
}

pub const KEYS: Keys<Request> = {
    use MemoryRequest::{PerCpu, PerNode};
    use RefusalCode::{InvalidFeature, InvalidPreference};
    &[
        ("Job|Id", Plain(|r, s| set(&mut r.ids, s.value.clone()))),
        ("Us|erID", Plain(|r, s| set(&mut r.owner, user(s)?))),
        ("A|ccount", Plain(|r, s| set(&mut r.update.account, s.text.clone()))),
        ("Adm|inComment", Plain(|r, s| set(&mut r.update.admin_comment, s.text.clone()))),
        ("ArrayTaskT|hrottle", Plain(|r, s| set(&mut r.update.array_throttle, s.number()?))),
        ("Com|ment", Plain(|r, s| set(&mut r.update.comment, s.text.clone()))),
        ("Con|tiguous", Plain(|r, s| set(&mut r.update.contiguous, switch(s)?))),
        ("CPUsPerTa|sk", Plain(|r, s| set(&mut r.update.cpus_per_task, s.number()?))),
        ("D|ependency", Plain(dependencies)),
        ("Dea|dline", Plain(|r, s| set(&mut r.update.deadline, moment(s)?))),
        ("El|igibleTime", Plain(|r, s| set(&mut r.update.begin, moment(s)?))),
        ("En|dTime", Plain(|r, s| set(&mut r.update.end_time, moment(s)?))),
        ("Exc|NodeList", Plain(|r, s| set(&mut r.update.excluded_nodes, nodes(s)?))),
        ("Ext|ra", Plain(|r, s| set(&mut r.update.extra, s.text.clone()))),
        ("F|eatures", Plain(|r, s| set(&mut r.update.constraint, constraint(s, InvalidFeature)?))),
        ("Gr|es", Plain(gres)),
        ("JobN|ame", Plain(|r, s| set(&mut r.update.name, s.text.clone()))),
        ("L|icenses", Plain(licenses)),
        ("MailT|ype", Plain(mail_type)),
        ("MailU|ser", Plain(|r, s| set(&mut r.update.mail_user, s.text.clone()))),
        ("MinC|PUsNode", Plain(|r, s| set(&mut r.update.min_cpus_per_node, s.number()?))),
        ("MinMemoryC|PU", Plain(|r, s| set(&mut r.update.memory, PerCpu(s.megabytes()?)))),
        ("MinMemoryN|ode", Plain(|r, s| set(&mut r.update.memory, PerNode(s.megabytes()?)))),
        ("MinT|mpDiskNode", Plain(|r, s| set(&mut r.update.tmp_disk, s.megabytes()?))),
        ("Na|me", Plain(|r, s| set(&mut r.update.name, s.text.clone()))),
        ("Ni|ce", Plain(|r, s| set(&mut r.update.nice, offset(s, "Nice")?))),
        ("NodeList", Plain(|r, s| set(&mut r.update.required_nodes, nodes(s)?))),
        ("NumC|PUs", Plain(cpus)),
        ("NumNodes", Plain(node_count)),
        ("NumTasks", Plain(|r, s| set(&mut r.update.tasks, s.number()?))),
        ("Ov|erSubscribe", Plain(sharing)),
        ("Pa|rtition", Plain(partitions)),
        ("Pre|fer", Plain(|r, s| set(&mut r.update.prefer, constraint(s, InvalidPreference)?))),
        ("Pr|iority", Plain(|r, s| set(&mut r.update.priority, s.number()?))),
        ("QO|S", Plain(|r, s| set(&mut r.update.qos, s.text.clone()))),
        ("ReqC|ores", Plain(|r, s| set(&mut r.update.cores_per_socket, s.number()?))),
        ("ReqNodeL|ist", Plain(|r, s| set(&mut r.update.required_nodes, nodes(s)?))),
        ("ReqNodes", Plain(node_count)),
        ("ReqProcs", Plain(|r, s| set(&mut r.update.tasks, s.number()?))),
        ("ReqS|ockets", Plain(|r, s| set(&mut r.update.sockets_per_node, s.number()?))),
        ("ReqT|hreads", Plain(|r, s| set(&mut r.update.threads_per_core, s.number()?))),
        ("Requ|eue", Plain(|r, s| set(&mut r.update.requeue, s.number::<u16>()? > 0))),
        ("Res|ervationName", Plain(|r, s| set(&mut r.update.reservation, s.value.clone()))),
        (RESET_AGE, Plain(reset_age)),
        ("Sh|ared", Plain(sharing)),
        ("Si|teFactor", Plain(|r, s| set(&mut r.update.site_factor, offset(s, "SiteFactor")?))),
        ("St|artTime", Plain(|r, s| set(&mut r.update.begin, moment(s)?))),
        ("StdErr", Plain(|r, s| set(&mut r.update.stderr, s.text.clone()))),
        ("StdIn", Plain(|r, s| set(&mut r.update.stdin, s.text.clone()))),
        ("StdOut", Plain(|r, s| set(&mut r.update.stdout, s.text.clone()))),
        ("Sw|itches", Plain(switches)),
        ("Ta|sksPerNode", Plain(|r, s| set(&mut r.update.tasks_per_node, s.number()?))),
        ("TimeL|imit", Signed(|r, s| set(&mut r.update.time_limit, time_change(s)?))),
        ("TimeM|in", Plain(|r, s| set(&mut r.update.time_min, limit(&s.value, "TimeMin")?))),
        ("TresPerJ|ob", Plain(gpus_per_job)),
        ("TresPerN|ode", Plain(gres)),
        ("Wa|it-for-switch", Plain(switch_wait)),
        ("W|CKey", Plain(|r, s| set(&mut r.update.wckey, s.text.clone()))),
        ("Wo|rkDir", Plain(work_dir)),
    ]
};

fn worded(failure: Failure, cause: impl std::fmt::Display) -> Problem {
    Problem::Worded(failure.because(cause))
}

fn user(setting: &Setting) -> Result<Uid, ParseError> {
    values::parse_user(&setting.value).ok_or_else(|| ParseError::new(&setting.value, "is no user"))
}

fn switch(setting: &Setting) -> Result<bool, Problem> {
    setting.yes_or_no().map_or_else(|| Ok(setting.number::<u16>()? > 0), Ok)
}

fn sharing(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let invalid = || Failure::error(format!("Invalid OverSubscribe value: {}", setting.value));
    let is_shared = switch(setting).map_err(|_| Problem::Worded(invalid()))?;
    set(&mut request.update.sharing, if is_shared { Sharing::Shared } else { Sharing::Exclusive })
}

fn reset_age(request: &mut Request, _: &Setting) -> Result<(), Problem> {
    request.update.reset_age = true;
    Ok(())
}

/// `MIN[-MAX]`
fn cpus(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let value = &setting.value;
    let range = values::parse_node_range(value).map_err(|cause| {
        let failure = Failure::error(format!("Invalid numeric value \"{value}\" for NumCPUs."));
        worded(failure.and(Line::error(format!("Invalid NumCPUs value: {value}"))), cause)
    })?;
    if range.min == 0 {
        return Err(ParseError::new(value, "leaves the job no CPU").into());
    }
    set(&mut request.update.cpus, CpuRange { min: range.min, max: range.max })
}

/// `COUNT[@TIME]`
fn switches(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let (count, time) = setting.value.split_once('@').unzip();
    if let Some(time) = time {
        request.update.switch_wait = Some(parse_duration(time)?);
    }
    set(&mut request.update.switches, parse_number(count.unwrap_or(&setting.value))?)
}

fn switch_wait(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    set(&mut request.update.switch_wait, Duration::from_secs(setting.number::<u32>()?.into()))
}

fn nodes(setting: &Setting) -> Result<Hostlist, Problem> {
    setting.value.parse().map_err(refuse(RefusalCode::InvalidNodeName))
}

fn constraint(setting: &Setting, code: RefusalCode) -> Result<Option<Constraint>, Problem> {
    let text = Some(&setting.value).filter(|text| !text.is_empty());
    text.map(|text| text.parse()).transpose().map_err(refuse(code))
}

fn moment(setting: &Setting) -> Result<Timestamp, Problem> {
    values::parse_moment(&setting.value, &jiff::Zoned::now()).map_err(|cause| {
        let failure =
            Failure::bare(format!("Invalid time specification (pos=0): {}", setting.value));
        worded(failure, cause)
    })
}

fn offset(setting: &Setting, key: &str) -> Result<i32, Problem> {
    let (sign, digits) = Sign::split(&setting.value);
    let amount: u64 = skerry_model::parse_number(digits)?;
    let in_range = i32::try_from(amount).ok().filter(|amount| amount.unsigned_abs() <= MAX_NICE);
    in_range.map(|amount| if sign == Some(Sign::Minus) { -amount } else { amount }).ok_or_else(
        || {
            let message = format!("{key} value out of range (+/- {MAX_NICE}). Value ignored");
            Problem::Worded(Failure::error(message))
        },
    )
}

fn limit(text: &str, key: &str) -> Result<TimeLimit, Problem> {
    text.parse().map_err(|cause| worded(Failure::error(format!("Invalid {key} value")), cause))
}

/// The sign may stand on either side of the `=`.
pub fn time_change(setting: &Setting) -> Result<TimeChange, Problem> {
    let (sign, text) = match setting.sign {
        None => Sign::split(&setting.value),
        sign => (sign, setting.value.as_str()),
    };
    let minutes = match (sign, limit(text, "TimeLimit")?) {
        (None, limit) => return Ok(TimeChange::Set(limit)),
        (_, TimeLimit::Minutes(minutes)) => i32::try_from(minutes).unwrap_or(i32::MAX),
        // On its own, zero means no limit.
        (_, TimeLimit::Unlimited) if text.starts_with('0') => 0,
        (_, TimeLimit::Unlimited) => return Err(ParseError::new(text, "is no amount").into()),
    };
    Ok(TimeChange::Add(if sign == Some(Sign::Minus) { -minutes } else { minutes }))
}

fn dependencies(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let all = setting.value.parse().map_err(refuse(RefusalCode::Dependency))?;
    set(&mut request.update.dependencies, all)
}

fn gres(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let all = values::parse_gres_list(&setting.value).map_err(refuse(RefusalCode::InvalidGres))?;
    set(&mut request.update.gres_per_node, all)
}

fn gpus_per_job(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let all = values::parse_gres_list(&setting.value).map_err(refuse(RefusalCode::InvalidGres))?;
    match all.as_slice() {
        [gpus] if gpus.is_gpu() => set(&mut request.update.gpus_per_job, gpus.clone()),
        _ => Err(Problem::Refused(
            RefusalCode::InvalidGres
                .because("only GPUs of one type can be counted for a whole job"),
        )),
    }
}

fn licenses(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let all = values::parse_licenses(&setting.value);
    set(&mut request.update.licenses, all.map_err(refuse(RefusalCode::InvalidLicenses))?)
}

fn mail_type(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let invalid =
        |cause| worded(Failure::bare(format!("Invalid MailType: {}", setting.value)), cause);
    set(
        &mut request.update.mail_events,
        values::parse_mail_events(&setting.value).map_err(invalid)?,
    )
}

fn node_count(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let invalid = |cause| {
        worded(Failure::error(format!("\"{}\" is not a valid node count", setting.value)), cause)
    };
    set(&mut request.update.nodes, values::parse_node_range(&setting.value).map_err(invalid)?)
}

fn partitions(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    match setting.names() {
        none if none.is_empty() => {
            Err(Problem::Refused(RefusalCode::InvalidPartition.because("no partition is named")))
        }
        names => set(&mut request.update.partitions, names),
    }
}

/// A relative path would mean nothing on the job's nodes.
fn work_dir(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    let path = std::path::absolute(setting.text.as_os_str())
        .map_err(|error| ParseError::new(&setting.value, format!("is no folder: {error}")))?;
    set(&mut request.update.work_dir, path.into_os_string().into())
}

/// A key without `=` takes the next word as its value, as in `update job 7 Nice=10`.
fn settings(words: &[OsString]) -> Outcome<Vec<Setting>> {
    let (mut words, mut settings) = (words.iter(), Vec::new());
    while let Some(word) = words.next() {
        let setting = Setting::parse(word).or_else(|| {
            let value = match word.to_string_lossy() {
                typed if Keyword("Ni|ce").accepts(&typed) => DEFAULT_NICE,
                typed if Keyword(RESET_AGE).accepts(&typed) => &[],
                _ => words.next()?.as_bytes(),
            };
            Some(Setting::new(word, word.as_bytes(), value))
        });
        settings
            .push(setting.ok_or_else(|| aborted(format!("Invalid input: {}", word.display())))?);
    }
    Ok(settings)
}

pub fn parse(words: &[OsString]) -> Outcome<Request> {
    let settings = settings(words)?;
    let ids = settings.iter().rfind(|setting| Keyword("Job|Id").accepts(&setting.key));
    let ids = ids.map_or("", |setting| &setting.value);
    let refused = |refusal| act::failure_for(ids, &CallError::Refused(refusal));
    setting::read(KEYS, &settings, refused, aborted)
}

pub fn update(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let Request { ids, owner, mut update } = parse(words)?;
    // Without ids, the name picks the jobs rather than renaming them.
    let name = update.name.take_if(|_| ids.is_none());
    if update == JobUpdate::default() {
        return Err(Failure::bare("No changes specified"));
    }
    let users = Vec::from_iter(owner);
    let (typed, filter) = match name {
        Some(name) => {
            let typed = name.to_string();
            let states = act::LIVE_STATES.into();
            let filter = JobFilter { names: vec![name], users, states, ..JobFilter::default() };
            let named = session.client.jobs(&filter, false);
            if named.map_err(|error| session.failed("slurm_load_jobs", &error))?.is_empty() {
                return Err(Failure::error(format!("No jobs with name '{typed}'")));
            }
            (typed, Ok(filter))
        }
        None => {
            let ids = ids.unwrap_or_default();
            let filter = act::filter_by_ids(&ids).map(|filter| JobFilter { users, ..filter });
            (ids, filter)
        }
    };
    act::apply(session, &typed, filter, &JobAction::Update(Box::new(update))).map(drop)
}
