//! Machines of the running cluster, with the jobs on them.

use anyhow::{Context, Result, anyhow, bail, ensure};
use skerry_model::{Hostlist, Job, JobFilter, JobRef, JobState, JobView};
use skerry_topology::picture::scene::{Holder, Scene};

use crate::client::{CallError, Client, NodeHardware};
use crate::slurm::display;

/// Of these nodes, or else of all the job's.
pub fn scenes(nodes: Option<&Hostlist>, job: Option<&JobRef>) -> Result<Vec<Scene>> {
    ensure!(!nodes.is_some_and(Hostlist::is_empty), "the list of nodes is empty");
    let mut client = Client::new()?;
    let records = job.map(|job| started(&mut client, job)).transpose()?.unwrap_or_default();
    let runs = records.iter().filter_map(|view| view.job.run.as_ref());
    let own: Hostlist = runs.flat_map(|run| &run.shares).map(|share| share.node.as_str()).collect();
    let own = own.sorted();
    let nodes = nodes.unwrap_or(&own);
    if let Some(job) = job
        && let Some(stray) = nodes.names().iter().find(|node| !own.names().contains(node))
    {
        bail!("job {job} has nothing on {stray}: its nodes are {own}");
    }
    let mut scenes = Vec::new();
    for node in nodes.names() {
        let NodeHardware { machine, wiring, usable_gpus, pretend } =
            client.machine(node).map_err(plainly)?;
        scenes.push(Scene { pretend, ..Scene::of_node(node, machine, wiring, usable_gpus) });
    }

    let states = vec![JobState::Running, JobState::Suspended, JobState::Completing];
    let filter = JobFilter { states, nodes: nodes.clone(), ..JobFilter::default() };
    let tenants = client.jobs(&filter, false).map_err(plainly)?;
    for (scene, node) in scenes.iter_mut().zip(nodes.names()) {
        let present = tenants.iter().filter_map(|view| holder(&view.job, node));
        scene.holders = present.filter(|holder| !holder.share.released).collect();
        scene.focus = records.iter().find_map(|view| holder(&view.job, node));
    }
    Ok(scenes)
}

/// The job's records that were given nodes: one, or an array's tasks, or components.
fn started(client: &mut Client, job: &JobRef) -> Result<Vec<JobView>> {
    let filter = JobFilter { jobs: vec![job.clone()], ..JobFilter::default() };
    let mut records = client.jobs(&filter, false).map_err(plainly)?;
    let state = records.first().with_context(|| format!("there is no job {job}"))?.job.state;
    records.retain(|view| view.job.run.is_some());
    ensure!(!records.is_empty(), "job {job} is {state} and has been given no nodes");
    Ok(records)
}

fn holder(job: &Job, node: &str) -> Option<Holder> {
    let run = job.run.as_ref()?;
    Some(Holder {
        job: display::job::id(job).to_string(),
        user: job.owner.user.clone(),
        share: run.shares.iter().find(|share| share.node == node)?.clone(),
        spans_nodes: run.shares.len() > 1 || job.component.is_some(),
    })
}

/// Without Slurm's wording, which only its own commands need.
fn plainly(error: CallError) -> anyhow::Error {
    match error {
        CallError::Refused(refusal) if !refusal.cause.is_empty() => anyhow!(refusal.cause),
        other => other.into(),
    }
}
