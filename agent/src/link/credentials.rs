//! The node's key and certificate, and how it comes by them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rcgen::{CertificateParams, KeyPair};
use skerry_proto::dial::connect_unix;
use skerry_proto::v1::agents_client::AgentsClient;
use skerry_proto::{CONTROLLER_TLS_NAME, v1};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use super::plainly;
use crate::node::Membership;
use crate::spool::write_private;

const KEY: &str = "key.pem";
const CERTIFICATE: &str = "certificate.pem";
const AUTHORITY: &str = "authority.pem";

/// A node's certificate and that of the authority which signed it, in PEM.
pub struct Certificates {
    pub node: String,
    pub authority: String,
}

pub struct Credentials {
    folder: PathBuf,
    /// It never leaves this machine.
    key: KeyPair,
    /// The authority whose certificates this agent has stored.
    stored_for: Option<String>,
}

impl Credentials {
    /// Makes a key if there is none.
    pub fn open(folder: PathBuf) -> Result<Self> {
        let path = folder.join(KEY);
        let key = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                // Every srun waits for a signature by it, which the default curve makes slow.
                let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
                write_private(&path, key.serialize_pem().as_bytes())?;
                Ok(key)
            }
            read => read.map_err(anyhow::Error::from).and_then(|pem| Ok(KeyPair::from_pem(&pem)?)),
        };
        let key = key.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { folder, key, stored_for: None })
    }

    /// None before the node has enrolled.
    pub fn stored(&self) -> Option<Certificates> {
        let read = |name| fs::read_to_string(self.folder.join(name)).ok();
        Some(Certificates { node: read(CERTIFICATE)?, authority: read(AUTHORITY)? })
    }

    /// Has the controller on this machine sign the key. Also gives the address that it listens on.
    pub async fn enrol(&mut self, socket: &Path, node: &str) -> Result<(Certificates, String)> {
        let channel = connect_unix(socket).await?;
        let request =
            v1::EnrolRequest { node: node.into(), signing_request: self.signing_request()? };
        let answer = AgentsClient::new(channel).enrol(request).await.map_err(plainly)?;
        let v1::EnrolResponse { certificate, authority, address } = answer.into_inner();
        let certificates = Certificates { node: certificate, authority };
        // Syncing at every enrolment would slow the return to a restarted controller.
        if self.stored_for.as_ref() != Some(&certificates.authority) {
            match self.store(&certificates) {
                Ok(()) => self.stored_for = Some(certificates.authority.clone()),
                // A full spool must not cut the node off.
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        Ok((certificates, address))
    }

    pub fn signing_request(&self) -> Result<String> {
        Ok(CertificateParams::default().serialize_request(&self.key)?.pem()?)
    }

    pub fn store(&self, certificates: &Certificates) -> Result<()> {
        write_private(&self.folder.join(CERTIFICATE), certificates.node.as_bytes())?;
        write_private(&self.folder.join(AUTHORITY), certificates.authority.as_bytes())
    }

    /// Trusts the cluster's authority alone, and only for the controller's name.
    pub fn tls(&self, certificates: &Certificates) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .domain_name(CONTROLLER_TLS_NAME)
            .ca_certificate(Certificate::from_pem(&certificates.authority))
            .identity(self.identity(certificates))
    }

    pub fn membership(&self, certificates: &Certificates) -> Result<Membership> {
        Membership::new(self.identity(certificates), &certificates.authority)
    }

    fn identity(&self, certificates: &Certificates) -> Identity {
        Identity::from_pem(&certificates.node, self.key.serialize_pem())
    }
}
