//! sinfo's command line.

use std::collections::HashSet;
use std::ffi::OsString;

use skerry_model::Hostlist;

use super::states::StateFilter;
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::table::{Common, Format, Help, Syntax, Variables, comma_list, options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Own {
    Partitions,
    Nodes,
    States,
    Dead,
    Responding,
    EachNode,
    Summarize,
    Reasons,
    Reservations,
    Exact,
    /// No node is ever in the state FUTURE, and sizes are always in megabytes.
    Needless,
}

pub const SYNTAX: Syntax<Own> = Syntax {
    command: "sinfo",
    about: "List partitions and their nodes. Nodes that agree in every column share a line.",
    options: options! {
        "partition", b'p', Value("NAMES") => Own::Partitions, "Only these partitions";
        "nodes", b'n', Value("NODES") => Own::Nodes, "Only these nodes";
        "states", b't', Value("STATES") => Own::States, "Only nodes in one of a,b or in all of a&b";
        "dead", b'd', Nothing => Own::Dead, "Only nodes whose agent is lost";
        "responding", b'r', Nothing => Own::Responding, "Only nodes whose agent answers";
        "Node", b'N', Nothing => Own::EachNode, "A line for each node in each partition";
        "summarize", b's', Nothing => Own::Summarize, "A line for each partition";
        "list-reasons", b'R', Nothing => Own::Reasons, "Why nodes, or parts of them, are out of service";
        "reservation", b'T', Nothing => Own::Reservations, "List reservations";
        "exact", b'e', Nothing => Own::Exact, "Keep nodes of different sizes apart";
        "future", b'F', Nothing => Own::Needless, "Needless: no node is ever in the state FUTURE";
        "noconvert", _, Nothing => Own::Needless, "Needless: sizes are always in megabytes";
    },
    variables: &[
        ("SINFO_ALL", "all"),
        ("SINFO_FEDERATION", "federation"),
        ("SINFO_LOCAL", "local"),
        ("SINFO_PARTITION", "partition"),
        ("SINFO_SORT", "sort"),
        ("SLURM_CLUSTERS", "clusters"),
    ],
    examples: "  sinfo -N -O NodeList,StateLong,Gres,GresUsed:
  sinfo -t idle -o '%P %D %G'",
};

#[derive(Default)]
pub struct Options {
    pub common: Common,
    pub help: Option<Help>,
    pub partitions: Option<Vec<String>>,
    pub nodes: Option<HashSet<String>>,
    pub states: Option<StateFilter>,
    pub dead: bool,
    pub responding: bool,
    pub each_node: bool,
    pub summarize: bool,
    pub reasons: bool,
    pub reservations: bool,
    pub exact: bool,
    /// Words that mean nothing to sinfo, and that Slurm passes over.
    pub operands: Vec<OsString>,
}

fn parse_nodes(text: &str) -> Outcome<HashSet<String>> {
    let nodes = text.parse::<Hostlist>().map_err(|cause| {
        Failure::error(format!("'{text}' invalid entry for --nodes")).because(cause)
    })?;
    Ok(nodes.names().iter().cloned().collect())
}

impl Options {
    pub fn read(arguments: &[OsString], variable: Variables) -> Outcome<Self> {
        let reading = SYNTAX.read(arguments, variable)?;
        reading.common.refuse_long_with_codes()?;
        let (common, help, operands) = (reading.common, reading.help, reading.operands);
        let mut options = Self { common, help, operands, ..Self::default() };
        for (option, value) in reading.own {
            let value = value.unwrap_or_default().to_string_lossy().into_owned();
            match option {
                Own::Partitions => {
                    options.partitions = Some(comma_list(&value).map(String::from).collect());
                }
                Own::Nodes => options.nodes = Some(parse_nodes(&value)?),
                Own::States => options.states = Some(StateFilter::parse(&value)?),
                Own::Dead => options.dead = true,
                Own::Responding => options.responding = true,
                Own::EachNode => options.each_node = true,
                Own::Summarize => options.summarize = true,
                Own::Reasons => options.reasons = true,
                Own::Reservations => options.reservations = true,
                Own::Exact => options.exact = true,
                Own::Needless => {}
            }
        }
        if !(options.summarize || options.each_node || options.reasons) {
            let usual = variable("SINFO_FORMAT").map(|codes| codes.to_string_lossy().into());
            options.common.format = options.common.format.or(usual.map(Format::Codes));
        }
        Ok(options)
    }

    pub fn built_in_format(&self) -> Format {
        let codes = match self.common.long {
            _ if self.summarize => "%9P %.5a %.10l %.16F %N",
            false if self.each_node => "%9N %.6D %.9P %6t",
            true if self.each_node => "%9N %.6D %.9P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E",
            false if self.reasons => "%20E %9u %19H %N",
            true if self.reasons => "%20E %12U %19H %6t %N",
            false => "%9P %.5a %.10l %.6D %.6t %N",
            true => "%9P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %.11i %N",
        };
        Format::Codes(codes.into())
    }

    pub fn sort(&self) -> &str {
        self.common.sort.as_deref().unwrap_or(if self.each_node { "N" } else { "#P,-t" })
    }
}
