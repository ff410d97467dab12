//! The manual, the dashboard and the rules, against the metrics that there are.

use std::collections::BTreeSet;
use std::path::Path;

use super::scene::Scene;

fn read(file: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file)).unwrap()
}

fn names_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words.filter(|word| word.strip_prefix("skerry_").is_some_and(|it| !it.is_empty())).collect()
}

/// Each one's name and type.
fn families(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '))
}

#[test]
fn every_metric_that_is_named_exists() {
    let page = Scene::new(1, "a100").scrape();
    let series = BTreeSet::from_iter(families(&page).flat_map(|(name, kind)| {
        let endings = if kind == "histogram" { &["_bucket", "_sum", "_count"][..] } else { &[""] };
        endings.iter().map(move |ending| format!("{name}{ending}"))
    }));
    for file in ["alerts.yml", "grafana.json"] {
        let text = read(&format!("deploy/monitoring/{file}"));
        assert!(!names_in(&text).is_empty(), "{file}");
        for name in names_in(&text) {
            assert!(series.contains(name), "{file} names {name}");
        }
    }
    for name in names_in(&read("docs/metrics.md")) {
        let is_family = families(&page).any(|(family, _)| family == name);
        assert!(is_family || series.contains(name), "docs/metrics.md names {name}");
    }
}

#[test]
fn the_manual_has_every_metric_and_every_alert() {
    let (manual, rules) = (read("docs/metrics.md"), read("deploy/monitoring/alerts.yml"));
    let page = Scene::new(1, "a100").scrape();
    let alerts = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    for name in families(&page).map(|(name, _)| name).chain(alerts) {
        assert!(manual.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
    }
}
