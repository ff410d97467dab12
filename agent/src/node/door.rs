//! Who may come in: the holder of a credential that the cluster signed, for a job that runs here.

use std::io;
use std::net::IpAddr;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use prost::Message;
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use skerry_model::{AttemptId, Step};
use skerry_proto::lobby::{Pass, Ticket};
use skerry_proto::{Malformed, Wire, credential_message, v1};
use skerry_supervisor::Connection;
use tokio::net::UnixStream;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::timeout;
use tonic::transport::Identity;
use tonic::transport::server::TlsConnectInfo;
use tonic::{Request, Status};

use crate::jobs::{Directory, Tenant, Terms};

/// `srun` may hear that its job has started before the node does.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(5);

/// The node's standing in its cluster.
pub struct Membership {
    pub(super) identity: Identity,
    /// In PEM.
    pub authority: String,
    authority_key: UnparsedPublicKey<Vec<u8>>,
}

impl Membership {
    pub fn new(identity: Identity, authority: &str) -> Result<Self> {
        let key = || {
            let (_, pem) = x509_parser::pem::parse_x509_pem(authority.as_bytes()).ok()?;
            Some(pem.parse_x509().ok()?.public_key().subject_public_key.data.to_vec())
        };
        let key = key().context("the authority's certificate is damaged")?;
        let authority_key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key);
        Ok(Self { identity, authority: authority.into(), authority_key })
    }

    fn verify(&self, credential: &v1::Credential) -> Result<v1::Claims, Status> {
        let signed = credential_message(&credential.claims);
        self.authority_key.verify(&signed, &credential.signature).map_err(|_| {
            Status::unauthenticated("the credential was not signed by this node's cluster")
        })?;
        Ok(v1::Claims::decode(&*credential.claims).map_err(Malformed::new)?)
    }
}

pub fn ticket_of<T>(request: &Request<T>) -> Result<Ticket, Status> {
    let connection = request.extensions().get::<TlsConnectInfo<Ticket>>();
    let ticket = connection.map(|connection| connection.get_ref().clone());
    ticket.ok_or_else(|| Status::unauthenticated("the call did not come over TLS"))
}

pub struct Door {
    pub node: String,
    membership: watch::Receiver<Option<Arc<Membership>>>,
    directory: Directory,
}

impl Door {
    pub fn new(
        node: &str,
        membership: watch::Receiver<Option<Arc<Membership>>>,
        directory: Directory,
    ) -> Self {
        Self { node: node.into(), membership, directory }
    }

    pub async fn admit(
        &self,
        ticket: &Ticket,
        credential: Option<v1::Credential>,
    ) -> Result<Visit, Status> {
        let outsider = || Status::unavailable("the node is not a member of that cluster");
        let membership = self.membership.borrow().clone().ok_or_else(outsider)?;
        let claims = membership.verify(&credential.unwrap_or_default())?;
        let attempt = AttemptId::from_wire(claims.attempt)?;
        let job = attempt.job;
        let tenant = timeout(LAUNCH_PATIENCE, self.directory.arrival(attempt))
            .await
            .map_err(|_| Status::unavailable(format!("job {job} is not running on this node")))?
            .ok_or_else(|| ended(attempt))?;
        // A cluster that is set up anew uses the same job ids for other users' jobs.
        if !self.membership.borrow().as_ref().is_some_and(|now| Arc::ptr_eq(now, &membership)) {
            return Err(outsider());
        }
        let seat = tenant.seat().ok_or_else(|| {
            Status::resource_exhausted(format!("job {job} has too many calls open on this node"))
        })?;
        Ok(Visit {
            attempt,
            step: Wire::from_wire(claims.step)?,
            may_start: claims.may_start,
            nodes: claims.nodes,
            caller: ticket.address,
            membership,
            tenant,
            _place: (seat, ticket.admit()),
        })
    }
}

fn ended(attempt: AttemptId) -> Status {
    Status::failed_precondition(format!("job {} has ended on this node", attempt.job))
}

/// A call that has been let in.
pub struct Visit {
    pub attempt: AttemptId,
    pub step: Option<Step>,
    pub may_start: bool,
    /// The job's nodes, at the addresses that the controller vouches for.
    pub nodes: Vec<v1::NodeAddress>,
    pub caller: IpAddr,
    pub membership: Arc<Membership>,
    tenant: Arc<Tenant>,
    _place: (OwnedSemaphorePermit, Pass),
}

impl Visit {
    pub fn terms(&self) -> Result<&Terms, Status> {
        let problem = || format!("the node has lost its record of job {}", self.attempt.job);
        self.tenant.terms.as_ref().ok_or_else(|| Status::data_loss(problem()))
    }

    /// Asks the job's supervisor for a stream.
    pub async fn open(
        &self,
        ask: impl Fn(&Connection) -> io::Result<StdUnixStream>,
    ) -> Result<UnixStream, Status> {
        self.tenant.open(ask).await.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => ended(self.attempt),
            _ => Status::resource_exhausted(format!("cannot reach the job's supervisor: {error}")),
        })
    }
}
