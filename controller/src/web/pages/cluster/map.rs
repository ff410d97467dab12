//! The map: a box for each node, and in it a square for each GPU.

use std::collections::BTreeMap;

use maud::{Markup, html};
use skerry_config::Private;
use skerry_model::{Job, NodeView};

use super::owners::{OTHERS, Owners};
use crate::web::address::Address;
use crate::web::census::Census;
use crate::web::parts::bar;
use crate::web::reading::{Condition, gpus_of};
use crate::web::{Visit, words};

/// Any more nodes lose their labels, and their GPUs their links, so that all fit on a screen or two.
const MOST_LABELLED: usize = 128;

pub struct Map<'a> {
    pub visit: &'a Visit,
    pub census: &'a Census,
    /// None colours by state.
    pub owners: Option<&'a Owners<'a>>,
}

struct Square<'a> {
    gpu: u32,
    class: &'static str,
    state: &'static str,
    /// If the guest may see it.
    job: Option<&'a Job>,
}

impl Map<'_> {
    pub fn draw(&self, nodes: &[&NodeView]) -> Markup {
        let is_dense = nodes.len() > MOST_LABELLED;
        let mut groups = BTreeMap::<&[String], Vec<&NodeView>>::new();
        for node in nodes {
            let partitions =
                Some(&node.partitions[..]).filter(|_| self.visit.sees(Private::Partitions));
            groups.entry(partitions.unwrap_or_default()).or_default().push(node);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, members)| std::cmp::Reverse(members.len()));
        let held = match self.owners {
            Some(_) => (OTHERS, "allocated to others"),
            None => ("used", "allocated"),
        };
        let key = [
            held,
            ("free", "free"),
            ("kept", "reserved"),
            ("off", "node out of service"),
            ("bad", "withheld"),
        ];
        html! {
            @if nodes.is_empty() { p.empty { "No nodes." } }
            @for (partitions, members) in &groups {
                @if groups.len() > 1 { h3 { (words::name(partitions.join(", "))) } }
                div.map.dense[is_dense] { @for node in members {
                    @if is_dense { (self.speck(node)) } @else { (self.labelled(node)) }
                } }
            }
            p.key {
                @for (class, meaning) in key { span { i class={ "gpu " (class) } {} (meaning) } }
                @if !is_dense { span { i.line {} "CPUs allocated" } }
            }
        }
    }

    fn squares(&self, node: &NodeView) -> Vec<Square<'_>> {
        let (holders, withheld) = (self.census.holders(node), node.record.health.gpus());
        let square = |gpu: u32| {
            let holder = holders.get(gpu as usize).copied().flatten();
            let job = holder.filter(|job| self.visit.guest.viewer.sees_job(job));
            let (class, state) = match self.owners {
                _ if withheld.contains(gpu) => ("bad", "withheld"),
                None if holder.is_some() => ("used", "allocated"),
                Some(owners) if holder.is_some() => {
                    (job.map_or(OTHERS, |job| owners.colour_of(&job.owner.user)), "allocated")
                }
                _ if !Condition::of(node).takes_jobs() => ("off", "out of service"),
                _ if !node.reservation.is_empty() => ("kept", "reserved"),
                _ => ("free", "free"),
            };
            Square { gpu, class, state, job }
        };
        gpus_of(node).iter().map(square).collect()
    }

    fn labelled(&self, node: &NodeView) -> Markup {
        let (name, state) = (&node.record.name, Condition::of(node).word());
        let tip = |Square { gpu, state, job, .. }: &Square| match job {
            None => format!("GPU {gpu}: {state}"),
            Some(job) => {
                let (id, name) = (words::job_id(job), words::clipped(job.spec.name.as_bytes(), 40));
                format!("GPU {gpu}: {state}, job {id} ({name}) of {}", words::name(&job.owner.user))
            }
        };
        html! {
            div class={ "node " (state) } {
                a.name href=(Address::of_node(name)) title={ (name) ": " (state) } {
                    span { (name) } i class={ "dot " (state) } {}
                }
                div.gpus { @for square in self.squares(node) {
                    a class={ "gpu " (square.class) } title=(tip(&square))
                        href=[square.job.map(|job| Address::of_job(job.id))] {}
                } }
                (bar(&[("cpus", node.allocated_cpus.into())], node.cpus().into()))
            }
        }
    }

    fn speck(&self, node: &NodeView) -> Markup {
        let (name, state, squares) =
            (&node.record.name, Condition::of(node).word(), self.squares(node));
        html! {
            a class={ "node " (state) } href=(Address::of_node(name)) title={ (name) ": " (state) } {
                @for square in &squares { i class=(square.class) {} }
                @if squares.is_empty() { (bar(&[("cpus", node.allocated_cpus.into())], node.cpus().into())) }
            }
        }
    }
}
