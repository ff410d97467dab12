//! `skerry logs`.

use crate::harness::output_of;
use crate::terminal::Terminal;
use crate::wait::{cluster, next_line};

#[test]
fn the_files_are_found_by_their_patterns_and_each_goes_to_its_stream() {
    let cluster = cluster();
    cluster.run("sbatch -QW -J a -o 'deep/%x-%N-%3j' -e %j.err --wrap 'seq 3; echo oops >&2'");
    cluster.check("cd /; skerry logs 1 2>/dev/null | xargs", "1 2 3");
    cluster.check("skerry logs 1 >/dev/null", "oops");
    cluster.check("skerry logs --stderr 1 2>/dev/null; skerry logs -f --stdout -n 1 1", "oops\n3");
}

#[test]
fn an_arrays_tasks_come_under_headings() {
    let cluster = cluster();
    cluster.run("sbatch -QW -a 1-2 --wrap 'printf t$SLURM_ARRAY_TASK_ID'");
    cluster.check("skerry logs 1", "==> 1_1 <==\nt1\n==> 1_2 <==\nt2");
    cluster.check("skerry logs 1_2", "t2");
    let shared =
        "skerry logs -f $(sbatch --parsable -a 1-3%1 -o all --open-mode=append --wrap 'echo x')";
    cluster.check(&format!("{shared} | grep -cx x"), "3");
}

#[test]
fn following_waits_for_the_start_goes_through_a_requeue_and_ends_with_the_job() {
    let cluster = cluster();
    cluster.run("echo stale >out; touch -d '1 hour ago' out");
    let script = "echo run${SLURM_RESTART_COUNT:-0}; until [ -e go ]; do sleep 0.05; done; echo last; exit 4";
    cluster.run(&format!("sbatch -Q -H -o out --wrap '{script}'"));
    let unstarted = "skerry: job 1 has not started (JobHeldUser); skerry logs -f waits for it";
    cluster.check("skerry logs 1", &format!("{unstarted}\n[exit 1]"));
    let mut following = cluster.spawn("skerry logs -f 1");
    assert_eq!(next_line(&mut following), "skerry: waiting for job 1 to start (JobHeldUser)");
    cluster.run("scontrol release 1");
    assert_eq!(next_line(&mut following), "run0");
    cluster.run("scontrol requeue 1");
    let lines = std::iter::repeat_with(|| next_line(&mut following)).take(10);
    let between = Vec::from_iter(lines.take_while(|line| line != "run1"));
    assert!(between.len() < 10 && !between.contains(&"run0".into()), "{between:?}");
    cluster.run("touch go");
    let rest = output_of(following);
    assert!(rest.contains("last\n") && rest.ends_with("it exited with code 4."), "{rest}");
}

#[test]
fn a_cancelled_task_fails_its_own_follower_and_not_its_arrays() {
    let cluster = cluster();
    cluster.run("sbatch -Q -H -a 1-3 --wrap 'echo t$SLURM_ARRAY_TASK_ID'");
    cluster.run("scontrol update jobid=1_2 timelimit=5; scancel 1_2");
    let (mut whole, mut one) =
        (cluster.spawn("skerry logs -f 1"), cluster.spawn("skerry logs -f 1_3"));
    for following in [&mut whole, &mut one] {
        assert!(next_line(following).starts_with("skerry: waiting for job 1_"));
    }
    cluster.run("scancel 1_3");
    let said = output_of(one);
    assert!(said.contains("before it had started") && said.ends_with("[exit 1]"), "{said}");
    cluster.run("scontrol release 1");
    let said = output_of(whole);
    assert!(said.ends_with("==> 1_1 <==\nt1"), "{said}");
}

#[test]
fn output_that_is_not_there_is_explained() {
    let cluster = cluster();
    cluster.run(
        "sbatch -QW --wrap true; rm slurm-1.out; srun true; sbatch -QW -o /dev/null --wrap true",
    );
    cluster.run(
        "sbatch -QW -o pipe --wrap true; rm pipe; mkfifo pipe; sbatch -QH --wrap true; scancel 5",
    );
    for (job, cause) in [
        (1, "slurm-1.out: it has been moved"),
        (2, "is no batch job"),
        (3, "to /dev/null"),
        (4, "pipe: it is not a regular file"),
        (5, "before it had started"),
        (6, "there is no job 6"),
    ] {
        let said = cluster.sh(&format!("skerry logs -f {job}"));
        assert!(said.contains(cause) && said.ends_with("[exit 1]"), "{said}");
    }
}

#[test]
fn a_terminal_gets_only_text_and_a_pipe_every_byte() {
    let cluster = cluster();
    cluster.run(r#"sbatch -QW --wrap 'printf "a\033]0;t\007b\033[2Jc\001\377\n"'"#);
    cluster.run("skerry logs 1 | cmp - slurm-1.out");
    Terminal::open(&cluster).enter("skerry logs 1").expect(r"abc\x01\xff");
    cluster.check("seq 200000 >slurm-1.out; skerry logs 1 | head -1", "1");
}
