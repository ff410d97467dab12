//! Why there is no room for a job now: what is taken, what is out of service, and what is kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use skerry_model::{Hostlist, Job, JobId, Megabytes, Obstacle, Reason, TimeLimit};

use super::words::{self, count, list, obstacle};
use crate::Scheduler;
use crate::cluster::{Node, Tenant};
use crate::placement::{Demand, Foothold, Outlook, Placement};
use crate::queue::ShapeId;
use crate::queue::pass::Pass;
use crate::queue::plan::{Candidate, Seat, Span, nodes_of};
use crate::queue::unavailable::unavailable;

/// What a node lacks for even the job's smallest part.
fn lack(node: &Node, least: &Foothold, demand: &Demand, tenant: Tenant) -> Option<String> {
    let usage = &node.usage;
    let lacks_gres =
        demand.resources.gres_per_node.iter().filter(|it| !it.is_gpu()).find(|wanted| {
            let pools = node.config.gres.iter().filter(|pool| pool.name == wanted.name);
            let free =
                pools.map(|it| it.amount().saturating_sub(usage.gres_used(&it.name, &it.kind)));
            free.sum::<u64>() < wanted.amount()
        });
    Some(match () {
        () if !node.takes_work() => "a lost job is still being stopped".into(),
        () if least.cores == node.machine.cores() && !usage.tenants.is_empty() => {
            "other jobs run".into()
        }
        () if least.among.difference(usage.gpus).len() < least.gpus => {
            "too few GPUs are free".into()
        }
        () if node.free_core_count(usage) < least.cores => "too few CPUs are free".into(),
        () if node.memory(usage.fleet).minus(usage.memory) < least.memory => {
            "too little memory is free".into()
        }
        () if !usage.admits(tenant) => "--exclusive=user keeps it from another user's jobs".into(),
        () => format!("too little {} is free", lacks_gres?.name),
    })
}

/// `a node with 2 GPUs, 4 CPUs and 8G of memory free`
fn wanted(nodes: u32, node: &Node, least: &Foothold) -> String {
    if least.cores == node.machine.cores() {
        return count(nodes, "whole node");
    }
    let parts = [
        (least.gpus > 0).then(|| count(least.gpus, "GPU")),
        Some(count(least.cores.saturating_mul(node.machine.threads_per_core), "CPU")),
        (least.memory > Megabytes(0)).then(|| format!("{} of memory", least.memory)),
    ];
    let each = if nodes > 1 { " on each" } else { "" };
    format!("{} with {} free{each}", count(nodes, "node"), list(parts.into_iter().flatten()))
}

impl Scheduler {
    /// `pass` has come as far as the job's turn.
    pub(super) fn want_of_room(
        &mut self,
        pass: &mut Pass,
        (job, shape): (&Job, ShapeId),
        candidate: &Candidate,
    ) -> Vec<Obstacle> {
        let Candidate { applicant, demand, .. } = candidate;
        let mut all = self.lack_of_licenses(demand);
        let outage = self.outage(demand);
        if !self.is_serviceable(shape, demand) {
            let cause = outage.map(|outage| format!(": {outage}")).unwrap_or_default();
            let text = format!("the nodes in service cannot hold it{cause}");
            all.push(obstacle(Reason::ReqNodeNotAvail, text));
            return all;
        }
        let run = Span::of(self.now, applicant.shortest);
        let outlook =
            |closed| Outlook { newcomer: Some(applicant.tenant), closed, ..Outlook::default() };
        let anywhere = demand.place_now(&mut self.cluster, &outlook(None));
        let allowed = demand.place_now(&mut self.cluster, &outlook(applicant.closures.closed(run)));
        let is_shut_out = self.shutting_out(&mut pass.blocked, shape, candidate).is_some();
        if allowed.is_none() && (anywhere.is_some() || is_shut_out) {
            let barring = applicant
                .closures
                .barring(run)
                .filter(|it| !it.nodes.is_disjoint(&demand.eligible));
            all.extend(
                barring.map(|it| Obstacle { reason: it.reason, text: it.explanation.clone() }),
            );
            all.dedup();
            if let Some(closed) = applicant.closures.closed(run).filter(|_| !is_shut_out) {
                let demand = Arc::new(demand.without(&closed));
                let elsewhere = self.shortage(&Candidate { demand, ..candidate.clone() });
                all.push(obstacle(Reason::Resources, format!("on the other nodes, {elsewhere}")));
            }
        }
        if anywhere.is_none() {
            all.push(obstacle(Reason::Resources, self.shortage(candidate)));
            all.extend(
                demand.holds_out_for(&mut self.cluster).map(|it| obstacle(Reason::Resources, it)),
            );
            all.extend(outage.map(|it| {
                obstacle(Reason::Resources, format!("of the nodes that it may use, {it}"))
            }));
        }
        let Some(placement) = allowed.filter(|_| all.is_empty()) else { return all };
        match self.seat_now(pass, (job, shape), candidate, placement.clone()) {
            None => {
                vec![obstacle(Reason::Priority, self.kept_for_others(pass, candidate, placement))]
            }
            Some(Err(breach)) => vec![obstacle(breach.reason(), breach.to_string())],
            Some(Ok(_)) => Vec::new(),
        }
    }

    /// What is out of service among the nodes that the job may use.
    fn outage(&self, demand: &Demand) -> Option<String> {
        let (nodes, withheld) = unavailable(demand, &self.cluster);
        let is_out = |name: &&String| {
            self.cluster.index_of(name).is_some_and(|it| !self.cluster.node(it).is_in_service())
        };
        let out = Hostlist::from_iter(nodes.names().iter().filter(is_out));
        let verb = if out.len() == 1 { "is" } else { "are" };
        let parts = [
            (!out.is_empty()).then(|| format!("{out} {verb} out of service")),
            (!withheld.is_empty()).then(|| format!("some parts are {withheld}")),
        ];
        Some(list(parts.into_iter().flatten())).filter(|said| !said.is_empty())
    }

    fn lack_of_licenses(&self, demand: &Demand) -> Vec<Obstacle> {
        let lacking = self.cluster.licenses.iter().filter_map(|pool| {
            let wanted = demand.resources.licenses.iter().filter(|it| it.name == pool.name);
            let (wanted, name) =
                (wanted.map(|it| it.amount()).fold(0, u32::saturating_add), &pool.name);
            let (used, total) = (pool.used, pool.total);
            let text = format!(
                "it needs {wanted} of license {name}, and running jobs hold {used} of the {total}"
            );
            (wanted > total.saturating_sub(used)).then(|| obstacle(Reason::Licenses, text))
        });
        lacking.collect()
    }

    /// For a job that the nodes in service could hold, but not now.
    fn shortage(&self, Candidate { applicant, demand, .. }: &Candidate) -> String {
        let need = demand.need.totals(&demand.resources);
        let is_named = demand.required.len() >= demand.need.max_nodes as usize;
        let indexes = demand.eligible.ones().filter(|it| !is_named || demand.required.contains(it));
        let nodes = indexes
            .map(|index| (index, self.cluster.node(index)))
            .filter(|it| it.1.is_in_service());
        let suited = nodes.map(|(index, node)| (index, node, demand.foothold_on(node))).filter(
            |(_, node, least)| {
                least.cores <= node.machine.cores()
                    && least.gpus <= least.among.len()
                    && least.memory <= node.machine.memory
            },
        );
        let (mut lacks, mut open, mut example) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), None);
        let mut lacks_named = false;
        for (index, node, least) in suited {
            example.get_or_insert_with(|| wanted(need.nodes, node, &least));
            match lack(node, &least, demand, applicant.tenant) {
                Some(lack) => {
                    lacks_named |= demand.required.contains(&index);
                    lacks.entry(lack).or_default().push(node.name());
                }
                None => open.push((node, least)),
            }
        }
        let lacks = list(
            lacks
                .into_iter()
                .map(|(lack, nodes)| format!("{lack} on {}", Hostlist::from_iter(nodes))),
        );
        let with_room = Hostlist::from_iter(open.iter().map(|(node, _)| node.name()));
        if open.len() < need.nodes as usize || lacks_named {
            let named = match (&demand.resources.required_nodes, is_named) {
                (named, _) if demand.required.is_empty() || named.is_empty() => String::new(),
                (named, true) => format!(", namely {named}"),
                (named, false) => format!(", {named} among them"),
            };
            let rest = if open.is_empty() {
                String::new()
            } else {
                format!("; only {with_room} would do")
            };
            return format!("it needs {}{named}, but {lacks}{rest}", example.unwrap_or_default());
        }
        let free = |of: &dyn Fn(&Node, &Foothold) -> u32| {
            let mut amounts =
                Vec::from_iter(open.iter().map(|(node, least)| u64::from(of(node, least))));
            amounts.sort_unstable();
            amounts.iter().rev().take(demand.need.max_nodes as usize).sum::<u64>()
        };
        let gpus = free(&|node, least| least.among.difference(node.usage.gpus).len());
        let cpus =
            free(&|node, _| node.free_core_count(&node.usage) * node.machine.threads_per_core);
        let within = match open.len() > demand.need.max_nodes as usize {
            true => format!(" on at most {}", count(demand.need.max_nodes, "node")),
            false => String::new(),
        };
        let short = [(need.gpus, gpus, "GPU"), (need.cpus, cpus, "CPU")]
            .into_iter()
            .find(|it| u64::from(it.0) > it.1);
        match short {
            Some((needed, free, noun)) => {
                format!("it needs {}{within}, and could have only {free} now", count(needed, noun))
            }
            None => format!(
                "there is some room on {with_room}, but not in the sizes and arrangement that it asks for"
            ),
        }
    }

    /// For a job that would fit in that placement, were it not for the jobs ahead.
    fn kept_for_others(&self, pass: &Pass, candidate: &Candidate, placement: Placement) -> String {
        let limit = candidate.applicant.shortest;
        let seat = Seat { candidate: candidate.clone(), placement, limit };
        let room = format!("there is room for it on {}", nodes_of([&seat]));
        if !self.settings.policy.backfill {
            return format!(
                "{room}, but jobs start strictly in order here (SchedulerType=sched/builtin)"
            );
        }
        let (schedule, run) = (&pass.schedule, Span::of(self.now, limit));
        let holders = schedule.timeline.holders(&seat, run, schedule.heed(candidate.applicant.job));
        let claims = holders.filter(|(_, runs, _)| !runs).map(|(job, _, span)| (span.from, job));
        let mut claims = Vec::from_iter(claims);
        claims.sort_unstable();
        let mut owners = Vec::<JobId>::new();
        claims.iter().for_each(|(_, job)| owners.extend((!owners.contains(job)).then_some(*job)));
        let names = Vec::from_iter(
            owners.iter().filter_map(|&id| self.jobs.get(id)).map(|job| words::name(job)),
        );
        let (verb, length) = (
            if names.len() == 1 { "is" } else { "are" },
            match limit {
                TimeLimit::Minutes(minutes) => format!("running for {}", words::minutes(minutes)),
                TimeLimit::Unlimited => "running without a time limit".into(),
            },
        );
        format!(
            "{room}, but by {length} it would get in the way of {}, which {verb} ahead of it",
            words::jobs(&names)
        )
    }
}
