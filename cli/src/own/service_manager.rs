//! What a daemon tells systemd: that it is ready, that it still works, and that it stops.
//!
//! The sd-notify crate reads the environment for each message, and ours is cleared for the children.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

/// These are meant for the daemon alone. A child that saw them could speak in its name.
pub const VARIABLES: [&str; 8] = [
    "NOTIFY_SOCKET",
    "WATCHDOG_USEC",
    "WATCHDOG_PID",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "SYSTEMD_EXEC_PID",
    "MEMORY_PRESSURE_WATCH",
    "MEMORY_PRESSURE_WRITE",
];
/// So that a late or lost message does no harm.
const FEEDS_PER_PERIOD: u32 = 4;

/// Does nothing if there is none.
pub struct ServiceManager {
    address: Option<SocketAddr>,
    watchdog: Option<Duration>,
}

impl ServiceManager {
    /// Takes its variables out of the environment.
    ///
    /// # Safety
    /// The process must not have started a thread.
    pub unsafe fn take_from_environment() -> Self {
        let number = |name| std::env::var(name).ok()?.parse::<u64>().ok();
        let is_watched =
            number("WATCHDOG_PID").is_none_or(|pid| pid == u64::from(std::process::id()));
        let period = number("WATCHDOG_USEC").filter(|&micros| is_watched && micros > 0);
        let address = std::env::var_os("NOTIFY_SOCKET").and_then(|name| address_of(&name).ok());
        for name in VARIABLES {
            // SAFETY: no other thread can be reading the environment.
            unsafe { std::env::remove_var(name) };
        }
        Self { address, watchdog: period.map(Duration::from_micros) }
    }

    pub fn is_present(&self) -> bool {
        self.address.is_some()
    }

    pub fn ready(&self) {
        self.tell("READY=1");
    }

    pub fn stopping(&self) {
        self.tell("STOPPING=1");
    }

    /// Feeds it for as long as this future is polled and `is_working` says so.
    pub async fn feed_watchdog(&self, is_working: impl Fn() -> bool) -> Infallible {
        let Some(period) = self.watchdog else { return std::future::pending().await };
        let mut was_working = true;
        loop {
            let works = is_working();
            if works {
                self.tell("WATCHDOG=1");
            } else if was_working {
                tracing::warn!("no progress: systemd restarts this daemon if it lasts {period:?}");
            }
            was_working = works;
            tokio::time::sleep(period / FEEDS_PER_PERIOD).await;
        }
    }

    fn tell(&self, state: &str) {
        let Some(address) = &self.address else { return };
        let sent = UnixDatagram::unbound().and_then(|socket| {
            // A manager that has stopped reading must not stop the daemon.
            socket.set_write_timeout(Some(Duration::from_secs(1)))?;
            socket.send_to_addr(state.as_bytes(), address)
        });
        if let Err(error) = sent {
            tracing::warn!("cannot tell systemd {state}: {error}");
        }
    }
}

fn address_of(name: &OsStr) -> io::Result<SocketAddr> {
    match name.as_bytes() {
        [] => Err(io::ErrorKind::InvalidInput.into()),
        [b'@', abstract_name @ ..] => SocketAddr::from_abstract_name(abstract_name),
        _ => SocketAddr::from_pathname(name),
    }
}
