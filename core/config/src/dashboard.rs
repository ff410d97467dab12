//! Where the controller serves the dashboard and the metrics.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::str::FromStr;

use skerry_model::{ParseError, parse_number};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DashboardSettings {
    /// None serves nothing.
    pub address: Option<ListenAddress>,
    /// Both in PEM, and both or neither.
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// `HOST:PORT`, with an IPv6 address in brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenAddress {
    /// Without brackets.
    pub host: String,
    /// Zero takes any free port.
    pub port: u16,
}

impl FromStr for ListenAddress {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let read = || {
            let (host, port) = text.rsplit_once(':')?;
            let host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                Some(inner) => inner.parse::<Ipv6Addr>().is_ok().then_some(inner)?,
                None => (!host.is_empty() && host.chars().all(is_plain)).then_some(host)?,
            };
            Some(Self { host: host.to_ascii_lowercase(), port: parse_number(port).ok()? })
        };
        let problem = "is not HOST:PORT, such as 127.0.0.1:6820, 0.0.0.0:6820 or [::1]:6820";
        read().ok_or_else(|| ParseError::new(text, problem))
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl DashboardSettings {
    /// Half of a pair must not quietly mean no encryption.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match (&self.certificate, &self.key) {
            (Some(_), None) => Err("DashboardCertificate needs DashboardKey"),
            (None, Some(_)) => Err("DashboardKey needs DashboardCertificate"),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_its_host_and_its_port() {
        for text in ["127.0.0.1:6820", "head.example.org:0", "[::1]:443"] {
            assert_eq!(text.parse::<ListenAddress>().unwrap().to_string(), text);
        }
        for text in ["6820", ":6820", "head", "head:65536", "::1:80", "[x]:80", "http://head:80"] {
            assert!(text.parse::<ListenAddress>().is_err(), "{text}");
        }
    }
}
