//! One node: how full it is, its jobs, its wiring, and its health now and before.

use maud::{Markup, html};
use skerry_config::Private;
use skerry_model::{Contact, HealthEntry, NodeView, Until};
use skerry_proto::Wire;

use super::queue::rows;
use super::{Detour, Outcome, picture};
use crate::records::health;
use crate::store::StoreResult;
use crate::web::address::Address;
use crate::web::census::Census;
use crate::web::frame::{Page, Section};
use crate::web::parts::{Tile, bar, card, facts, paged, pill, table};
use crate::web::reading::{Condition, Figure, Reading};
use crate::web::words::number;
use crate::web::{Visit, words};

const MOST_JOBS: usize = 32;
const ENTRIES_PER_PAGE: usize = 25;
const MOST_FINDINGS: usize = 32;

pub fn page(visit: &Visit) -> Outcome {
    visit.require(Private::Nodes)?;
    let (census, name) = (visit.census(), &visit.subject);
    let missing = || Detour::Missing(format!("There is no node {}", words::name(name)));
    let node = census.node(name).ok_or_else(missing)?;
    let source = Address::of_node(name).below(picture::NAME);
    let body = html! {
        div.heading {
            h1 { (name) }
            (pill(Condition::of(node).word()))
            @if node.pretend { (pill("pretend hardware")) }
        }
        (troubles(node))
        (tiles(node))
        (jobs(node, &census, visit))
        div.columns.broad {
            div {
                @if visit.sees(Private::Events) { (card("Health history", history(name, visit)?)) }
                (card("Topology", picture::embed(visit, name, &source)))
            }
            aside { (card("Node", details(node, visit))) }
        }
    };
    Ok(Page { title: name.clone(), section: Some(Section::Cluster), body })
}

fn troubles(node: &NodeView) -> Markup {
    let (outage, health) = (&node.record.outage, &node.record.health);
    html! {
        @if outage.is_some() || !health.withheld.is_empty() {
            div.notice.grave {
                @if let Some(outage) = outage {
                    p { b { "Out of service" } " " (words::sentence(&outage.reason))
                        span.faint { " · since " (words::time(outage.at)) } }
                }
                @for withheld in health.withheld.iter().take(MOST_FINDINGS) {
                    p { b { "Withheld" } " " (words::clipped(withheld.finding.to_string(), 400))
                        span.faint {
                            " · since " (words::time(withheld.since)) ", until "
                            (match withheld.until {
                                Until::Cleared => "it clears",
                                Until::Reboot => "a reboot",
                                Until::Returned => "an administrator returns it",
                            })
                        }
                    }
                }
            }
        }
        @for finding in health.warnings().take(MOST_FINDINGS) {
            p.notice { b { "Warning" } " " (words::clipped(finding.to_string(), 400)) }
        }
    }
}

fn tiles(node: &NodeView) -> Markup {
    let mut reading = Reading::default();
    reading.add_node(node);
    let pool = |label, figures: [Figure; 3], note| {
        let [all, held, out] = figures.map(|figure| reading[figure]);
        let bar = Some(bar(&[("used", held), ("bad", out)], all));
        Tile { label, value: number(held), unit: format!("of {}", number(all)), bar, note }
    };
    let models = node
        .gpus
        .iter()
        .map(|it| format!("{} × {}", it.gpus.len(), it.kind.as_deref().unwrap_or("GPU")));
    let models = words::name(Vec::from_iter(models).join(", "));
    let load = node.load.filter(|_| node.contact == Contact::Connected);
    let average = load.map(|it| format!("load {:.2}", f64::from(it.load) / 100.0));
    html! { div.tiles {
        @if reading[Figure::Gpus] > 0 {
            (pool("GPUs allocated", [Figure::Gpus, Figure::GpusAllocated, Figure::GpusOut], models))
        }
        (pool("CPUs allocated", [Figure::Cpus, Figure::CpusAllocated, Figure::CpusOut], average.unwrap_or_default()))
        (Tile {
            label: "Memory allocated",
            value: words::size(node.allocated_memory),
            unit: format!("of {}", words::size(node.memory)),
            bar: Some(bar(&[("used", node.allocated_memory.0)], node.memory.0)),
            note: load.map(|it| format!("{} free by its kernel's count", words::size(it.free_memory))).unwrap_or_default(),
        })
    } }
}

fn jobs(node: &NodeView, census: &Census, visit: &Visit) -> Markup {
    let name = &node.record.name;
    let mut seen = census.tenants(name).iter().filter(|it| visit.guest.viewer.sees_job(&it.job));
    let views =
        seen.by_ref().take(MOST_JOBS).filter_map(|it| census.view.snapshot.job_view(it.job.id));
    let views = Vec::from_iter(views);
    let queue = Address::new("/queue").choose("node", Some(name));
    html! {
        section.card {
            div.toolbar {
                h2 { "Jobs" }
                nav.chips {
                    @if seen.next().is_some() { a href=(queue) { "More" } }
                    a href=(queue.choose("state", Some("finished"))) { "Finished here" }
                }
            }
            (rows::table(&views, visit))
        }
    }
}

/// Newest first. The store keeps only so many for each node.
fn history(node: &str, visit: &Visit) -> StoreResult<Markup> {
    let stored =
        health::latest(&*visit.services().store, [node].into_iter().collect(), usize::MAX)?;
    let mut entries = Vec::<HealthEntry>::from_wire(stored)?;
    entries.reverse();
    let (entries, pager) = paged(&entries, ENTRIES_PER_PAGE, &visit.address);
    let rows = html! { @for HealthEntry { at, happening, finding, jobs, .. } in entries {
        tr {
            td { (words::time(*at)) }
            td { (pill(&happening.to_string())) }
            td { (words::name(finding.part.to_string())) }
            td.wide { (words::name(finding.label())) span.faint { " · " (words::sentence(&finding.words)) } }
            td { @for job in jobs.iter().take(4) { a href=(Address::of_job(*job)) { (job.0) } " " } }
        }
    } };
    Ok(match entries {
        [] => html! { p.empty { "Nothing has been found on this node." } },
        _ => html! { (table(&["Time", "Event", "Part", "Finding", "Jobs"], rows)) (pager) },
    })
}

fn details(node: &NodeView, visit: &Visit) -> Markup {
    let unless_private =
        |kind, text| if visit.sees(kind) { words::name(text) } else { String::new() };
    let time = |time: Option<_>| time.map(words::time).unwrap_or_default();
    let unconfined = node.load.and_then(|load| load.unconfined).unwrap_or_default();
    let layout = [node.sockets, node.cores_per_socket, node.threads_per_core];
    let layout = layout
        .into_iter()
        .zip(["socket", "core", "thread"])
        .map(|(it, noun)| words::count(it, noun));
    facts(&[
        ("Partitions", unless_private(Private::Partitions, node.partitions.join(", "))),
        ("Reservation", unless_private(Private::Reservations, node.reservation.clone())),
        ("Address", words::name(&node.address)),
        ("Processors", Vec::from_iter(layout).join(" × ")),
        ("Features", words::clipped(node.features.join(", "), 400)),
        (
            "Agent",
            if node.contact == Contact::Never {
                "not heard from".into()
            } else {
                node.contact.to_string()
            },
        ),
        ("Last report", time(node.load.map(|load| load.received))),
        ("Booted", time(node.load.map(|load| load.booted))),
        ("Not confined", unconfined.names().join(", ")),
        ("Comment", words::sentence(&node.record.comment)),
    ])
}
