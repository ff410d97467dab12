//! `skerry man` and `skerry completions`.

use std::process::{Command, Stdio};

use crate::harness::{SKERRY, output_of};

fn bash(script: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    let mut bash = Command::new("bash");
    bash.arg("-c").arg(format!("exec 2>&1\n{script}")).env("SKERRY", SKERRY).current_dir(&dir);
    output_of(bash.stdout(Stdio::piped()).spawn().unwrap())
}

#[test]
fn bash_completes_options_and_verbs_and_leaves_files_to_the_shell() {
    let completed = bash(
        r#"
        "$SKERRY" completions bash . && for file in *; do . "./$file"; done
        tab() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
            $(complete -p "$1" | grep -o '_skerry[a-z_]*') "$1" "${@: -1}" "${@: -2:1}"
            echo "[${COMPREPLY[*]}]"
        }
        tab sbatch --gpu-to; tab sbatch --hol; tab sbatch ''
        tab scontrol -o reco; tab scontrol show reco; tab skerry contr; tab skerry agent --conf
        "#,
    );
    let expected = "[--gpu-topology=] [--hold] [] [reconfigure] [] [controller] [--config]";
    assert_eq!(completed.replace('\n', " "), expected);
}

#[test]
fn pages_replace_skerrys_own_and_never_slurms() {
    let written = bash(
        r#"
        "$SKERRY" man ours && "$SKERRY" man ours
        cd ours && ls sbatch.1 skerry.1 skerry-topo-show.1 | wc -l && cd ..
        mkdir theirs && echo Slurm > theirs/srun.1 && "$SKERRY" man theirs; cat theirs/*
        "#,
    );
    let refusal = "skerry: theirs/srun.1 exists and is not Skerry's: move it away first";
    assert_eq!(written, format!("3\n{refusal}\nSlurm"));
}
