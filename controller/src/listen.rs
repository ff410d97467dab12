//! The controller's doors: its Unix socket, its TLS port, and the dashboard's.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use skerry_config::{ControllerHost, ControllerSettings};
use skerry_proto::dial::RunDir;
use tokio::net::{TcpListener, TcpSocket, UnixListener};

use crate::web::Door;

/// Room for all of a large cluster's agents to dial at once.
const BACKLOG: u32 = 4096;

pub struct Listeners {
    pub unix: UnixListener,
    pub socket_file: Arc<SocketFile>,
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
        Doors::bind(settings, run_dir)?.listen(Door::bind(&settings.dashboard)?)
    }
}

/// The socket and the TLS port, tied to no runtime. While nobody listens, callers wait at them.
pub struct Doors {
    unix: std::os::unix::net::UnixListener,
    socket_file: Arc<SocketFile>,
    tcp: std::net::TcpListener,
    address: SocketAddr,
}

impl Doors {
    pub fn share(&self) -> io::Result<Self> {
        let (unix, tcp) = (self.unix.try_clone()?, self.tcp.try_clone()?);
        Ok(Self { unix, socket_file: self.socket_file.clone(), tcp, address: self.address })
    }

    /// On the current runtime.
    pub fn listen(self, web: Option<Door>) -> Result<Listeners> {
        let (unix, tcp) = (UnixListener::from_std(self.unix)?, TcpListener::from_std(self.tcp)?);
        Ok(Listeners { unix, socket_file: self.socket_file, tcp, address: self.address, web })
    }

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
        let path = run_dir.controller_socket();
        let unix = run_dir
            .listen(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        let socket_file = SocketFile(path).into();
        Ok(Self { unix: unix.into_std()?, socket_file, tcp: tcp.into_std()?, address })
    }
}

/// The place of the host that has this name or, with none given, this machine's.
pub fn find_own_host(hosts: &[ControllerHost], name: Option<&str>) -> Result<usize> {
    let machine = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let wanted = name.unwrap_or(&machine);
    let place =
        |has_it: fn(&str, &str) -> bool| hosts.iter().position(|it| has_it(&it.name, wanted));
    place(str::eq_ignore_ascii_case).or_else(|| place(is_same_host)).with_context(|| {
        let names = Vec::from_iter(hosts.iter().map(|host| &*host.name)).join(", ");
        format!("no SlurmctldHost is named {wanted}: give --name, with one of {names}")
    })
}

/// With or without a domain.
pub fn is_same_host(host: &str, name: &str) -> bool {
    let short = |name: &str| name.split('.').next().map(str::to_ascii_lowercase);
    if host.parse::<IpAddr>().is_ok() { host == name } else { short(host) == short(name) }
}

/// Names are not resolved: many machines map their own to loopback, and yet are dialled from afar.
pub fn interface(settings: &ControllerSettings) -> IpAddr {
    let host = settings.own_host().map(ControllerHost::dialled);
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
    use skerry_config::Settings;

    use super::*;

    #[test]
    fn a_controller_finds_its_own_line_or_says_which_there_are() {
        let hosts =
            ["a.east", "a.west", "B"].map(|it| ControllerHost { name: it.into(), address: None });
        let found = ["a.west", "a", "b.lab"].map(|name| find_own_host(&hosts, Some(name)).unwrap());
        assert_eq!(found, [1, 0, 2]);
        assert!(find_own_host(&hosts, Some("c")).unwrap_err().to_string().ends_with("a.west, B"));
    }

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
