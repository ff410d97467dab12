//! Finding the controller, and retrying while it is away.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use skerry_proto::dial::{RunDir, connect_unix};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{MAX_MESSAGE_BYTES, refusal_of};
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::CallError;

/// How long a command keeps trying an absent or silent controller.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const SLOW_DOWN_PAUSE: Duration = Duration::from_secs(1);

pub(super) type Stub = ControllerClient<Channel>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retry {
    Never,
    ForAWhile,
    /// For a call that waits on a job, and so outlasts any outage.
    ForEver,
}

/// The tries of one call.
pub(super) struct Tries {
    retry: Retry,
    began: Instant,
    pause: Duration,
}

impl Tries {
    pub fn new(retry: Retry) -> Self {
        Self { retry, began: Instant::now(), pause: FIRST_PAUSE }
    }

    fn time_for_next(&self) -> Duration {
        match self.retry {
            Retry::Never => PATIENCE / 3,
            Retry::ForAWhile => PATIENCE.saturating_sub(self.began.elapsed()).max(PATIENCE / 3),
            Retry::ForEver => Duration::MAX,
        }
    }

    /// Pauses before the next try, or gives the error that ends the call.
    pub async fn failed(&mut self, status: &Status, link: &Link) -> Result<(), CallError> {
        if let Some(refusal) = refusal_of(status) {
            return Err(CallError::Refused(refusal));
        }
        if skerry_proto::is_slow_down(status) {
            tokio::time::sleep(SLOW_DOWN_PAUSE).await;
            self.began = Instant::now();
            return Ok(());
        }
        *link.connection() = None;
        let may_pass = matches!(
            status.code(),
            Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Internal
        );
        let has_patience = match self.retry {
            Retry::Never => false,
            Retry::ForAWhile => self.began.elapsed() < PATIENCE,
            Retry::ForEver => true,
        };
        if !may_pass || !has_patience {
            return Err(CallError::Unreachable(status.message().into()));
        }
        tokio::time::sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Ok(())
    }
}

/// The way to the controller. Clones share one connection, which is made at the first call.
#[derive(Clone)]
pub struct Link {
    connection: Arc<Mutex<Option<Channel>>>,
    run_dirs: Arc<[RunDir]>,
}

impl Link {
    pub(super) fn new(run_dirs: Vec<RunDir>) -> Self {
        Self { connection: Arc::default(), run_dirs: run_dirs.into() }
    }

    fn connection(&self) -> MutexGuard<'_, Option<Channel>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn channel(&self) -> Result<Channel, Status> {
        if let Some(channel) = self.connection().clone() {
            return Ok(channel);
        }
        let channel = connect(&self.run_dirs).await?;
        Ok(self.connection().insert(channel).clone())
    }

    pub(super) async fn stub(&self) -> Result<Stub, Status> {
        self.channel().await.map(stub_on)
    }

    /// Makes a call, which may be made again and so must be safe to repeat.
    pub(super) async fn call<T>(
        &self,
        retry: Retry,
        rpc: impl AsyncFn(Stub) -> Result<T, Status>,
    ) -> Result<T, CallError> {
        self.call_on_channel(retry, async move |channel| rpc(stub_on(channel)).await).await
    }

    /// Likewise, to any of the controller's services.
    pub(super) async fn call_on_channel<T>(
        &self,
        retry: Retry,
        rpc: impl AsyncFn(Channel) -> Result<T, Status>,
    ) -> Result<T, CallError> {
        let mut tries = Tries::new(retry);
        loop {
            let attempt = async { rpc(self.channel().await?).await };
            let status = match tokio::time::timeout(tries.time_for_next(), attempt).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(status)) => status,
                Err(_) => Status::unavailable("the controller does not answer"),
            };
            tries.failed(&status, self).await?;
        }
    }
}

fn stub_on(channel: Channel) -> Stub {
    Stub::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

async fn connect(run_dirs: &[RunDir]) -> Result<Channel, Status> {
    let mut first_failure = None;
    for socket in run_dirs.iter().flat_map(RunDir::sockets) {
        match connect_unix(&socket).await {
            Ok(channel) => return Ok(channel),
            Err(error) => {
                first_failure
                    .get_or_insert(format!("cannot connect to {}: {error}", socket.display()));
            }
        }
    }
    let searched: Vec<_> = run_dirs.iter().map(|dir| dir.0.display().to_string()).collect();
    let no_socket = format!("no daemon has a socket in {}", searched.join(" or "));
    Err(match first_failure {
        Some(failure) => Status::unavailable(failure),
        None if is_set_up(run_dirs) => Status::unavailable(no_socket),
        None => Status::failed_precondition(format!(
            "no cluster is set up on this machine ({no_socket}); `skerry up` starts one"
        )),
    })
}

/// Whether a daemon can be expected to appear: one has run here, or is configured to.
fn is_set_up(run_dirs: &[RunDir]) -> bool {
    let configured = std::env::var_os("SLURM_CONF").map(PathBuf::from);
    run_dirs.iter().any(|dir| dir.0.exists())
        || configured.into_iter().chain(["/etc/skerry/slurm.conf".into()]).any(|file| file.exists())
}
