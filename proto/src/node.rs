//! Dialling a node's agent, as `srun` and its kin do.

use std::time::Duration;

use rustls::{NamedGroup, crypto::CryptoProvider};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::v1::node_client::NodeClient;
use crate::{MAX_MESSAGE_BYTES, node_tls_name, pin, v1};

/// For each of connecting and the TLS handshake.
const PATIENCE: Duration = Duration::from_secs(10);
/// The kernel keeps connections alive, so one that is only stopped, as by Ctrl-Z, is not dropped.
pub const KEEPALIVE: Duration = Duration::from_secs(30);
/// How much of a call's data may be on its way, and so the most that waits for a slow reader.
pub const WINDOW_BYTES: u32 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot reach {node} at {address}: {cause}")]
pub struct Unreachable {
    pub node: String,
    pub address: String,
    pub cause: String,
}

/// Connects once, and only to an agent that `authority` (in PEM, from `Access`) has certified as
/// that node, under the key that the controller named.
pub async fn connect(
    authority: &str,
    node: &v1::NodeAddress,
) -> Result<NodeClient<Channel>, Unreachable> {
    prefer_x25519();
    let tls = ClientTlsConfig::new().domain_name(node_tls_name(&node.node)).timeout(PATIENCE);
    let connect = async {
        if node.is_shut_out {
            return Err("it is no longer a member of the cluster".into());
        }
        let endpoint = Endpoint::from_shared(format!("https://{}", node.address))?
            .tls_config_with_verifier(tls, pin::node(authority, &node.key)?)?
            .connect_timeout(PATIENCE)
            .tcp_nodelay(true)
            .tcp_keepalive(Some(KEEPALIVE))
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES);
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(endpoint.connect().await?)
    };
    match connect.await {
        Ok(channel) => Ok(NodeClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)),
        Err(error) => Err(Unreachable {
            node: node.node.clone(),
            address: node.address.clone(),
            cause: root_cause(&*error),
        }),
    }
}

/// By default rustls offers a key on P-384, which costs each end a millisecond for every node.
pub fn prefer_x25519() {
    if CryptoProvider::get_default().is_none() {
        #[allow(deprecated, reason = "its other provider needs more than a C compiler to build")]
        let mut provider = rustls::crypto::ring::default_provider();
        provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
        // It fails only if another thread has just done the same.
        provider.install_default().ok();
    }
}

/// A transport's errors come wrapped in layers that add nothing.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
