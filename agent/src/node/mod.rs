//! The Node service, through which `srun` and its kin reach the jobs on this node.

mod attach;
mod broadcast;
mod door;
mod listen;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use skerry_model::ResourceUsage;
use skerry_proto::lobby::{Lobby, Visitor};
use skerry_proto::node::{KEEPALIVE, WINDOW_BYTES};
use skerry_proto::v1::node_server::{Node, NodeServer};
use skerry_proto::{MAX_MESSAGE_BYTES, Wire, v1};
use skerry_supervisor::protocol::{Inspection, TaskReading};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_stream::Stream;
use tonic::body::Body;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};
use tonic::{Request, Response, Status, Streaming};
use tower::ServiceExt;

use self::door::Door;
pub use self::door::Membership;
pub use self::listen::listen;
use crate::jobs::{Directory, read_answer};
use crate::step::usage_of;

const MAX_STRANGERS: usize = 512;
const MAX_CALLS_PER_CONNECTION: u32 = 4;
const MAX_HEADER_BYTES: u32 = 4096;
/// Room for a piece of a file. Only `Attach`, whose opening holds an environment, takes more.
const MAX_SMALL_MESSAGE_BYTES: usize = (1 << 20) + 1024;
const ATTACH: &str = "/skerry.v1.Node/Attach";
const INSPECTION_PATIENCE: Duration = Duration::from_secs(10);

/// Serves for as long as the node is a member of a cluster, whether or not its controller is up.
pub async fn serve(
    listener: TcpListener,
    node: &str,
    mut membership: watch::Receiver<Option<Arc<Membership>>>,
    directory: Directory,
) -> Result<Infallible> {
    let mut port =
        TcpIncoming::from(listener).with_nodelay(Some(true)).with_keepalive(Some(KEEPALIVE));
    let lobby = Lobby::for_strangers(MAX_STRANGERS);
    let service = Arc::new(Service(Door::new(node, membership.clone(), directory)));
    loop {
        let current = membership.borrow_and_update().clone();
        let serving = async {
            let Some(current) = current else { return std::future::pending().await };
            serve_as(&current, lobby.arrivals(&mut port), Arc::clone(&service)).await
        };
        tokio::select! {
            Err(problem) = serving => tracing::warn!("cannot serve job steps: {problem:#}"),
            changed = membership.changed() => { changed?; continue }
            never = lobby.expel_idlers() => match never {},
        }
        membership.changed().await?;
    }
}

async fn serve_as(
    membership: &Membership,
    arrivals: impl Stream<Item = std::io::Result<Visitor>>,
    service: Arc<Service>,
) -> Result<()> {
    let routes = tower::service_fn(move |request: http::Request<Body>| {
        let is_attach = request.uri().path() == ATTACH;
        let limit = if is_attach { MAX_MESSAGE_BYTES } else { MAX_SMALL_MESSAGE_BYTES };
        NodeServer::from_arc(Arc::clone(&service)).max_decoding_message_size(limit).oneshot(request)
    });
    Server::builder()
        .tls_config(ServerTlsConfig::new().identity(membership.identity.clone()))
        .context("its certificate is unusable")?
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .http2_max_header_list_size(MAX_HEADER_BYTES)
        .max_frame_size(WINDOW_BYTES / 4)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES * MAX_CALLS_PER_CONNECTION)
        .serve_with_incoming(routes, arrivals)
        .await?;
    Ok(())
}

struct Service(Door);

#[tonic::async_trait]
impl Node for Service {
    type AttachStream = attach::Replies;

    async fn attach(
        &self,
        request: Request<Streaming<v1::AttachRequest>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        attach::attach(&self.0, request).await.map(Response::new)
    }

    async fn inspect(
        &self,
        request: Request<v1::InspectRequest>,
    ) -> Result<Response<v1::Inspection>, Status> {
        let ticket = door::ticket_of(&request)?;
        let v1::InspectRequest { credential, step } = request.into_inner();
        let visit = self.0.admit(&ticket, credential).await?;
        let ask = async {
            let mut stream = visit.open(|supervisor| supervisor.inspect(step)).await?;
            Ok::<_, Status>(read_answer(&mut stream).await)
        };
        let late = |_| Status::deadline_exceeded("the job's supervisor does not answer");
        let answer = timeout(INSPECTION_PATIENCE, ask).await.map_err(late)??;
        let Inspection { usage, tasks } = Inspection::from_answer(&answer)
            .ok_or_else(|| Status::not_found("that step is not running on this node"))?;
        let usage: ResourceUsage = usage_of(usage, &self.0.node);
        let tasks = tasks.into_iter().map(reading_to_wire).collect();
        Ok(Response::new(v1::Inspection { usage: usage.to_wire(), tasks }))
    }

    async fn broadcast(
        &self,
        request: Request<Streaming<v1::BroadcastRequest>>,
    ) -> Result<Response<v1::BroadcastResponse>, Status> {
        let failures = broadcast::broadcast(&self.0, request).await?;
        Ok(Response::new(v1::BroadcastResponse { failures }))
    }
}

fn reading_to_wire(task: TaskReading) -> v1::TaskReading {
    v1::TaskReading {
        rank: task.rank,
        pid: task.pid,
        cpu: task.cpu / 1000,
        resident_bytes: task.resident_bytes,
        mapped_bytes: task.mapped_bytes,
        major_faults: task.major_faults,
        read_bytes: task.read_bytes,
        written_bytes: task.written_bytes,
    }
}
