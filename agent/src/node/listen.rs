//! The Node service's port.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc::{IPPROTO_IPV6, IPV6_V6ONLY, c_int, setsockopt};
use skerry_config::{NodeConfig, Settings};
use tokio::net::{TcpListener, TcpSocket};

const BACKLOG: u32 = 4096;
const ANY_PORT: u16 = 0;

/// A node with no port of its own prefers the one that it `last` had, which running `srun`s know.
pub fn listen(settings: &Settings, name: &str, last: u16) -> Result<TcpListener> {
    let unconfigured = NodeConfig::new(name);
    let node = settings.nodes.iter().find(|node| node.name == name).unwrap_or(&unconfigured);
    let address = interface(node, settings);
    // Agents that share a machine need no configuration, since the controller is told the port.
    let is_free_to_choose = [ANY_PORT, unconfigured.port].contains(&node.port);
    let preferred = [last, node.port].into_iter().filter(|_| is_free_to_choose);
    let mut preferred = preferred.filter(|&port| port != ANY_PORT);
    if let Some(listener) = preferred.find_map(|port| bind(address, port).ok()) {
        return Ok(listener);
    }
    if node.port == unconfigured.port && address.is_none() {
        tracing::warn!(
            "port {} is taken, perhaps by slurmd, so this agent takes another, which a firewall may block",
            node.port
        );
    }
    let port = if is_free_to_choose { ANY_PORT } else { node.port };
    bind(address, port).with_context(|| format!("cannot listen on port {port} (Port of {name})"))
}

fn loopback(host: &str) -> Option<IpAddr> {
    let address = if host == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { host.parse() };
    address.ok().filter(IpAddr::is_loopback)
}

/// Loopback if that is the node's address, or if the whole cluster is on this machine. None is all.
fn interface(node: &NodeConfig, settings: &Settings) -> Option<IpAddr> {
    if node.address != node.name {
        return loopback(&node.address);
    }
    let controller = settings.controller.hosts.first();
    // The address that this agent's calls to it come from.
    match loopback(controller.map_or("localhost", |host| host.dialled()))? {
        IpAddr::V4(_) => Some(Ipv4Addr::LOCALHOST.into()),
        own => Some(own),
    }
}

fn bind(interface: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    let (socket, address) = match interface {
        Some(address @ IpAddr::V4(_)) => (TcpSocket::new_v4()?, address),
        Some(address) => (TcpSocket::new_v6()?, address),
        None => match both_families() {
            Ok(socket) => (socket, Ipv6Addr::UNSPECIFIED.into()),
            Err(_) => (TcpSocket::new_v4()?, Ipv4Addr::UNSPECIFIED.into()),
        },
    };
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::new(address, port))?;
    socket.listen(BACKLOG)
}

fn both_families() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v6()?;
    let off: c_int = 0;
    let (value, size) = ((&raw const off).cast(), size_of::<c_int>() as u32);
    // SAFETY: the socket is open, and `value` points to `size` bytes that outlive the call.
    Errno::result(unsafe {
        setsockopt(socket.as_raw_fd(), IPPROTO_IPV6, IPV6_V6ONLY, value, size)
    })?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use skerry_config::ControllerHost;

    use super::*;

    #[test]
    fn the_port_is_open_to_other_machines_only_if_the_cluster_has_some() {
        for (controller, node, expected) in [
            (None, "n1", Some("127.0.0.1")),
            (Some("127.0.0.2"), "n1", Some("127.0.0.1")),
            (Some("head"), "n1", None),
            (Some("head"), "127.0.0.3", Some("127.0.0.3")),
            (None, "192.0.2.1", None),
        ] {
            let mut settings = Settings::default();
            let host = |name: &str| ControllerHost { name: name.into(), address: None };
            settings.controller.hosts = controller.map(host).into_iter().collect();
            let node = NodeConfig { address: node.into(), ..NodeConfig::new("n1") };
            assert_eq!(interface(&node, &settings), expected.map(|it| it.parse().unwrap()));
        }
    }

    #[tokio::test]
    async fn a_port_that_is_taken_is_an_error_only_if_it_was_configured() {
        let with_port = |port| Settings {
            nodes: vec![NodeConfig { port, ..NodeConfig::new("n1") }],
            ..Settings::default()
        };
        let first = listen(&with_port(0), "n1", 0).unwrap();
        let taken = first.local_addr().unwrap().port();
        assert_ne!(listen(&with_port(0), "n1", taken).unwrap().local_addr().unwrap().port(), taken);
        let refusal = listen(&with_port(taken), "n1", 0).unwrap_err().to_string();
        assert_eq!(refusal, format!("cannot listen on port {taken} (Port of n1)"));
    }
}
