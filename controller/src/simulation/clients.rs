//! Commands on their way to the controller. Each is tried again under its key until it is answered.

use std::collections::BTreeSet;
use std::time::Duration;

use prost::Message;
use skerry_model::{Caller, JobAction, JobFilter, JobId, NodeUpdate, Refusal, Step, StepId};
use skerry_model::{StepRequest, Timestamp, Uid};
use skerry_proto::{Wire, v1};
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::sights::Sight;
use super::workload::index_of;
use super::world::World;
use crate::directory::Route;
use crate::records::RequestKey;
use crate::writer::{Command, Request, StepWish};

const PATIENCE: Duration = Duration::from_secs(30);
const ROOT: Caller = Caller { uid: Uid(0), is_admin: true };

#[derive(Clone)]
pub enum Wish {
    /// By its place in the world's work.
    Submit(usize),
    Control(JobId, JobAction),
    Step(JobId, Box<StepRequest>),
    CancelStep(StepId),
    Nodes(NodeUpdate),
}

#[derive(Clone)]
struct Call {
    wish: Wish,
    key: u64,
    until: Timestamp,
}

type Answer = Result<Vec<u8>, Refusal>;

#[derive(Default)]
pub struct Clients {
    /// The tries that have reached the controller.
    open: Vec<(Call, oneshot::Receiver<Answer>)>,
    /// The keys of those that have succeeded, whether or not the answer got back.
    granted: BTreeSet<u64>,
    /// Tries on their way.
    travelling: u32,
}

impl Clients {
    pub fn are_done(&self) -> bool {
        self.open.is_empty() && self.travelling == 0
    }
}

impl World {
    pub fn ask(&mut self, wish: Wish) {
        let key = self.next_serial();
        let words = match &wish {
            Wish::Submit(work) => format!("sbatch {}", self.work[*work].words),
            Wish::Control(job, action) => format!("{action:?} job {job}"),
            Wish::Step(job, _) => format!("srun in job {job}"),
            Wish::CancelStep(step) => format!("scancel {step}"),
            Wish::Nodes(NodeUpdate { nodes, action, .. }) => format!("{action:?} node {nodes}"),
        };
        self.note("client", format_args!("call {key}: {words}"));
        let call = Call { wish, key, until: self.now.plus(PATIENCE) };
        if self.befalls(self.weather.repeats * 3) {
            self.saw(Sight::RequestRepeated);
            let delay = self.dice.seconds(0..=2);
            self.try_after(delay, call.clone());
        }
        self.try_after(Duration::ZERO, call);
    }

    fn try_after(&mut self, delay: Duration, call: Call) {
        if self.now > call.until {
            self.note("client", format_args!("call {} gives up", call.key));
            return self.saw(Sight::ClientGaveUp);
        }
        self.clients.travelling += 1;
        self.after(delay, |world| {
            world.clients.travelling -= 1;
            world.arrive(call);
        });
    }

    fn retry(&mut self, call: Call) {
        let pause = self.dice.millis(2..=2000);
        self.try_after(pause, call);
    }

    fn arrive(&mut self, call: Call) {
        if self.controller.is_none() {
            return self.retry(call);
        }
        if self.befalls(self.weather.drops * 3) {
            self.saw(Sight::RequestDropped);
            return self.retry(call);
        }
        if self.befalls(self.weather.spoilt_requests) {
            self.spoil_request();
        }
        let answer = self.hand_in(call.key, &call.wish);
        if self.befalls(self.weather.drops * 5) {
            self.saw(Sight::AnswerDropped);
            self.note("client", format_args!("FAULT: call {} loses its connection", call.key));
            return self.retry(call);
        }
        self.clients.open.push((call, answer));
    }

    pub fn hand_in(&mut self, key: u64, wish: &Wish) -> oneshot::Receiver<Answer> {
        let key = RequestKey::new(ROOT.uid, &u128::from(key).to_be_bytes()).unwrap();
        let (reply, answer) = oneshot::channel();
        self.tell(Command::Request(key, self.request_for(wish).into(), reply));
        answer
    }

    fn request_for(&self, wish: &Wish) -> Request {
        let (caller, route) = (ROOT, Route::Direct);
        match wish.clone() {
            Wish::Submit(work) => self.work[work].request(),
            Wish::Control(job, action) => {
                let filter = JobFilter { jobs: vec![job.into()], ..JobFilter::default() };
                let (groups, coordinated) = Default::default();
                Request::Control { caller, filter, action, groups, coordinated }
            }
            Wish::Step(job, step) => {
                Request::CreateStep(StepWish { caller, job, step: *step, wait: true, route }.into())
            }
            Wish::CancelStep(StepId { attempt, number }) => {
                Request::ControlStep { caller, job: attempt.job.into(), step: number, signal: None }
            }
            Wish::Nodes(update) => Request::UpdateNodes { caller, update },
        }
    }

    pub fn collect_answers(&mut self) {
        for (call, mut answer) in std::mem::take(&mut self.clients.open) {
            match answer.try_recv() {
                Ok(Ok(answer)) => self.on_granted(call, &answer),
                Ok(Err(refusal)) => self.on_refused(call, &refusal),
                Err(TryRecvError::Closed) => self.retry(call),
                Err(TryRecvError::Empty) => self.clients.open.push((call, answer)),
            }
        }
    }

    fn on_granted(&mut self, Call { wish, key, .. }: Call, answer: &[u8]) {
        self.note("client", format_args!("call {key} succeeds"));
        if !self.clients.granted.insert(key) {
            self.saw(Sight::AnswerGivenAgain);
        }
        match wish {
            Wish::Submit(work) => {
                let job = JobId(v1::SubmitResponse::decode(answer).unwrap().job);
                let first = *self.work[work].acknowledged.get_or_insert(job);
                assert!(
                    first == job,
                    "w{work} was acknowledged as job {first}, and again as {job}"
                );
                self.check_submissions();
            }
            Wish::Step(..) => {
                let step: Step = Wire::from_wire(v1::Step::decode(answer).unwrap()).unwrap();
                self.run_step(step);
            }
            Wish::Control(..) | Wish::CancelStep(_) | Wish::Nodes(_) => {}
        }
    }

    fn on_refused(&mut self, Call { wish, key, .. }: Call, refusal: &Refusal) {
        self.note("client", format_args!("call {key} is refused: {}", refusal.cause));
        if let Wish::Submit(work) = wish {
            assert!(refusal.code.is_transient(), "w{work} is feasible, but refused: {refusal}");
            let is_definite = !refusal.cause.contains("may or may not");
            let is_stored = self.books.jobs().any(|job| index_of(&job.spec) == work);
            assert!(!is_definite || !is_stored, "w{work} is stored, but its sbatch was refused");
        }
    }
}
