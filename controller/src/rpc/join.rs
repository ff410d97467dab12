//! Admitting machines, and shutting out those that are members no more.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skerry_model::{Refusal, RefusalCode, Text};
use skerry_proto::{Fingerprint, v1};
use tonic::Status;

use super::{Services, refuse};
use crate::identity::{Applicant, Application, Holder, Joiner, Role, term};
use crate::now;
use crate::view::Site;
use crate::writer::Command;

const LOOKUP_PATIENCE: Duration = Duration::from_secs(5);
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// Unless a member is removed, a sweep is followed by a rest of so many times its length.
const SWEEP_REST: u32 = 1000;

impl Services {
    /// Whether it changed anything. What is refused, or granted already, costs the writer nothing.
    async fn apply(&self, application: Application) -> Result<bool, Status> {
        let view = self.view();
        if view.roll.consider(&application, &view.site, now()).map_err(refuse)?.is_empty() {
            return Ok(false);
        }
        drop(view);
        self.writer.ask(|reply| Command::Enrol(Box::new(application), reply)).await.map(|()| true)
    }

    /// Gives the certificate. Whoever enrols through the socket is an administrator already.
    pub(super) async fn enrol_locally(&self, request: v1::EnrolRequest) -> Result<String, Status> {
        let v1::EnrolRequest { node: name, signing_request } = request;
        let applicant = Applicant::new(&name, &signing_request).map_err(refuse)?;
        if self.apply(Application::Local { name: name.clone(), key: applicant.key() }).await? {
            tracing::info!("enrolled node {name}");
        }
        self.authority.certify(&applicant, Role::AdminHost).map_err(refuse)
    }

    pub(super) async fn admit(
        &self,
        request: v1::JoinRequest,
        address: IpAddr,
    ) -> Result<v1::JoinResponse, Status> {
        let v1::JoinRequest { token_id, secret, node, signing_request, is_login, is_host_name } =
            request;
        let (site, roll) = (self.view().site.clone(), self.view().roll.clone());
        let name = if is_host_name { node_on(&node, &site).map_err(refuse)? } else { node };
        let applicant = Applicant::new(&name, &signing_request).map_err(refuse)?;
        let mut joiner = Joiner {
            token_id,
            secret_hash: Fingerprint::of(&secret),
            name: name.clone(),
            key: applicant.key(),
            is_login,
            address,
            own_addresses: Vec::new(),
        };
        if roll.asks_for_address(&joiner) {
            joiner.own_addresses = addresses_of(&name, &site).await?;
        }
        let is_new = self.apply(Application::Join(joiner)).await?;
        let view = self.view();
        let replaced = || refuse(RefusalCode::AccessDenied.because(format!("{name} is taken")));
        let member = view.roll.member(&name).filter(|member| member.key == applicant.key().0);
        let member = member.ok_or_else(replaced)?;
        if is_new {
            tracing::info!("{name} has joined from {address}, by token {}", member.token_id);
        }
        Ok(v1::JoinResponse {
            certificate: self.authority.certify(&applicant, Role::of(member)).map_err(refuse)?,
            authority: self.authority.certificate.clone(),
            term: Some(term(Some(member), &view.site, now())),
            node: name,
        })
    }

    pub(super) async fn renew_term(&self, holder: &Holder) -> Result<v1::Term, Status> {
        self.apply(Application::Renew(holder.clone())).await?;
        let view = self.view();
        Ok(term(view.roll.member(&holder.certified.name), &view.site, now()))
    }

    /// Hangs up on whoever is shut out, and has the sessions pass on a new configuration.
    pub async fn watch_members(self) -> Infallible {
        let (mut known, mut latest) = (self.view().site.clone(), self.view().roll.latest());
        let mut next_sweep = Instant::now();
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let (view, began) = (self.view(), Instant::now());
            let is_news = !Arc::ptr_eq(&known, &view.site) || view.roll.latest() != latest;
            if is_news || next_sweep <= began {
                self.connections.sweep(&view);
                (latest, next_sweep) = (view.roll.latest(), began + began.elapsed() * SWEEP_REST);
            }
            if !Arc::ptr_eq(&known, &view.site) {
                known = view.site.clone();
                self.reconfigured.send_replace(());
            }
        }
    }
}

/// The node that slurm.conf puts on this host, or else the host's short name.
fn node_on(host: &str, site: &Site) -> Result<String, Refusal> {
    let short = host.split('.').next().unwrap_or(host);
    let is_it = |name: &str| name.eq_ignore_ascii_case(host) || name.eq_ignore_ascii_case(short);
    let nodes = || site.settings.nodes.iter();
    let mut hosted = nodes().filter(|node| is_it(&node.hostname));
    match (hosted.next(), hosted.next()) {
        (Some(node), None) => Ok(node.name.clone()),
        (Some(_), Some(_)) if site.node(short).is_none() => Err(RefusalCode::InvalidNodeName
            .because(format!(
                "slurm.conf puts several nodes on host {short}: name one with --node"
            ))),
        _ => Ok(short.into()),
    }
}

/// From `NodeAddr`, `NodeHostname` or the name itself. An agent tries again after a failure.
async fn addresses_of(name: &str, site: &Site) -> Result<Vec<IpAddr>, Status> {
    let host = site.node(name).map_or(name, |node| &node.address);
    let lookup = tokio::net::lookup_host((host.trim_matches(['[', ']']), 0));
    let found = tokio::time::timeout(LOOKUP_PATIENCE, lookup).await;
    let found = found.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
        Status::unavailable(format!(
            "a reusable token enrols {name} only from its own address, and the controller cannot \
             look up {}: {error}",
            Text::from(host)
        ))
    })?;
    Ok(found.map(|address| address.ip().to_canonical()).collect())
}

#[cfg(test)]
mod tests {
    use skerry_config::{NodeConfig, Settings};

    use super::*;

    #[test]
    fn a_host_gets_the_node_that_is_on_it() {
        let hosts = [("gpu1", "rack1"), ("gpu2", "rack2.lab"), ("a", "twin"), ("b", "twin")];
        let node =
            |(name, host): (_, &str)| NodeConfig { hostname: host.into(), ..NodeConfig::new(name) };
        let site = Site::new(Settings { nodes: hosts.map(node).into(), ..Settings::default() });
        for (host, name) in [("RACK1.lab", "gpu1"), ("rack2.lab", "gpu2"), ("login.lab", "login")] {
            assert_eq!(node_on(host, &site).unwrap(), name);
        }
        assert!(node_on("twin", &site).unwrap_err().cause.contains("--node"));
    }
}
