//! The commands' connection to the controller. A command that does one thing at a time calls a
//! [`Client`]; one that also watches signals or nodes awaits the calls of its [`Link`].

mod accounts;
mod backup;
mod calls;
mod enrolment;
mod feed;
mod hardware;
mod history;
mod job_calls;
mod link;
mod node;
mod priority;
mod watch;

use ring::rand::{SecureRandom, SystemRandom};
use skerry_model::{Refusal, RefusalCode};
use skerry_proto::Malformed;
use skerry_proto::dial::RunDir;
use tokio::runtime::Runtime;

pub use accounts::Book;
pub use calls::Needs;
pub use enrolment::NewToken;
pub use feed::{Feed, JobRound, News, NodeUse, QueueRound};
pub use hardware::NodeHardware;
pub use link::Link;
pub use node::call_node;
pub use priority::Priorities;
pub use watch::Watch;

#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    Refused(Refusal),
    /// No usable answer came. The text says why.
    #[error("{0}")]
    Unreachable(String),
}

impl CallError {
    /// For the commands in which Slurm words a denial as `Invalid user id`.
    pub fn blaming_user_id(self) -> Self {
        match self {
            Self::Refused(refusal) if refusal.code == RefusalCode::AccessDenied => {
                Self::Refused(Refusal { code: RefusalCode::InvalidUser, ..refusal })
            }
            other => other,
        }
    }
}

impl From<Malformed> for CallError {
    fn from(malformed: Malformed) -> Self {
        Self::Unreachable(format!(
            "the controller's answer makes no sense to this version: {malformed}"
        ))
    }
}

pub struct Client {
    /// Declared before the runtime, so that it is dropped first.
    link: Link,
    runtime: Runtime,
}

impl Client {
    /// Connects at the first call.
    pub fn new() -> Result<Self, CallError> {
        Self::through(RunDir::for_commands())
    }

    pub fn through(run_dirs: Vec<RunDir>) -> Result<Self, CallError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|error| CallError::Unreachable(format!("cannot start: {error}")))?;
        Ok(Self { link: Link::new(run_dirs), runtime })
    }

    pub fn link(&self) -> Link {
        self.link.clone()
    }

    /// Runs `work` on this thread, and with it the connection and every [`Watch`].
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }
}

/// Names one change, so that the controller makes it once however often it is retried.
fn request_key() -> Result<Vec<u8>, CallError> {
    let mut key = vec![0; 16];
    let filled = SystemRandom::new().fill(&mut key);
    filled
        .map(|()| key)
        .map_err(|_| CallError::Unreachable("the kernel gives no random bytes".into()))
}

/// Makes a unary call through a link, with a copy of the request for each try.
macro_rules! unary {
    ($link:expr, $rpc:ident($request:expr), $retry:expr) => {{
        let request = $request;
        $link.call($retry, async move |mut stub| Ok(stub.$rpc(request.clone()).await?.into_inner()))
    }};
}
use unary;
