//! How a Slurm command fails: in Slurm's words for the tools, and with the cause for a person.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use skerry_model::Text;

use crate::client::CallError;

/// Set to anything, this shows the causes of failures even when standard error is no terminal.
const EXPLAIN_VARIABLE: &str = "SKERRY_EXPLAIN";

/// The exit status, or what to say before exiting.
pub type Outcome<T = u8> = Result<T, Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// Printed as it is.
    Bare(String),
    /// Printed after the command's name, as `sbatch: TEXT`.
    Named(String),
    /// Like `Named`, but only for a person, since tools compare the rest with Slurm's.
    Cause(String),
}

impl Line {
    pub fn error(text: impl Display) -> Self {
        Self::Named(format!("error: {text}"))
    }

    pub fn warning(text: impl Display) -> Self {
        Self::Named(format!("warning: {text}"))
    }

    /// For a person, the known name that is nearest to the typed one. Nothing if none is near.
    pub fn suggestion(typed: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::Cause(skerry_model::did_you_mean(typed, known).unwrap_or_default())
    }

    /// Writes the line to standard error, with any control characters in it escaped.
    pub fn print(&self, command: &str) {
        let line = match self {
            Self::Bare(text) => text.clone(),
            Self::Cause(text) if text.is_empty() || !has_reader() => return,
            Self::Named(text) | Self::Cause(text) => format!("{command}: {text}"),
        };
        // There is nowhere left to report that standard error is closed.
        io::stderr().write_all(format!("{}\n", Text::from(line)).as_bytes()).ok();
    }
}

pub fn has_reader() -> bool {
    io::stderr().is_terminal() || std::env::var_os(EXPLAIN_VARIABLE).is_some()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub lines: Vec<Line>,
    pub status: u8,
}

impl Failure {
    pub fn new(line: Line) -> Self {
        Self { lines: vec![line], status: 1 }
    }

    /// `COMMAND: error: TEXT`, with status 1.
    pub fn error(text: impl Display) -> Self {
        Self::new(Line::error(text))
    }

    pub fn bare(text: impl Display) -> Self {
        Self::new(Line::Bare(text.to_string()))
    }

    /// A failed call, where `line` puts Slurm's message for it into the command's own wording.
    pub fn of_call(error: &CallError, line: impl FnOnce(&str) -> Line) -> Self {
        let lines = match error {
            CallError::Refused(refusal) => {
                let detail =
                    Some(&refusal.detail).filter(|detail| !detail.is_empty()).map(Line::error);
                // These are the cluster's troubles, which no tool expects in Slurm's exact words.
                let cause = if refusal.code.is_transient() { Line::Named } else { Line::Cause };
                detail
                    .into_iter()
                    .chain([line(refusal.code.word()), cause(refusal.cause.clone())])
                    .collect()
            }
            CallError::Unreachable(cause) => {
                vec![
                    line("Unable to contact slurm controller (connect failure)"),
                    Line::Named(cause.clone()),
                ]
            }
        };
        Self { lines, status: 1 }
    }

    pub fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    pub fn and(mut self, line: Line) -> Self {
        self.lines.push(line);
        self
    }

    /// Adds the known name that is nearest to the typed one, if any is near.
    pub fn suggesting(self, typed: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        skerry_model::did_you_mean(typed, known).into_iter().fold(self, Self::because)
    }

    pub fn because(self, cause: impl Display) -> Self {
        self.and(Line::Cause(cause.to_string()))
    }

    /// Prints the lines and gives the exit status.
    pub fn report(&self, command: &str) -> u8 {
        self.lines.iter().for_each(|line| line.print(command));
        self.status
    }
}

/// A failure to write standard output. A closed pipe ends the command quietly, as SIGPIPE would.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => {
                Self { lines: Vec::new(), status: 128 + libc::SIGPIPE as u8 }
            }
            _ => Self::error(format!("cannot write the output: {error}")),
        }
    }
}
