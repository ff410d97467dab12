//! One of several controllers, which share nothing but etcd. It stands by and leads in turn.
//!
//! etcd holds a lease for each, the name of the leader, and the end of a log of batches. Each
//! controller's own store is the outcome of that log, and only one that is at its end can be elected.

mod board;
mod choice;
mod etcd;
mod lease;
mod log;
mod porter;
mod replica;
pub mod sharing;
mod standby;
mod stint;
mod store;
mod term;
#[cfg(test)]
pub(crate) mod tests;

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use skerry_config::{ControllerHost, Settings};
use skerry_proto::Fingerprint;
use skerry_proto::dial::RunDir;
use skerry_proto::store::v1::Leader;
use tokio::sync::oneshot;

use self::board::Board;
use self::etcd::{Etcd, EtcdResult, Revision};
use self::lease::Lease;
use self::porter::Porter;
use self::replica::Replica;
use self::standby::{Mandate, Standby};
use self::stint::Stint;
use self::store::ReplicatedStore;
use crate::listen::Doors;
use crate::store::{Store, Writes};
use crate::web::Door;
use crate::{Controller, Helm, off_thread};

/// With less room on its disk a controller does not stand for election.
const LEADING_ROOM: u64 = 32 << 20;

const SETTINGS_INTERVAL: Duration = Duration::from_secs(5);

/// How a term ends.
enum Ending {
    Deposed(String),
    HandedOver(String),
    Stopped,
}

/// A controller that is open for commands, and has yet to find its role.
pub struct Candidate {
    settings: Settings,
    host: ControllerHost,
    board: Board,
    replica: Replica,
    doors: Doors,
    helm: Arc<Helm>,
    lease: Option<Lease>,
    /// The order to stop that was in etcd at the last look. One from before the first is not for it.
    last_stop: Option<Option<Revision>>,
    /// The digest of its slurm.conf, and when to read that again.
    own_file: (Fingerprint, Instant),
}

impl Candidate {
    /// `name` picks its `SlurmctldHost`. The default is this machine's.
    pub async fn start(
        mut settings: Settings,
        name: Option<&str>,
        run_dir: &RunDir,
    ) -> Result<Self> {
        let controller = &mut settings.controller;
        controller.own_host = crate::listen::find_own_host(&controller.hosts, name)?;
        let host = controller.own_host().context("no SlurmctldHost is configured")?.clone();
        if controller.etcd.endpoints.iter().any(|member| member.is_exposed()) {
            tracing::warn!(
                "scripts and the authority's key cross the network to etcd in the clear: use https"
            );
        }
        let board = Board::new(Etcd::new(controller.etcd.clone())?, &settings.cluster_name);
        let folder = crate::daemon::claim_state(&settings)?;
        let doors = Doors::bind(&settings.controller, run_dir)?;
        // Only the leader serves it, but a fault in its settings is to show now.
        drop(Door::bind(&settings.controller.dashboard)?);
        let replica = crate::daemon::resume(folder.clone(), async |store| {
            crate::records::read_meta(&store)?;
            // A commit first checks every table.
            store.commit(Writes::new())?;
            Replica::new(folder, store)
        });
        let (replica, helm) = (replica.await?, Arc::default());
        sharing::begin(&replica.folder)?;
        let own_file = (sharing::digest(&settings), Instant::now() + SETTINGS_INTERVAL);
        Ok(Self {
            settings,
            host,
            board,
            replica,
            doors,
            helm,
            lease: None,
            last_stop: None,
            own_file,
        })
    }

    pub fn helm(&self) -> Arc<Helm> {
        self.helm.clone()
    }

    /// Then lets go of its lease, so that a standby takes over at once.
    pub async fn serve_until(mut self, stop: impl Future<Output = ()>) -> Result<()> {
        let served = self.take_turns(pin!(stop)).await;
        self.resign().await.ok();
        served.inspect(|()| tracing::info!("the controller has stopped"))
    }

    async fn take_turns(&mut self, mut stop: Pin<&mut impl Future<Output = ()>>) -> Result<()> {
        while let Some(mandate) = self.stand_by(stop.as_mut()).await? {
            match self.lead(mandate, stop.as_mut()).await? {
                Ending::Stopped => break,
                Ending::HandedOver(name) => tracing::info!("it has handed over to {name}"),
                Ending::Deposed(why) => tracing::error!("it no longer leads: {why}"),
            }
            // A failure closes the store, and standing by opens it again.
            self.replica.change(|store| Ok(store.commit(Writes::new())?)).await.ok();
        }
        Ok(())
    }

    /// None when told to stop.
    async fn stand_by(
        &mut self,
        stop: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Option<Mandate>> {
        let (stint, porter) = (Stint::begin()?, Porter::new(self.name()));
        let doors = stint.spawn(porter.open(self.doors.share()?));
        let turn = tokio::select! {
            () = stop => Ok(None),
            ended = doors => Err(ended.err().unwrap_or_else(|| anyhow!("its doors have closed"))),
            turn = Standby::new(self, porter).wait_for_turn() => turn,
        };
        stint.end().await;
        turn
    }

    async fn lead(
        &mut self,
        mandate: Mandate,
        stop: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Ending> {
        tracing::info!("it leads");
        let (lease, fence) = (&mandate.lease, mandate.fence);
        let old = self.settings.clone();
        if let Ok(settings) = off_thread(move || crate::rpc::reread(&old)).await {
            self.settings = settings;
        }
        let (local, footing) = self.replica.open().await?;
        let store =
            ReplicatedStore::new(local, self.board.clone(), fence, lease.clone(), footing.position);
        let sight = self.board.look().await.unwrap_or_default();
        self.helm.note_settings(&self.settings);
        self.helm.take_charge(term::roster(self, &sight));

        let (stint, (end_term, term_ended)) = (Stint::begin()?, oneshot::channel::<()>());
        let (settings, doors, helm) = (self.settings.clone(), self.doors.share()?, self.helm());
        let mut serving = pin!(stint.spawn(async move {
            let web = Door::bind(&settings.controller.dashboard);
            let web = web.inspect_err(|error| tracing::error!("{error:#}")).ok().flatten();
            let controller =
                Controller::serve(settings, Arc::new(store), doors.listen(web)?, helm).await?;
            controller.serve_term_until(async { term_ended.await.unwrap_or_default() }).await
        }));
        let mut failure = None;
        let ending = tokio::select! {
            biased;
            () = stop => Ending::Stopped,
            why = lease.lost() => Ending::Deposed(why),
            name = self.helm.successor() => Ending::HandedOver(name),
            never = term::keep_house(self, &mandate) => match never {},
            ended = &mut serving => {
                failure = Some(ended);
                if lease.holds() { Ending::Stopped } else { Ending::Deposed(lease.lost().await) }
            }
        };
        drop(end_term);
        let served = match failure {
            Some(ended) => ended,
            None => serving.await,
        };
        let told = match &ending {
            Ending::HandedOver(name) => self.board.name_successor(name, fence).await,
            Ending::Stopped if self.helm.is_shut_down() => {
                self.board.stop_all(fence).await.inspect(|()| sharing::end(&self.replica.folder))
            }
            Ending::Stopped | Ending::Deposed(_) => Ok(()),
        };
        told.unwrap_or_else(|error| tracing::warn!("cannot tell the other controllers: {error}"));
        let served = if lease.holds() { served } else { Ok(()) };
        tokio::join!(stint.end(), self.resign()).1.ok();
        served.map(|()| ending)
    }

    /// It would lead by what its file says then, so that is what the leader is to compare.
    async fn look_at_settings(&mut self) {
        let Some(file) = self.settings.source.clone().filter(|_| self.own_file.1 <= Instant::now())
        else {
            return;
        };
        let loaded = off_thread(move || skerry_config::load_with_copy(Some(&file))).await;
        let settings = loaded.as_ref().map_or(&self.settings, |loaded| &loaded.settings);
        self.own_file = (sharing::digest(settings), Instant::now() + SETTINGS_INTERVAL);
    }

    fn name(&self) -> &str {
        &self.host.name
    }

    fn hosts(&self) -> &[ControllerHost] {
        &self.settings.controller.hosts
    }

    fn as_leader(&self) -> Leader {
        Leader {
            name: self.name().into(),
            address: self.settings.controller.address_of(&self.host),
        }
    }

    /// Takes a new one if the last is lost.
    async fn lease(&mut self) -> EtcdResult<Lease> {
        if let Some(lease) = self.lease.as_ref().filter(|lease| lease.holds()) {
            return Ok(lease.clone());
        }
        self.resign().await?;
        let lease = Lease::take(&self.board.etcd, self.settings.controller.etcd.lease).await?;
        Ok(self.lease.insert(lease).clone())
    }

    /// etcd prolongs every lease when it regains a quorum, so a lost one is revoked too.
    async fn resign(&mut self) -> EtcdResult<()> {
        if let Some(lease) = &self.lease {
            lease.give_up("it has resigned");
            self.board.etcd.revoke(lease.id).await?;
        }
        self.lease = None;
        Ok(())
    }
}
