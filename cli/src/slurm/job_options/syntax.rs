//! The values that only one option takes.

use std::time::Duration;

use skerry_model::limits::{MAX_NODE_COUNTS, MAX_PER_NODE_COUNT};
use skerry_model::{IndexSet, NodeRange, OpenMode, Sharing, SwitchLimit, Timestamp};
use skerry_model::{Megabytes, ParseError, WarningSignal, parse_duration, parse_number};
use skerry_supervisor::RESOURCE_LIMITS;

use super::draft::Draft;
use super::value::{Value, misuse, number};
use crate::slurm::display::time::local_now;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::values::{parse_mail_events, parse_moment, parse_node_range};
use crate::slurm::values::{parse_scaled_count, parse_signal};

/// Reads `N`, `MIN-MAX`, or the sizes that will do, as in `1,2,4` or `2-16:2`.
pub fn set_nodes(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let (resources, text) = (&mut draft.resources, value.string());
    resources.node_counts = IndexSet::default();
    if !text.contains([',', ':']) {
        resources.nodes = Some(node_range(&text)?);
        return Ok(());
    }
    let invalid = |part: &str| misuse(format!("\"{part}\" is not a valid node count"));
    let mut counts = IndexSet::default();
    for part in text.split(',') {
        if part.contains(':') && !part.contains('-') {
            return Err(invalid(part).because("a step follows a range, as in 2-8:2"));
        }
        counts = counts.union(&part.parse().map_err(|error| invalid(part).because(error))?);
        if counts.len() > MAX_NODE_COUNTS {
            return Err(invalid(&text).because(format!("the limit is {MAX_NODE_COUNTS} sizes")));
        }
    }
    resources.nodes = counts.first().zip(counts.last()).map(|(min, max)| NodeRange { min, max });
    if counts.ranges().count() > 1 {
        resources.node_counts = counts;
    }
    Ok(())
}

fn node_range(text: &str) -> Outcome<NodeRange> {
    if let Some(Ok(max @ 1..)) = text.strip_prefix('-').map(parse_scaled_count) {
        return Ok(NodeRange { min: 1, max });
    }
    parse_node_range(text.trim_start()).map_err(|error| {
        let ends = text.split_once('-').map(|(min, max)| [min, max].map(parse_scaled_count));
        match ends {
            Some([Ok(min), Ok(max)]) => {
                misuse(format!("Maximum node count {max} is less than minimum node count {min}"))
            }
            _ => misuse(format!("\"{text}\" is not a valid node count")).because(error),
        }
    })
}

/// Reads `COUNT[@TIME]`.
pub fn switch_limit(value: Value<'_>) -> Outcome<SwitchLimit> {
    let text = value.string();
    let (count, time) = text.split_once('@').unwrap_or((&text, ""));
    let leaves = number(count, "--switches", 1, i32::MAX.unsigned_abs())?;
    Ok(SwitchLimit { leaves, wait: switch_wait(time).map_err(|error| value.invalid(error))? })
}

/// None leaves it to the site.
pub fn switch_wait(time: &str) -> Result<Option<Duration>, ParseError> {
    let is_open =
        ["", "-1", "infinite", "unlimited"].iter().any(|it| it.eq_ignore_ascii_case(time));
    (!is_open).then(|| parse_duration(time)).transpose()
}

/// 0 takes any GPU, and so undoes a script's or a variable's value.
pub fn gpu_memory(value: Value<'_>) -> Outcome<Option<Megabytes>> {
    let memory = value.parse::<Megabytes>()?;
    // No GPU is that small, so whoever writes a bare 40 means gigabytes and would get any GPU.
    if let Ok(bare @ 1..1024) = value.string().trim().parse::<u64>() {
        return Err(value.invalid(format!("a size without a unit is in megabytes: write {bare}G")));
    }
    Ok(Some(memory).filter(|memory| memory.0 > 0))
}

pub fn begin(value: Value<'_>) -> Outcome<Timestamp> {
    let text = value.string();
    parse_moment(&text, &local_now()).map_err(|error| {
        let mut failure = value.invalid(error);
        failure.lines.insert(0, Line::Bare(format!("Invalid time specification (pos=0): {text}")));
        failure
    })
}

pub fn nice(value: Value<'_>) -> Outcome<i32> {
    const DEFAULT: i32 = 100;
    const BOUND: i32 = i32::MAX - 2;
    if value.given.is_none() {
        return Ok(DEFAULT);
    }
    let nice = value.string().parse().ok().filter(|nice| (-BOUND..=BOUND).contains(nice));
    nice.ok_or_else(|| misuse(format!("Invalid --nice value, out of range (+/- {BOUND})")))
}

/// Reads `[B:]SIGNAL[@SECONDS]`. Slurm's `R:` concerns `MaxStartDelay`, which no reservation has.
pub fn warning_signal(value: Value<'_>) -> Outcome<WarningSignal> {
    const DEFAULT_SECONDS: &str = "60";
    let text = value.lower_case();
    let (flags, rest) = text.split_once(':').unwrap_or(("", &text));
    let (signal, seconds) = rest.split_once('@').unwrap_or((rest, DEFAULT_SECONDS));
    match (flags, parse_signal(signal), parse_number::<u16>(seconds)) {
        ("" | "b" | "r" | "br" | "rb", Some(signal), Ok(seconds)) => Ok(WarningSignal {
            signal,
            seconds_before: seconds.into(),
            batch_only: flags.contains('b'),
        }),
        _ => Err(value.invalid("the form is [B:]SIGNAL[@SECONDS], with up to 65535 seconds")),
    }
}

/// Repeats add up, until one says `NONE`. As in Slurm, one known type makes the list acceptable.
pub fn add_mail_events(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let (events, words) = (&mut draft.spec.mail_events, value.list());
    if words.iter().all(|word| parse_mail_events(word).is_err()) {
        return Err(value.invalid("the usual types are BEGIN, END, FAIL, REQUEUE and ALL"));
    }
    for word in words {
        match parse_mail_events(&word) {
            Ok(_) if word.eq_ignore_ascii_case("none") => events.clear(),
            Ok(added) => events.extend(added),
            Err(error) => draft.notices.push(Line::warning(format!("{error}, and is ignored"))),
        }
    }
    events.sort();
    events.dedup();
    Ok(())
}

/// Slurm goes by the first letter.
pub fn open_mode(value: Value<'_>) -> Outcome<OpenMode> {
    match value.lower_case().chars().next() {
        Some('a') => Ok(OpenMode::Append),
        Some('t') => Ok(OpenMode::Truncate),
        _ => Err(value.invalid("the modes are append and truncate")),
    }
}

pub fn sharing(value: Value<'_>) -> Outcome<Sharing> {
    match value.lower_case().as_str() {
        "" | "exclusive" => Ok(Sharing::Exclusive),
        "user" => Ok(Sharing::SameUser),
        "oversubscribe" => Ok(Sharing::Shared),
        "mcs" | "topo" => Err(value.unsupported("use --exclusive or --exclusive=user")),
        _ => Err(value.invalid("use --exclusive or --exclusive=user")),
    }
}

/// The names of the limits to carry over.
pub fn propagate(value: Value<'_>) -> Outcome<Vec<String>> {
    let all = RESOURCE_LIMITS.map(|(name, _)| name);
    let mut names = Vec::new();
    for item in if value.given.is_some() { value.list() } else { vec!["ALL".into()] } {
        match item.to_ascii_uppercase().trim_start_matches("RLIMIT_") {
            "ALL" => names.extend(all.map(String::from)),
            "NONE" => {}
            known if all.contains(&known) => names.push(known.into()),
            _ => {
                return Err(Failure::error(format!("Bad rlimit name: {item}"))
                    .and(Line::error(format!("--propagate={} is not valid.", value.string())))
                    .because(format!("the limits are {}", all.join(", "))));
            }
        }
    }
    Ok(names)
}

/// Takes Slurm's `[TIMEOUT][S|L]`, which tunes how it runs `su`.
pub fn login_environment(value: Value<'_>) -> Outcome<bool> {
    match value.lower_case().trim_start_matches(|c: char| c.is_ascii_digit()) {
        "" | "s" | "l" => Ok(true),
        _ => Err(value.invalid("the option needs no value")),
    }
}

/// Whether `--gres-flags` asks for `enforce-binding`.
pub fn enforces_binding(value: Value<'_>) -> Outcome<bool> {
    let (mut enforces, mut disables) = (false, false);
    for flag in value.list() {
        match flag.to_ascii_lowercase().as_str() {
            "enforce-binding" => enforces = true,
            "disable-binding" => disables = true,
            // The tasks of a job always see each other's GPUs.
            "allow-task-sharing" | "multiple-tasks-per-sharing" => {}
            "one-task-per-sharing" => return Err(value.unsupported("GPUs are not divided")),
            _ => return Err(misuse(format!("Invalid --gres-flags specification: {flag}"))),
        }
    }
    if enforces && disables {
        return Err(misuse(
            "Invalid --gres-flags combo: disable-binding and enforce-binding are mutually exclusive.",
        ));
    }
    Ok(enforces)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Hint {
    pub word: &'static str,
    pub one_thread_per_core: bool,
}

pub fn hint(value: Value<'_>) -> Outcome<Hint> {
    const HINTS: [(&str, bool); 4] = [
        ("compute_bound", true),
        ("memory_bound", true),
        ("multithread", false),
        ("nomultithread", true),
    ];
    let read = |text: &str| {
        let hint = HINTS.into_iter().find(|(word, _)| *word == text);
        hint.map(|(word, one_thread_per_core)| Hint { word, one_thread_per_core }).ok_or_else(
            || {
                Failure::error(format!("unrecognized --hint argument \"{text}\", see --hint=help"))
                    .because(format!("the hints are {}", HINTS.map(|(word, _)| word).join(", ")))
            },
        )
    };
    // Of a list, the last counts.
    let text = value.lower_case();
    let (earlier, last) = text.rsplit_once(',').unwrap_or(("", &text));
    earlier.split(',').filter(|it| !it.is_empty()).try_for_each(|it| read(it).map(drop))?;
    read(last)
}

/// Reads `SOCKETS[:CORES[:THREADS]]`, where `*` leaves one open and a range stands for its start.
pub fn set_node_shape(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let (resources, text) = (&mut draft.resources, value.string());
    let fields = [
        ("first", &mut resources.sockets_per_node),
        ("second", &mut resources.cores_per_socket),
        ("third", &mut resources.threads_per_core),
    ];
    for ((position, field), part) in fields.into_iter().zip(text.splitn(3, ':')) {
        let least =
            part.split_once('-').filter(|(min, _)| !min.is_empty()).map_or(part, |(min, _)| min);
        *field = match least {
            "" | "*" => None,
            _ => Some(number(least, &format!("{position} arg of -B"), 1, MAX_PER_NODE_COUNT)?),
        };
    }
    Ok(())
}

/// Does what Slurm does where specialized cores are not allowed, as they are not by default.
pub fn ignore_specialized(draft: &mut Draft, value: Value<'_>, spelling: &str) -> Outcome<()> {
    if value.number(0, MAX_PER_NODE_COUNT)? > 0 {
        draft.notices.push(Line::error(format!(
            "Ignoring {spelling} since it's not allowed by configuration (AllowSpecResourcesUsage = No)"
        )));
    }
    Ok(())
}
