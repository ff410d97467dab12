//! What each node is asked to run, and where srun's own ends of the tasks' streams lead.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use skerry_model::variables::{self, Allocation, Table, shown};
use skerry_model::{IndexSet, Job, OpenMode, PatternValues, Step, StepShare, Text};
use skerry_supervisor::protocol::Limit;
use skerry_supervisor::stream::{LimitNames, Mpi, StepLaunch, TaskLaunch, WindowSize};
use skerry_supervisor::stream::{World, WorldNode};

use super::broadcast::Copies;
use super::part::Part;
use super::streams::{End, LocalFiles, Route};
use crate::slurm::failure::Outcome;
use crate::slurm::job_options::Variables;
use crate::slurm::step_io::{Lines, Outlets, label};

/// A part that has been given its step.
pub struct Granted {
    pub part: Part,
    pub job: Arc<Job>,
    pub step: Step,
    /// The world's rank of the step's first task.
    pub first_rank: u32,
    /// From `--bcast`, once the nodes have them.
    pub copies: Option<Copies>,
}

impl Granted {
    /// Its tasks' ranks in the world.
    pub fn ranks(&self) -> IndexSet {
        let end = self.first_rank.saturating_add(self.step.tasks());
        IndexSet::first_n(end).difference(&IndexSet::first_n(self.first_rank))
    }

    pub fn world_ranks<'a>(&self, share: &'a StepShare) -> impl Iterator<Item = u32> + use<'a> {
        let first = self.first_rank;
        share.ranks.iter().map(move |rank| rank.saturating_add(first))
    }

    /// The node of a rank of the world, if the rank is this step's.
    pub fn node_of(&self, rank: u32) -> Option<&str> {
        let holds = |share: &&StepShare| self.world_ranks(share).any(|own| own == rank);
        self.step.shares.iter().find(holds).map(|share| share.node.as_str())
    }

    /// What the `%` patterns stand for in the step as a whole.
    pub fn patterns(&self) -> PatternValues<'_> {
        PatternValues {
            job: self.job.id,
            array: self.job.submitted_id(),
            array_task: self.job.task(),
            name: &self.job.spec.name,
            user: &self.job.owner.user,
            node: None,
            step: Some(self.step.id.number.0),
            node_position: 0,
            rank: 0,
        }
    }

    /// A step that asks for no memory in an existing job is told the job's, even if its caller has
    /// cleared the variable, as Snakemake does.
    fn inherited_memory(&self) -> Table {
        let inherits = self.part.spec.resources.memory.is_none() && self.part.step.job.is_some();
        let job = Allocation::of_job(&self.job).filter(|_| inherits);
        let mut table = job.map(|job| job.request()).unwrap_or_default();
        table.retain(|(name, _)| name.starts_with("SLURM_MEM_PER_"));
        table
    }

    /// What every node of the step is told alike.
    fn common(&self) -> StepLaunch {
        let Part { spec, environment, step, command, .. } = &self.part;
        let limit =
            |it: &skerry_proto::v1::ResourceLimit| Limit { name: it.name.clone(), soft: it.soft };
        let task_hook = |path: &Option<Text>| {
            let path = path.as_ref().filter(|path| super::extras::names_program(path));
            path.map(|path| spec.process.resolve(path).into_bytes()).unwrap_or_default()
        };
        StepLaunch {
            environment: environment.variables.clone(),
            work_dir: spec.process.work_dir.as_bytes().into(),
            umask: spec.process.umask,
            limits: environment.limits.iter().map(limit).collect(),
            command: command.iter().map(|word| word.as_bytes().into()).collect(),
            append: spec.process.open_mode == Some(OpenMode::Append),
            cpu_bind: step.cpu_bind.clone(),
            gpu_bind: step.gpu_bind.clone(),
            propagate: spec.process.propagate.clone().map(|names| LimitNames { names }),
            task_prolog: task_hook(&step.task_prolog),
            task_epilog: task_hook(&step.task_epilog),
            ..StepLaunch::default()
        }
    }
}

fn assignment(name: &str, value: &Text) -> Vec<u8> {
    [name.as_bytes(), b"=", value.as_bytes()].concat()
}

/// Lays `table` over an environment. What has no value there is removed.
pub fn overlay(environment: &mut Vec<Vec<u8>>, table: &Table<impl AsRef<str>>) {
    let is_named = |entry: &[u8], name: &str| {
        entry.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
    };
    environment.retain(|entry| !table.iter().any(|(name, _)| is_named(entry, name.as_ref())));
    let set = table.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    environment.extend(set.map(|(name, value)| assignment(name.as_ref(), value)));
}

/// Makes the launches of all the steps that one srun starts, and opens the files that are srun's.
pub struct Planner<'a> {
    steps: &'a [Granted],
    variables: &'a Variables,
    mpi: Mpi,
    /// The size of the first task's terminal, if it is to have one.
    window: Option<WindowSize>,
    world: World,
    pub files: LocalFiles,
    pub outlets: Outlets,
}

impl<'a> Planner<'a> {
    pub fn new(
        steps: &'a [Granted],
        variables: &'a Variables,
        mpi: Mpi,
        window: Option<WindowSize>,
    ) -> Self {
        let nodes = steps.iter().filter(|_| mpi != Mpi::None).flat_map(|it| {
            let node = |share: &StepShare| WorldNode {
                name: share.node.clone(),
                ranks: it.world_ranks(share).collect(),
            };
            it.step.shares.iter().map(node)
        });
        let world = World {
            name: steps.first().map(|first| first.step.id.to_string()).unwrap_or_default(),
            size: steps.last().map_or(0, |last| last.first_rank.saturating_add(last.step.tasks())),
            position: 0,
            nodes: nodes.collect(),
            // The standard library keys each hasher with the kernel's random bytes.
            secret: RandomState::new().hash_one(()),
        };
        let (files, outlets) = Default::default();
        Self { steps, variables, mpi, window, world, files, outlets }
    }

    /// A launch for each of the step's nodes. The steps must come in their order.
    pub fn launches(&mut self, granted: &Granted) -> Outcome<Vec<StepLaunch>> {
        let (mpi, overrides) = (self.mpi.into(), self.overrides(granted));
        let common = StepLaunch { mpi, overrides, ..granted.common() };
        let routes = Route::of(&granted.part.spec.process, self.world.size);
        let mut launches = Vec::new();
        for (share, node_position) in granted.step.shares.iter().zip(0..) {
            let on_node =
                PatternValues { node: Some(&share.node), node_position, ..granted.patterns() };
            let mut launch = StepLaunch { world: self.world.clone(), ..common.clone() };
            granted.copies.iter().for_each(|copies| copies.redirect(&mut launch, &share.node));
            for rank in granted.world_ranks(share) {
                launch.tasks.push(self.task(
                    granted,
                    &routes,
                    &PatternValues { rank, ..on_node },
                )?);
            }
            self.world.position += 1;
            launches.push(launch);
        }
        Ok(launches)
    }

    fn overrides(&self, granted: &Granted) -> Vec<Vec<u8>> {
        let mut table = Table::new();
        if let [leader, _, ..] = self.steps {
            table = variables::of_steps(&Vec::from_iter(self.steps.iter().map(|it| &it.step)));
            table.extend(["SLURM_JOB_ID", "SLURM_JOBID"].map(|name| (name, shown(leader.job.id))));
        }
        table.extend(granted.inherited_memory());
        if granted.part.step.is_named {
            table.push(("SLURM_JOB_NAME", Some(granted.step.name.clone())));
        }
        if granted.part.step.preserve_sizes {
            let sizes = ["SLURM_NNODES", "SLURM_NPROCS", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE"];
            table.extend(sizes.map(|name| (name, self.variables.get(name).map(Text::from))));
        }
        if let Some(WindowSize { rows, columns }) = self.window {
            table.extend([
                ("SLURM_PTY_WIN_COL", shown(columns)),
                ("SLURM_PTY_WIN_ROW", shown(rows)),
            ]);
        }
        let mut overrides: Vec<Vec<u8>> = table
            .iter()
            .filter_map(|(name, value)| Some(assignment(name, value.as_ref()?)))
            .collect();
        if granted.part.step.preserve_sizes && granted.part.step.interactive {
            // An srun in the shell would take the shell's one task and node for the job's size.
            for name in ["SLURM_NNODES", "SLURM_NPROCS", "SLURM_NTASKS"] {
                if self.variables.get(name).is_none() {
                    overrides.push(name.as_bytes().to_vec());
                }
            }
        }
        overrides
    }

    fn task(
        &mut self,
        granted: &Granted,
        routes: &[Route; 3],
        task: &PatternValues<'_>,
    ) -> Outcome<TaskLaunch> {
        let (Part { spec, step, command, programs, .. }, rank) = (&granted.part, task.rank);
        let terminal = self.window.filter(|_| rank == 0);
        let [stdin, stdout, stderr] = routes.each_ref().map(|route| match self.window {
            Some(_) => Route::Own(Some(0)).end(task, &spec.process),
            None => route.end(task, &spec.process),
        });
        let is_labelled = step.label && self.window.is_none();
        let label = if is_labelled { label(rank, self.world.size) } else { Vec::new() };
        // A task alone has nobody's lines to mix with.
        let is_alone = !is_labelled && (self.world.size == 1 || terminal.is_some());
        let lines = Lines::new(label.clone(), !step.unbuffered && !is_alone);
        self.files.open_input(&stdin)?;
        for (end, is_error) in [(&stdout, false), (&stderr, true)] {
            if let Some(file) = self.files.output(end, is_error, &spec.process)? {
                self.outlets.add(rank, is_error, &file, lines.clone());
            }
        }
        let own_command = programs.as_ref().map(|programs| {
            let added = command.iter().skip(1).map(|word| word.as_bytes().into());
            programs.command(rank - granted.first_rank).into_iter().chain(added).collect()
        });
        let [stdin, stdout, stderr] = [stdin, stdout, stderr].each_ref().map(End::on_node);
        Ok(TaskLaunch {
            rank,
            command: own_command.unwrap_or_default(),
            stdin,
            stdout,
            stderr,
            terminal,
            label,
            unbuffered: step.unbuffered,
        })
    }
}
