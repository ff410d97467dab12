//! The layer in front of every service: it finds out who calls, and applies the access table.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use http::{Request, Response};
use skerry_model::{Gid, RefusalCode, Uid};
use skerry_proto::lobby::Ticket;
use skerry_proto::{CALLER_HEADER, OpenCalls, Place, status_of};
use tonic::Status;
use tonic::body::Body;
use tonic::transport::server::{TlsConnectInfo, UdsConnectInfo};
use tower::Service;

use super::access::is_for_newcomers;
use super::{Connections, Identity, NodeIdentity, Users};
use crate::fairness::Fairness;
use crate::statistics::Statistics;
use crate::view::{View, Views};

/// Well under the number of callers that may wait for jobs.
const MAX_CALLS_PER_USER: u32 = 32_768;

/// Passes a call on with its [`Identity`] and its node among the extensions, or refuses it unread.
#[derive(Clone)]
pub struct Gate<S> {
    services: S,
    views: Views,
    users: Arc<Users>,
    connections: Arc<Connections>,
    calls: OpenCalls,
    fairness: Arc<Fairness>,
    statistics: Arc<Statistics>,
}

impl<S> Gate<S> {
    pub fn new(
        services: S,
        views: Views,
        users: Arc<Users>,
        connections: Arc<Connections>,
        statistics: Arc<Statistics>,
    ) -> Self {
        Self {
            services,
            views,
            users,
            connections,
            calls: OpenCalls::at_most(MAX_CALLS_PER_USER),
            fairness: Arc::new(Fairness::new(statistics.clone())),
            statistics,
        }
    }

    /// Gives the call's place among its user's open ones.
    async fn admit(&mut self, request: &mut Request<Body>) -> Result<Option<Place>, Status> {
        if let Some(tls) = request.extensions().get::<TlsConnectInfo<Ticket>>() {
            let ticket = tls.get_ref().clone();
            let is_newcomer = is_for_newcomers(request.uri().path());
            let address = ticket.address;
            request.extensions_mut().insert(ticket);
            if is_newcomer {
                return self.connections.count_join(address, Instant::now()).map(|()| None);
            }
        }
        let view = self.views.borrow().clone();
        let (mut identity, node) = identify(request, &self.connections, &view)?;
        let place = identity.user().map(|user| self.calls.admit(user.caller.uid)).transpose()?;
        let book = view.snapshot.accounts();
        if let Some(user) = identity.user().filter(|_| book.has_promoted_users()) {
            let level = book.admin_level(&self.users.owner(user).await.user);
            identity.promote(level, request.uri().path(), node.as_ref());
        }
        identity.may_call(request.uri().path(), &view.site).map_err(|it| status_of(&it))?;
        request.extensions_mut().insert(identity);
        request.extensions_mut().insert(node);
        Ok(place)
    }
}

/// Also gives the node through which the call came, and leaves its holder among the extensions.
fn identify(
    request: &mut Request<Body>,
    connections: &Connections,
    view: &View,
) -> Result<(Identity, Option<NodeIdentity>), Status> {
    let connection = request.extensions();
    if let Some(peer) = connection.get::<UdsConnectInfo>().and_then(|socket| socket.peer_cred) {
        return Ok((Identity::local(&view.site, Uid(peer.uid()), Gid(peer.gid())), None));
    }
    let unknown = || status_of(&RefusalCode::AccessDenied.because("the caller is unknown"));
    let (node, holder) = connections.identify(connection.get().ok_or_else(unknown)?, view)?;
    request.extensions_mut().insert(holder);
    // Were there two, one might be the user's own, passed on by a careless relay.
    let mut headers = request.headers().get_all(CALLER_HEADER).iter();
    let identity = match (headers.next(), headers.next()) {
        (header, None) => {
            Identity::remote(&view.site, node.clone(), header.map(|value| value.as_bytes()))
        }
        _ => Err(RefusalCode::InvalidUser.because("the caller is named twice")),
    };
    Ok((identity.map_err(|it| status_of(&it))?, Some(node)))
}

impl<S> Service<Request<Body>> for Gate<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
    S: Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.services.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        // This one has been polled ready, and its clone has not.
        let mut ready = self.clone();
        std::mem::swap(self, &mut ready);
        Box::pin(async move {
            let place = match ready.admit(&mut request).await {
                Ok(place) => place,
                Err(status) => return Ok(status.into_http()),
            };
            let user = request.extensions().get::<Identity>().and_then(Identity::user);
            let (uri, began) = (request.uri().clone(), Instant::now());
            let limit = ready.views.borrow().site.settings.controller.rate_limit;
            let turn = match user {
                Some(user) => ready.fairness.turn(user, limit, &mut request).await,
                None => Ok(None),
            };
            let answer = match turn {
                Ok(Some(turn)) => turn.spend_on(ready.services.call(request)).await?,
                Ok(None) => ready.services.call(request).await?,
                Err(status) => return Ok(status.into_http()),
            };
            ready.statistics.count_call(uri.path(), user.map(|it| it.caller.uid), began.elapsed());
            Ok(match place {
                Some(place) => place.hold_through(answer),
                None => answer,
            })
        })
    }
}
