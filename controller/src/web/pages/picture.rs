//! A node's topology, as `skerry topo show --svg` draws it. It is an image of its own, since it
//! carries styles that a page's policy would refuse.

use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use maud::{Markup, html};
use skerry_config::Private;
use skerry_model::{Job, NodeShare};
use skerry_topology::picture::scene::{Holder, Scene};
use skerry_topology::picture::svg;

use super::{Detour, Outcome, job};
use crate::web::address::Address;
use crate::web::{Visit, words};

pub const NAME: &str = "topology.svg";
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; sandbox";
const STYLE: &str = include_str!("../style/picture.css");

pub fn embed(visit: &Visit, node: &str, source: &Address) -> Markup {
    match visit.services().view().snapshot.hardware(node) {
        Ok(_) => html! { img.topology src=(source) alt={ "The GPUs, NICs and links of " (node) }; },
        Err(refusal) => html! { p.empty { "No picture: " (refusal.cause) "." } },
    }
}

pub(super) fn of_node(visit: &Visit) -> Outcome<Response> {
    draw(visit, &visit.subject, None)
}

pub(super) fn of_job(visit: &Visit) -> Outcome<Response> {
    let job = job::subject(visit)?.job;
    let mut shares = job.run.iter().flat_map(|run| &run.shares);
    let share = shares.find(|share| visit.address.get("node").is_none_or(|it| it == share.node));
    let share = share.ok_or_else(|| Detour::Missing("The job was given no such node".into()))?;
    draw(visit, &share.node, Some(holder(visit, &job, share)))
}

fn draw(visit: &Visit, node: &str, focus: Option<Holder>) -> Outcome<Response> {
    visit.require(Private::Nodes)?;
    let census = visit.census();
    let found = census.view.snapshot.hardware(node).map_err(|it| Detour::Missing(it.cause))?;
    let tenants = census.tenants(node).iter().filter_map(|it| Some((&it.job, it.share()?)));
    let with_gpus = tenants.filter(|(_, share)| !share.gpus.is_empty());
    let scene = Scene {
        pretend: found.pretend,
        holders: with_gpus.map(|(job, share)| holder(visit, job, share)).collect(),
        focus,
        ..Scene::of_node(node, found.machine.clone(), found.wiring.clone(), found.usable_gpus)
    };
    let headers = [(CONTENT_TYPE, "image/svg+xml"), (CONTENT_SECURITY_POLICY, POLICY)];
    Ok((headers, svg::draw_styled(&[scene], STYLE)).into_response())
}

/// A hidden job's GPUs still show as taken.
fn holder(visit: &Visit, job: &Job, share: &NodeShare) -> Holder {
    let (id, user) = match visit.guest.viewer.sees_job(job) {
        true => (words::job_id(job), words::name(&job.owner.user)),
        false => ("…".into(), "private".into()),
    };
    let spans_nodes = job.component.is_some() || job.run.iter().any(|run| run.shares.len() > 1);
    Holder { job: id, user, share: share.clone(), spans_nodes }
}
