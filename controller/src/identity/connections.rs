//! The connections to the TLS port: those of members, and how often the others may try to join.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use skerry_proto::lobby::{Pass, Ticket};
use tonic::Status;
use tonic::transport::server::TlsConnectInfo;

use super::authority::read_certificate;
use super::{Holder, NodeIdentity};
use crate::view::View;
use crate::{lock, now};

/// An address may try to join this often, after a burst of so many tries.
const JOIN_INTERVAL: Duration = Duration::from_millis(200);
const JOIN_BURST: u32 = 100;
const MAX_JOINING_ADDRESSES: usize = 20_000;

struct Admitted {
    ticket: Ticket,
    holder: Arc<Holder>,
    /// Lifts the lobby's bounds for as long as the connection lasts.
    _pass: Pass,
}

#[derive(Default)]
pub struct Connections {
    admitted: Mutex<HashMap<u64, Admitted>>,
    /// When each address will have its whole burst again.
    joining: Mutex<HashMap<IpAddr, Instant>>,
}

impl Connections {
    /// Refuses a connection with no certificate, or with one that does not count at this moment.
    pub fn identify(
        &self,
        connection: &TlsConnectInfo<Ticket>,
        view: &View,
    ) -> Result<(NodeIdentity, Arc<Holder>), Status> {
        let ticket = connection.get_ref();
        let known = lock(&self.admitted).get(&ticket.number()).map(|it| it.holder.clone());
        let read = || {
            let (certified, key) = read_certificate(connection.peer_certs()?.first()?)?;
            Some(Arc::new(Holder { certified, key, is_local: ticket.is_local }))
        };
        let is_new = known.is_none();
        let stranger = || Status::unauthenticated("a caller without a certificate may only join");
        let holder = known.or_else(read).ok_or_else(stranger)?;
        let role = view.roll.standing(&holder, &view.site, now())?;
        if is_new {
            let (ticket, holder, _pass) = (ticket.clone(), holder.clone(), ticket.admit());
            lock(&self.admitted).insert(ticket.number(), Admitted { ticket, holder, _pass });
        }
        Ok((NodeIdentity { name: holder.certified.name.clone(), role }, holder))
    }

    /// Ends the calls that a machine opened before it was shut out.
    pub fn sweep(&self, view: &View) {
        let now = now();
        lock(&self.admitted).retain(|_, Admitted { ticket, holder, .. }| {
            if let Err(why) = view.roll.standing(holder, &view.site, now) {
                tracing::info!("hanging up on {}: {why}", ticket.address);
                ticket.hang_up();
            }
            ticket.is_open()
        });
        let now = Instant::now();
        lock(&self.joining).retain(|_, rested| *rested > now);
    }

    pub fn count_join(&self, address: IpAddr, now: Instant) -> Result<(), Status> {
        let mut joining = lock(&self.joining);
        let known = joining.get(&address).copied();
        let rested = known.unwrap_or(now).max(now) + JOIN_INTERVAL;
        let is_full = known.is_none() && joining.len() >= MAX_JOINING_ADDRESSES;
        if is_full || rested > now + JOIN_INTERVAL * JOIN_BURST {
            return Err(Status::resource_exhausted("too many tries to join: wait a moment"));
        }
        joining.insert(address, rested);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_keeps_trying_is_slowed_and_others_are_not() {
        let (connections, start) = (Connections::default(), Instant::now());
        let passed = |host: u8, at| {
            let tries =
                (0..2 * JOIN_BURST).map(|_| connections.count_join([127, 0, 0, host].into(), at));
            tries.filter(Result::is_ok).count() as u32
        };
        assert_eq!(passed(1, start), JOIN_BURST);
        assert_eq!(passed(2, start), JOIN_BURST);
        assert_eq!(passed(1, start + 3 * JOIN_INTERVAL), 3);
        assert_eq!(passed(1, start + 9 * JOIN_BURST * JOIN_INTERVAL), JOIN_BURST);
    }
}
