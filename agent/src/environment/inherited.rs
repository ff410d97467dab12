//! The submitter's variables, less those that describe the job or step which submitted this one.

use std::collections::BTreeMap;

use skerry_model::variables::Table;
use skerry_model::{GresRequest, Resources, Text};

use crate::Local;

/// How `SLURM_TRES_BIND` begins when it follows from `--gpus-per-task`.
pub const PER_TASK_BINDING: &str = "gres/gpu:per_task:";

/// How the names begin that describe a step. A user may set some of them for srun, so they are
/// dropped only when the submitter was a step.
const OF_A_STEP: [&str; 11] = [
    "PMI_",
    "PMIX_",
    "SKERRY_STEP_",
    "SKERRY_TASK_",
    "SLURM_CPU_BIND",
    "SLURM_LAUNCH_NODE_IPADDR",
    "SLURM_PMI",
    "SLURM_PTY_",
    "SLURM_SRUN_COMM_",
    "SLURM_STEP",
    "SLURM_UMASK",
];

#[derive(Default)]
pub struct Inherited(BTreeMap<Vec<u8>, Vec<u8>>);

impl From<Vec<Vec<u8>>> for Inherited {
    fn from(variables: Vec<Vec<u8>>) -> Self {
        let split = |mut name: Vec<u8>| {
            let value = name.split_off(name.iter().position(|&byte| byte == b'=')? + 1);
            name.pop();
            Some((name, value))
        };
        Self(variables.into_iter().filter_map(split).collect())
    }
}

impl Inherited {
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name.as_bytes()).map(Vec::as_slice)
    }

    fn set(&mut self, name: &str, value: Option<Text>) {
        match value {
            Some(value) => self.0.insert(name.into(), value.into_bytes()),
            None => self.0.remove(name.as_bytes()),
        };
    }

    pub fn apply(&mut self, table: Table<impl AsRef<str>>) {
        table.into_iter().for_each(|(name, value)| self.set(name.as_ref(), value));
    }

    /// Sets only those that are missing.
    pub fn fill(&mut self, mut table: Table) {
        table.retain(|(name, _)| self.get(name).is_none());
        self.apply(table);
    }

    /// Whether they come from a heterogeneous job of which `job` is a component.
    pub fn names_component(&self, job: &[u8]) -> bool {
        self.0.iter().any(|(name, id)| name.starts_with(b"SLURM_JOB_ID_HET_GROUP_") && id == job)
    }

    pub fn unset(&mut self, name: &[u8]) {
        self.0.remove(name);
    }

    pub fn overlay(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    /// An `srun` may itself be a task, whose binding and MPI server are not those of its own tasks.
    pub fn drop_other_task(&mut self) {
        if self.get("SLURM_STEP_ID").is_some() {
            let is_stale = |name: &[u8]| {
                let starts = |start: &str| name.starts_with(start.as_bytes());
                ["PMI_", "PMIX_", "SLURM_CPU_BIND_"].into_iter().any(starts) && !starts("PMIX_MCA_")
            };
            self.0.retain(|name, _| !is_stale(name));
        }
    }

    /// A machine that has joined lacks the controller's file, and the controller's lacks their copy.
    pub fn drop_foreign_configuration(&mut self, local: &Local) {
        let copy = local.run_dir.configuration();
        let names_copy = self.get("SLURM_CONF") == Some(copy.as_os_str().as_encoded_bytes());
        if names_copy || local.config_file == Some(copy) {
            self.set("SLURM_CONF", None);
        }
    }

    /// For the variables that this job's own do not simply replace.
    pub fn drop_stale(&mut self, asked: &Resources) {
        if self.get("SLURM_JOB_ID").is_none() {
            return;
        }
        let is_of_component = |name: &[u8]| {
            name.starts_with(b"SLURM_") && name.windows(11).any(|part| part == b"_HET_GROUP_")
        };
        self.0.retain(|name, _| !is_of_component(name));
        if self.get("SLURM_STEP_ID").is_some() {
            self.0.retain(|name, _| {
                !OF_A_STEP.iter().any(|start| name.starts_with(start.as_bytes()))
            });
        }
        if self.get("SLURM_TRES_BIND").is_some_and(|it| it.starts_with(PER_TASK_BINDING.as_bytes()))
        {
            self.set("SLURM_TRES_BIND", None);
        }
        // sbatch sets this one, since the request does not tell its option from --gres.
        let listed = String::from_utf8_lossy(self.get("SLURM_GPUS_PER_NODE").unwrap_or_default());
        let is_asked = |item| {
            let request = format!("gpu:{item}").parse::<GresRequest>();
            request.is_ok_and(|request| asked.gres_per_node.contains(&request))
        };
        if !listed.split(',').all(is_asked) {
            self.set("SLURM_GPUS_PER_NODE", None);
        }
    }

    pub fn into_list(self) -> Vec<Vec<u8>> {
        self.0.into_iter().map(|(name, value)| [name, value].join(&b'=')).collect()
    }
}
