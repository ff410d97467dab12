//! Calls to etcd. Each has a time limit, and after a failure the next goes to the next member.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use skerry_config::EtcdSettings;
use skerry_proto::etcd::{self as wire, kv_client::KvClient, lease_client::LeaseClient};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status};

use crate::lock;

/// A member that is slower than this is left for the next, well within a lease.
const PATIENCE: Duration = Duration::from_millis(1200);
/// Above the longest stretch of the log that is read at once.
const MAX_ANSWER_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} ({member}: {cause})", diagnosis(cause))]
pub struct EtcdError {
    member: String,
    cause: String,
}

fn diagnosis(cause: &str) -> &'static str {
    let says = |parts: &[&str]| parts.iter().any(|part| cause.contains(part));
    if says(&["space exceeded"]) {
        "etcd is full: make room, and run `etcdctl alarm disarm`"
    } else if says(&[
        "ertificate",
        "EtcdKey",
        "corrupt message",
        "broken pipe",
        "connection closed",
    ]) {
        "etcd has no quorum, or disagrees with EtcdEndpoints or the certificates about TLS"
    } else {
        "etcd cannot be reached, or has no quorum"
    }
}

pub type EtcdResult<T> = Result<T, EtcdError>;

/// A moment in etcd's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub i64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LeaseId(pub i64);

#[derive(Default)]
struct Line {
    /// Counts the failures, and so picks the member.
    turn: usize,
    channel: Option<Channel>,
}

#[derive(Clone)]
pub struct Etcd {
    settings: Arc<EtcdSettings>,
    line: Arc<Mutex<Line>>,
}

/// The files are read for each connection, so that renewed ones need no restart.
fn endpoint(settings: &EtcdSettings, member: &str) -> Result<Endpoint> {
    let endpoint = Endpoint::from_shared(member.to_owned())?.tcp_nodelay(true);
    let Some(authority) = &settings.authority else { return Ok(endpoint) };
    let read = |path: &Path, key: &str| {
        let pem = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {} ({key})", path.display()))?;
        anyhow::ensure!(pem.contains("-----BEGIN "), "{} ({key}) is not PEM", path.display());
        Ok(pem.trim_start_matches('\u{feff}').to_owned())
    };
    let authority = Certificate::from_pem(read(authority, "EtcdCACertificate")?);
    let mut tls = ClientTlsConfig::new().ca_certificate(authority);
    if let Some((certificate, key)) = settings.certificate.as_ref().zip(settings.key.as_ref()) {
        let (certificate, key) = (read(certificate, "EtcdCertificate")?, read(key, "EtcdKey")?);
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    endpoint.tls_config(tls).context("EtcdCACertificate, EtcdCertificate or EtcdKey is unusable")
}

/// Has a member without a quorum say so at once.
fn request<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("hasleader", tonic::metadata::MetadataValue::from_static("true"));
    request
}

fn cause_of(status: Status) -> String {
    match (std::error::Error::source(&status), status.message()) {
        (Some(_), _) => anyhow::Error::from(status).root_cause().to_string(),
        (None, message) => message.trim_start_matches("etcdserver: ").into(),
    }
}

impl Etcd {
    /// Fails for files that cannot be used. It connects at the first call.
    pub fn new(settings: EtcdSettings) -> Result<Self> {
        anyhow::ensure!(settings.is_on(), "EtcdEndpoints names no member");
        for member in &settings.endpoints {
            endpoint(&settings, &member.to_string())?;
        }
        Ok(Self { settings: settings.into(), line: Arc::default() })
    }

    async fn call<T, F>(&self, rpc: impl FnOnce(Channel) -> F) -> EtcdResult<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let member =
            |turn: usize| self.settings.endpoints[turn % self.settings.endpoints.len()].to_string();
        let (turn, channel) = {
            let mut line = lock(&self.line);
            let dial = || anyhow::Ok(endpoint(&self.settings, &member(line.turn))?.connect_lazy());
            let channel = line.channel.clone().map_or_else(dial, Ok);
            line.channel = channel.as_ref().ok().cloned();
            (line.turn, channel)
        };
        let cause = match channel {
            Err(error) => format!("{error:#}"),
            Ok(channel) => match tokio::time::timeout(PATIENCE, rpc(channel)).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(status)) => cause_of(status),
                Err(_) => "no answer".into(),
            },
        };
        let mut line = lock(&self.line);
        if line.turn == turn {
            *line = Line { turn: turn.wrapping_add(1), channel: None };
        }
        Err(EtcdError { member: member(turn), cause })
    }

    /// As a quorum has it now. An empty `end` reads the one key.
    pub async fn range(&self, key: Vec<u8>, end: Vec<u8>) -> EtcdResult<wire::RangeResponse> {
        self.read(wire::RangeRequest { key, range_end: end, limit: 0 }).await
    }

    pub async fn has_any(&self, key: Vec<u8>, end: Vec<u8>) -> EtcdResult<bool> {
        Ok(!self.read(wire::RangeRequest { key, range_end: end, limit: 1 }).await?.kvs.is_empty())
    }

    async fn read(&self, range: wire::RangeRequest) -> EtcdResult<wire::RangeResponse> {
        let range = request(range);
        self.call(async |channel| {
            let mut client = KvClient::new(channel).max_decoding_message_size(MAX_ANSWER_BYTES);
            Ok(client.range(range).await?.into_inner())
        })
        .await
    }

    /// None if a condition did not hold. After an error it may or may not have been done.
    pub async fn transact(
        &self,
        compare: Vec<wire::Compare>,
        success: Vec<wire::Operation>,
    ) -> EtcdResult<Option<Revision>> {
        let txn = request(wire::TxnRequest { compare, success });
        let answer = self.call(async |channel| KvClient::new(channel).txn(txn).await).await?;
        let wire::TxnResponse { header, succeeded } = answer.into_inner();
        Ok(succeeded.then_some(Revision(header.unwrap_or_default().revision)))
    }

    /// Lets etcd forget all that was replaced or deleted before then.
    pub async fn compact(&self, Revision(revision): Revision) -> EtcdResult<()> {
        let compaction = request(wire::CompactionRequest { revision });
        self.call(async |channel| match KvClient::new(channel).compact(compaction).await {
            // Somebody else has compacted further.
            Err(status) if status.code() == Code::OutOfRange => Ok(()),
            answer => answer.map(drop),
        })
        .await
    }

    /// Also gives the lease's length, which etcd may have raised.
    pub async fn grant(&self, length: Duration) -> EtcdResult<(LeaseId, Duration)> {
        let grant = request(wire::LeaseGrantRequest { seconds: length.as_secs() as i64 });
        let term = self.call(async |channel| LeaseClient::new(channel).lease_grant(grant).await);
        let wire::LeaseTerm { id, seconds } = term.await?.into_inner();
        Ok((LeaseId(id), Duration::from_secs(seconds.unsigned_abs())))
    }

    /// False if the lease has run out.
    pub async fn renew(&self, LeaseId(id): LeaseId) -> EtcdResult<bool> {
        let renewal = request(tokio_stream::once(wire::LeaseId { id }));
        self.call(async |channel| {
            let mut terms = LeaseClient::new(channel).lease_keep_alive(renewal).await?.into_inner();
            let term = terms.message().await?.ok_or_else(|| Status::unavailable("no answer"))?;
            Ok(term.seconds > 0)
        })
        .await
    }

    /// Its keys go with it.
    pub async fn revoke(&self, LeaseId(id): LeaseId) -> EtcdResult<()> {
        let lease = request(wire::LeaseId { id });
        self.call(async |channel| match LeaseClient::new(channel).lease_revoke(lease).await {
            Err(status) if status.code() == Code::NotFound => Ok(()),
            answer => answer.map(drop),
        })
        .await
    }
}

pub fn was_created(key: Vec<u8>, Revision(at): Revision) -> wire::Compare {
    let expected = Some(wire::compare::Expected::CreateRevision(at));
    wire::Compare { target: wire::compare::Target::Create.into(), key, expected }
}

pub fn is_absent(key: Vec<u8>) -> wire::Compare {
    was_created(key, Revision(0))
}

pub fn holds(key: Vec<u8>, value: Vec<u8>) -> wire::Compare {
    let expected = Some(wire::compare::Expected::Value(value));
    wire::Compare { target: wire::compare::Target::Value.into(), key, expected }
}

pub fn put(key: Vec<u8>, value: Vec<u8>, lease: Option<LeaseId>) -> wire::Operation {
    let put = wire::PutRequest { key, value, lease: lease.unwrap_or_default().0 };
    wire::Operation { request: Some(wire::operation::Request::Put(put)) }
}

/// An empty `end` deletes the one key.
pub fn delete(key: Vec<u8>, end: Vec<u8>) -> wire::Operation {
    let range = wire::RangeRequest { key, range_end: end, limit: 0 };
    wire::Operation { request: Some(wire::operation::Request::Delete(range)) }
}
