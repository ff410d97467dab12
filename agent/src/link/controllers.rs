//! Where the controllers are, and finding the one that leads.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use skerry_config::{ControllerSettings, EtcdSettings};
use skerry_proto::dial::watchful;
use skerry_proto::v1::{self, controller_client::ControllerClient};
use skerry_proto::{leader_in, refusal_of};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};

use super::{PATIENCE, endpoint, pause_after, plainly, root_cause};
use crate::enrolment::Address;

const MAX_ADDRESSES: usize = 32;
/// Every node asks every controller, all at once.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// As `host:port`. With none configured, the controller is on this machine.
pub fn configured_addresses(controller: &ControllerSettings) -> Vec<String> {
    let here = Address { host: "127.0.0.1".into(), port: controller.port };
    let hosts = controller.hosts.iter().map(|host| controller.address_of(host));
    let hosts = hosts.chain(controller.hosts.is_empty().then(|| here.to_string()));
    hosts.filter(|_| controller.port != 0).collect()
}

/// A connection to a controller.
pub struct Reached {
    pub address: String,
    pub endpoint: Endpoint,
    pub channel: Channel,
}

pub struct Controllers {
    /// The next to try comes first.
    addresses: Vec<String>,
    /// How long a silent leader stays the leader. None where there are no standbys.
    lease: Option<Duration>,
}

impl Controllers {
    pub fn new(joined: impl Iterator<Item = Address>, controller: &ControllerSettings) -> Self {
        let lease = controller.etcd.is_on().then_some(controller.etcd.lease);
        let mut controllers = Self { addresses: Vec::new(), lease };
        let joined = joined.map(|address| address.to_string());
        joined.chain(configured_addresses(controller)).for_each(|it| controllers.add(it));
        controllers
    }

    fn add(&mut self, address: String) {
        if !self.addresses.contains(&address) && self.addresses.len() < MAX_ADDRESSES {
            self.addresses.push(address);
        }
    }

    pub fn have_standbys(&self) -> bool {
        self.lease.is_some()
    }

    pub fn next(&self) -> Option<String> {
        self.addresses.first().cloned()
    }

    pub fn pass_over_next(&mut self) {
        let tried = self.addresses.len().min(1);
        self.addresses.rotate_left(tried);
    }

    /// A standby has named the leader.
    pub fn follow_referral(&mut self, leader: String) {
        self.add(leader);
        self.lease.get_or_insert(EtcdSettings::default().lease);
    }

    /// Takes in what a welcome says. False if the connection would not notice a frozen leader.
    pub fn learn(&mut self, standbys: Option<&v1::Standbys>) -> bool {
        let was_watchful = self.have_standbys();
        self.lease = standbys.map(|it| Duration::from_millis(it.lease.clamp(1000, 3_600_000)));
        standbys.iter().flat_map(|it| it.addresses.clone()).for_each(|address| self.add(address));
        was_watchful || !self.have_standbys()
    }

    /// Dials `single`, or else asks all the controllers until one answers as the leader. Meanwhile
    /// `tell` hears from the standbys why none does.
    pub async fn reach(
        &self,
        single: String,
        tls: ClientTlsConfig,
        down_since: Instant,
        tell: impl Fn(Status),
    ) -> Result<Reached> {
        let Some(lease) = self.lease else {
            let endpoint = endpoint(&single)?.tls_config(tls)?;
            let channel =
                timeout(PATIENCE, endpoint.connect()).await.map_err(|_| anyhow!("no answer"));
            let channel = channel.and_then(|it| it.map_err(root_cause));
            let channel = channel.map_err(|error| error.context(single.clone()))?;
            return Ok(Reached { address: single, endpoint, channel });
        };
        let (mut askers, (answers, mut heard)) = (JoinSet::new(), mpsc::channel(1));
        for address in &self.addresses {
            let endpoint =
                watchful(endpoint(address)?.tls_config(tls.clone().timeout(lease))?, lease);
            askers.spawn(ask(address.clone(), endpoint, down_since, answers.clone()));
        }
        let mut problem = anyhow!("no controller answers");
        let search = async {
            while let Some(answer) = heard.recv().await {
                match answer {
                    Ok(reached) => return Some(reached),
                    // It is down, and the others may know more.
                    Err(status) if std::error::Error::source(&status).is_some() => {}
                    Err(status) => {
                        let leader = leader_in(&status);
                        let is_news =
                            leader.as_ref().is_some_and(|it| !self.addresses.contains(it));
                        tell(if leader.is_some() {
                            crate::forward::unreachable()
                        } else {
                            status.clone()
                        });
                        problem = plainly(status);
                        if is_news {
                            break;
                        }
                    }
                }
            }
            None
        };
        timeout(PATIENCE, search).await.ok().flatten().ok_or(problem)
    }
}

async fn ask(
    address: String,
    endpoint: Endpoint,
    down_since: Instant,
    answers: mpsc::Sender<Result<Reached, Status>>,
) {
    let channel = endpoint.connect_lazy();
    // Only the leader can shut a node out, and the session will hear of that.
    let is_from_leader =
        |it: &Status| it.code() == Code::Unauthenticated || refusal_of(it).is_some();
    while let Err(status) = ControllerClient::new(channel.clone()).ping(v1::PingRequest {}).await
        && !is_from_leader(&status)
    {
        answers.send(Err(status)).await.ok();
        sleep(pause_after(down_since.elapsed()).max(SHORTEST_PAUSE)).await;
    }
    answers.send(Ok(Reached { address, endpoint, channel })).await.ok();
}
