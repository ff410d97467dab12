//! Joining a cluster by token, and what a machine keeps of that: its key, the controller's
//! addresses and a copy of the configuration.

mod address;
mod copy;
mod join;
mod record;
mod token_file;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::gethostname;
use skerry_config::{ControllerHost, Settings};
use skerry_proto::v1::enrolment_client::EnrolmentClient;
use skerry_proto::{Token, pin, v1};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub use self::address::Address;
pub use self::copy::ConfigCopy;
use self::join::{Applicant, join};
use self::record::Record;
use crate::NodeName;
use crate::link::{Credentials, Referral, ShutOut, endpoint, plainly, root_cause};
use crate::spool::{self, credentials_in};

/// How long a start waits for each controller, when it could go on from its copy.
const START_PATIENCE: Duration = Duration::from_secs(3);
/// And when it cannot.
const FIRST_START_PATIENCE: Duration = Duration::from_secs(30);
/// Before a running agent tries the same token again.
const TOKEN_REST: Duration = Duration::from_secs(60);

/// What the command line says about joining. All of it may be left out.
#[derive(Default)]
pub struct Wish {
    pub addresses: Vec<Address>,
    pub token_file: Option<PathBuf>,
    pub node: Option<String>,
    pub is_login: bool,
    /// Where the enrolment is kept, if not in the usual place.
    pub folder: Option<PathBuf>,
    /// The agent was given a slurm.conf, and takes none from the controller.
    pub has_own_configuration: bool,
}

/// A machine's standing in the cluster that it has joined.
#[derive(Clone)]
pub struct Enrolment {
    folder: PathBuf,
    record: Record,
    token_file: Option<PathBuf>,
    /// None if the agent has a configuration of its own.
    pub copy: Option<ConfigCopy>,
    /// The id of the token that last failed to bring the node back, when, and why.
    last_failure: Option<(String, Instant, String)>,
}

impl Enrolment {
    /// Joins if need be, and brings the copy of the configuration up to date if the controller is
    /// there. None if the machine has never joined and is not asked to.
    pub async fn settle(wish: Wish) -> Result<Option<Self>> {
        let own = NodeName::choose(wish.node.as_deref(), &[])?;
        let is_asked = !wish.addresses.is_empty() || wish.token_file.is_some() || wish.is_login;
        let folder = match (&wish.folder, spool::default_base()) {
            (Some(folder), _) => std::path::absolute(folder)?,
            (None, Some(base)) => record::folder_among(&base, wish.node.as_deref(), &own)?,
            (None, None) if is_asked => bail!("there is no home for a key: give --state-dir"),
            (None, None) => return Ok(None),
        };
        let stored = Record::read(&folder)?;
        if stored.is_none() && !is_asked {
            return Ok(None);
        }
        let token = match (wish.token_file.as_deref().map(token_file::read).transpose(), &stored) {
            (Ok(token), _) => token,
            // A token that has done its work may be removed.
            (Err(problem), Some(_)) => {
                tracing::info!("going on without a token: {problem:#}");
                None
            }
            (Err(problem), None) => return Err(problem),
        };
        ensure!(
            stored.is_some() || (token.is_some() && !wish.addresses.is_empty()),
            "this machine has not joined yet: give both --join ADDRESS and --token-file FILE"
        );
        wish.token_file.iter().for_each(|file| token_file::warn_if_exposed(file));
        spool::prepare(&folder).with_context(|| format!("cannot use {}", folder.display()))?;
        let mut enrolment = Self {
            record: stored.clone().unwrap_or_default(),
            token_file: wish.token_file.clone(),
            copy: (!wish.has_own_configuration).then(|| ConfigCopy::within(&folder)),
            folder,
            last_failure: None,
        };
        if !wish.addresses.is_empty() {
            enrolment.record.addresses = wish.addresses.iter().map(Address::to_string).collect();
        }
        enrolment.start(&wish, token.as_ref(), stored).await?;
        Ok(Some(enrolment))
    }

    async fn start(
        &mut self,
        wish: &Wish,
        token: Option<&Token>,
        old: Option<Record>,
    ) -> Result<()> {
        let credentials = self.credentials()?;
        let obstacle = match self.mismatch(wish, token, &credentials) {
            Some(mismatch) => mismatch,
            None => match self.check_in(&credentials).await {
                Err(problem) if problem.is::<ShutOut>() => problem,
                Err(problem) => return self.do_without_controller(problem),
                Ok(()) if old.as_ref() == Some(&self.record) => return Ok(()),
                // New addresses are kept once they have proved right.
                Ok(()) => return self.record.write(&self.folder),
            },
        };
        let Some(token) = token else {
            bail!("{obstacle:#}; give --token-file FILE with a new token");
        };
        if old.is_some() {
            tracing::warn!("joining again: {obstacle:#}");
        }
        let host = gethostname()?.to_string_lossy().into_owned();
        // What was asked for the first time still holds.
        let named = wish.node.clone().or(self.record.is_named.then(|| self.record.node.clone()));
        let is_login = wish.is_login || self.record.is_login;
        self.record.is_named = named.is_some();
        let name = named.as_ref().unwrap_or(&host);
        let applicant = Applicant { name, is_host_name: named.is_none(), is_login };
        self.join(token, applicant, &credentials).await?;
        self.check_in(&credentials).await.or_else(|problem| self.do_without_controller(problem))
    }

    /// Why the stored certificate will not do for what is asked.
    fn mismatch(
        &self,
        wish: &Wish,
        token: Option<&Token>,
        credentials: &Credentials,
    ) -> Option<anyhow::Error> {
        let (node, folder) = (&self.record.node, self.folder.display());
        Some(if node.is_empty() || credentials.stored().is_none() {
            anyhow!("there is no certificate in {folder}")
        } else if token.is_some_and(|token| !is_of_cluster(token, credentials)) {
            anyhow!("the token is another cluster's")
        } else if wish.node.as_ref().is_some_and(|asked| asked != node) {
            anyhow!("{folder} is that of node {node}")
        } else if wish.is_login && !self.record.is_login {
            anyhow!("{node} has joined as a node that runs jobs")
        } else {
            return None;
        })
    }

    async fn join(
        &mut self,
        token: &Token,
        applicant: Applicant<'_>,
        credentials: &Credentials,
    ) -> Result<()> {
        let is_login = applicant.is_login;
        let (node, certificates) = join(&self.addresses(), token, applicant, credentials).await?;
        let NodeName { node, host } = NodeName::choose(Some(&node), &[])?;
        credentials.store(&certificates)?;
        tracing::info!("joined as {node}, by token {}", token.id());
        self.record = Record { node, host, is_login, ..self.record.clone() };
        self.record.write(&self.folder)
    }

    /// Learns whether the certificate still counts, and fetches the configuration.
    async fn check_in(&mut self, credentials: &Credentials) -> Result<()> {
        let certificates = credentials.stored().context("the certificate is gone")?;
        let patience = if self.lacks_copy() { FIRST_START_PATIENCE } else { START_PATIENCE };
        let (mut outcome, mut untried, mut is_referred) = (Ok(()), self.addresses(), false);
        untried.reverse();
        while let Some(address) = untried.pop() {
            let call = async {
                let endpoint = endpoint(&address)?.tls_config(credentials.tls(&certificates))?;
                let channel = endpoint.connect().await.map_err(root_cause)?;
                let Some(copy) = &mut self.copy else {
                    let term = EnrolmentClient::new(channel).renew(v1::RenewRequest {}).await;
                    return term.map(drop).map_err(plainly);
                };
                copy.fetch(channel).await
            };
            let called = timeout(patience, call).await.unwrap_or(Err(anyhow!("no answer")));
            outcome = called.with_context(|| address.to_string());
            let Some(problem) = outcome.as_ref().err().filter(|it| !it.is::<ShutOut>()) else {
                break;
            };
            if let Some(Referral { leader, .. }) = problem.downcast_ref().filter(|_| !is_referred) {
                untried.extend(leader.parse().ok());
                is_referred = true;
            }
        }
        outcome
    }

    fn lacks_copy(&self) -> bool {
        self.copy.as_ref().is_some_and(|copy| !copy.main_file().exists())
    }

    fn do_without_controller(&self, problem: anyhow::Error) -> Result<()> {
        if self.lacks_copy() {
            return Err(problem.context("cannot get the configuration"));
        }
        tracing::warn!("starting from the configuration that this machine has: {problem:#}");
        Ok(())
    }

    /// For a running agent that is shut out. The file is read anew, so that a new token needs no restart.
    pub(crate) async fn join_again(&mut self, credentials: &Credentials) -> Result<()> {
        // A pipe has been read already.
        let file = self.token_file.clone();
        let read = move || file.filter(|file| file.is_file()).map(|file| token_file::read(&file));
        let token = spawn_blocking(read).await?.context("it has no token file")??;
        ensure!(
            is_of_cluster(&token, credentials),
            "the token is another cluster's, which it joins only when it starts"
        );
        if let Some((id, when, why)) = &self.last_failure
            && *id == token.id()
            && when.elapsed() < TOKEN_REST
        {
            bail!("{why}");
        }
        let Record { node, is_login, .. } = self.record.clone();
        let applicant = Applicant { name: &node, is_host_name: false, is_login };
        let joined = self.join(&token, applicant, credentials).await;
        self.last_failure =
            joined.as_ref().err().map(|why| (token.id(), Instant::now(), format!("{why:#}")));
        joined
    }

    pub fn node(&self) -> &str {
        &self.record.node
    }

    pub(crate) fn is_login(&self) -> bool {
        self.record.is_login
    }

    pub(crate) fn addresses(&self) -> Vec<Address> {
        self.record.addresses()
    }

    pub(crate) fn credentials(&self) -> Result<Credentials> {
        Credentials::open(credentials_in(&self.folder))
    }

    /// Settings that name no controller would otherwise mean a cluster on this machine alone.
    pub(crate) fn name_controller(&self, settings: &mut Settings) {
        let controller = &mut settings.controller;
        if let (true, Some(Address { host, port })) =
            (controller.hosts.is_empty(), self.addresses().into_iter().next())
        {
            controller.hosts.push(ControllerHost { name: host, address: None });
            controller.port = port;
        }
    }
}

fn is_of_cluster(token: &Token, credentials: &Credentials) -> bool {
    credentials.stored().and_then(|it| pin::fingerprint_of(&it.authority)) == Some(token.authority)
}
