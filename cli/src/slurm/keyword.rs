//! The words of scontrol and sacctmgr, which ignore letter case and may be cut short.

/// A word with a bar after the least that must be typed, as in `rec|onfigure`. A word without a
/// bar cannot be abbreviated.
#[derive(Clone, Copy)]
pub struct Keyword(pub &'static str);

impl Keyword {
    pub fn name(self) -> String {
        self.0.replace('|', "")
    }

    pub fn accepts(self, typed: &str) -> bool {
        let least = self.0.find('|').unwrap_or(self.0.len());
        let name = self.name();
        let start = name.get(..typed.len());
        typed.len() >= least && start.is_some_and(|start| start.eq_ignore_ascii_case(typed))
    }
}

/// The first row whose keyword accepts what was typed.
pub fn find<'t, T>(table: &'t [(&'static str, T)], typed: &str) -> Option<(Keyword, &'t T)> {
    let mut rows = table.iter().map(|(keyword, meaning)| (Keyword(keyword), meaning));
    rows.find(|(keyword, _)| keyword.accepts(typed))
}

/// The whole keywords of the rows whose meaning passes the test.
pub fn names_if<T>(table: &[(&'static str, T)], is_wanted: impl Fn(&T) -> bool) -> Vec<String> {
    let rows = table.iter().filter(|(_, meaning)| is_wanted(meaning));
    rows.map(|(keyword, _)| Keyword(keyword).name()).collect()
}

pub fn names<T>(table: &[(&'static str, T)]) -> Vec<String> {
    names_if(table, |_| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keyword_is_cut_no_shorter_than_its_bar() {
        let accepted = |keyword, typed| Keyword(keyword).accepts(typed);
        assert!(["rec", "RECONF", "reconfigure"].iter().all(|w| accepted("rec|onfigure", w)));
        assert!(!["", "re", "recx", "reconfigured"].iter().any(|w| accepted("rec|onfigure", w)));
        assert!(accepted("ping", "Ping") && !accepted("ping", "pin"));
    }
}
