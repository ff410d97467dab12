//! A table of jobs.

use maud::{Markup, html};
use skerry_config::Private;
use skerry_model::{Hostlist, JobState, JobView, Reason, Totals};

use crate::web::address::Address;
use crate::web::parts::{self, bar, pill};
use crate::web::{Visit, words};

/// What it was given or, until then, what it asks for.
pub fn totals(view: &JobView) -> Totals {
    view.job.run.as_ref().map_or(view.requested, |run| run.totals())
}

/// The reason in words.
pub fn explanation(view: &JobView) -> String {
    match view.reason {
        _ if !view.explanation.is_empty() => words::sentence(&view.explanation),
        Reason::Dependency => {
            format!("waits for {}", words::name(view.job.dependencies.to_string()))
        }
        reason => words::meaning(reason).into(),
    }
}

pub fn table(jobs: &[JobView], visit: &Visit) -> Markup {
    let headings = [
        "Job",
        "Name",
        "User",
        "Partition",
        "State",
        "#GPUs",
        "#CPUs",
        "#Nodes",
        "Time",
        "Where, or why not",
    ];
    let rows = html! { @for view in jobs { (row(view, visit)) } };
    html! { @if jobs.is_empty() { p.empty { "No jobs." } } @else { (parts::table(&headings, rows)) } }
}

fn row(view: &JobView, visit: &Visit) -> Markup {
    let (job, totals) = (&view.job, totals(view));
    let (user, elapsed) = (&job.owner.user, job.elapsed(visit.now));
    html! {
        tr {
            td { a href=(Address::of_job(job.id)) { (words::job_id(job)) } }
            td.name { (words::name(job.spec.name.as_bytes())) }
            td { a.plain href=(Address::new("/queue").choose("user", Some(user))) { (words::name(user)) } }
            td { (words::clipped(job.partitions().join(","), 32)) }
            td { (pill(&job.state.to_string())) }
            td.number { @if totals.gpus > 0 { (words::number(totals.gpus)) } @else { span.faint { "–" } } }
            td.number { (words::number(totals.cpus)) }
            td.number { (words::number(totals.nodes)) }
            td.time {
                @if job.run.is_some() { (words::duration(elapsed)) span.faint { " / " } }
                span.faint { (words::limit(view.time_limit)) }
                @if let Some(limit) = view.time_limit.duration().filter(|_| job.state.is_active()) {
                    (bar(&[("used", elapsed.as_secs())], limit.as_secs()))
                }
            }
            td.wide {
                @if let Some(run) = &job.run {
                    (nodes(&run.nodes(), visit))
                } @else if job.state == JobState::Pending {
                    (view.reason.to_string())
                    span.faint {
                        @let explanation = explanation(view);
                        @if !explanation.is_empty() { " · " (explanation) }
                        @if let Some(start) = view.expected_start.filter(|start| *start > visit.now) {
                            " · may start in " (words::duration(start.since(visit.now)))
                        }
                    }
                }
            }
        }
    }
}

fn nodes(nodes: &Hostlist, visit: &Visit) -> Markup {
    match nodes.names() {
        [only] if visit.sees(Private::Nodes) => {
            html! { a href=(Address::of_node(only)) { (only) } }
        }
        _ => html! { (words::name(nodes.to_string())) },
    }
}
