//! The dashboard: read-only pages, made on the server from the latest view.
//!
//! A connection comes through the `door`, its request shows a token (`session`), and the `visit`
//! then waits for its turn to have one of the `pages` made.

mod address;
mod census;
mod door;
mod frame;
mod pages;
mod parts;
mod reading;
mod samples;
mod session;
mod visit;
mod words;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{get, post};
use http::{HeaderValue, StatusCode, header};
use tokio::sync::Semaphore;

pub use door::Door;
pub use visit::Visit;

use self::census::Censuses;
use self::reading::Reading;
use self::samples::{PERIOD, Samples};
use crate::rpc::Services;
use crate::store::StateFolder;
use crate::{lock, now, off_thread};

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
    censuses: Censuses,
    samples: Mutex<Samples>,
}

pub async fn serve(door: Door, services: Services) -> Infallible {
    let location = services.view().site.settings.controller.files.state_dir.clone();
    let open = move || {
        let folder = StateFolder::locate(location.as_deref())?;
        anyhow::Ok(Samples::open(&folder.join(samples::FILE_NAME))?)
    };
    let samples = off_thread(open).await.unwrap_or_else(|error| {
        tracing::warn!("the dashboard's readings of utilisation will not be saved: {error}");
        Samples::in_memory()
    });
    let dashboard = Arc::new(Dashboard {
        services,
        port: door.port,
        is_encrypted: door.is_encrypted(),
        places: Semaphore::new(PLACES),
        turns: Arc::new(Semaphore::new(TURNS)),
        censuses: Censuses::default(),
        samples: Mutex::new(samples),
    });
    tracing::info!("the dashboard is at {}", door.url);
    tokio::select! {
        never = door.serve(routes(dashboard.clone())) => never,
        never = take_readings(dashboard) => never,
    }
}

fn routes(dashboard: Arc<Dashboard>) -> Router {
    Router::new()
        .merge(pages::routes())
        .route("/metrics", get(|visit: Visit| visit.answer(crate::metrics::answer)))
        // Those above need a token.
        .route_layer(from_fn_with_state(dashboard.clone(), session::admit))
        .route("/login", get(session::log_in).post(session::log_in))
        .route("/logout", post(session::log_out))
        .route("/style.css", get(frame::style))
        .route("/icon.svg", get(frame::icon))
        .fallback(async || (StatusCode::NOT_FOUND, frame::alone("No such page", &maud::html! {})))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_response(add_safeguards))
        .with_state(dashboard)
}

async fn take_readings(dashboard: Arc<Dashboard>) -> Infallible {
    let period = PERIOD.as_millis() as u64;
    loop {
        // In the middle of a period, so that a little lateness skips none.
        let gone = (now().0.unsigned_abs() + period / 2) % period;
        tokio::time::sleep(Duration::from_millis(period - gone)).await;
        let dashboard = dashboard.clone();
        off_thread(move || {
            let (view, time) = (dashboard.services.view(), now());
            let reading = Reading::of(&view.snapshot.cluster().nodes, view.snapshot.records());
            lock(&dashboard.samples).add(time, &reading);
            dashboard.censuses.drop_stale(&view);
        })
        .await;
    }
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
