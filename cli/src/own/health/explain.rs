//! `skerry health explain`: what an agent would make of a saved log.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use skerry_agent::health::{Explanation, Ruling, explain};
use skerry_model::{Check, Text, Verdict};

use super::listing::table;

#[derive(clap::Args)]
pub struct Options {
    /// Saved from dmesg, journalctl, syslog or Fabric Manager; - is standard input
    file: PathBuf,
    /// The slurm.conf with the site's verdicts [default: the one that the daemons would find]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn text(options: &Options) -> Result<String> {
    let config = crate::own::config::locate(options.config.as_deref());
    let loaded = config.as_deref().map(skerry_config::inspect).transpose()?;
    let settings = loaded.map(|loaded| loaded.settings.agent.health).unwrap_or_default();
    let errors = open(&options.file)
        .and_then(|log| Ok(explain(log, &settings)?))
        .with_context(|| format!("cannot read {}", options.file.display()))?;
    Ok(match &errors[..] {
        _ if options.json => {
            format!("{:#}", json!({ "errors": Vec::from_iter(errors.iter().map(object)) }))
        }
        [] => "It tells of no Xid, SXid or lost GPU.".into(),
        _ => {
            let heading = ["LINE", "COUNT", "DEVICE", "ERROR", "VERDICT", "MEANING"];
            format!("{}\n\n{}", table(heading, errors.iter().map(row).collect()), outcome(&errors))
        }
    })
}

/// Refuses what would otherwise pass for a log without errors, or never end.
fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    let mut log: Box<dyn BufRead> = if path == "-" {
        Box::new(io::stdin().lock())
    } else {
        let file = File::open(path)?;
        let is_device = file.metadata()?.file_type().is_char_device();
        ensure!(!is_device, "it is a device; try: dmesg | skerry health explain -");
        Box::new(BufReader::new(file))
    };
    let start = log.fill_buf()?;
    for (mark, what) in [
        (&b"\x1f\x8b"[..], "compressed with gzip"),
        (b"\xfd7zXZ", "compressed with xz"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
        (b"BZh", "compressed with bzip2"),
        (b"PK\x03\x04", "a zip archive"),
        (b"LPKSHHRH", "one of journald's own files"),
        (b"\xff\xfe", "in UTF-16"),
        (b"\xfe\xff", "in UTF-16"),
    ] {
        ensure!(!start.starts_with(mark), "it is {what}, and not plain text");
    }
    Ok(log)
}

fn row(Explanation { first_line, lines, address, ruling }: &Explanation) -> [String; 6] {
    let Ruling { check, code, verdict, words } = ruling;
    [
        first_line.to_string(),
        lines.to_string(),
        address.to_string(),
        format!("{check} {code}"),
        verdict.to_string(),
        words.clone(),
    ]
}

fn object(Explanation { first_line, lines, address, ruling }: &Explanation) -> Value {
    json!({
        "first_line": first_line,
        "lines": lines,
        "device": address.to_string(),
        "check": ruling.check.word(),
        "code": ruling.code,
        "verdict": ruling.verdict.word(),
        "words": Text::from(ruling.words.as_str()).to_string(),
    })
}

fn outcome(errors: &[Explanation]) -> String {
    let is_gpu = |it: &&Explanation| it.ruling.check == Check::Xid && it.ruling.verdict.is_fault();
    let mut gpus = Vec::from_iter(errors.iter().filter(is_gpu).map(|it| it.address.to_string()));
    gpus.sort();
    gpus.dedup();
    let drains = errors.iter().any(|it| it.ruling.verdict == Verdict::Drain);
    let withhold = (!gpus.is_empty()).then(|| format!("withhold the GPU at {}", gpus.join(", ")));
    match (drains, withhold) {
        (true, Some(withhold)) => format!("Skerry would drain the node and {withhold}."),
        (true, None) => "Skerry would drain the node.".into(),
        (false, Some(withhold)) => format!("Skerry would {withhold}."),
        (false, None) => "Skerry would take nothing out of service.".into(),
    }
}
