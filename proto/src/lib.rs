//! The wire and storage formats, their conversions, and dialling.

mod authority;
pub mod brief;
mod codec;
mod convert;
pub mod dial;
mod guests;
pub mod lobby;
pub mod node;
mod open_calls;
pub mod pin;
pub mod relay;
mod status;
mod token;

pub use convert::{Malformed, Wire};
pub use guests::guests;
pub use open_calls::{OpenCalls, Place};
pub use status::{is_slow_down, leader_in, referral, refusal_of, slow_down, status_of};
pub use token::{Fingerprint, NotAToken, Secret, Token};

/// The messages and services on the wire.
#[allow(clippy::large_enum_variant, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("skerry.v1");
}

/// The records in the controller's store.
pub mod store {
    pub mod v1 {
        tonic::include_proto!("skerry.store.v1");
    }
}

/// The calls that controllers make to etcd.
pub mod etcd {
    tonic::include_proto!("etcdserverpb");
}

/// The services' descriptions, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("services");

/// Room for a script, an environment and arguments, each at its limit.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// The header in which an agent names the caller that it vouches for, as `uid:gid`.
pub const CALLER_HEADER: &str = "skerry-caller";

/// The name in every controller's certificate. Agents check this, whatever address they dialled.
pub const CONTROLLER_TLS_NAME: &str = "controller.skerry.internal";

/// The name in a node's certificate. `srun` checks this, whatever address it dialled.
pub fn node_tls_name(node: &str) -> String {
    // Hashed, since a node's name need not be a valid DNS label.
    let digest = ring::digest::digest(&ring::digest::SHA256, node.as_bytes());
    let label: String = digest.as_ref().iter().take(16).map(|byte| format!("{byte:02x}")).collect();
    format!("n{label}.node.skerry.internal")
}

/// What the authority signs, to vouch for encoded `Claims`.
pub fn credential_message(claims: &[u8]) -> Vec<u8> {
    [b"skerry step credential\0", claims].concat()
}
