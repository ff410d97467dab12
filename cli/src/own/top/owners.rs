//! Who holds the GPUs. Each user keeps one letter and one colour for as long as they hold any.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::picture::{Gpu, gpus};
use crate::client::NodeUse;

#[derive(Clone, Copy)]
pub struct Owner {
    pub letter: char,
    /// Counts from 0, and no two owners share one.
    pub shade: usize,
    pub gpus: u32,
}

#[derive(Default)]
pub struct Owners {
    by_name: BTreeMap<String, Owner>,
    /// Held by jobs that `PrivateData` hides.
    pub hidden: u32,
    pub free: u32,
    pub out: u32,
}

impl Owners {
    pub fn recount(&mut self, nodes: &[NodeUse]) {
        let mut held = BTreeMap::<&str, u32>::new();
        (self.hidden, self.free, self.out) = (0, 0, 0);
        for gpu in nodes.iter().flat_map(gpus) {
            *match gpu {
                Gpu::Held(Some(tenant)) => held.entry(&tenant.user).or_default(),
                Gpu::Held(None) => &mut self.hidden,
                Gpu::Free => &mut self.free,
                Gpu::Out => &mut self.out,
            } += 1;
        }
        self.by_name.retain(|name, _| held.contains_key(name.as_str()));
        for (name, gpus) in held {
            let owner = self.get(name).unwrap_or_else(|| self.newcomer(name));
            self.by_name.insert(name.into(), Owner { gpus, ..owner });
        }
    }

    /// Takes a letter of the name if one is free. `x` is for GPUs that are out, and `+` is shared.
    fn newcomer(&self, name: &str) -> Owner {
        let own = name.chars().filter(char::is_ascii_alphabetic).map(|it| it.to_ascii_uppercase());
        let mut letters = own.chain('A'..='Z').chain('a'..='w').chain('0'..='9');
        let owners = || self.by_name.values();
        let letter = letters.find(|&letter| owners().all(|it| it.letter != letter)).unwrap_or('+');
        let shade = (0..=owners().len()).find(|&shade| owners().all(|it| it.shade != shade));
        Owner { letter, shade: shade.unwrap_or(0), gpus: 0 }
    }

    pub fn get(&self, name: &str) -> Option<Owner> {
        self.by_name.get(name).copied()
    }

    pub fn held(&self) -> u32 {
        self.by_name.values().map(|owner| owner.gpus).sum::<u32>() + self.hidden
    }

    pub fn largest_first(&self) -> Vec<(&str, Owner)> {
        let mut owners = Vec::from_iter(self.by_name.iter().map(|(name, it)| (name.as_str(), *it)));
        owners.sort_by_key(|(_, owner)| Reverse(owner.gpus));
        owners
    }
}
