//! Numbers, times and users' text as the pages spell them. All of it is plain text, for maud to escape.

use std::time::Duration;

use jiff::tz::TimeZone;
use skerry_model::{Job, Megabytes, Reason, Text, TimeLimit, Timestamp};

/// With control characters made visible, and cut to `most` characters so that a page stays small.
pub fn clipped(text: impl AsRef<[u8]>, most: usize) -> String {
    let bytes = text.as_ref();
    let mut shown = Text::from(&bytes[..bytes.len().min(4 * most + 4)]).to_string();
    if let Some((end, _)) = shown.char_indices().nth(most) {
        shown.replace_range(end.., "…");
    }
    shown
}

pub fn name(text: impl AsRef<[u8]>) -> String {
    clipped(text, 80)
}

pub fn sentence(text: &Text) -> String {
    clipped(text.as_bytes(), 400)
}

/// `12,345`.
pub fn number(number: impl Into<u64>) -> String {
    match number.into() {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", self::number(large / 1000), large % 1000),
    }
}

pub fn count(amount: impl Into<u64>, noun: &str) -> String {
    let amount = amount.into();
    format!("{} {noun}{}", number(amount), if amount == 1 { "" } else { "s" })
}

pub fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.0}%", 100.0 * part / whole) } else { "–".into() }
}

pub fn size(size: Megabytes) -> String {
    let gibibytes = size.0 as f64 / 1024.0;
    match size.0 {
        ..1024 => format!("{} MiB", size.0),
        1024..10_240 => format!("{gibibytes:.1} GiB"),
        10_240..1_048_576 => format!("{gibibytes:.0} GiB"),
        _ => format!("{:.1} TiB", gibibytes / 1024.0),
    }
}

/// Its two largest units: `3h 5m`.
pub fn duration(duration: Duration) -> String {
    let (large, unit, small, small_unit) = match duration.as_secs() {
        all @ ..60 => (all, 's', 0, ' '),
        all @ 60..3600 => (all / 60, 'm', all % 60, 's'),
        all @ 3600..86_400 => (all / 3600, 'h', all / 60 % 60, 'm'),
        all => (all / 86_400, 'd', all / 3600 % 24, 'h'),
    };
    if small == 0 { format!("{large}{unit}") } else { format!("{large}{unit} {small}{small_unit}") }
}

pub fn limit(limit: TimeLimit) -> String {
    limit.duration().map_or("no limit".into(), duration)
}

/// In the controller's zone, by a pattern of strftime.
pub fn clock(time: Timestamp, pattern: &str) -> String {
    let zoned = jiff::Timestamp::from_millisecond(time.0).map(|it| it.to_zoned(TimeZone::system()));
    zoned.map_or("unknown".into(), |zoned| zoned.strftime(pattern).to_string())
}

pub fn time(time: Timestamp) -> String {
    clock(time, "%Y-%m-%d %H:%M:%S")
}

/// As squeue has it: `7`, `7_3`, `7_[4-9]` or `7+1`.
pub fn job_id(job: &Job) -> String {
    match (job.array.as_deref(), job.component) {
        (Some(array), _) => match array.task() {
            Some(index) => format!("{}_{index}", array.array_id),
            None => format!("{}_[{}]", array.array_id, clipped(array.task_set().to_string(), 24)),
        },
        (None, Some(component)) => format!("{}+{}", component.leader, component.offset),
        (None, None) => job.id.to_string(),
    }
}

/// For the reasons that come with no explanation of their own.
pub fn meaning(reason: Reason) -> &'static str {
    match reason {
        Reason::Resources => "next in line, once enough is free",
        Reason::Priority => "other jobs go first",
        Reason::Dependency => "waits for another job",
        Reason::DependencyNeverSatisfied => "a job that it needs did not end as required",
        Reason::BeginTime => "asked to start later",
        Reason::JobHeldUser => "held by its owner",
        Reason::JobHeldAdmin => "held by an administrator",
        Reason::JobArrayTaskLimit => "its array runs as many tasks as it may",
        Reason::Licenses => "waits for licenses",
        Reason::ReqNodeNotAvail => "nodes that it needs are out of service",
        Reason::Reservation => "waits for its reservation",
        Reason::Limit(_) => "a limit of its user, account or QOS",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters_and_shows_its_controls() {
        assert_eq!(clipped("🙂".repeat(9), 3), "🙂🙂🙂…");
        assert_eq!(clipped("abc", 3), "abc");
        assert_eq!(clipped(b"a\n\xff\xe2\x80\xae", 40), r"a\n\xff\u{202e}");
    }

    #[test]
    fn amounts_read_well() {
        assert_eq!([999, 1000, 1_002_003].map(|it: u64| number(it)), ["999", "1,000", "1,002,003"]);
        let lengths = [59, 61, 3600, 90_000].map(|it| duration(Duration::from_secs(it)));
        assert_eq!(lengths, ["59s", "1m 1s", "1h", "1d 1h"]);
    }
}
