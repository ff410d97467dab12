//! The lines of sacct's table, and the spelling of what several of its fields share.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use skerry_model::{ExitStatus, Job, JobKind, JobState, Resource, ResourceUsage, Text, Tres};

use super::fields::Content;
use super::run::{Fate, Run, RunStep, Span};
use super::site::Site;
use super::usage::{Figure, Measure, Reading, reading};
use crate::slurm::display::task_list::TaskListRoom;
use crate::slurm::display::time::{clock, timestamp_or};
use crate::slurm::display::{job as show, or};
use crate::slurm::fields::{Table, Units};

pub struct Report<'a> {
    pub table: Table<Content>,
    pub units: Units,
    pub expands_patterns: bool,
    pub task_list_room: TaskListRoom,
    pub site: &'a Site,
}

/// The line of a job, or of one of its steps.
pub struct Row<'a> {
    pub report: &'a Report<'a>,
    pub run: &'a Run,
    pub job: &'a Job,
    pub step: Option<&'a RunStep>,
}

impl Report<'_> {
    pub fn lines_of(&self, run: &Run) -> io::Result<Vec<u8>> {
        let mut lines = Vec::new();
        for step in run.has_own_line.then_some(None).into_iter().chain(run.steps.iter().map(Some)) {
            let row = Row { report: self, run, job: &run.view.job, step };
            self.table.write_row(&mut lines, |content| row.cell(content))?;
        }
        Ok(lines)
    }
}

/// `7.0`, `7.batch` or, without a step, just `7`.
pub fn with_suffix(job: impl Display, step: Option<&RunStep>) -> String {
    match step {
        Some(step) => format!("{job}.{}", or(step.number, "batch")),
        None => job.to_string(),
    }
}

/// Processor time: `00:01.250`, and without the fraction from an hour on.
pub fn cpu_time(time: Duration) -> String {
    match time.as_secs() {
        seconds if seconds >= 3600 || time.is_zero() => clock(time).to_string(),
        seconds => format!("{:02}:{:02}.{:03}", seconds / 60, seconds % 60, time.subsec_millis()),
    }
}

/// The paths of standard input, output and error, of which the last is there only if it was given.
pub fn streams(job: &Job, expanded: bool) -> [Text; 3] {
    let process = &job.spec.process;
    let [input, output, error] = match job.spec.kind {
        JobKind::Batch if expanded => job.stream_paths(),
        JobKind::Batch => process.stream_patterns(job.array.is_some()),
        _ => Default::default(),
    };
    [input, output, if process.stderr.is_empty() { Text::default() } else { error }]
}

pub fn node_list(job: &Job) -> String {
    or(job.run.as_ref().map(|run| run.nodes()), "None assigned").to_string()
}

impl Row<'_> {
    fn cell(&self, content: &Content) -> String {
        match (content, self.step) {
            (Content::Any(text), _) | (Content::OfJob(text), None) => text(self),
            (Content::OfStep(text), Some(step)) => text(self, step),
            _ => String::new(),
        }
    }

    /// What a user wrote, which must not pass for the delimiter.
    pub fn text(&self, text: &Text) -> String {
        self.report.table.without_delimiter(text.to_string())
    }

    pub fn id(&self) -> String {
        match self.job.array.as_deref().filter(|array| array.task().is_none()) {
            Some(it) => format!("{}_[{}]", it.array_id, self.report.task_list_room.abridge(it)),
            None => with_suffix(show::id(self.job), self.step),
        }
    }

    /// Tells this run from every other, as the index of Slurm's database does.
    pub fn index(&self) -> u64 {
        u64::from(self.job.restarts) << 32 | u64::from(self.job.id.0)
    }

    /// The index as Slurm spells a unique id: `s`, and 13 digits of Crockford's base 32.
    pub fn unique_id(&self) -> String {
        const DIGITS: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
        let digit = |place: u32| char::from(DIGITS[(self.index() >> (5 * place) & 31) as usize]);
        ['s'].into_iter().chain((0..13).rev().map(digit)).collect()
    }

    /// No frequency is ever set, which Slurm spells differently for the script.
    pub fn frequency(&self) -> String {
        if self.step.is_some_and(|step| step.number.is_none()) { "0" } else { "Unknown" }.into()
    }

    pub fn span(&self) -> Span {
        self.step.map_or(self.run.span, |step| step.span)
    }

    fn fate(&self) -> Fate {
        self.step.map_or(self.run.fate, |step| step.fate)
    }

    pub fn state(&self) -> String {
        match self.fate() {
            Fate { state: JobState::Cancelled, cancelled_by: Some(user), .. } => {
                format!("CANCELLED by {user}")
            }
            Fate { state, .. } => state.to_string(),
        }
    }

    /// Slurm takes the 128 off a shell's code for a signal.
    pub fn exit(&self) -> String {
        let exit = self.fate().exit;
        ExitStatus { code: exit.code % 128, ..exit }.to_string()
    }

    pub fn start(&self) -> String {
        let Span { start, end, .. } = self.span();
        timestamp_or(start, if end.is_some() { "None" } else { "Unknown" }).to_string()
    }

    pub fn allocated(&self) -> &Tres {
        self.step.map_or(&self.run.allocated, |step| &step.allocated)
    }

    pub fn cpus(&self) -> u64 {
        self.allocated().amount(&Resource::Cpu)
    }

    /// What a step was given stands for what it asked.
    pub fn requested(&self, resource: &Resource, of_job: u32) -> String {
        self.step.map_or(of_job.into(), |step| step.allocated.amount(resource)).to_string()
    }

    pub fn cpu_seconds_held(&self) -> u64 {
        self.span().elapsed().as_secs().saturating_mul(self.cpus())
    }

    pub fn cpu_seconds_waited(&self) -> u64 {
        self.run.time_waited().as_secs().saturating_mul(self.run.view.requested.cpus.into())
    }

    pub fn usage(&self) -> ResourceUsage {
        self.step.map_or_else(|| self.run.usage(), |step| step.usage.clone().unwrap_or_default())
    }

    /// `billing=4,cpu=4,gres/gpu=2,mem=4G,node=1`.
    pub fn tres(&self, tres: &Tres) -> String {
        let pair = |(resource, amount): (&Resource, u64)| match resource {
            Resource::Memory => format!("{resource}={}", self.report.units.megabytes(amount)),
            _ => format!("{resource}={amount}"),
        };
        let mut pairs = Vec::from_iter(self.report.site.tracked_of(tres).map(pair));
        pairs.sort();
        pairs.join(",")
    }

    pub fn stream(&self, which: usize) -> String {
        self.text(&streams(self.job, self.report.expands_patterns)[which])
    }

    pub fn used(&self, step: &RunStep, measure: Measure, figure: Figure, told: Told) -> String {
        let reading = reading(self.run, step, measure, figure);
        reading.and_then(|reading| told(&reading, self.report.units)).unwrap_or_default()
    }

    /// Those of the measures that are known, each under its name.
    pub fn all_used(
        &self,
        step: &RunStep,
        measures: &[Measure],
        figure: Figure,
        told: Told,
    ) -> String {
        let pairs = measures.iter().filter_map(|&measure| {
            let text = self.used(step, measure, figure, told);
            (!text.is_empty()).then(|| format!("{}={text}", measure.name()))
        });
        Vec::from_iter(pairs).join(",")
    }
}

/// What a field tells of a reading.
type Told = fn(&Reading<'_>, Units) -> Option<String>;

pub fn amount(reading: &Reading<'_>, units: Units) -> Option<String> {
    Some(reading.spell(units))
}

/// Slurm gives the fields of the disk in megabytes, whatever the units.
pub fn megabytes(reading: &Reading<'_>, _: Units) -> Option<String> {
    Some(match reading.amount {
        0 => "0".into(),
        bytes => format!("{:.2}M", bytes as f64 / f64::from(1 << 20)),
    })
}

pub fn node(reading: &Reading<'_>, _: Units) -> Option<String> {
    reading.task.map(|(node, _)| node.into())
}

pub fn rank(reading: &Reading<'_>, _: Units) -> Option<String> {
    reading.task.map(|(_, rank)| rank.to_string())
}
