//! The options that describe a job. One table serves the command line, a script's directives and
//! the input variables; what they say collects in a [`Draft`], which settles into a [`Request`].

mod answers;
mod binding;
mod components;
mod draft;
mod environment;
mod frequency;
mod gpus;
mod needless;
mod nodes;
mod per_task;
mod privileged;
mod rule;
mod settle;
mod settle_step;
mod step;
mod step_defaults;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod told;
mod value;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};

use super::failure::{Failure, Outcome};
use super::getopt::{self, Operands, Parsed, Takes};
use super::manual::{Entry, Group, Manual, Standing};

pub use components::check_component_count;
pub use draft::{Conduct, Draft, Source};
pub use environment::{Environment, Variables, read_at_most};
pub use rule::Submitter;
use rule::{Row, Rule, Support};
pub use settle::{Rejection, Request};
pub use step::{Interrupt, MPI_TYPES, StepOptions};
pub use told::{OF_A_COMPONENT, name_components};

/// Slurm's status for an option that cannot be read.
pub const USAGE_STATUS: u8 = 255;
/// Each addition copies the list, so a script must not grow it without end.
const MAX_EXTENDED_BYTES: usize = 64 << 10;

/// A command line or one directive, split into options and operands.
pub type Words<'t> = Parsed<'t, Rule>;

impl Words<'_> {
    /// The value of the option's last use, which is empty for a flag.
    pub fn last(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.options.iter().rfind(|(row, _)| row.name() == name)?;
        Some(value.as_deref().unwrap_or_default())
    }
}

/// Where an item joins a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

/// The rows of the table that one command has.
pub struct Options {
    submitter: Submitter,
    rows: Vec<Row>,
}

impl Options {
    pub fn of(submitter: Submitter) -> Self {
        let mut rows =
            Vec::from_iter(table::SECTIONS.iter().flat_map(|part| part.rows_of(submitter)));
        rows.sort_unstable_by_key(Row::name);
        Self { submitter, rows }
    }

    pub fn split(&self, words: &[OsString]) -> Outcome<Words<'_>> {
        getopt::parse(&self.rows, words, Operands::EndOptions).map_err(|message| {
            getopt::usage_failure(self.submitter.name(), message).with_status(USAGE_STATUS)
        })
    }

    /// Gives an option by its name, as a directive would.
    pub fn set(&self, draft: &mut Draft, name: &str, value: Option<&OsStr>) -> Outcome<()> {
        let row = self.rows.iter().find(|row| row.name() == name);
        let row = row.ok_or_else(|| Failure::error(format!("there is no option --{name}")))?;
        draft.apply(row, value, Source::Script)
    }

    /// The same, but adds to the list that the option has so far.
    pub fn extend(&self, draft: &mut Draft, name: &str, end: End, item: &OsStr) -> Outcome<()> {
        let mut list = Vec::from_iter(draft.given_text(name).flatten());
        list.insert(if end == End::Front { 0 } else { list.len() }, item);
        let list = list.join(OsStr::new(if name == "constraint" { "&" } else { "," }));
        if list.len() > MAX_EXTENDED_BYTES {
            let limit = MAX_EXTENDED_BYTES >> 10;
            return Err(Failure::error(format!("--{name} grows beyond the limit of {limit} KiB")));
        }
        self.set(draft, name, Some(&list))
    }

    /// Whether a variable gives this flag.
    pub fn is_turned_on(&self, flag: &str, variables: &Variables) -> bool {
        let known = self.rows.iter().filter(|row| row.name() == flag);
        let names =
            known.flat_map(|row| row.meaning.variables).filter_map(|it| it.name(self.submitter));
        names.filter_map(|name| variables.get(name)).any(turns_on)
    }

    /// Applies the command's input variables, such as `SBATCH_PARTITION`.
    pub fn apply_variables(&self, variables: &Variables, draft: &mut Draft) -> Outcome<()> {
        for row in &self.rows {
            for name in row.meaning.variables.iter().filter_map(|known| known.name(self.submitter))
            {
                let Some(text) = variables.get(&name) else { continue };
                let value = match row.takes {
                    Takes::Nothing if !turns_on(text) => continue,
                    Takes::Nothing => None,
                    Takes::OptionalValue(_) if text.is_empty() => None,
                    _ => Some(text),
                };
                let blame = |failure: Failure| failure.because(format!("this comes from ${name}"));
                draft.apply(row, value, Source::Variable).map_err(blame)?;
            }
        }
        let name = self.submitter.variable("WAIT4SWITCH");
        if let Some((limit, time)) = draft.resources.switches.as_mut().zip(variables.get(&name)) {
            let unusable = |error| Failure::error(format!("Invalid ${name}")).because(error);
            limit.wait = syntax::switch_wait(&time.to_string_lossy()).map_err(unusable)?;
        }
        draft.nodes.default_file = variables.get("SLURM_HOSTFILE").map(Into::into);
        draft.nodes.inherited_layout = variables.get("SLURM_ARBITRARY_NODELIST").map(Into::into);
        Ok(())
    }

    pub fn write_help(&self, out: &mut dyn Write) -> io::Result<()> {
        for section in table::SECTIONS.iter().filter(|section| !section.title.is_empty()) {
            let rows = Vec::from_iter(section.rows_of(self.submitter));
            if !rows.is_empty() {
                writeln!(out, "\n{}:", section.title)?;
                getopt::write_help(out, &rows)?;
            }
        }
        writeln!(out, "\nAccepted, and needless here:")?;
        self.write_names(out, |support| matches!(support, Support::Needless))?;
        writeln!(out, "\nNot supported:")?;
        self.write_names(out, |support| matches!(support, Support::Unsupported))
    }

    pub fn manual(&self, introduction: String) -> Manual {
        let entry = |row: &Row| {
            let variables = row.meaning.variables.iter();
            Entry::of(row, variables.filter_map(|known| known.name(self.submitter)).collect())
        };
        let titled = table::SECTIONS.iter().filter(|section| !section.title.is_empty());
        let honoured = titled.map(|section| Group {
            title: section.title,
            entries: section.rows_of(self.submitter).map(|row| entry(&row)).collect(),
            standing: Standing::Honoured,
        });
        let absent = |standing, is_listed: fn(Support) -> bool| {
            let rows = self.rows.iter().filter(|row| is_listed(row.meaning.support));
            Group::of(standing, rows.map(entry).collect())
        };
        let absent = [
            absent(Standing::Needless, |support| matches!(support, Support::Needless)),
            absent(Standing::Unsupported, |support| matches!(support, Support::Unsupported)),
        ];
        Manual::grouped(introduction, honoured.chain(absent).collect())
            .reading([self.submitter.variable("WAIT4SWITCH")])
            .reading(["SLURM_HOSTFILE", "SLURM_EXIT_ERROR", "SLURM_UMASK"])
            .reading((self.submitter != Submitter::Sbatch).then_some("SLURM_EXIT_IMMEDIATE"))
    }

    /// Lists every option that can be used.
    pub fn write_usage(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_names(out, |support| !matches!(support, Support::Unsupported))
    }

    fn write_names(&self, out: &mut dyn Write, is_listed: fn(Support) -> bool) -> io::Result<()> {
        const WIDTH: usize = 96;
        let mut line = String::new();
        for row in self.rows.iter().filter(|row| is_listed(row.meaning.support)) {
            if line.len() + row.name().len() > WIDTH {
                writeln!(out, " {}", std::mem::take(&mut line))?;
            }
            line.extend([" --", row.name()]);
        }
        writeln!(out, " {line}")
    }
}

/// A flag's variable counts if it is empty, `yes` or a number other than zero.
fn turns_on(text: &OsStr) -> bool {
    let number = text.to_str().and_then(|text| text.parse::<i64>().ok());
    text.is_empty() || text.eq_ignore_ascii_case("yes") || number.is_some_and(|number| number != 0)
}
