//! Settles what srun's options mean for its step.

use skerry_model::variables::{maybe, tres_per_task};
use skerry_model::{Distribution, Hostlist, MemoryRequest, Resources, Sharing, parse_number};

use super::draft::Draft;
use super::step::MPI_TYPES;
use super::value::{fatal, misuse, number, unsupported};
use crate::slurm::failure::{Failure, Line, Outcome};

/// What a job passes on to its steps, and no step can do.
const IGNORED: [(&str, &str); 2] =
    [("cpu-freq", "frequencies are not managed"), ("gpu-freq", "frequencies are not managed")];

/// What decides where a job goes, and has no say in a step of one that is there.
const CHOSEN_WITH_THE_JOB: [&str; 5] =
    ["gpu-mem", "gpu-models", "gpu-topology", "segment", "switches"];

impl Draft {
    /// For srun, whose `--export` differs a little from sbatch's.
    pub fn for_step() -> Self {
        let mut draft = Self::default();
        draft.export.is_for_step = true;
        draft
    }

    /// The number of tasks, unless the command line has given one.
    pub fn default_tasks(&mut self, tasks: u32) {
        if !self.is_typed("ntasks") {
            self.resources.tasks = Some(tasks);
        }
    }

    /// Whether the options are those of a step in an existing job, which fills in what they omit.
    pub(super) fn is_in_job(&self) -> bool {
        self.step.job.is_some()
    }

    pub(super) fn is_typed(&self, name: &str) -> bool {
        self.has(name) && !self.is_from_variable(name)
    }

    fn warn(&mut self, text: String) {
        self.notices.extend((!self.conduct.quiet).then(|| Line::warning(text)));
    }

    /// A node for each task, in the order listed.
    pub(super) fn lay_out_step(&mut self, listed: &Hostlist) {
        let tasks =
            *self.resources.tasks.get_or_insert(listed.len().try_into().unwrap_or(u32::MAX));
        let nodes = Vec::from_iter(listed.names().iter().take(tasks as usize).cloned());
        if self.is_in_job() {
            let resources = &mut self.resources;
            (resources.nodes, resources.tasks_per_node) = (None, None);
            resources.required_nodes = super::nodes::distinct(&nodes.iter().collect());
        }
        self.step.distribution = Distribution::Arbitrary(nodes);
    }

    pub(super) fn settle_step(&mut self) -> Outcome<()> {
        if !self.export.is_for_step {
            return Ok(());
        }
        self.check_step()?;
        self.check_needless()?;
        self.step.interactive &= self.is_in_job();
        self.step.external_launcher |= self.step.interactive;
        for (name, why) in IGNORED {
            if self.is_typed(name) {
                self.warn(format!("--{name} is ignored: {why}"));
            }
        }
        if self.is_in_job() {
            self.fit_step_to_job();
        }
        self.step.without_gres = self.gpus.gres.eq_ignore_ascii_case("none");
        self.step.is_named = self.is_typed("job-name");
        self.settle_whole();
        self.settle_layout();
        self.describe_step();
        Ok(())
    }

    fn check_step(&self) -> Outcome<()> {
        let (step, resources) = (&self.step, &self.resources);
        let names_nodes =
            !resources.required_nodes.is_empty() || !resources.excluded_nodes.is_empty();
        if self.is_typed("signal") && self.spec.warning.is_some_and(|it| it.batch_only) {
            return Err(misuse("Invalid --signal specification").because("B: needs a batch script"));
        }
        if step.relative.is_some() && !self.is_in_job() {
            return Err(fatal("--relative option invalid for job allocation request"));
        }
        let clash = if step.relative.is_some() && names_nodes {
            "-r,--relative not allowed with -w,--nodelist or -x,--exclude."
        } else if self.is_typed("exclusive") && self.is_typed("overlap") {
            "--exclusive and --overlap are mutually exclusive"
        } else if self.asks_for_exact() && self.is_typed("whole") {
            "--exact and --whole are mutually exclusive."
        } else if self.has("pty") && ["error", "input", "output"].iter().any(|it| self.is_typed(it))
        {
            "--error/--input/--output are incompatible with --pty"
        } else if step.multi_prog && step.broadcast.is_some() {
            "--bcast cannot copy the programs of --multi-prog; use sbcast"
        } else {
            return Ok(());
        };
        Err(Failure::error(clash))
    }

    /// These do nothing, but a value that Slurm would not take is still a mistake.
    fn check_needless(&self) -> Outcome<()> {
        for name in ["msg-timeout", "threads"] {
            if let Some(text) = self.given_string(name) {
                number(&text, &format!("--{name}"), 1, i32::MAX.unsigned_abs())?;
            }
        }
        if let Some(width) = self.given_string("treewidth")
            && !width.eq_ignore_ascii_case("off")
            && !parse_number::<u16>(&width).is_ok_and(|width| width <= 65533)
        {
            return Err(misuse(format!("Invalid --treewidth value: {width}")));
        }
        match self.given_string("resv-ports").filter(|_| self.is_typed("resv-ports")) {
            Some(count) if number(&count, "--resv-ports", 0, u16::MAX.into())? > 0 => {
                Err(unsupported(format!("--resv-ports={count}"), "ports are not reserved"))
            }
            _ => Ok(()),
        }
    }

    fn asks_for_exact(&self) -> bool {
        self.is_typed("exact")
            || self.is_typed("exclusive") && self.resources.sharing == Sharing::Exclusive
    }

    /// A count of CPUs outranks `--whole`, even one that the job has passed on.
    fn settle_whole(&mut self) {
        self.step.whole &= !self.asks_for_exact();
        let count = match self.resources {
            Resources { cpus_per_task: Some(_), .. } => "-c/--cpus-per-task",
            Resources { cpus_per_gpu: Some(_), .. } => "--cpus-per-gpu",
            _ => return,
        };
        if std::mem::take(&mut self.step.whole) && !self.conduct.quiet {
            self.notices.push(Line::Named(format!("Ignoring --whole since {count} used")));
        }
    }

    fn fit_step_to_job(&mut self) {
        if self.is_typed("begin") {
            self.notices
                .push(Line::error("--begin is ignored because nodes are already allocated."));
        }
        for name in CHOSEN_WITH_THE_JOB {
            if self.is_typed(name) {
                self.warn(format!(
                    "--{name} is ignored: the job's nodes and GPUs are already chosen"
                ));
            }
        }
        if let Resources {
            tasks: Some(tasks), tasks_per_node: Some(each), nodes: Some(nodes), ..
        } = self.resources
            && tasks.div_ceil(each) > nodes.max
        {
            self.resources.tasks_per_node = None;
            self.warn(format!(
                "can't honor --ntasks-per-node set to {each} which doesn't match the requested tasks {tasks} \
                 with the maximum number of requested nodes {}. Ignoring --ntasks-per-node.",
                nodes.max
            ));
        }
    }

    fn settle_layout(&mut self) {
        let said = |name| self.step_defaults.get(name).map_or("", String::as_str);
        let method = said("SLURM_DISTRIBUTION");
        self.step.pack = method.split(',').any(|word| word == "pack");
        if let Ok(size) = parse_number(said("SLURM_DIST_PLANESIZE")) {
            self.step.distribution = Distribution::Plane(size);
        } else if method.starts_with("cyclic") {
            self.step.distribution = Distribution::Plane(1);
        }
        // So far it holds only what --accel-bind asked for.
        if self.step.gpu_bind.is_empty() || self.is_typed("gpu-bind") || self.is_typed("tres-bind")
        {
            self.step.gpu_bind = said("SLURM_TRES_BIND").trim_start_matches("gres/gpu:").into();
        }
        if let Some(tasks) = self.resources.tasks_per_gpu.filter(|_| self.step.gpu_bind.is_empty())
        {
            self.step.gpu_bind = format!("single:{tasks}");
        }
        self.imply_cpu_rule();
        if self.step.interactive {
            // One task is not bound by default, and `none` would pass on to the steps that it starts.
            (self.step.cpu_bind, self.step.gpu_bind) = (String::new(), "none".into());
        } else if self.step.external_launcher {
            self.step_defaults.entry("SLURM_MEM_BIND").and_modify(|rule| *rule = "none".into());
            (self.step.cpu_bind, self.step.gpu_bind) = ("none".into(), "none".into());
        }
    }

    /// The variables that tell the tasks, and any srun among them, what this one was asked.
    fn describe_step(&mut self) {
        let asked = &self.resources;
        let memory = asked.memory.map(|memory| match memory {
            MemoryRequest::PerNode(amount) => ("SLURM_MEM_PER_NODE", amount.0),
            MemoryRequest::PerCpu(amount) => ("SLURM_MEM_PER_CPU", amount.0),
            MemoryRequest::PerGpu(amount) => ("SLURM_MEM_PER_GPU", amount.0),
        });
        let kinds = ["SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU"];
        let memory = memory.filter(|(_, amount)| *amount > 0);
        let amount =
            |kind| maybe(memory.filter(|(name, _)| *name == kind).map(|(_, amount)| amount));
        // As in Slurm, a step in an existing job goes on seeing that job's memory.
        if !self.is_in_job() {
            self.step.variables.extend(kinds.map(|kind| (kind, amount(kind))));
        }
        self.step.variables.extend([
            ("SLURM_CPUS_PER_TASK", maybe(asked.cpus_per_task)),
            ("SLURM_LABELIO", maybe(self.step.label.then_some(1))),
            ("SLURM_NTASKS_PER_NODE", maybe(asked.tasks_per_node)),
            ("SLURM_THREADS_PER_CORE", maybe(asked.threads_per_core)),
            (
                "SLURM_TRES_PER_TASK",
                tres_per_task(asked.cpus_per_task, asked.gpus_per_task.as_ref()),
            ),
        ]);
        let mpi = MPI_TYPES.iter().find(|(_, mpi)| self.step.mpi == Some(*mpi));
        let said = [
            ("SLURM_CPUS_PER_GPU", maybe(asked.cpus_per_gpu)),
            ("SLURM_GPUS", maybe(self.given_string("gpus").filter(|_| self.is_typed("gpus")))),
            ("SLURM_MPI_TYPE", maybe(mpi.map(|(name, _)| name))),
            ("SLURM_NTASKS_PER_CORE", maybe(asked.tasks_per_core)),
            ("SLURM_NTASKS_PER_TRES", maybe(asked.tasks_per_gpu)),
            ("SLURM_OVERCOMMIT", maybe(asked.overcommit.then_some(1))),
        ];
        let said = said.into_iter().filter(|(_, value)| value.is_some());
        self.step.variables.extend(said.chain(self.memory_binding_variables()));
        if let Some(gpus) = &asked.gpus_per_task {
            let binding = format!("gres/gpu:per_task:{}", gpus.amount());
            self.step_defaults.entry("SLURM_TRES_BIND").or_insert(binding);
        }
    }
}
