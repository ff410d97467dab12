//! A socket that passes commands' calls on to the controller, and vouches for the caller.

use std::convert::Infallible;
use std::time::Duration;

use http::{HeaderValue, Request, Response};
use skerry_model::Uid;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::server::UdsConnectInfo;
use tonic::transport::{Channel, Endpoint, Server};
use tower::ServiceExt;

use crate::{CALLER_HEADER, OpenCalls};

/// The way to the controller while there is one, and otherwise the answer to every call.
pub type Upstream = watch::Receiver<Result<Channel, Status>>;

/// An `srun` holds one call open for its job, and one for its step in each component.
const MAX_CALLS_PER_CONNECTION: u32 = 256;
/// All users share one connection to the controller, which carries 10,000 calls.
const MAX_CALLS_PER_USER: u32 = 4096;

/// With room for many commands that have stopped reading, so that they do not hold up each other.
pub fn roomy(endpoint: Endpoint) -> Endpoint {
    endpoint
        .initial_stream_window_size(1 << 18)
        // More than all of one user's calls can fill with answers that nobody reads.
        .initial_connection_window_size(3 << 29)
}

/// Passes on the calls whose path `is_offered`. `lost` answers those that do not get through.
pub async fn serve(
    socket: UnixListener,
    upstream: Upstream,
    is_offered: fn(&str) -> bool,
    lost: Status,
) -> Result<(), tonic::transport::Error> {
    let calls = OpenCalls::at_most(MAX_CALLS_PER_USER);
    let service = tower::service_fn(move |request: Request<Body>| {
        let channel = match is_offered(request.uri().path()) {
            true => upstream.borrow().clone(),
            false => Err(Status::unimplemented("an agent passes on only the calls of commands")),
        };
        let answer = forward(request, channel, calls.clone(), lost.clone());
        async { Ok::<_, Infallible>(answer.await.unwrap_or_else(Status::into_http)) }
    });
    let connections = crate::guests(socket).then(|accepted| async {
        // Running out of descriptors passes, and must neither end the daemon nor spin it.
        if accepted.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        accepted
    });
    let server = Server::builder().max_concurrent_streams(MAX_CALLS_PER_CONNECTION);
    server.serve_with_incoming(service, connections.filter(Result::is_ok)).await
}

/// Bodies stream through unread. A caller that goes away cancels its call at the controller too,
/// which is how the controller learns of an `srun` that has died.
async fn forward(
    mut request: Request<Body>,
    channel: Result<Channel, Status>,
    calls: OpenCalls,
    lost: Status,
) -> Result<Response<Body>, Status> {
    let peer = request.extensions().get::<UdsConnectInfo>().and_then(|info| info.peer_cred);
    let unnamed = || Status::unauthenticated("the kernel did not name the caller");
    let peer = peer.ok_or_else(unnamed)?;
    let caller = HeaderValue::try_from(format!("{}:{}", peer.uid(), peer.gid()));
    let (caller, place) = (caller.map_err(|_| unnamed())?, calls.admit(Uid(peer.uid()))?);
    // This replaces every value that the caller sent itself.
    request.headers_mut().insert(CALLER_HEADER, caller);
    let answer = channel?.oneshot(request).await;
    Ok(place.hold_through(answer.map_err(|_| lost)?))
}
