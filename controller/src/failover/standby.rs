//! Standing by: following the log, until this controller is the one to lead.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use skerry_model::Text;
use skerry_proto::store::v1::{LogPosition, Presence};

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
const FIRST_COPY_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_COPY_PAUSE: Duration = Duration::from_secs(300);
const MAX_REMEMBERED_LINES: usize = 16;

/// What a controller leads with.
pub struct Mandate {
    pub lease: Lease,
    pub fence: Fence,
}

/// The state folder holds what the log does not. Only an administrator can tell which is right.
#[derive(Debug, thiserror::Error)]
#[error(
    "the state in {folder} {problem}, and is left as it is. If it is the one to keep, stop all \
     controllers, delete the keys under {prefix} in etcd, move the others' states aside, and start \
     this one first. If theirs is, move this folder aside"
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
    /// When it may next ask for a copy, and the pause after that one.
    next_copy: (Instant, Duration),
    said: Vec<String>,
}

impl<'a> Standby<'a> {
    pub fn new(own: &'a mut Candidate, porter: Porter) -> Self {
        let (next_copy, said) = ((Instant::now(), FIRST_COPY_PAUSE), Vec::new());
        Self { own, porter, way: None, is_ready: false, needs_from: None, next_copy, said }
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
                    if std::mem::take(&mut self.is_ready) {
                        self.withdraw().await;
                    }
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

    /// The trouble may keep it from getting as far as its next announcement.
    async fn withdraw(&self) {
        if let Some(lease) = self.own.lease.as_ref().filter(|lease| lease.holds()) {
            self.own.board.announce(self.own.name(), &self.presence(), lease.id, false).await.ok();
        }
    }

    fn presence(&self) -> Presence {
        Presence {
            version: env!("CARGO_PKG_VERSION").into(),
            is_ready: self.is_ready,
            needs_from: self.needs_from,
            offers: None,
            settings: self.own.own_file.0.0.into(),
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
                return Err(error);
            }
        };
        let earlier = self.own.last_stop.replace(sight.stopped);
        if sight.stopped.is_some() && earlier.is_some_and(|earlier| earlier != sight.stopped) {
            self.own.helm.shut_down();
            return Ok(Step::Stop);
        }
        self.find_leader(&sight).await?;
        self.own.look_at_settings().await;
        self.announce(&sight, &footing, &lease).await?;
        let hosts = Vec::from_iter(self.own.hosts().iter().map(|host| host.name.clone()));
        match (next_move(&sight, &footing, self.own.name(), &hosts), &sight.head) {
            (Move::Follow, Some(head)) => self.follow(&footing, head).await,
            (Move::CatchUp, Some(head)) => self.catch_up(&footing, head).await,
            (Move::Campaign, _) => self.campaign(&footing, lease).await,
            (Move::Found, _) => self.found(lease).await,
            (Move::AwaitFounder(names), _) if names.is_empty() => Ok(Step::Rest),
            (Move::AwaitFounder(names), _) => {
                bail!("etcd has no log yet, and it waits for {}", names.join(" and "))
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
        let has_room = self.own.replica.has_room(LEADING_ROOM)?;
        ensure!(has_room, "its disk (StateSaveLocation) is too full for it to lead");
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
        let Some((leader, fence)) = &sight.leader else {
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
        let way =
            Way::to(leader, &authority, self.own.name(), self.own.settings.controller.etcd.lease)?;
        tracing::info!("{} leads", Text::from(leader.name.as_str()));
        self.porter.show(&way);
        self.way = Some((*fence, way));
        Ok(())
    }

    async fn announce(&mut self, sight: &Sight, footing: &Footing, lease: &Lease) -> Result<()> {
        let offers = footing.offer().filter(|_| sight.head.is_none());
        let presence = Presence { offers, ..self.presence() };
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
            Sequel::Trimmed => self.catch_up(footing, head).await,
            Sequel::Diverged => Err(self.foreign("is not from the log in etcd")),
        }
    }

    async fn catch_up(&mut self, footing: &Footing, head: &LogPosition) -> Result<Step> {
        self.is_ready = false;
        let Some((_, leader)) = self.way.clone() else {
            bail!("this controller lacks the latest state, and waits for one that has it")
        };
        ensure!(
            self.own.replica.has_room(LEADING_ROOM)?,
            "its disk (StateSaveLocation) is too full for a copy"
        );
        if Instant::now() < self.next_copy.0 {
            return Ok(Step::Rest);
        }
        // The leader is to keep the log that is written meanwhile.
        self.needs_from = Some(head.offset);
        let (lease, sight) = self.look().await?;
        self.announce(&sight, footing, &lease).await?;
        self.say(format!("copying the state from {}", leader.name));
        let name = self.own.name().to_owned();
        let copied = self.own.replica.copy_from(leader.channel, &name).await;
        self.next_copy =
            (Instant::now() + self.next_copy.1, LONGEST_COPY_PAUSE.min(self.next_copy.1 * 2));
        self.needs_from.take_if(|_| copied.is_err());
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
