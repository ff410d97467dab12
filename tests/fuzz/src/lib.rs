//! What must hold of each parser, whatever it is given. Each `check` panics if it does not, and
//! says whether the parser accepted the input.

pub mod configuration;
pub mod directives;
pub mod hostlist;
pub mod pmi;
pub mod topology;
pub mod values;

/// Messages are shown on terminals.
#[track_caller]
fn assert_printable(message: impl ToString) {
    let message = message.to_string();
    assert!(!message.is_empty(), "a refusal must name its cause");
    assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    /// A seed's name says what must become of it, so that none rots into an input that tests nothing.
    fn replay(target: &str, check: fn(&[u8]) -> bool) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
        let seeds = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap()));
        assert!(!seeds.is_empty());
        for seed in seeds {
            let is_good = !seed.file_name().to_string_lossy().starts_with("refused-");
            assert_eq!(check(&fs::read(seed.path()).unwrap()), is_good, "{:?}", seed.path());
        }
    }

    #[test]
    fn every_seed_is_accepted_or_refused_as_its_name_says() {
        replay("configuration", super::configuration::check);
        replay("directives", super::directives::check);
        replay("hostlist", super::hostlist::check);
        replay("pmi", super::pmi::check);
        replay("topology", super::topology::check);
        replay("values", super::values::check);
    }
}
