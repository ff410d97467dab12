//! Every example in deploy/examples, saved again as people and their editors save files.

use std::path::{Path, PathBuf};

use crate::harness::Cluster;

/// A way of saving a file, and what it makes of the text.
type Variant = (&'static str, fn(&str) -> String);

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

fn with_keys(text: &str, change: fn(&str) -> String) -> String {
    let pair = |word: &str| match word.split_once('=') {
        Some((key, value)) => format!("{}={value}", change(key)),
        None => word.into(),
    };
    each_line(text, |line| Vec::from_iter(line.split(' ').map(pair)).join(" "))
}

/// The files with this extension, in every folder of the examples.
fn examples(extension: &str) -> Vec<PathBuf> {
    let mut folders = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/examples")];
    let mut files = Vec::new();
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() { folders.push(path) } else { files.push(path) }
        }
    }
    files.retain(|path| path.extension().is_some_and(|it| it == extension));
    assert!(!files.is_empty());
    files
}

#[test]
fn configurations_mean_the_same_however_they_are_saved() {
    let variants: &[Variant] = &[
        ("CRLF", |text| text.replace('\n', "\r\n")),
        ("a BOM", |text| format!("\u{feff}{text}")),
        ("no last line end", |text| text.trim_end().into()),
        ("capital keys", |text| with_keys(text, str::to_uppercase)),
        ("small keys", |text| with_keys(text, str::to_lowercase)),
        ("spaces at the ends", |text| each_line(text, |line| format!("  {line} \t"))),
        ("spaces around =", |text| text.replace('=', " = ")),
        ("tabs", |text| text.replace(' ', "\t")),
        ("non-breaking spaces", |text| text.replace(' ', "\u{a0}")),
    ];
    for main in examples("conf").iter().filter(|path| path.ends_with("slurm.conf")) {
        let copy = tempfile::tempdir().unwrap();
        let load = |change: fn(&str) -> String| {
            for file in main.parent().unwrap().read_dir().unwrap().map(Result::unwrap) {
                let text = std::fs::read_to_string(file.path()).unwrap();
                std::fs::write(copy.path().join(file.file_name()), change(&text)).unwrap();
            }
            let loaded = skerry_config::load(Some(&copy.path().join("slurm.conf")));
            loaded
                .map(|it| format!("{:?} {:?}", it.settings, it.notices))
                .map_err(|it| it.to_string())
        };
        let original = load(str::to_owned).unwrap();
        for (name, change) in variants {
            let read = load(*change);
            assert!(
                read.as_ref() == Ok(&original),
                "{} with {name}: {:?}",
                main.display(),
                read.err()
            );
        }
    }
}

#[test]
fn scripts_ask_for_the_same_or_are_told_the_cause() {
    let harmless: &[Variant] = &[
        ("a BOM", |text| format!("\u{feff}{text}")),
        ("no last line end", |text| text.trim_end().into()),
        ("spaces after directives", |text| {
            each_line(text, |line| {
                format!("{line}{}", if line.starts_with('#') { " \t" } else { "" })
            })
        }),
        ("tabs", |text| text.replace("#SBATCH ", "#SBATCH \t ")),
        ("non-breaking spaces", |text| text.replace("#SBATCH ", "#SBATCH\u{a0}")),
    ];
    let explained: &[Variant] = &[
        ("DOS line breaks", |text| text.replace('\n', "\r\n")),
        ("must start with #!", |text| format!(" {text}")),
        ("did you mean --nodes?", |text| text.replace("#SBATCH --nodes", "#SBATCH --Nodes")),
        ("#SBATCH, in capitals", |text| text.replace("#SBATCH", "#sbatch")),
        ("because it is indented", |text| text.replace("#SBATCH", " #SBATCH")),
        ("no space after the #", |text| text.replace("#SBATCH", "# SBATCH")),
        ("no space around the =", |text| text.replace("--job-name=", "--job-name =")),
        ("no space around the =", |text| text.replace("--time=", "--time= ")),
        ("a space follows the backslash", |text| format!("{text}echo \\ \n  more\n")),
    ];
    let cluster =
        Cluster::with_agents("NodeName=n[3-4] CoresPerSocket=32 Gres=gpu:a100:8", &["n3", "n4"]);
    let submit = |text: String| {
        cluster.write("job.sh", text);
        cluster.sh("job=$(SKERRY_EXPLAIN=1 sbatch -H --parsable job.sh) && scontrol show job $job |
             grep -oE '(JobName|TimeLimit|Num[A-Za-z]+|ReqTRES|[A-Za-z]+Per[A-Za-z:*]+)=[^ ]*'")
    };
    for path in examples("sh") {
        let text = std::fs::read_to_string(&path).unwrap();
        let original = submit(text.clone());
        assert!(original.starts_with("JobName="), "{}: {original}", path.display());
        for (name, change) in harmless {
            assert_eq!(submit(change(&text)), original, "{} with {name}", path.display());
        }
        for (cause, change) in explained {
            let said = submit(change(&text));
            assert!(said.contains(cause), "{}: no {cause:?} in {said}", path.display());
        }
    }
}
