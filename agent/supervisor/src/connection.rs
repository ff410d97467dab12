//! The socket between an agent and a supervisor. It carries whole packets and never blocks.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::socket::{self, AddressFamily, Backlog, MsgFlags, SockFlag, SockType, UnixAddr};
use nix::sys::socket::{ControlMessage, ControlMessageOwned};
use nix::unistd::geteuid;
use prost::Message;

use crate::protocol::Login;
use crate::protocol::{Attach, Command, FileOrder, Inspect, Outcome, Reply, Report, Request, Role};
use crate::stream::StepPlan;

/// Room for an outcome whose explanation quotes the longest path.
pub(crate) const MAX_PACKET_BYTES: usize = 8192;
const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);

fn new_socket() -> nix::Result<OwnedFd> {
    socket::socket(AddressFamily::Unix, SockType::SeqPacket, FLAGS, None)
}

/// Names the socket through its open folder, since an address holds only 108 bytes.
fn address_in(folder: &File) -> nix::Result<UnixAddr> {
    UnixAddr::new(format!("/proc/self/fd/{}/socket", folder.as_raw_fd()).as_str())
}

/// Open for exactly as long as its supervisor lives.
pub(crate) struct Listener(pub OwnedFd);

impl Listener {
    pub fn bind(folder: &Path) -> io::Result<Self> {
        let socket = new_socket()?;
        let folder = File::open(folder)?;
        socket::bind(socket.as_raw_fd(), &address_in(&folder)?)?;
        socket::listen(&socket, Backlog::MAXCONN)?;
        Ok(Self(socket))
    }

    /// The next waiting connection, if it is from the user who started the supervisor.
    pub fn accept(&self) -> Option<Connection> {
        let accepted = socket::accept4(self.0.as_raw_fd(), FLAGS).ok()?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let accepted = unsafe { OwnedFd::from_raw_fd(accepted) };
        let peer = socket::getsockopt(&accepted, socket::sockopt::PeerCredentials).ok()?;
        (peer.uid() == geteuid().as_raw()).then_some(Connection(accepted))
    }
}

/// A file in memory, for a message that is too large for a packet and may hold secrets.
pub(crate) fn file_of(message: &impl Message) -> io::Result<File> {
    let file = File::from(memfd_create(c"message", MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(&message.encode_to_vec(), 0)?;
    Ok(file)
}

pub(crate) fn message_in<T: Message + Default>(file: OwnedFd) -> io::Result<T> {
    let mut encoded = Vec::new();
    File::from(file).read_to_end(&mut encoded)?;
    T::decode(&*encoded).map_err(io::Error::other)
}

pub(crate) struct Packet {
    pub bytes: Vec<u8>,
    pub descriptors: Vec<OwnedFd>,
}

/// Whatever sends fails with `WouldBlock` while the other side is behind, and may be tried again.
/// The streams that it gives do not block either.
#[derive(Debug)]
pub struct Connection(OwnedFd);

impl Connection {
    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        let (one, other) =
            socket::socketpair(AddressFamily::Unix, SockType::SeqPacket, None, FLAGS)?;
        Ok((Self(one), Self(other)))
    }

    /// None if no supervisor listens in that folder.
    pub(crate) fn dial(folder: &Path) -> io::Result<Option<Self>> {
        let socket = new_socket()?;
        let folder = File::open(folder)?;
        match socket::connect(socket.as_raw_fd(), &address_in(&folder)?) {
            Ok(()) => Ok(Some(Self(socket))),
            Err(Errno::ECONNREFUSED | Errno::ENOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// For the commands that come with no descriptor.
    pub fn command(&self, command: Command) -> io::Result<()> {
        self.send(&Request { command: Some(command) }, &[])
    }

    /// Starts the step, and gives its `srun`'s stream. No step starts twice: for one that came
    /// before, this is [`Self::attach`].
    pub fn start_step(&self, plan: &StepPlan) -> io::Result<UnixStream> {
        self.open(Command::StartStep(plan.number), Some(file_of(plan)?))
    }

    /// A stream to a step. It ends at once if the step does not run here.
    pub fn attach(&self, number: u32, role: Role) -> io::Result<UnixStream> {
        self.open(Command::Attach(Attach { number, role: role.into() }), None)
    }

    /// Read it to its end, for `Inspection::from_answer`. Without a number it is about the script.
    pub fn inspect(&self, number: Option<u32>) -> io::Result<UnixStream> {
        self.open(Command::Inspect(Inspect { number }), None)
    }

    /// Write it [`FileOrder::piece`]s and [`FileOrder::END`]. Then, or once a write fails, read it
    /// until it ends or fails, for [`FileOrder::result`].
    pub fn write_file(&self, order: &FileOrder) -> io::Result<UnixStream> {
        self.open(Command::WriteFile(true), Some(file_of(order)?))
    }

    /// Read it to its end.
    pub fn login(&self, login: Login) -> io::Result<UnixStream> {
        self.open(Command::Login(login), None)
    }

    fn open(&self, command: Command, file: Option<File>) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let descriptors =
            [theirs.as_raw_fd()].into_iter().chain(file.as_ref().map(File::as_raw_fd));
        self.send(&Request { command: Some(command) }, &descriptors.collect::<Vec<_>>())?;
        Ok(ours)
    }

    /// None once the supervisor has hung up. `WouldBlock` while it has nothing to say.
    pub fn report(&self) -> io::Result<Option<Report>> {
        while let Some(packet) = self.receive()? {
            if let Ok(Reply { report: Some(report) }) = Reply::decode(&*packet.bytes) {
                return Ok(Some(report));
            }
        }
        Ok(None)
    }

    /// As [`Self::report`], but it passes over the steps.
    pub fn outcome(&self) -> io::Result<Option<Outcome>> {
        while let Some(report) = self.report()? {
            if let Report::Ended(outcome) = report {
                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }

    pub(crate) fn send(&self, message: &impl Message, descriptors: &[RawFd]) -> io::Result<()> {
        let bytes = message.encode_to_vec();
        let rights = (!descriptors.is_empty()).then_some(ControlMessage::ScmRights(descriptors));
        let (data, flags) = ([IoSlice::new(&bytes)], MsgFlags::MSG_NOSIGNAL);
        socket::sendmsg::<()>(self.as_raw_fd(), &data, rights.as_slice(), flags, None)?;
        Ok(())
    }

    /// None once the other side is gone. The only error is `WouldBlock`.
    pub(crate) fn receive(&self) -> io::Result<Option<Packet>> {
        let mut bytes = [0; MAX_PACKET_BYTES];
        let mut room = nix::cmsg_space!([RawFd; 2]);
        loop {
            let (mut data, flags) = ([IoSliceMut::new(&mut bytes)], MsgFlags::MSG_CMSG_CLOEXEC);
            match socket::recvmsg::<()>(self.as_raw_fd(), &mut data, Some(&mut room), flags) {
                // A peer that left packets unread is reported once, ahead of what it sent.
                Err(Errno::ECONNRESET) => {}
                Err(Errno::EAGAIN) => return Err(io::ErrorKind::WouldBlock.into()),
                Ok(received) if received.bytes > 0 => {
                    let descriptors =
                        received.cmsgs().into_iter().flatten().flat_map(own).collect();
                    let length = received.bytes;
                    let bytes = bytes.get(..length).unwrap_or_default().to_vec();
                    return Ok(Some(Packet { bytes, descriptors }));
                }
                Ok(_) | Err(_) => return Ok(None),
            }
        }
    }
}

fn own(message: ControlMessageOwned) -> Vec<OwnedFd> {
    let ControlMessageOwned::ScmRights(descriptors) = message else { return Vec::new() };
    // SAFETY: the kernel has just made these descriptors, and nothing else owns them.
    descriptors.into_iter().map(|new| unsafe { OwnedFd::from_raw_fd(new) }).collect()
}

impl From<OwnedFd> for Connection {
    fn from(socket: OwnedFd) -> Self {
        Self(socket)
    }
}

impl From<Connection> for OwnedFd {
    fn from(connection: Connection) -> Self {
        connection.0
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Connection {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
