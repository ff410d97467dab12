//! Where each node's agent serves `srun`, and whether its link has held.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use skerry_config::{NodeConfig, Settings};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::listen::interface;
use crate::writer::SessionId;

/// The way that a call came.
#[derive(Clone)]
pub enum Route {
    /// Through the controller's own socket.
    Direct,
    /// Through this node's agent.
    Agent(Arc<str>),
    /// Through a standby, on this connection.
    Standby(skerry_proto::lobby::Ticket),
}

/// What an agent's latest session told. It outlasts the session, since the agent usually returns.
struct Entry {
    session: Option<SessionId>,
    began: Instant,
    peer: IpAddr,
    port: u32,
}

#[derive(Default)]
pub struct Directory(watch::Sender<HashMap<Arc<str>, Entry>>);

impl Directory {
    pub fn arrive(&self, session: &SessionId, peer: IpAddr, port: u32) {
        let entry = Entry {
            session: Some(session.clone()),
            began: Instant::now(),
            peer: peer.to_canonical(),
            port,
        };
        self.0.send_modify(|entries| drop(entries.insert(session.node.clone(), entry)));
    }

    pub fn depart(&self, session: &SessionId) {
        self.0.send_modify(|entries| {
            if let Some(entry) = entries.get_mut(&session.node) {
                entry.session.take_if(|current| current == session);
            }
        });
    }

    /// Whether a caller could have come that way at any time from `since` until now.
    pub fn has_held(&self, route: &Route, since: Instant) -> bool {
        let node = match route {
            Route::Direct => return true,
            Route::Standby(connection) => return connection.is_open(),
            Route::Agent(node) => node,
        };
        let entries = self.0.borrow();
        entries.get(node).is_some_and(|entry| entry.session.is_some() && entry.began <= since)
    }

    pub fn is_connected(&self, node: &str) -> bool {
        self.0.borrow().get(node).is_some_and(|entry| entry.session.is_some())
    }

    /// Returns once each of the nodes has called since the controller started.
    pub async fn heard_from(&self, nodes: &[&str]) {
        let mut entries = self.0.subscribe();
        for &node in nodes {
            entries.wait_for(|entries| entries.contains_key(node)).await.ok();
        }
    }

    /// As `host:port`. Of a node that has not called, it tells what slurm.conf says.
    pub fn address(&self, node: &NodeConfig, settings: &Settings) -> String {
        let entries = self.0.borrow();
        let entry = entries.get(&*node.name);
        let host = host(node, entry.map(|entry| entry.peer), settings);
        let port = entry.map_or(node.port.into(), |entry| entry.port);
        if host.contains(':') && !host.starts_with('[') {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        }
    }
}

/// `NodeAddr` or `NodeHostname` if one is set, and otherwise where the agent calls from.
fn host(node: &NodeConfig, peer: Option<IpAddr>, settings: &Settings) -> String {
    let Some(peer) = peer.filter(|_| node.address == node.name) else {
        return node.address.clone();
    };
    let is_open = !interface(&settings.controller).is_loopback();
    match settings.controller.own_host() {
        // The agent shares the controller's machine, which others know by another address.
        Some(own) if peer.is_loopback() && is_open => own.dialled().into(),
        _ => peer.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use skerry_config::ControllerHost;

    use super::*;

    #[test]
    fn a_node_is_found_where_it_is_configured_or_else_where_it_calls_from() {
        for (configured, peer, controller, expected) in [
            ("n1-ib", "192.0.2.7", "head", "n1-ib:7000"),
            ("n1", "192.0.2.7", "head", "192.0.2.7:7000"),
            ("n1", "::ffff:192.0.2.7", "head", "192.0.2.7:7000"),
            ("n1", "2001:db8::7", "head", "[2001:db8::7]:7000"),
            ("n1", "127.0.0.1", "head", "head:7000"),
            ("n1", "127.0.0.1", "localhost", "127.0.0.1:7000"),
        ] {
            let (directory, mut settings) = (Directory::default(), Settings::default());
            settings.controller.hosts =
                vec![ControllerHost { name: controller.into(), address: None }];
            directory.arrive(&SessionId::new("n1"), peer.parse().unwrap(), 7000);
            let node = NodeConfig { address: configured.into(), ..NodeConfig::new("n1") };
            assert_eq!(directory.address(&node, &settings), expected);
        }
    }

    #[test]
    fn a_route_has_held_only_if_one_session_spans_the_time() {
        let (directory, peer) = (Directory::default(), [127, 0, 0, 1].into());
        let (route, [first, second]) = (Route::Agent("n1".into()), ["n1"; 2].map(SessionId::new));
        let earlier = Instant::now() - std::time::Duration::from_millis(1);
        directory.arrive(&first, peer, 1);
        directory.arrive(&second, peer, 1);
        directory.depart(&first);
        assert!(directory.has_held(&route, Instant::now()) && !directory.has_held(&route, earlier));
        directory.depart(&second);
        assert!(!directory.has_held(&route, Instant::now()));
    }
}
