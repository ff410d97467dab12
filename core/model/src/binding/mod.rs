//! `--cpu-bind`, `--gpu-bind` and `--mem-bind`: which of a step's resources each task gets.

mod memory;

use std::num::NonZeroU32;
use std::str::FromStr;

use crate::limits::MAX_PER_NODE_COUNT;
use crate::{IndexSet, ParseError, parse_number};
pub use memory::{MemoryBind, MemoryRule};

/// Room for a mask of 1,024 CPUs for each of 256 tasks.
const MAX_BINDING_BYTES: usize = 128 << 10;

/// A set for each of a node's tasks, from a list such as `0*4,3*4`. It repeats when it runs out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerTask(Vec<(IndexSet, NonZeroU32)>);

impl PerTask {
    pub fn of(&self, local_id: u32) -> IndexSet {
        let length: u64 = self.0.iter().map(|(_, repeats)| u64::from(repeats.get())).sum();
        let mut place = u64::from(local_id).checked_rem(length).unwrap_or(0);
        for (set, repeats) in &self.0 {
            match place.checked_sub(repeats.get().into()) {
                Some(further) => place = further,
                None => return set.clone(),
            }
        }
        IndexSet::default()
    }

    fn parse(
        list: &str,
        parse_set: fn(&str) -> Result<IndexSet, ParseError>,
    ) -> Result<Self, ParseError> {
        let entry = |item: &str| {
            let (set, repeats) = item.split_once('*').unwrap_or((item, "1"));
            Ok((parse_set(set.trim())?, parse_count(repeats.trim())?))
        };
        list.split(',').map(entry).collect::<Result<_, _>>().map(Self)
    }
}

fn parse_count(text: &str) -> Result<NonZeroU32, ParseError> {
    NonZeroU32::new(parse_number(text)?).ok_or_else(|| ParseError::new(text, "is not 1 or more"))
}

/// Decimal, or hexadecimal after `0x`.
fn parse_id(text: &str) -> Result<IndexSet, ParseError> {
    let id = match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16)
            .map_err(|_| ParseError::new(text, "is not a hexadecimal number"))?,
        None => parse_number(text)?,
    };
    if id > MAX_PER_NODE_COUNT {
        return Err(ParseError::new(text, "is too large"));
    }
    Ok(IndexSet::single(id))
}

/// Hexadecimal, of any length.
fn parse_mask(text: &str) -> Result<IndexSet, ParseError> {
    let digits = text.strip_prefix("0x").unwrap_or(text).chars().rev();
    let digits: Option<Vec<u32>> = digits.map(|digit| digit.to_digit(16)).collect();
    let digits = digits.ok_or_else(|| ParseError::new(text, "is not a hexadecimal mask"))?;
    let bits = digits.iter().flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1 == 1));
    let set: IndexSet = (0..).zip(bits).filter_map(|(id, is_set)| is_set.then_some(id)).collect();
    if set.is_empty() { Err(ParseError::new(text, "is an empty mask")) } else { Ok(set) }
}

/// Takes the words `verbose` and `quiet` out, wherever they stand, and tells which came last.
fn split_verbosity(text: &str) -> Result<(bool, String), ParseError> {
    if text.len() > MAX_BINDING_BYTES {
        return Err(ParseError::new(text, format!("is longer than {MAX_BINDING_BYTES} bytes")));
    }
    let (text, mut verbose, mut rest) = (text.to_ascii_lowercase(), false, Vec::new());
    for word in text.split(',').map(str::trim) {
        match word {
            "v" | "verbose" => verbose = true,
            "q" | "quiet" => verbose = false,
            "" => {}
            other => rest.push(other),
        }
    }
    Ok((verbose, rest.join(",")))
}

/// `--cpu-bind`. Empty text is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuBind {
    pub verbose: bool,
    pub rule: CpuRule,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum CpuRule {
    /// As `Threads`, if the tasks use up the step's CPUs or cores, and otherwise as `None`.
    #[default]
    Automatic,
    /// Each task may use all of the step's CPUs.
    None,
    Threads,
    Cores,
    Sockets,
    /// NUMA nodes, which Slurm calls locality domains.
    Domains,
    /// The NUMA nodes in turn.
    DomainByRank,
    /// From `map_cpu` and `mask_cpu`, in Linux's numbers.
    ListedCpus(PerTask),
    /// From `map_ldom` and `mask_ldom`.
    ListedDomains(PerTask),
}

impl FromStr for CpuBind {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (verbose, rest) = split_verbosity(text)?;
        Ok(Self { verbose, rule: CpuRule::parse(&rest, text)? })
    }
}

impl CpuRule {
    /// Of several rules the last counts. A list has commas of its own, and so ends the `words`.
    fn parse(mut words: &str, text: &str) -> Result<Self, ParseError> {
        while let Some((first, later)) = words.split_once(',')
            && !first.contains([':', '='])
        {
            Self::parse(first, text)?;
            words = later;
        }
        Ok(match words.split_once([':', '=']).unwrap_or((words, "")) {
            ("", "") => CpuRule::Automatic,
            ("no" | "none", "") => CpuRule::None,
            ("thread" | "threads" | "rank", "") => CpuRule::Threads,
            ("core" | "cores", "") => CpuRule::Cores,
            ("socket" | "sockets", "") => CpuRule::Sockets,
            ("ldom" | "ldoms", "") => CpuRule::Domains,
            ("rank_ldom", "") => CpuRule::DomainByRank,
            ("map_cpu" | "mapcpu", list) => CpuRule::ListedCpus(PerTask::parse(list, parse_id)?),
            ("mask_cpu" | "maskcpu", list) => {
                CpuRule::ListedCpus(PerTask::parse(list, parse_mask)?)
            }
            ("map_ldom", list) => CpuRule::ListedDomains(PerTask::parse(list, parse_id)?),
            ("mask_ldom", list) => CpuRule::ListedDomains(PerTask::parse(list, parse_mask)?),
            _ => {
                let problem = "is none of none, threads, cores, sockets, ldoms, rank_ldom, \
                               map_cpu:LIST, mask_cpu:LIST, map_ldom:LIST and mask_ldom:LIST";
                return Err(ParseError::new(text, problem));
            }
        })
    }
}

/// `--gpu-bind`, which is also what follows `gres/gpu:` in `--tres-bind`. Empty text is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuBind {
    pub verbose: bool,
    pub rule: GpuRule,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum GpuRule {
    /// As `PerTask` for a step with `--gpus-per-task`, and otherwise as `None`.
    #[default]
    Automatic,
    /// Each task sees all of the step's GPUs on its node.
    None,
    /// Those on the NUMA nodes of the task's cores.
    Closest,
    /// One GPU, which so many tasks share.
    Single(NonZeroU32),
    /// So many GPUs of its own.
    PerTask(NonZeroU32),
    /// From `map_gpu` and `mask_gpu`, counting the step's GPUs on the node from 0.
    Listed(PerTask),
}

impl FromStr for GpuBind {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (verbose, rest) = split_verbosity(text)?;
        let rule = match rest.split_once(':').unwrap_or((&rest, "")) {
            ("", "") => GpuRule::Automatic,
            ("none", "") => GpuRule::None,
            ("closest", "") => GpuRule::Closest,
            ("single", count) => GpuRule::Single(parse_count(count)?),
            ("per_task", count) => GpuRule::PerTask(parse_count(count)?),
            ("map" | "map_gpu", list) => GpuRule::Listed(PerTask::parse(list, parse_id)?),
            ("mask" | "mask_gpu", list) => GpuRule::Listed(PerTask::parse(list, parse_mask)?),
            _ => {
                let problem = "is none of closest, none, single:N, per_task:N, map_gpu:LIST and mask_gpu:LIST";
                return Err(ParseError::new(text, problem));
            }
        };
        Ok(Self { verbose, rule })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sets(text: &str, tasks: u32) -> String {
        let CpuRule::ListedCpus(list) = text.parse::<CpuBind>().unwrap().rule else { panic!() };
        Vec::from_iter((0..tasks).map(|task| list.of(task).to_string())).join(" ")
    }

    #[test]
    fn lists_repeat_and_masks_have_any_length() {
        assert_eq!(sets("map_cpu:0*2,0x10,3", 6), "0 0 16 3 0 0");
        assert_eq!(sets("Mask_CPU:0x0F, f0*2,v", 4), "0-3 4-7 4-7 0-3");
        assert_eq!(sets("mask_cpu:0x100000000000000000001", 1), "0,80");
        assert_eq!(sets("map_cpu:1*4294967295,2*4294967295", 1), "1");
    }

    #[test]
    fn verbosity_stands_anywhere() {
        let cores = CpuBind { verbose: true, rule: CpuRule::Cores };
        assert_eq!(
            ["v,sockets,cores", "CORES, verbose"].map(|it| it.parse::<CpuBind>().unwrap()),
            [cores.clone(), cores]
        );
        assert_eq!("".parse(), Ok(CpuBind::default()));
        assert_eq!("verbose".parse(), Ok(GpuBind { verbose: true, rule: GpuRule::Automatic }));
    }

    #[test]
    fn a_bad_binding_is_refused_with_its_cause() {
        for (text, cause) in [
            ("corse,sockets", "is none of"),
            ("map_cpu:", "not a whole number"),
            ("map_cpu:1*0", "not 1 or more"),
            ("map_cpu:70000", "too large"),
            ("mask_cpu:0xg", "not a hexadecimal mask"),
            ("mask_cpu:0", "empty mask"),
        ] {
            assert!(text.parse::<CpuBind>().unwrap_err().to_string().contains(cause), "{text}");
        }
        for text in ["single", "single:0", "per_task:-1", "closest:1", "nearest", "map_gpu:a"] {
            assert!(text.parse::<GpuBind>().is_err(), "{text}");
        }
    }
}
