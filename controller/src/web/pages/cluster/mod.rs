//! The front page: how full the cluster is, and its map.

mod map;
mod owners;

use std::collections::BTreeMap;

use maud::{Markup, html};
use skerry_config::Private;
use skerry_model::NodeView;

use self::owners::Owners;
use super::{Detour, Outcome};
use crate::web::Visit;
use crate::web::address::Address;
use crate::web::census::Census;
use crate::web::frame::{Page, Section};
use crate::web::parts::{Tile, bar, card, choice, paged, pill};
use crate::web::reading::{Condition, Figure, Reading};
use crate::web::words::{self, number, percent};

const NODES_PER_PAGE: usize = 1024;
const MOST_TROUBLES: usize = 5;
const MOST_PARTITIONS: usize = 24;

pub fn page(visit: &Visit) -> Outcome {
    if !visit.sees(Private::Nodes) {
        return Err(Detour::Elsewhere(Address::new("/queue")));
    }
    let (census, address) = (visit.census(), &visit.address);
    let shows_partitions = visit.sees(Private::Partitions);
    let partition = address.get("partition").filter(|_| shows_partitions);
    let in_partition = Vec::from_iter(census.cluster.nodes.iter().filter(|node| {
        partition.is_none_or(|wanted| node.partitions.iter().any(|name| name == wanted))
    }));
    let mut listed = in_partition.clone();
    listed.retain(|node| address.get("state").is_none_or(|it| Condition::of(node).word() == it));
    let owners = Owners::of(visit, &census, &in_partition);
    let (nodes, pager) = paged(&listed, NODES_PER_PAGE, address);
    let by_state = address.get("colour") == Some("state");
    let map = map::Map { visit, census: &census, owners: (!by_state).then_some(&owners) };
    let body = html! {
        (tiles(&census))
        div.columns {
            section.card {
                div.toolbar {
                    h2 { "Nodes" }
                    (states(&in_partition, address))
                    nav.switch aria-label="Colour" {
                        (choice(&address.clone().set("colour", None), !by_state, "By owner"))
                        (choice(&address.clone().set("colour", Some("state")), by_state, "By state"))
                    }
                }
                (map.draw(nodes))
                (pager)
            }
            aside {
                @if let Some(list) = owners.list(address, by_state) { (card("GPUs by owner", list)) }
                (troubles(&in_partition))
                @if shows_partitions { (card("Partitions", partitions(&census, address))) }
            }
        }
    };
    Ok(Page { title: "Cluster".into(), section: Some(Section::Cluster), body })
}

fn tiles(census: &Census) -> Markup {
    let reading = &census.reading;
    let pool = |label, figures: [Figure; 3]| {
        let [all, held, out] = figures.map(|figure| reading[figure]);
        let free = all.saturating_sub(held + out);
        Tile {
            label,
            value: percent(held as f64, all as f64),
            unit: format!("{} of {}", number(held), number(all)),
            bar: Some(bar(&[("used", held), ("bad", out)], all)),
            note: format!("{} free, {} out of service", number(free), number(out)),
        }
    };
    let nodes = &census.cluster.nodes;
    let all = nodes.len() as u64;
    let serving = nodes.iter().filter(|node| Condition::of(node).takes_jobs()).count() as u64;
    let (running, pending) = (reading[Figure::Running], reading[Figure::Pending]);
    html! {
        div.tiles {
            @if reading[Figure::Gpus] > 0 {
                (pool("GPUs allocated", [Figure::Gpus, Figure::GpusAllocated, Figure::GpusOut]))
            }
            (pool("CPUs allocated", [Figure::Cpus, Figure::CpusAllocated, Figure::CpusOut]))
            (Tile {
                label: "Nodes in service",
                value: number(serving),
                unit: format!("of {}", number(all)),
                bar: Some(bar(&[("good", serving), ("bad", all - serving)], all)),
                note: match nodes.iter().any(|node| node.pretend) {
                    true => format!("{} out of service · pretend hardware", number(all - serving)),
                    false => format!("{} out of service", number(all - serving)),
                },
            })
            (Tile {
                label: "Jobs",
                value: number(running),
                unit: "running".into(),
                bar: Some(bar(&[("used", running), ("waiting", pending)], running + pending)),
                note: format!("{} waiting", number(pending)),
            })
        }
    }
}

fn states(nodes: &[&NodeView], address: &Address) -> Markup {
    let mut counts = BTreeMap::<Condition, u64>::new();
    nodes.iter().for_each(|node| *counts.entry(Condition::of(node)).or_default() += 1);
    html! {
        nav.chips aria-label="State" {
            @if address.get("state").is_some() { (choice(&address.choose("state", None), false, "all")) }
            @for (word, count) in counts.into_iter().map(|(state, count)| (state.word(), count)) {
                @let label = html! { i class={ "dot " (word) } {} (word) " " b { (number(count)) } };
                (choice(&address.toggle("state", word), address.get("state") == Some(word), label))
            }
        }
    }
}

fn troubles(nodes: &[&NodeView]) -> Markup {
    let mut troubled = Vec::from_iter(nodes.iter().filter_map(|node| {
        let reason = node.reason();
        (reason.is_some() || !Condition::of(node).takes_jobs()).then_some((node, reason))
    }));
    troubled.sort_by_key(|(_, reason)| std::cmp::Reverse(reason.as_ref().map(|it| it.at)));
    let list = html! {
        ul.troubles { @for (node, reason) in troubled.iter().take(MOST_TROUBLES) {
            @let state = Condition::of(node);
            li {
                a href=(Address::of_node(&node.record.name)) { (node.record.name) }
                (pill(if state.takes_jobs() { "degraded" } else { state.word() }))
                @if let Some(it) = reason { p.faint { (words::clipped(it.reason.as_bytes(), 120)) } }
            }
        } }
        @if troubled.len() > MOST_TROUBLES {
            p.faint { "and " (number((troubled.len() - MOST_TROUBLES) as u64)) " more" }
        }
    };
    html! { @if !troubled.is_empty() { (card("Needs attention", list)) } }
}

fn partitions(census: &Census, address: &Address) -> Markup {
    let mut readings = BTreeMap::<&str, Reading>::new();
    for node in &census.cluster.nodes {
        node.partitions.iter().for_each(|name| readings.entry(name).or_default().add_node(node));
    }
    html! {
        nav.ranking { @for (name, reading) in readings.iter().take(MOST_PARTITIONS) {
            @let (unit, all, held) = match reading[Figure::Gpus] {
                0 => ("CPUs", reading[Figure::Cpus], reading[Figure::CpusAllocated]),
                gpus => ("GPUs", gpus, reading[Figure::GpusAllocated]),
            };
            (choice(&address.toggle("partition", name), address.get("partition") == Some(name), html! {
                span { (name) }
                span.faint { (number(held)) " of " (number(all)) " " (unit) }
                (bar(&[("used", held)], all))
            }))
        } }
        @if readings.len() > MOST_PARTITIONS { p.faint { "and " (readings.len() - MOST_PARTITIONS) " more" } }
    }
}
