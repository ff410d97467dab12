//! Where a controller is dialled.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use skerry_config::Settings;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotAnAddress {
    #[error("an address is HOST or HOST:PORT, such as head, 192.0.2.1:6817 or [2001:db8::1]:6817")]
    Host,
    #[error("a port is a number from 1 to 65535")]
    Port,
}

impl FromStr for Address {
    type Err = NotAnAddress;

    fn from_str(text: &str) -> Result<Self, NotAnAddress> {
        let text = text.trim();
        let is_v6 = |host: &str| host.parse::<Ipv6Addr>().is_ok();
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !is_v6(text) && !text.ends_with(']') => (host, Some(port)),
            _ => (text, None),
        };
        let host = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(host);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_name = !host.is_empty() && host.chars().all(is_plain);
        if !(is_name || is_v6(host)) || text.contains('/') {
            return Err(NotAnAddress::Host);
        }
        let port = port.map_or(Some(Settings::default().controller.port), |it| it.parse().ok());
        let port = port.filter(|&port| port != 0).ok_or(NotAnAddress::Port)?;
        Ok(Self { host: host.into(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') && !self.host.starts_with('[') {
            true => write!(out, "[{}]:{}", self.host, self.port),
            false => write!(out, "{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_perhaps_a_port() {
        for (text, expected) in [
            (" head.example.org ", Ok("head.example.org:6817")),
            ("192.0.2.1:7000", Ok("192.0.2.1:7000")),
            ("2001:db8::1", Ok("[2001:db8::1]:6817")),
            ("[::1]", Ok("[::1]:6817")),
            ("[::1]:7000", Ok("[::1]:7000")),
            ("", Err(NotAnAddress::Host)),
            (":7000", Err(NotAnAddress::Host)),
            ("https://head", Err(NotAnAddress::Host)),
            ("root@head", Err(NotAnAddress::Host)),
            ("head:", Err(NotAnAddress::Port)),
            ("head:0", Err(NotAnAddress::Port)),
            ("head:65536", Err(NotAnAddress::Port)),
        ] {
            let found = text.parse::<Address>().map(|address| address.to_string());
            assert_eq!(found, expected.map(String::from), "{text}");
        }
    }
}
