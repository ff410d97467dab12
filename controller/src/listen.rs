//! The controller's doors: its Unix socket, its TLS port, and the dashboard's.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result};
use skerry_config::ControllerSettings;
use skerry_proto::dial::RunDir;
use tokio::net::{TcpListener, TcpSocket, UnixListener};

use crate::web::Door;

/// Room for all of a large cluster's agents to dial at once.
const BACKLOG: u32 = 4096;

pub struct Listeners {
    pub unix: UnixListener,
    pub socket_file: SocketFile,
    pub tcp: TcpListener,
    /// The TLS port as this machine reaches it.
    pub address: SocketAddr,
    pub web: Option<Door>,
}

/// Removed when dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).ok();
    }
}

impl Listeners {
    pub fn bind(settings: &ControllerSettings, run_dir: &RunDir) -> Result<Self> {
        let wanted = SocketAddr::new(interface(settings), settings.port);
        let tcp = bind_tcp(wanted)
            .with_context(|| format!("cannot listen on {wanted} (SlurmctldPort)"))?;
        let mut address = tcp.local_addr()?;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let web = Door::bind(&settings.dashboard)?;
        let path = run_dir.controller_socket();
        let unix = run_dir
            .listen(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(Self { unix, socket_file: SocketFile(path), tcp, address, web })
    }
}

/// Names are not resolved: many machines map their own to loopback, and yet are dialled from afar.
pub fn interface(settings: &ControllerSettings) -> IpAddr {
    let host = settings.hosts.first().map(|host| host.address.as_ref().unwrap_or(&host.name));
    match host.filter(|host| *host != "localhost").map(|host| host.parse::<IpAddr>()) {
        None => Ipv4Addr::LOCALHOST.into(),
        Some(Ok(address)) if address.is_loopback() => address,
        Some(Ok(IpAddr::V6(_))) => Ipv6Addr::UNSPECIFIED.into(),
        Some(_) => Ipv4Addr::UNSPECIFIED.into(),
    }
}

fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

#[cfg(test)]
mod tests {
    use skerry_config::{ControllerHost, Settings};

    use super::*;

    #[test]
    fn the_port_is_open_to_other_machines_only_if_the_host_is_named_for_them() {
        let mut settings = Settings::default().controller;
        assert_eq!(interface(&settings).to_string(), "127.0.0.1");
        for (name, address, expected) in [
            ("localhost", None, "127.0.0.1"),
            ("head", Some("127.0.0.2"), "127.0.0.2"),
            ("head", Some("::1"), "::1"),
            ("head", None, "0.0.0.0"),
            ("head", Some("192.0.2.1"), "0.0.0.0"),
            ("head", Some("2001:db8::1"), "::"),
        ] {
            let address = address.map(String::from);
            settings.hosts = vec![ControllerHost { name: name.into(), address }];
            assert_eq!(interface(&settings).to_string(), expected);
        }
    }
}
