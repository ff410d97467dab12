//! The real writer, given its turns by the agenda in place of a thread.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use skerry_config::Settings;
use skerry_model::{AttemptId, ControllerHook, Job, MailEvent, Timestamp};
use skerry_scheduler::ArrayOutcome;

use super::sights::Sight;
use super::world::World;
use crate::lock;
use crate::view::{Site, View, Views};
use crate::waiters::Waiters;
use crate::writer::{Command, Engine, Host, Stall, Writer, WriterHandle};

const STALL_PAUSE: Duration = Duration::from_millis(500);
const STALL_PATIENCE: Duration = Duration::from_secs(2);

/// Shared between the world and the writer.
#[derive(Clone, Default)]
struct Surroundings {
    now: Arc<Mutex<Timestamp>>,
    hooks: Arc<Mutex<Vec<(AttemptId, ControllerHook)>>>,
}

impl Host for Surroundings {
    fn now(&self) -> Timestamp {
        *lock(&self.now)
    }

    fn start_hook(&self, job: Arc<Job>, hook: ControllerHook) {
        lock(&self.hooks).push((job.attempt(), hook));
    }

    fn post(&self, _: &Arc<Settings>, _: Arc<Job>, _: MailEvent, _: Option<ArrayOutcome>) {}
}

enum State {
    Serving(Box<Engine>),
    Stalled { stall: Box<Stall>, since: Timestamp },
}

pub struct Controller {
    writer: Writer,
    state: State,
    handle: WriterHandle,
    views: Views,
    surroundings: Surroundings,
    /// Tells this process from those before and after it.
    process: u64,
    next_turn: Option<Timestamp>,
    /// It dies in the next commit that fails.
    pub dies_in_commit: bool,
    /// It dies once it has next stored a batch and acted on it.
    pub dies_after_commit: bool,
}

impl Controller {
    pub fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }

    /// It takes changes, and has heard all that has reached it.
    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Serving(_)) && self.handle.backlog() == 0
    }

    /// Gives the time of its next turn, if no command comes first.
    fn work(&mut self, now: Timestamp) -> Option<Timestamp> {
        *lock(&self.surroundings.now) = now;
        match &mut self.state {
            State::Serving(engine) => {
                let first = self.writer.take_queued();
                let Some(stall) = self.writer.round(engine, first) else { return engine.wake_at };
                self.state = State::Stalled { stall: stall.into(), since: now };
            }
            State::Stalled { stall, since } => {
                while let Some(command) = self.writer.take_queued() {
                    self.writer.refuse(command, stall);
                }
                match self.writer.resume(stall) {
                    Ok(engine) => self.state = State::Serving(engine.into()),
                    Err(refusal) => {
                        stall.refusal = refusal;
                        if now.since(*since) > STALL_PATIENCE {
                            stall.give_up_on_callers();
                        }
                        return Some(now.plus(STALL_PAUSE));
                    }
                }
            }
        }
        Some(now)
    }

    fn stall(&self) -> Option<String> {
        let State::Stalled { stall, .. } = &self.state else { return None };
        Some(stall.refusal.cause.clone())
    }
}

impl World {
    pub fn start_controller(&mut self) {
        self.disk.state().lose_cache();
        let surroundings = Surroundings::default();
        let opened = Writer::open(
            self.disk.clone(),
            Site::new(self.settings.clone()),
            Waiters::new().into(),
            Arc::default(),
            Arc::default(),
            self.now,
            |_, _| surroundings.clone(),
        );
        let (writer, engine, handle, views) = match opened {
            Ok(opened) => opened,
            Err(error) => {
                assert!(self.disk.state().is_broken, "the controller cannot start: {error}");
                self.note("controller", "FAULT: dies in its first commit");
                self.keep_books();
                return self.after(STALL_PAUSE, Self::start_controller);
            }
        };
        self.note("controller", "starts");
        self.controller = Some(Controller {
            writer,
            state: State::Serving(engine.into()),
            handle,
            views,
            surroundings,
            process: self.next_serial(),
            next_turn: None,
            dies_in_commit: false,
            dies_after_commit: false,
        });
        self.pass_on();
        self.wake_controller(self.now);
    }

    /// Queues a command. Those that come close together share a batch.
    pub fn tell(&mut self, command: Command) {
        let Some(controller) = &self.controller else { return };
        controller.handle.mention(command);
        let delay = self.dice.millis(0..=30);
        self.wake_controller(self.now.plus(delay));
    }

    fn wake_controller(&mut self, at: Timestamp) {
        let at = at.max(self.now.plus(Duration::from_millis(1)));
        let Some(controller) = &mut self.controller else { return };
        if controller.next_turn.is_none_or(|planned| at < planned) {
            controller.next_turn = Some(at);
            self.at(at, Self::give_turn);
        }
    }

    fn give_turn(&mut self) {
        let now = self.now;
        let is_due = |controller: &&mut Controller| controller.next_turn == Some(now);
        let Some(controller) = self.controller.as_mut().filter(is_due) else { return };
        controller.next_turn = None;
        let (before, was_broken) = (controller.stall(), self.disk.state().is_broken);
        let (next_turn, stall) = (controller.work(now), controller.stall());
        let (dies_in, dies_after) = (controller.dies_in_commit, controller.dies_after_commit);
        let (is_broken, is_full, has_landed) = {
            let disk = self.disk.state();
            (disk.is_broken, disk.is_full, !disk.landed.is_empty())
        };
        if stall != before {
            self.note("controller", stall.as_deref().unwrap_or("takes changes again"));
        }
        if let Some(cause) = stall {
            assert!(is_broken || is_full, "the writer has stalled on a sound disk: {cause}");
        }
        // Whatever the writer has let out by now has left, even if it dies.
        self.pass_on();
        match (is_broken && !was_broken, has_landed) {
            (true, false) if dies_in => return self.crash_controller(Sight::CrashInLostCommit),
            (true, true) if dies_in => return self.crash_controller(Sight::CrashInLandedCommit),
            (false, true) if dies_after => return self.crash_controller(Sight::CrashAfterCommit),
            (true, false) => self.suffer_failed_commit(Sight::FailedCommitLost),
            (true, true) => self.suffer_failed_commit(Sight::FailedCommitLanded),
            (false, _) => {}
        }
        next_turn.into_iter().for_each(|at| self.wake_controller(at));
    }

    /// Takes up what the writer has stored, answered, ordered and started.
    fn pass_on(&mut self) {
        self.keep_books();
        self.collect_answers();
        self.relay_orders();
        let Some(controller) = &self.controller else { return };
        let hooks = std::mem::take(&mut *lock(&controller.surroundings.hooks));
        let process = controller.process;
        for (attempt, hook) in hooks {
            let has_failed = self.befalls(self.weather.failing_hooks);
            let (failure, time) = (has_failed.then(|| "exit 1".into()), self.dice.seconds(0..=3));
            self.after(time, move |world| {
                if world.controller.as_ref().is_some_and(|it| it.process == process) {
                    world.note("controller", format_args!("{hook} of {attempt}: {failure:?}"));
                    world.tell(Command::HookEnded(attempt, hook, failure));
                }
            });
        }
    }

    pub fn crash_controller(&mut self, when: Sight) {
        if self.controller.take().is_none() {
            return;
        }
        self.saw(when);
        self.note("controller", format_args!("FAULT: {when:?}"));
        self.collect_answers();
        self.lose_sessions();
        let absence = if self.dice.percent(20) { 10..=60 } else { 0..=2 };
        let absence = self.dice.seconds(absence);
        self.after(absence, Self::start_controller);
    }
}
