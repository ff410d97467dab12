//! Which jobs and steps sacct lists. The controller tests the common filters, and the rest is here.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Zoned;
use nix::unistd::{Group, getuid};
use skerry_model::{ArrayTasks, Gid, HistoryQuery, Job, JobFilter, JobRef, JobState, JobView};
use skerry_model::{NodeRange, RunRecord, StepNumber, Text, TimeLimit, Timestamp};
use skerry_model::{Uid, parse_number};

use super::flags::Flag;
use super::options::{Options, fatal};
use super::run::{Run, reason};
use super::site::Site;
use super::window::Window;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::squeue::selection::{STATES, split_ids};
use crate::slurm::values::{parse_node_range, parse_user};

/// What follows the dot in `-j`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Whole,
    /// None is the batch script.
    Step(Option<StepNumber>),
    /// A kind of step that only Slurm has.
    Absent,
}

pub struct Selection {
    pub query: HistoryQuery,
    pub window: Window,
    /// A filter was given that no job can pass.
    is_hopeless: bool,
    named: Vec<(JobRef, Part)>,
    /// `--whole-hetjob=no`.
    only_named_components: bool,
    groups: Vec<Gid>,
    associations: Vec<u32>,
    features: Vec<String>,
    reasons: Vec<String>,
    flags: Vec<Option<Flag>>,
    nodes: Option<NodeRange>,
    cpus: Option<NodeRange>,
    time_limits: RangeInclusive<TimeLimit>,
    unfolds_arrays: bool,
    truncates: bool,
}

fn parse_named(text: &str) -> Outcome<(JobRef, Part)> {
    let (job, step) = text.split_once('.').map_or((text, None), |(job, step)| (job, Some(step)));
    let job: JobRef = job.parse().map_err(|cause| match job.split_once('_') {
        Some((array, _)) => {
            fatal(format!("Bad job array element specified: {array}")).because(cause)
        }
        None => fatal(format!("Bad job/step specified: {text}")).because(cause),
    })?;
    let part = match step.map(str::to_ascii_lowercase).as_deref() {
        None => Part::Whole,
        Some("batch") => Part::Step(None),
        Some("extern" | "interactive") => Part::Absent,
        Some(number) => {
            let bad = |cause| fatal(format!("Bad step specified: {job}")).because(cause);
            Part::Step(Some(StepNumber(parse_number(number).map_err(bad)?)))
        }
    };
    Ok((job, part))
}

/// None for one of Slurm's states that no job here can be in.
fn parse_state(text: &str) -> Outcome<Option<JobState>> {
    let is_it = |(word, code): &&(&str, &str)| {
        word.eq_ignore_ascii_case(text) || code.eq_ignore_ascii_case(text)
    };
    let unknown = || fatal(format!("unrecognized job state value '{text}'"));
    match STATES.iter().find(is_it).ok_or_else(unknown)?.0.parse() {
        Ok(JobState::Completing) => {
            Err(fatal(format!("job state {text} is not supported / accounted")))
        }
        state => Ok(state.ok()),
    }
}

/// Empty is everyone.
fn parse_users(options: &Options, names_jobs: bool) -> Outcome<Vec<Uid>> {
    let (names, own) = (Vec::from_iter(options.lists("user")), Uid(getuid().as_raw()));
    if options.has("allusers") || names.iter().any(|name| name == "-1") {
        return Ok(Vec::new());
    } else if names.is_empty() {
        let is_everyone = names_jobs || options.has("nodelist") || own == Uid(0);
        return Ok(if is_everyone { Vec::new() } else { vec![own] });
    }
    let unknown = |name| Failure::error(format!("Invalid user id: {name}"));
    names.iter().map(|name| parse_user(name).ok_or_else(|| unknown(name))).collect()
}

fn parse_group(name: String) -> Outcome<Gid> {
    let known = Group::from_name(&name).ok().flatten().map(|group| Gid(group.gid.as_raw()));
    let unknown = || Failure::error(format!("Invalid group id: {name}"));
    known.or_else(|| name.parse().ok()).ok_or_else(unknown)
}

fn parse_range(options: &Options, name: &str, what: &str) -> Outcome<Option<NodeRange>> {
    let Some(text) = options.last(name) else { return Ok(None) };
    parse_node_range(&text).map(Some).map_err(|cause| {
        Failure::error(format!("Invalid numeric value \"{text}\" for requested {what} range."))
            .because(cause)
    })
}

fn parse_time_limits(options: &Options) -> Outcome<RangeInclusive<TimeLimit>> {
    let limit = |name| {
        let parsed = options.last(name).map(|text| text.parse::<TimeLimit>()).transpose();
        parsed.map_err(|cause| fatal("Invalid time limit specification").because(cause))
    };
    let (least, most) = (limit("timelimit-min")?, limit("timelimit-max")?);
    Ok(least.unwrap_or(TimeLimit::Minutes(0))..=most.or(least).unwrap_or(TimeLimit::Unlimited))
}

fn parse_whole(options: &Options) -> Outcome<Option<bool>> {
    match options.last("whole-hetjob").map(|word| word.to_ascii_lowercase()).as_deref() {
        None => Ok(None),
        Some("" | "yes" | "y") => Ok(Some(true)),
        Some("no" | "n") => Ok(Some(false)),
        Some(other) => Err(Failure::error(format!("Invalid --whole-hetjob value \"{other}\""))),
    }
}

/// Whether the reference means this very record, and not just the heterogeneous job that it is in.
fn names_exactly(reference: &JobRef, job: &Job) -> bool {
    match (&reference.tasks, &job.array) {
        _ if reference.offset.is_some() => job.is_component_of(reference),
        (Some(tasks), Some(array)) => {
            array.array_id == reference.id && !array.task_set().within(tasks).is_empty()
        }
        (Some(_), None) => false,
        (None, _) => [job.id, job.submitted_id()].contains(&reference.id),
    }
}

/// A record of waiting tasks as one for each, or else itself.
fn unfolded(view: JobView, unfolds: bool) -> Vec<JobView> {
    let waiting = view.job.array.as_ref().and_then(|array| array.waiting()).filter(|_| unfolds);
    let Some(tasks) = waiting else { return vec![view] };
    let single = |task| {
        let mut view = view.clone();
        if let Some(array) = &mut Arc::make_mut(&mut view.job).array {
            array.tasks = ArrayTasks::Single(task);
        }
        view
    };
    tasks.iter().map(single).collect()
}

impl Selection {
    pub fn new(options: &Options, now: &Zoned) -> Outcome<Self> {
        let mut named = Vec::new();
        for list in options.values("jobs") {
            for item in split_ids(&list.to_string_lossy()) {
                named.push(parse_named(item)?);
            }
        }
        let states = options.lists("state").map(|state| parse_state(&state));
        let states = states.collect::<Outcome<Vec<_>>>()?;
        let nodes = Vec::from_iter(options.values("nodelist").map(|list| list.to_string_lossy()));
        let nodes = (!nodes.is_empty()).then(|| nodes.join(",").parse()).transpose();
        let filter = JobFilter {
            jobs: named.iter().map(|(job, _)| job.clone()).collect(),
            users: parse_users(options, !named.is_empty())?,
            names: options.texts("name").collect(),
            partitions: options.lists("partition").collect(),
            accounts: options.texts("accounts").collect(),
            qos: options.texts("qos").collect(),
            wckeys: options.texts("wckeys").collect(),
            nodes: nodes
                .map_err(|cause| Failure::error("Invalid argument").because(cause))?
                .unwrap_or_default(),
            ignore_case: true,
            ..JobFilter::default()
        };
        let (window, whole) =
            (Window::new(options, !named.is_empty(), now)?, parse_whole(options)?);
        let associations = options.lists("associations").map(|id| parse_number(&id));
        let associations = associations.collect::<Result<_, _>>();
        Ok(Self {
            is_hopeless: !states.is_empty() && states.iter().all(Option::is_none),
            query: HistoryQuery {
                filter,
                since: window.start,
                until: window.until(),
                states: states.into_iter().flatten().collect(),
                every_run: options.has("duplicates"),
                with_steps: !options.has("allocations"),
                all_components: whole == Some(true),
            },
            window,
            named,
            only_named_components: whole == Some(false),
            groups: options.lists("group").map(parse_group).collect::<Outcome<_>>()?,
            associations: associations
                .map_err(|cause| Failure::error(format!("Invalid association id: {cause}")))?,
            features: options.lists("constraints").collect(),
            reasons: options.lists("reason").collect(),
            flags: options.lists("flags").map(|word| Flag::parse(&word)).collect::<Outcome<_>>()?,
            nodes: parse_range(options, "nnodes", "node")?,
            cpus: parse_range(options, "ncpus", "cpu")?,
            time_limits: parse_time_limits(options)?,
            unfolds_arrays: options.has("array"),
            truncates: options.has("truncate"),
        })
    }

    pub fn needs_accounts(&self) -> bool {
        !self.associations.is_empty() || !self.query.filter.qos.is_empty()
    }

    /// For when nothing was found. Until then, the name may be that of a QOS since deleted.
    pub fn check_qos(&self, site: &Site) -> Outcome<()> {
        let known =
            Vec::from_iter(site.accounts.iter().flat_map(|it| it.all_qos()).map(|qos| &*qos.name));
        let is_known = |name: &&Text| {
            known.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(name.as_bytes()))
        };
        let Some(name) = self.query.filter.qos.iter().find(|name| !is_known(name)) else {
            return Ok(());
        };
        let known = known.join(",");
        Err(Failure::error(format!("You gave a bad qos '{name}'. Valid QOS's are {known}"))
            .and(Line::Named("fatal: problem processing qos list".into())))
    }

    fn admits(&self, view: &JobView, site: &Site) -> bool {
        let job = &view.job;
        let given = job.run.as_ref().map(|run| run.totals()).unwrap_or_default();
        let within = |range: Option<NodeRange>, count| {
            range.is_none_or(|range| (range.min..=range.max).contains(&count))
        };
        let constraint = job.spec.resources.constraint.as_ref();
        let has_feature = |feature: &String| {
            constraint.is_some_and(|it| it.feature_names().any(|name| name == feature))
        };
        let is_reason = |word: &String| word.eq_ignore_ascii_case(reason(view).word());
        let is_named = || self.named.iter().any(|(reference, _)| names_exactly(reference, job));
        !self.is_hopeless
            && (!self.only_named_components || self.named.is_empty() || is_named())
            && (self.groups.is_empty() || self.groups.contains(&job.owner.gid))
            && (self.associations.is_empty()
                || site.association(job).is_some_and(|it| self.associations.contains(&it.id.0)))
            && self.features.iter().all(has_feature)
            && (self.reasons.is_empty() || self.reasons.iter().any(is_reason))
            && (self.flags.is_empty() || Flag::of(job).any(|it| self.flags.contains(&Some(it))))
            && within(self.nodes, given.nodes)
            && within(self.cpus, given.cpus)
            && self.time_limits.contains(&view.time_limit)
    }

    /// The parts of the job that were named, or None if all of it is wanted.
    fn parts_of(&self, job: &Job) -> Option<Vec<Part>> {
        if !self.query.with_steps || self.named.iter().all(|(_, part)| *part == Part::Whole) {
            return None;
        }
        let means_it = |it: &JobRef| names_exactly(it, job) || job.is_component_of(it);
        let parts = self.named.iter().filter(|(it, _)| means_it(it)).map(|(_, part)| *part);
        Some(Vec::from_iter(parts)).filter(|it| !it.is_empty() && !it.contains(&Part::Whole))
    }

    /// What is to be shown of a record that the controller sent.
    pub fn runs_of(
        &self,
        RunRecord { view, steps }: RunRecord,
        site: &Site,
        now: Timestamp,
    ) -> impl Iterator<Item = Run> {
        let views = self.admits(&view, site).then(|| unfolded(view, self.unfolds_arrays));
        views.into_iter().flatten().map(move |view| {
            let mut run = Run::new(view, self.query.with_steps.then_some(&steps), now);
            run.steps.retain(|step| self.query.meets(step.started, step.span.end));
            if let Some(parts) = self.parts_of(&run.view.job) {
                run.has_own_line = false;
                run.steps.retain(|step| parts.contains(&Part::Step(step.number)));
            }
            if self.truncates {
                run.truncate(self.window.start, self.window.end.unwrap_or(now));
            }
            run
        })
    }
}
