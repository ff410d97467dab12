//! Starting one task of a step. The step's process is the job's owner already.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::{AccessFlags, Pid, access, dup2_stderr, dup2_stdin, dup2_stdout};
use nix::unistd::{execve, getpid, setpgid, setsid};

use super::environment::Environment;
use super::limits::{Limits, bind_memory, bind_to};
use super::task_hook::TaskHooks;
use super::{close_descriptors, enter_work_dir, exit, spawn, streams};
use crate::cgroup::Entrance;
use crate::mpi::TaskSetup;
use crate::stream::{StepLaunch, TaskLaunch, TaskPlacement};

const DEFAULT_PATH: &[u8] = b"/usr/local/bin:/usr/bin:/bin";

/// What a step's tasks have in common.
pub struct Program<'a> {
    pub launch: &'a StepLaunch,
    /// The variables by which strays are traced to their job and their step.
    pub markers: [Vec<u8>; 2],
    /// The soft and hard limits on open files from before the step's process raised its own.
    pub open_files: (u64, u64),
    pub hooks: TaskHooks<'a>,
    /// Into the step's cgroup.
    pub entrance: Entrance,
}

impl Program<'_> {
    /// `own` is laid over the step's variables.
    fn environment(&self, own: &[&[Vec<u8>]], pid: i32) -> Environment {
        let mut environment = Environment::default();
        let own = own.iter().copied().flatten();
        for variable in self.launch.environment.iter().chain(own).chain(&self.markers) {
            environment.put(variable);
        }
        environment.put(format!("SLURM_TASK_PID={pid}").as_bytes());
        environment
    }

    /// Starts the epilogs of the task that was process `pid`.
    pub fn start_epilog(&self, placement: &TaskPlacement, pid: i32) -> Option<i32> {
        let run = || {
            if self.entrance.enter().is_err() {
                return;
            }
            close_descriptors(&[]);
            setpgid(Pid::from_raw(0), Pid::from_raw(0)).ok();
            let environment = self.environment(&[&placement.environment], pid);
            self.hooks.run_epilogs(&environment, &self.launch.work_dir);
        };
        spawn(&Vec::from_iter(self.entrance.descriptors()), run).ok()
    }
}

pub struct Task<'a> {
    pub launch: &'a TaskLaunch,
    pub placement: &'a TaskPlacement,
    pub mpi: TaskSetup,
    /// Input, output and error.
    pub streams: [BorrowedFd<'a>; 3],
}

impl Task<'_> {
    /// Does not wait for `exec`. As in Slurm, a task that fails before it exits with the error's number.
    pub fn start(&self, program: &Program<'_>) -> io::Result<i32> {
        let streams = self.streams.iter().map(AsRawFd::as_raw_fd);
        let kept = streams.chain(self.mpi.descriptor()).chain(program.entrance.descriptors());
        spawn(&Vec::from_iter(kept), || {
            let entered = program.entrance.enter();
            let (subject, error) = match (self.connect(), entered) {
                (Ok(()), Ok(())) => self.run(program),
                (Ok(()), Err(error)) => {
                    let error = Errno::try_from(error).unwrap_or(Errno::EIO);
                    (b"cannot confine the task".into(), error)
                }
                (Err(error), _) => (b"cannot connect the task's streams".into(), error),
            };
            streams::error(&[&subject, &b": "[..], error.desc().as_bytes()].concat());
            exit(error as i32)
        })
    }

    fn connect(&self) -> nix::Result<()> {
        let [input, output, error] = self.streams;
        dup2_stdin(input).and(dup2_stdout(output)).and(dup2_stderr(error))?;
        close_descriptors(self.mpi.descriptor().as_slice());
        if self.launch.terminal.is_none() {
            // A group of its own, so that `kill 0` reaches only this task.
            return setpgid(Pid::from_raw(0), Pid::from_raw(0));
        }
        setsid()?;
        // SAFETY: this request takes a number, and no pointer.
        Errno::result(unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY, 0) }).map(drop)
    }

    /// Returns only to tell what failed, and why.
    fn run(&self, program: &Program<'_>) -> (Vec<u8>, Errno) {
        bind_to(&self.placement.cpus);
        bind_memory(&self.placement.memory_nodes, self.placement.memory_is_preferred);
        io::stderr().write_all(&self.placement.report).ok();
        if let Err(failure) = enter_work_dir(&program.launch.work_dir) {
            return (failure.explanation, Errno::ENOENT);
        }
        let environment = self.environment(program);
        let command = match self.launch.command.is_empty() {
            true => &program.launch.command,
            false => &self.launch.command,
        };
        let Some((name, rest)) = command.split_first() else {
            return (b"the task has no command".into(), Errno::EINVAL);
        };
        let path = find(name, environment.get("PATH").unwrap_or(DEFAULT_PATH));
        let subject = [b"execve(): ", path.as_slice()].concat();
        let words = [&path].into_iter().chain(rest).map(|word| CString::new(word.as_slice()));
        let words = words.collect::<Result<Vec<_>, _>>().unwrap_or_default();
        let Some(file) = words.first() else { return (subject, Errno::EINVAL) };
        let environment = environment.for_exec();

        let (soft, hard) = program.open_files;
        setrlimit(Resource::RLIMIT_NOFILE, soft, hard).ok();
        Limits::capped(&program.launch.limits).apply();
        let Err(error) = execve(file, &words, &environment);
        if let Some(flaw) = first_line(&path).and_then(|line| flaw(&line, error)) {
            streams::error(&[path, flaw].join(&b' '));
        }
        (subject, error)
    }

    fn environment(&self, program: &Program<'_>) -> Environment {
        let own = [&self.placement.environment[..], &self.mpi.variables];
        let mut environment = program.environment(&own, getpid().as_raw());
        program.hooks.run_prologs(&mut environment);
        environment.provide_temporary_folder();
        environment
    }
}

/// As much of a regular file's first line as the kernel reads.
fn first_line(path: &[u8]) -> Option<Vec<u8>> {
    let path = Some(streams::as_path(path)).filter(|path| path.is_file())?;
    let mut start = Vec::new();
    File::open(path).ok()?.take(256).read_to_end(&mut start).ok()?;
    start.split(|&byte| byte == b'\n').next().map(Vec::from)
}

/// Why a file that is there could not be run, where `error` alone would mislead.
fn flaw(first_line: &[u8], error: Errno) -> Option<Vec<u8>> {
    let words = first_line.strip_prefix(b"#!").map(|rest| rest.split(|byte| b" \t".contains(byte)));
    let interpreter = words.and_then(|mut words| words.find(|word| !word.is_empty()));
    Some(match (error, interpreter) {
        (Errno::ENOENT, Some(name)) if name.ends_with(b"\r") => {
            b"has DOS line ends (CRLF): convert it with dos2unix".into()
        }
        (Errno::ENOENT, Some(name)) => {
            [b"needs the interpreter ", name, b", which is missing"].concat()
        }
        (Errno::ENOENT, None) => b"needs a loader that this node lacks".into(),
        (Errno::ENOEXEC, None) if first_line.starts_with("\u{feff}".as_bytes()) => {
            b"starts with a byte-order mark, which hides its #! line".into()
        }
        (Errno::ENOEXEC, None) => b"is no program for this node, and has no #! line".into(),
        _ => return None,
    })
}

/// Looks for a bare name along `PATH`, and then in the working directory.
fn find(name: &[u8], search_path: &[u8]) -> Vec<u8> {
    if name.contains(&b'/') {
        return name.into();
    }
    let folders = search_path.split(|&byte| byte == b':').chain([&b"."[..]]);
    let folders = folders.map(|folder| if folder.is_empty() { b"." } else { folder });
    let is_program = |path: &Vec<u8>| {
        let path = streams::as_path(path);
        path.is_file() && access(path, AccessFlags::X_OK).is_ok()
    };
    let mut candidates = folders.map(|folder| [folder, name].join(&b'/'));
    candidates.find(is_program).unwrap_or_else(|| name.into())
}
