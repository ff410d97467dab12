use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skerry_model::TimeLimit;

use super::*;
use crate::slurm::failure::Line;

/// `body` follows the `#!` line of job.sh.
pub fn read(body: &str, variables: &[(&str, &str)], command_line: &str) -> Outcome<Draft> {
    Ok(read_all(body, variables, command_line)?.remove(0))
}

pub fn read_all(body: &str, variables: &[(&str, &str)], command_line: &str) -> Outcome<Vec<Draft>> {
    let script = Script::read(format!("#!/bin/sh\n{body}").as_bytes(), Some("job.sh".into()))?;
    let options = Options::of(Submitter::Sbatch);
    let words = Vec::from_iter(command_line.split_whitespace().map(OsString::from));
    read_options(
        &options,
        &script,
        &variables.iter().copied().collect(),
        &options.split_components(&words)?,
    )
}

fn warnings(body: &str) -> Vec<Line> {
    read(body, &[], "").unwrap().notices
}

fn refusal(body: &str) -> String {
    format!("{:?}", read(body, &[], "").err().unwrap().lines)
}

#[test]
fn the_command_line_beats_variables_which_beat_the_script() {
    let variables =
        [("SBATCH_ACCOUNT", "variable"), ("SBATCH_QOS", "variable"), ("SLURM_JOB_NAME", "no")];
    let script = "#SBATCH -A script -q script --wckey=first\n#SBATCH --wckey script\n";
    let spec = read(script, &variables, "-q typed").unwrap().spec;
    let labels = [spec.name, spec.wckey, spec.account, spec.qos].map(|label| label.to_string());
    assert_eq!(labels, ["job.sh", "script", "variable", "typed"]);
}

#[test]
fn rival_memory_options_clash_even_between_script_and_command_line() {
    let mut draft = read("#SBATCH --mem=1G\n", &[], "--mem-per-cpu=1G").unwrap();
    let rejection = format!("{:?}", draft.settle(&Variables::default()).err().unwrap());
    assert!(rejection.contains("--mem in the script and --mem-per-cpu on the command line"));
}

#[test]
fn a_component_inherits_labels_and_limits_but_not_its_shape() {
    let script = "#SBATCH -J a -t 5 -n4 --mem=1G\n#SBATCH hetjob\n#SBATCH --mem-per-cpu=2G -t 6\n";
    let drafts = read_all(script, &[], "-p x : -J b : -n2").unwrap();
    let shown = drafts.into_iter().map(|mut draft| {
        let spec = draft.settle(&Variables::default()).unwrap().spec;
        let (tasks, memory) = (spec.resources.tasks, spec.resources.memory.unwrap());
        format!(
            "{} {} {:?} {tasks:?} {memory:?}",
            spec.name,
            spec.time_limit.unwrap(),
            spec.partitions
        )
    });
    let limits = [5, 6].map(TimeLimit::Minutes);
    let expected = [
        format!("a {} [\"x\"] Some(4) PerNode(Megabytes(1024))", limits[0]),
        format!("b {} [] None PerCpu(Megabytes(2048))", limits[1]),
        format!("b {} [] Some(2) PerCpu(Megabytes(2048))", limits[1]),
    ];
    assert_eq!(Vec::from_iter(shown), expected);
    assert!(refusal(&"#SBATCH hetjob\n".repeat(128)).contains("at most 128 components"));
}

#[test]
fn a_script_submitted_for_a_user_cannot_borrow_roots_rights() {
    let is_root = nix::unistd::Uid::current().is_root();
    for (option, is_for_root) in [("--uid=0", true), ("--gid=0", true), ("--export-file=x", false)]
    {
        let script = format!("#SBATCH -n1\n#SBATCH hetjob\n#SBATCH {option}\n");
        let refused = format!("{:?}", read_all(&script, &[], "--uid=1").err().unwrap().lines);
        let cause = if is_for_root && !is_root { "only permitted by root" } else { "cannot give" };
        assert!(refused.contains(cause), "{refused}");
    }
}

#[test]
fn ignored_directives_are_pointed_out() {
    let body = "  #SBATCH -t 1\n##SBATCH -t 2\n#PBS -N x\nset -e\n#SBATCH -t 3\n#SBATCH is read by sbatch\n";
    assert_eq!(read(body, &[], "").unwrap().spec.time_limit, None);
    let expected = [
        "job.sh: line 2: #SBATCH is ignored because it is indented",
        "job.sh: line 6: #SBATCH is ignored after the first command, on line 5",
    ];
    assert_eq!(warnings(body), expected.map(Line::warning));
    assert_eq!(warnings("#PBS -N x\n#SBATCH --ignore-pbs\n"), []);
    assert_eq!(warnings(&"true\n#SBATCH -H\n".repeat(1000)).len(), 11);
}

#[test]
fn a_script_within_the_script_draws_no_warning() {
    assert_eq!(warnings("sbatch <<-'EOF'\n\t#!/bin/sh\n\t#SBATCH -t 1\n\tEOF\n"), []);
    assert_eq!(warnings("job = '''#!/bin/sh\n#SBATCH -t 1\n'''\n"), []);
    assert_eq!(warnings("cat <<EOF >x\n#!/bin/sh\nEOF\n#SBATCH -t 1\n").len(), 1);
    assert_eq!(
        warnings("cat <<<word; echo $((1 << 2))\necho $((1 << 2))\n#SBATCH -t 1\n").len(),
        1
    );
}

#[test]
fn a_bad_directive_is_refused_with_its_line() {
    for (body, words) in [
        ("\n#SBATCH --job-name=my job\n", "Invalid directive found in batch script: job"),
        ("\n#SBATCH --nodes = 2\n", "is not a valid node count"),
        ("\n#SBATCH -J\n#SBATCH -n2\n", "option requires an argument"),
        ("\n#SBATCH -J 'a\n", "Unmatched"),
        ("\n#SBATCH -n1 hetjob\n", "Invalid directive found in batch script: hetjob"),
        ("\n#SBATCH –time=7\n", "U+2013"),
        ("\n\u{feff}#SBATCH -t 7\n", "U+FEFF"),
        ("\n\u{a0}\n#SBATCH -t 7\n", "U+00A0"),
    ] {
        let refusal = refusal(body);
        assert!(refusal.contains(words) && refusal.contains("job.sh: line 3"), "{refusal}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_spelling_of_a_directive_counts(
        above in "((|[ \t]+|# [a-z '\"]*|##SBATCH -t 9|#SBATCH -t 9)\n){0,4}",
        line in "#SBATCH[ \t\u{a0}]{1,3}(-H )?(-t|-t[ \u{a0}]|--time=|--time\t)(7|'7'|\"7:00\")[ \u{a0}]?( #.*)?",
    ) {
        prop_assume!(!line.contains(['\0', '\r']));
        let draft = read(&format!("{above}{line}\ntrue\n"), &[], "").unwrap();
        prop_assert_eq!((draft.spec.time_limit, draft.notices), (Some(TimeLimit::Minutes(7)), Vec::new()));
    }

    #[test]
    fn no_directive_is_dropped_in_silence(
        above in "((|true|[ \u{a0}\u{feff}]|# x)\n){0,3}",
        line in "[ \t\u{a0}\u{feff}]{0,2}#SBATCH[ \u{a0}\u{200b}]?(--|–|—|-–)time[= \u{a0}]7",
    ) {
        if let Ok(draft) = read(&format!("{above}{line}\n"), &[], "") {
            prop_assert_eq!(draft.spec.time_limit.is_none(), !draft.notices.is_empty());
        }
    }
}
