//! Finds the machine that a user names.

use std::fs::File;
use std::io::{self, Read};

use skerry_model::Text;

use crate::nccl::find_system;
use crate::{Machine, builtin, builtin_names, parse_nccl_xml, parse_nvidia_smi};

/// A capture of 64 GPUs and as many NICs takes a tenth of this.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// Why a description of a machine could not be read. Safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopologyError {
    #[error("line {line}: {cause}")]
    Line { line: usize, cause: String },
    /// A fault of the description as a whole.
    #[error("{0}")]
    Invalid(String),
    #[error("{path}: {error}")]
    InFile { path: Text, error: Box<TopologyError> },
    #[error(
        "\"{0}\" is neither a file nor a built-in machine ({names})",
        names = builtin_names().collect::<Vec<_>>().join(", ")
    )]
    Unknown(Text),
}

/// A built-in machine by name, or else the one in a file: NCCL's XML, or `nvidia-smi topo -m`.
/// `-` is standard input.
pub fn load(name_or_path: &str) -> Result<Machine, TopologyError> {
    if let Some(machine) = builtin(name_or_path) {
        return Ok(machine);
    }
    let parsed = match read_text(name_or_path) {
        Ok(text) if text.trim().is_empty() => Err(TopologyError::Invalid("it is empty".into())),
        Ok(text) if text.contains("ROCm System Management Interface") => {
            let cause = "this is rocm-smi's output: save RCCL's XML, or read the machine's sysfs";
            Err(TopologyError::Invalid(cause.into()))
        }
        Ok(text) if text.contains("<topology") => {
            let cause = "this is hwloc's XML: save `nvidia-smi topo -m` or NCCL's XML instead";
            Err(TopologyError::Invalid(cause.into()))
        }
        Ok(text) if find_system(&text).is_some() => parse_nccl_xml(&text),
        Ok(text) => parse_nvidia_smi(&text),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(TopologyError::Unknown(name_or_path.into()));
        }
        Err(error) => Err(TopologyError::Invalid(error.to_string())),
    };
    parsed.map_err(|error| TopologyError::InFile { path: name_or_path.into(), error: error.into() })
}

/// A description as it was saved, in UTF-8.
pub fn read_text(path: &str) -> io::Result<String> {
    let mut bytes = Vec::new();
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(io::Error::other(format!("a machine's description is at most {limit} MiB")));
    }
    Ok(decode(&bytes))
}

/// UTF-8, or the UTF-16 in which PowerShell saves a command's output.
pub fn decode(bytes: &[u8]) -> String {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8_lossy(bytes).into_owned(),
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16_lossy(&units)
}
