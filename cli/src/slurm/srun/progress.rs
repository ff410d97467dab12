//! What `--verbose` tells of a step on its way, in Slurm's words.

use skerry_model::{IndexSet, Job};

use super::NAME;
use super::launch::Granted;
use crate::slurm::failure::Line;

pub fn tell_job(job: &Job) {
    let Some(run) = &job.run else { return };
    let alike = run.shares.chunk_by(|one, next| one.cpus == next.cpus);
    let counts =
        alike.filter_map(|alike| Some(format!("{}(x{})", alike.first()?.cpus, alike.len())));
    let (counts, nodes) = (Vec::from_iter(counts).join(","), run.nodes());
    let text = format!("jobid {}: nodes({}):`{nodes}', cpu counts: {counts}", job.id, nodes.len());
    Line::Named(text).print(NAME);
}

pub fn tell_launch(granted: &Granted) {
    for share in &granted.step.shares {
        let ranks: IndexSet = granted.world_ranks(share).collect();
        let (step, node, count) = (granted.step.id, &share.node, ranks.len());
        let ranks = if count == 1 { ranks.to_string() } else { format!("[{ranks}]") };
        let text = format!("launching StepId={step} on host {node}, {count} tasks: {ranks}");
        Line::Named(text).print(NAME);
    }
}
