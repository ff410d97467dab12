//! The dashboard's tokens and keys, as an administrator meets them.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::{Cluster, SKERRY};

#[test]
fn a_link_logs_in_and_its_secret_reaches_no_log() {
    let cluster = Cluster::with("SlurmctldDebug=debug5\n dashboardaddress = 127.0.0.1:0\r");
    let link = cluster.sh(&format!("{SKERRY} token create --dashboard --user root --link | tee t"));
    let (address, path) = link.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let (mut socket, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    write!(socket, "GET /{path} HTTP/1.0\r\n\r\n").unwrap();
    socket.read_to_string(&mut reply).unwrap();
    assert!(reply.contains(" 303 ") && reply.contains("set-cookie: skerry-"), "{reply}");

    let listed = format!("{SKERRY} token list | awk 'NR > 1 {{print $2, $3, $8}}'");
    cluster.check(&listed, "valid dashboard:root -");
    let search =
        "sed 's/.*=//' t | cut -d. -f3 > secret; grep -rlFf secret ../daemons.log ../state";
    cluster.check(search, "[exit 1]");
}

#[test]
fn what_is_not_set_up_is_named() {
    let cluster = Cluster::start();
    let said = cluster.sh(&format!("{SKERRY} token create --dashboard --link"));
    assert!(said.contains("set DashboardAddress") && said.ends_with("[exit 1]"), "{said}");
    for (line, cause) in [
        ("DashboardAddress=6820", "is not HOST:PORT"),
        ("DashboardKey=/etc/key.pem", "DashboardKey needs DashboardCertificate"),
    ] {
        cluster.write("bad.conf", line);
        let said = cluster.sh(&format!("SLURM_CONF=$PWD/bad.conf {SKERRY} config check"));
        assert!(said.contains(cause), "{said}");
    }
}
