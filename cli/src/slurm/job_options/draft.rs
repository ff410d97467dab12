//! What the options have said so far. A later use of an option replaces an earlier one.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::time::Duration;

use skerry_model::{JobSpec, Megabytes, Resources, Signal, Text};

use super::Words;
use super::environment::Export;
use super::gpus::GpuOptions;
use super::nodes::NodeOptions;
use super::per_task::TaskShare;
use super::rule::{Row, Support};
use super::step::StepOptions;
use super::syntax::Hint;
use super::value::{Value, unsupported};
use crate::slurm::failure::{Line, Outcome};

/// Where an option was given, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Script,
    Variable,
    CommandLine,
}

/// The options that steer the command rather than describe the job.
#[derive(Clone, Debug, Default)]
pub struct Conduct {
    pub parsable: bool,
    pub quiet: bool,
    pub verbose: bool,
    pub test_only: bool,
    pub wait: bool,
    /// From `--immediate`: how long to wait for resources before giving up.
    pub immediate: Option<Duration>,
    pub no_shell: bool,
    /// From `--kill-command`, with the signal if it names one.
    pub kill_command: Option<Option<Signal>>,
    /// None rings only after a long wait.
    pub bell: Option<bool>,
    pub ignore_foreign_directives: bool,
    /// From `#PBS -W umask=`.
    pub umask: Option<u32>,
    /// From `--uid`.
    pub user: Option<nix::unistd::User>,
    pub group: Option<nix::unistd::Gid>,
    /// Empty if not given.
    pub clusters: Vec<String>,
}

#[derive(Default)]
pub struct Draft {
    pub spec: JobSpec,
    pub conduct: Conduct,
    pub step: StepOptions,
    /// What to tell the user, whether or not the job is accepted.
    pub notices: Vec<Line>,
    pub(super) resources: Resources,
    pub(super) nodes: NodeOptions,
    pub(super) gpus: GpuOptions,
    pub(super) export: Export,
    pub(super) memory_per_node: Option<Megabytes>,
    pub(super) memory_per_cpu: Option<Megabytes>,
    pub(super) memory_per_gpu: Option<Megabytes>,
    pub(super) task_share: TaskShare,
    pub(super) hint: Option<Hint>,
    pub(super) array: String,
    pub(super) dependency: String,
    pub(super) hold: bool,
    // Slurm leaves these to its controller, so only the last value can be at fault.
    pub(super) constraint: String,
    pub(super) prefer: String,
    pub(super) script_features: String,
    pub(super) licenses: String,
    /// The variables through which the job's srun steps inherit options.
    pub(super) step_defaults: BTreeMap<&'static str, String>,
    /// By option name.
    given: BTreeMap<&'static str, (Source, Option<Text>)>,
}

impl Draft {
    pub fn apply_words(&mut self, words: &Words<'_>, source: Source) -> Outcome<()> {
        words.options.iter().try_for_each(|(row, text)| self.apply(row, text.as_deref(), source))
    }

    pub(super) fn apply(&mut self, row: &Row, text: Option<&OsStr>, source: Source) -> Outcome<()> {
        let name = row.name();
        match row.meaning.support {
            Support::Honoured(setter) => setter(self, Value { name, given: text })?,
            Support::Unsupported => return Err(unsupported(format!("--{name}"), row.help)),
            Support::CommandLineOnly if source != Source::CommandLine => {
                self.notices.push(Line::warning(format!("--{name} is ignored in a script")));
            }
            Support::Needless => super::needless::check(Value { name, given: text })?,
            Support::CommandLineOnly => {}
        }
        self.given.insert(name, (source, text.map(Into::into)));
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    /// Some(None) for a flag.
    pub(super) fn given_text(&self, name: &str) -> Option<Option<&OsStr>> {
        self.given.get(name).map(|(_, text)| text.as_ref().map(Text::as_os_str))
    }

    pub(super) fn is_from_variable(&self, name: &str) -> bool {
        matches!(self.given.get(name), Some((Source::Variable, _)))
    }

    /// The option as the user gave it, for a message.
    pub(super) fn describe(&self, name: &str) -> String {
        let place = match self.given.get(name) {
            Some((Source::Script, _)) => "in the script",
            Some((Source::Variable, _)) => "in a variable",
            _ => "on the command line",
        };
        format!("--{name} {place}")
    }

    /// What `--verbose` prints.
    pub fn listing(&self) -> Vec<Line> {
        let rule = || format!("{0} {0}", "-".repeat(20));
        let options = self.given.iter().map(|(name, (_, text))| {
            format!("{name:20}: {}", text.clone().unwrap_or_else(|| "set".into()))
        });
        let (head, foot) =
            (["defined options".into(), rule()], [rule(), "end of defined options".into()]);
        head.into_iter().chain(options).chain(foot).map(Line::Named).collect()
    }
}
