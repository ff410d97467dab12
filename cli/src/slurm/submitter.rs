//! What `sbatch`, `salloc` and `srun` take from the process that they run in.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use nix::sys::stat::{Mode, umask};
use skerry_model::{Process, Text};

use super::failure::{Failure, Line, Outcome};
use super::job_options::Variables;

/// The line is kept in every record of the job, and `--wrap` can put a whole script into it.
const MAX_SUBMIT_LINE_BYTES: usize = 2048;

/// Fills in where the job comes from, and makes its working directory absolute.
pub fn describe(process: &mut Process, variables: &Variables) -> Outcome<()> {
    let here = std::env::current_dir()
        .map_err(|error| Failure::new(Line::Named(format!("fatal: getcwd failed: {error}"))))?;
    process.submit_dir = here.as_os_str().into();
    process.work_dir = match process.work_dir.as_os_str() {
        unset if unset.is_empty() => process.submit_dir.clone(),
        given => here.join(given).into_os_string().into(),
    };
    process.submit_host = nix::unistd::gethostname().unwrap_or_default().into();
    process.submit_session =
        nix::unistd::getsid(None).map_or(0, |session| session.as_raw().unsigned_abs());
    // SAFETY: it takes no pointer, and cannot fail for the caller itself.
    process.submit_nice = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
    process.submit_line = command_line();
    process.umask = job_umask(variables)?;
    Ok(())
}

/// As it was typed, but without its quotes.
fn command_line() -> Text {
    let words = Vec::from_iter(std::env::args_os().map(OsString::into_vec));
    let mut line = words.join(&b' ');
    line.truncate(MAX_SUBMIT_LINE_BYTES);
    line.into()
}

fn job_umask(variables: &Variables) -> Outcome<u32> {
    let Some(text) = variables.get("SLURM_UMASK") else {
        // The mask can only be read by setting it.
        let mask = umask(Mode::empty());
        umask(mask);
        return Ok(mask.bits());
    };
    let mask = text.to_str().and_then(|text| u32::from_str_radix(text, 8).ok());
    mask.filter(|&mask| mask <= 0o777).ok_or_else(|| {
        Failure::error(format!("SLURM_UMASK={} is not an octal mask such as 022", text.display()))
    })
}

/// `SLURM_EXIT_ERROR` lets a caller tell a failure to submit from a job that exits with 1.
pub fn with_error_status(failure: Failure, variables: &Variables) -> Failure {
    with_status_from("SLURM_EXIT_ERROR", failure, variables)
}

/// Puts the variable's value, if it has one, in place of the status 1.
pub fn with_status_from(variable: &str, failure: Failure, variables: &Variables) -> Failure {
    match variables.get(variable).and_then(|text| text.to_str()?.parse().ok()) {
        Some(status @ 1..) if failure.status == 1 => failure.with_status(status),
        _ => failure,
    }
}
