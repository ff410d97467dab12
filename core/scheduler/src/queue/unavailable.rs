//! What a job that waits with `ReqNodeNotAvail` is waiting for.

use skerry_model::{Hostlist, Text};

use crate::cluster::{Cluster, Node};
use crate::placement::Demand;

/// How many nodes have their withheld parts spelled out.
const NAMED: usize = 4;

/// The nodes that it could use but for what is out of service, and the parts among that in words.
pub fn unavailable(demand: &Demand, cluster: &Cluster) -> (Hostlist, Text) {
    let named = demand.required.iter().copied();
    let wanted = named.chain(demand.eligible.ones().filter(|_| demand.required.is_empty()));
    let wants_gpus = demand.need.totals(&demand.resources).gpus > 0;
    let lacks_parts = |node: &&Node| {
        node.record.health.withheld.iter().any(|it| wants_gpus || it.remnant.is_some())
    };
    let nodes = wanted.map(|index| cluster.node(index));
    let out = Vec::from_iter(nodes.filter(|node| !node.is_in_service() || lacks_parts(node)));

    let reduced = Vec::from_iter(out.iter().filter(|node| node.is_in_service()));
    let mut listed = Vec::from_iter(reduced.iter().take(NAMED).map(|node| {
        let parts = Vec::from_iter(node.record.health.parts().iter().map(ToString::to_string));
        format!("{} of {}", parts.join(","), node.name())
    }));
    listed.extend(
        (reduced.len() > NAMED).then(|| format!("parts of {} more", reduced.len() - NAMED)),
    );
    let words = (!listed.is_empty()).then(|| format!("withheld: {}", listed.join("; ")).into());
    (out.iter().map(|node| node.name()).collect(), words.unwrap_or_default())
}
