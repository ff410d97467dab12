//! Slurm's commands. Their output is an interface that tools parse.

mod allocation;
mod clusters;
pub mod display;
mod failure;
mod fields;
mod getopt;
mod job_options;
mod json;
mod keyword;
mod manual;
mod partitions;
mod prompt;
mod sacct;
mod sacctmgr;
mod salloc;
mod sattach;
mod sbatch;
mod sbcast;
mod scancel;
mod scontrol;
mod sdiag;
pub mod signals;
mod sinfo;
mod sprio;
mod squeue;
mod sreport;
mod srun;
mod sshare;
mod sstat;
mod step_io;
mod submitter;
mod table;
mod values;

use std::ffi::{OsStr, OsString};
use std::io::{BufWriter, Write};
use std::process::ExitCode;

use failure::{Failure, Outcome};
pub use job_options::read_at_most;
pub use manual::compatibility_tables;
pub use sbatch::read_batch_script;
pub use values::parse_past_moment;

pub struct Command {
    pub name: &'static str,
    summary: &'static str,
    main: fn(&[OsString], &mut dyn Write) -> Outcome,
    manual: fn() -> manual::Manual,
}

/// The command in the module of that name.
macro_rules! command {
    ($name:ident, $summary:literal) => {
        Command {
            name: stringify!($name),
            summary: $summary,
            main: $name::main,
            manual: $name::manual,
        }
    };
}

pub const COMMANDS: &[Command] = &[
    command!(sbatch, "Submit a batch script"),
    command!(salloc, "Hold a job while a command runs"),
    command!(sbcast, "Copy a file to a job's nodes"),
    command!(sacct, "List past and present jobs"),
    command!(sstat, "Tell what running steps have used"),
    command!(sreport, "Add up who used how much"),
    command!(srun, "Run parallel tasks"),
    command!(sattach, "Join a running step's output"),
    command!(squeue, "List jobs"),
    command!(sprio, "Tell what priorities are made of"),
    command!(sshare, "List shares and usage"),
    command!(sdiag, "Tell how busy the controller is"),
    command!(sinfo, "List partitions and nodes"),
    command!(scancel, "Cancel or signal jobs"),
    command!(sacctmgr, "Manage accounts, users and QOS"),
    command!(scontrol, "Show and change jobs and nodes"),
];

pub fn find(name: &OsStr) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| name == command.name)
}

/// The list of these commands in `skerry --help`.
pub fn summary() -> String {
    let lines =
        COMMANDS.iter().map(|command| format!("\n  {:<10}  {}", command.name, command.summary));
    format!(
        "Slurm's commands, also under their own names after `skerry link`:{}",
        String::from_iter(lines)
    )
}

impl Command {
    pub fn run(&self, arguments: &[OsString]) -> ExitCode {
        let mut out = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
        let outcome = (self.main)(arguments, &mut out);
        let flushed = out.flush().map_err(Failure::from);
        match outcome.and_then(|status| flushed.map(|()| status)) {
            Ok(status) => ExitCode::from(status),
            Err(failure) => ExitCode::from(failure.report(self.name)),
        }
    }
}
