//! `skerry topo show`: a machine, drawn.

mod json;
mod live;
mod text;

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use skerry_model::{Hostlist, JobRef};
use skerry_topology::Machine;
use skerry_topology::picture::{scene::Scene, svg};

#[derive(clap::Args)]
pub struct Options {
    /// Nodes of the cluster, such as n1 or n[1-4] [default: this machine, with no need for a cluster]
    #[arg(value_name = "NODE")]
    nodes: Option<Hostlist>,
    /// `nvidia-smi topo -m` output, NCCL's XML, a folder that holds sys/, or a built-in machine
    #[arg(long, value_name = "FILE|NAME", conflicts_with_all = ["nodes", "job"])]
    from: Option<String>,
    /// Mark what this job was given, on all its nodes or on those named
    #[arg(long, value_name = "ID")]
    job: Option<JobRef>,
    /// Print a picture
    #[arg(long, conflicts_with = "json")]
    svg: bool,
    /// Print JSON, one line for each machine
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let scenes = match &options.from {
        Some(source) => vec![Scene::new(source, load(source)?)],
        None if options.nodes.is_none() && options.job.is_none() => {
            vec![Scene::new("this machine", skerry_agent::describe_host()?)]
        }
        None => live::scenes(options.nodes.as_ref(), options.job.as_ref())?,
    };
    let drawn: String = if options.svg {
        svg::draw(&scenes)
    } else if options.json {
        scenes.iter().map(|scene| format!("{}\n", json::describe(scene))).collect()
    } else {
        let in_colour = wants_colour();
        scenes.iter().map(|scene| text::draw(scene, in_colour)).collect::<Vec<_>>().join("\n")
    };
    match std::io::stdout().write_all(drawn.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the answer")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn load(source: &str) -> Result<Machine> {
    match skerry_topology::builtin(source) {
        None if Path::new(source).is_dir() => skerry_agent::describe_root(Path::new(source)),
        _ => Ok(skerry_topology::load(source)?),
    }
}

fn wants_colour() -> bool {
    std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
}
