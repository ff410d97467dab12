//! The supervisor's children. Each becomes the job's owner before it touches a path that the owner
//! named, so root squash works and a hung mount holds up only the child.

pub mod environment;
pub mod groups;
pub mod identity;
pub mod limits;
pub mod node_hook;
mod script;
pub mod streams;
pub mod task;
pub mod task_hook;
pub mod writer;

use std::convert::Infallible;
use std::io;
use std::os::fd::RawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::unistd::{ForkResult, chdir, fork};

use crate::cgroup::Leaf;
use crate::protocol::{Cause, Outcome, Plan, StopReason};
use crate::tally::{Tally, TrafficMeter};
pub use script::Script;

#[derive(Clone, Copy, Debug, Default)]
pub struct Exit {
    pub code: u32,
    pub signal: u32,
    pub dumped_core: bool,
    /// Of the process and of those that it waited for.
    pub usage: Tally,
}

impl Exit {
    /// For a process that has had SIGKILL, and has yet to die of it.
    pub fn killed() -> Self {
        Self { signal: libc::SIGKILL.unsigned_abs(), ..Self::default() }
    }
}

/// Collects the children that have ended, and tells whether any is left.
pub fn reap_all(meter: &TrafficMeter, mut on_exit: impl FnMut(i32, Exit)) -> bool {
    loop {
        match reap(meter) {
            Ok(Some((pid, exit))) => on_exit(pid, exit),
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// Collects none. It spares the meter the many wakings at which no child has ended.
fn has_ended_child() -> nix::Result<bool> {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: a `siginfo_t` holds only numbers, outlives the call, and after it is of SIGCHLD or zero.
    unsafe {
        let mut child = std::mem::zeroed::<libc::siginfo_t>();
        Errno::result(libc::waitid(libc::P_ALL, 0, &mut child, flags))?;
        Ok(child.si_pid() != 0)
    }
}

/// A child that has ended, if any has. Fails when there is no child at all.
fn reap(meter: &TrafficMeter) -> nix::Result<Option<(i32, Exit)>> {
    if !has_ended_child()? {
        return Ok(None);
    }
    // SAFETY: an `rusage` holds only numbers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    let flags = libc::WNOHANG | libc::__WALL;
    // SAFETY: both outlive the call. nix's own wrapper loses deaths by real-time signals.
    let collect = || Errno::result(unsafe { libc::wait4(-1, &mut status, flags, &mut usage) });
    let (pid, traffic) = meter.around(collect);
    let (pid, usage) = (pid?, Tally::of_ended(&usage, traffic));
    let mut exit = Exit { usage, ..Exit::default() };
    if libc::WIFSIGNALED(status) {
        exit.signal = libc::WTERMSIG(status).unsigned_abs();
        exit.dumped_core = libc::WCOREDUMP(status);
    } else {
        exit.code = libc::WEXITSTATUS(status).unsigned_abs();
    }
    Ok((pid != 0).then_some((pid, exit)))
}

/// Undoes every "ignore" that this process inherited, so that its children inherit none.
pub fn reset_signal_actions() {
    let default_action = [0_u64; 4];
    for signal in 1..=64 {
        // SAFETY: zeros are the kernel's default action, and the buffer is as large as one. The C
        // library's own call refuses two signals that its posix_spawn leaves ignored.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default_action, 0_usize, 8_usize) };
    }
}

/// Closes every descriptor above the standard three but `keep`.
pub fn close_descriptors(keep: &[RawFd]) {
    let close_range = |first: RawFd, last: RawFd| {
        // SAFETY: this is a child that never returns to the code that owns these descriptors.
        first > last || unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } == 0
    };
    let mut fences = [&[2, RawFd::MAX], keep].concat();
    fences.sort_unstable();
    fences.dedup();
    if fences.array_windows().all(|&[low, high]| close_range(low + 1, high - 1)) {
        return;
    }
    // Linux before 5.9.
    let open: Vec<RawFd> = crate::tree::numbered_entries("/proc/self/fd").collect();
    for descriptor in open.into_iter().filter(|open| *open > 2 && !keep.contains(open)) {
        // SAFETY: as above.
        unsafe { libc::close(descriptor) };
    }
}

/// Runs `work` in a new process that holds nothing of its parent's but `keep`.
pub fn spawn(keep: &[RawFd], work: impl FnOnce()) -> io::Result<i32> {
    // SAFETY: a nursery, a supervisor and a step's process have one thread, so a child may call anything.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        return Ok(child.as_raw());
    }
    close_descriptors(keep);
    SigSet::empty().thread_set_mask().ok();
    catch_unwind(AssertUnwindSafe(work)).ok();
    exit(1)
}

/// Ends a child.
pub fn exit(code: i32) -> ! {
    // SAFETY: _exit runs nothing of what belongs to the parent.
    unsafe { libc::_exit(code) }
}

/// What a child's steps give: they end in `exec`, or in the reason why not.
type Failure = Result<Infallible, Outcome>;

/// `cannot ACTION PATH: CAUSE`, with the path's bytes as they are.
pub fn cannot(action: &str, path: &[u8], error: impl Into<io::Error>) -> Vec<u8> {
    const MAX_QUOTED_BYTES: usize = 2048;
    let error: io::Error = error.into();
    let described = error.to_string();
    let cause = described.split(" (os error").next().unwrap_or_default();
    let path = path.get(..MAX_QUOTED_BYTES).unwrap_or(path);
    [b"cannot ", action.as_bytes(), b" ", path, b": ", cause.as_bytes()].concat()
}

fn launch_failed(explanation: impl Into<Vec<u8>>) -> Outcome {
    Outcome::new(Cause::LaunchFailed, explanation)
}

/// Comes before the child gives up root.
fn enter_cgroup(plan: &Plan, leaf: Leaf) -> Result<(), Outcome> {
    let failed = |error| Outcome::new(Cause::NodeFault, format!("cannot confine the job: {error}"));
    plan.cgroups.enter(leaf).map_err(failed)
}

/// Goes to `/tmp`, with a warning, if the folder cannot be entered.
fn enter_work_dir(folder: &[u8]) -> Result<(), Outcome> {
    if let Err(error) = chdir(streams::as_path(folder)) {
        let problem = cannot("enter the working directory", folder, error);
        chdir("/tmp").map_err(|_| launch_failed(problem.clone()))?;
        streams::warn([problem, b"; going to /tmp instead".into()].concat());
    }
    Ok(())
}

/// Slurm's words for why `subject`, such as `JOB 7`, is stopped.
pub fn stop_notice(subject: &str, node: &str, reason: StopReason) -> String {
    let due_to = match reason {
        StopReason::Finished | StopReason::Cancelled => "",
        StopReason::TimeLimit => " DUE TO TIME LIMIT",
        StopReason::NodeFailure => " DUE TO NODE FAILURE",
        StopReason::Requeued => " DUE TO JOB REQUEUE",
        StopReason::Preempted => " DUE TO PREEMPTION",
    };
    let now = jiff::Zoned::now().strftime("%Y-%m-%dT%H:%M:%S");
    format!("*** {subject} ON {node} CANCELLED AT {now}{due_to} ***")
}

/// Starts a child that adds Slurm's line to the job's error file. None if there is no line to add.
pub fn announce_stop(plan: &Plan, reason: StopReason) -> Option<i32> {
    let batch = plan.batch.as_ref().filter(|batch| batch.stderr != b"/dev/null")?;
    if reason == StopReason::Finished {
        return None;
    }
    let write_line = || {
        let line = stop_notice(&format!("JOB {}", plan.job), &plan.node, reason);
        if identity::assume(plan.uid, plan.gid).is_ok() {
            streams::append_error(&batch.stderr, line.as_bytes());
        }
    };
    spawn(&[], write_line).ok()
}
