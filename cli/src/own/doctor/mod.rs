//! `skerry doctor`: what slows a cluster without making anything fail.

mod node;
mod peers;
mod report;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use skerry_model::{Contact, Hostlist, NodeView, Text, Unconfined};
use skerry_proto::v1::{ControllerState, ControllerStatus};
use skerry_topology::Machine;

use self::report::Report;
use crate::client::Client;

/// As with `diff`: 1 tells of what was found, and 2 that it could not look.
const PROBLEMS_FOUND: u8 = 1;
const CANNOT_EXAMINE: u8 = 2;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if all is well, 1 if it found problems, and 2 if it could not look."
)]
pub struct Options {
    /// Examine only these nodes, and compare them only with each other [default: all]
    nodes: Option<Hostlist>,
    /// Leave out these checks
    #[arg(long, value_name = "CHECK,...", value_delimiter = ',')]
    skip: Vec<Check>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Check {
    /// A GPU driver unlike the node's peers'
    Driver,
    /// A number of GPUs, or their memory, unlike the peers'
    Gpus,
    /// Links or NUMA nodes unlike the peers'
    Wiring,
    /// Compute NICs unlike the peers'
    Nics,
    /// A PCIe link with fewer lanes than both its ends have
    PcieWidth,
    /// A NIC faster than its PCIe slot
    NicSlot,
    /// RoCE without priority flow control
    FlowControl,
    /// A clock that disagrees with the controller's
    Clock,
    /// Jobs that are not confined as configured
    Confinement,
    /// A standby controller that could not take over
    Standby,
}

/// A connected node.
struct Patient {
    name: String,
    machine: Machine,
    /// By how many milliseconds its clock is ahead of the controller's.
    clock_ahead: Option<i64>,
    unconfined: Option<Unconfined>,
}

/// What is wrong with one node.
struct Symptom<'a> {
    check: Check,
    node: &'a str,
    words: String,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let report = match examine(options) {
        Ok(report) => report,
        Err(error) => {
            eprintln!("skerry: {}", Text::from(format!("{error:#}")));
            return Ok(CANNOT_EXAMINE.into());
        }
    };
    let text = if options.json { serde_json::to_string(&report)? } else { report.to_string() };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ if report.problems.is_empty() => Ok(ExitCode::SUCCESS),
        _ => Ok(PROBLEMS_FOUND.into()),
    }
}

fn examine(options: &Options) -> Result<Report> {
    let mut client = Client::new()?;
    let nodes = chosen(client.cluster()?.nodes, options.nodes.as_ref())?;
    let (connected, absent): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|node| node.contact == Contact::Connected);
    ensure!(!connected.is_empty(), "no node can be examined, since no agent is connected");
    let mut patients = Vec::new();
    for node in &connected {
        let (name, clock_ahead) = (node.record.name.clone(), node.load.map(|it| it.clock_ahead()));
        let unconfined = node.load.and_then(|it| it.unconfined);
        patients.push(Patient {
            machine: client.machine(&name)?.machine,
            name,
            clock_ahead,
            unconfined,
        });
    }

    let controllers = client.ping()?.controllers;
    let standbys = if options.nodes.is_none() { &controllers[..] } else { &[] };
    let mut report = diagnose(&patients, standbys, &options.skip);
    report.note(names(&absent), "not examined, since no agent is connected");
    let pretend = Vec::from_iter(connected.into_iter().filter(|node| node.pretend));
    report.note(names(&pretend), "the hardware is pretend, so only its description was examined");
    Ok(report)
}

fn unready(controller: &ControllerStatus) -> Option<Symptom<'_>> {
    let words = match controller.state() {
        ControllerState::Down => "it is down",
        ControllerState::Behind => "it is not ready to lead",
        _ if controller.has_other_settings => "its slurm.conf is not the leader's",
        _ => return None,
    };
    Some(Symptom { check: Check::Standby, node: &controller.host, words: words.into() })
}

fn diagnose(patients: &[Patient], controllers: &[ControllerStatus], skipped: &[Check]) -> Report {
    let all = peers::compare(patients).into_iter().chain(patients.iter().flat_map(node::symptoms));
    let all = all.chain(controllers.iter().filter_map(unready));
    let mut report = Report::new(patients.len(), all.filter(|it| !skipped.contains(&it.check)));
    if !skipped.contains(&Check::FlowControl) {
        let silent = patients.iter().filter(|it| node::hides_flow_control(&it.machine));
        let note = "priority flow control cannot be read on some RoCE ports";
        report.note(silent.map(|it| &*it.name).collect(), note);
    }
    report
}

fn chosen(nodes: Vec<NodeView>, wanted: Option<&Hostlist>) -> Result<Vec<NodeView>> {
    let Some(wanted) = wanted else { return Ok(nodes) };
    let known = BTreeMap::from_iter(nodes.iter().map(|node| (&*node.record.name, node)));
    let mut chosen = BTreeMap::new();
    for name in wanted.names() {
        let Some((&name, &node)) = known.get_key_value(name.as_str()) else {
            bail!("the cluster has no node {name}");
        };
        chosen.insert(name, node.clone());
    }
    Ok(chosen.into_values().collect())
}

fn names(nodes: &[&NodeView]) -> Hostlist {
    nodes.iter().map(|node| &*node.record.name).collect()
}
