//! A controller's lease in etcd, on which its presence and its leadership hang.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::etcd::{Etcd, EtcdResult, LeaseId};

const RENEWALS_PER_LEASE: u32 = 6;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
enum Standing {
    /// Counted from when the last renewal was sent, so it is never later than etcd's own deadline.
    Until(Instant),
    Lost(String),
}

/// It is renewed until it is lost, or its last clone is dropped. It is never regained.
#[derive(Clone)]
pub struct Lease {
    pub id: LeaseId,
    standing: watch::Sender<Standing>,
    _keeper: Arc<JoinSet<()>>,
}

impl Lease {
    pub async fn take(etcd: &Etcd, length: Duration) -> EtcdResult<Self> {
        let asked = Instant::now();
        let (id, length) = etcd.grant(length).await?;
        let (standing, mut keeper) =
            (watch::Sender::new(Standing::Until(asked + length)), JoinSet::new());
        keeper.spawn(keep(etcd.clone(), id, length, standing.clone()));
        Ok(Self { id, standing, _keeper: keeper.into() })
    }

    /// It reads the clock, so a process that was frozen learns of its loss at the first asking.
    pub fn holds(&self) -> bool {
        matches!(*self.standing.borrow(), Standing::Until(end) if Instant::now() < end)
    }

    pub fn give_up(&self, why: impl ToString) {
        lose(&self.standing, why.to_string());
    }

    /// Tells why.
    pub async fn lost(&self) -> String {
        let mut standing = self.standing.subscribe();
        loop {
            if let Standing::Lost(why) = &*standing.borrow_and_update() {
                return why.clone();
            }
            standing.changed().await.ok();
        }
    }
}

/// The first reason stands.
fn lose(standing: &watch::Sender<Standing>, why: String) {
    change(standing, Standing::Lost(why));
}

fn change(standing: &watch::Sender<Standing>, new: Standing) {
    standing.send_modify(|standing| match (&*standing, &new) {
        (Standing::Lost(_), _) => {}
        (Standing::Until(end), Standing::Until(_)) if *end <= Instant::now() => {}
        _ => *standing = new,
    });
}

async fn keep(etcd: Etcd, id: LeaseId, length: Duration, standing: watch::Sender<Standing>) {
    let (mut pause, mut trouble) = (length / RENEWALS_PER_LEASE, None);
    loop {
        let Standing::Until(end) = standing.borrow().clone() else { return };
        let renewal = async {
            sleep(pause).await;
            (Instant::now(), etcd.renew(id).await)
        };
        match timeout_at(end, renewal).await {
            Ok((asked, Ok(true))) => {
                change(&standing, Standing::Until(asked + length));
                (pause, trouble) = (length / RENEWALS_PER_LEASE, None);
            }
            Ok((_, Err(error))) => (pause, trouble) = (RETRY_PAUSE, Some(error)),
            Ok((_, Ok(false))) | Err(_) => {
                let trouble = trouble.map(|error| format!(" ({error})")).unwrap_or_default();
                return lose(&standing, format!("its lease ran out{trouble}"));
            }
        }
    }
}
