//! Turns a draft into a request, once every option is known.

use std::sync::Arc;

use skerry_model::limits::MAX_NAME_BYTES;
use skerry_model::{Constraint, JobSpec, MemoryRequest, Refusal, RefusalCode};

use super::draft::Draft;
use super::environment::{Environment, Variables};
use super::value::fatal;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::values::parse_licenses;

pub struct Request {
    pub spec: JobSpec,
    pub environment: Environment,
    /// As written. The controller reads these two.
    pub array: Option<String>,
    pub dependency: String,
    pub hold: bool,
}

#[derive(Debug)]
pub enum Rejection {
    Failed(Failure),
    /// Found here, but to be worded as if the controller had refused.
    Refused(Refusal),
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

fn read_features(text: &str, code: RefusalCode) -> Result<Option<Constraint>, Refusal> {
    let features = Some(text).filter(|text| !text.is_empty()).map(str::parse);
    features.transpose().map_err(|error| code.because(error))
}

impl Draft {
    /// Leaves only the conduct and the notices behind.
    pub fn settle(&mut self, variables: &Variables) -> Result<Request, Rejection> {
        if self.conduct.quiet && self.conduct.verbose {
            return Err(Failure::error("don't specify both --verbose (-v) and --quiet (-Q)").into());
        }
        if self.has("exclusive") && self.has("oversubscribe") {
            let text = "--exclusive and --oversubscribe options are mutually exclusive";
            return Err(self.clash(text, &["exclusive", "oversubscribe"]).into());
        }
        if self.spec.deadline.is_some_and(|deadline| self.spec.begin > Some(deadline)) {
            return Err(Failure::error("Incompatible begin and deadline time specification").into());
        }
        self.check_cores()?;
        self.settle_memory()?;
        self.settle_task_share()?;
        self.settle_hint();
        self.settle_nodes()?;
        self.settle_gpus()?;
        self.settle_told(variables)?;
        self.settle_step()?;
        let mut resources = std::mem::take(&mut self.resources);
        resources.constraint = read_features(&self.constraint, RefusalCode::InvalidFeature)?;
        resources.prefer = read_features(&self.prefer, RefusalCode::InvalidPreference)?;
        resources.licenses = parse_licenses(&self.licenses)
            .map_err(|error| RefusalCode::InvalidLicenses.because(error))?;
        self.task_share.add_to(&mut resources)?;
        self.spec.script_features =
            read_features(&self.script_features, RefusalCode::InvalidBatchFeature)?;
        // Listings show no more of it than a label holds.
        let binding =
            self.step_defaults.get("SLURM_TRES_BIND").filter(|it| it.len() <= MAX_NAME_BYTES);
        self.spec.gpu_binding = binding.map_or("", String::as_str).into();

        let mut spec = JobSpec { resources: Arc::new(resources), ..std::mem::take(&mut self.spec) };
        spec.process.login_environment |= self.export.wants_login_environment();
        Ok(Request {
            spec,
            environment: self.export.environment(variables, &self.step_defaults)?,
            array: Some(std::mem::take(&mut self.array)).filter(|array| !array.is_empty()),
            dependency: std::mem::take(&mut self.dependency),
            hold: self.hold,
        })
    }

    fn clash(&self, text: &str, names: &[&str]) -> Failure {
        let places = Vec::from_iter(names.iter().map(|name| self.describe(name)));
        fatal(text).because(format!("found {}", places.join(" and ")))
    }

    /// Of options that exclude each other, picks the one that holds. As in Slurm, a variable gives
    /// way to any other source, but the command line does not outrank the script.
    fn survivor<'n>(&self, rivals: &[&'n str], text: &str) -> Outcome<Option<&'n str>> {
        let given = rivals.iter().copied().filter(|name| self.has(name));
        let (weak, strong): (Vec<_>, Vec<_>) = given.partition(|name| self.is_from_variable(name));
        match if strong.is_empty() { &weak[..] } else { &strong[..] } {
            several @ [_, _, ..] => Err(self.clash(text, several)),
            at_most_one => Ok(at_most_one.first().copied()),
        }
    }

    fn check_cores(&self) -> Outcome<()> {
        if self.has("core-spec") && self.has("thread-spec") {
            // The misspelling is Slurm's.
            return Err(fatal("-S/--core-spec and --thred-spec options are mutually exclusive"));
        }
        match self.resources.tasks_per_core.zip(self.resources.threads_per_core) {
            Some((tasks, threads)) if tasks > threads => Err(Failure::error(format!(
                "--ntasks-per-core ({tasks}) can not be bigger than --threads-per-core ({threads})"
            ))),
            _ => Ok(()),
        }
    }

    fn settle_memory(&mut self) -> Outcome<()> {
        const RIVALS: [&str; 3] = ["mem", "mem-per-cpu", "mem-per-gpu"];
        let text = if RIVALS.iter().all(|name| !self.has(name) || self.is_from_variable(name)) {
            "SLURM_MEM_PER_CPU, SLURM_MEM_PER_GPU, and SLURM_MEM_PER_NODE are mutually exclusive."
        } else {
            "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive."
        };
        self.resources.memory = match self.survivor(&RIVALS, text)? {
            Some("mem-per-cpu") => self.memory_per_cpu.map(MemoryRequest::PerCpu),
            Some("mem-per-gpu") => self.memory_per_gpu.map(MemoryRequest::PerGpu),
            _ => self.memory_per_node.map(MemoryRequest::PerNode),
        };
        Ok(())
    }

    /// A task's CPUs can be given in three ways, and its GPUs in two.
    fn settle_task_share(&mut self) -> Outcome<()> {
        const SHARE: &str = "tres-per-task";
        let prefers_share = |draft: &Self, resource: &str, rival: &str| {
            let text = format!(
                "You can not have --{SHARE}={resource}= and --{rival} please use one or the other"
            );
            draft.survivor(&[SHARE, rival], &text).map(|name| name == Some(SHARE))
        };
        if self.task_share.gpus.is_some() && prefers_share(self, "gres/gpu", "gpus-per-task")? {
            self.gpus.per_task.clear();
        }
        let mut per_task = "cpus-per-task";
        if self.task_share.cpus.is_some() && prefers_share(self, "cpu", per_task)? {
            (per_task, self.resources.cpus_per_task) = (SHARE, self.task_share.cpus);
        }
        let text =
            "--cpus-per-task, --tres-per-task=cpu:#, and --cpus-per-gpu are mutually exclusive";
        match self.survivor(&[per_task, "cpus-per-gpu"], text)? {
            Some("cpus-per-gpu") => self.resources.cpus_per_task = None,
            _ => self.resources.cpus_per_gpu = None,
        }
        Ok(())
    }

    /// A hint gives way to the options that say the same exactly.
    fn settle_hint(&mut self) {
        let Some(hint) = self.hint else { return };
        let outranks = |name: &&str| {
            self.has(name) && (!self.is_from_variable(name) || self.is_from_variable("hint"))
        };
        if self.has_cpu_rule() && outranks(&"cpu-bind") {
            self.notices.push(Line::Cause("--hint is ignored beside --cpu-bind".into()));
            return;
        }
        if let Some(rival) =
            ["ntasks-per-core", "threads-per-core", "extra-node-info"].into_iter().find(outranks)
        {
            self.notices.push(Line::Cause(format!("--hint is ignored beside --{rival}")));
            return;
        }
        self.resources.threads_per_core = hint.one_thread_per_core.then_some(1);
        self.step_defaults.insert("SLURM_HINT", hint.word.into());
    }
}
