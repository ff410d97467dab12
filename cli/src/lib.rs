//! The one binary. Under a Slurm command's name, or with one as its first argument, it is that
//! command; otherwise it offers Skerry's own.

mod client;
mod own;
mod slurm;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

pub use slurm::read_batch_script;

/// MPI launchers parse this, so it leads with the Slurm release that Skerry follows.
const VERSION_LINE: &str = concat!("slurm 24.11.5 (skerry ", env!("CARGO_PKG_VERSION"), ")");

/// Call it before anything starts a thread.
pub fn run() -> ExitCode {
    skerry_agent::take_over_if_asked();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let invoked_as = arguments.first().and_then(|program| Path::new(program).file_name());
    if let Some(command) = invoked_as.and_then(slurm::find) {
        return command.run(&arguments[1..]);
    }
    if let Some(command) = arguments.get(1).and_then(|word| slurm::find(word)) {
        return command.run(&arguments[2..]);
    }
    own::run(arguments)
}
