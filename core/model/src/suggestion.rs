//! What was meant by a mistyped name.

/// Names that are equally near, beyond which a guess is no help.
const MAX_CANDIDATES: usize = 3;
/// A shorter name is part of too many others by chance.
const MIN_PART: usize = 3;

fn folded(name: &str) -> String {
    name.trim_start_matches('-').to_lowercase().replace('_', "-")
}

/// Lower is nearer. A slip of the fingers goes before a name that is part of the other.
fn remoteness(typed: &str, known: &str) -> Option<(bool, usize)> {
    let (slips, gap) = ((typed.len() / 4).clamp(1, 3), typed.len().abs_diff(known.len()));
    let distance = (gap <= slips).then(|| strsim::osa_distance(typed, known));
    if let Some(distance) = distance.filter(|&it| it <= slips && it < typed.len()) {
        return Some((false, distance));
    }
    let is_part = |part: &str, whole: &str| {
        let is_word = || whole.split('-').any(|word| word == part);
        part.len() >= MIN_PART && (whole.starts_with(part) || is_word())
    };
    (is_part(typed, known) || is_part(known, typed)).then_some((true, gap))
}

/// `did you mean NAME?`, if one of the known names is near. Letter case and leading dashes do not
/// count.
pub fn did_you_mean<S: AsRef<str>>(
    typed: &str,
    known: impl IntoIterator<Item = S>,
) -> Option<String> {
    let typed = folded(typed);
    let rank = |name: S| Some((remoteness(&typed, &folded(name.as_ref()))?, name.as_ref().into()));
    let mut near: Vec<(_, String)> = known.into_iter().filter_map(rank).collect();
    near.sort();
    near.dedup();
    let best = near.first()?.0;
    let names = Vec::from_iter(near.into_iter().take_while(|it| it.0 == best).map(|it| it.1));
    (names.len() <= MAX_CANDIDATES).then(|| format!("did you mean {}?", names.join(" or ")))
}

/// The cause, followed by a suggestion if there is one.
pub fn with_suggestion<S: AsRef<str>>(
    cause: impl std::fmt::Display,
    typed: &str,
    known: impl IntoIterator<Item = S>,
) -> String {
    did_you_mean(typed, known).map_or_else(|| cause.to_string(), |it| format!("{cause}; {it}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_names_are_suggested_and_far_ones_are_not() {
        let known = ["gpu", "--job-name", "--mem", "--mem-per-cpu", "a100", "v100", "nvidia_h200"];
        for (typed, meant) in [
            ("gup", Some("gpu")),
            ("GPU", Some("gpu")),
            ("--jobname", Some("--job-name")),
            ("job_name", Some("--job-name")),
            ("memory", Some("--mem")),
            ("mem-per-cpus", Some("--mem-per-cpu")),
            ("h200", Some("nvidia_h200")),
            ("p100", Some("a100 or v100")),
            ("nowhere", None),
            ("g", None),
            ("", None),
        ] {
            let expected = meant.map(|name| format!("did you mean {name}?"));
            assert_eq!(did_you_mean(typed, known), expected, "{typed}");
        }
        assert_eq!(did_you_mean("p5", ["p1", "p2", "p3", "p4"]), None);
    }
}
