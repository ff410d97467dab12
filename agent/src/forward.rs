//! The agent's own socket, which passes commands' calls to the controller and vouches for the caller.

use anyhow::{Context, Result};
use skerry_proto::relay;
pub use skerry_proto::relay::Upstream;
use tokio::net::UnixListener;
use tonic::Status;

/// Commands try again for a while.
pub fn unreachable() -> Status {
    Status::unavailable("this node's agent cannot reach the controller")
}

/// The service that users may reach. The agents' own is for the node alone.
const SERVICE: &str = "/skerry.v1.Controller/";
/// Of these, only the commands' calls. The controller would take root's others for the node's own.
const ENROLMENT: &str = "/skerry.v1.Enrolment/";
const ENROLMENT_CALLS: [&str; 5] =
    ["CreateToken", "ListTokens", "RevokeToken", "ListMembers", "RemoveMembers"];

fn is_for_commands(path: &str) -> bool {
    let is_plain = |method: &str| method.chars().all(|c| c.is_ascii_alphanumeric());
    path.strip_prefix(SERVICE).is_some_and(is_plain)
        || path.strip_prefix(ENROLMENT).is_some_and(|method| ENROLMENT_CALLS.contains(&method))
}

pub async fn serve(socket: UnixListener, upstream: Upstream) -> Result<()> {
    let serving = relay::serve(socket, upstream, is_for_commands, unreachable());
    serving.await.context("cannot serve the agent's socket")
}
