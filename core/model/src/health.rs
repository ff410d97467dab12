//! What a node's agent finds wrong with its hardware, and what is to be done about it.

use std::fmt;
use std::str::FromStr;

use crate::parse::words;
use crate::{JobId, ParseError, Text, Timestamp, parse_number};

/// What can be taken out of service by itself. It is spelled `node`, `gpu:3`, `nvlink:3`,
/// `nic:mlx5_0` or `job:17`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Node,
    /// By its index, as in a [`GpuSet`](crate::GpuSet).
    Gpu(u32),
    /// The NVLinks of the GPU with this index. The GPU works without them.
    NvLinks(u32),
    /// By its name in the node's wiring.
    Nic(String),
    /// The cores, memory and GPUs of a job that has left an unkillable process.
    Job(JobId),
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Node => "node".into(),
            Self::Gpu(index) => format!("gpu:{index}"),
            Self::NvLinks(index) => format!("nvlink:{index}"),
            Self::Nic(name) => format!("nic:{name}"),
            Self::Job(id) => format!("job:{id}"),
        })
    }
}

impl FromStr for Part {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (kind, which) = text.split_once(':').unwrap_or((text, ""));
        let is_name = !which.is_empty() && !which.contains(Text::is_unsafe);
        let part = match kind.to_ascii_lowercase().as_str() {
            "node" if kind == text => Some(Self::Node),
            "gpu" => parse_number(which).ok().map(Self::Gpu),
            "nvlink" => parse_number(which).ok().map(Self::NvLinks),
            "nic" if is_name => Some(Self::Nic(which.into())),
            "job" => parse_number(which).ok().map(JobId).map(Self::Job),
            _ => None,
        };
        part.ok_or_else(|| ParseError::new(text, "is not node, gpu:N, nvlink:N or nic:NAME"))
    }
}

words! {
    /// What a finding costs, from the mildest to the gravest.
    Verdict, "one of application, record, withhold and drain" {
        /// The application's own fault. It is recorded, and the hardware stays in service.
        Application = "application",
        Record = "record",
        /// The part is taken out of service, and the rest of its node keeps working.
        Withhold = "withhold",
        /// The node takes no new jobs. If the part is a GPU, that is withheld too.
        Drain = "drain",
    }
}

impl Verdict {
    /// Whether something is taken out of service.
    pub fn is_fault(self) -> bool {
        self >= Self::Withhold
    }
}

words! {
    /// What was looked at.
    Check, "a health check" {
        Xid = "Xid",
        Sxid = "SXid",
        /// The GPU's driver fails or does not answer.
        Driver = "driver",
        LostGpu = "lost-gpu",
        Ecc = "ECC",
        RowRemap = "row-remap",
        /// AMD's error counts.
        Ras = "RAS",
        NvLink = "NVLink",
        PcieWidth = "PCIe-width",
        PortDown = "port-down",
        PortFlapping = "port-flapping",
        /// A port is slower than when it was discovered, or has come up since.
        PortChanged = "port-changed",
        /// A log that tells of faults cannot be read.
        Log = "log",
        Mount = "mount",
        Disk = "disk",
        /// The site's `HealthCheckProgram`.
        Program = "program",
        /// The node against its line in slurm.conf.
        Configuration = "configuration",
        /// Processes that outlast SIGKILL.
        Unkillable = "unkillable",
        /// An administrator's own judgement.
        Administrator = "administrator",
    }
}

/// One thing that is wrong with one part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub part: Part,
    pub check: Check,
    /// Tells it from the check's other findings: an Xid's number, a mount point. It may be empty.
    pub code: Text,
    pub verdict: Verdict,
    /// For people, without the part, the check or the code: `uncorrectable memory error`.
    pub words: Text,
    /// When the agent saw the event, or first saw the condition.
    pub at: Timestamp,
}

impl Finding {
    /// With no code, and no time yet: the agent's monitor sets that.
    pub fn new(part: Part, check: Check, verdict: Verdict, words: impl Into<Text>) -> Self {
        let (code, at) = Default::default();
        Self { part, check, code, verdict, words: words.into(), at }
    }

    pub fn with_code(self, code: impl fmt::Display) -> Self {
        Self { code: code.to_string().into(), ..self }
    }

    /// Whether both tell of the same trouble, perhaps at other times and in other words.
    pub fn is_about_the_same(&self, other: &Self) -> bool {
        (&self.part, self.check, &self.code) == (&other.part, other.check, &other.code)
    }

    /// The check and the code: `Xid 48`.
    pub fn label(&self) -> String {
        match self.code.is_empty() {
            true => self.check.to_string(),
            false => format!("{} {}", self.check, self.code),
        }
    }
}

/// As `gpu:3: Xid 48: uncorrectable memory error`. The node itself goes without saying.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.part != Part::Node {
            write!(f, "{}: ", self.part)?;
        }
        write!(f, "{}: {}", self.label(), self.words)
    }
}

/// Something that happened once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthEvent {
    /// At least 1, and growing within one incarnation of the node. An event whose number is not
    /// above the last one stored for that incarnation is a repeat.
    pub number: u64,
    pub finding: Finding,
}

/// From an agent: in Hello, and whenever there is news.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthReport {
    /// In ascending order. Hello has all that the controller has not confirmed.
    pub events: Vec<HealthEvent>,
    /// All that hold now. One that is missing has cleared.
    pub conditions: Vec<Finding>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_read_as_it_is_written() {
        for text in ["node", "gpu:3", "nvlink:0", "nic:mlx5_0", "nic:mlx5_0:2", "job:17"] {
            assert_eq!(text.parse::<Part>().unwrap().to_string(), text);
        }
        assert_eq!("GPU:12".parse(), Ok(Part::Gpu(12)));
        for text in ["", "gpu", "gpu:-1", "node:1", "node:", "nic:", "nic:a\nb", "cpu:0"] {
            assert!(text.parse::<Part>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_finding_is_one_safe_line() {
        let xid = Finding::new(Part::Gpu(3), Check::Xid, Verdict::Withhold, "bad\nmemory");
        assert_eq!(xid.with_code(48).to_string(), r"gpu:3: Xid 48: bad\nmemory");
        let program = Finding::new(Part::Node, Check::Program, Verdict::Drain, "no fans");
        assert_eq!(program.to_string(), "program: no fans");
    }
}
