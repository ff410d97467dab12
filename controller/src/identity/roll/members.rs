//! Who may take a name, whose certificate counts, and for how long.

use std::net::IpAddr;
use std::sync::Arc;

use skerry_model::{Hostlist, Refusal, RefusalCode, Timestamp};
use skerry_proto::v1::{self, Member, MemberState, TokenState};
use skerry_proto::{Fingerprint, Wire, status_of};
use tonic::Status;

use super::{Entry, Roll, Token, has_come};
use crate::identity::{NodeIdentity, Role};
use crate::view::Site;

/// So many times in a certificate's lifetime is it renewed. A node that is switched off thus has
/// nearly the whole of one left.
const RENEWALS: u32 = 8;

/// Whoever has shown a certificate of this authority's, and that they have its key.
#[derive(Clone, Debug)]
pub struct Holder {
    pub certified: NodeIdentity,
    pub key: Fingerprint,
    /// It calls from the controller's own machine.
    pub is_local: bool,
}

/// Why a certificate does not count.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShutOut {
    #[error("the controller has no member {0}: join with a token from `skerry token create`")]
    Unknown(String),
    #[error("{0} was removed from the cluster: join with a new token from `skerry token create`")]
    Removed(String),
    #[error("{0} has been enrolled again under another key, so this certificate no longer counts")]
    Replaced(String),
    #[error("the certificate of {0} has expired: join with a token from `skerry token create`")]
    Expired(String),
    #[error("slurm.conf has no node {0}")]
    Unlisted(String),
    #[error("the leader's slurm.conf had no SlurmctldHost={0} when it started")]
    NoStandby(String),
}

impl From<ShutOut> for Refusal {
    fn from(why: ShutOut) -> Self {
        match why {
            ShutOut::Unlisted(_) => RefusalCode::InvalidNodeName.because(why),
            _ => RefusalCode::AccessDenied.because(why),
        }
    }
}

impl From<ShutOut> for Status {
    fn from(why: ShutOut) -> Self {
        match why {
            // Joining again would not help.
            ShutOut::Unlisted(_) => status_of(&why.into()),
            _ => Self::unauthenticated(why.to_string()),
        }
    }
}

/// A machine that shows a token.
#[derive(Clone)]
pub struct Joiner {
    pub token_id: String,
    pub secret_hash: Fingerprint,
    pub name: String,
    pub key: Fingerprint,
    pub is_login: bool,
    pub address: IpAddr,
    /// Those of the name. They are needed only where [`Roll::asks_for_address`] says so.
    pub own_addresses: Vec<IpAddr>,
}

/// A machine's wish to be a member. Granting one twice changes nothing more.
#[derive(Clone)]
pub enum Application {
    /// Through the controller's socket.
    Local {
        name: String,
        key: Fingerprint,
    },
    Join(Joiner),
    Renew(Holder),
}

fn denied<T>(cause: String) -> Result<T, Refusal> {
    Err(RefusalCode::AccessDenied.because(cause))
}

fn is_local(member: &Member) -> bool {
    member.token_id.is_empty()
}

fn is_unlisted(name: &str, site: &Site) -> bool {
    !site.settings.nodes.is_empty() && site.node(name).is_none()
}

/// A state in which the member is shut out, or else `Away`.
fn state(member: &Member, site: &Site, now: Timestamp) -> MemberState {
    match member.removed {
        Some(_) => MemberState::Removed,
        None if has_come(member.expires, now) => MemberState::Expired,
        None if !member.is_login && !is_local(member) && is_unlisted(&member.name, site) => {
            MemberState::Unlisted
        }
        None => MemberState::Away,
    }
}

pub fn term(member: Option<&Member>, site: &Site, now: Timestamp) -> v1::Term {
    let left = member.and_then(|member| member.expires).map(|end| Timestamp(end).since(now));
    let period = site.settings.controller.certificate_lifetime / RENEWALS;
    let renew_after = left.map(|left| period.min(left / 2));
    v1::Term { expires_in: left.to_wire(), renew_after: renew_after.to_wire() }
}

impl Roll {
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.get(name).map(Arc::as_ref)
    }

    /// Each with its state. Those that are not shut out are given as `Away`.
    pub fn members(
        &self,
        site: &Site,
        now: Timestamp,
    ) -> impl Iterator<Item = (&Member, MemberState)> {
        self.members.values().map(move |member| (&**member, state(member, site, now)))
    }

    /// The holder's role. It is the member's, since an older certificate may claim more.
    pub fn standing(&self, holder: &Holder, site: &Site, now: Timestamp) -> Result<Role, ShutOut> {
        let NodeIdentity { name, role } = &holder.certified;
        let why = match self.member(name).map(|member| (member, state(member, site, now))) {
            _ if *role == Role::Controller && site.has_standby(name) => return Ok(*role),
            _ if *role == Role::Controller => ShutOut::NoStandby,
            // Before there were members, certificates were issued only on this machine, and so.
            None if holder.is_local && *role == Role::AdminHost => return Ok(*role),
            None => ShutOut::Unknown,
            Some((_, MemberState::Removed)) => ShutOut::Removed,
            Some((member, _)) if member.key != holder.key.0 => ShutOut::Replaced,
            Some((_, MemberState::Expired)) => ShutOut::Expired,
            Some((_, MemberState::Unlisted)) => ShutOut::Unlisted,
            Some((member, _)) => return Ok(Role::of(member)),
        };
        Err(why(name.clone()))
    }

    /// How `srun` is to know the node.
    pub fn pinned(&self, node: v1::NodeAddress, site: &Site, now: Timestamp) -> v1::NodeAddress {
        let Some(member) = self.member(&node.node) else { return node };
        let is_shut_out = state(member, site, now) != MemberState::Away;
        v1::NodeAddress { key: member.key.clone(), is_shut_out, ..node }
    }

    /// True only for a good token, so that no stranger can make the controller look a name up.
    pub fn asks_for_address(&self, joiner: &Joiner) -> bool {
        let token = self.token_for_joining(&joiner.token_id, joiner.secret_hash);
        token.is_some_and(|token| token.is_reusable() && token.covers(&joiner.name))
    }

    /// Gives no entries if the application has been granted already.
    pub fn consider(
        &self,
        application: &Application,
        site: &Site,
        now: Timestamp,
    ) -> Result<Vec<Entry>, Refusal> {
        match application {
            Application::Local { name, key } => self.enrol_locally(name, *key, now),
            Application::Join(joiner) => self.join(joiner, site, now),
            Application::Renew(holder) => self.renew(holder, site, now),
        }
    }

    fn enrol_locally(
        &self,
        name: &str,
        key: Fingerprint,
        now: Timestamp,
    ) -> Result<Vec<Entry>, Refusal> {
        match self.member(name).map(|held| (held, held.key == key.0, held.removed.is_some())) {
            Some((_, true, true)) => denied(format!(
                "{name} was removed from the cluster: to enrol it anew, delete the folder \
                 `credentials` in its SlurmdSpoolDir and restart its agent"
            )),
            Some((held, true, false)) if is_local(held) => Ok(Vec::new()),
            Some((held, false, false)) if !is_local(held) => denied(taken(held)),
            _ => Ok(vec![Entry::Member(Member {
                name: name.into(),
                key: key.0.into(),
                is_admin: true,
                enrolled: now.0,
                ..Member::default()
            })]),
        }
    }

    fn join(&self, joiner: &Joiner, site: &Site, now: Timestamp) -> Result<Vec<Entry>, Refusal> {
        let Some(token) = self.token_for_joining(&joiner.token_id, joiner.secret_hash) else {
            return denied("the controller knows no such token".into());
        };
        let (id, held) = (&token.facts.id, self.member(&joiner.name));
        let is_repeat = held.is_some_and(|held| {
            (&held.token_id, &held.key[..], held.is_login)
                == (id, &joiner.key.0[..], joiner.is_login)
                && state(held, site, now) == MemberState::Away
        });
        match token.state(now) {
            TokenState::Revoked => return denied(format!("token {id} has been revoked")),
            _ if is_repeat => return Ok(Vec::new()),
            TokenState::Used => return denied(format!("token {id} has been used up")),
            TokenState::Expired => return denied(format!("token {id} has expired")),
            TokenState::Valid | TokenState::Unspecified => {}
        }
        check_name(joiner, token, site)?;
        held.map_or(Ok(()), |held| check_takeover(held, joiner, token))?;
        let member = Member {
            name: joiner.name.clone(),
            key: joiner.key.0.into(),
            is_admin: token.is_admin(),
            is_login: joiner.is_login,
            token_id: id.clone(),
            address: joiner.address.to_string(),
            enrolled: now.0,
            expires: Some(now.plus(site.settings.controller.certificate_lifetime).0),
            removed: None,
        };
        let mut token = token.clone();
        // A name that comes back to the same token takes no other name's turn.
        let is_new = token.is_reusable() || held.is_none_or(|held| held.token_id != *id);
        token.facts.uses += u64::from(is_new);
        Ok(vec![Entry::Token(token), Entry::Member(member)])
    }

    /// Passes over a small gain, so that agents which all return to a restarted controller, or one
    /// that asks without end, cost no writes.
    fn renew(&self, holder: &Holder, site: &Site, now: Timestamp) -> Result<Vec<Entry>, Refusal> {
        self.standing(holder, site, now)?;
        let lifetime = site.settings.controller.certificate_lifetime;
        let end = now.plus(lifetime);
        let good_enough = end.minus(lifetime / RENEWALS / 2).0..=end.0;
        let member = self.member(&holder.certified.name);
        let due = member.filter(|it| it.expires.is_some_and(|old| !good_enough.contains(&old)));
        Ok(Vec::from_iter(
            due.map(|it| Entry::Member(Member { expires: Some(end.0), ..it.clone() })),
        ))
    }

    /// Passes over the names that no member has.
    pub fn remove(&self, names: &Hostlist, now: Timestamp) -> Vec<Entry> {
        let removed = Some(self.stamp(now));
        let members = names.names().iter().filter_map(|name| self.member(name));
        members.map(|member| Entry::Member(Member { removed, ..member.clone() })).collect()
    }
}

fn check_name(joiner: &Joiner, token: &Token, site: &Site) -> Result<(), Refusal> {
    let (Joiner { name, address, own_addresses, .. }, id) = (joiner, &token.facts.id);
    if !token.covers(name) {
        return denied(format!("token {id} is not for the name {name}"));
    }
    if site.is_controller(name) {
        return denied(format!("{name} is a controller's name, and its agent needs no token"));
    }
    if joiner.is_login && site.node(name).is_some() {
        return Err(RefusalCode::InvalidNodeName
            .because(format!("slurm.conf lists {name} as a node that runs jobs: omit --login")));
    }
    if !joiner.is_login && is_unlisted(name, site) {
        return Err(RefusalCode::InvalidNodeName.because(format!(
            "slurm.conf has no node {name}: add it, name another with --node, or give --login"
        )));
    }
    if token.is_reusable() && !own_addresses.contains(address) {
        let own = Vec::from_iter(own_addresses.iter().map(IpAddr::to_string)).join(", ");
        return denied(format!(
            "a reusable token enrols {name} only from its own address ({own}), not from {address}"
        ));
    }
    Ok(())
}

fn check_takeover(held: &Member, joiner: &Joiner, token: &Token) -> Result<(), Refusal> {
    match held.removed {
        Some(removed) if removed > token.facts.created => denied(format!(
            "{} was removed after token {} was made, and needs a new one",
            held.name, token.facts.id
        )),
        Some(_) => Ok(()),
        None if held.key == joiner.key.0 || token.is_reusable() && !held.is_admin => Ok(()),
        None => denied(taken(held)),
    }
}

fn taken(held: &Member) -> String {
    let (name, place) =
        (&held.name, if is_local(held) { "the controller's" } else { &held.address });
    format!(
        "another machine ({place}) is enrolled as {name}: if this one replaces it, run \
         `skerry member remove {name}` and then make a token"
    )
}
