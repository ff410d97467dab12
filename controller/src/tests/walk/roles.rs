//! The callers of the walk, in the order of the table's columns.

use nix::libc;
use nix::unistd::{Uid, geteuid, setfsuid};
use skerry_proto::dial::{RunDir, connect_unix};
use skerry_proto::{Token, v1};
use tonic::transport::Channel;

use crate::tests::agent::Credentials;
use crate::tests::guards::{ALICE, BOB, ROOT};
use crate::tests::harness::Cluster;
use crate::tests::joining::removal;

pub const COLUMNS: usize = 16;
pub const OWNER: &str = ALICE;
pub const OPERATOR: &str = "54323:54323";
pub const ADMINISTRATOR: &str = "54324:54324";

pub struct Caller {
    pub role: &'static str,
    pub channel: Channel,
    /// As `uid:gid`.
    pub vouches_for: Option<&'static str>,
}

pub fn uid_of(user: &str) -> &str {
    user.split(':').next().unwrap()
}

/// Only root can take on the last two roles.
pub async fn all(cluster: &Cluster, token: &Token, expired: Credentials) -> Vec<Caller> {
    let admin_host = Credentials::enrol(cluster, "head").await;
    let mut foreign = Credentials::enrol(&Cluster::start().await, "head").await;
    let certificate = foreign.enrolment.certificate;
    foreign.enrolment = v1::EnrolResponse { certificate, ..admin_host.enrolment.clone() };
    let (removed, replaced) = (cluster.plain_node("gone").await, cluster.plain_node("n2").await);
    cluster.enrolment().remove_members(removal("gone,n2")).await.unwrap();
    let (node, admin_host) = (cluster.plain_node("n2").await.channel(), admin_host.channel());
    let mut callers = vec![
        ("no certificate", cluster.as_stranger(token), Some(OWNER)),
        ("another authority's node", foreign.channel(), Some(ROOT)),
        ("a removed node", removed.channel(), Some(OWNER)),
        ("an expired node", expired.channel(), None),
        ("a node's former key", replaced.channel(), None),
        ("a node", node.clone(), None),
        ("root on a node", node.clone(), Some(ROOT)),
        ("a user on a node", node.clone(), Some(BOB)),
        ("the owner on a node", node.clone(), Some(OWNER)),
        ("an administrator on a node", node, Some(ADMINISTRATOR)),
        ("an operator on an admin host", admin_host.clone(), Some(OPERATOR)),
        ("an administrator on an admin host", admin_host.clone(), Some(ADMINISTRATOR)),
        ("root on an admin host", admin_host, Some(ROOT)),
        ("the controller's user", cluster.socket.clone(), None),
    ];
    if geteuid().is_root() {
        callers.push(("a user at the socket", socket_as(cluster, BOB).await, Some(ROOT)));
        callers.push((
            "an administrator at the socket",
            socket_as(cluster, ADMINISTRATOR).await,
            None,
        ));
    }
    let caller = |(role, channel, vouches_for)| Caller { role, channel, vouches_for };
    callers.into_iter().map(caller).collect()
}

/// Connects from a thread that has become the user, which is whom the kernel then names.
async fn socket_as(cluster: &Cluster, user: &str) -> Channel {
    let socket = RunDir(cluster.folder.path().join("run")).controller_socket();
    let uid: libc::uid_t = uid_of(user).parse().unwrap();
    let (runtime, (sender, channel)) =
        (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
    std::thread::spawn(move || {
        let unchanged = libc::uid_t::MAX;
        // SAFETY: it takes only numbers. Unlike libc's function, it changes this thread alone.
        assert_eq!(unsafe { libc::syscall(libc::SYS_setresuid, unchanged, uid, unchanged) }, 0);
        // The scratch folder may be closed to other users.
        setfsuid(Uid::from_raw(0));
        sender.send(runtime.block_on(connect_unix(&socket)).unwrap()).ok();
    });
    channel.await.unwrap()
}
