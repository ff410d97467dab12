//! The tables and the JSON of `skerry health`.

use serde_json::{Value, json};
use skerry_model::{Contact, Finding, HealthEntry, Hostlist, NodeView, Text, Uid, Until, Withheld};
use skerry_model::{Part, Remnant, prose};

use crate::slurm::display::time::timestamp;
use crate::slurm::display::user_name;

pub fn state(nodes: &[NodeView], as_json: bool) -> String {
    if as_json {
        return format!("{:#}", json!({ "nodes": Vec::from_iter(nodes.iter().map(node_object)) }));
    }
    let rows = Vec::from_iter(nodes.iter().flat_map(state_rows));
    let heading = ["NODE", "PART", "STATE", "SINCE", "RETURNS", "CAUSE"];
    let listed = (!rows.is_empty()).then(|| table(heading, rows) + "\n\n");
    listed.unwrap_or_default() + &summary(nodes)
}

fn state_rows(node: &NodeView) -> Vec<[String; 6]> {
    let (name, health) = (&node.record.name, &node.record.health);
    let row = |finding: &Finding, state: &str, since, returns: &str, by| {
        let (part, since) = (finding.part.to_string(), timestamp(since).to_string());
        [name.clone(), part, state.into(), since, returns.into(), cause(finding, by)]
    };
    let out = health.withheld.iter().map(|it| {
        let returns = match it.until {
            Until::Cleared => "when it clears",
            Until::Reboot => "after a reboot",
            Until::Returned => "by administrator",
        };
        let mut row = row(&it.finding, state_word(it), it.since, returns, it.by);
        row[5].extend(it.remnant.as_ref().map(|remnant| format!("; holds {}", holdings(remnant))));
        row
    });
    out.chain(health.warnings().map(|it| row(it, "warning", it.at, "-", None))).collect()
}

/// `4 cores, 8G, gpu:0, gpu:1`
fn holdings(remnant: &Remnant) -> String {
    let sizes = [prose::count(remnant.cores.len(), "core"), remnant.memory.to_string()];
    let gpus = remnant.gpus.iter().map(|gpu| Part::Gpu(gpu).to_string());
    Vec::from_iter(sizes.into_iter().chain(gpus)).join(", ")
}

fn state_word(withheld: &Withheld) -> &'static str {
    if withheld.drains_node() { "drained" } else { "withheld" }
}

fn cause(finding: &Finding, by: Option<Uid>) -> String {
    let by = by.map(|uid| format!(" [{}]", user_name(uid))).unwrap_or_default();
    format!("{}: {}{by}", finding.label(), finding.words)
}

fn gpu_count(node: &NodeView) -> u32 {
    node.gpus.iter().map(|grant| grant.gpus.len()).sum()
}

fn is_in_service(node: &NodeView) -> bool {
    node.contact == Contact::Connected && !node.record.drained && !node.record.down
}

fn usable_gpus(node: &NodeView) -> u32 {
    let withheld = node.record.health.gpus();
    let usable = node.gpus.iter().map(|grant| grant.gpus.difference(withheld).len());
    if is_in_service(node) { usable.sum() } else { 0 }
}

/// Also names the nodes that the table would make look better than they are.
fn summary(nodes: &[NodeView]) -> String {
    let sum = |of: fn(&NodeView) -> u32| nodes.iter().map(|node| u64::from(of(node))).sum::<u64>();
    let mut text = format!(
        "In service: {} of {} nodes, {} of {} GPUs",
        sum(|node| is_in_service(node).into()),
        nodes.len(),
        sum(usable_gpus),
        sum(gpu_count),
    );
    let mut name = |label: &str, test: fn(&NodeView) -> bool| {
        let named =
            Hostlist::from_iter(nodes.iter().filter(|it| test(it)).map(|it| &it.record.name));
        if !named.is_empty() {
            text += &format!("\n{label}: {named}");
        }
    };
    name("Not reporting", |node| node.contact != Contact::Connected);
    name("Drained or down for other reasons (see sinfo -R)", |node| {
        node.record.down || node.record.drained && !node.record.health.has_drained
    });
    text
}

pub fn history(entries: &[HealthEntry], as_json: bool) -> String {
    if as_json {
        let entries = Vec::from_iter(entries.iter().map(entry_object));
        return format!("{:#}", json!({ "history": entries }));
    }
    let rows = entries.iter().map(|entry| {
        let jobs = Vec::from_iter(entry.jobs.iter().map(ToString::to_string)).join(",");
        [
            timestamp(entry.at).to_string(),
            entry.node.clone(),
            entry.finding.part.to_string(),
            entry.happening.to_string(),
            if jobs.is_empty() { "-".into() } else { jobs },
            cause(&entry.finding, entry.by),
        ]
    });
    table(["TIME", "NODE", "PART", "WHAT", "JOB", "CAUSE"], rows.collect())
}

pub fn table<const N: usize>(heading: [&str; N], mut rows: Vec<[String; N]>) -> String {
    rows.insert(0, heading.map(String::from));
    rows.iter_mut().flatten().for_each(|cell| *cell = Text::from(cell.as_str()).to_string());
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        Vec::from_iter(cells).join("  ").trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}

fn node_object(node: &NodeView) -> Value {
    let health = &node.record.health;
    let withheld = health.withheld.iter().map(|it| {
        json!({
            "finding": finding_object(&it.finding),
            "drains_node": it.drains_node(),
            "since": it.since.seconds(),
            "until": it.until.word(),
            "by": it.by.map(user_name),
            "uuid": it.uuid,
            "holds": it.remnant.as_ref().map(|remnant| json!({
                "job": remnant.attempt.job.0,
                "cores": Vec::from_iter(remnant.cores.iter()),
                "memory_mb": remnant.memory.0,
                "gpus": Vec::from_iter(remnant.gpus.iter()),
            })),
        })
    });
    json!({
        "name": node.record.name,
        "reporting": node.contact == Contact::Connected,
        "in_service": is_in_service(node),
        "gpus": gpu_count(node),
        "usable_gpus": usable_gpus(node),
        "withheld": Vec::from_iter(withheld),
        "warnings": Vec::from_iter(health.warnings().map(finding_object)),
    })
}

fn entry_object(entry: &HealthEntry) -> Value {
    json!({
        "time": entry.at.seconds(),
        "node": entry.node,
        "what": entry.happening.word(),
        "finding": finding_object(&entry.finding),
        "by": entry.by.map(user_name),
        "jobs": Vec::from_iter(entry.jobs.iter().map(|job| job.0)),
    })
}

fn finding_object(finding: &Finding) -> Value {
    json!({
        "part": finding.part.to_string(),
        "check": finding.check.word(),
        "code": finding.code.to_string(),
        "verdict": finding.verdict.word(),
        "words": finding.words.to_string(),
        "seen": finding.at.seconds(),
    })
}
