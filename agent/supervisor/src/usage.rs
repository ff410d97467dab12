//! What processes use, as `/proc` and the kernel's accounts tell it.

use std::fs;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use nix::unistd::{SysconfVar, sysconf};
use prost::Message;

use crate::protocol::{Inspection, TaskReading, Usage};
use crate::tally::Tally;
use crate::tree;

/// How often the memory of a task or a script is added up with that of its children.
pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(10);
/// The first look comes sooner, so that short tasks have a size too.
pub const FIRST_SAMPLE: Duration = Duration::from_secs(1);

impl Usage {
    /// Adds the processor time of the children that this process has collected.
    pub(crate) fn with_ended_children(mut self) -> Self {
        let microseconds = |time: TimeVal| time.num_microseconds().unsigned_abs();
        if let Ok(ended) = getrusage(UsageWho::RUSAGE_CHILDREN) {
            self.user_cpu += microseconds(ended.user_time());
            self.system_cpu += microseconds(ended.system_time());
        }
        self
    }

    /// Adds the processor time of live processes, and of the children that they have collected.
    pub(crate) fn with_processes(mut self, processes: &[i32]) -> Self {
        let ticks_a_second = sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100).max(1);
        let tick = 1_000_000 / u64::try_from(ticks_a_second).unwrap_or(100);
        for (user, system) in processes.iter().filter_map(|&pid| ticks_of(pid)) {
            self.user_cpu += user * tick;
            self.system_cpu += system * tick;
        }
        self
    }

    pub(crate) fn note_peak(&mut self, rank: u32, rss: u64) {
        if rss > self.max_rss {
            (self.max_rss, self.max_rss_rank) = (rss, rank);
        }
    }

    /// Answers an inspection. A new socket has room for it.
    pub(crate) fn answer(self, tasks: Vec<TaskReading>, socket: OwnedFd) {
        UnixStream::from(socket).write_all(&Inspection { usage: self, tasks }.encode_to_vec()).ok();
    }
}

/// Of a task, which is the first of these processes, and its children. What cannot be read, as of a
/// process that has just ended, counts for nothing.
pub fn reading(rank: u32, processes: &[i32]) -> TaskReading {
    let Usage { user_cpu, system_cpu, .. } = Usage::default().with_processes(processes);
    let pid = processes.first().map_or(0, |pid| pid.unsigned_abs());
    let mut task = TaskReading { rank, pid, cpu: user_cpu + system_cpu, ..TaskReading::default() };
    for pid in processes {
        let [stat, status, io] = ["stat", "status", "io"]
            .map(|file| fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default());
        let fields = tree::fields_after_name(&stat).unwrap_or_default();
        // Its own, and those of the children that it has collected.
        let faults = [9, 10].map(|at| fields.get(at).and_then(|it| it.parse().ok()).unwrap_or(0));
        let number = |file: &[u8], name| tree::status_number(file, name).unwrap_or(0);
        for (sum, more) in [
            (&mut task.major_faults, faults.iter().sum()),
            (&mut task.resident_bytes, number(&status, "VmRSS:").saturating_mul(1024)),
            (&mut task.mapped_bytes, number(&status, "VmSize:").saturating_mul(1024)),
            (&mut task.read_bytes, number(&io, "rchar:")),
            (&mut task.written_bytes, number(&io, "wchar:")),
        ] {
            *sum = sum.saturating_add(more);
        }
    }
    task
}

/// User and system time.
fn ticks_of(pid: i32) -> Option<(u64, u64)> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields = tree::fields_after_name(&line)?;
    let ticks = |index: usize| fields.get(index)?.parse::<u64>().ok();
    Some((ticks(11)? + ticks(13)?, ticks(12)? + ticks(14)?))
}

/// Of processes that count as one task.
pub fn of_tree(processes: &[i32]) -> Usage {
    Usage { max_rss: Tally::of_live(processes).peak_resident, ..Usage::default() }
        .with_processes(processes)
}
