//! A machine's wiring, and the choice of GPUs, NICs and cores in it.

mod affinity;
mod builtin;
mod capture;
mod cores;
mod gres;
mod hops;
mod infer;
mod infiniband;
mod machine;
mod models;
mod nccl;
mod nics;
mod overlay;
mod parts;
mod pcie;
pub mod picture;
mod placer;
mod rate;
mod roles;
mod source;
mod tree;
mod wire;

pub use builtin::{builtin, builtin_names};
pub use capture::parse_nvidia_smi;
pub use gres::GresGpu;
pub use hops::{Hop, HopKind};
pub use infiniband::{ImportedTree, import_ibnetdiscover};
pub use machine::{GpuPort, Machine, Nic, NicRole, Wiring};
pub use nccl::parse_nccl_xml;
pub use parts::{Gpu, GpuLinks, Mig, NicFabric, NicPort, NvDomain, Vendor};
pub use pcie::{NumaNode, PcieLink, PcieSwitch, Slot};
pub use placer::{GpuChoice, GpuQuery, Placer};
pub use rate::Rate;
pub use roles::NicRoles;
pub use source::{MAX_FILE_BYTES, TopologyError, decode, load, read_text};
pub use tree::{Branch, TreePart};
