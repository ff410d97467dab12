//! The values of options that change nothing here. What Slurm refuses is refused all the same, so
//! that a script which works here works there.

use skerry_model::{TimeLimit, parse_number};

use super::value::{Value, misuse};
use crate::slurm::failure::Outcome;

pub fn check(value: Value<'_>) -> Outcome<()> {
    match value.name {
        "acctg-freq" => value.list().iter().try_for_each(|item| sampling_interval(item)),
        "delay-boot" => value.parse::<TimeLimit>().map(drop),
        "profile" => profile(value),
        "wait-all-nodes" if value.number(0, u32::MAX)? > 1 => Err(value.invalid("it takes 0 or 1")),
        _ => Ok(()),
    }
}

fn sampling_interval(item: &str) -> Outcome<()> {
    const KINDS: [&str; 4] = ["task", "energy", "network", "filesystem"];
    let (kind, seconds) = item.split_once('=').unwrap_or(("task", item));
    if KINDS.iter().any(|it| it.eq_ignore_ascii_case(kind)) && parse_number::<u32>(seconds).is_ok()
    {
        return Ok(());
    }
    Err(misuse(format!("Invalid --acctg-freq specification: {item}"))
        .because(format!("the form is KIND=SECONDS, for {}", KINDS.join(", "))))
}

/// One known kind makes the list acceptable.
fn profile(value: Value<'_>) -> Outcome<()> {
    const KINDS: [&str; 6] = ["all", "none", "energy", "task", "lustre", "network"];
    if value.lower_case().split(',').any(|kind| KINDS.contains(&kind)) {
        return Ok(());
    }
    Err(misuse(format!("invalid --profile={} option", value.string()))
        .because(format!("the kinds are {}", KINDS.join(", "))))
}
