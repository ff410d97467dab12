//! What jobs are held to by cgroups.

use std::fmt;
use std::str::FromStr;

use skerry_model::{Megabytes, ParseError};

/// The default is that of a site which says nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confinement {
    /// Jobs are frozen and killed through cgroups. Without it, none of the next four is set.
    pub uses_cgroups: bool,
    pub cores: bool,
    pub memory: bool,
    pub swap: bool,
    pub devices: bool,
    /// `CgroupPlugin`, for what a machine could do by either version.
    pub prefers_v1: Option<bool>,
    /// Of the memory that a job was given.
    pub allowed_ram: Percent,
    pub allowed_swap: Percent,
    /// Of the node's memory.
    pub max_ram: Percent,
    pub max_with_swap: Percent,
    pub min_ram: Megabytes,
    pub swappiness: Option<u32>,
    /// False for `CR_Core` and its kin, under which a job's memory is no promise.
    pub counts_memory: bool,
    /// `TaskPluginParam=OOMKillStep`.
    pub oom_kills_step: bool,
}

impl Default for Confinement {
    fn default() -> Self {
        Self {
            uses_cgroups: true,
            cores: true,
            memory: true,
            swap: true,
            devices: true,
            prefers_v1: None,
            allowed_ram: Percent::ALL,
            allowed_swap: Percent(0),
            max_ram: Percent::ALL,
            max_with_swap: Percent::ALL,
            min_ram: Megabytes(30),
            swappiness: None,
            counts_memory: true,
            oom_kills_step: false,
        }
    }
}

impl Confinement {
    /// With no cgroups at all.
    pub fn switched_off(self) -> Self {
        let [uses_cgroups, cores, memory, swap, devices] = [false; 5];
        Self { uses_cgroups, cores, memory, swap, devices, ..self }
    }

    pub(crate) fn constrains(&self) -> bool {
        self.cores || self.memory || self.swap || self.devices
    }

    /// What `scontrol show config` adds where cgroups are used.
    pub(crate) fn listing(&self) -> Vec<(&'static str, String)> {
        let word = |is_set| if is_set { "yes" } else { "no" }.to_owned();
        let plugin = self.prefers_v1.map(|is_v1| if is_v1 { "cgroup/v1" } else { "cgroup/v2" });
        let mut listing = vec![
            ("ProctrackType", "proctrack/cgroup".into()),
            ("CgroupPlugin", plugin.unwrap_or("autodetect").into()),
            ("ConstrainCores", word(self.cores)),
            ("ConstrainRAMSpace", word(self.memory)),
            ("ConstrainSwapSpace", word(self.swap)),
            ("ConstrainDevices", word(self.devices)),
            ("AllowedRAMSpace", self.allowed_ram.to_string()),
            ("AllowedSwapSpace", self.allowed_swap.to_string()),
            ("MaxRAMPercent", self.max_ram.to_string()),
            ("MaxSwapPercent", self.max_with_swap.to_string()),
            ("MinRAMSpace", format!("{}MB", self.min_ram.0)),
        ];
        listing.extend(self.swappiness.map(|it| ("MemorySwappiness", it.to_string())));
        listing.extend(self.oom_kills_step.then(|| ("TaskPluginParam", "OOMKillStep".into())));
        listing.retain(|_| self.uses_cgroups);
        listing
    }
}

/// In thousandths of a percent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Percent(u32);

impl Percent {
    pub(crate) const ALL: Self = Self(100_000);

    pub fn of(self, whole: u64) -> u64 {
        let part = u128::from(whole) * u128::from(self.0) / u128::from(Self::ALL.0);
        part.try_into().unwrap_or(u64::MAX)
    }
}

impl FromStr for Percent {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
        let number = number.filter(|number| (0.0..=100_000.0).contains(number));
        let number =
            number.ok_or_else(|| ParseError::new(text, "is not a percentage from 0 to 100000"))?;
        Ok(Self((number * 1000.0).round() as u32))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}%", f64::from(self.0) / 1000.0)
    }
}
