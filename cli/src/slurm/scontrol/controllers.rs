//! Asking which controllers are up, and having a standby take over.

use std::ffi::OsString;
use std::time::Instant;

use skerry_model::{Text, parse_number};
use skerry_proto::v1::{ControllerState, ControllerStatus, PingResponse};

use super::session::Session;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::json::{Subject, object};

/// A single controller lists none.
fn all_in(answer: &PingResponse) -> Vec<ControllerStatus> {
    let (host, version) = (answer.host.clone(), answer.version.clone());
    match &answer.controllers[..] {
        [] => vec![ControllerStatus {
            host,
            state: ControllerState::Leader.into(),
            version,
            has_other_settings: false,
        }],
        listed => listed.into(),
    }
}

/// Slurm's word for a place among the `SlurmctldHost` lines.
fn mode(index: usize, count: usize) -> String {
    match index {
        0 => "primary".into(),
        1 if count == 2 => "backup".into(),
        _ => format!("backup{index}"),
    }
}

fn up_or_down(controller: &ControllerStatus) -> &'static str {
    if controller.state() == ControllerState::Down { "DOWN" } else { "UP" }
}

pub fn ping(session: &mut Session) -> Outcome<()> {
    if session.switches.dialect.is_none() {
        return ping_in_words(session);
    }
    let began = Instant::now();
    let answer = session.client.ping();
    let answer = answer.inspect_err(|why| Line::Named(why.to_string()).print("scontrol")).ok();
    let latency = u64::try_from(began.elapsed().as_micros()).unwrap_or(u64::MAX);
    session.status = u8::from(answer.is_none());
    let unknown =
        || vec![ControllerStatus { state: ControllerState::Down.into(), ..Default::default() }];
    let all = answer.as_ref().map_or_else(unknown, all_in);
    let answer = answer.unwrap_or_default();
    let pings = all.iter().enumerate().map(|(index, controller)| {
        let mut ping = object! {
            "hostname": controller.host.clone(),
            "pinged": up_or_down(controller),
            "responding": controller.state() != ControllerState::Down,
            "latency": latency,
            "mode": mode(index, all.len()),
            "primary": index == 0,
        };
        if !answer.controllers.is_empty() {
            let role = controller.state().as_str_name().trim_start_matches("CONTROLLER_STATE_");
            ping["role"] = role.to_ascii_lowercase().into();
            ping["other_settings"] = controller.has_other_settings.into();
            ping["version"] = controller.version.clone().into();
        }
        ping
    });
    Ok(session.write_document(Subject::Pings, &answer.cluster, pings)?)
}

pub fn ping_in_words(session: &mut Session) -> Outcome<()> {
    let answer = match session.client.ping() {
        Ok(answer) => answer,
        Err(error) => {
            // Only the controller knows its host's name.
            writeln!(session.out, "Slurmctld(primary) is DOWN")?;
            return Err(session.hushed(Failure::new(Line::Named(error.to_string()))));
        }
    };
    let all = all_in(&answer);
    for (index, controller) in all.iter().enumerate() {
        let (mode, host) = (mode(index, all.len()), Text::from(&*controller.host));
        writeln!(session.out, "Slurmctld({mode}) at {host} is {}", up_or_down(controller))?;
    }
    for (state, words) in
        [(ControllerState::Leader, "leads"), (ControllerState::Behind, "is not ready to lead")]
    {
        for controller in answer.controllers.iter().filter(|it| it.state() == state) {
            writeln!(session.out, "{} {words}", Text::from(&*controller.host))?;
        }
    }
    for controller in all.iter().filter(|it| it.has_other_settings) {
        writeln!(
            session.out,
            "{} has another slurm.conf than the leader",
            Text::from(&*controller.host)
        )?;
    }
    Ok(())
}

/// The standby is settled first, so that a repeated call hands over no second time.
pub fn take_over(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let answer = session.client.ping().map_err(|error| session.failed("slurm_takeover", &error))?;
    let typed = words.first().map(|word| word.to_string_lossy());
    let successor = successor(&answer.controllers, typed.as_deref()).map_err(Failure::error)?;
    session.client.take_over(successor).map_err(|error| session.failed("slurm_takeover", &error))
}

fn successor<'a>(all: &'a [ControllerStatus], typed: Option<&str>) -> Result<&'a str, String> {
    if all.is_empty() {
        return Err("there is no standby to take over: the cluster has one controller".into());
    }
    let Some(typed) = typed else {
        let ready = all.iter().filter(|it| it.state() == ControllerState::Standby);
        let ready = ready.min_by_key(|it| it.has_other_settings);
        return ready.map(|it| &*it.host).ok_or_else(|| "no standby is ready to take over".into());
    };
    let named = all.iter().find(|it| it.host.eq_ignore_ascii_case(typed));
    let chosen =
        named.or_else(|| all.get(parse_number::<usize>(typed).ok()?)).ok_or_else(|| {
            let names = Vec::from_iter(all.iter().map(|it| &*it.host)).join(", ");
            format!("{typed} is none of the controllers: {names}, or 0 to {}", all.len() - 1)
        })?;
    match chosen.state() {
        ControllerState::Leader | ControllerState::Standby => Ok(&chosen.host),
        ControllerState::Behind => {
            Err(format!("{} is not ready to lead: see its log", chosen.host))
        }
        _ => Err(format!("{} is down", chosen.host)),
    }
}

#[cfg(test)]
mod tests {
    use super::ControllerState::{Behind, Down, Leader, Standby};
    use super::*;

    #[test]
    fn the_successor_is_the_one_named_or_else_the_first_that_is_ready() {
        let all =
            [("a", Down), ("b", Leader), ("c", Behind), ("d", Standby)].map(|(host, state)| {
                ControllerStatus {
                    host: host.into(),
                    state: state.into(),
                    ..ControllerStatus::default()
                }
            });
        for (typed, expected) in [(None, "d"), (Some("D"), "d"), (Some("3"), "d"), (Some("1"), "b")]
        {
            assert_eq!(successor(&all, typed), Ok(expected));
        }
        for (typed, part) in [("0", "a is down"), ("c", "not ready"), ("4", "or 0 to 3")] {
            assert!(successor(&all, Some(typed)).unwrap_err().contains(part));
        }
        assert!(successor(&all[..3], None).unwrap_err().contains("no standby is ready"));
        assert!(successor(&[], None).unwrap_err().contains("one controller"));
    }

    #[test]
    fn backups_are_numbered_only_if_there_are_several() {
        assert_eq!([mode(0, 2), mode(1, 2), mode(1, 3)], ["primary", "backup", "backup1"]);
    }
}
