//! What one task has used over its life, and how a step's tasks differ in that.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use nix::sys::time::{TimeVal, TimeValLike};

use crate::protocol::{Spread, Usage};
use crate::tree::status_number;

/// Bytes moved through any kind of file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    read: u64,
    written: u64,
}

/// This process's own count of its traffic, to which the kernel adds that of each child that it
/// collects. A dead child's count is closed to all but root, and so is this file once root is left.
#[derive(Default)]
pub struct TrafficMeter(Option<File>);

impl TrafficMeter {
    pub fn open() -> Self {
        Self(File::open("/proc/self/io").ok())
    }

    /// Also gives the bytes that this look adds to the count.
    fn look(&self) -> Option<(Traffic, u64)> {
        let mut buffer = [0; 512];
        let length = self.0.as_ref()?.read_at(&mut buffer, 0).ok()?;
        let number = |name| status_number(buffer.get(..length)?, name);
        Some((Traffic { read: number("rchar:")?, written: number("wchar:")? }, length as u64))
    }

    /// The traffic of the child that `collect` collects. None if the kernel keeps no count.
    pub fn around<T>(&self, collect: impl FnOnce() -> T) -> (T, Option<Traffic>) {
        let (before, collected, after) = (self.look(), collect(), self.look());
        let traffic = before.zip(after).map(|((before, own), (after, _))| Traffic {
            read: after.read.saturating_sub(before.read).saturating_sub(own),
            written: after.written.saturating_sub(before.written),
        });
        (collected, traffic)
    }
}

/// Of a task with its children. Times are in microseconds, and memory in units of 1024 bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    user_cpu: u64,
    system_cpu: u64,
    pub peak_resident: u64,
    /// The kernel tells it only of a live process.
    peak_mapped: Option<u64>,
    major_faults: u64,
    traffic: Option<Traffic>,
}

impl Tally {
    /// As the kernel tells it to whoever collects a process.
    pub fn of_ended(usage: &libc::rusage, traffic: Option<Traffic>) -> Self {
        let microseconds = |time| TimeVal::from(time).num_microseconds().unsigned_abs();
        Self {
            user_cpu: microseconds(usage.ru_utime),
            system_cpu: microseconds(usage.ru_stime),
            peak_resident: usage.ru_maxrss.try_into().unwrap_or(0),
            peak_mapped: None,
            major_faults: usage.ru_majflt.try_into().unwrap_or(0),
            traffic,
        }
    }

    /// Only their memory: what they have together, or the most that one ever had, if that is more.
    pub fn of_live(processes: &[i32]) -> Self {
        let read = |pid| fs::read(format!("/proc/{pid}/status")).ok();
        let statuses = Vec::from_iter(processes.iter().filter_map(read));
        let peak = |now, ever| {
            let all = |name| statuses.iter().filter_map(move |status| status_number(status, name));
            Some(all(ever).max()?.max(all(now).sum()))
        };
        let peak_resident = peak("VmRSS:", "VmHWM:").unwrap_or(0);
        Self { peak_resident, peak_mapped: peak("VmSize:", "VmPeak:"), ..Self::default() }
    }

    pub fn add(&mut self, other: Self) {
        self.user_cpu += other.user_cpu;
        self.system_cpu += other.system_cpu;
        self.peak_resident = self.peak_resident.max(other.peak_resident);
        self.peak_mapped = self.peak_mapped.max(other.peak_mapped);
        self.major_faults += other.major_faults;
        if let Some(more) = other.traffic {
            let own = self.traffic.get_or_insert_default();
            own.read = own.read.saturating_add(more.read);
            own.written = own.written.saturating_add(more.written);
        }
    }

    /// For a script, which is its step's one task.
    pub fn into_usage(self) -> Usage {
        let Self { user_cpu, system_cpu, .. } = self;
        let mut usage = Usage { user_cpu, system_cpu, ..Usage::default() };
        usage.note_end(0, self);
        usage
    }
}

impl Spread {
    /// Of equals, the lowest rank is kept.
    fn note(&mut self, rank: u32, amount: u64) {
        if self.tasks == 0 || (amount, self.max_rank) > (self.max, rank) {
            (self.max, self.max_rank) = (amount, rank);
        }
        if self.tasks == 0 || (amount, rank) < (self.min, self.min_rank) {
            (self.min, self.min_rank) = (amount, rank);
        }
        self.tasks += 1;
        self.total = self.total.saturating_add(amount);
    }
}

impl Usage {
    /// Counts a task in, but for the sums of processor time.
    pub(crate) fn note_end(&mut self, rank: u32, task: Tally) {
        self.note_peak(rank, task.peak_resident);
        let (spreads, bytes) =
            (self.tasks.get_or_insert_default(), |it: u64| it.saturating_mul(1024));
        for (spread, amount) in [
            (&mut spreads.cpu, Some(task.user_cpu + task.system_cpu)),
            (&mut spreads.resident, Some(bytes(task.peak_resident))),
            (&mut spreads.mapped, task.peak_mapped.map(bytes)),
            (&mut spreads.faults, Some(task.major_faults)),
            (&mut spreads.read, task.traffic.map(|traffic| traffic.read)),
            (&mut spreads.written, task.traffic.map(|traffic| traffic.written)),
        ] {
            if let Some(amount) = amount {
                spread.note(rank, amount);
            }
        }
    }
}
