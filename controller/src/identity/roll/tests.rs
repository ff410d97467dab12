//! The rules of the roll, with the time given.

use std::time::Duration;

use skerry_config::{ControllerHost, NodeConfig, Settings};
use skerry_model::Uid;
use skerry_proto::{Fingerprint, Wire};

use super::members::ShutOut;
use super::*;
use crate::identity::{NodeIdentity, Role};
use crate::view::Site;

const DAY: Duration = Duration::from_secs(86_400);

/// With the nodes head, n1, n2 and n3, and certificates that last 80 days.
struct Rig {
    roll: Roll,
    site: Site,
    now: Timestamp,
}

fn scope(nodes: &str) -> v1::TokenScope {
    let purpose = v1::TokenPurpose::Join.into();
    v1::TokenScope { purpose, nodes: nodes.into(), ..Default::default() }
}

fn reusable(nodes: &str) -> v1::TokenScope {
    v1::TokenScope { is_reusable: true, ..scope(nodes) }
}

fn admin() -> v1::TokenScope {
    v1::TokenScope { is_admin: true, ..scope("") }
}

fn wish(secret: u8, scope: v1::TokenScope, life: Option<Duration>) -> Result<TokenWish, String> {
    let (secret_hash, scope, lifetime) = (vec![secret; 32], Some(scope), life.to_wire());
    let request = v1::CreateTokenRequest { request_key: Vec::new(), secret_hash, scope, lifetime };
    TokenWish::new(Uid(0), request).map_err(|refusal| refusal.cause)
}

/// Calls from the name's own address. Secrets and keys go by a number.
fn joiner(secret: u8, name: &str, key: u8) -> Joiner {
    let (secret_hash, address) = (Fingerprint([secret; 32]), [192, 0, 2, 1].into());
    Joiner {
        token_id: secret_hash.token_id(),
        secret_hash,
        name: name.into(),
        key: Fingerprint([key; 32]),
        is_login: false,
        address,
        own_addresses: vec![address],
    }
}

/// Its certificate claims the higher role.
fn holder(name: &str, key: u8) -> Holder {
    let certified = NodeIdentity { name: name.into(), role: Role::AdminHost };
    Holder { certified, key: Fingerprint([key; 32]), is_local: false }
}

fn local(name: &str, key: u8) -> Application {
    Application::Local { name: name.into(), key: Fingerprint([key; 32]) }
}

impl Rig {
    fn new() -> Self {
        let nodes = ["head", "n1", "n2", "n3"].map(NodeConfig::new).into();
        let mut settings = Settings { nodes, ..Settings::default() };
        settings.controller.hosts = vec![ControllerHost { name: "Head.lab".into(), address: None }];
        settings.controller.certificate_lifetime = 80 * DAY;
        Self { roll: Roll::default(), site: Site::new(settings), now: Timestamp(1 << 40) }
    }

    fn enter(&mut self, entries: Vec<Entry>) {
        entries.into_iter().for_each(|entry| self.roll.apply(entry));
    }

    fn token(&mut self, secret: u8, scope: v1::TokenScope) {
        let wish = wish(secret, scope, Some(DAY)).unwrap();
        self.enter(self.roll.create_token(wish, self.now).unwrap().1);
    }

    fn wait(&mut self, days: u32) {
        self.now = self.now.plus(days * DAY);
    }

    /// Whether anything is stored.
    #[track_caller]
    fn grant(&mut self, application: Application) -> bool {
        let entries = self.roll.consider(&application, &self.site, self.now).unwrap();
        let is_change = !entries.is_empty();
        self.enter(entries);
        is_change
    }

    #[track_caller]
    fn join(&mut self, secret: u8, name: &str, key: u8) -> bool {
        self.grant(Application::Join(joiner(secret, name, key)))
    }

    #[track_caller]
    fn refuses(&self, application: Application, words: &str) {
        let cause = self.roll.consider(&application, &self.site, self.now).err().unwrap().cause;
        assert!(cause.contains(words), "{cause}");
    }

    #[track_caller]
    fn turns_away(&self, joiner: Joiner, words: &str) {
        self.refuses(Application::Join(joiner), words);
    }

    fn remove(&mut self, name: &str) {
        self.enter(self.roll.remove(&name.parse().unwrap(), self.now));
    }

    fn standing(&self, holder: Holder) -> Result<Role, ShutOut> {
        self.roll.standing(&holder, &self.site, self.now)
    }
}

#[test]
fn some_tokens_are_never_made() {
    for (scope, life, words) in [
        (reusable(""), Some(DAY), "needs a list"),
        (v1::TokenScope { is_admin: true, ..reusable("n1") }, Some(DAY), "never grants"),
        (scope(""), None, "for ever"),
        (scope(""), Some(Duration::ZERO), "time to live"),
        (scope("n[1-"), Some(DAY), "n[1-"),
        (v1::TokenScope { purpose: 9, ..scope("") }, Some(DAY), "only for joining"),
    ] {
        let cause = wish(1, scope, life).err().unwrap();
        assert!(cause.contains(words), "{cause}");
    }
    assert!(wish(1, reusable("n1"), None).is_ok());
}

#[test]
fn a_token_needs_its_secret_and_ends_by_use_time_or_revocation() {
    let mut rig = Rig::new();
    (1..=3).for_each(|secret| rig.token(secret, scope("")));
    let guess = Joiner { secret_hash: Fingerprint([9; 32]), ..joiner(1, "n1", 1) };
    rig.turns_away(guess, "no such token");
    assert_eq!([rig.join(1, "n1", 1), rig.join(1, "n1", 1)], [true, false]);
    rig.turns_away(joiner(1, "n2", 2), "used up");
    rig.enter(rig.roll.revoke_token(&joiner(2, "", 0).token_id, rig.now).unwrap());
    rig.turns_away(joiner(2, "n2", 2), "revoked");
    rig.wait(1);
    rig.turns_away(joiner(3, "n2", 2), "expired");
    assert_eq!(rig.standing(holder("n1", 1)), Ok(Role::Node));
    rig.wait(30);
    rig.token(4, scope(""));
    assert_eq!(rig.roll.tokens().count(), 1);
}

#[test]
fn a_token_with_a_list_enrols_each_of_its_names_once() {
    let mut rig = Rig::new();
    rig.token(1, scope("n[1-2],n1"));
    rig.join(1, "n1", 1);
    rig.turns_away(joiner(1, "n1", 9), "another machine (192.0.2.1)");
    rig.turns_away(joiner(1, "n3", 3), "not for the name n3");
    rig.join(1, "n2", 2);
    assert_eq!(rig.roll.tokens().next().unwrap().state(rig.now), v1::TokenState::Used);
}

#[test]
fn no_machine_takes_anothers_name() {
    let mut rig = Rig::new();
    rig.token(1, admin());
    rig.token(2, scope(""));
    rig.token(3, reusable("head,n[1-3]"));
    rig.join(1, "n1", 1);
    rig.grant(local("n2", 2));
    for secret in [2, 3] {
        rig.turns_away(joiner(secret, "n1", 9), "another machine");
        rig.turns_away(joiner(secret, "n2", 9), "another machine");
        rig.turns_away(joiner(secret, "head", 9), "a controller's name");
        rig.turns_away(Joiner { is_login: true, ..joiner(secret, "n3", 9) }, "omit --login");
    }
    rig.turns_away(joiner(2, "n4", 9), "slurm.conf has no node n4");
    rig.refuses(local("n1", 9), "another machine");
    let elsewhere = Joiner { address: [192, 0, 2, 9].into(), ..joiner(3, "n3", 3) };
    rig.turns_away(elsewhere, "only from its own address");
    rig.join(3, "n3", 3);
    rig.join(3, "n3", 4);
    assert_eq!(rig.standing(holder("n3", 3)), Err(ShutOut::Replaced("n3".into())));
    assert_eq!(rig.standing(holder("n1", 1)), Ok(Role::AdminHost));
}

#[test]
fn a_removed_name_needs_a_later_token_whatever_the_clock_says() {
    let mut rig = Rig::new();
    rig.token(1, reusable("n1"));
    rig.join(1, "n1", 1);
    rig.grant(local("n2", 2));
    rig.now = rig.now.minus(DAY / 4);
    rig.remove("n[1-2]");
    assert_eq!(rig.standing(holder("n1", 1)), Err(ShutOut::Removed("n1".into())));
    [1, 9].into_iter().for_each(|key| rig.turns_away(joiner(1, "n1", key), "needs a new one"));
    rig.refuses(local("n2", 2), "was removed");
    rig.now = rig.now.minus(DAY / 4);
    rig.token(2, scope(""));
    assert!(rig.join(2, "n1", 9) && rig.grant(local("n2", 3)));
}

#[test]
fn a_member_lasts_for_as_long_as_it_renews() {
    let (mut rig, renewal) = (Rig::new(), Application::Renew(holder("n1", 1)));
    rig.token(1, scope(""));
    rig.join(1, "n1", 1);
    rig.grant(local("n2", 2));
    for _ in 0..20 {
        assert!(!rig.grant(renewal.clone()));
        let term = term(rig.roll.member("n1"), &rig.site, rig.now);
        assert_eq!(term.renew_after, Some((10 * DAY).to_wire()));
        rig.wait(10);
        assert!(rig.grant(renewal.clone()));
    }
    rig.wait(80);
    assert_eq!(rig.standing(holder("n1", 1)), Err(ShutOut::Expired("n1".into())));
    assert_eq!(rig.standing(holder("n2", 2)), Ok(Role::AdminHost));
    rig.refuses(renewal, "has expired");
    rig.token(2, scope(""));
    rig.turns_away(joiner(2, "n1", 9), "another machine");
    rig.join(2, "n1", 1);
    assert_eq!(rig.standing(holder("n1", 1)), Ok(Role::Node));
}

#[test]
fn a_certificate_without_a_member_counts_only_on_the_controllers_machine() {
    let rig = Rig::new();
    assert_eq!(rig.standing(Holder { is_local: true, ..holder("n1", 1) }), Ok(Role::AdminHost));
    assert_eq!(rig.standing(holder("n1", 1)), Err(ShutOut::Unknown("n1".into())));
}
