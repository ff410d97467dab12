//! Where a job's output is.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use skerry_model::{Job, JobKind, NodeView, PatternValues, Text};

use crate::slurm::display::job::{batch_host, id};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Output,
    Errors,
}

/// The paths that one of a job's files may have. They differ in what `%N` stands for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    by_node: PathBuf,
    by_host: Vec<PathBuf>,
}

fn path_on(job: &Job, stream: Stream, node: Option<&str>) -> PathBuf {
    let values = PatternValues {
        job: job.id,
        array: job.submitted_id(),
        array_task: job.task(),
        name: &job.spec.name,
        user: &job.owner.user,
        node,
        step: None,
        node_position: 0,
        rank: 0,
    };
    let [_, output, errors] = job.spec.process.stream_paths(&values, job.array.is_some());
    if stream == Stream::Output { output } else { errors }.as_os_str().into()
}

/// An agent puts its host's short name for `%N`, which need not be the node's.
fn host_names(node: &NodeView) -> Vec<String> {
    let is_here = node.address == "localhost"
        || node.address.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let own = nix::unistd::gethostname().ok().and_then(|name| name.into_string().ok());
    let names = [node.hostname.clone()].into_iter().chain(own.filter(|_| is_here));
    names.filter_map(|name| name.split('.').next().map(String::from)).collect()
}

impl Place {
    /// `node` is the one that runs the script, and matters only if [`Self::needs_node`].
    pub fn of(job: &Job, stream: Stream, node: Option<&NodeView>) -> Self {
        let by_node = path_on(job, stream, batch_host(job));
        let hosts = node.into_iter().flat_map(host_names);
        let by_host = hosts.map(|host| path_on(job, stream, Some(&host)));
        Self { by_host: by_host.filter(|path| *path != by_node).collect(), by_node }
    }

    pub fn needs_node(job: &Job) -> bool {
        let differs = |stream| path_on(job, stream, None) != path_on(job, stream, batch_host(job));
        differs(Stream::Output) || differs(Stream::Errors)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.by_node].into_iter().chain(&self.by_host).map(PathBuf::as_path)
    }

    /// The first that exists.
    pub fn path(&self) -> &Path {
        self.by_host
            .iter()
            .find(|path| !self.by_node.exists() && path.exists())
            .unwrap_or(&self.by_node)
    }

    pub fn shown(&self) -> Text {
        self.path().as_os_str().into()
    }
}

/// Why the job has no files of output, if it has none.
pub fn lack_of_files(job: &Job) -> Option<String> {
    if job.spec.kind != JobKind::Batch {
        Some(format!("job {} is no batch job: its output went to its srun or salloc", id(job)))
    } else if job.is_follower() {
        Some(format!("the output of job {} is with that of {}+0", id(job), job.leader()))
    } else {
        None
    }
}
