//! What a controller that does not lead should do next. It decides, and does no I/O.

use super::board::Sight;
use crate::records::position::{Footing, Lineage};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    /// Its state is at the log's end, and another leads or is about to.
    StandBy,
    Campaign,
    /// Reads the log from its own position.
    Follow,
    /// Copies the leader's whole state.
    CatchUp,
    Found,
    /// There is no log, and these controllers have to start, or to begin it.
    AwaitFounder(Vec<String>),
    /// Its state holds what the log does not, and must not be overwritten.
    Refuse,
}

/// `hosts` are all the controllers, in the order of the configuration.
pub fn next_move(sight: &Sight, own: &Footing, name: &str, hosts: &[String]) -> Move {
    let Some(head) = &sight.head else { return founding(sight, own, name, hosts) };
    let is_its_turn = sight.successor.as_ref().is_none_or(|successor| successor == name);
    match own.lineage {
        _ if own.position == *head && sight.leader.is_none() && is_its_turn => Move::Campaign,
        _ if own.position == *head => Move::StandBy,
        Lineage::Empty => Move::CatchUp,
        _ if own.position.origin != head.origin || own.position.offset >= head.offset => {
            Move::Refuse
        }
        Lineage::Alone | Lineage::Logged => Move::Follow,
    }
}

/// The log must begin from the latest state that there is.
fn founding(sight: &Sight, own: &Footing, name: &str, hosts: &[String]) -> Move {
    let offer = |host: &String| sight.members.get(host).map(|(presence, _)| presence.offers);
    // Of equals, the first.
    let best = hosts.iter().rev().max_by_key(|host| offer(host).flatten());
    let absent =
        Vec::from_iter(hosts.iter().filter(|host| *host != name && offer(host).is_none()).cloned());
    let awaited = match own.lineage {
        Lineage::Alone => Vec::new(),
        // The log may have been lost, and any of the others may have the state that it led to.
        _ if !absent.is_empty() => absent,
        _ => Vec::from_iter(best.filter(|best| *best != name).cloned()),
    };
    match () {
        // Its own offer is not on the board yet.
        () if offer(&name.into()) != Some(own.offer()) => Move::AwaitFounder(Vec::new()),
        () if awaited.is_empty() => Move::Found,
        () => Move::AwaitFounder(awaited),
    }
}

#[cfg(test)]
mod tests {
    use skerry_proto::store::v1::{LogPosition, Presence};

    use super::Lineage::{Alone, Empty, Logged};
    use super::*;

    fn at(offset: u64) -> LogPosition {
        LogPosition { offset, digest: vec![1], origin: vec![1] }
    }

    fn move_of(name: &str, lineage: Lineage, position: LogPosition, sight: &Sight) -> Move {
        next_move(sight, &Footing { lineage, position }, name, &["a", "b", "c"].map(String::from))
    }

    #[test]
    fn only_a_state_at_the_end_of_the_log_may_lead() {
        let mut sight = Sight { head: Some(at(10)), ..Sight::default() };
        for (lineage, position, expected) in [
            (Logged, at(10), Move::Campaign),
            (Alone, at(10), Move::Campaign),
            (Logged, at(9), Move::Follow),
            (Empty, at(0), Move::CatchUp),
            (Logged, at(11), Move::Refuse),
            (Logged, LogPosition { digest: vec![2], ..at(10) }, Move::Refuse),
            (Logged, LogPosition { origin: vec![2], ..at(3) }, Move::Refuse),
        ] {
            assert_eq!(move_of("a", lineage, position, &sight), expected);
        }
        sight.successor = Some("b".into());
        let moves = ["a", "b"].map(|name| move_of(name, Logged, at(10), &sight));
        assert_eq!(moves, [Move::StandBy, Move::Campaign]);
    }

    #[test]
    fn the_log_is_founded_from_the_latest_state() {
        let awaits =
            |names: &[&str]| Move::AwaitFounder(names.iter().map(|&it| it.into()).collect());
        let all = [("a", Some(5)), ("b", Some(9)), ("c", Some(9))];
        for (name, lineage, present, expected) in [
            ("a", Empty, &[("a", None), ("b", None), ("c", None)][..], Move::Found),
            ("a", Empty, &[("a", None), ("b", None)], awaits(&["c"])),
            ("a", Empty, &[("a", None), ("b", None), ("c", Some(0))], awaits(&["c"])),
            ("c", Alone, &[("c", Some(u64::MAX))], Move::Found),
            ("a", Logged, &all[..1], awaits(&["b", "c"])),
            ("a", Logged, &all, awaits(&["b"])),
            ("b", Logged, &all, Move::Found),
            ("c", Logged, &all, awaits(&["b"])),
        ] {
            let member = |&(name, offers): &(&str, _)| {
                (name.into(), (Presence { offers, ..Presence::default() }, Default::default()))
            };
            let sight = Sight { members: present.iter().map(member).collect(), ..Sight::default() };
            let own = present.iter().find(|it| it.0 == name).and_then(|it| it.1).unwrap_or(0);
            assert_eq!(move_of(name, lineage, at(own), &sight), expected, "{name} {present:?}");
        }
    }
}
