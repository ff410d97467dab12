//! The pages. Each asks the guest's `Viewer` before it shows anything, and lists only so much.

mod cluster;
mod job;
mod node;
mod picture;
mod queue;
mod utilisation;

use std::sync::Arc;

use axum::Router;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use http::StatusCode;
use maud::html;
use skerry_config::Private;
use skerry_model::{JobRef, Refusal, Timestamp};

use super::address::Address;
use super::frame::{self, Page};
use super::{Dashboard, Visit};
use crate::records::FinishedJobs;
use crate::store::StoreError;
use crate::view::View;

/// What comes in place of the page that was asked for.
enum Detour {
    Elsewhere(Address),
    Missing(String),
    Hidden(Refusal),
    Unreadable(StoreError),
}

type Outcome<T = Page> = Result<T, Detour>;

impl From<StoreError> for Detour {
    fn from(error: StoreError) -> Self {
        Self::Unreadable(error)
    }
}

pub fn routes() -> Router<Arc<Dashboard>> {
    Router::new()
        .route("/", framed(cluster::page))
        .route("/queue", framed(queue::page))
        .route("/jobs/{id}", framed(job::page))
        .route("/jobs/{id}/topology.svg", bare(picture::of_job))
        .route("/nodes/{name}", framed(node::page))
        .route("/nodes/{name}/topology.svg", bare(picture::of_node))
        .route("/utilisation", framed(utilisation::page))
        .route("/find", framed(find))
}

fn framed(page: fn(&Visit) -> Outcome) -> MethodRouter<Arc<Dashboard>> {
    bare(move |visit| Ok(frame::around(&page(visit)?, visit).into_response()))
}

fn bare(
    make: impl Fn(&Visit) -> Outcome<Response> + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<Dashboard>> {
    get(move |visit: Visit| {
        visit.answer(move |visit| make(visit).unwrap_or_else(|detour| detour.explain(visit)))
    })
}

impl Detour {
    fn explain(self, visit: &Visit) -> Response {
        let (status, title, cause) = match self {
            Self::Elsewhere(address) => return Redirect::to(&address.to_string()).into_response(),
            Self::Missing(cause) => (StatusCode::NOT_FOUND, "Not found", cause),
            Self::Hidden(refusal) => (StatusCode::FORBIDDEN, "Private", refusal.cause),
            Self::Unreadable(error) => {
                let cause = format!("The controller cannot read its state: {error}");
                (StatusCode::INTERNAL_SERVER_ERROR, "Unreadable", cause)
            }
        };
        let body = html! { section.card.empty { h1 { (title) } p { (cause) "." } } };
        let page = Page { title: title.into(), section: None, body };
        (status, frame::around(&page, visit)).into_response()
    }
}

impl Visit {
    fn sees(&self, kind: Private) -> bool {
        self.guest.viewer.sees(kind)
    }

    fn require(&self, kind: Private) -> Outcome<()> {
        self.guest.viewer.check(kind).map_err(Detour::Hidden)
    }

    fn history(&self, view: &View) -> FinishedJobs {
        let store = self.services().store.clone();
        FinishedJobs { store, batch: view.batch, since: Timestamp(i64::MIN) }
    }
}

/// The search box: a node's name, a job's id, or else a part of jobs' names.
fn find(visit: &Visit) -> Outcome {
    let wanted = visit.address.get("q").unwrap_or_default();
    let is_node = visit.sees(Private::Nodes) && visit.census().node(wanted).is_some();
    Err(Detour::Elsewhere(match wanted.parse::<JobRef>() {
        _ if is_node => Address::of_node(wanted),
        Ok(reference) => Address::of_job(job::look_up(visit, &reference)?.job.id),
        Err(_) => Address::new("/queue").choose("q", visit.address.get("q")),
    }))
}
