//! Which nodes and daemons a machine is, and where agents listen.

use std::ffi::OsString;
use std::net::ToSocketAddrs;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use skerry_model::{Hostlist, Text};
use skerry_proto::dial::RunDir;

use super::cluster::load;
use crate::client::Needs;
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::scontrol::session::Session;

pub fn aliases(session: &mut Session, host: Option<&str>) -> Outcome<()> {
    let own = nix::unistd::gethostname().unwrap_or_default();
    let own = own.to_string_lossy();
    let host = host.or(own.split('.').next()).unwrap_or_default();
    let cluster = load(session, "slurm_load_node", Needs::Nodes)?;
    let there = cluster.nodes.iter().filter(|node| node.hostname == host);
    let names = Vec::from_iter(there.map(|node| node.record.name.as_str()));
    if !names.is_empty() {
        writeln!(session.out, "{}", Text::from(names.join(" ")))?;
    }
    Ok(())
}

/// Under Slurm's names, those that listen on this machine.
pub fn daemons(session: &mut Session, _: Option<&str>) -> Outcome<()> {
    let listens = |socket: PathBuf| UnixStream::connect(socket).is_ok();
    let run_dirs = RunDir::for_commands();
    let daemons = [
        run_dirs.iter().map(RunDir::controller_socket).any(listens).then_some("slurmctld"),
        run_dirs.iter().flat_map(RunDir::login_sockets).any(listens).then_some("slurmd"),
    ];
    Ok(writeln!(session.out, "{}", Vec::from_iter(daemons.into_iter().flatten()).join(" "))?)
}

/// As in Slurm, a name that is no node's is passed over.
pub fn addresses(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let typed = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    let unreadable = |problem| Failure::bare(format!("Invalid hostlist: {typed}")).because(problem);
    let wanted: Hostlist = typed.parse().map_err(unreadable)?;
    let cluster = load(session, "slurm_load_node", Needs::Nodes)?;
    for node in cluster.nodes.iter().filter(|node| wanted.names().contains(&node.record.name)) {
        let found = (node.address.as_str(), node.port)
            .to_socket_addrs()
            .ok()
            .and_then(|mut all| all.next());
        let address =
            found.map_or_else(|| format!("{}:{}", node.address, node.port), |it| it.to_string());
        writeln!(session.out, "{}", Text::from(format!("{}: {address}", node.record.name)))?;
    }
    Ok(())
}
