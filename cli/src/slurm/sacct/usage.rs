//! What a step has used, under the names of Slurm's trackable resources.

use std::time::Duration;

use skerry_model::{ResourceUsage, Spread, TaskUsage};

use super::run::{Run, RunStep};
use crate::slurm::display::time::clock;
use crate::slurm::fields::Units;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// In milliseconds.
    Cpu,
    /// In bytes.
    GpuMemory,
    /// In percent.
    GpuBusy,
    /// In bytes, as are the rest but for the faults.
    Memory,
    Mapped,
    Faults,
    Read,
    Written,
}

/// What Slurm counts as taken in by a step, and as put out, each in the order of their names.
pub const TAKEN_IN: &[Measure] = {
    use Measure::*;
    &[Cpu, Read, GpuMemory, GpuBusy, Memory, Faults, Mapped]
};
pub const PUT_OUT: &[Measure] = &[Measure::Written];

/// Over a step's tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Average,
    Max,
    Min,
    Total,
}

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub measure: Measure,
    pub amount: u64,
    /// The node and rank of the task that it is of, if it is of one.
    pub task: Option<(&'a str, u32)>,
}

impl Measure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::GpuMemory => "gres/gpumem",
            Self::GpuBusy => "gres/gpuutil",
            Self::Memory => "mem",
            Self::Mapped => "vmem",
            Self::Faults => "pages",
            Self::Read | Self::Written => "fs/disk",
        }
    }

    fn among(self, tasks: &TaskUsage) -> Option<Spread> {
        let spread = match self {
            Self::Cpu => tasks.cpu,
            Self::Memory => tasks.resident,
            Self::Mapped => tasks.mapped,
            Self::Faults => tasks.faults,
            Self::Read => tasks.read,
            Self::Written => tasks.written,
            Self::GpuMemory | Self::GpuBusy => return None,
        };
        (spread.tasks > 0).then_some(spread)
    }
}

impl Reading<'_> {
    pub fn spell(&self, units: Units) -> String {
        match self.measure {
            Measure::Cpu => clock(Duration::from_millis(self.amount)).to_string(),
            Measure::GpuBusy | Measure::Faults => self.amount.to_string(),
            _ => units.bytes(self.amount),
        }
    }
}

fn of_tasks(tasks: &TaskUsage, measure: Measure, figure: Figure) -> Option<Reading<'_>> {
    let spread = measure.among(tasks)?;
    // An average of memory is in whole kilobytes, as its parts are.
    let grain = if matches!(measure, Measure::Memory | Measure::Mapped) { 1024 } else { 1 };
    let (amount, rank) = match figure {
        Figure::Average => (spread.total / u64::from(spread.tasks) / grain * grain, None),
        Figure::Total => (spread.total, None),
        Figure::Max => (spread.max, Some(spread.max_rank)),
        Figure::Min => (spread.min, Some(spread.min_rank)),
    };
    let task = rank.and_then(|rank| Some((tasks.node_of(rank)?, rank)));
    Some(Reading { measure, amount, task })
}

/// From the step's sum of time and highest peak of memory, which is all that older records have.
fn of_whole(
    usage: &ResourceUsage,
    tasks: u32,
    measure: Measure,
    figure: Figure,
) -> Option<Reading<'_>> {
    let time = usage.user_cpu.saturating_add(usage.system_cpu).as_millis();
    let amount = match (measure, figure) {
        (Measure::Cpu, Figure::Average) => time.checked_div(tasks.into())?,
        (Measure::Cpu, _) if tasks == 1 || figure == Figure::Total => time,
        (Measure::Memory, _) if tasks == 1 || figure == Figure::Max => {
            u128::from(usage.max_rss) << 10
        }
        _ => return None,
    };
    let is_of_one = matches!(figure, Figure::Max | Figure::Min);
    let task = is_of_one.then_some((usage.max_rss_node.as_str(), usage.max_rss_rank));
    Some(Reading { measure, amount: amount.try_into().ok()?, task })
}

/// None if it is not known. The job's GPUs are told of on its first step.
pub fn reading<'a>(
    run: &Run,
    step: &'a RunStep,
    measure: Measure,
    figure: Figure,
) -> Option<Reading<'a>> {
    let is_first = run.steps.first().is_some_and(|first| first.number == step.number);
    let of_gpus = match (measure, figure) {
        (Measure::GpuMemory, Figure::Max) if is_first => {
            run.gpu_use().peak_memory.map(|peak| peak.0.saturating_mul(1 << 20))
        }
        (Measure::GpuBusy, Figure::Average) if is_first => run.gpu_use().busy_percent(),
        _ => {
            // The whole goes first, since it also has what tasks left behind them.
            let usage = step.usage.as_ref()?;
            return of_whole(usage, step.tasks, measure, figure)
                .or_else(|| of_tasks(usage.tasks.as_ref()?, measure, figure));
        }
    };
    Some(Reading { measure, amount: of_gpus?, task: None })
}
