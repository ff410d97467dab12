//! The kinds of trackable resource, and how their names and amounts are written.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::{GPU, Megabytes, ParseError};

/// In the order in which Slurm numbers them. Names are in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Cpu,
    /// In megabytes.
    Memory,
    Node,
    Billing,
    Gpu,
    /// GPUs of one type, which count as [`Resource::Gpu`] too.
    GpuKind(String),
    /// Another generic resource, as `name` or `name:type`.
    Gres(String),
    License(String),
}

impl Resource {
    pub fn gres(name: &str, kind: Option<&str>) -> Self {
        match (name.eq_ignore_ascii_case(GPU), kind) {
            (true, None) => Self::Gpu,
            (true, Some(kind)) => Self::GpuKind(kind.to_ascii_lowercase()),
            (false, None) => Self::Gres(name.to_ascii_lowercase()),
            (false, Some(kind)) => Self::Gres(format!("{name}:{kind}").to_ascii_lowercase()),
        }
    }

    pub fn license(name: &str) -> Self {
        Self::License(name.to_ascii_lowercase())
    }

    /// An amount of it as listings show one: `1.50G` of memory, and a plain number of the rest.
    pub fn show(&self, amount: u64) -> impl Display + use<> {
        let is_memory = *self == Self::Memory;
        fmt::from_fn(move |f| if is_memory { Megabytes(amount).fmt(f) } else { amount.fmt(f) })
    }

    /// Reads `8`, `2K` or `1.50G`. Memory without a unit is in megabytes.
    pub(crate) fn parse_amount(&self, text: &str) -> Result<u64, ParseError> {
        let malformed = || ParseError::new(text, format!("is not an amount of {self}"));
        let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let unit = text[number.len()..].to_ascii_lowercase();
        let units = ["", "k", "m", "g", "t", "p"];
        let power = units.iter().position(|known| *known == unit.trim_end_matches('b'));
        let power = power.ok_or_else(malformed)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = format!("{whole}{fraction}");
        let is_sound = !whole.is_empty() && fraction.len() <= 6 && (power > 0 || whole == number);
        if !is_sound || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(malformed());
        }
        let base_unit = if *self == Self::Memory && power > 0 { 1 << 20 } else { 1 };
        let divisor = 10_u128.pow(fraction.len() as u32) * base_unit;
        let scaled = digits.parse::<u128>().ok().and_then(|it| it.checked_mul(1 << (10 * power)));
        let amount = scaled.and_then(|scaled| u64::try_from(scaled.div_ceil(divisor)).ok());
        amount.ok_or_else(|| ParseError::new(text, "is too large"))
    }
}

impl Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Memory => f.write_str("mem"),
            Self::Node => f.write_str("node"),
            Self::Billing => f.write_str("billing"),
            Self::Gpu => write!(f, "gres/{GPU}"),
            Self::GpuKind(kind) => write!(f, "gres/{GPU}:{kind}"),
            Self::Gres(name) => write!(f, "gres/{name}"),
            Self::License(name) => write!(f, "license/{name}"),
        }
    }
}

impl FromStr for Resource {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.to_ascii_lowercase();
        let is_name = |name: &str| {
            let allowed = |c: char| c.is_ascii_graphic() && !",|=".contains(c);
            name.split(':').all(|part| !part.is_empty()) && name.chars().all(allowed)
        };
        match lower.split_once('/').unwrap_or((&lower, "")) {
            ("cpu", "") => Ok(Self::Cpu),
            ("mem", "") => Ok(Self::Memory),
            ("node", "") => Ok(Self::Node),
            ("billing", "") => Ok(Self::Billing),
            ("license", name) if is_name(name) => Ok(Self::license(name)),
            ("gres", name) if is_name(name) => Ok(match name.split_once(':') {
                Some((name, kind)) => Self::gres(name, Some(kind)),
                None => Self::gres(name, None),
            }),
            _ => Err(ParseError::new(
                text,
                "is none of cpu, mem, node, billing, gres/NAME[:TYPE] and license/NAME",
            )),
        }
    }
}
