//! Prometheus metrics.
//!
//! What holds now is counted from the latest view at each scrape, and costs the writer nothing. What
//! has happened is counted by the [`Recorder`]. No label names a user, an account or a job.

mod controller;
mod events;
mod health;
mod nodes;
mod page;
mod placement;
mod queue;
mod recorder;
#[cfg(test)]
mod tests;

use axum::response::{IntoResponse, Response};
use http::header;
use prometheus_client::encoding::prometheus_text;
pub use recorder::Recorder;
use skerry_config::Private;
use skerry_model::{ClusterView, Timestamp};

use crate::identity::Viewer;
use crate::statistics::Statistics;
use crate::view::View;
use crate::web::Visit;
use page::Page;

/// What one scrape counts from.
struct Scrape<'a> {
    view: &'a View,
    /// Without its nodes or partitions, if the viewer may not see them.
    cluster: ClusterView,
    viewer: &'a Viewer,
    now: Timestamp,
}

/// All that the visitor may see, in Prometheus's classic text format.
pub fn answer(visit: &Visit) -> Response {
    let (services, viewer) = (visit.services(), &visit.guest.viewer);
    let process = controller::Process {
        started: services.started,
        backlog: services.writer.backlog(),
        roster: services.helm.roster(),
    };
    let text = page_of(&services.view(), &services.statistics, &process, viewer, crate::now());
    ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response()
}

fn page_of(
    view: &View,
    statistics: &Statistics,
    process: &controller::Process,
    viewer: &Viewer,
    now: Timestamp,
) -> String {
    let mut cluster = view.snapshot.cluster();
    if !viewer.sees(Private::Nodes) {
        cluster.nodes.clear();
    }
    if !viewer.sees(Private::Partitions) {
        cluster.partitions.clear();
        cluster.nodes.iter_mut().for_each(|node| node.partitions.clear());
    }
    let (scrape, mut page) = (Scrape { view, cluster, viewer, now }, Page::default());
    let recorded = statistics.recorder.read();
    queue::add(&mut page, &scrape);
    events::add(&mut page, &scrape, &recorded);
    if viewer.sees(Private::Nodes) {
        nodes::add(&mut page, &scrape.cluster);
        health::add(&mut page, &scrape.cluster);
    }
    controller::add(&mut page, &scrape.cluster.name, process, statistics, &recorded);
    page.into_text()
}
