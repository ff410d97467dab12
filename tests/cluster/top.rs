//! `skerry top` as a process. Its screens are tested beside their code, and in `tests/suites/views/top.sh`.

use crate::terminal::Terminal;
use crate::wait::cluster;

const SCREEN_LEFT: &str = "\x1b[?1049l\x1b[?25h";

#[test]
fn without_a_terminal_it_says_what_to_use() {
    let said = cluster().sh("skerry top");
    assert!(said.contains("needs a terminal") && said.ends_with("[exit 1]"), "{said}");
}

#[test]
fn it_cancels_a_job_and_gives_the_terminal_back_however_it_ends() {
    let cluster = cluster();
    cluster.run("sbatch -Q -H -J doomed --wrap true");
    let mut terminal = Terminal::open(&cluster);
    let top = "sh -c 'echo $$ >pid; exec skerry top'; echo ended $? $(stty -g | cmp - before && echo same)";
    terminal
        .enter("stty rows 24 cols 100; stty -g >before")
        .enter(top)
        .expect("doomed")
        .press("cy");
    cluster.await_state("1", "CANCELLED");
    terminal.press("q").expect(SCREEN_LEFT).expect("ended 0 same");
    terminal.enter(top).expect("empty");
    cluster.run("kill $(cat pid)");
    terminal.expect(SCREEN_LEFT).expect("ended 143 same");
    terminal
        .enter(&format!("SKERRY_RUN_DIR=$PWD/none SLURM_CONF=$PWD/none {top}"))
        .expect("connecting");
    // On a machine that is set up for a cluster, it goes on trying.
    if std::path::Path::new("/etc/skerry/slurm.conf").exists() {
        terminal.press("q");
    }
    terminal.expect(SCREEN_LEFT).expect(" same\r");
}
