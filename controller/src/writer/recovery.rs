//! The one way back from a failed commit or a full disk: reopen, reload, and let the agents return.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use skerry_model::{Refusal, RefusalCode};

use super::round::{Engine, LEAST_ROOM, Outcome, Replies, cannot_save};
use super::sessions::Sessions;
use super::{Command, Next, Rest, Writer, internal_error, take_charge};
use crate::records::{RequestKey, read_meta};
use crate::store::{StoreError, StoreResult, Writes};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long the callers of a failed batch wait to learn whether it landed.
const PATIENCE: Duration = Duration::from_secs(2);

/// Why the writer takes no changes. Meanwhile the last view is served, and running jobs go on.
pub struct Stall {
    pub refusal: Refusal,
    must_reopen: bool,
    /// The batch whose commit failed, until the reopened store tells whether it landed.
    doubtful: Option<Outcome>,
    replies: Replies,
}

impl Stall {
    pub fn new(refusal: Refusal) -> Self {
        Self { refusal, must_reopen: false, doubtful: None, replies: Replies::default() }
    }

    pub fn broken(error: &StoreError) -> Self {
        Self { must_reopen: true, ..Self::new(cannot_save(error)) }
    }

    pub fn in_doubt(error: &StoreError, outcome: Outcome, replies: Replies) -> Self {
        Self { doubtful: Some(outcome), replies, ..Self::broken(error) }
    }

    /// For a round that never came to its commit.
    pub fn refusing(self, mut replies: Replies) -> Self {
        replies.refuse(&self.refusal);
        self
    }

    pub fn give_up_on_callers(&mut self) {
        self.replies.refuse(&self.doubt());
    }

    fn doubt(&self) -> Refusal {
        let cause = format!("{}; this change may or may not have been saved", self.refusal.cause);
        RefusalCode::CannotSave.because(cause)
    }
}

impl Writer {
    /// Returns None when told to stop, or deposed. Callers who get no answer ask the next controller.
    pub(super) fn recover(&mut self, mut stall: Stall, rest: &Rest) -> Option<Engine> {
        if !self.store.is_in_charge() {
            return None;
        }
        tracing::error!("taking no changes: {}", stall.refusal.cause);
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            match rest.pulse.loading(|| self.resume(&mut stall)) {
                Ok(engine) => {
                    tracing::warn!("the state is reloaded: taking changes again");
                    return Some(engine);
                }
                Err(_) if !self.store.is_in_charge() => return None,
                Err(refusal) => stall.refusal = refusal,
            }
            if began.elapsed() > PATIENCE {
                stall.give_up_on_callers();
            }
            let retry_at = Instant::now() + pause;
            while let Some(left) = retry_at.checked_duration_since(Instant::now()) {
                match self.next(Some(left), rest) {
                    Next::Command(command) => self.refuse(command, &stall),
                    Next::TimeUp => break,
                    Next::Closed => return None,
                }
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// One try at ending the stall.
    pub fn resume(&mut self, stall: &mut Stall) -> Result<Engine, Refusal> {
        if stall.must_reopen {
            self.reopen(stall).map_err(cannot_save)?;
        }
        // With a margin, so that a disk on the brink does not have the state reloaded over and over.
        self.room(2 * LEAST_ROOM)?;
        let site = self.views.borrow().site.clone();
        let resumed =
            catch_unwind(AssertUnwindSafe(|| take_charge(&self.store, site, self.host.now())));
        let (engine, answers, outcome) =
            resumed.map_err(|panic| internal_error(&*panic))?.map_err(|error| {
                stall.must_reopen = true;
                cannot_save(error)
            })?;
        self.answers = answers;
        // The new scheduler knows no agent. Registering again also brings back the dropped reports.
        self.sessions = Sessions::default();
        self.publish(outcome, &mut Replies::default());
        Ok(engine)
    }

    fn reopen(&mut self, stall: &mut Stall) -> StoreResult<()> {
        self.store.reopen()?;
        let stored = read_meta(&*self.store)?.batch;
        stall.must_reopen = false;
        match stall.doubtful.take() {
            Some(outcome) if outcome.view.batch <= stored => {
                self.publish(outcome, &mut stall.replies);
            }
            _ => stall.replies.refuse(&stall.refusal),
        }
        Ok(())
    }

    /// A repeat of a request that was stored earlier still gets its answer. Until the store is
    /// reopened it also shows the batch whose commit failed, which it may yet lose.
    fn answer_in(&self, stall: &Stall, key: RequestKey) -> Result<Vec<u8>, Refusal> {
        if stall.doubtful.as_ref().is_some_and(|batch| self.answers.time_of(key) == Some(batch.at))
        {
            return Err(stall.doubt());
        }
        let first = self.answers.find(key, &Writes::new(), &*self.store);
        first.map_err(|_| stall.doubt())?.ok_or_else(|| stall.refusal.clone())
    }

    pub fn refuse(&self, command: Command, stall: &Stall) {
        let refusal = stall.refusal.clone();
        match command {
            Command::Request(key, _, reply) => drop(reply.send(self.answer_in(stall, key))),
            Command::Estimate(_, reply) => drop(reply.send(Err(refusal))),
            Command::Explain(_, _, reply) => drop(reply.send(Err(refusal))),
            Command::Reconfigure(_, reply) | Command::Tune(_, reply) => {
                drop(reply.send(Err(refusal)))
            }
            Command::Enrol(_, reply) => drop(reply.send(Err(refusal))),
            Command::Register(_, reply) => drop(reply.send(Err(refusal))),
            // The reloaded state asks for the hook again.
            Command::HookEnded(..) => {}
            // Agents report again, and wards are awaited afresh, once the state is reloaded.
            Command::Report(..) | Command::GpuUse(..) | Command::Abandon(_) | Command::Stop => {}
        }
    }
}
