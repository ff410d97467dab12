//! What a job has used, as far as the controller has been told: its GPUs' readings as they come,
//! and its processes' figures as each step or the script ends.

use std::ops::ControlFlow;

use maud::{Markup, html};
use skerry_model::{
    GpuUse, JobView, Megabytes, ResourceUsage, Run, Step, StepId, StepNumber, Timestamp,
};
use skerry_proto::Wire;

use crate::store::StoreResult;
use crate::web::parts::{Tile, bar, card, pill, table};
use crate::web::{Visit, words};

const MOST_READ: usize = 1000;
const MOST_LISTED: usize = 50;

pub struct Usage<'a> {
    view: &'a JobView,
    run: &'a Run,
    now: Timestamp,
    /// The first ones, by number.
    finished: Vec<Step>,
}

impl<'a> Usage<'a> {
    pub fn read(visit: &Visit, view: &'a JobView, run: &'a Run) -> StoreResult<Self> {
        let (first, mut stored) =
            (StepId { attempt: view.job.attempt(), number: StepNumber(0) }, Vec::new());
        visit.history(&visit.services().view()).visit_steps(first, &mut |id, step| {
            stored.extend(run.step(id.number).is_none().then_some(step));
            if stored.len() < MOST_READ {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        Ok(Self { view, run, now: visit.now, finished: Wire::from_wire(stored)? })
    }

    pub fn tiles(&self) -> Markup {
        let (elapsed, limit) = (self.view.job.elapsed(self.now), self.view.time_limit.duration());
        let time = Tile {
            label: "Time",
            value: words::duration(elapsed),
            unit: limit.map(|it| format!("of {}", words::duration(it))).unwrap_or_default(),
            bar: limit.map(|limit| bar(&[("used", elapsed.as_secs())], limit.as_secs())),
            note: match limit.filter(|_| self.view.job.state.is_active()) {
                Some(limit) => format!("{} left", words::duration(limit.saturating_sub(elapsed))),
                None => format!("since {}", words::time(self.run.started)),
            },
        };
        html! { div.tiles {
            (time)
            @if self.run.totals().gpus > 0 { (self.gpus()) }
            @for tile in self.processes() { (tile) }
        } }
    }

    fn gpus(&self) -> Tile {
        let used =
            self.run.shares.iter().map(|it| it.gpu_use).fold(GpuUse::default(), GpuUse::plus);
        let busy = used.busy_percent();
        Tile {
            label: "GPUs busy",
            value: busy.map_or("–".into(), |percent| format!("{percent}%")),
            unit: busy.map(|_| "on average").unwrap_or_default().into(),
            bar: busy.map(|percent| bar(&[("good", percent)], 100)),
            note: match used.peak_memory {
                Some(peak) => format!("at most {} on one GPU", words::size(peak)),
                None if busy.is_none() => "its GPUs have given no readings".into(),
                None => String::new(),
            },
        }
    }

    fn processes(&self) -> [Tile; 2] {
        let (job, labels) = (&self.view.job, ["CPU time", "Peak memory"]);
        let script = job.ending.as_ref().and_then(|ending| ending.script_usage.as_ref());
        if script.is_none() && self.finished.is_empty() {
            let note = if job.state.is_finished() {
                "not reported"
            } else {
                "known as each step or the script ends"
            };
            return labels.map(|label| Tile {
                label,
                value: "–".into(),
                note: note.into(),
                ..Tile::default()
            });
        }
        let mut used = ResourceUsage::default();
        self.finished.iter().map(|step| &step.usage).chain(script).for_each(|part| used.add(part));
        let spent = used.user_cpu.saturating_add(used.system_cpu);
        let offered = job.elapsed(self.now).saturating_mul(self.run.totals().cpus);
        let share = self.run.shares.iter().find(|share| share.node == used.max_rss_node);
        let (peak, room) =
            (peak(&used), share.or(self.run.shares.first()).map(|share| share.memory));
        let is_whole = job.state.is_finished() && self.finished.len() < MOST_READ;
        [
            Tile {
                label: labels[0],
                value: words::duration(spent),
                unit: format!("of {}", words::duration(offered)),
                bar: Some(bar(&[("good", spent.as_millis() as u64)], offered.as_millis() as u64)),
                note: match is_whole {
                    true => format!(
                        "{} of what it held",
                        words::percent(spent.as_secs_f64(), offered.as_secs_f64())
                    ),
                    false => format!(
                        "from {}",
                        words::count(self.finished.len() as u64, "finished step")
                    ),
                },
            },
            Tile {
                label: labels[1],
                value: words::size(peak),
                unit: room.map(|room| format!("of {}", words::size(room))).unwrap_or_default(),
                bar: room.map(|room| bar(&[("good", peak.0)], room.0)),
                note: "in any one task".into(),
            },
        ]
    }

    /// Those that run come first.
    pub fn steps(&self) -> Markup {
        let (all, job) = (self.run.next_step.0, words::job_id(&self.view.job));
        let steps = self.run.steps.iter().map(|step| &**step).chain(&self.finished);
        let rows = html! { @for step in steps.take(MOST_LISTED) {
            @let usage = &step.usage;
            tr {
                td { (job) "." (step.id.number.to_string()) }
                td.name.wide { (words::name(step.name.as_bytes())) }
                td { (pill(&step.state.to_string())) }
                td.number { (words::number(step.tasks())) }
                td.number { (words::duration(step.ended.unwrap_or(self.now).since(step.started))) }
                @if step.state.is_finished() {
                    td.number { (words::duration(usage.user_cpu.saturating_add(usage.system_cpu))) }
                    td.number { (words::size(peak(usage))) }
                    td.number { (step.exit.to_string()) }
                } @else { td colspan="3" {} }
            }
        } };
        let headings =
            ["Step", "Name", "State", "#Tasks", "#Time", "#CPU time", "#Peak memory", "#Exit"];
        let list = html! {
            (table(&headings, rows))
            @if all as usize > MOST_LISTED { p.faint { code { "sacct -j " (job) } " lists all " (words::number(all)) "." } }
        };
        html! { @if all > 0 { (card("Steps", list)) } }
    }
}

fn peak(usage: &ResourceUsage) -> Megabytes {
    Megabytes(usage.max_rss.div_ceil(1024))
}
