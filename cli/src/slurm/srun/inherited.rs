//! The variables that a job leaves for its steps, and which of them a step's options outrank.

use crate::slurm::job_options::{OF_A_COMPONENT, Variables, Words};

/// These describe one job, or one component, and so say nothing about a step in another.
const SHAPE: [&str; 20] = [
    "SLURM_CPUS_PER_GPU",
    "SLURM_CPUS_PER_TASK",
    "SLURM_DISTRIBUTION",
    "SLURM_GPUS",
    "SLURM_GPUS_PER_NODE",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_MEM_PER_CPU",
    "SLURM_MEM_PER_GPU",
    "SLURM_MEM_PER_NODE",
    "SLURM_JOB_NUM_NODES",
    "SLURM_NNODES",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_THREADS_PER_CORE",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
];

const GPU_COUNTS: [&str; 7] = [
    "SLURM_GPUS",
    "SLURM_GPUS_PER_NODE",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GRES",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_STEP_GRES",
];

/// The variables without those that give the shape of the job around srun.
pub fn without_shape(variables: &Variables) -> Variables {
    let mut variables = variables.clone();
    SHAPE.iter().for_each(|name| variables.remove(name));
    variables
}

/// The variables as a component of the heterogeneous job around srun would have set them.
pub fn of_component(variables: &Variables, offset: u32) -> Variables {
    let mut own = if offset == 0 { variables.clone() } else { without_shape(variables) };
    // The first component's are the plain ones, which the script may have changed on purpose.
    for name in SHAPE.iter().chain(&OF_A_COMPONENT).filter(|_| offset > 0) {
        if let Some(value) = variables.get(format!("{name}_HET_GROUP_{offset}")) {
            own.set(name, value);
        }
    }
    own
}

/// The variables that count as options of a job that srun asks for.
pub fn options_of_job(variables: &Variables) -> Variables {
    let mut variables = variables.clone();
    variables.remove("SLURM_STEP_GRES");
    variables
}

/// The variables that count as options of a step in an existing job.
pub fn options_in_job(variables: &Variables, words: &Words<'_>) -> Variables {
    let (mut variables, given) = (variables.clone(), |name: &str| words.last(name).is_some());
    let counts_gpus =
        ["gres", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task", "ntasks-per-gpu"];
    let shares_gpus =
        words.last("tres-per-task").is_some_and(|share| share.to_string_lossy().contains("gpu"));
    let counts_gpus = shares_gpus || counts_gpus.into_iter().any(given);
    let has_none = words.last("gres").is_some_and(|gres| gres.eq_ignore_ascii_case("none"));
    let binds_per_task = variables
        .get("SLURM_TRES_BIND")
        .is_some_and(|binding| binding.as_encoded_bytes().starts_with(b"gres/gpu:per_task:"));

    variables.remove("SLURM_JOB_NAME");
    if counts_gpus {
        GPU_COUNTS.iter().for_each(|name| variables.remove(name));
    }
    if has_none {
        ["SLURM_CPUS_PER_GPU", "SLURM_MEM_PER_GPU"].iter().for_each(|name| variables.remove(name));
    }
    if given("gpu-bind") || has_none || counts_gpus && binds_per_task {
        variables.remove("SLURM_TRES_BIND");
    }
    let has_per_node = given("ntasks-per-node") || variables.get("SLURM_NTASKS_PER_NODE").is_some();
    if given("nodes") && has_per_node {
        ["SLURM_NTASKS", "SLURM_NPROCS"].iter().for_each(|name| variables.remove(name));
    }
    // A job says these twice, and a script that changes one changes the plainer.
    let says_cpus = variables.get("SLURM_CPUS_PER_TASK").is_some();
    let says_gpus = counts_gpus || variables.get("SLURM_GPUS_PER_TASK").is_some();
    if let Some(share) = variables.get("SLURM_TRES_PER_TASK") {
        let share = share.to_string_lossy();
        let is_said = |item: &str| if item.starts_with("cpu") { says_cpus } else { says_gpus };
        let rest = Vec::from_iter(share.split(',').filter(|item| !is_said(item))).join(",");
        variables.set("SLURM_TRES_PER_TASK", rest);
    }
    variables
}
