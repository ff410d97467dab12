//! `sbcast`: copies a file to each of a job's nodes.

mod options;
mod transfer;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;

use skerry_model::{Hostlist, JobRef, RefusalCode};
use skerry_proto::v1::Access;

use super::failure::{Failure, Line, Outcome};
use super::getopt;
use super::manual::Manual;
use crate::client::{CallError, Client, Link};
use options::{Asked, Request};
pub use transfer::{Transfer, send};

const NAME: &str = "sbcast";
const USAGE: &str = "\
Usage: sbcast [OPTION...] SOURCE DESTINATION

Copies SOURCE to DESTINATION on each node of a running job. The nodes pass it on to each other.
";
/// Slurm's status when nothing could be sent at all.
const UNSENT_STATUS: u8 = 255;

pub fn manual() -> Manual {
    Manual::new(USAGE, options::OPTIONS).reading(options::VARIABLES.map(|(name, _)| name))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    match options::read(arguments, |name| std::env::var_os(name))? {
        Asked::Help => {
            writeln!(out, "{USAGE}")?;
            getopt::write_help(out, options::OPTIONS)?;
        }
        Asked::Version => writeln!(out, "{}", crate::VERSION_LINE)?,
        Asked::Copy(request) => {
            let client = Client::new().map_err(Failure::error)?;
            client.block_on(copy(&client.link(), &request))?;
        }
    }
    Ok(0)
}

async fn copy(link: &Link, request: &Request) -> Outcome<()> {
    let mut components = reach(link, request).await.map_err(|error| {
        let step = request.step.map(|step| format!(".{step}")).unwrap_or_default();
        let job = &request.job;
        let line = |why: &str| Line::error(format!("Slurm job {job}{step} lookup error: {why}"));
        Failure::of_call(&error.blaming_user_id(), line).with_status(UNSENT_STATUS)
    })?;
    // Components may share a node, which gets the file once.
    let mut chosen = BTreeSet::new();
    let is_wanted = |node: &str| request.nodes.as_ref().is_none_or(|nodes| nodes.contains(node));
    for access in &mut components {
        access.nodes.retain(|it| is_wanted(&it.node) && chosen.insert(it.node.clone()));
    }
    let mut named = request.nodes.iter().flat_map(Hostlist::names);
    if let Some(stranger) = named.find(|name| !chosen.contains(*name)) {
        let text = format!("{stranger} is not among the nodes of job {}", request.job);
        return Err(Failure::error(text).with_status(UNSENT_STATUS));
    }
    if request.verbose {
        let Transfer { source, destination, .. } = &request.transfer;
        let (source, destination) = (source.display(), destination.display());
        let nodes = Hostlist::from_iter(chosen.iter().map(String::as_str)).sorted();
        Line::Named(format!("copying {source} to {destination} on {nodes}")).print(NAME);
    }
    for access in &components {
        send(access, &request.transfer).await?;
    }
    Ok(())
}

/// The way to the nodes of the step, or of each of the job's components.
async fn reach(link: &Link, request: &Request) -> Result<Vec<Access>, CallError> {
    let (job, mut access) = link.reach_job(&request.job, None).await?;
    if let Some(number) = request.step {
        let step = job.run.as_ref().and_then(|run| run.step(number)).ok_or_else(|| {
            CallError::Refused(RefusalCode::InvalidJobId.because("no such step is running"))
        })?;
        access.nodes.retain(|address| step.shares.iter().any(|share| share.node == address.node));
        return Ok(vec![access]);
    }
    let whole = job.component.filter(|it| it.offset == 0 && request.job.offset.is_none());
    let mut components = vec![access];
    for offset in 1..whole.map_or(0, |leader| leader.count) {
        let component = JobRef { offset: Some(offset), ..job.id.into() };
        components.push(link.reach_job(&component, None).await?.1);
    }
    Ok(components)
}
