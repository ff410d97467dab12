//! Standing by: following the log, until this controller is the one to lead.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use skerry_model::Text;
use skerry_proto::dial::watchful;
use skerry_proto::store::v1::{Leader, LogPosition, Presence};
use tonic::transport::Endpoint;

use super::board::{Fence, Sight};
use super::choice::{Move, next_move};
use super::lease::Lease;
use super::log::Sequel;
use super::porter::{Porter, Way};
use super::{Candidate, LEADING_ROOM};
use crate::identity::Authority;
use crate::records::position::{Footing, Lineage};

/// etcd's watches may lag without bound, and a read never does.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);
const MAX_REMEMBERED_LINES: usize = 16;

/// What a controller leads with.
pub struct Mandate {
    pub lease: Lease,
    pub fence: Fence,
}

/// The state folder holds what the log does not. Only an administrator can tell which is right.
#[derive(Debug, thiserror::Error)]
#[error(
    "the state in {folder} {problem}, and is never overwritten. To follow the other controllers, \
     move that folder aside. To go on from it, stop them all, delete the keys under {prefix} in \
     etcd, and start this one first"
)]
struct Foreign {
    folder: String,
    problem: &'static str,
    prefix: String,
}

enum Step {
    Rest,
    Hurry,
    Lead(Mandate),
    Stop,
}

pub struct Standby<'a> {
    own: &'a mut Candidate,
    porter: Porter,
    /// With the election that it belongs to.
    way: Option<(Fence, Way)>,
    is_ready: bool,
    needs_from: Option<u64>,
    said: Vec<String>,
}

impl<'a> Standby<'a> {
    pub fn new(own: &'a mut Candidate, porter: Porter) -> Self {
        Self { own, porter, way: None, is_ready: false, needs_from: None, said: Vec::new() }
    }

    /// None once an administrator has stopped the controllers.
    pub async fn wait_for_turn(mut self) -> Result<Option<Mandate>> {
        loop {
            let pause = match self.step().await {
                Ok(Step::Lead(mandate)) => return Ok(Some(mandate)),
                Ok(Step::Stop) => return Ok(None),
                Ok(Step::Hurry) => continue,
                Ok(Step::Rest) => LOOK_INTERVAL,
                Err(error) if error.is::<Foreign>() => return Err(error),
                Err(error) => {
                    self.is_ready = false;
                    self.say(format!("{error:#}"));
                    if self.way.is_none() {
                        self.porter.turn_away(&format!("{error:#}"));
                    }
                    PAUSE_AFTER_FAILURE
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// Logs each line once, until all is well again.
    fn say(&mut self, line: String) {
        if !self.said.contains(&line) {
            tracing::warn!("{}", Text::from(line.as_str()));
            self.said.truncate(MAX_REMEMBERED_LINES);
            self.said.insert(0, line);
        }
    }

    async fn step(&mut self) -> Result<Step> {
        let (store, footing) = self.own.replica.open().await?;
        if self.porter.authority().is_none()
            && footing.lineage != Lineage::Empty
            && let Some(record) = Authority::stored(&*store)?
        {
            self.porter.serve_under(Arc::new(Authority::from_record(record)?));
        }
        drop(store);
        let (lease, sight) = match self.look().await {
            Ok(seen) => seen,
            Err(error) => {
                // A leader that has a lease may well outlast this controller's trouble.
                self.way.take_if(|_| self.own.lease.as_ref().is_none_or(|lease| !lease.holds()));
                return Err(error.context("etcd cannot be reached, or has no quorum"));
            }
        };
        if sight.stopped > *self.own.first_seen.get_or_insert(sight.revision) {
            self.own.helm.shut_down();
            return Ok(Step::Stop);
        }
        self.find_leader(&sight).await?;
        self.announce(&sight, &footing, &lease).await?;
        let hosts = Vec::from_iter(self.own.hosts().iter().map(|host| host.name.clone()));
        match (next_move(&sight, &footing, self.own.name(), &hosts), &sight.head) {
            (Move::Follow, Some(head)) => self.follow(&footing, head).await,
            (Move::CatchUp, Some(head)) => self.catch_up(&footing, head).await,
            (Move::Campaign, _) => self.campaign(&footing, lease).await,
            (Move::Found, _) => self.found(lease).await,
            (Move::AwaitFounder(names), _) => {
                bail!("etcd has no log yet, and it waits for {} to start", names.join(" and "))
            }
            (Move::Refuse, _) => {
                Err(self.foreign("is not from the log in etcd, or is ahead of it"))
            }
            _ => self.rest(),
        }
    }

    async fn look(&mut self) -> Result<(Lease, Sight)> {
        Ok((self.own.lease().await?, self.own.board.look().await?))
    }

    fn rest(&mut self) -> Result<Step> {
        let free = self.own.replica.folder.free_bytes()?;
        ensure!(free >= LEADING_ROOM, "its disk (StateSaveLocation) is too full for it to lead");
        if !std::mem::replace(&mut self.is_ready, true) {
            tracing::info!("standing by, with the whole state");
            self.said.clear();
        }
        self.needs_from = None;
        Ok(Step::Rest)
    }

    fn foreign(&self, problem: &'static str) -> anyhow::Error {
        let folder = self.own.replica.folder.path().display().to_string();
        Foreign { folder, problem, prefix: self.own.board.prefix.clone() }.into()
    }

    /// Points the doors at whoever leads.
    async fn find_leader(&mut self, sight: &Sight) -> Result<()> {
        let Some((Leader { name, address }, fence)) = &sight.leader else {
            self.way = None;
            self.porter.turn_away("an election is under way");
            return Ok(());
        };
        if self.way.as_ref().is_some_and(|(known, _)| known == fence) {
            return Ok(());
        }
        self.way = None;
        let authority = Arc::new(Authority::from_record(self.own.board.authority().await?)?);
        match self.porter.authority() {
            Some(own) if own.fingerprint != authority.fingerprint => {
                return Err(self.foreign("belongs to another cluster than the log in etcd"));
            }
            Some(_) => {}
            None => self.porter.serve_under(authority.clone()),
        }
        let lease = self.own.settings.controller.etcd.lease;
        let tls = authority.standby_tls(self.own.name())?.timeout(lease);
        let endpoint = Endpoint::from_shared(format!("https://{address}"))?.tls_config(tls)?;
        let channel = skerry_proto::relay::roomy(watchful(endpoint, lease)).connect_lazy();
        let way = Way { name: name.clone(), address: address.clone(), channel };
        tracing::info!("{} leads", Text::from(name.as_str()));
        self.porter.show(&way);
        self.way = Some((*fence, way));
        Ok(())
    }

    async fn announce(&mut self, sight: &Sight, footing: &Footing, lease: &Lease) -> Result<()> {
        let has_state = sight.head.is_none() && footing.lineage != Lineage::Empty;
        let presence = Presence {
            version: env!("CARGO_PKG_VERSION").into(),
            is_ready: self.is_ready,
            needs_from: self.needs_from,
            offers: has_state.then_some(footing.position.offset),
        };
        let (name, known) = (self.own.name(), sight.members.get(self.own.name()));
        ensure!(
            known.is_none_or(|(_, holder)| *holder == lease.id),
            "another process has the name {name} in etcd, or had it until a moment ago"
        );
        if known.is_none_or(|(announced, _)| *announced != presence) {
            self.own.board.announce(name, &presence, lease.id, known.is_none()).await?;
        }
        Ok(())
    }

    async fn follow(&mut self, footing: &Footing, head: &LogPosition) -> Result<Step> {
        match self.own.board.read(&footing.position, head).await? {
            Sequel::Batches(writes, reached) => {
                let has_arrived = reached == *head;
                self.own.replica.apply(writes, reached).await?;
                if has_arrived && self.way.is_some() { self.rest() } else { Ok(Step::Hurry) }
            }
            Sequel::Trimmed if footing.lineage == Lineage::Logged => {
                self.catch_up(footing, head).await
            }
            Sequel::Trimmed | Sequel::Diverged => Err(self.foreign("is not from the log in etcd")),
        }
    }

    async fn catch_up(&mut self, footing: &Footing, head: &LogPosition) -> Result<Step> {
        self.is_ready = false;
        let Some((_, leader)) = self.way.clone() else {
            bail!("this controller lacks the latest state, and waits for one that has it")
        };
        // The leader is to keep the log that is written meanwhile.
        self.needs_from = Some(head.offset);
        let (lease, sight) = self.look().await?;
        self.announce(&sight, footing, &lease).await?;
        self.say(format!("copying the state from {}", leader.name));
        let copied = self.own.replica.copy_from(leader.channel).await;
        copied.with_context(|| format!("cannot copy the state from {}", leader.name))?;
        Ok(Step::Hurry)
    }

    async fn campaign(&mut self, footing: &Footing, lease: Lease) -> Result<Step> {
        self.rest()?;
        let (board, leader) = (&self.own.board, self.own.as_leader());
        elected(board.campaign(&leader, &footing.position, lease.id).await, lease)
    }

    async fn found(&mut self, lease: Lease) -> Result<Step> {
        let authority = self.own.replica.change(|store| Authority::open_record(store)).await?;
        let (_, Footing { position, .. }) = self.own.replica.open().await?;
        let (board, leader) = (&self.own.board, self.own.as_leader());
        elected(board.found(&leader, &position, &authority, lease.id).await, lease)
    }
}

fn elected(claim: super::etcd::EtcdResult<Option<Fence>>, lease: Lease) -> Result<Step> {
    // If the claim did land, it goes with the lease.
    let claim = claim.inspect_err(|error| lease.give_up(error))?;
    Ok(claim.map_or(Step::Hurry, |fence| Step::Lead(Mandate { lease, fence })))
}
