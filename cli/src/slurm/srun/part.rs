//! What srun is asked to run: one part or, for a heterogeneous step, several.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use skerry_model::limits::{MAX_ARGUMENT_BYTES, MAX_NAME_BYTES, MAX_PATH_BYTES};
use skerry_model::variables::{Table, shown};
use skerry_model::{JobId, JobKind, JobSpec, NodeRange, Resources, Sharing, StepRequest, Text};

use super::launch::overlay;
use super::multi_prog::Programs;
use super::{NAME, extras, inherited};
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::job_options::{Conduct, Draft, Environment, Options, Request, Source};
use crate::slurm::job_options::{StepOptions, Submitter, Variables, Words, check_component_count};
use crate::slurm::{allocation, submitter};

/// What one part of the command line says of these also holds for the parts after it.
const CARRIED: &str = "account begin chdir clusters comment cpu-bind dependency disable-status \
    error export hold immediate input job-name jobid kill-on-bad-exit label mpi nice no-kill \
    open-mode output overlap preserve-env propagate qos quiet quit-on-interrupt signal test-only \
    deadline time time-min unbuffered verbose wait wckey";

/// Splits the command line at each `:`. A part without a command takes the next one's.
pub fn split<'t>(options: &'t Options, arguments: &[OsString]) -> Outcome<Vec<Words<'t>>> {
    let mut parts: Vec<Words<'t>> = Vec::new();
    for words in arguments.split(|word| word == ":") {
        check_component_count(parts.len() + 1)?;
        let mut part = options.split(words)?;
        let earlier = parts.last().into_iter().flat_map(|earlier| &earlier.options);
        let carried = earlier.filter(|(row, _)| CARRIED.split(' ').any(|name| name == row.name()));
        part.options.splice(..0, carried.cloned());
        parts.push(part);
    }
    let mut command = Vec::new();
    for part in parts.iter_mut().rev() {
        if part.operands.is_empty() {
            part.operands.clone_from(&command);
        }
        command.clone_from(&part.operands);
    }
    Ok(parts)
}

/// What is needed to start one step, in one job or component.
pub struct Part {
    pub spec: JobSpec,
    pub environment: Environment,
    pub step: StepOptions,
    pub conduct: Conduct,
    /// With `--multi-prog`, the file and the arguments to add to its commands.
    pub command: Vec<OsString>,
    pub programs: Option<Programs>,
    dependency: String,
    hold: bool,
}

impl Part {
    /// `job` is the existing job or component that it is to run in.
    pub fn read(
        options: &Options,
        words: &Words<'_>,
        variables: &Variables,
        job: Option<JobId>,
    ) -> Outcome<Self> {
        let mut draft = Draft::for_step();
        let inherited = match job {
            Some(_) => inherited::options_in_job(variables, words),
            None => inherited::options_of_job(variables),
        };
        options.apply_variables(&inherited, &mut draft)?;
        draft.apply_words(words, Source::CommandLine)?;
        draft.step.job = job.map(Into::into);
        describe_command(&mut draft, &words.operands, variables)?;
        let programs = words.operands.first().filter(|_| draft.step.multi_prog);
        let programs = programs.map(|file| Programs::read(file)).transpose()?;
        if let Some(tasks) = programs.as_ref().and_then(Programs::tasks) {
            draft.default_tasks(tasks);
        }
        if draft.conduct.verbose && !draft.conduct.quiet {
            draft.notices.extend(draft.listing());
        }
        let request = draft.settle(variables);
        draft.notices.iter().for_each(|notice| notice.print(NAME));
        let Request { spec, mut environment, dependency, hold, .. } =
            request.map_err(|rejection| allocation::refused(rejection, Submitter::Srun))?;
        if let (Some(programs), Some(tasks)) = (&programs, spec.resources.tasks) {
            programs.check(tasks)?;
        }
        draft.step.variables.extend(log_levels(&draft.conduct, words, variables));
        overlay(&mut environment.variables, &draft.step.variables);
        let (Draft { step, conduct, .. }, command) = (draft, words.operands.clone());
        let part = Self { spec, environment, step, conduct, command, programs, dependency, hold };
        extras::test_program(&part, variables).map(|()| part)
    }

    /// The job to ask for, when there is none to run in. The environment goes only to the nodes.
    pub fn job_request(&self) -> Request {
        let mut spec = JobSpec { kind: JobKind::Attended, ..self.spec.clone() };
        spec.process.is_step = true;
        Request {
            spec,
            environment: Environment::default(),
            array: None,
            dependency: self.dependency.clone(),
            hold: self.hold,
        }
    }

    pub fn step_request(&self) -> StepRequest {
        let (step, is_in_job) = (&self.step, self.step.job.is_some());
        let mut resources = Arc::unwrap_or_clone(self.spec.resources.clone());
        // In a step, --exclusive keeps other steps off its CPUs, and takes no more than it needs.
        // Only srun's own job with no count of tasks leaves it the whole of each node.
        let counts_tasks = resources.tasks.or(resources.tasks_per_node).is_some()
            || resources.tasks_per_gpu.is_some();
        let is_exclusive = resources.sharing == Sharing::Exclusive && (is_in_job || counts_tasks);
        if step.external_launcher {
            let Resources { nodes, tasks, tasks_per_node, required_nodes, excluded_nodes, .. } =
                resources;
            resources = Resources {
                nodes,
                tasks,
                tasks_per_node,
                required_nodes,
                excluded_nodes,
                overcommit: true,
                ..Resources::default()
            };
        }
        if step.interactive {
            let one = NodeRange { min: 1, max: 1 };
            (resources.nodes, resources.tasks, resources.tasks_per_node) =
                (Some(one), Some(1), None);
        }
        let chooses_node =
            !resources.required_nodes.is_empty() || !resources.excluded_nodes.is_empty();
        StepRequest {
            name: self.spec.name.clone(),
            command: self.spec.process.submit_line.clone(),
            resources,
            without_gres: step.without_gres,
            all_gpus: step.external_launcher,
            exact: step.exact || is_exclusive,
            overlap: step.overlap || step.external_launcher,
            relative: step.relative.or((step.interactive && !chooses_node).then_some(0)),
            distribution: step.distribution.clone(),
            pack: step.pack,
            whole: step.whole || step.external_launcher,
            time_limit: self.spec.time_limit.filter(|_| is_in_job),
            source_host: self.spec.process.submit_host.clone(),
            source_pid: std::process::id(),
        }
    }
}

/// Slurm's numbers, in which 2 is errors alone and 3 the usual news.
fn log_levels(conduct: &Conduct, words: &Words<'_>, variables: &Variables) -> Table {
    let typed = words.options.iter().filter(|(row, _)| row.name() == "verbose").count();
    let inherited = variables.get("SLURM_DEBUG").and_then(|text| text.to_str()?.parse::<u8>().ok());
    let more = if typed > 0 { typed } else { inherited.unwrap_or(conduct.verbose.into()).into() };
    let level = if conduct.quiet { 2 } else { 3 + more };
    vec![("SLURMD_DEBUG", shown(2)), ("SRUN_DEBUG", shown(level))]
}

fn cut(bytes: &[u8], limit: usize) -> Text {
    bytes.get(..limit).unwrap_or(bytes).into()
}

fn describe_command(draft: &mut Draft, command: &[OsString], variables: &Variables) -> Outcome<()> {
    if command.iter().map(|word| word.len() + 1).sum::<usize>() > MAX_ARGUMENT_BYTES {
        let limit = MAX_ARGUMENT_BYTES >> 20;
        return Err(Failure::error(format!("the command is larger than the limit of {limit} MiB")));
    }
    let program = command.first().map(Path::new).unwrap_or(Path::new(""));
    if draft.spec.name.is_empty() && draft.step.interactive && draft.step.job.is_some() {
        draft.spec.name = "interactive".into();
    } else if draft.spec.name.is_empty() {
        let name = program.file_name().unwrap_or(program.as_os_str());
        draft.spec.name = cut(name.as_encoded_bytes(), MAX_NAME_BYTES);
    }
    submitter::describe(&mut draft.spec.process, variables)?;
    draft.spec.process.command = cut(program.as_os_str().as_encoded_bytes(), MAX_PATH_BYTES);
    Ok(())
}
