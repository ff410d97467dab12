//! Bounds what strangers can cost: connections on which no call with a valid credential is open.
//!
//! They are few, they hold little memory together, and they do not stay. When room is short, the
//! address that takes the most of it gives way, so that a flood does not lock others out.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nix::sys::socket::{Shutdown, shutdown};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until};
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::Connected;

use crate::dial::patiently;

/// Together. It is room for a few openings of the largest size.
const MAX_STRANGERS_BYTES: usize = 32 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

type Number = u64;

struct Guest {
    /// Open for as long as the guest is listed.
    socket: RawFd,
    address: IpAddr,
    /// Open calls with a valid credential.
    calls: u32,
}

struct Stranger {
    since: Instant,
    bytes: usize,
}

#[derive(Default)]
struct Guests {
    max_strangers: usize,
    next: Number,
    all: BTreeMap<Number, Guest>,
    strangers: BTreeMap<Number, Stranger>,
    /// Of all strangers.
    bytes: usize,
}

impl Guests {
    fn estrange(&mut self, number: Number) {
        self.strangers.insert(number, Stranger { since: Instant::now(), bytes: 0 });
        if self.strangers.len() > self.max_strangers {
            self.expel_greediest(|_| 1);
        }
    }

    fn strike_off(&mut self, number: Number) {
        self.bytes -= self.strangers.remove(&number).map_or(0, |stranger| stranger.bytes);
    }

    /// False if the guest has been expelled.
    fn charge(&mut self, number: Number, bytes: usize) -> bool {
        if let Some(stranger) = self.strangers.get_mut(&number) {
            stranger.bytes += bytes;
            self.bytes += bytes;
        }
        while self.bytes > MAX_STRANGERS_BYTES {
            self.expel_greediest(|stranger| stranger.bytes);
        }
        self.all.contains_key(&number)
    }

    /// The costliest stranger, or else the oldest, from the address that costs the most.
    fn expel_greediest(&mut self, cost: fn(&Stranger) -> usize) {
        let address = |number| self.all.get(number).map(|guest| guest.address);
        let mut costs = BTreeMap::<_, usize>::new();
        for (number, stranger) in &self.strangers {
            *costs.entry(address(number)).or_default() += cost(stranger);
        }
        let newest_first = self.strangers.iter().rev();
        let worst = newest_first.max_by_key(|(number, it)| (costs.get(&address(number)), cost(it)));
        if let Some((&number, _)) = worst {
            self.expel(number);
        }
    }

    fn expel(&mut self, number: Number) {
        self.strike_off(number);
        if let Some(guest) = self.all.remove(&number) {
            tracing::debug!("dropped a connection from {} for want of a credential", guest.address);
            shutdown(guest.socket, Shutdown::Both).ok();
        }
    }

    /// Tells when it is next due.
    fn expel_idlers(&mut self, now: Instant) -> Instant {
        let idlers = self.strangers.iter().filter(|(_, it)| it.since + PATIENCE <= now);
        Vec::from_iter(idlers.map(|(&number, _)| number)).into_iter().for_each(|it| self.expel(it));
        self.strangers.values().map(|stranger| stranger.since).min().unwrap_or(now) + PATIENCE
    }
}

#[derive(Clone)]
pub struct Lobby(Arc<Mutex<Guests>>);

impl Lobby {
    pub fn for_strangers(at_most: usize) -> Self {
        Self(Arc::new(Mutex::new(Guests { max_strangers: at_most, ..Guests::default() })))
    }

    fn guests(&self) -> MutexGuard<'_, Guests> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn arrivals<P>(&self, port: P) -> impl Stream<Item = io::Result<Visitor>> + use<P>
    where
        P: Stream<Item = io::Result<TcpStream>>,
    {
        let lobby = self.clone();
        patiently(port).map(move |accepted| {
            let socket = accepted?;
            let address = socket.peer_addr()?.ip().to_canonical();
            Ok(lobby.enter(socket, address))
        })
    }

    fn enter(&self, socket: TcpStream, address: IpAddr) -> Visitor {
        let is_local = address.is_loopback()
            || socket.local_addr().is_ok_and(|own| own.ip().to_canonical() == address);
        let mut guests = self.guests();
        let number = guests.next;
        guests.next += 1;
        guests.all.insert(number, Guest { socket: socket.as_raw_fd(), address, calls: 0 });
        guests.estrange(number);
        Visitor { socket, ticket: Ticket { lobby: self.clone(), number, address, is_local } }
    }

    pub async fn expel_idlers(&self) -> Infallible {
        loop {
            let due = self.guests().expel_idlers(Instant::now());
            sleep_until(due).await;
        }
    }
}

/// Names the connection that a call came on.
#[derive(Clone)]
pub struct Ticket {
    lobby: Lobby,
    number: Number,
    pub address: IpAddr,
    /// It comes from this very machine.
    pub is_local: bool,
}

impl Ticket {
    /// No two of a lobby's connections share one.
    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn is_open(&self) -> bool {
        self.lobby.guests().all.contains_key(&self.number)
    }

    /// Closes the connection, with every call on it.
    pub fn hang_up(&self) {
        self.lobby.guests().expel(self.number);
    }

    /// Frees the connection from the lobby's bounds, until the pass is dropped.
    pub fn admit(&self) -> Pass {
        let mut guests = self.lobby.guests();
        guests.strike_off(self.number);
        if let Some(guest) = guests.all.get_mut(&self.number) {
            guest.calls += 1;
        }
        Pass(self.clone())
    }
}

pub struct Pass(Ticket);

impl Drop for Pass {
    fn drop(&mut self) {
        let mut guests = self.0.lobby.guests();
        let Some(guest) = guests.all.get_mut(&self.0.number) else { return };
        guest.calls -= 1;
        if guest.calls == 0 {
            guests.estrange(self.0.number);
        }
    }
}

/// A connection that the lobby keeps an eye on.
pub struct Visitor {
    socket: TcpStream,
    ticket: Ticket,
}

impl Drop for Visitor {
    fn drop(&mut self) {
        let mut guests = self.ticket.lobby.guests();
        guests.strike_off(self.ticket.number);
        guests.all.remove(&self.ticket.number);
    }
}

impl Connected for Visitor {
    type ConnectInfo = Ticket;

    fn connect_info(&self) -> Ticket {
        self.ticket.clone()
    }
}

impl AsyncRead for Visitor {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        let Ticket { lobby, number, .. } = &self.ticket;
        if lobby.guests().charge(*number, buffer.filled().len() - before) {
            return Poll::Ready(Ok(()));
        }
        buffer.set_filled(before);
        Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()))
    }
}

impl AsyncWrite for Visitor {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, data)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
