//! Which of a node's parts a finding is about.

use skerry_model::{Finding, Part, Text, Verdict};
use skerry_topology::{Gpu, Machine};

use crate::cluster::Node;

/// Of a finding's code, and of its words.
const MAX_TEXT_BYTES: usize = 512;

pub fn gpu_of(part: &Part) -> Option<u32> {
    match *part {
        Part::Gpu(index) | Part::NvLinks(index) => Some(index),
        Part::Node | Part::Nic(_) | Part::Job(_) => None,
    }
}

pub fn uuid_of(machine: &Machine, index: u32) -> Option<&String> {
    machine.gpus.get(index as usize)?.uuid.as_ref()
}

pub fn has_part(machine: &Machine, part: &Part) -> bool {
    match part {
        Part::Node => true,
        Part::Gpu(index) | Part::NvLinks(index) => machine.all_gpus().contains(*index),
        Part::Nic(name) => machine.wiring.nics.iter().any(|nic| nic.name == *name),
        Part::Job(_) => false,
    }
}

pub fn cut(text: &Text) -> Text {
    text.as_bytes().get(..MAX_TEXT_BYTES).map_or_else(|| text.clone(), Text::from)
}

/// An agent's finding in the terms of the node's machine, which may hold fewer parts than it found.
/// One about a part that no job is given becomes the node's, and withholds nothing.
pub fn localised(node: &Node, finding: Finding) -> Finding {
    let offered = match finding.part {
        Part::Gpu(index) => offered_index(node, index).map(Part::Gpu),
        Part::NvLinks(index) => offered_index(node, index).map(Part::NvLinks),
        ref other => Some(other.clone()),
    };
    let finding = match offered.filter(|part| has_part(&node.machine, part)) {
        Some(part) => Finding { part, ..finding },
        None => Finding {
            part: Part::Node,
            verdict: match finding.verdict {
                Verdict::Withhold => Verdict::Record,
                other => other,
            },
            code: format!("{} on unlisted {}", finding.code, finding.part).trim_start().into(),
            ..finding
        },
    };
    Finding { code: cut(&finding.code), words: cut(&finding.words), ..finding }
}

fn offered_index(node: &Node, found_index: u32) -> Option<u32> {
    let gpus = &node.machine.gpus;
    let found = node.found.as_ref().and_then(|found| found.gpus.get(found_index as usize));
    let is_known = |gpu: &&Gpu| gpu.uuid.is_some() || gpu.address.is_some();
    match found.filter(is_known) {
        Some(found) if node.is_discovered => {
            let is_it = |gpu: &Gpu| (&gpu.uuid, gpu.address) == (&found.uuid, found.address);
            gpus.iter().position(is_it)?.try_into().ok()
        }
        // Some are missing, so nobody knows which of the configured ones this is.
        Some(_) => None,
        None => Some(found_index),
    }
}
