//! slurm.conf and its companions, parted by form feeds in the input.

use std::fs;

use crate::assert_printable;

const FILES: [&str; 5] = ["slurm.conf", "gres.conf", "topology.conf", "cgroup.conf", "more.conf"];
const FORM_FEED: u8 = 0x0c;

pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).to_ascii_lowercase();
    // Lines that name a file to read must stay in the folder. A backslash would go on to the next.
    let names_a_file = |line: &&str| line.contains("include") || line.contains("hardware");
    if text.lines().filter(names_a_file).any(|line| line.contains(['/', '\\'])) {
        return false;
    }
    let folder = tempfile::tempdir().expect("a temporary folder");
    for (name, part) in FILES.iter().zip(input.split(|&byte| byte == FORM_FEED)) {
        fs::write(folder.path().join(name), part).expect("room for a small file");
    }
    let loaded = skerry_config::inspect(&folder.path().join(FILES[0]));
    let Ok(loaded) = loaded.inspect_err(|error| assert_printable(error)) else { return false };
    loaded.notices.iter().for_each(assert_printable);
    for node in &loaded.settings.nodes {
        if let Some(machine) = &node.machine {
            assert_eq!(machine.validate(), Ok(()), "{}", node.name);
        }
    }
    true
}
