//! `skerry health`: what is out of service and why, its history, and an administrator's word on it.

mod explain;
mod listing;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use skerry_model::limits::MAX_HEALTH_ENTRIES;
use skerry_model::{HealthUpdate, Hostlist, NodeView, Part, Text};

use crate::client::{CallError, Client};
pub(super) use listing::table;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    view: View,
}

#[derive(clap::Args)]
struct View {
    /// Only these nodes, such as n[1-4]
    nodes: Option<Hostlist>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List what was found, withheld and returned, oldest first
    History {
        #[command(flatten)]
        view: View,
        /// How many of the latest entries
        #[arg(long, value_name = "COUNT", default_value_t = 100)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_HEALTH_ENTRIES)))]
        limit: u32,
    },
    /// Take parts out of service until they are returned
    Withhold {
        /// Whose parts, such as n[1-4]
        nodes: Hostlist,
        /// gpu:N, nvlink:N, nic:NAME or node
        #[arg(required = true, value_delimiter = ',')]
        parts: Vec<Part>,
        /// Why, for the listings
        #[arg(long)]
        reason: OsString,
        /// Requeue the jobs on these GPUs, which otherwise finish
        #[arg(long)]
        requeue: bool,
    },
    /// Put parts back in service, and forget their failures
    Return {
        /// Whose parts, such as n[1-4]
        nodes: Hostlist,
        /// gpu:N, nvlink:N, nic:NAME or node [default: all that are out]
        #[arg(value_delimiter = ',')]
        parts: Vec<Part>,
    },
    /// Show what an agent would make of a saved kernel or Fabric Manager log
    Explain(explain::Options),
}

pub fn run(options: Options) -> Result<ExitCode> {
    let client = || Client::new().map_err(cause);
    let text = match options.command {
        None => listing::state(&nodes(&mut client()?, &options.view)?, options.view.json),
        Some(Command::History { view, limit }) => {
            let mut client = client()?;
            if view.nodes.is_some() {
                nodes(&mut client, &view)?;
            }
            let entries = client.health_history(&view.nodes.unwrap_or_default(), limit);
            listing::history(&entries.map_err(cause)?, view.json)
        }
        Some(Command::Withhold { nodes, parts, reason, requeue }) => {
            let reason = Some(Text::from(reason));
            return update(&mut client()?, &HealthUpdate { nodes, parts, reason, requeue });
        }
        Some(Command::Return { nodes, parts }) => {
            return update(
                &mut client()?,
                &HealthUpdate { nodes, parts, ..HealthUpdate::default() },
            );
        }
        Some(Command::Explain(options)) => explain::text(&options)?,
    };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        written => written.map(|()| ExitCode::SUCCESS).context("cannot write the answer"),
    }
}

fn update(client: &mut Client, update: &HealthUpdate) -> Result<ExitCode> {
    if update.nodes.is_empty() {
        bail!("no node is named");
    }
    client.update_health(update).map_err(cause).map(|()| ExitCode::SUCCESS)
}

/// Refuses a name that is no node's, which would otherwise pass for a healthy one.
fn nodes(client: &mut Client, view: &View) -> Result<Vec<NodeView>> {
    let mut nodes = client.cluster().map_err(cause)?.nodes;
    if let Some(named) = &view.nodes {
        let mut unseen = BTreeSet::from_iter(named.names());
        nodes.retain(|node| unseen.remove(&node.record.name));
        if let Some(unknown) = unseen.first() {
            bail!("the cluster has no node {unknown}");
        }
    }
    Ok(nodes)
}

/// Without Slurm's message, which no tool expects of this command.
pub(super) fn cause(error: CallError) -> anyhow::Error {
    match error {
        CallError::Refused(refusal) => anyhow!(refusal.cause),
        other => other.into(),
    }
}
