//! The gRPC services. Every call has passed the [`Gate`] before it gets here.

mod accounts;
mod agents;
mod attend;
mod backup;
mod controller;
mod defaults;
mod enrolment;
mod fabric;
mod history;
mod join;
mod list;
mod lookup;
mod named;
mod priority;
mod privacy;
mod reach;
mod reconfigure;
mod reservations;
mod session;
mod submit;
mod takeover;
mod vet;
mod watch;
mod why;

use std::net::SocketAddr;
use std::sync::Arc;

use skerry_model::{Refusal, RefusalCode, Timestamp};
use skerry_proto::v1::agents_server::AgentsServer;
use skerry_proto::v1::controller_server::ControllerServer;
use skerry_proto::v1::enrolment_server::EnrolmentServer;
use skerry_proto::{FILE_DESCRIPTOR_SET, MAX_MESSAGE_BYTES, status_of};
use tonic::service::Routes;
use tonic::{Request, Status};

pub use lookup::any_record;
pub use reconfigure::reread;

use crate::attendance::Attendance;
use crate::directory::{Directory, Route};
use crate::identity::{Authority, Connections, Gate, Holder, Identity, NodeIdentity, User, Users};
use crate::records::Contents;
use crate::store::{Store, StoreError};
use crate::view::{View, Views};
use crate::waiters::Waiters;
use crate::writer::WriterHandle;

/// What the calls work with.
#[derive(Clone)]
pub struct Services {
    pub writer: WriterHandle,
    pub views: Views,
    pub store: Arc<dyn Store>,
    pub contents: Arc<Contents>,
    pub waiters: Arc<Waiters>,
    pub listing_turns: Arc<list::Turns>,
    pub watchers: Arc<watch::Watchers>,
    pub attendance: Arc<Attendance>,
    pub statistics: Arc<crate::statistics::Statistics>,
    pub directory: Arc<Directory>,
    pub users: Arc<Users>,
    pub filter: Arc<crate::hooks::filter::Filter>,
    pub helm: Arc<crate::Helm>,
    pub authority: Arc<Authority>,
    pub connections: Arc<Connections>,
    /// Wakes the sessions, to tell their agents of a new configuration.
    pub reconfigured: tokio::sync::watch::Sender<()>,
    /// Where agents on this machine reach the TLS port.
    pub address: SocketAddr,
    /// Empty if the dashboard is off.
    pub dashboard_url: Arc<str>,
    pub started: Timestamp,
}

impl Services {
    pub async fn behind_gate(self) -> anyhow::Result<Gate<Routes>> {
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_serving::<ControllerServer<Self>>().await;
        reporter.set_serving::<AgentsServer<Self>>().await;
        reporter.set_serving::<EnrolmentServer<Self>>().await;
        let reflection = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .build_v1()?;
        let (views, users) = (self.views.clone(), self.users.clone());
        let (connections, statistics) = (self.connections.clone(), self.statistics.clone());
        let enrolment = EnrolmentServer::new(self.clone())
            .max_decoding_message_size(enrolment::MAX_MESSAGE_BYTES);
        let agents = AgentsServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let controller = ControllerServer::new(self).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let routes = Routes::new(controller).add_service(agents).add_service(enrolment);
        Ok(Gate::new(
            routes.add_service(health).add_service(reflection).prepare(),
            views,
            users,
            connections,
            statistics,
        ))
    }

    pub fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }

    /// Empty unless some partition admits by group.
    async fn groups(&self, user: User) -> Vec<String> {
        let are_needed = self.view().snapshot.admits_by_group();
        if are_needed { self.users.groups(user).await } else { Vec::new() }
    }
}

fn route_of<T>(request: &Request<T>) -> Route {
    match request.extensions().get::<Option<NodeIdentity>>() {
        Some(Some(node)) if node.role == crate::identity::Role::Controller => {
            request.extensions().get().cloned().map_or(Route::Direct, Route::Standby)
        }
        Some(Some(node)) => Route::Agent(node.name.as_str().into()),
        _ => Route::Direct,
    }
}

/// Something that the gate has found out about a call on the TLS port.
fn extension<E: Clone + Send + Sync + 'static, T>(request: &Request<T>) -> Result<E, Status> {
    let local = || refuse(RefusalCode::AccessDenied.because("the caller is no node"));
    request.extensions().get().cloned().ok_or_else(local)
}

fn holder_of<T>(request: &Request<T>) -> Result<Arc<Holder>, Status> {
    extension(request)
}

/// Takes a call apart into who makes it and what it says.
fn open<T>(request: Request<T>) -> Result<(Identity, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    let unknown = || refuse(RefusalCode::AccessDenied.because("the caller is unknown"));
    Ok((extensions.remove().ok_or_else(unknown)?, message))
}

fn open_for_user<T>(request: Request<T>) -> Result<(User, T), Status> {
    let (identity, message) = open(request)?;
    let nobody = || refuse(RefusalCode::InvalidUser.because("the call names no user"));
    Ok((identity.user().ok_or_else(nobody)?, message))
}

fn refuse(refusal: Refusal) -> Status {
    status_of(&refusal)
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        let message = format!("the controller cannot read its state: {error}");
        match error {
            // Callers retry this one, and the store may be back by then.
            StoreError::Failed(_) => Self::unavailable(message),
            StoreError::Damaged(_) | StoreError::Newer(_) => Self::data_loss(message),
        }
    }
}
