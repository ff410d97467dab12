//! How the tasks have ended: the lines that say so, and the command's exit status.

use std::collections::BTreeMap;
use std::ffi::CStr;

use skerry_model::{ExitStatus, IndexSet};
use skerry_supervisor::stream::TaskEnd;

use crate::slurm::failure::Line;

/// `task 3` or `tasks 0-2,5`.
fn name_tasks(ranks: &IndexSet) -> String {
    format!("task{} {ranks}", if ranks.len() == 1 { "" } else { "s" })
}

/// What a shell would report.
pub fn shell_status(exit: ExitStatus) -> u8 {
    match exit {
        ExitStatus::OUT_OF_MEMORY => 1,
        ExitStatus { code, signal: 0 } => code,
        ExitStatus { signal, .. } => signal | 0x80,
    }
}

/// The worse of two ends. As in Slurm, any signal outranks every code.
pub fn worse(one: ExitStatus, other: ExitStatus) -> ExitStatus {
    std::cmp::max_by_key(one, other, |exit| (exit.signal, exit.code))
}

fn describe(exit: ExitStatus, dumped_core: bool) -> String {
    if exit.signal == 0 {
        return format!("Exited with exit code {}", exit.code);
    }
    if exit == ExitStatus::OUT_OF_MEMORY {
        return "Out Of Memory".into();
    }
    // SAFETY: strsignal always gives a terminated string, which is copied before any other call.
    let name = unsafe { CStr::from_ptr(libc::strsignal(exit.signal.into())) }.to_string_lossy();
    format!("{name}{}", if dumped_core { " (core dumped)" } else { "" })
}

#[derive(Default)]
pub struct Tally {
    succeeded: IndexSet,
    failed: IndexSet,
    worst: ExitStatus,
    /// By node, so that tasks that fail alike share a line.
    untold: BTreeMap<String, BTreeMap<(ExitStatus, bool), IndexSet>>,
    /// A failure like the one told last goes untold.
    is_terse: bool,
    last_told: Option<ExitStatus>,
}

impl Tally {
    pub fn terse() -> Self {
        Self { is_terse: true, ..Self::default() }
    }

    pub fn add(&mut self, node: &str, end: TaskEnd) -> ExitStatus {
        let byte = |number: u32| u8::try_from(number).unwrap_or(u8::MAX);
        let exit = ExitStatus { code: byte(end.code), signal: byte(end.signal) };
        self.worst = worse(self.worst, exit);
        if exit.is_success() {
            self.succeeded.insert(end.rank);
        } else {
            self.failed.insert(end.rank);
            let untold = self.untold.entry(node.into()).or_default();
            untold.entry((exit, end.dumped_core)).or_default().insert(end.rank);
        }
        exit
    }

    pub fn worst(&self) -> ExitStatus {
        self.worst
    }

    /// The lines for the failures not yet told, on one node or on all.
    pub fn tell(&mut self, node: Option<&str>) -> Vec<Line> {
        let told = match node {
            Some(node) => BTreeMap::from_iter(self.untold.remove_entry(node)),
            None => std::mem::take(&mut self.untold),
        };
        let mut lines = Vec::new();
        for (node, failures) in told {
            let mut failures = Vec::from_iter(failures);
            failures.sort_by_key(|(_, ranks)| ranks.first());
            failures.retain(|((exit, _), _)| {
                self.last_told.replace(*exit) != Some(*exit) || !self.is_terse
            });
            lines.extend(failures.iter().map(|((exit, dumped_core), ranks)| {
                let (tasks, end) = (name_tasks(ranks), describe(*exit, *dumped_core));
                Line::error(format!("{node}: {tasks}: {end}"))
            }));
        }
        lines
    }

    /// A line for each state that some of a step's `ranks` are in.
    pub fn states(&self, step: impl std::fmt::Display, ranks: &IndexSet) -> Vec<String> {
        let states = [
            (ranks.difference(&self.succeeded).difference(&self.failed), "running"),
            (ranks.intersection(&self.failed), "exited abnormally"),
            (ranks.intersection(&self.succeeded), "exited"),
        ];
        let line = |(ranks, state): &(IndexSet, &str)| {
            format!("StepId={step} {}: {state}", name_tasks(ranks))
        };
        states.iter().filter(|(ranks, _)| !ranks.is_empty()).map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_failures_share_a_line_and_a_signal_outranks_codes() {
        let mut tally = Tally::default();
        for (node, rank, code, signal) in
            [("a", 2, 200, 0), ("a", 0, 0, 0), ("a", 1, 200, 0), ("b", 3, 0, 9), ("b", 4, 3, 0)]
        {
            tally.add(node, TaskEnd { rank, code, signal, dumped_core: false });
        }
        assert_eq!(tally.tell(Some("a")), [Line::error("a: tasks 1-2: Exited with exit code 200")]);
        let rest = ["b: task 3: Killed", "b: task 4: Exited with exit code 3"];
        assert_eq!(tally.tell(None), rest.map(Line::error));
        assert_eq!(tally.tell(None), []);
        assert_eq!(shell_status(tally.worst()), 137);
        let states = ["task 5: running", "tasks 1-4: exited abnormally", "task 0: exited"];
        assert_eq!(
            tally.states("7.0", &IndexSet::first_n(6)),
            states.map(|state| format!("StepId=7.0 {state}"))
        );
    }
}
