//! Showing the cluster's parts and its settings.

use std::collections::HashMap;

use skerry_model::{ClusterView, Hostlist, LicenseView, Text};

use super::{json, node, partition, reservation, say_absent, say_not_found};
use crate::client::Needs;
use crate::slurm::display::time::{self, timestamp};
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::scontrol::session::Session;

pub fn load(session: &mut Session, function: &str, needs: Needs) -> Outcome<ClusterView> {
    session.client.cluster_for(needs).map_err(|error| session.failed(function, &error))
}

pub fn nodes(session: &mut Session, typed: Option<&str>) -> Outcome<()> {
    let unreadable = |typed, problem| {
        Failure::bare(format!("unable to parse node list {typed}")).because(problem)
    };
    let wanted = typed.map(|it| it.parse::<Hostlist>().map_err(|problem| unreadable(it, problem)));
    let wanted = wanted.transpose()?;
    let cluster = load(session, "slurm_load_node", Needs::Nodes)?;
    let by_name: HashMap<_, _> = cluster.nodes.iter().map(|it| (&it.record.name, it)).collect();
    let names: Vec<&String> = match &wanted {
        Some(wanted) => wanted.names().iter().collect(),
        None => cluster.nodes.iter().map(|node| &node.record.name).collect(),
    };
    if session.switches.dialect.is_some() {
        let found = names.iter().filter_map(|name| by_name.get(name).copied());
        return json::nodes(session, &cluster, found);
    }
    if cluster.nodes.is_empty() && wanted.is_none() {
        return say_absent(session, "No nodes in the system");
    }
    for name in names {
        match by_name.get(name) {
            Some(found) => write!(session.out, "{}", node::record(found, session.switches))?,
            None => say_not_found(session, "Node", name)?,
        }
    }
    Ok(())
}

pub fn partitions(session: &mut Session, name: Option<&str>) -> Outcome<()> {
    let cluster = load(session, "slurm_load_partitions", Needs::Partitions)?;
    let sees_hidden = session.switches.all || nix::unistd::getuid().is_root();
    let visible = cluster.partitions.iter().filter(|partition| sees_hidden || !partition.hidden);
    let found = Vec::from_iter(visible.filter(|it| name.is_none_or(|name| name == it.name)));
    if session.switches.dialect.is_some() {
        return json::partitions(session, &cluster, &found);
    }
    for found in &found {
        let record = partition::record(found, &cluster, session.switches);
        write!(session.out, "{record}")?;
    }
    match name {
        _ if !found.is_empty() => Ok(()),
        Some(name) => {
            say_not_found(session, "Partition", name)?;
            session.out.flush()?;
            crate::slurm::partitions::remark(name, &cluster.partitions).print("scontrol");
            Ok(())
        }
        None => say_absent(session, "No partitions in the system"),
    }
}

pub fn licenses(session: &mut Session, wanted: Option<&str>) -> Outcome<()> {
    let cluster = load(session, "slurm_load_licenses", Needs::Neither)?;
    let found = cluster.licenses.iter().filter(|it| wanted.is_none_or(|name| name == it.name));
    if session.switches.dialect.is_some() {
        return json::licenses(session, &cluster, found);
    }
    if cluster.licenses.is_empty() {
        return say_absent(session, "No licenses configured in Slurm.");
    }
    let gap = if session.switches.one_line { " " } else { "\n    " };
    for LicenseView { name, total, used } in found {
        let counts = format!("Total={total} Used={used} Free={}", total.saturating_sub(*used));
        writeln!(session.out, "LicenseName={name}{gap}{counts} Reserved=0 Remote=no")?;
    }
    Ok(())
}

pub fn reservations(session: &mut Session, name: Option<&str>) -> Outcome<()> {
    let cluster = load(session, "slurm_load_reservations", Needs::Neither)?;
    let all = cluster.reservations.iter();
    let found = Vec::from_iter(all.filter(|it| name.is_none_or(|name| name == it.name)));
    if session.switches.dialect.is_some() {
        return json::reservations(session, &cluster, &found);
    }
    for found in &found {
        let record = reservation::record(found, &cluster, time::now(), session.switches.one_line);
        write!(session.out, "{record}")?;
    }
    match name {
        _ if !found.is_empty() => Ok(()),
        Some(name) => say_not_found(session, "Reservation", name),
        None => say_absent(session, "No reservations in the system"),
    }
}

/// Like Slurm, prints every setting even if one is named.
pub fn config(session: &mut Session, _: Option<&str>) -> Outcome<()> {
    let answer = session.client.settings();
    let answer = answer.map_err(|error| session.failed("slurm_load_ctl_conf", &error))?;
    writeln!(session.out, "Configuration data as of {}", timestamp(time::now()))?;
    for setting in answer.settings {
        writeln!(session.out, "{:<23} = {}", setting.key, Text::from(setting.value))?;
    }
    writeln!(session.out)?;
    crate::slurm::scontrol::controllers::ping_in_words(session)
}
