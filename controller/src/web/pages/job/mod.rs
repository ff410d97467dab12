//! One job, live or finished: what it is, where it runs, and what it has used.

mod usage;

use maud::{Markup, html};
use skerry_config::Private;
use skerry_model::{Job, JobRef, JobState, JobView, NodeShare, Reason, Run, Text};

use super::queue::rows::{explanation, totals};
use super::{Detour, Outcome, picture};
use crate::rpc::any_record;
use crate::web::address::Address;
use crate::web::frame::{Page, Section};
use crate::web::parts::{card, choice, facts, paged, pill, table};
use crate::web::{Visit, words};

const NODES_PER_PAGE: usize = 16;

/// A job that the guest may not see is answered for as one that does not exist.
pub(super) fn look_up(visit: &Visit, wanted: &JobRef) -> Outcome<JobView> {
    let (view, viewer) = (visit.services().view(), &visit.guest.viewer);
    let (snapshot, history) = (&view.snapshot, visit.history(&view));
    let live = snapshot.one_job(wanted).and_then(|job| snapshot.job_view(job.id));
    // An array's id is also that of one of its tasks, which may end before the others.
    let is_exact = |live: &JobView| live.job.id == wanted.id || *wanted != wanted.id.into();
    let found = match live {
        Some(live) if is_exact(&live) => Some(live),
        other => any_record(&history, wanted)?.map(|job| snapshot.view_finished(job)).or(other),
    };
    let is_seen = |JobView { job, .. }: &JobView| match job.state.is_finished() {
        true => viewer.sees_record(job),
        false => viewer.sees_job(job),
    };
    found.filter(is_seen).ok_or_else(|| missing(&wanted.to_string()))
}

pub(super) fn subject(visit: &Visit) -> Outcome<JobView> {
    look_up(visit, &visit.subject.parse().map_err(|_| missing(&visit.subject))?)
}

fn missing(wanted: &str) -> Detour {
    Detour::Missing(format!("There is no job {}", words::name(wanted)))
}

pub fn page(visit: &Visit) -> Outcome {
    let view = subject(visit)?;
    let job = &view.job;
    let (title, name) =
        (format!("Job {}", words::job_id(job)), words::name(job.spec.name.as_bytes()));
    let run = job.run.as_deref();
    let usage = run.filter(|_| visit.guest.viewer.sees_record(job));
    let usage = usage.map(|run| usage::Usage::read(visit, &view, run)).transpose()?;
    let body = html! {
        div.heading { h1 { (title) } span.name { (name) } (pill(&job.state.to_string())) }
        (reason(&view, visit))
        @if let Some(usage) = &usage { (usage.tiles()) }
        @if let Some(run) = run {
            div.columns.broad {
                div {
                    @if let Some(usage) = &usage { (usage.steps()) }
                    (placement(job, run, visit))
                }
                aside { (details(&view, visit)) }
            }
        } @else {
            div.across { (details(&view, visit)) }
        }
    };
    Ok(Page { title: format!("{title} {name}"), section: Some(Section::Queue), body })
}

fn reason(view: &JobView, visit: &Visit) -> Markup {
    let explanation = explanation(view);
    html! {
        @if view.reason != Reason::None || !explanation.is_empty() {
            div.notice.grave[view.job.state.is_finished()] {
                p {
                    @if view.reason != Reason::None { b { (view.reason.to_string()) } " " }
                    (explanation)
                }
                @if let Some(start) = view.expected_start.filter(|start| *start > visit.now) {
                    p {
                        "It may start at " (words::time(start)) ", in " (words::duration(start.since(visit.now)))
                        @if !view.planned_nodes.is_empty() { ", on " (words::name(view.planned_nodes.to_string())) }
                        "."
                    }
                }
                @if view.job.state == JobState::Pending {
                    p.faint { code { "skerry why " (view.job.id.0) } " tells what would start it sooner." }
                }
            }
        }
    }
}

fn details(view: &JobView, visit: &Visit) -> Markup {
    let (job, totals, guest) = (&view.job, totals(view), &visit.guest);
    let (spec, process) = (&job.spec, &job.spec.process);
    let time = |time: Option<_>| time.map(words::time).unwrap_or_default();
    let only_if = |holds: bool, text: String| if holds { text } else { String::new() };
    // Command lines often carry secrets.
    let is_trusted = guest.is_admin || guest.user.as_ref().is_some_and(|it| it.0 == job.owner.uid);
    let arguments = process.arguments.iter().filter(|_| is_trusted);
    let command =
        Vec::from_iter([&process.command].into_iter().chain(arguments).map(Text::as_bytes));
    let [_, output, errors] = job.stream_paths();
    let has_files = spec.kind == skerry_model::JobKind::Batch && job.run.is_some();
    let about = [
        ("User", words::name(&job.owner.user)),
        ("Account", words::name(spec.account.as_bytes())),
        ("QOS", words::name(spec.qos.as_bytes())),
        ("Partition", words::name(job.partitions().join(","))),
        ("Reservation", words::name(&spec.reservation)),
        ("Priority", only_if(job.state == JobState::Pending, words::number(view.priority))),
        (
            "Depends on",
            only_if(!job.dependencies.is_empty(), words::name(job.dependencies.to_string())),
        ),
        ("Submitted", words::time(job.submitted)),
        ("Started", time(job.started())),
        ("Ended", time(job.ended())),
        ("Exit", only_if(job.ended().is_some(), job.exit().to_string())),
        ("Requeued", only_if(job.restarts > 0, words::count(job.restarts, "time"))),
        ("Comment", words::sentence(&spec.comment)),
    ];
    let size = [
        ("Nodes", words::number(totals.nodes)),
        ("GPUs", only_if(totals.gpus > 0, words::number(totals.gpus))),
        ("CPUs", words::number(totals.cpus)),
        ("Tasks", words::number(totals.tasks)),
        ("Memory", only_if(totals.memory.0 > 0, words::size(totals.memory))),
        ("Time limit", words::limit(view.time_limit)),
    ];
    let files = [
        ("Command", words::clipped(command.join(&b' ').trim_ascii(), 400)),
        ("Folder", words::sentence(&process.work_dir)),
        ("Output", only_if(has_files, words::sentence(&output))),
        ("Errors", only_if(has_files && errors != output, words::sentence(&errors))),
    ];
    html! {
        (card("Job", facts(&about)))
        (card(if job.run.is_some() { "Given" } else { "Asks for" }, facts(&size)))
        (card("Files", facts(&files)))
    }
}

fn placement(job: &Job, run: &Run, visit: &Visit) -> Markup {
    let (shares, pager) = paged(&run.shares, NODES_PER_PAGE, &visit.address);
    let chosen = shares.iter().find(|share| visit.address.get("node") == Some(&share.node));
    let drawn = chosen.or(shares.first()).filter(|_| visit.sees(Private::Nodes));
    let shows_use = visit.guest.viewer.sees_record(job);
    let headings = ["Node", "GPUs", "Ring", "NICs", "Cores", "#Memory", "#GPU busy"];
    let rows = html! { @for share in shares { (share_row(share, drawn.is_some(), shows_use)) } };
    html! {
        (card("Placement", html! { (table(&headings, rows)) (pager) }))
        @if let Some(drawn) = drawn {
            section.card {
                div.toolbar {
                    h2 { "Topology" }
                    nav.chips { @for NodeShare { node, .. } in shares {
                        (choice(&visit.address.clone().set("node", Some(node)), *node == drawn.node, node))
                    } }
                }
                @let source = Address::of_job(job.id).below(picture::NAME).set("node", Some(&drawn.node));
                (picture::embed(visit, &drawn.node, &source))
            }
        }
    }
}

fn share_row(share: &NodeShare, is_linked: bool, shows_use: bool) -> Markup {
    let or_dash = |text: String| if text.is_empty() { "–".into() } else { words::name(text) };
    let busy = share.gpu_use.busy_percent().filter(|_| shows_use);
    html! {
        tr {
            td { a href=[is_linked.then(|| Address::of_node(&share.node))] { (share.node) } }
            td { (or_dash(share.gpu_set().to_string())) }
            td {
                @if let Some(ring) = share.quality.ring {
                    (ring.to_string())
                    @if let Some(ideal) = share.quality.ideal_ring.filter(|ideal| *ideal > ring) {
                        span.faint { " (" (ideal.to_string()) " at best)" }
                    }
                } @else { "–" }
            }
            td.wide { (or_dash(share.nics.join(", "))) }
            td { (or_dash(share.cores.to_string())) }
            td.number { (words::size(share.memory)) }
            td.number { (or_dash(busy.map(|it| format!("{it}%")).unwrap_or_default())) }
        }
    }
}
