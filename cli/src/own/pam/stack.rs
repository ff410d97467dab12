//! Where the command stands among a PAM service's session modules. In the wrong place it would seem
//! to work, and confine nobody.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

/// As in PAM.
const MAX_DEPTH: usize = 16;

pub fn check(folder: &Path, service: &str) -> Result<()> {
    let lines = session_lines(folder, service, 0);
    let is_ours = |line: &Vec<String>| has_module(line, "pam_exec.so") && has_word(line, "pam");
    // Under a wrapper's name it cannot be told from other programs.
    let Some(position) = lines.iter().position(is_ours) else { return Ok(()) };
    let (earlier, later) = lines.split_at(position);
    let file = folder.join(service);
    ensure!(
        !later.iter().any(|line| has_module(line, "pam_systemd.so")),
        "in {}, skerry must come after pam_systemd, which would take the login out of its job",
        file.display()
    );
    ensure!(
        !earlier.iter().any(|line| has_word(line, "user_readenv=1")),
        "in {}, skerry must come before pam_env's user_readenv=1, which lets users set its environment",
        file.display()
    );
    Ok(())
}

fn has_word(line: &[String], word: &str) -> bool {
    line.iter().any(|it| it == word)
}

fn has_module(line: &[String], module: &str) -> bool {
    line.iter().any(|word| word.rsplit('/').next() == Some(module))
}

/// The words of each, in order, with other files included.
fn session_lines(folder: &Path, name: &str, depth: usize) -> Vec<Vec<String>> {
    let bytes = (depth < MAX_DEPTH).then(|| fs::read(folder.join(name)).ok()).flatten();
    let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
    let uncommented =
        text.lines().map(|line| line.split('#').next().unwrap_or_default().trim_end());
    let text = Vec::from_iter(uncommented).join("\n").replace("\\\n", " ");
    let expand = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace().map(String::from));
        let keyword = |at: usize| words.get(at).map(|word| word.to_ascii_lowercase());
        let included = match (keyword(0).as_deref(), keyword(1).as_deref()) {
            (Some("@include"), _) => words.get(1),
            (Some("session" | "-session"), Some("include" | "substack")) => words.get(2),
            (Some("session" | "-session"), _) => return vec![words],
            _ => None,
        };
        included.map(|name| session_lines(folder, name, depth + 1)).unwrap_or_default()
    };
    text.lines().flat_map(expand).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_must_stand_between_pam_systemd_and_the_users_environment() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("common"), "-session optional /lib/pam_systemd.so\n").unwrap();
        let problem = |lines: &[&str]| {
            fs::write(folder.path().join("sshd"), lines.join("\n")).unwrap();
            check(folder.path(), "sshd").err().map(|it| it.to_string()).unwrap_or_default()
        };
        let ours = "Session required pam_exec.so stdout \\\n  /usr/bin/skerry pam";
        let account = "account required pam_exec.so /usr/bin/skerry pam";
        let env = "session required pam_env.so user_readenv=1";
        assert_eq!(problem(&[account, "@include common", ours, env, "# @include common"]), "");
        for include in ["@include common", "session include common", "session substack common"] {
            assert!(problem(&[ours, include]).contains("after pam_systemd"), "{include}");
        }
        assert!(problem(&[env, ours]).contains("before pam_env"));
        assert_eq!(problem(&[ours, "@include sshd", "@include missing"]), "");
    }
}
