//! `--mem-bind`: which NUMA nodes hold each task's memory.

use std::str::FromStr;

use super::{PerTask, parse_id, parse_mask, split_verbosity};
use crate::ParseError;

/// Empty text is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryBind {
    pub verbose: bool,
    /// The first of the nodes is preferred, and any other may be used.
    pub prefers: bool,
    /// It concerns only Xeon Phi nodes, and is kept for the tasks' variables.
    pub sorts: bool,
    pub rule: MemoryRule,
    /// The list of a map or a mask, as it was given.
    pub list: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum MemoryRule {
    #[default]
    None,
    /// The nodes of the task's CPUs.
    Local,
    /// The node whose number is the task's place on its machine.
    Rank,
    Map(PerTask),
    Mask(PerTask),
}

impl MemoryRule {
    /// As `SLURM_MEM_BIND_TYPE` has it.
    pub fn word(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Local => "local",
            Self::Rank => "rank",
            Self::Map(_) => "map_mem:",
            Self::Mask(_) => "mask_mem:",
        }
    }
}

impl FromStr for MemoryBind {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (verbose, rest) = split_verbosity(text)?;
        let (mut bind, mut rule) = (Self { verbose, ..Self::default() }, Vec::new());
        for word in rest.split(',') {
            match word {
                "p" | "prefer" => bind.prefers = true,
                "sort" | "nosort" => bind.sorts = word == "sort",
                _ => rule.push(word),
            }
        }
        let rule = rule.join(",");
        let (kind, list) = rule.split_once([':', '=']).unwrap_or((&rule, ""));
        bind.rule = match kind {
            "" | "no" | "none" if list.is_empty() => MemoryRule::None,
            "local" if list.is_empty() => MemoryRule::Local,
            "rank" if list.is_empty() => MemoryRule::Rank,
            "map_mem" | "mapmem" => MemoryRule::Map(PerTask::parse(list, parse_id)?),
            "mask_mem" | "maskmem" => MemoryRule::Mask(PerTask::parse(list, parse_mask)?),
            _ => {
                let problem = "is none of none, local, rank, map_mem:LIST and mask_mem:LIST";
                return Err(ParseError::new(text, problem));
            }
        };
        Ok(Self { list: list.into(), ..bind })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modifiers_stand_anywhere_around_one_rule() {
        for text in ["v,prefer,map_mem:0,1*2", "MAP_MEM:0,1*2, p, verbose"] {
            let bind: MemoryBind = text.parse().unwrap();
            assert!(bind.verbose && bind.prefers && !bind.sorts, "{text}");
            assert_eq!((bind.rule.word(), bind.list.as_str()), ("map_mem:", "0,1*2"));
        }
        assert_eq!("".parse(), Ok(MemoryBind::default()));
        for text in ["near", "local,0", "local:1", "map_mem", "mask_mem:0", "map_mem:0,x"] {
            assert!(text.parse::<MemoryBind>().is_err(), "{text}");
        }
    }
}
