//! The cluster's certificate authority.

use anyhow::{Context, Result, ensure};
use prost::Message;
use rcgen::{BasicConstraints, CertificateParams, CertificateSigningRequestParams, IsCa};
use rcgen::{DistinguishedName, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, KeyUsagePurpose};
use rcgen::{PublicKey, PublicKeyData, SanType, SignatureAlgorithm, SigningKey};
use skerry_model::{Refusal, RefusalCode};
use skerry_proto::store::v1::AuthorityRecord;
use skerry_proto::{CONTROLLER_TLS_NAME, Fingerprint, credential_message, node_tls_name, pin, v1};
use tonic::transport::{Certificate, ClientTlsConfig, ServerTlsConfig};

use crate::records::keys::Table;
use crate::records::{decode, read_meta, stage_meta};
use crate::store::{Store, Writes};

/// Credentials promise this curve. rcgen would choose P-384, which is many times slower.
const KEY_KIND: &SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;
const MAX_NODE_NAME_BYTES: usize = 253;

/// What a machine is trusted with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// May vouch for ordinary users.
    Node,
    /// May vouch for administrators too.
    AdminHost,
    /// A standby, whose callers count as if they were at the leader's own socket.
    Controller,
}

impl Role {
    pub fn of(member: &v1::Member) -> Self {
        if member.is_admin { Self::AdminHost } else { Self::Node }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::AdminHost => "admin-host",
            Self::Controller => "controller",
        }
    }
}

/// What a node's certificate says: its name as the common name, and its role as the unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeIdentity {
    pub name: String,
    pub role: Role,
}

/// Reads a certificate that TLS has verified. Also gives the fingerprint of its key.
pub fn read_certificate(der: &[u8]) -> Option<(NodeIdentity, Fingerprint)> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let subject = certificate.subject();
    let name = subject.iter_common_name().next()?.as_str().ok()?.into();
    let unit = subject.iter_organizational_unit().next()?.as_str().ok()?;
    let role = [Role::Node, Role::AdminHost, Role::Controller]
        .into_iter()
        .find(|role| role.word() == unit)?;
    Some((NodeIdentity { name, role }, Fingerprint::of(certificate.public_key().raw)))
}

pub(super) fn check_node_name(name: &str) -> Result<(), Refusal> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !(1..=MAX_NODE_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_plain) {
        return Err(RefusalCode::InvalidNodeName.because(format!(
            "a node's name takes 1 to {MAX_NODE_NAME_BYTES} letters, digits, '-', '_' and '.'"
        )));
    }
    Ok(())
}

/// A name that is fit for a certificate, and a public key whose owner has signed for it.
pub struct Applicant {
    name: String,
    public_key: PublicKey,
}

impl Applicant {
    /// Takes nothing but the public key from the request.
    pub fn new(name: &str, signing_request: &str) -> Result<Self, Refusal> {
        check_node_name(name)?;
        let request = CertificateSigningRequestParams::from_pem(signing_request);
        Ok(Self { name: name.into(), public_key: request.map_err(unusable)?.public_key })
    }

    pub fn key(&self) -> Fingerprint {
        Fingerprint::of(&self.public_key.subject_public_key_info())
    }
}

fn unusable(error: rcgen::Error) -> Refusal {
    RefusalCode::InvalidArgument.because(format!("signing_request: {error}"))
}

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// In PEM.
    pub certificate: String,
    /// Of that certificate. Tokens carry it.
    pub fingerprint: Fingerprint,
}

/// Valid from 1970 to 4096, so that no machine's clock, however wrong, cuts it off. It is the
/// member's term that runs out, by the controller's clock.
fn params_for(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.not_before = rcgen::date_time_ymd(1970, 1, 1);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

impl Authority {
    /// Makes one the first time. Call it before the writer starts.
    pub fn open(store: &dyn Store) -> Result<Self> {
        Self::from_record(Self::open_record(store)?).context("its authority is damaged")
    }

    pub fn open_record(store: &dyn Store) -> Result<AuthorityRecord> {
        let meta = read_meta(store)?;
        if let Some(record) = Self::stored(store)? {
            return Ok(record);
        }
        let record = Self::generate()?;
        let mut writes = Writes::from([(Table::Authority.key().0, Some(record.encode_to_vec()))]);
        stage_meta(&mut writes, &meta);
        store.commit(writes)?;
        Ok(record)
    }

    pub fn stored(store: &dyn Store) -> Result<Option<AuthorityRecord>> {
        Ok(store.get(&Table::Authority.key().0)?.map(|bytes| decode(&bytes)).transpose()?)
    }

    fn generate() -> Result<AuthorityRecord> {
        let (key, mut params) =
            (KeyPair::generate_for(KEY_KIND)?, params_for("Skerry cluster authority"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Ok(AuthorityRecord {
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    pub fn from_record(AuthorityRecord { certificate, key }: AuthorityRecord) -> Result<Self> {
        let issuer = Issuer::from_ca_cert_pem(&certificate, KeyPair::from_pem(&key)?)?;
        let fingerprint = pin::fingerprint_of(&certificate).context("it has no certificate")?;
        Ok(Self { issuer, certificate, fingerprint })
    }

    /// Serves under a fresh key, to holders of this authority's certificates and to those with none.
    /// The latter know the authority only by its fingerprint, so its certificate is sent along.
    pub fn server_tls(&self) -> Result<ServerTlsConfig> {
        let (key, mut params) = (KeyPair::generate_for(KEY_KIND)?, params_for(CONTROLLER_TLS_NAME));
        params.subject_alt_names = vec![SanType::DnsName(CONTROLLER_TLS_NAME.try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain = params.signed_by(&key, &self.issuer)?.pem() + self.certificate.as_str();
        Ok(ServerTlsConfig::new()
            .identity(tonic::transport::Identity::from_pem(chain, key.serialize_pem()))
            .client_ca_root(Certificate::from_pem(&self.certificate))
            .client_auth_optional(true))
    }

    /// Dials the leader as a standby, under a fresh key.
    pub fn standby_tls(&self, name: &str) -> Result<ClientTlsConfig> {
        let (key, mut params) = (KeyPair::generate_for(KEY_KIND)?, params_for(name));
        params.distinguished_name.push(DnType::OrganizationalUnitName, Role::Controller.word());
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        Ok(ClientTlsConfig::new()
            .domain_name(CONTROLLER_TLS_NAME)
            .ca_certificate(Certificate::from_pem(&self.certificate))
            .identity(tonic::transport::Identity::from_pem(certificate, key.serialize_pem())))
    }

    /// The result is good for dialling the controller and for serving as that one node, and so
    /// cannot pose as a controller.
    pub fn certify(&self, applicant: &Applicant, role: Role) -> Result<String, Refusal> {
        let mut params = params_for(&applicant.name);
        params.distinguished_name.push(DnType::OrganizationalUnitName, role.word());
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
        let name = node_tls_name(&applicant.name).try_into().map_err(unusable)?;
        params.subject_alt_names = vec![SanType::DnsName(name)];
        Ok(params.signed_by(&applicant.public_key, &self.issuer).map_err(unusable)?.pem())
    }

    /// Vouches for the claims, to every node of the cluster.
    pub fn sign(&self, claims: &v1::Claims) -> Result<v1::Credential> {
        ensure!(self.issuer.key().algorithm() == KEY_KIND, "the authority's key is not on P-256");
        let claims = claims.encode_to_vec();
        let signature = self.issuer.key().sign(&credential_message(&claims))?;
        Ok(v1::Credential { claims, signature })
    }
}
