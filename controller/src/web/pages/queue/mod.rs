//! The queue, with its reasons, and the jobs that have finished.

pub mod rows;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use skerry_model::{Job, JobId, JobState, Reason};

use super::Outcome;
use crate::records::read_meta;
use crate::web::Visit;
use crate::web::address::Address;
use crate::web::census::{Queued, jobs_in};
use crate::web::frame::{Page, Section};
use crate::web::parts::{choice, paged};
use crate::web::words::{meaning, number};

const JOBS_PER_PAGE: usize = 100;
/// The most finished jobs that one page reads in search of those that match.
const MOST_READ: usize = 2000;
const FIELDS: [(&str, &str); 4] =
    [("q", "Name contains"), ("user", "User"), ("partition", "Partition"), ("node", "Node")];

/// What the form's fields ask for.
struct Filter<'a> {
    name: Option<&'a str>,
    user: Option<&'a str>,
    partition: Option<&'a str>,
    node: Option<&'a str>,
}

impl<'a> Filter<'a> {
    fn of(address: &'a Address) -> Self {
        let [name, user, partition, node] = FIELDS.map(|(key, _)| address.get(key));
        Self { name, user, partition, node }
    }

    fn admits(&self, job: &Job) -> bool {
        let is_in_name = |part: &str| {
            let mut stretches = job.spec.name.as_bytes().windows(part.len().max(1));
            stretches.any(|stretch| stretch.eq_ignore_ascii_case(part.as_bytes()))
        };
        let is_on = |node| job.run.iter().flat_map(|run| &run.shares).any(|it| it.node == node);
        self.user.is_none_or(|user| job.owner.user == user)
            && self.partition.is_none_or(|wanted| job.partitions().iter().any(|it| it == wanted))
            && self.node.is_none_or(is_on)
            && self.name.is_none_or(is_in_name)
    }
}

pub fn page(visit: &Visit) -> Outcome {
    let (census, address, filter) = (visit.census(), &visit.address, Filter::of(&visit.address));
    let (state, reason) = (address.get("state"), address.get("reason"));
    let (mut listed, mut running) = (Vec::<&Queued>::new(), 0);
    let mut reasons = BTreeMap::<Reason, u64>::new();
    let wanted_reason = reason.map(|word| word.parse::<Reason>().ok());
    for queued @ Queued { job, .. } in census.queue() {
        if !visit.guest.viewer.sees_job(job) || !filter.admits(job) {
            continue;
        }
        let waits = job.state == JobState::Pending;
        *if waits { reasons.entry(queued.reason).or_default() } else { &mut running } +=
            jobs_in(job);
        if state.is_none_or(|state| waits == (state == "pending"))
            && wanted_reason.is_none_or(|wanted| waits && wanted == Some(queued.reason))
        {
            listed.push(queued);
        }
    }
    let (table, pager) = if state == Some("finished") {
        finished(visit, &filter)?
    } else {
        let (shown, pager) = paged(&listed, JOBS_PER_PAGE, address);
        let views = shown.iter().filter_map(|it| census.view.snapshot.job_view(it.job.id));
        (rows::table(&Vec::from_iter(views), visit), pager)
    };
    let pending: u64 = reasons.values().sum();
    let tabs = [
        (None, "All", Some(pending + running)),
        (Some("pending"), "Waiting", Some(pending)),
        (Some("running"), "Running", Some(running)),
        (Some("finished"), "Finished", None),
    ];
    let body = html! {
        section.card {
            div.toolbar {
                nav.switch aria-label="State" { @for (value, label, count) in tabs {
                    @let label = html! { (label) @if let Some(count) = count { " " b { (number(count)) } } };
                    (choice(&address.choose("state", value).set("reason", None), state == value, label))
                } }
                (form(address))
            }
            @if matches!(state, None | Some("pending")) { (chips(reasons, address)) }
            (table)
            (pager)
        }
    };
    Ok(Page { title: "Queue".into(), section: Some(Section::Queue), body })
}

fn form(address: &Address) -> Markup {
    html! {
        form.filter action="/queue" {
            @for (key, label) in FIELDS {
                input name=(key) value=[address.get(key)] placeholder=(label) aria-label=(label);
            }
            (address.hidden_fields(&["state", "reason", "live"]))
            button { "Filter" }
        }
    }
}

fn chips(reasons: BTreeMap<Reason, u64>, address: &Address) -> Markup {
    let mut reasons = Vec::from_iter(reasons);
    reasons.sort_by_key(|&(_, count)| Reverse(count));
    html! {
        @if !reasons.is_empty() {
            nav.chips.reasons {
                span.faint { "Waiting for" }
                @for (reason, count) in reasons {
                    @let word = reason.to_string();
                    @let label = html! { span title=(meaning(reason)) { (word) } " " b { (number(count)) } };
                    (choice(&address.toggle("reason", &word), address.get("reason") == Some(&word), label))
                }
            }
        }
    }
}

/// By falling id, which needs no index and bounds the reading.
fn finished(visit: &Visit, filter: &Filter) -> Outcome<(Markup, Markup)> {
    let view = visit.services().view();
    let (history, snapshot) = (visit.history(&view), &view.snapshot);
    let next = read_meta(&*history.store)?.next_job_id;
    let before = visit.address.get("before").and_then(|id| id.parse().ok());
    let ids = (1..before.unwrap_or(next).min(next)).rev().map(JobId);
    let first = view.site.settings.policy.first_job_id;
    let mut ids =
        ids.take_while(|&id| id >= first).filter(|&id| snapshot.job(id).is_none()).peekable();
    let mut jobs = Vec::new();
    for id in ids.by_ref().take(MOST_READ) {
        let job =
            history.job(id)?.filter(|it| visit.guest.viewer.sees_record(it) && filter.admits(it));
        jobs.extend(job.map(|job| snapshot.view_finished(job)));
        if jobs.len() == JOBS_PER_PAGE {
            break;
        }
    }
    let from = |id: Option<String>| visit.address.choose("before", id.as_deref());
    let pager = html! {
        nav.pager {
            a href=[before.map(|_| from(None))] { "Newest" }
            a href=[ids.peek().map(|id| from(Some((id.0 + 1).to_string())))] { "Older" }
        }
    };
    Ok((rows::table(&jobs, visit), pager))
}
