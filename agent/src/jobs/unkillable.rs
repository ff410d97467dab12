//! Telling the controller, the log and the site's `UnkillableStepProgram` of processes that outlast
//! SIGKILL.

use std::ffi::OsStr;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use skerry_config::expand_path;
use skerry_model::{AttemptId, Text};
use skerry_supervisor::program;
use skerry_supervisor::protocol::{Stuck, Survivor, Survivors};

use super::{Jobs, Terms};
use crate::ledger::Progress;
use crate::{environment, plan};

const PROGRAM_PATIENCE: Duration = Duration::from_secs(300);
/// Slurm's numbers for a job's script, and for its processes outside any step.
const BATCH_STEP: u32 = 0xffff_fffb;
const EXTERN_STEP: u32 = 0xffff_fffc;

/// `pid 42 (train), pid 43 (train) and 6 more`
fn in_words(Survivors { named, unnamed }: &Survivors) -> String {
    let name =
        |Survivor { pid, command }: &Survivor| format!("pid {pid} ({})", Text::from(&command[..]));
    let named = Vec::from_iter(named.iter().map(name)).join(", ");
    match unnamed {
        _ if named.is_empty() => "a process".into(),
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

impl Jobs {
    pub(super) fn patience(&self, attempt: AttemptId) -> Option<Duration> {
        let timeout = self.terms(attempt)?.site.welcome.unkillable_timeout;
        (timeout > 0).then(|| Duration::from_millis(timeout))
    }

    pub(super) fn on_stuck(&mut self, attempt: AttemptId, Stuck { outcome, survivors }: Stuck) {
        let (terms, processes) = (self.terms(attempt), in_words(&survivors));
        let has_script = terms.as_ref().is_some_and(|terms| plan::has_script(&terms.launch));
        let step = if has_script { BATCH_STEP } else { EXTERN_STEP };
        if self.is_news(attempt, step) {
            tracing::error!("job {attempt} has left {processes}, which cannot be killed");
            terms.iter().for_each(|terms| run_program(terms, step));
        }
        let share = terms.map(|terms| Box::new(terms.launch.share));
        let (end, processes) = (plan::end_of(outcome), processes.into());
        self.ledger.on_progress(attempt, Progress::Stuck { end, processes, share });
    }

    pub(super) fn on_stuck_step(&self, attempt: AttemptId, step: u32) {
        if self.is_news(attempt, step) {
            tracing::error!(
                "step {step} of job {attempt} has left a process that cannot be killed"
            );
            self.terms(attempt).iter().for_each(|terms| run_program(terms, step));
        }
    }

    /// A supervisor tells each new agent again, so the spool remembers.
    fn is_news(&self, attempt: AttemptId, step: u32) -> bool {
        let mark = self.spool.folder(attempt).path().join(format!("unkillable-{step}"));
        !File::create_new(mark).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
    }
}

/// Does not wait for it.
fn run_program(Terms { launch, site }: &Terms, step: u32) {
    let hooks = site.welcome.hooks.as_ref();
    let Some(path) = hooks.and_then(|hooks| hooks.unkillable_program.as_ref()) else { return };
    let name = &site.local.name;
    let mut command = Command::new(expand_path(Path::new(path), &name.node, &name.host));
    command.env_clear();
    for variable in environment::of_hooks(launch, site) {
        let mut halves = variable.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        command.envs(halves.next().zip(halves.next()));
    }
    command.envs(["SLURM_STEP_ID", "SLURM_STEPID"].map(|name| (name, step.to_string())));
    let attempt = launch.attempt;
    tokio::task::spawn_blocking(move || {
        if let Err(failure) = program::check(command, Instant::now(), Some(PROGRAM_PATIENCE)) {
            let words = Text::from(failure.words);
            tracing::error!("the UnkillableStepProgram of job {attempt} has failed: {words}");
            failure.killed.map(|mut killed| killed.wait());
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_cannot_forge_a_line() {
        let named = vec![Survivor { pid: 7, command: b"a\n\x1b[2K".into() }];
        let words = in_words(&Survivors { named, unnamed: 2 });
        assert_eq!(words, r"pid 7 (a\n\x1b[2K) and 2 more");
    }
}
