//! The life of a step's process: one loop over its supervisor, its callers, its tasks and MPI.

mod memory;
mod phases;

use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal::{SIGCHLD, SIGCONT};
use nix::sys::signalfd::SignalFd;
use nix::sys::stat::{Mode, umask};
use nix::unistd::setsid;
use prost::Message;

use super::callers::{Callers, refuse};
use super::input::Inputs;
use super::orders::{Envelope, Order, Stop};
use super::output::Outputs;
use super::tasks::Tasks;
use super::wiring::{Problem, Wiring};
use crate::cgroup::memory::Lookout;
use crate::cgroup::{Entrance, Leaf};
use crate::child::groups::Groups;
use crate::child::task::Program;
use crate::child::task_hook::TaskHooks;
use crate::child::{self, cannot, identity, limits};
use crate::connection::Connection;
use crate::mpi::Server;
use crate::protocol::{Plan, Role};
use crate::stream::{FromStep, Halt, StepPlan, ToStep};
use crate::tally::TrafficMeter;
use crate::wait::{Ready, take_signals, wait};
use crate::{Folder, tree};
use phases::Phase;

/// The exit code of a step's process that has no child left. After any other the supervisor sweeps.
pub const LEFT_NOTHING: i32 = 0;
const READ_BYTES: usize = 256 << 10;

struct Step<'a> {
    job: &'a Plan,
    plan: &'a StepPlan,
    program: Program<'a>,
    /// None once it has died.
    supervisor: Option<Connection>,
    signals: SignalFd,
    callers: Callers,
    inputs: Inputs,
    outputs: Outputs,
    tasks: Tasks,
    meter: TrafficMeter,
    /// For as long as a task runs.
    mpi: Option<Server>,
    phase: Phase,
    stop: Option<Stop>,
    failure: Problem,
    has_children: bool,
    /// How many tasks are held to have run out of memory.
    blamed: u64,
    lookout: Lookout,
}

/// Runs in a new child of the supervisor.
pub fn run(
    job: &Plan,
    groups: Groups,
    folder: &Folder,
    plan: StepPlan,
    supervisor: Connection,
    srun: OwnedFd,
) {
    let (leaf, meter) = (Leaf::Step(plan.number), TrafficMeter::open());
    let (signals, entrance) = match leave_root(job, groups, leaf) {
        Ok(kept) => kept,
        Err(problem) => return refuse(srun, None, problem),
    };
    let mut step = Step {
        job,
        plan: &plan,
        program: program(job, &plan, folder, entrance),
        supervisor: Some(supervisor),
        signals,
        callers: Callers::default(),
        inputs: Inputs::default(),
        outputs: Outputs::default(),
        tasks: Tasks::default(),
        meter,
        mpi: None,
        phase: Phase::running(),
        stop: None,
        failure: Problem::new(),
        has_children: true,
        blamed: 0,
        lookout: Lookout::new(&job.cgroups, leaf, &plan.launch.environment),
    };
    step.callers.attach(Role::Launcher, srun);
    match step.launch() {
        Ok(()) => step.callers.send(FromStep::Started(true)),
        Err(problem) => step.fail(problem),
    }
    step.see_through();
    if !step.has_children {
        child::exit(LEFT_NOTHING);
    }
}

fn leave_root(job: &Plan, groups: Groups, leaf: Leaf) -> Result<(SignalFd, Entrance), Problem> {
    let failed = |error| cannot("set up", b"the step's process", error);
    let signals = take_signals(&[SIGCHLD]).map_err(failed)?;
    // The session marks what it leaves if it is killed.
    setsid().map_err(failed)?;
    let entrance = job.cgroups.enter(Leaf::Helpers).and_then(|()| job.cgroups.entrance(leaf));
    let entrance = entrance.map_err(|error| format!("cannot confine the step: {error}"))?;
    identity::assume_with(job.uid, job.gid, groups).map_err(|failure| failure.explanation)?;
    if !job.cgroups.is_empty() {
        // The entrance has root's rights, so the owner must not get at it.
        prctl::set_dumpable(false).map_err(failed)?;
    }
    prctl::set_child_subreaper(true).map_err(failed)?;
    prctl::set_name(c"skerry-step").map_err(failed)?;
    // So that it sees its supervisor die even while the job is suspended.
    prctl::set_pdeathsig(SIGCONT).map_err(failed)?;
    limits::bind_to(&job.cpus);
    Ok((signals, entrance))
}

fn program<'a>(
    job: &'a Plan,
    plan: &'a StepPlan,
    folder: &Folder,
    entrance: Entrance,
) -> Program<'a> {
    let launch = &plan.launch;
    Program {
        launch,
        entrance,
        markers: [folder.marker(), folder.step_marker(plan.number)],
        open_files: getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024)),
        hooks: TaskHooks {
            prologs: [&job.hooks.task_prolog, &launch.task_prolog],
            epilogs: [&launch.task_epilog, &job.hooks.task_epilog],
        },
    }
}

impl Step<'_> {
    fn launch(&mut self) -> Result<(), Problem> {
        let launch = &self.plan.launch;
        umask(Mode::from_bits_truncate(launch.umask));
        // Each task takes three descriptors or four.
        let (_, most) = self.program.open_files;
        setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
        let wiring = Wiring::new(&mut self.inputs, &mut self.outputs, launch.append);
        let mpi = self.mpi.insert(Server::start(launch)?);
        self.tasks.start(&self.program, &self.plan.placements, wiring, mpi)
    }

    fn see_through(&mut self) {
        let mut buffer = vec![0; READ_BYTES];
        let mut ready = Ready::default();
        loop {
            // First, so that tasks that have ended by themselves are not taken for stopped ones.
            self.reap();
            self.hear_supervisor();
            self.callers.read(&ready, &mut buffer);
            self.hear_callers();
            self.serve_mpi();
            for rank in self.outputs.pump(Some(&ready), &mut buffer, &mut self.callers) {
                self.inputs.close_hung_up(rank);
            }
            self.inputs.pump(&mut self.callers);
            if let Some(fault) = self.callers.take_fault() {
                self.fail(fault.to_string().into());
            }
            if matches!(self.phase, Phase::Running { .. }) {
                self.look_out();
            }
            self.advance(&mut buffer);
            self.callers.write();
            if self.phase == Phase::Leaving && self.callers.is_delivered() {
                return;
            }
            ready = self.wait();
        }
    }

    fn wait(&self) -> Ready {
        let own = self.supervisor.iter().map(AsFd::as_fd).chain([self.signals.as_fd()]);
        let mut descriptors = self.outputs.descriptors(&self.callers);
        descriptors.extend(own.map(|own| PollFd::new(own, PollFlags::POLLIN)));
        descriptors.extend(self.callers.descriptors().chain(self.inputs.descriptors()));
        descriptors.extend(self.mpi.iter().flat_map(Server::descriptors));
        wait(descriptors, self.deadline())
    }

    fn reap(&mut self) {
        while let Ok(Some(_)) = self.signals.read_signal() {}
        let mut ends = Vec::new();
        self.has_children = child::reap_all(&self.meter, |pid, exit| {
            let (program, placements) = (&self.program, &self.plan.placements);
            ends.extend(self.tasks.on_exit_with_epilog((pid, exit), program, placements));
        });
        let last = ends.last().filter(|_| !self.tasks.are_running()).map(|end| end.rank);
        for end in ends {
            let judged = self.judge(end, last == Some(end.rank));
            self.inputs.close(end.rank);
            self.callers.send(FromStep::TaskEnded(judged));
            self.mpi.iter_mut().for_each(|mpi| mpi.task_ended(end));
        }
    }

    fn hear_supervisor(&mut self) {
        while let Some(Ok(received)) = self.supervisor.as_ref().map(Connection::receive) {
            let Some(mut packet) = received else {
                self.supervisor = None;
                self.stop(Stop::step(Halt::NodeFailure));
                return self.callers.hang_up();
            };
            let order = Envelope::decode(&*packet.bytes).ok().and_then(|envelope| envelope.order);
            match (order, packet.descriptors.pop()) {
                (Some(Order::Attach(role)), Some(stream)) => {
                    self.callers.attach(role.try_into().unwrap_or(Role::Onlooker), stream);
                }
                (Some(Order::Inspect(_)), Some(socket)) => {
                    self.tasks.sample_memory();
                    let usage = self.tasks.usage().with_processes(&self.processes());
                    usage.answer(self.tasks.readings(), socket);
                }
                (Some(Order::Signal(signal)), _) => tree::signal_all(&self.processes(), &[signal]),
                (Some(Order::Stop(stop)), _) => self.stop(stop),
                _ => {}
            }
        }
    }

    fn hear_callers(&mut self) {
        while let Some(message) = self.callers.next_urgent() {
            match (message, &mut self.mpi) {
                (ToStep::Signal(signal), _) => tree::signal_all(&self.processes(), &[signal]),
                (ToStep::Resize(size), _) => self.tasks.resize(size),
                // An `srun` in the script shares the job's SIGTERM, which must not cut the tasks' time.
                (ToStep::Kill(_), _) if self.stop.is_some_and(|stop| stop.of_job.is_some()) => {}
                (ToStep::Kill(_), _) => self.stop(Stop::step(Halt::Cancelled)),
                (ToStep::Peer(message), Some(mpi)) => mpi.receive(message),
                (ToStep::Peer(_) | ToStep::Input(_), _) => {}
            }
        }
    }

    fn serve_mpi(&mut self) {
        let Some(mpi) = &mut self.mpi else { return };
        mpi.serve();
        while let Some(message) = mpi.next_message() {
            self.callers.send(message);
        }
        if !self.tasks.are_running() {
            self.mpi = None;
            self.reap();
        }
    }

    /// The tasks and all that they have started. Their epilogs are spared the step's signals.
    fn processes(&self) -> Vec<i32> {
        let helper = self.mpi.as_ref().and_then(Server::helper);
        tree::descendants(&Vec::from_iter(self.tasks.epilogs().chain(helper)))
    }
}
