//! Where the configuration is, and the placeholders in the paths that it names.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const USUAL_PLACES: [&str; 2] = ["/etc/skerry/slurm.conf", "/etc/slurm/slurm.conf"];

/// The file that was asked for by name. It is returned even if it is missing, so that loading says so.
pub fn named(explicit: Option<&Path>) -> Option<PathBuf> {
    let from_environment = || std::env::var_os("SLURM_CONF").filter(|path| !path.is_empty());
    explicit.map(Path::to_path_buf).or_else(|| from_environment().map(PathBuf::from))
}

/// That one, or else the machine's own.
pub fn locate(explicit: Option<&Path>) -> Option<PathBuf> {
    named(explicit)
        .or_else(|| USUAL_PLACES.into_iter().map(PathBuf::from).find(|path| path.exists()))
}

/// Puts the node's name for each `%n` and its host name for each `%h`.
pub fn expand_path(pattern: &Path, node: &str, hostname: &str) -> PathBuf {
    let mut expanded = Vec::new();
    let mut rest = pattern.as_os_str().as_bytes();
    loop {
        let (piece, after) = match rest {
            [] => return OsString::from_vec(expanded).into(),
            [b'%', b'n', after @ ..] => (node.as_bytes(), after),
            [b'%', b'h', after @ ..] => (hostname.as_bytes(), after),
            [byte, after @ ..] => (std::slice::from_ref(byte), after),
        };
        expanded.extend_from_slice(piece);
        rest = after;
    }
}

/// Where an agent learns about its hardware. None stands for the usual place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HardwareSources {
    /// `HardwareRoot`: the folder that holds `sys`, `proc` and `dev`.
    pub root: Option<PathBuf>,
    /// `NvmlLibrary`.
    pub nvml_library: Option<PathBuf>,
    /// `KernelLog`.
    pub kernel_log: Option<PathBuf>,
}

impl HardwareSources {
    pub fn root(&self) -> &Path {
        self.root.as_deref().unwrap_or(Path::new("/"))
    }

    pub(crate) fn of_node(&self, node: &str, hostname: &str) -> Self {
        let expand = |path: &Option<PathBuf>| Some(expand_path(path.as_ref()?, node, hostname));
        Self {
            root: expand(&self.root),
            nvml_library: expand(&self.nvml_library),
            kernel_log: expand(&self.kernel_log),
        }
    }
}
