//! The site's programs around jobs, and what it hides from ordinary users.

use std::path::Path;
use std::time::Duration;

use skerry_model::ControllerHook;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hooks {
    pub node: NodeHooks,
    /// `PrologSlurmctld`, in the order of its lines.
    pub controller_prologs: Vec<String>,
    pub controller_epilogs: Vec<String>,
    pub srun_prolog: Option<String>,
    pub srun_epilog: Option<String>,
    pub reboot_program: Option<String>,
    pub flags: PrologFlags,
    pub submit_filter: SubmitFilter,
}

/// What agents are told. The paths may hold `%n` and `%h`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeHooks {
    /// Each may be a glob pattern.
    pub prologs: Vec<String>,
    pub epilogs: Vec<String>,
    /// These hold for the controller's hooks too. None waits for ever.
    pub prolog_timeout: Option<Duration>,
    pub epilog_timeout: Option<Duration>,
    /// `PrologFlags=Serial`.
    pub serial: bool,
    pub task_prolog: Option<String>,
    pub task_epilog: Option<String>,
    pub unkillable_program: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PrologFlags {
    /// `salloc` waits for every node's prolog, unless `no_hold` is set too.
    pub alloc: bool,
    pub no_hold: bool,
    /// The script waits for every node's prolog.
    pub defer_batch: bool,
    /// A failed prolog requeues even a `--no-requeue` job.
    pub force_requeue: bool,
    /// `SchedulerParameters=nohold_on_prolog_fail`.
    pub no_hold_on_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubmitFilter {
    pub program: Option<String>,
    pub timeout: Duration,
}

impl Default for SubmitFilter {
    fn default() -> Self {
        Self { program: None, timeout: Duration::from_secs(5) }
    }
}

/// `PrivateData`: what users may see only of themselves, or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Private {
    Accounts,
    Events,
    Jobs,
    Nodes,
    Partitions,
    Reservations,
    Usage,
    Users,
}

impl Private {
    pub fn word(self) -> &'static str {
        match self {
            Self::Accounts => "accounts",
            Self::Events => "events",
            Self::Jobs => "jobs",
            Self::Nodes => "nodes",
            Self::Partitions => "partitions",
            Self::Reservations => "reservations",
            Self::Usage => "usage",
            Self::Users => "users",
        }
    }
}

impl NodeHooks {
    pub fn is_empty(&self) -> bool {
        let programs = self.prologs.iter().chain(&self.epilogs).chain(&self.unkillable_program);
        programs.chain(&self.task_prolog).chain(&self.task_epilog).next().is_none()
    }
}

impl Hooks {
    /// Its programs, and how long they may take together.
    pub fn on_controller(&self, hook: ControllerHook) -> (&[String], Option<Duration>) {
        match hook {
            ControllerHook::Prolog => (&self.controller_prologs, self.node.prolog_timeout),
            ControllerHook::Epilog => (&self.controller_epilogs, self.node.epilog_timeout),
        }
    }

    /// A path that is not absolute starts from the folder of slurm.conf.
    pub(crate) fn anchor_in(&mut self, folder: &Path) {
        let Self { node, controller_prologs, controller_epilogs, .. } = self;
        let lists = [&mut node.prologs, &mut node.epilogs, controller_prologs, controller_epilogs];
        let singles = [
            &mut node.task_prolog,
            &mut node.task_epilog,
            &mut node.unkillable_program,
            &mut self.srun_prolog,
            &mut self.srun_epilog,
            &mut self.submit_filter.program,
        ];
        for path in lists.into_iter().flatten().chain(singles.into_iter().flatten()) {
            *path = folder.join(&*path).to_string_lossy().into();
        }
    }
}
