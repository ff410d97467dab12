//! The agent's own socket, which passes commands' calls to the controller and vouches for the caller.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use http::{HeaderValue, Request, Response};
use skerry_model::Uid;
use skerry_proto::{CALLER_HEADER, OpenCalls};
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::server::UdsConnectInfo;
use tonic::transport::{Channel, Server};
use tower::ServiceExt;

/// The way to the controller while the link is up, and otherwise the answer to every call.
pub type Upstream = watch::Receiver<Result<Channel, Status>>;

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
/// An `srun` holds one call open for its job, and one for its step in each component.
const MAX_CALLS_PER_CONNECTION: u32 = 256;
/// All users share one connection to the controller, which carries 10,000 calls.
const MAX_CALLS_PER_USER: u32 = 4096;

pub async fn serve(socket: UnixListener, upstream: Upstream) -> Result<()> {
    let calls = OpenCalls::at_most(MAX_CALLS_PER_USER);
    let service = tower::service_fn(move |request| {
        let answer = forward(request, upstream.borrow().clone(), calls.clone());
        async { Ok::<_, Infallible>(answer.await.unwrap_or_else(Status::into_http)) }
    });
    let connections = skerry_proto::guests(socket).then(|accepted| async {
        // Running out of descriptors passes, and must neither end the agent nor spin it.
        if accepted.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        accepted
    });
    let server = Server::builder().max_concurrent_streams(MAX_CALLS_PER_CONNECTION);
    let serving = server.serve_with_incoming(service, connections.filter(Result::is_ok));
    serving.await.context("cannot serve the agent's socket")
}

/// Bodies stream through unread. A caller that goes away cancels its call at the controller too,
/// which is how the controller learns of an `srun` that has died.
async fn forward(
    mut request: Request<Body>,
    channel: Result<Channel, Status>,
    calls: OpenCalls,
) -> Result<Response<Body>, Status> {
    let path = request.uri().path();
    let is_plain = |method: &str| method.chars().all(|c| c.is_ascii_alphanumeric());
    if !path.strip_prefix(SERVICE).is_some_and(is_plain)
        && !path.strip_prefix(ENROLMENT).is_some_and(|method| ENROLMENT_CALLS.contains(&method))
    {
        return Err(Status::unimplemented("an agent passes on only the calls of commands"));
    }
    let peer = request.extensions().get::<UdsConnectInfo>().and_then(|info| info.peer_cred);
    let unnamed = || Status::unauthenticated("the kernel did not name the caller");
    let peer = peer.ok_or_else(unnamed)?;
    let caller = HeaderValue::try_from(format!("{}:{}", peer.uid(), peer.gid()));
    let (caller, place) = (caller.map_err(|_| unnamed())?, calls.admit(Uid(peer.uid()))?);
    // This replaces every value that the caller sent itself.
    request.headers_mut().insert(CALLER_HEADER, caller);
    let answer = channel?.oneshot(request).await;
    Ok(place.hold_through(answer.map_err(|_| unreachable())?))
}
