//! The values of the options that are for root or for operators.

use nix::unistd::{Gid, Group, Uid, User};

use super::value::{Value, misuse};
use crate::slurm::failure::Outcome;

/// Reads a number or `TOP`.
pub fn priority(value: Value<'_>) -> Outcome<u32> {
    const BOUND: u32 = u32::MAX - 1;
    let text = value.lower_case();
    match text.trim().parse::<i128>() {
        _ if text == "top" => Ok(BOUND - 1),
        Ok(..0) => Err(misuse("Priority must be >= 0")),
        Ok(number) => (u32::try_from(number).ok().filter(|&number| number < BOUND))
            .ok_or_else(|| misuse(format!("Priority must be < {BOUND}"))),
        Err(_) => Err(value.invalid("it takes a number or TOP")),
    }
}

fn check_root(value: Value<'_>) -> Outcome<()> {
    match Uid::current().is_root() {
        true => Ok(()),
        false => Err(misuse(format!("--{} only permitted by root user", value.name))),
    }
}

/// A name goes before a number, as in `chown`.
pub fn user(value: Value<'_>) -> Outcome<User> {
    check_root(value)?;
    let text = value.string();
    let by_number = || User::from_uid(Uid::from_raw(text.parse().ok()?)).ok()?;
    let found = User::from_name(&text).ok().flatten().or_else(by_number);
    found.ok_or_else(|| value.invalid(format!("there is no user {text}")))
}

pub fn group(value: Value<'_>) -> Outcome<Gid> {
    check_root(value)?;
    let text = value.string();
    let by_number = || Group::from_gid(Gid::from_raw(text.parse().ok()?)).ok()?;
    let found = Group::from_name(&text).ok().flatten().or_else(by_number);
    found.map(|group| group.gid).ok_or_else(|| value.invalid(format!("there is no group {text}")))
}
