//! The findings, with nodes that have the same trouble folded into one line.

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use serde::Serialize;
use skerry_model::{Hostlist, Text, natural_order};

use super::{Check, Symptom};

#[derive(Serialize)]
pub(super) struct Report {
    examined: usize,
    pub problems: Vec<Problem>,
    /// What could not be looked at.
    notes: Vec<Note>,
}

#[derive(Serialize)]
pub(super) struct Problem {
    check: Check,
    nodes: String,
    message: String,
    advice: &'static str,
}

#[derive(Serialize)]
struct Note {
    nodes: String,
    message: &'static str,
}

impl Check {
    fn advice(self) -> &'static str {
        match self {
            Self::Driver => {
                "Jobs may behave differently by node. Install one version on all peers."
            }
            Self::Gpus => "Look for a GPU that the driver did not start, or for another ECC mode.",
            Self::Wiring => {
                "A job runs at its slowest node's pace. Compare `skerry topo show` of the node and \
                 a peer."
            }
            Self::Nics => "Check cables and switch ports, then restart the node's agent.",
            Self::PcieWidth => {
                "Reseat the card and its riser, or check how the board shares lanes."
            }
            Self::NicSlot => "The port cannot reach its rate. Move the card to a faster slot.",
            Self::FlowControl => {
                "Congestion drops packets. Turn it on at NICs and switches, unless the fabric is \
                 built to be lossy."
            }
            Self::Confinement => {
                "Jobs can take more than they were given. The agent's log says why, as `cannot \
                 confine` or `not confined`."
            }
            Self::Standby => "A failover may find nobody, or the wrong settings. See its log.",
            Self::Clock => "Logs and the times of files disagree. Check NTP on both machines.",
        }
    }

    fn heading(self) -> String {
        let Some(value) = self.to_possible_value() else { return String::new() };
        format!("{} ({})", value.get_help().cloned().unwrap_or_default(), value.get_name())
    }
}

impl Report {
    pub fn new<'a>(examined: usize, symptoms: impl Iterator<Item = Symptom<'a>>) -> Self {
        let mut alike = BTreeMap::<_, Vec<&str>>::new();
        for Symptom { check, node, words } in symptoms {
            alike.entry((check, words)).or_default().push(node);
        }
        let mut problems =
            Vec::from_iter(alike.into_iter().map(|((check, words), nodes)| Problem {
                check,
                nodes: Hostlist::from_iter(nodes).sorted().to_string(),
                message: Text::from(words).to_string(),
                advice: check.advice(),
            }));
        problems.sort_by(|a, b| a.check.cmp(&b.check).then(natural_order(&a.nodes, &b.nodes)));
        Self { examined, problems, notes: Vec::new() }
    }

    pub fn note(&mut self, nodes: Hostlist, message: &'static str) {
        if !nodes.is_empty() {
            self.notes.push(Note { nodes: nodes.sorted().to_string(), message });
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for problems in self.problems.chunk_by(|a, b| a.check == b.check) {
            let Some(first) = problems.first() else { continue };
            writeln!(f, "{}", first.check.heading())?;
            for Problem { nodes, message, .. } in problems {
                writeln!(f, "  {nodes}: {message}")?;
            }
            writeln!(f, "  -> {}\n", first.advice)?;
        }
        for Note { nodes, message } in &self.notes {
            writeln!(f, "Note: {nodes}: {message}.")?;
        }
        let nodes = counted(self.examined, "node");
        match self.problems.len() {
            0 => write!(f, "Examined {nodes} and found nothing wrong."),
            count => write!(f, "Examined {nodes} and found {}.", counted(count, "problem")),
        }
    }
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
