//! Checks of a TLS server that know it by a fingerprint. Each is for `Endpoint::tls_config_with_verifier`.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme};

use crate::Fingerprint;

/// Trusts a server that the authority with this fingerprint has certified. The server must send
/// that authority's certificate after its own, as a controller does.
pub fn authority(fingerprint: Fingerprint) -> Arc<dyn ServerCertVerifier> {
    Verifier::of(Pin::Authority(fingerprint))
}

/// Trusts a server that `authority` (in PEM) has certified, and that has this key, if one is given.
pub fn node(authority: &str, key: &[u8]) -> Result<Arc<dyn ServerCertVerifier>, pem::Error> {
    let authority = CertificateDer::from_pem_slice(authority.as_bytes())?;
    Ok(Verifier::of(Pin::Key { authority, key: key.to_vec() }))
}

/// As a token holds it. None unless the text is a certificate in PEM.
pub fn fingerprint_of(certificate: &str) -> Option<Fingerprint> {
    CertificateDer::from_pem_slice(certificate.as_bytes()).ok().map(|der| Fingerprint::of(&der))
}

#[derive(Debug)]
enum Pin {
    Authority(Fingerprint),
    Key { authority: CertificateDer<'static>, key: Vec<u8> },
}

#[derive(Debug, thiserror::Error)]
enum Mismatch {
    #[error("the server is not the controller that made the token")]
    Authority,
    #[error("the server's key is not the one with which the node is enrolled")]
    Key,
}

impl From<Mismatch> for Error {
    fn from(mismatch: Mismatch) -> Self {
        Self::Other(OtherError(Arc::new(mismatch)))
    }
}

#[derive(Debug)]
struct Verifier {
    pin: Pin,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn of(pin: Pin) -> Arc<dyn ServerCertVerifier> {
        #[allow(deprecated, reason = "its other provider needs more than a C compiler to build")]
        let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms;
        Arc::new(Self { pin, algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (server, mut roots) = (ParsedCertificate::try_from(server)?, RootCertStore::empty());
        match &self.pin {
            Pin::Authority(wanted) => {
                let found = chain.iter().find(|sent| Fingerprint::of(sent) == *wanted);
                roots.add(found.ok_or(Mismatch::Authority)?.clone())?;
            }
            Pin::Key { authority, .. } => roots.add(authority.clone())?,
        }
        verify_server_cert_signed_by_trust_anchor(&server, &roots, &[], now, self.algorithms.all)?;
        verify_server_name(&server, name)?;
        match &self.pin {
            Pin::Key { key, .. }
                if !key.is_empty()
                    && *key != Fingerprint::of(&server.subject_public_key_info()).0 =>
            {
                Err(Mismatch::Key.into())
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, server, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, server, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
