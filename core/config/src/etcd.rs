//! The etcd through which several controllers act as one.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use skerry_model::ParseError;

use crate::{ControllerSettings, ListenAddress};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EtcdSettings {
    /// With none, there is one controller.
    pub endpoints: Vec<EtcdEndpoint>,
    /// Each in PEM. The authority is that of etcd's own certificates.
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// How long a silent leader stays the leader.
    pub lease: Duration,
}

impl Default for EtcdSettings {
    fn default() -> Self {
        let (endpoints, authority, certificate, key) = Default::default();
        Self { endpoints, authority, certificate, key, lease: Duration::from_secs(3) }
    }
}

impl EtcdSettings {
    pub fn is_on(&self) -> bool {
        !self.endpoints.is_empty()
    }
}

/// One member's client URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EtcdEndpoint {
    pub is_encrypted: bool,
    pub address: ListenAddress,
}

impl EtcdEndpoint {
    /// Whether others on the network could read what is sent to it.
    pub fn is_exposed(&self) -> bool {
        let host = &self.address.host;
        let is_here = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
        !self.is_encrypted && !is_here
    }
}

impl FromStr for EtcdEndpoint {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let read = || {
            let (scheme, rest) = text.split_once("://")?;
            let is_encrypted = match &*scheme.to_ascii_lowercase() {
                "https" => true,
                "http" => false,
                _ => return None,
            };
            let address: ListenAddress = rest.trim_end_matches('/').parse().ok()?;
            (address.port != 0).then_some(Self { is_encrypted, address })
        };
        read().ok_or_else(|| ParseError::new(text, "is not a URL such as https://etcd1:2379"))
    }
}

impl fmt::Display for EtcdEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http{}://{}", if self.is_encrypted { "s" } else { "" }, self.address)
    }
}

/// Half of a setup must quietly mean neither no encryption nor no standby.
pub(crate) fn check(controller: &ControllerSettings) -> Result<(), &'static str> {
    let EtcdSettings { endpoints, authority, certificate, key, .. } = &controller.etcd;
    let has_files = authority.is_some() || certificate.is_some() || key.is_some();
    let some_are = |encrypted| endpoints.iter().any(|member| member.is_encrypted == encrypted);
    let mut names = Vec::from_iter(controller.hosts.iter().map(|it| it.name.to_ascii_lowercase()));
    names.sort();
    Err(match () {
        () if endpoints.is_empty() => return Ok(()),
        () if names.is_empty() => "EtcdEndpoints needs a SlurmctldHost line for each controller",
        () if names.windows(2).any(|it| it[0] == it[1]) => "SlurmctldHost names a controller twice",
        () if controller.port == 0 => "EtcdEndpoints needs a SlurmctldPort other than 0",
        () if some_are(true) && authority.is_none() => {
            "https in EtcdEndpoints needs EtcdCACertificate"
        }
        () if some_are(false) && has_files => {
            "EtcdEndpoints has http, where no certificate is used: write https"
        }
        () if certificate.is_some() && key.is_none() => "EtcdCertificate needs EtcdKey",
        () if key.is_some() && certificate.is_none() => "EtcdKey needs EtcdCertificate",
        () => return Ok(()),
    })
}
