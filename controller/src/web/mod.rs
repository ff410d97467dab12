//! The dashboard: read-only pages, made on the server from the latest view.
//!
//! A connection comes through the `door`, its request shows a token (`session`), and the `visit`
//! then waits for its turn to have one of the `pages` made.

mod door;
mod frame;
mod session;
mod visit;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{get, post};
use http::{HeaderValue, header};
use tokio::sync::Semaphore;

pub use door::Door;
pub use visit::Visit;

use crate::rpc::Services;

/// Answers that are made at once, so that onlookers cannot take the scheduler's cores.
const TURNS: usize = 2;
/// Requests that have a turn or wait for one. Any more are told to come back.
const PLACES: usize = 64;
/// The only body is the form with a token.
const MAX_BODY_BYTES: usize = 4096;

/// No script runs at all, so text that slipped through as markup could do nothing.
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; \
    base-uri 'none'; frame-ancestors 'none'";

pub struct Dashboard {
    services: Services,
    port: u16,
    is_encrypted: bool,
    places: Semaphore,
    turns: Arc<Semaphore>,
}

pub async fn serve(door: Door, services: Services) -> Infallible {
    let dashboard = Arc::new(Dashboard {
        services,
        port: door.port,
        is_encrypted: door.is_encrypted(),
        places: Semaphore::new(PLACES),
        turns: Arc::new(Semaphore::new(TURNS)),
    });
    tracing::info!("the dashboard is at {}", door.url);
    door.serve(routes(dashboard)).await
}

fn routes(dashboard: Arc<Dashboard>) -> Router {
    Router::new()
        .route("/", get(|visit: Visit| visit.answer(welcome)))
        // Those above need a token.
        .route_layer(from_fn_with_state(dashboard.clone(), session::admit))
        .route("/login", get(session::log_in).post(session::log_in))
        .route("/logout", post(session::log_out))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_response(add_safeguards))
        .with_state(dashboard)
}

fn welcome(visit: &Visit) -> axum::response::Html<String> {
    let (view, guest) = (visit.services().view(), &visit.guest);
    let jobs = view.snapshot.records().filter(|job| guest.viewer.sees_job(job)).count();
    let body = maud::html! {
        p { (jobs) " jobs" }
        @if let Some((_, name)) = &guest.user { p { (name) @if guest.is_admin { " (operator)" } } }
    };
    frame::alone(&view.site.settings.cluster_name, &body)
}

async fn add_safeguards(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
