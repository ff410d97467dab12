//! What the writer can be asked, and the handle through which to ask.

use std::collections::BTreeSet;
use std::sync::Arc;

use prost::Message;
use skerry_model::{AttemptEnd, Caller, Estimate, JobAction, JobFilter, NodeLoad, NodeUpdate};
use skerry_model::{AttemptId, ControllerHook, Text};
use skerry_model::{BookEdit, Editor};
use skerry_model::{ExitStatus, JobId, JobRef, PartitionUpdate, Refusal, RefusalCode};
use skerry_model::{GpuUseReport, HealthReport, HealthUpdate, Signal, StepEnd, StepNumber};
use skerry_proto::{status_of, v1};
use skerry_scheduler::{Registration, Submission};
use tokio::sync::{mpsc, oneshot};
use tonic::Status;

use super::sessions::{OrderSender, SessionId};
use super::waiting::StepWish;
use crate::attendance::Ward;
use crate::directory::Route;
use crate::records::{Content, RequestKey};
use crate::view::Site;

pub type Reply<T> = oneshot::Sender<Result<T, Refusal>>;

/// A change that a user asks for. It is made once, however often it is asked for under one key.
#[rustfmt::skip]
pub enum Request {
    /// The submit filter has refused it. If this is a retry, the first answer still stands.
    Refused(Refusal),
    /// It is made only if the jobs that the filter picks are as the submit filter saw them.
    IfUnchanged(super::Vetted, Box<(JobFilter, Request)>),
    Submit { submission: Box<Submission>, contents: [Content; 2], route: Route },
    Control { caller: Caller, filter: JobFilter, action: JobAction, groups: Vec<String>, coordinated: BTreeSet<String> },
    EditAccounts { editor: Editor, edit: BookEdit, is_trial: bool },
    Relinquish { caller: Caller, job: JobId, exit: ExitStatus, cancel: bool },
    CreateStep(Box<StepWish>),
    ControlStep { caller: Caller, job: JobRef, step: StepNumber, signal: Option<Signal> },
    UpdateNodes { caller: Caller, update: NodeUpdate },
    CreateNodes(skerry_model::Hostlist, Box<skerry_topology::Machine>),
    UpdateHealth { caller: Caller, update: HealthUpdate },
    UpdatePartition(PartitionUpdate),
    ChangeReservation(Box<skerry_model::ReservationChange>),
    Roll(super::RollChange),
}

/// What an agent's session passes on.
pub enum Report {
    Heartbeat(NodeLoad),
    Health(HealthReport),
    Ended(AttemptEnd),
    Prepared(AttemptId),
    Stuck(Box<skerry_model::StuckAttempt>),
    StepEnded(StepEnd),
    Gone,
}

pub struct Arrival {
    pub session: SessionId,
    pub registration: Registration,
    pub load: NodeLoad,
    pub orders: OrderSender,
}

pub enum Command {
    /// The reply is the encoded response.
    Request(RequestKey, Box<Request>, Reply<Vec<u8>>),
    Estimate(Box<Submission>, Reply<Estimate>),
    /// With the groups of the job's owner, where they are known.
    Explain(JobRef, Vec<String>, Reply<skerry_model::Prospect>),
    Reconfigure(Arc<Site>, Reply<()>),
    Tune(crate::view::Tuning, Reply<()>),
    /// It needs no key, since a repeat changes nothing.
    Enrol(Box<crate::identity::Application>, Reply<()>),
    Register(Box<Arrival>, Reply<v1::Welcome>),
    Report(SessionId, Report),
    /// It may come before the session's registration, which tells of ends too.
    GpuUse(SessionId, Vec<GpuUseReport>),
    /// With the words for its failure, if it has failed.
    HookEnded(AttemptId, ControllerHook, Option<Text>),
    /// Its keeper has gone.
    Abandon(Ward),
    /// Finishes what is queued, and ends the writer.
    Stop,
}

#[derive(Clone)]
pub struct WriterHandle(pub(super) mpsc::Sender<Command>);

/// Callers retry this, and so reach the next controller.
pub fn stopping() -> Status {
    Status::unavailable("the controller is stopping")
}

impl WriterHandle {
    /// Waits while the queue is full.
    pub async fn tell(&self, command: Command) -> Result<(), Status> {
        self.0.send(command).await.map_err(|_| stopping())
    }

    /// For what may be lost: it is dropped if the queue is full.
    pub fn mention(&self, command: Command) {
        self.0.try_send(command).ok();
    }

    /// The answer comes once all that led to it is stored.
    pub async fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.tell(command(reply)).await?;
        answer.await.map_err(|_| stopping())?.map_err(|refusal| status_of(&refusal))
    }

    pub async fn request<M: Message + Default>(
        &self,
        key: RequestKey,
        request: Request,
    ) -> Result<M, Status> {
        let answer = self.ask(|reply| Command::Request(key, Box::new(request), reply)).await?;
        let misused = "this request_key was used for another kind of call";
        M::decode(&*answer).map_err(|_| status_of(&RefusalCode::InvalidArgument.because(misused)))
    }

    /// How many commands wait for the writer.
    pub fn backlog(&self) -> usize {
        self.0.max_capacity() - self.0.capacity()
    }

    /// Returns when the writer takes no more commands.
    pub async fn closed(&self) {
        self.0.closed().await;
    }
}
