//! What only srun's options say: how to run a step.

use std::path::PathBuf;
use std::time::Duration;

use skerry_model::variables::Table;
use skerry_model::{Distribution, IndexSet, JobRef, Text, parse_number};
use skerry_supervisor::stream::Mpi;

use super::draft::Draft;
use super::value::{Value, misuse};
use crate::slurm::failure::{Failure, Line, Outcome};

/// The values of `--mpi`.
pub const MPI_TYPES: [(&str, Mpi); 3] =
    [("none", Mpi::None), ("pmi2", Mpi::Pmi2), ("pmix", Mpi::Pmix)];

#[derive(Clone, Debug, Default)]
pub struct StepOptions {
    /// The job to run in. Without one, srun asks for its own.
    pub job: Option<JobRef>,
    /// The components of a heterogeneous job to run in.
    pub groups: Option<IndexSet>,
    pub exact: bool,
    pub overlap: bool,
    pub whole: bool,
    /// The step starts an MPI launcher's daemons, which need all of the job on their nodes.
    pub external_launcher: bool,
    pub relative: Option<u32>,
    pub without_gres: bool,
    pub distribution: Distribution,
    pub pack: bool,
    pub cpu_bind: String,
    pub gpu_bind: String,
    /// None leaves it to the cluster.
    pub mpi: Option<Mpi>,
    pub list_mpi: bool,
    pub multi_prog: bool,
    /// Where to copy the program to on each node. Empty is the default place.
    pub broadcast: Option<Text>,
    /// Copy the libraries that it needs with it, but for those in `kept_folders`.
    pub sends_libraries: bool,
    /// None is the system's usual folders.
    pub kept_folders: Option<Vec<PathBuf>>,
    /// The step is a shell on the job's first node, which holds nothing against other steps.
    pub interactive: bool,
    pub preserve_sizes: bool,
    /// `--job-name` was given, and the tasks are to see it as their job's.
    pub is_named: bool,
    pub label: bool,
    pub unbuffered: bool,
    /// The descriptor of the terminal to connect the first task to.
    pub terminal: Option<i32>,
    /// None leaves this and the next to the cluster.
    pub kill_on_bad_exit: Option<bool>,
    /// How long the other tasks may outlive the first that ends. Zero is for ever.
    pub stragglers: Option<Duration>,
    pub interrupt: Interrupt,
    /// These two take the place of the site's, and `none` runs nothing.
    pub prolog: Option<Text>,
    pub epilog: Option<Text>,
    pub task_prolog: Option<Text>,
    pub task_epilog: Option<Text>,
    /// To be laid over the tasks' environment.
    pub variables: Table,
}

/// What one Ctrl-C does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Interrupt {
    #[default]
    ShowTasks,
    PassOn,
    Quit,
}

/// As in Slurm, a step's number after the job's is ignored.
pub fn job(value: Value<'_>) -> Outcome<Option<JobRef>> {
    let text = value.string();
    let id = text.split('.').next().filter(|id| !id.is_empty());
    id.map(str::parse).transpose().map_err(|error| value.invalid(error))
}

pub fn groups(value: Value<'_>) -> Outcome<IndexSet> {
    let text = value.string();
    text.trim_start_matches('[').trim_end_matches(']').parse().map_err(|error| value.invalid(error))
}

/// Slurm names PMIx by version too, as in `pmix_v5`.
pub fn mpi(step: &mut StepOptions, value: Value<'_>) -> Outcome<()> {
    let text = value.lower_case();
    let family = text.split_once("_v").map_or(text.as_str(), |(family, _)| family);
    step.list_mpi = family == "list";
    step.mpi = MPI_TYPES.iter().find(|(name, _)| *name == family).map(|(_, mpi)| *mpi);
    if family == "cray_shasta" {
        return Err(value.unsupported("Cray's PMI is not served; use pmi2 or pmix"));
    } else if step.mpi.is_none() && !step.list_mpi && !text.is_empty() {
        return Err(Failure::error(format!(
            "Invalid MPI type '{text}', --mpi=list for acceptable types"
        )));
    }
    Ok(())
}

pub fn terminal(value: Value<'_>) -> Outcome<i32> {
    let Some(_) = value.given else { return Ok(libc::STDIN_FILENO) };
    parse_number(&value.string()).map_err(|_| misuse("--pty must be numeric file descriptor"))
}

pub fn kills_on_bad_exit(value: Value<'_>) -> Outcome<bool> {
    Ok(value.given.is_none() || value.number(0, u32::MAX)? > 0)
}

pub fn stragglers(value: Value<'_>) -> Outcome<Duration> {
    Ok(Duration::from_secs(value.number(0, i32::MAX.unsigned_abs())?.into()))
}

/// Without a value, and with Slurm's 1, it is no wait at all. Zero turns the option off.
pub fn immediate(value: Value<'_>) -> Outcome<Option<Duration>> {
    let seconds =
        if value.given.is_some() { value.number(0, i32::MAX.unsigned_abs())? } else { 1 };
    Ok(match seconds {
        0 => None,
        1 => Some(Duration::ZERO),
        _ => Some(Duration::from_secs(seconds.into())),
    })
}

pub fn libraries(value: Value<'_>) -> Outcome<bool> {
    value.choice(&[("", true), ("yes", true), ("y", true), ("no", false), ("n", false)])
}

pub fn kept_folders(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let listed = value.list().into_iter().filter(|item| !item.eq_ignore_ascii_case("none"));
    let (absolute, relative): (Vec<_>, Vec<_>) = listed.partition(|item| item.starts_with('/'));
    let ignored = |path| Line::error(format!("Ignoring non-absolute excluded path: '{path}'"));
    draft.notices.extend(relative.into_iter().map(ignored));
    draft.step.kept_folders = Some(absolute.into_iter().map(Into::into).collect());
    Ok(())
}
