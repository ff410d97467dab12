//! `scontrol write batch_script`.

use std::ffi::OsString;

use skerry_model::{JobRef, RefusalCode, Text};

use super::keyword::Keyword;
use super::session::Session;
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};

pub fn write(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let what = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    if Keyword("con|fig").accepts(&what) {
        return super::config::write(session, words.get(1));
    }
    if !Keyword("batch|_script").accepts(&what) {
        return Err(Failure::bare(format!("invalid write argument:{what}")));
    }
    let failed = |error| {
        let line = |message: &str| Line::Bare(format!("job script retrieval failed: {message}"));
        Failure::of_call(&error, line)
    };
    let id = words.get(1).ok_or_else(|| Failure::bare("too few arguments for keyword:write"))?;
    let job: JobRef = id.to_string_lossy().parse().map_err(|problem| {
        failed(CallError::Refused(RefusalCode::InvalidJobId.because(problem)))
    })?;
    let script = session.client.script(&job).map_err(failed)?;
    if script.is_empty() {
        return Err(Failure::bare("job script retrieval failed: Job script not specified")
            .because("only a job from sbatch has a script"));
    }

    let path = words.get(2).cloned().unwrap_or_else(|| format!("slurm-{}.sh", job.id).into());
    if path == "-" {
        return Ok(session.out.write_all(&script)?);
    }
    let shown = Text::from(path.as_os_str());
    std::fs::write(&path, script).map_err(|error| {
        let cause = nix::errno::Errno::from_raw(error.raw_os_error().unwrap_or(libc::EIO)).desc();
        Failure::bare(format!("failed to open file `{shown}`: {cause}"))
    })?;
    Ok(writeln!(session.out, "batch script for job {} written to {shown}", job.id)?)
}
