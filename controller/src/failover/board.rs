//! The few keys in etcd by which controllers know of each other, and choose who leads.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use prost::Message;
use skerry_proto::etcd::{Compare, Operation};
use skerry_proto::store::v1::{AuthorityRecord, Leader, LogPosition, Presence};

use super::etcd::{Etcd, EtcdResult, LeaseId, Revision};
use super::etcd::{delete, holds, is_absent, put, was_created};

const AUTHORITY: &str = "authority";
const STATE: &str = "state/";
pub const HEAD: &str = "state/head";
const LEADER: &str = "state/leader";
const MEMBERS: &str = "state/members/";
const STOP: &str = "state/stop";
const SUCCESSOR: &str = "state/successor";
/// For how long the others leave the lead to a named successor.
const SUCCESSORS_TURN: Duration = Duration::from_secs(2);

/// One cluster's part of etcd.
#[derive(Clone)]
pub struct Board {
    pub etcd: Etcd,
    pub prefix: String,
}

/// The revision at which a leader was elected. etcd takes its writes only while that election stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence(Revision);

/// The board at one moment.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    /// None until the log is founded.
    pub head: Option<LogPosition>,
    pub leader: Option<(Leader, Fence)>,
    pub members: BTreeMap<String, (Presence, LeaseId)>,
    pub successor: Option<String>,
    /// When an administrator last stopped all the controllers.
    pub stopped: Option<Revision>,
}

impl Board {
    pub fn new(etcd: Etcd, cluster: &str) -> Self {
        Self { etcd, prefix: format!("/skerry/{cluster}/") }
    }

    pub fn key(&self, name: &str) -> Vec<u8> {
        format!("{}{name}", self.prefix).into()
    }

    pub fn log_key(&self, offset: u64) -> Vec<u8> {
        self.key(&format!("log/{offset:016x}"))
    }

    pub fn fenced(&self, fence: Fence) -> Compare {
        was_created(self.key(LEADER), fence.0)
    }

    pub async fn look(&self) -> Result<Sight> {
        let answer = self.etcd.range(self.key(STATE), self.key("state0")).await?;
        let mut sight = Sight::default();
        for entry in answer.kvs {
            let key = String::from_utf8_lossy(&entry.key);
            let (name, value) = (key.strip_prefix(&self.prefix).unwrap_or_default(), &*entry.value);
            let garbled = || format!("etcd's key {key:?} holds what no controller wrote");
            match name {
                HEAD => sight.head = Some(Message::decode(value).with_context(garbled)?),
                LEADER => {
                    let fence = Fence(Revision(entry.create_revision));
                    sight.leader = Some((Message::decode(value).with_context(garbled)?, fence));
                }
                STOP => sight.stopped = Some(Revision(entry.mod_revision)),
                SUCCESSOR => sight.successor = Some(String::from_utf8_lossy(value).into()),
                _ => {
                    let Some(member) = name.strip_prefix(MEMBERS) else { continue };
                    let presence = Message::decode(value).with_context(garbled)?;
                    sight.members.insert(member.into(), (presence, LeaseId(entry.lease)));
                }
            }
        }
        Ok(sight)
    }

    pub async fn authority(&self) -> Result<AuthorityRecord> {
        let answer = self.etcd.range(self.key(AUTHORITY), Vec::new()).await?;
        let entry =
            answer.kvs.first().context("etcd has the cluster's log but not its authority")?;
        Message::decode(&*entry.value).context("the authority in etcd is damaged")
    }

    /// With `is_new`, it does nothing if another process is present under the name.
    pub async fn announce(
        &self,
        name: &str,
        presence: &Presence,
        lease: LeaseId,
        is_new: bool,
    ) -> EtcdResult<()> {
        let key = self.key(&format!("{MEMBERS}{name}"));
        let unless_taken = Vec::from_iter(is_new.then(|| is_absent(key.clone())));
        let announcement = put(key, presence.encode_to_vec(), Some(lease));
        self.etcd.transact(unless_taken, vec![announcement]).await.map(drop)
    }

    /// Succeeds only if nobody leads and the log ends at `position`.
    pub async fn campaign(
        &self,
        leader: &Leader,
        position: &LogPosition,
        lease: LeaseId,
    ) -> EtcdResult<Option<Fence>> {
        let is_current = holds(self.key(HEAD), position.encode_to_vec());
        // A deposed leader may have left pieces of a batch beyond the end.
        let sweep = delete(self.log_key(position.offset), self.log_key(u64::MAX));
        self.claim(leader, lease, is_current, vec![sweep]).await
    }

    /// Begins the log at `position`, and leads. Succeeds only if there is no log.
    pub async fn found(
        &self,
        leader: &Leader,
        position: &LogPosition,
        authority: &AuthorityRecord,
        lease: LeaseId,
    ) -> EtcdResult<Option<Fence>> {
        let beginning = vec![
            delete(self.log_key(0), self.log_key(u64::MAX)),
            put(self.key(HEAD), position.encode_to_vec(), None),
            put(self.key(AUTHORITY), authority.encode_to_vec(), None),
        ];
        self.claim(leader, lease, is_absent(self.key(HEAD)), beginning).await
    }

    async fn claim(
        &self,
        leader: &Leader,
        lease: LeaseId,
        condition: Compare,
        mut work: Vec<Operation>,
    ) -> EtcdResult<Option<Fence>> {
        work.push(put(self.key(LEADER), leader.encode_to_vec(), Some(lease)));
        work.push(delete(self.key(SUCCESSOR), Vec::new()));
        let conditions = vec![is_absent(self.key(LEADER)), condition];
        Ok(self.etcd.transact(conditions, work).await?.map(Fence))
    }

    pub async fn name_successor(&self, name: &str, fence: Fence) -> EtcdResult<()> {
        let (turn, _) = self.etcd.grant(SUCCESSORS_TURN).await?;
        let naming = put(self.key(SUCCESSOR), name.into(), Some(turn));
        self.etcd.transact(vec![self.fenced(fence)], vec![naming]).await.map(drop)
    }

    pub async fn stop_all(&self, fence: Fence) -> EtcdResult<()> {
        let order = put(self.key(STOP), Vec::new(), None);
        self.etcd.transact(vec![self.fenced(fence)], vec![order]).await.map(drop)
    }
}
