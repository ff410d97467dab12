//! The command that salloc runs on this machine.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, Pid, Uid, User, access, chdir};
use skerry_model::{ExitStatus, Text, variables};

use super::NAME;
use super::terminal::{self, Terminal};
use crate::slurm::allocation::Allocation;
use crate::slurm::display::tres;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::job_options::{Request, Variables};

pub fn default_shell(variables: &Variables) -> OsString {
    let login_shell = || Some(User::from_uid(Uid::current()).ok()??.shell.into_os_string());
    let chosen = variables.get("SHELL").filter(|shell| !shell.is_empty()).map(OsString::from);
    chosen.or_else(login_shell).filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into())
}

pub struct Program {
    name: OsString,
    /// Set if it is not to be looked for by its name.
    file: Option<PathBuf>,
    arguments: Vec<OsString>,
    /// From `--chdir`.
    elsewhere: Option<Text>,
    /// salloc's own, and those that pass its options on to srun.
    variables: Vec<(OsString, OsString)>,
    /// As in Slurm, the command is told only of memory that was asked for.
    asks_for_memory: bool,
}

impl Program {
    /// None if there are no words.
    pub fn new(words: &[OsString], Request { spec, environment, .. }: &Request) -> Option<Self> {
        let (name, arguments) = words.split_first()?;
        let process = &spec.process;
        let elsewhere = Some(process.work_dir.clone()).filter(|dir| *dir != process.submit_dir);
        let given = environment.variables.iter().filter_map(|entry| {
            let mut halves = entry.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            Some((halves.next()?.into(), halves.next()?.into()))
        });
        let binding = tres::bind(&spec.resources).map(|binding| binding.to_string().into());
        let variables = (binding.map(|binding| ("SLURM_TRES_BIND".into(), binding)).into_iter())
            .chain(given)
            .chain(elsewhere.as_ref().map(|dir| ("PWD".into(), dir.as_os_str().into())))
            .collect();
        let asks_for_memory = spec.resources.memory.is_some();
        Some(Self {
            name: name.clone(),
            file: None,
            arguments: arguments.into(),
            elsewhere,
            variables,
            asks_for_memory,
        })
    }

    /// Has srun, which is this same file, run it on the job's first node.
    pub fn move_to_first_node(&mut self) {
        let shell = std::mem::replace(&mut self.name, "srun".into());
        let options = ["--interactive", "--preserve-env", "--pty"].map(OsString::from);
        self.arguments.splice(..0, options.into_iter().chain([shell]));
        self.file = std::env::current_exe().ok();
    }

    /// Enters the working directory, and tells of a mistake before the user has waited for a job.
    pub fn prepare(&self) -> Outcome<()> {
        if let Some(dir) = &self.elsewhere {
            chdir(dir.as_os_str())
                .map_err(|errno| Failure::error(format!("chdir({dir}): {}", errno.desc())))?;
        }
        if self.find().is_none() {
            let name = self.name.display();
            Line::Cause(format!("warning: there is no program {name} to run")).print(NAME);
        }
        Ok(())
    }

    /// A bare name is looked for in PATH, and then in the working directory.
    fn find(&self) -> Option<PathBuf> {
        if self.file.is_some() {
            return self.file.clone();
        }
        let path = std::env::var_os("PATH").filter(|_| !self.name.as_bytes().contains(&b'/'));
        let folders = path.iter().flat_map(std::env::split_paths).chain([PathBuf::new()]);
        let mut candidates = folders.map(|folder| match folder.as_os_str().is_empty() {
            true => Path::new(".").join(&self.name),
            false => folder.join(&self.name),
        });
        candidates.find(|file| file.is_file() && access(file, AccessFlags::X_OK).is_ok())
    }

    pub fn start(&self, allocation: &Allocation) -> Outcome<Running> {
        let name = self.name.display();
        let file = self.find().ok_or_else(|| {
            Failure::error(format!("_fork_command: Unable to find command \"{name}\""))
        })?;
        let mut command = Command::new(file);
        command.arg0(&self.name).args(&self.arguments).envs(self.variables.iter().cloned());
        let jobs = allocation.jobs().iter().map(|job| &**job);
        for (variable, value) in variables::of_allocation(jobs, allocation.cluster()) {
            let is_plain_memory =
                variable.starts_with("SLURM_MEM_PER_") && !variable.contains("HET");
            match value.filter(|_| self.asks_for_memory || !is_plain_memory) {
                Some(value) => command.env(variable, value.as_os_str()),
                None => command.env_remove(variable),
            };
        }
        let terminal = Terminal::lend_if_ours();
        let takes_terminal = terminal.is_some();
        // SAFETY: the closure makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(move || if takes_terminal { terminal::take() } else { Ok(()) });
        }
        let child = command.spawn().map_err(|error| {
            Failure::error(format!("_fork_command: Unable to exec command \"{name}\""))
                .because(error)
        })?;
        Ok(Running { pid: Pid::from_raw(child.id().cast_signed()), terminal })
    }
}

/// Dropping it takes the terminal back.
pub struct Running {
    pid: Pid,
    /// With the terminal, the command leads a process group of its own.
    terminal: Option<Terminal>,
}

impl Running {
    pub fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    /// Also wakes a stopped command, which could not otherwise act on the signal.
    pub fn signal(&self, number: u8) {
        let target = if self.has_terminal() { -self.pid.as_raw() } else { self.pid.as_raw() };
        let ends_it = matches!(number.into(), libc::SIGHUP | libc::SIGTERM);
        for signal in [number.into()].into_iter().chain(ends_it.then_some(libc::SIGCONT)) {
            // SAFETY: kill takes plain numbers. The child is not reaped yet, so its id is still its own.
            unsafe { libc::kill(target, signal) };
        }
    }

    /// Gives the command's status if it has ended. If it has stopped, salloc stops with it.
    pub fn poll(&mut self) -> Outcome<Option<ExitStatus>> {
        let (mut raw, flags) = (0, libc::WNOHANG | libc::WUNTRACED);
        // SAFETY: `raw` outlives the call. nix's wrapper would fail on a real-time signal's number.
        let changed =
            Errno::result(unsafe { libc::waitpid(self.pid.as_raw(), &mut raw, flags) })
                .map_err(|errno| Failure::error(format!("cannot wait for the command: {errno}")))?;
        if changed == 0 {
            return Ok(None);
        }
        let status = process::ExitStatus::from_raw(raw);
        if status.stopped_signal().is_some() {
            self.terminal.iter_mut().for_each(|terminal| terminal.stop_with(self.pid));
            return Ok(None);
        }
        let byte = |number: Option<i32>| number.map_or(0, |it| u8::try_from(it).unwrap_or(u8::MAX));
        Ok(Some(ExitStatus { code: byte(status.code()), signal: byte(status.signal()) }))
    }
}
