//! `#PBS -l`. Slurm does not parse the list: it looks for the names that it knows anywhere in it,
//! and each name has its own end. Scripts in use depend on that, so the same is done here.

use std::ffi::OsStr;

use skerry_model::parse_number;

use super::Effect;
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::job_options::End;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The value of this option of sbatch.
    Plain(&'static str),
    /// The same, but for a `b` at its end.
    Size(&'static str),
    Nice,
    Nodes,
    Feature,
    AnyGpu,
    Gpus,
    Ignored,
}

const CHUNKS: Kind = Kind::Plain("nodes");
const CPUS: Kind = Kind::Plain("mincpus");
const RANKS: Kind = Kind::Plain("ntasks-per-node");

/// Each name, what may end its value, and what it is.
const RESOURCES: &[(&str, &[char], Kind)] = &[
    ("accelerator=", &[',', ':'], Kind::AnyGpu),
    ("arch=", &[','], Kind::Ignored),
    ("cput=", &[','], Kind::Plain("time")),
    ("file=", &[','], Kind::Size("tmp")),
    ("host=", &[','], Kind::Ignored),
    ("mem=", &[','], Kind::Size("mem")),
    ("mpiprocs=", &[':'], RANKS),
    ("naccelerators=", &[','], Kind::Gpus),
    ("ncpus=", &[':'], CPUS),
    ("nice=", &[','], Kind::Nice),
    ("nodes=", &[','], Kind::Nodes),
    ("opsys=", &[','], Kind::Ignored),
    ("other=", &[','], Kind::Ignored),
    ("pcput=", &[','], Kind::Plain("time")),
    ("pmem=", &[','], Kind::Ignored),
    ("proc=", &[','], Kind::Feature),
    ("pvmem=", &[','], Kind::Ignored),
    ("select=", &[':'], CHUNKS),
    ("software=", &[','], Kind::Ignored),
    ("vmem=", &[','], Kind::Ignored),
    ("walltime=", &[','], Kind::Plain("time")),
];

struct Item<'t> {
    /// What lies before it, and has no known name.
    unknown: &'t str,
    name: &'static str,
    kind: Kind,
    value: &'t str,
}

/// Leaves in `rest` what follows the first known name's value.
fn next_item<'t>(rest: &mut &'t str) -> Option<Item<'t>> {
    let text = *rest;
    text.char_indices().find_map(|(at, _)| {
        let (unknown, from) = text.split_at(at);
        let (after, &(name, ends, kind)) =
            RESOURCES.iter().find_map(|known| Some((from.strip_prefix(known.0)?, known)))?;
        let value;
        (value, *rest) = after.split_once(ends).unwrap_or((after, ""));
        Some(Item { unknown, name, kind, value })
    })
}

fn ignored(text: &str) -> Option<Effect> {
    let text = text.trim_matches([',', ':']);
    let advice =
        if text.contains("gpus=") { ": ask for GPUs with #SBATCH --gpus-per-node" } else { "" };
    (!text.is_empty()).then(|| Effect::Caveat(format!("-l {text} is ignored{advice}")))
}

pub fn translate(list: &OsStr) -> Outcome<Vec<Effect>> {
    let list = list.to_string_lossy();
    let (mut rest, mut effects, mut gpus) = (&*list, Vec::new(), 0);
    let (mut has_chunks, mut cpus, mut ranks) = (false, None::<u32>, None::<u32>);
    while let Some(Item { unknown, name, kind, value }) = next_item(&mut rest) {
        effects.extend(ignored(unknown));
        match kind {
            Kind::Plain(option) => effects.push(Effect::set(option, value)),
            Kind::Size(option) => {
                effects.push(Effect::set(option, value.strip_suffix(['b', 'B']).unwrap_or(value)));
            }
            Kind::Nice => {
                effects.push(Effect::Set("nice", (!value.is_empty()).then(|| value.into())))
            }
            Kind::Nodes => effects.extend(nodes(value)),
            Kind::Feature => effects.push(Effect::Extend("constraint", End::Front, value.into())),
            Kind::AnyGpu => gpus = gpus.max(u32::from(value.eq_ignore_ascii_case("true"))),
            Kind::Gpus => {
                gpus = parse_number(value).ok().filter(|&count| count > 0).ok_or_else(|| {
                    Failure::error(format!("Invalid numeric value \"{value}\" for naccelerators."))
                })?;
            }
            Kind::Ignored => effects.extend(ignored(&format!("{name}{value}"))),
        }
        match kind {
            CHUNKS => has_chunks = true,
            CPUS => cpus = parse_number(value).ok(),
            RANKS => ranks = parse_number(value).ok(),
            _ => {}
        }
    }
    effects.extend(ignored(rest));
    // A chunk's CPUs are dealt to its ranks.
    if let Some((cpus, ranks @ 1..)) =
        cpus.zip(ranks).filter(|(cpus, ranks)| has_chunks && cpus > ranks)
    {
        effects.push(Effect::set("cpus-per-task", (cpus / ranks).to_string()));
    }
    effects.extend(
        (gpus > 0).then(|| Effect::Extend("gres", End::Back, format!("gpu:{gpus}").into())),
    );
    Ok(effects)
}

/// Reads Torque's `2:ppn=4:gpus=1` or `n1:ppn=2+n2`. Counts add up, and any other word is a host.
fn nodes(text: &str) -> Vec<Effect> {
    let leading_number = |part: &str| {
        let digits = part.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        if digits.is_empty() { 0 } else { digits.parse().unwrap_or(u64::MAX) }
    };
    let (mut count, mut tasks_each, mut gpus, mut hosts) = (0_u64, 0_u64, None, Vec::new());
    for part in text.split([':', '+']).filter(|part| !part.is_empty()) {
        if let Some(tasks) = part.strip_prefix("ppn=") {
            tasks_each = tasks_each.saturating_add(leading_number(tasks));
        } else if let Some(each) = part.strip_prefix("gpus=") {
            gpus = Some(each);
        } else if part.starts_with(|c: char| c.is_ascii_digit()) {
            count = count.saturating_add(leading_number(part));
        } else {
            hosts.push(part);
        }
    }
    let tasks = tasks_each.saturating_mul(count.max(1));
    let effects = [
        (count > 0).then(|| Effect::set("nodes", count.to_string())),
        (tasks > 0).then(|| Effect::set("ntasks", tasks.to_string())),
        gpus.map(|each| Effect::Extend("gres", End::Front, format!("gpu:{each}").into())),
        (!hosts.is_empty()).then(|| Effect::set("nodelist", hosts.join(","))),
    ];
    effects.into_iter().flatten().collect()
}
