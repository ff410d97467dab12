//! The one thread that changes anything. Nothing leaves it before it is stored.

mod command;
mod host;
mod pulse;
mod recovery;
mod requests;
mod roll;
mod round;
mod sessions;
mod vetted;
mod waiting;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use skerry_model::{Refusal, RefusalCode, Timestamp};
use skerry_scheduler::Effect;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};

pub use command::{Arrival, Command, Report, Request, WriterHandle, stopping};
use host::Daemon;
pub use host::Host;
pub use pulse::Pulse;
pub use recovery::Stall;
pub use roll::RollChange;
pub use round::Engine;
use round::{LEAST_ROOM, Outcome, Replies, Round, cannot_save, disk_full};
use sessions::Sessions;
pub use sessions::{Dispatch, OrderSender, SessionId, login_welcome};
pub use vetted::Vetted;
pub use waiting::StepWish;

use crate::attendance::Attendance;
use crate::records::Answers;
use crate::statistics::Statistics;
use crate::store::{Store, StoreResult};
use crate::view::{Site, View, Views};
use crate::waiters::Waiters;
use crate::{now, panic_message};

const QUEUE_LENGTH: usize = 4096;
/// A round ends at either of these, so that its first caller does not wait long for its last.
const ROUND_COMMANDS: usize = 1024;
const ROUND_CONTENT_BYTES: u64 = 4 << 20;
/// The scheduler's timers go by the wall clock, which may be set while the writer sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

enum Next {
    Command(Command),
    TimeUp,
    Closed,
}

pub struct Writer {
    queue: mpsc::Receiver<Command>,
    host: Box<dyn Host>,
    store: Arc<dyn Store>,
    answers: Answers,
    sessions: Sessions,
    views: watch::Sender<Arc<View>>,
    waiters: Arc<Waiters>,
    attendance: Arc<Attendance>,
    statistics: Arc<Statistics>,
}

/// How the writer's thread waits.
struct Rest {
    runtime: Handle,
    pulse: Arc<Pulse>,
}

/// Loads the records, and saves the new epoch together with whatever the scheduler makes of them.
fn take_charge(
    store: &Arc<dyn Store>,
    site: Arc<Site>,
    now: Timestamp,
) -> StoreResult<(Engine, Answers, Outcome)> {
    let mut round = Round::new(now, store.free_bytes()?);
    let (engine, answers) =
        beside(|| Engine::restore(store.clone(), site, &mut round), || Answers::load(&**store))?;
    let (mut engine, answers) = (engine?, answers?);
    let outcome = engine.settle(&mut round)?;
    store.commit(round.writes)?;
    Ok((engine, answers, outcome))
}

/// Does two things at once, the second on a thread of its own.
fn beside<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> std::io::Result<(A, B)> {
    std::thread::scope(|scope| {
        let second = std::thread::Builder::new().spawn_scoped(scope, second)?;
        Ok((first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })
}

impl Writer {
    /// Returns once the state is loaded and the first view is there.
    pub fn start(
        store: Arc<dyn Store>,
        site: Site,
        waiters: Arc<Waiters>,
        attendance: Arc<Attendance>,
        statistics: Arc<Statistics>,
        pulse: Arc<Pulse>,
    ) -> StoreResult<(WriterHandle, Views, JoinHandle<()>)> {
        let (writer, engine, handle, views) =
            Self::open(store, site, waiters, attendance, statistics, now(), Daemon::new)?;
        let rest = Rest { runtime: Handle::current(), pulse };
        let thread = std::thread::Builder::new().name("writer".into());
        Ok((handle, views, thread.spawn(move || writer.run(engine, &rest))?))
    }

    /// A writer without its thread. It works only within [`Self::round`] and [`Self::resume`].
    pub fn open<H: Host + 'static>(
        store: Arc<dyn Store>,
        site: Site,
        waiters: Arc<Waiters>,
        attendance: Arc<Attendance>,
        statistics: Arc<Statistics>,
        now: Timestamp,
        host: impl FnOnce(mpsc::WeakSender<Command>, Views) -> H,
    ) -> StoreResult<(Self, Engine, WriterHandle, Views)> {
        let (engine, answers, outcome) = take_charge(&store, Arc::new(site), now)?;
        let (commands, queue) = mpsc::channel(QUEUE_LENGTH);
        let (views, readers) = watch::channel(outcome.view.clone());
        let host = Box::new(host(commands.downgrade(), readers.clone()));
        let sessions = Sessions::default();
        let mut writer =
            Self { queue, host, store, answers, sessions, views, waiters, attendance, statistics };
        writer.publish(outcome, &mut Replies::default());
        Ok((writer, engine, WriterHandle(commands), readers))
    }

    fn run(mut self, first: Engine, rest: &Rest) {
        let mut engine = Some(first);
        while let Some(stall) = engine.and_then(|engine| self.serve(engine, rest)) {
            self.statistics.recorder.note_stall(true);
            engine = self.recover(stall, rest);
            self.statistics.recorder.note_stall(false);
        }
        self.waiters.close();
    }

    /// Returns None when told to stop.
    fn serve(&mut self, mut engine: Engine, rest: &Rest) -> Option<Stall> {
        loop {
            let sleep = engine.wake_at.map(|at| at.since(self.host.now()).min(LONGEST_SLEEP));
            let first = match self.next(sleep, rest) {
                Next::Command(command) => Some(command),
                Next::TimeUp => None,
                Next::Closed => return None,
            };
            if let Some(stall) = self.round(&mut engine, first) {
                return Some(stall);
            }
        }
    }

    fn next(&mut self, patience: Option<Duration>, rest: &Rest) -> Next {
        rest.pulse.waiting(|| self.receive(patience, &rest.runtime))
    }

    fn receive(&mut self, patience: Option<Duration>, runtime: &Handle) -> Next {
        let queue = &mut self.queue;
        let received = match patience {
            None => Ok(queue.blocking_recv()),
            Some(Duration::ZERO) if queue.is_empty() && !queue.is_closed() => return Next::TimeUp,
            Some(time) => {
                runtime.block_on(async { tokio::time::timeout(time, queue.recv()).await })
            }
        };
        match received {
            Ok(Some(command)) => Next::Command(self.heed_stop(command)),
            Ok(None) => Next::Closed,
            Err(_) => Next::TimeUp,
        }
    }

    /// The next command, if one is there already.
    pub fn take_queued(&mut self) -> Option<Command> {
        self.queue.try_recv().ok().map(|command| self.heed_stop(command))
    }

    fn heed_stop(&mut self, command: Command) -> Command {
        if matches!(command, Command::Stop) {
            self.queue.close();
        }
        command
    }

    /// Gives the stall, if the round ends in one.
    pub fn round(&mut self, engine: &mut Engine, first: Option<Command>) -> Option<Stall> {
        let mut round = match self.room(LEAST_ROOM) {
            Ok(free_bytes) => Round::new(self.host.now(), free_bytes),
            Err(refusal) => {
                let stall = Stall::new(refusal);
                first.into_iter().for_each(|command| self.refuse(command, &stall));
                return Some(stall);
            }
        };
        // A request that trips a bug must not take the cluster down: the store is still sound.
        let built = catch_unwind(AssertUnwindSafe(|| self.build(engine, first, &mut round)));
        let Round { writes, mut replies, .. } = round;
        let outcome = match built {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => return Some(Stall::broken(&error).refusing(replies)),
            Err(panic) => return Some(Stall::new(internal_error(&*panic)).refusing(replies)),
        };
        if !writes.is_empty() {
            let began = Instant::now();
            if let Err(error) = self.store.commit(writes) {
                return Some(Stall::in_doubt(&error, outcome, replies));
            }
            self.statistics.count_commit(began.elapsed());
        }
        if !self.store.is_in_charge() {
            return Some(Stall::new(cannot_save("it no longer leads")));
        }
        self.publish(outcome, &mut replies);
        None
    }

    fn build(
        &mut self,
        engine: &mut Engine,
        first: Option<Command>,
        round: &mut Round,
    ) -> StoreResult<Outcome> {
        engine.begin(round, &mut self.answers);
        let (mut next, mut taken) = (first, 0);
        while let Some(command) = next.take() {
            engine.apply(command, round, &mut self.answers, &mut self.sessions);
            taken += 1;
            if taken < ROUND_COMMANDS && round.content_bytes < ROUND_CONTENT_BYTES {
                next = self.take_queued();
            }
        }
        engine.settle(round)
    }

    /// The free space, if it is at least `needed`.
    fn room(&self, needed: u64) -> Result<u64, Refusal> {
        let free = self.store.free_bytes().map_err(cannot_save)?;
        self.statistics.recorder.note_free_bytes(free);
        if free < needed { Err(disk_full(free, needed)) } else { Ok(free) }
    }

    /// The view goes first, so that whoever is answered or woken finds the change in it.
    fn publish(&mut self, outcome: Outcome, replies: &mut Replies) {
        self.statistics.count_cycle(outcome.counts, outcome.scheduling_time);
        let Outcome { view, epoch, effects, changed, new_wards, inherited_wards, .. } = outcome;
        // Freeing the old view can wait until the callers are on their way.
        let outdated = self.views.send_replace(view.clone());
        inherited_wards.into_iter().for_each(|ward| self.attendance.inherit(ward));
        new_wards.into_iter().for_each(|(ward, route)| self.attendance.expect(ward, route));
        replies.release();
        for effect in effects {
            match effect {
                Effect::Order { node, order } => {
                    self.sessions.send(&node, epoch, Dispatch::Attempt(order))
                }
                Effect::StepOrder { node, step, order } => {
                    self.sessions.send(&node, epoch, Dispatch::Step(step, order))
                }
                Effect::HealthStored { node, number } => {
                    self.sessions.send(&node, epoch, Dispatch::HealthStored(number))
                }
                Effect::Reboot { node, program } => {
                    self.sessions.send(&node, epoch, Dispatch::Reboot(program))
                }
                // The engine has heeded it.
                Effect::StepRoom(_) => {}
                Effect::Finished(job) => self.waiters.wake(job),
                Effect::Hook { job, hook } => self.host.start_hook(job, hook),
                Effect::Mail { job, event, array } => {
                    self.host.post(&view.site.settings, job, event, array)
                }
            }
        }
        changed.into_iter().for_each(|job| self.waiters.wake(job));
        let Outcome { scheduling_time, counts, started, changes, .. } = outcome;
        self.statistics.recorder.count_batch(scheduling_time, counts, &started, &changes);
        drop(outdated);
    }
}

fn internal_error(panic: &(dyn std::any::Any + Send)) -> Refusal {
    let cause = format!("the controller met a bug and is reloading: {}", panic_message(panic));
    RefusalCode::CannotSave.because(cause)
}
