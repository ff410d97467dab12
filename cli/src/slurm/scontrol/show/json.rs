//! `scontrol --json`. As in Slurm, what is not found gives an empty list and no error.

use skerry_model::{ClusterView, JobView, LicenseView, NodeView, Partition};

use super::cluster::load;
use super::jobs::is_unknown_job;
use crate::client::{CallError, Needs};
use crate::slurm::display::step::LiveStep;
use crate::slurm::display::time;
use crate::slurm::failure::Outcome;
use crate::slurm::json::{self, Subject, object};
use crate::slurm::scontrol::session::Session;

pub fn jobs(session: &mut Session, listed: Result<Vec<JobView>, CallError>) -> Outcome<()> {
    let views = match listed {
        Err(error) if is_unknown_job(&error) => Vec::new(),
        listed => listed.map_err(|error| session.failed("slurm_load_jobs", &error))?,
    };
    let cluster = load(session, "slurm_load_jobs", Needs::Neither)?;
    let jobs = json::Jobs::new(&cluster);
    let objects = views.iter().map(|view| jobs.job(view));
    Ok(session.write_document(Subject::Jobs, &cluster.name, objects)?)
}

pub fn steps(session: &mut Session, steps: &[LiveStep]) -> Outcome<()> {
    let cluster = load(session, "slurm_get_job_steps", Needs::Neither)?.name;
    let objects = steps.iter().map(|step| json::step(step, &cluster, time::now()));
    Ok(session.write_document(Subject::Steps, &cluster, objects)?)
}

pub fn nodes<'a>(
    session: &mut Session,
    cluster: &ClusterView,
    nodes: impl Iterator<Item = &'a NodeView>,
) -> Outcome<()> {
    Ok(session.write_document(Subject::Nodes, &cluster.name, nodes.map(json::node))?)
}

pub fn partitions(
    session: &mut Session,
    cluster: &ClusterView,
    found: &[&Partition],
) -> Outcome<()> {
    let objects = found.iter().map(|partition| json::partition(cluster, partition));
    Ok(session.write_document(Subject::Partitions, &cluster.name, objects)?)
}

pub fn licenses<'a>(
    session: &mut Session,
    cluster: &ClusterView,
    licenses: impl Iterator<Item = &'a LicenseView>,
) -> Outcome<()> {
    let objects = licenses.map(|license| {
        object! {
            "LicenseName": license.name.as_str(),
            "Total": license.total,
            "Used": license.used,
            "Free": license.total.saturating_sub(license.used),
            "Remote": false,
            "Reserved": 0,
            "LastConsumed": 0,
            "LastDeficit": 0,
            "LastUpdate": 0,
        }
    });
    Ok(session.write_document(Subject::Licenses, &cluster.name, objects)?)
}

pub fn reservations(
    session: &mut Session,
    cluster: &ClusterView,
    found: &[&skerry_model::Reservation],
) -> Outcome<()> {
    let objects = found.iter().map(|reservation| json::reservation(cluster, reservation));
    Ok(session.write_document(Subject::Reservations, &cluster.name, objects)?)
}
