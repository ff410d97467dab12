//! Leading: what goes on beside the serving controller, for as long as its term lasts.

use std::convert::Infallible;
use std::time::Duration;

use skerry_proto::store::v1::Presence;
use skerry_proto::v1::{ControllerState, ControllerStatus};

use super::board::Sight;
use super::standby::Mandate;
use super::{Candidate, LEADING_ROOM};

const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// So much of the log stays, for a standby that is away a while.
const KEPT_BYTES: u64 = 32 << 20;
/// For a standby that copies the state. It is well under etcd's quota of 2 GiB.
const MOST_KEPT_BYTES: u64 = 512 << 20;
const TRIMMED_AT_ONCE: u64 = 1 << 20;

/// Keeps the roster current and the log short.
pub async fn keep_house(own: &Candidate, Mandate { lease, fence }: &Mandate) -> Infallible {
    let (helm, fence) = (&own.helm, *fence);
    let mut trimmed = 0;
    loop {
        if let Ok(sight) = own.board.look().await {
            if sight.leader.as_ref().is_none_or(|(_, elected)| *elected != fence) {
                lease.give_up("etcd no longer has it as the leader");
            }
            let roster = roster(own, &sight);
            let is_cramped = !own.replica.has_room(LEADING_ROOM / 2).unwrap_or(false);
            let relief = roster.iter().find(|it| it.state() == ControllerState::Standby);
            if let Some(relief) = relief.filter(|_| is_cramped) {
                tracing::warn!("the disk that holds the state (StateSaveLocation) is nearly full");
                helm.hand_over(relief.host.clone());
            }
            helm.set_roster(roster);
            let start = first_needed(&sight);
            if start >= trimmed + TRIMMED_AT_ONCE {
                match own.board.trim(start, fence).await {
                    Ok(()) => trimmed = start,
                    Err(error) => tracing::warn!("cannot trim the log: {error}"),
                }
            }
        }
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}

/// Every controller that is configured or present, as the leader sees it.
pub fn roster(own: &Candidate, sight: &Sight) -> Vec<ControllerStatus> {
    let status = |host: &str| {
        let presence = sight.members.get(host).map(|(presence, _)| presence);
        let state = match presence {
            _ if host == own.name() => ControllerState::Leader,
            Some(Presence { is_ready: true, .. }) => ControllerState::Standby,
            Some(_) => ControllerState::Behind,
            None => ControllerState::Down,
        };
        let version = presence.map(|it| it.version.clone()).unwrap_or_default();
        let has_other_settings = state != ControllerState::Leader
            && presence.is_some_and(|it| it.settings != own.helm.settings().0);
        ControllerStatus { host: host.into(), state: state.into(), version, has_other_settings }
    };
    let listed = own.hosts().iter().map(|host| &host.name);
    let unlisted = sight.members.keys().filter(|name| !listed.clone().any(|it| it == *name));
    listed.clone().chain(unlisted).map(|name| status(name)).collect()
}

fn first_needed(sight: &Sight) -> u64 {
    let end = sight.head.as_ref().map_or(0, |head| head.offset);
    let wanted = sight.members.values().filter_map(|(presence, _)| presence.needs_from);
    wanted.fold(end.saturating_sub(KEPT_BYTES), u64::min).max(end.saturating_sub(MOST_KEPT_BYTES))
}

#[cfg(test)]
mod tests {
    use skerry_proto::store::v1::LogPosition;

    use super::*;

    #[test]
    fn a_standby_that_copies_holds_the_log_back_but_not_without_end() {
        let end = 4 * MOST_KEPT_BYTES;
        for (needs_from, expected) in [
            (None, end - KEPT_BYTES),
            (Some(end), end - KEPT_BYTES),
            (Some(end - 2 * KEPT_BYTES), end - 2 * KEPT_BYTES),
            (Some(0), end - MOST_KEPT_BYTES),
        ] {
            let member = (Presence { needs_from, ..Presence::default() }, Default::default());
            let head = Some(LogPosition { offset: end, ..LogPosition::default() });
            let sight = Sight { head, members: [("b".into(), member)].into(), ..Sight::default() };
            assert_eq!(first_needed(&sight), expected);
        }
    }
}
