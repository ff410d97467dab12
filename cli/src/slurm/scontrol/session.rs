//! What scontrol's commands share: the output, the connection and the switches in force.

use std::io::{self, Write};

use skerry_model::Uid;

use crate::client::{CallError, Client};
use crate::slurm::failure::{Failure, Line};
use crate::slurm::json::{Dialect, Subject};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Verbosity {
    Quiet,
    #[default]
    Normal,
    Verbose,
}

/// Set by options, or by the commands of the same names.
#[derive(Clone, Copy, Default)]
pub struct Switches {
    pub all: bool,
    pub details: bool,
    pub one_line: bool,
    /// Of `--json` or `--yaml`.
    pub dialect: Option<Dialect>,
    pub verbosity: Verbosity,
    pub acting_user: Option<Uid>,
}

pub struct Session<'o> {
    pub out: &'o mut dyn Write,
    pub client: Client,
    pub switches: Switches,
    /// The exit status of the command in hand.
    pub status: u8,
}

impl Session<'_> {
    pub fn write_document(
        &mut self,
        subject: Subject,
        cluster: &str,
        items: impl IntoIterator<Item = serde_json::Value>,
    ) -> std::io::Result<()> {
        self.switches.dialect.unwrap_or(Dialect::JSON).write(self.out, subject, cluster, items)
    }

    /// Prints a failure after which the command goes on.
    pub fn report(&mut self, mut failure: Failure) -> io::Result<()> {
        if self.switches.verbosity == Verbosity::Verbose {
            for line in &mut failure.lines {
                if let Line::Cause(cause) = line
                    && !cause.is_empty()
                {
                    *line = Line::Named(std::mem::take(cause));
                }
            }
        }
        // Keeps the two streams in order where they share a file.
        self.out.flush()?;
        self.status = failure.report("scontrol");
        Ok(())
    }

    /// Under `--quiet`, only the exit status tells that the controller said no.
    pub fn hushed(&self, failure: Failure) -> Failure {
        match self.switches.verbosity {
            Verbosity::Quiet => Failure { lines: Vec::new(), ..failure },
            _ => failure,
        }
    }

    /// A failed call, reported under the name of the function that Slurm would have used.
    pub fn failed(&self, function: &str, error: &CallError) -> Failure {
        let line = |message: &str| Line::Bare(format!("{function} error: {message}"));
        self.hushed(Failure::of_call(error, line))
    }
}
