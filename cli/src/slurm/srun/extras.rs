//! What srun does on its own machine around a step: its checks, its prolog and its epilog.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use skerry_model::{Text, variables};

use super::launch::Granted;
use super::part::Part;
use super::site::Site;
use super::streams::reason;
use super::{NAME, broadcast};
use crate::client::Link;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::job_options::Variables;

/// All that must be done between a step's creation and its start.
pub async fn prepare(link: &Link, granted: &mut Granted, variables: &Variables) -> Outcome<()> {
    if let Some(programs) = &granted.part.programs {
        programs.check(granted.step.tasks())?;
    }
    if let Some(place) = granted.part.step.broadcast.clone() {
        granted.copies = Some(broadcast::send(link, granted, &place, variables).await?);
    }
    Ok(())
}

/// With `SLURM_TEST_EXEC`, a program that is missing here costs no job.
pub fn test_program(part: &Part, variables: &Variables) -> Outcome<()> {
    let is_asked = variables.get("SLURM_TEST_EXEC").is_some() && !part.step.multi_prog;
    let work_dir = Path::new(part.spec.process.work_dir.as_os_str());
    match part.command.first().filter(|_| is_asked).map(Path::new) {
        Some(name) if find_program(name, work_dir, variables).is_none() => {
            Err(Failure::new(Line::Named(format!("fatal: Can not execute {}", name.display()))))
        }
        _ => Ok(()),
    }
}

/// Looks where a node would: a bare name along `PATH`, and then in the working directory.
pub fn find_program(name: &Path, work_dir: &Path, variables: &Variables) -> Option<PathBuf> {
    let is_bare = !name.as_os_str().as_encoded_bytes().contains(&b'/');
    let path = variables.get("PATH").filter(|_| is_bare).map(std::env::split_paths);
    let folders = path.into_iter().flatten().chain([PathBuf::new()]);
    let is_program = |file: &PathBuf| {
        file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    folders.map(|folder| work_dir.join(folder).join(name)).find(is_program)
}

pub fn names_program(path: &Text) -> bool {
    !path.is_empty() && !path.as_os_str().eq_ignore_ascii_case("none")
}

pub async fn run_prolog(granted: &Granted, site: &Site) {
    let program = granted.part.step.prolog.as_ref().or(site.prolog.as_ref());
    run_hook(program, "prolog_srun", granted).await;
}

pub async fn run_epilog(granted: &Granted, site: &Site) {
    let program = granted.part.step.epilog.as_ref().or(site.epilog.as_ref());
    run_hook(program, "epilog_srun", granted).await;
}

/// As in Slurm, it gets the step's command line, and its status decides nothing.
async fn run_hook(program: Option<&Text>, context: &str, granted: &Granted) {
    let Some(program) = program.filter(|path| names_program(path)) else { return };
    let mut command = tokio::process::Command::new(program.as_os_str());
    command.env("SLURM_SCRIPT_CONTEXT", context);
    let mut words = granted.part.command.clone();
    if let Some((program, copies)) = words.first_mut().zip(granted.copies.as_ref()) {
        *program = copies.path.clone().into();
    }
    command.args(words).stdin(Stdio::null()).kill_on_drop(true);
    let job = granted.job.hook_variables().into_iter().filter(|(name, _)| *name != "PATH");
    for (name, value) in job.chain(variables::of_steps(&[&granted.step])) {
        command.envs(value.as_ref().map(|value| (name, value.as_os_str())));
    }
    if let Err(error) = command.status().await {
        Line::error(format!("cannot run {program}: {}", reason(&error))).print(NAME);
    }
}
