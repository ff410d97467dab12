//! docs/compatibility.md, whose tables come from `skerry compatibility`.

use std::process::Command;

use crate::harness::SKERRY;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/compatibility.md");
const REGENERATE: &str = "SKERRY_REGENERATE=1 cargo test --workspace --test cluster compatibility";

fn tables() -> String {
    let output = Command::new(SKERRY).arg("compatibility").output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_page_is_current() {
    let mark = format!("<!-- The rest is generated: {REGENERATE} -->\n\n");
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (written, _) = page.split_once(&mark).unwrap();
    let current = [written, &mark, &tables()].concat();
    if std::env::var_os("SKERRY_REGENERATE").is_some() {
        std::fs::write(PAGE, current).unwrap();
    } else {
        assert!(page == current, "docs/compatibility.md is stale. Run: {REGENERATE}");
    }
}

/// An unsupported option fails before the command looks for a controller.
#[test]
fn what_the_tables_call_unsupported_is_refused_by_name() {
    let (mut commands, mut is_unsupported, mut tried) = (Vec::new(), false, 0);
    let (tables, nowhere) = (tables(), tempfile::tempdir().unwrap());
    std::fs::write(nowhere.path().join("job.sh"), "#!/bin/sh\n").unwrap();
    for line in tables.lines() {
        if let Some(title) = line.strip_prefix("### ") {
            commands = Vec::from_iter(title.split(", "));
        }
        is_unsupported = line.starts_with("| Unsupported |") || is_unsupported && !line.is_empty();
        let Some(cell) = line.strip_prefix("| `").filter(|_| is_unsupported) else { continue };
        let (spelling, rest) = cell.split_once('`').unwrap();
        let option = spelling.split(' ').find(|name| name.starts_with("--")).unwrap();
        let owners = rest.strip_prefix(" (").and_then(|rest| rest.split([',', ')']).next());
        let name = owners.unwrap_or(commands[0]);
        let mut command = Command::new(SKERRY);
        command.current_dir(&nowhere).env_clear().env("SKERRY_RUN_DIR", nowhere.path());
        let output = command.args([name, option, "job.sh", "job.sh"]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(option), "{name} {option}: {said}");
        tried += 1;
    }
    assert!(tried > 5, "{tables}");
}
