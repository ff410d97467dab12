//! scancel's options and `SCANCEL_*` variables, read into a request.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use skerry_model::{JobAction, JobFilter, JobRef, JobState, Signal, SignalTarget};
use skerry_model::{StepNumber, Text, Uid, parse_number};

use crate::slurm::display::user_name;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::getopt::{self, Operands, Opt, Takes, row};
use crate::slurm::scontrol::read_hosts;
use crate::slurm::values::{parse_signal, parse_user};

pub const KILL: Signal = Signal(libc::SIGKILL as u8);

/// In the order in which Slurm lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Criterion {
    Account,
    Name,
    Nodes,
    Partition,
    Qos,
    Reservation,
    State,
    User,
    Wckey,
}

impl Criterion {
    pub fn label(self) -> &'static str {
        match self {
            Self::Account => "account",
            Self::Name => "job_name",
            Self::Nodes => "nodelist",
            Self::Partition => "partition",
            Self::Qos => "qos",
            Self::Reservation => "reservation",
            Self::State => "state",
            Self::User => "user_name",
            Self::Wckey => "wckey",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Filter(Criterion),
    Me,
    Switch(fn(&mut Request) -> &mut bool),
    Signal,
    Clusters,
    Needless,
    Unsupported,
}

#[rustfmt::skip]
pub const OPTIONS: &[Opt<Meaning>] = {
    use Meaning::{Clusters, Filter, Me, Needless, Switch, Unsupported};
    use Takes::{Nothing, Value};
    &[
        row(&["account"], Some(b'A'), Value("NAME"), Filter(Criterion::Account), "Only jobs of this account"),
        row(&["me"], None, Nothing, Me, "Only your own jobs"),
        row(&["name", "jobname"], Some(b'n'), Value("NAME"), Filter(Criterion::Name), "Only jobs of this name"),
        row(&["nodelist"], Some(b'w'), Value("NODES"), Filter(Criterion::Nodes), "Only jobs on any of these nodes"),
        row(&["partition"], Some(b'p'), Value("NAME"), Filter(Criterion::Partition), "Only jobs in this partition"),
        row(&["qos"], Some(b'q'), Value("NAME"), Filter(Criterion::Qos), "Only jobs of this QOS"),
        row(&["reservation"], Some(b'R'), Value("NAME"), Filter(Criterion::Reservation), "Only jobs in this reservation"),
        row(&["state"], Some(b't'), Value("STATE"), Filter(Criterion::State), "Only PENDING, RUNNING or SUSPENDED jobs"),
        row(&["user"], Some(b'u'), Value("USER"), Filter(Criterion::User), "Only this user's jobs"),
        row(&["wckey"], None, Value("KEY"), Filter(Criterion::Wckey), "Only jobs with this key"),
        row(&["signal"], Some(b's'), Value("SIGNAL"), Meaning::Signal, "Send this to the jobs' steps instead"),
        row(&["batch"], Some(b'b'), Nothing, Switch(|r| &mut r.batch), "Signal only the batch script"),
        row(&["full"], Some(b'f'), Nothing, Switch(|r| &mut r.full), "Signal the script, its children and the steps"),
        row(&["interactive"], Some(b'i'), Nothing, Switch(|r| &mut r.interactive), "Ask about each job"),
        row(&["clusters", "cluster"], Some(b'M'), Value("NAME"), Clusters, "This cluster's name, or all"),
        row(&["quiet"], Some(b'Q'), Nothing, Switch(|r| &mut r.quiet), "Say nothing of unknown or finished jobs"),
        row(&["verbose"], Some(b'v'), Nothing, Switch(|r| &mut r.verbose), "Tell what is done to each job"),
        row(&["help", "usage"], None, Nothing, Switch(|r| &mut r.help), "Print this help"),
        row(&["version"], Some(b'V'), Nothing, Switch(|r| &mut r.version), "Print the version"),
        row(&["cron"], Some(b'c'), Nothing, Needless, "Needless: there are no cron jobs"),
        row(&["ctld"], None, Nothing, Needless, "Needless: signals always go through the controller"),
        row(&["hurry"], Some(b'H'), Nothing, Needless, "Needless: there are no burst buffers to stage out"),
        row(&["sibling"], None, Value("NAME"), Unsupported, "Not supported: there are no federations"),
    ]
};

/// Each with the option that it stands for.
pub const VARIABLES: &[(&str, &str)] = &[
    ("SCANCEL_ACCOUNT", "account"),
    ("SCANCEL_BATCH", "batch"),
    ("SCANCEL_CRON", "cron"),
    ("SCANCEL_CTLD", "ctld"),
    ("SCANCEL_FULL", "full"),
    ("SCANCEL_HURRY", "hurry"),
    ("SCANCEL_INTERACTIVE", "interactive"),
    ("SCANCEL_NAME", "name"),
    ("SCANCEL_PARTITION", "partition"),
    ("SCANCEL_QOS", "qos"),
    ("SCANCEL_STATE", "state"),
    ("SCANCEL_USER", "user"),
    ("SCANCEL_VERBOSE", "verbose"),
    ("SCANCEL_WCKEY", "wckey"),
    ("SLURM_CLUSTERS", "clusters"),
];

#[derive(Debug, Default)]
pub struct Request {
    pub jobs: Vec<JobRef>,
    pub steps: Vec<(JobRef, StepNumber)>,
    /// The last value given for each.
    pub criteria: BTreeMap<Criterion, Text>,
    pub signal: Option<Signal>,
    pub clusters: Option<String>,
    pub batch: bool,
    pub full: bool,
    pub interactive: bool,
    pub quiet: bool,
    pub verbose: bool,
    pub help: bool,
    pub version: bool,
}

fn state_named(text: &str) -> Option<JobState> {
    let by_code = JobState::ALL.iter().find(|state| state.code().eq_ignore_ascii_case(text));
    by_code.copied().or(text.parse().ok())
}

fn parse_state(text: &str) -> Outcome<Option<JobState>> {
    let state = state_named(text).ok_or_else(|| {
        Failure::bare(format!("Invalid job state specified: {text}"))
            .and(Line::Bare("Valid job states are PENDING, RUNNING, and SUSPENDED".into()))
    })?;
    Ok(Some(state).filter(|state| state.is_active() || *state == JobState::Pending))
}

impl Request {
    pub fn parse(
        arguments: &[OsString],
        variable: impl Fn(&str) -> Option<OsString>,
    ) -> Outcome<Self> {
        let parsed = getopt::parse(OPTIONS, arguments, Operands::Mixed)
            .map_err(|message| getopt::usage_failure("scancel", message))?;
        let mut request = Self::default();
        let option_named = |long| OPTIONS.iter().find(|option| option.name() == long);
        for (name, option) in VARIABLES.iter().filter_map(|it| Some((it.0, option_named(it.1)?))) {
            match (option.meaning, variable(name)) {
                (_, None) => {}
                (Meaning::Switch(switch), Some(value)) => {
                    *switch(&mut request) = is_true(name, &value);
                }
                (_, Some(value)) => request.take(option, value)?,
            }
        }
        for (option, value) in parsed.options {
            request.take(option, value.unwrap_or_default())?;
        }
        parsed.operands.iter().try_for_each(|word| request.take_ids(&word.to_string_lossy()))?;
        request.verbose &= !request.quiet;
        Ok(request)
    }

    fn take(&mut self, option: &Opt<Meaning>, value: OsString) -> Outcome<()> {
        let text = value.to_string_lossy().into_owned();
        match option.meaning {
            Meaning::Filter(Criterion::State) => {
                let in_full = state_named(&text).map_or(&*text, |state| state.word());
                self.criteria.insert(Criterion::State, in_full.into());
            }
            Meaning::Filter(criterion) => drop(self.criteria.insert(criterion, value.into())),
            Meaning::Me => drop(self.criteria.insert(Criterion::User, user_name(me()).into())),
            Meaning::Switch(switch) => *switch(self) = true,
            Meaning::Signal => {
                let unknown = || Failure::bare(format!("Unknown job signal: {text}"));
                self.signal = Some(parse_signal(&text).ok_or_else(unknown)?);
            }
            Meaning::Clusters => self.clusters = Some(text),
            Meaning::Needless => {}
            Meaning::Unsupported => {
                return Err(Failure::error(format!("--{} is not supported", option.name())));
            }
        }
        Ok(())
    }

    /// Reads `7`, `7_3`, `7_[1-4,9]` or `7.0`, or a list of them.
    fn take_ids(&mut self, word: &str) -> Outcome<()> {
        let invalid = || Failure::error(format!("Invalid job id {word}"));
        let mut inside = false;
        for item in word.split(|character| {
            inside = (inside || character == '[') && character != ']';
            character == ',' && !inside
        }) {
            let (job, step) = item.split_once('.').map_or((item, None), |(a, b)| (a, Some(b)));
            let job: JobRef = job.trim().parse().map_err(|cause| invalid().because(cause))?;
            match step.map(parse_number) {
                _ if job.id.0 == 0 => return Err(invalid()),
                None => self.jobs.push(job),
                Some(Ok(number)) => self.steps.push((job, StepNumber(number))),
                Some(Err(_)) => {
                    return Err(invalid().because("steps have numbers; --batch reaches the script"));
                }
            }
        }
        Ok(())
    }

    /// The live jobs that the criteria pick, ids aside. None if no job can match.
    pub fn filter(&self) -> Outcome<Option<JobFilter>> {
        let live = vec![JobState::Pending, JobState::Running, JobState::Suspended];
        let mut filter = JobFilter { states: live, ..JobFilter::default() };
        let mut can_match = true;
        for (criterion, value) in &self.criteria {
            let text = String::from_utf8_lossy(value.as_bytes());
            let lowercase =
                || vec![Text::from(value.as_bytes().to_ascii_lowercase()), value.clone()];
            // An unset shell variable must not widen the choice.
            can_match &= !value.is_empty();
            match criterion {
                Criterion::Account => filter.accounts = lowercase(),
                Criterion::Qos => filter.qos = lowercase(),
                Criterion::Name => filter.names = vec![value.clone()],
                Criterion::Wckey => filter.wckeys = vec![value.clone()],
                Criterion::Partition => filter.partitions = vec![text.into()],
                Criterion::Reservation => filter.reservations = vec![text.into()],
                Criterion::Nodes => {
                    filter.nodes = read_hosts(&text)?;
                    can_match &= !filter.nodes.is_empty();
                }
                Criterion::State => {
                    filter.states = Vec::from_iter(parse_state(&text)?);
                    can_match &= !filter.states.is_empty();
                }
                Criterion::User => {
                    let unknown = || Failure::error(format!("Invalid user name: {text}"));
                    filter.users = vec![parse_user(&text).ok_or_else(unknown)?];
                }
            }
        }
        Ok(can_match.then_some(filter))
    }

    /// SIGKILL, unless it is for the script alone, is Slurm's way of saying "cancel".
    pub fn action(&self) -> JobAction {
        let target = match (self.full, self.batch) {
            (true, _) => SignalTarget::Full,
            (false, true) => SignalTarget::Batch,
            (false, false) => SignalTarget::Steps,
        };
        match self.signal.unwrap_or(KILL) {
            KILL if target != SignalTarget::Batch => JobAction::Cancel,
            signal => JobAction::Signal { signal, target },
        }
    }
}

pub fn me() -> Uid {
    Uid(nix::unistd::getuid().as_raw())
}

fn is_true(name: &str, value: &OsStr) -> bool {
    let is_among = |words: [&str; 2]| words.iter().any(|word| value.eq_ignore_ascii_case(word));
    if !is_among(["true", "t"]) && !is_among(["false", "f"]) {
        Line::error(format!("Unrecognized {name} value: {}", value.display())).print("scancel");
    }
    is_among(["true", "t"])
}
