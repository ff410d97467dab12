//! A limit on each user's connections to a daemon's socket, so that nobody can take all of its
//! file descriptors.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};
use skerry_model::Uid;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{UnixListener, UnixStream};
use tokio_stream::wrappers::UnixListenerStream;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::{Connected, UdsConnectInfo};

use crate::authority::AuthorityMender;
use crate::{OpenCalls, Place};

/// Each also costs memory, so a generous limit on descriptors is not followed all the way.
const MAX_CONNECTIONS_PER_USER: u64 = 16_384;
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// A connection that counts against its user.
pub struct Guest {
    stream: UnixStream,
    authority: AuthorityMender,
    _place: Place,
}

/// One user may have half of this process's descriptors. Further connections are closed at once,
/// and commands dial again.
pub fn guests(socket: UnixListener) -> impl Stream<Item = io::Result<Guest>> {
    let (descriptors, _) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 0));
    at_most((descriptors / 2).min(MAX_CONNECTIONS_PER_USER) as u32, socket)
}

fn at_most(most: u32, socket: UnixListener) -> impl Stream<Item = io::Result<Guest>> {
    let (places, mut logged) = (OpenCalls::at_most(most), None::<Instant>);
    UnixListenerStream::new(socket).filter_map(move |accepted| {
        let stream = match accepted {
            Ok(stream) => stream,
            Err(error) => return Some(Err(error)),
        };
        let user = stream.peer_cred().ok()?.uid();
        let place = places.admit(Uid(user)).ok();
        if place.is_none() && logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            logged = Some(Instant::now());
            tracing::warn!("user {user} has the limit of {most} connections, and gets no more");
        }
        Some(Ok(Guest { stream, authority: AuthorityMender::default(), _place: place? }))
    })
}

impl Connected for Guest {
    type ConnectInfo = UdsConnectInfo;

    fn connect_info(&self) -> UdsConnectInfo {
        self.stream.connect_info()
    }
}

impl AsyncRead for Guest {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let earlier = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.authority.mend(&mut buffer.filled_mut()[earlier..]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Guest {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_connection_past_the_limit_is_closed_until_another_ends() {
        let path = format!("\0skerry-guests-{}", std::process::id());
        let mut guests = std::pin::pin!(at_most(1, UnixListener::bind(&path).unwrap()));
        let _first = UnixStream::connect(&path).await.unwrap();
        let admitted = guests.next().await;
        let mut second = UnixStream::connect(&path).await.unwrap();
        tokio::select! {
            _ = guests.next() => panic!("it was admitted"),
            read = second.read_u8() => assert!(read.is_err()),
        }
        drop(admitted);
        let _third = UnixStream::connect(&path).await.unwrap();
        assert!(guests.next().await.unwrap().is_ok());
    }
}
