//! A running checksum of each table. sled skips a damaged stretch in the middle of its log, and
//! then serves older pages in place of the lost ones, with its last commit intact.

use std::collections::BTreeMap;

use super::archive::checksum;

/// By the keys' first byte. The order in which records come and go makes no difference.
#[derive(Clone, Default)]
pub struct Sums(pub BTreeMap<u8, u32>);

pub fn share_of(key: &[u8], value: &[u8]) -> u32 {
    // A CRC is linear, so without the product the changes to two records could cancel out.
    u32::from_be_bytes(checksum(key, value)).wrapping_mul(0x9e37_79b1)
}

impl Sums {
    pub fn replace(&mut self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) {
        let [old, new] = [old, new].map(|value| value.map_or(0, |value| share_of(key, value)));
        let sum = self.0.entry(key.first().copied().unwrap_or_default()).or_default();
        *sum = sum.wrapping_sub(old).wrapping_add(new);
    }

    pub fn encode(&self, commits: u64) -> Vec<u8> {
        let tables =
            self.0.iter().flat_map(|(&table, sum)| [table].into_iter().chain(sum.to_be_bytes()));
        commits.to_be_bytes().into_iter().chain(tables).collect()
    }

    /// None if a release that keeps no sums has written since.
    pub fn decode(bytes: &[u8], commits: u64) -> Option<Self> {
        let (tables, _) = bytes.strip_prefix(&commits.to_be_bytes())?.as_chunks::<5>();
        Some(Self(
            tables.iter().map(|&[table, sum @ ..]| (table, u32::from_be_bytes(sum))).collect(),
        ))
    }
}
