//! Settles which nodes a job names, and how their number goes with its tasks.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use skerry_model::limits::MAX_HOSTLIST_NAMES;
use skerry_model::{Hostlist, NodeRange, RefusalCode, Resources, parse_number};

use super::draft::Draft;
use super::environment::read_at_most;
use super::settle::Rejection;
use super::value::{Value, fatal, misuse, unsupported};
use crate::slurm::failure::{Failure, Line, Outcome};

const MAX_NODE_FILE_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct NodeOptions {
    /// A host list or, with a slash in it, the path of a file of them.
    pub required: PathBuf,
    pub excluded: PathBuf,
    /// From `SLURM_HOSTFILE`, which names a node for each task.
    pub default_file: Option<PathBuf>,
    /// The arbitrary layout that the job around srun was given.
    pub inherited_layout: Option<PathBuf>,
    pub is_arbitrary: bool,
}

/// Makes sure that the path has the slash that tells it from a host list.
pub fn node_file(value: Value<'_>) -> Outcome<PathBuf> {
    Ok(Path::new(".").join(value.path()?.as_os_str()))
}

/// Reads `n1*2,n[2-3]*4,n5`, where a count repeats each host of the item before it.
fn add_repeated(mut text: &str, names: &mut Vec<String>) -> Result<(), String> {
    while !text.is_empty() {
        let (hosts, rest) = text.split_once('*').unwrap_or((text, "1"));
        let repeats;
        (repeats, text) = rest.split_once(',').unwrap_or((rest, ""));
        let (once, last) = hosts.split_at(last_item_at(hosts));
        let repeats = parse_number::<usize>(repeats.trim()).map_err(|error| error.to_string())?;
        for (hosts, repeats) in [(once.trim_end_matches(','), 1), (last, repeats)] {
            let hosts = hosts.parse::<Hostlist>().map_err(|error| error.to_string())?;
            if hosts.len().saturating_mul(repeats) > MAX_HOSTLIST_NAMES - names.len() {
                return Err(format!("it has more than the limit of {MAX_HOSTLIST_NAMES} names"));
            }
            names.extend(hosts.names().iter().flat_map(|name| vec![name.clone(); repeats]));
        }
    }
    Ok(())
}

/// The place after the last comma that is not between brackets.
fn last_item_at(list: &str) -> usize {
    let mut is_bracketed = false;
    let comma = list.bytes().rposition(|byte| {
        is_bracketed = byte == b']' || is_bracketed && byte != b'[';
        byte == b',' && !is_bracketed
    });
    comma.map_or(0, |at| at + 1)
}

/// Reads host lists, one or more to a line, with `#` comments and `NAME*COUNT` for repeats.
fn read_node_file(path: &Path) -> Outcome<Hostlist> {
    let read = || {
        let bytes = File::open(path).and_then(|file| read_at_most(file, MAX_NODE_FILE_BYTES));
        let bytes = bytes.map_err(|error| error.to_string())?;
        let text = String::from_utf8_lossy(&bytes);
        let mut names: Vec<String> = Vec::new();
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let entry = line.split('#').next().unwrap_or_default().trim();
            add_repeated(entry, &mut names).map_err(|error| format!("line {number}: {error}"))?;
        }
        if names.is_empty() {
            return Err(String::from("it names no node"));
        }
        Ok(names.iter().map(String::as_str).collect())
    };
    read().map_err(|problem| {
        misuse(format!("cannot use the node file {}: {problem}", path.display()))
            .and(Line::error("Invalid --nodefile node file"))
    })
}

fn read_hosts(list: &Path, refuse: fn(String) -> Rejection) -> Result<Hostlist, Rejection> {
    match list.to_string_lossy() {
        text if text.contains('/') => Ok(read_node_file(list)?),
        text if text.contains('*') => {
            let mut names = Vec::new();
            add_repeated(&text, &mut names).map_err(refuse)?;
            Ok(names.iter().map(String::as_str).collect())
        }
        text => text.parse::<Hostlist>().map_err(|error| match error.to_string() {
            // Slurm has no such limit and so no message for it.
            cause if cause.contains(&format!("limit of {MAX_HOSTLIST_NAMES}")) => {
                Failure::error(cause).into()
            }
            cause => refuse(cause),
        }),
    }
}

/// How often each name occurs.
fn tally(hosts: &Hostlist) -> BTreeMap<&str, u32> {
    let mut counts = BTreeMap::new();
    hosts.names().iter().for_each(|name| *counts.entry(name.as_str()).or_default() += 1);
    counts
}

pub(super) fn distinct(hosts: &Hostlist) -> Hostlist {
    tally(hosts).into_keys().collect::<Hostlist>().sorted()
}

fn count(hosts: &Hostlist) -> u32 {
    hosts.len().try_into().unwrap_or(u32::MAX)
}

/// With `--distribution=arbitrary`, a node is named once for each task that it runs.
fn lay_out_as_listed(
    resources: &mut Resources,
    listed: &Hostlist,
    has_gpus_per_task: bool,
) -> Outcome<()> {
    let counts = tally(listed);
    let Some(&most) = counts.values().max() else {
        return Err(Failure::error(
            "With Arbitrary distribution you need to specify a nodelist or hostfile with the -w option",
        ));
    };
    resources.tasks.get_or_insert(count(listed));
    if counts.values().all(|&tasks| tasks == most) {
        resources.tasks_per_node.get_or_insert(most);
    } else if has_gpus_per_task {
        let why = "name every node equally often, or use --gpus-per-node";
        return Err(unsupported("An uneven arbitrary distribution with GPUs for each task", why));
    } else {
        // The scheduler deals tasks without regard to names, so each node must do for the busiest.
        let nodes = count(&resources.required_nodes);
        let cpus = most.saturating_mul(resources.cpus_per_task.unwrap_or(1));
        resources.nodes.get_or_insert(NodeRange { min: nodes, max: nodes });
        resources.min_cpus_per_node = resources.min_cpus_per_node.max(Some(cpus));
    }
    Ok(())
}

impl Draft {
    pub(super) fn settle_nodes(&mut self) -> Result<(), Rejection> {
        let NodeOptions { required, excluded, default_file, inherited_layout, is_arbitrary } =
            std::mem::take(&mut self.nodes);
        let default_file = default_file.filter(|_| required.as_os_str().is_empty());
        let follows_job = is_arbitrary && self.is_in_job() && required.as_os_str().is_empty();
        let required = inherited_layout.filter(|_| follows_job).unwrap_or(required);
        let listed = match &default_file {
            Some(file) => read_node_file(file)?,
            None => read_hosts(&required, |cause| {
                fatal("Invalid node list specified").because(cause).into()
            })?,
        };
        let excluded =
            read_hosts(&excluded, |cause| RefusalCode::InvalidNodeName.because(cause).into())?;
        (self.resources.required_nodes, self.resources.excluded_nodes) =
            (distinct(&listed), distinct(&excluded));
        if is_arbitrary && !self.is_in_job() && self.has("nodes") && !self.is_from_variable("nodes")
        {
            return Err(
                Failure::error("--nodes is incompatible with --distribution=arbitrary").into()
            );
        }
        if self.is_in_job() && !self.resources.node_counts.is_empty() {
            return Err(unsupported("A list of sizes for a step", "give a count or a range").into());
        }
        if is_arbitrary || default_file.is_some() {
            if !self.is_in_job() || listed.is_empty() {
                let by_task = !self.gpus.per_task.is_empty() || self.task_share.gpus.is_some();
                lay_out_as_listed(&mut self.resources, &listed, by_task)?;
            }
            self.lay_out_step(&listed);
            self.step_defaults.entry("SLURM_DISTRIBUTION").or_insert("arbitrary".into());
            self.step_defaults.insert("SLURM_ARBITRARY_NODELIST", listed.to_string());
        }
        if self.resources.nodes.is_some_and(|nodes| nodes.min == 0) {
            return Err(RefusalCode::InvalidNodeCount
                .because("a job needs at least one node")
                .into());
        }
        self.fill_shaped_nodes()?;
        self.fit_nodes_to_tasks();
        Ok(())
    }

    /// `-B` without `-n` asks for a task on each thread that it describes.
    fn fill_shaped_nodes(&mut self) -> Outcome<()> {
        if self.has("extra-node-info") && self.resources.tasks.is_none() {
            let Resources { nodes, sockets_per_node, cores_per_socket, threads_per_core, .. } =
                self.resources;
            let factors = [
                nodes.map(|nodes| nodes.min),
                sockets_per_node,
                cores_per_socket,
                threads_per_core,
            ];
            let tasks = factors.into_iter().flatten().try_fold(1, u32::checked_mul);
            let too_many = || Failure::error("-N and -B multiply to too many tasks");
            self.resources.tasks = Some(tasks.ok_or_else(too_many)?);
        }
        Ok(())
    }

    /// No node is left without a task.
    fn fit_nodes_to_tasks(&mut self) {
        let resources = &mut self.resources;
        let Some(tasks) = resources.tasks else { return };
        let least = resources.nodes.map_or(count(&resources.required_nodes), |nodes| nodes.min);
        if tasks < least {
            let text =
                format!("can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}");
            self.notices.extend((!self.conduct.quiet).then(|| Line::warning(text)));
            resources.nodes = Some(NodeRange { min: tasks, max: tasks });
            resources.node_counts = Default::default();
        } else if let Some(nodes) = &mut resources.nodes {
            nodes.max = nodes.max.min(tasks);
        }
    }
}
