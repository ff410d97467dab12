//! A step's tasks, as their parent knows them: starting them, their ends and what they use.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use super::wiring::{Problem, Terminal, Wiring};
use crate::child::task::{Program, Task};
use crate::child::{Exit, cannot};
use crate::mpi::Server;
use crate::protocol::{TaskReading, Usage};
use crate::stream::{TaskEnd, TaskPlacement, WindowSize};
use crate::tally::Tally;
use crate::{tree, usage};

#[derive(Default)]
pub struct Tasks {
    /// Each one's rank and the memory that it was seen to use, by its process.
    running: BTreeMap<i32, (u32, Tally)>,
    /// The ends that wait for their tasks' epilogs, by the process of each.
    epilogs: BTreeMap<i32, TaskEnd>,
    terminals: Vec<Terminal>,
    /// The highest code and signal so far.
    pub highest: (u32, u32),
    /// The sums of processor time are not filled in.
    peak: Usage,
}

/// A task's process, and then those below it.
fn family(pid: i32) -> Vec<i32> {
    [vec![pid], tree::below(pid, &[])].concat()
}

impl Tasks {
    /// If it fails, the tasks before the failure are running.
    pub fn start(
        &mut self,
        program: &Program<'_>,
        placements: &[TaskPlacement],
        mut wiring: Wiring<'_>,
        mpi: &mut Server,
    ) -> Result<(), Problem> {
        let unplaced = TaskPlacement::default();
        for (index, launch) in program.launch.tasks.iter().enumerate() {
            let (streams, terminal) = wiring.connect(launch)?;
            let task = Task {
                launch,
                placement: placements.get(index).unwrap_or(&unplaced),
                mpi: mpi.prepare_task(launch.rank)?,
                streams: streams.each_ref().map(AsFd::as_fd),
            };
            let failed = |error| cannot("start task", launch.rank.to_string().as_bytes(), error);
            let pid = task.start(program).map_err(failed)?;
            self.running.insert(pid, (launch.rank, Tally::default()));
            self.terminals.extend(terminal);
        }
        Ok(())
    }

    /// A task runs until its epilog has ended.
    pub fn are_running(&self) -> bool {
        !self.running.is_empty() || !self.epilogs.is_empty()
    }

    pub fn epilogs(&self) -> impl Iterator<Item = i32> {
        self.epilogs.keys().copied()
    }

    /// Gives a task's end once its epilog has ended too.
    pub fn on_exit_with_epilog(
        &mut self,
        (pid, exit): (i32, Exit),
        program: &Program<'_>,
        placements: &[TaskPlacement],
    ) -> Option<TaskEnd> {
        let Some(end) = self.on_exit(pid, exit) else { return self.epilogs.remove(&pid) };
        let mut placed = program.launch.tasks.iter().zip(placements);
        let find = || placed.find(|(task, _)| task.rank == end.rank);
        let placement = program.hooks.has_epilog().then(find).flatten();
        let epilog = placement.and_then(|(_, placement)| program.start_epilog(placement, pid));
        self.epilogs.extend(epilog.map(|epilog| (epilog, end)));
        epilog.is_none().then_some(end)
    }

    /// None for a process that is no task.
    fn on_exit(&mut self, pid: i32, exit: Exit) -> Option<TaskEnd> {
        let (rank, mut tally) = self.running.remove(&pid)?;
        let Exit { code, signal, dumped_core, usage } = exit;
        self.highest = self.highest.max((code, signal));
        tally.add(usage);
        self.peak.note_end(rank, tally);
        Some(TaskEnd { rank, code, signal, dumped_core })
    }

    pub fn resize(&self, size: WindowSize) {
        self.terminals.iter().for_each(|terminal| terminal.resize(size));
    }

    /// The kernel keeps each process's own peak. Only a look finds that of a task with its children.
    pub fn sample_memory(&mut self) {
        for (&pid, (rank, tally)) in &mut self.running {
            tally.add(Tally::of_live(&family(pid)));
            self.peak.note_peak(*rank, tally.peak_resident);
        }
    }

    pub fn readings(&self) -> Vec<TaskReading> {
        self.running.iter().map(|(&pid, &(rank, _))| usage::reading(rank, &family(pid))).collect()
    }

    /// Without the processor time of what still runs.
    pub fn usage(&self) -> Usage {
        self.peak.with_ended_children()
    }
}
