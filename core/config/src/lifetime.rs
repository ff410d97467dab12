//! How long a certificate or a token lasts.

use std::time::Duration;

use skerry_model::{ParseError, parse_number};

use crate::values::is_among;

/// In seconds, the longest first.
const UNITS: [(&str, u64); 4] = [
    ("days day d", 86_400),
    ("hours hour h", 3600),
    ("minutes minute mins min m", 60),
    ("seconds second secs sec s", 1),
];

/// Reads `90days`, `12h`, `30min` or `5s`. A bare number is refused, since its unit would be a guess.
pub fn parse_lifetime(text: &str) -> Result<Duration, ParseError> {
    let count = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = UNITS.iter().find(|(words, _)| is_among(&text[count.len()..], words));
    match (parse_number::<u32>(count.trim()), unit) {
        (Ok(count @ 1..), Some((_, unit))) => Ok(Duration::from_secs(u64::from(count) * unit)),
        _ => Err(ParseError::new(text, "is not a time such as 90days, 12hours, 30min or 5s")),
    }
}

/// In the longest unit that it is a whole number of.
pub fn lifetime_text(lifetime: Duration) -> String {
    let seconds = lifetime.as_secs();
    let fitting = UNITS.into_iter().find(|(_, unit)| seconds.is_multiple_of(*unit));
    let (words, unit) = fitting.unwrap_or(UNITS[3]);
    format!("{}{}", seconds / unit, words.split(' ').next().unwrap_or_default())
}
