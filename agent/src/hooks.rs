//! The site's programs for one job on this node, as its supervisor takes them.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use skerry_config::expand_path;
use skerry_model::{ExitStatus, Launch};
use skerry_supervisor::protocol::{Hooks, JobStatus, NodeHook};

use crate::environment;
use crate::plan::Site;

pub fn of(launch: &Launch, site: &Site) -> Hooks {
    let Some(hooks) = &site.welcome.hooks else { return Hooks::default() };
    let name = &site.local.name;
    let expand = |path: &String| expand_path(Path::new(path), &name.node, &name.host);
    let node_hook = |patterns: &[String], timeout| {
        let patterns = patterns.iter().map(|pattern| expand(pattern).display().to_string());
        Some(NodeHook { patterns: patterns.collect(), timeout })
            .filter(|it| !it.patterns.is_empty())
    };
    let task_hook = |path: &Option<String>| {
        path.as_ref().map_or_else(PathBuf::new, expand).into_os_string().into_vec()
    };
    Hooks {
        prolog: node_hook(&hooks.prologs, hooks.prolog_timeout),
        epilog: node_hook(&hooks.epilogs, hooks.epilog_timeout),
        environment: environment::of_hooks(launch, site),
        serial: hooks.serial,
        task_prolog: task_hook(&hooks.task_prolog),
        task_epilog: task_hook(&hooks.task_epilog),
    }
}

/// Runs `RebootProgram`, which may have arguments, without waiting for it.
pub fn reboot(program: String, site: &Site) {
    let mut words = program.split_whitespace();
    let Some(mut command) = words.next().map(std::process::Command::new) else { return };
    command.args(words).env("PATH", skerry_model::HOOK_PATH);
    command.env("SLURMD_NODENAME", &site.local.name.node);
    tracing::warn!("rebooting with {program}, as the controller asks");
    std::thread::spawn(move || {
        let began = std::time::Instant::now();
        if let Err(failure) = skerry_supervisor::program::check(command, began, None) {
            tracing::error!("the RebootProgram has failed: {}", failure.words);
        }
    });
}

pub fn status_of(exit: ExitStatus, derived: ExitStatus) -> JobStatus {
    let status = |exit: ExitStatus| JobStatus::of_wait(exit.code.into(), exit.signal.into());
    JobStatus { exit: status(exit), derived: status(derived) }
}
