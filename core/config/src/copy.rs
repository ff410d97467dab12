//! A configuration as the controller hands it to nodes: a few files that load from any one folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::syntax::{Line, Pair};
use crate::values::is_among;
use crate::{ConfigError, keys};

/// The keys whose relative paths start from the folder of slurm.conf.
const ANCHORED_KEYS: &str = "Prolog Epilog PrologSlurmctld EpilogSlurmctld TaskProlog TaskEpilog \
    SrunProlog SrunEpilog SubmitFilter";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopiedFile {
    /// With no folder.
    pub name: String,
    pub text: String,
}

/// `read` has the lines of the main file and then of each companion, with their includes in place.
///
/// Passwords stand in comments, and in keys that Skerry has no use for. So neither is copied.
pub fn of(source: &Path, read: &[(PathBuf, Vec<Line>)]) -> Result<Vec<CopiedFile>, ConfigError> {
    let Some(((_, main), companions)) = read.split_first() else { return Ok(Vec::new()) };
    let (mut hardware, mut text) = (Hardware::default(), String::new());
    for line in main {
        let is_record = crate::load::is_record(&line.head);
        let mut pairs = Vec::new();
        for pair in line.pairs().filter(|pair| is_record || keys::is_honoured(&pair.key)) {
            let value = match &pair.value {
                empty if empty.is_empty() => String::new(),
                _ if is_record && pair.is("Hardware") => hardware.name_for(pair)?,
                path if !is_record && is_among(&pair.key, ANCHORED_KEYS) => {
                    source.with_file_name("").join(path).to_string_lossy().into()
                }
                value => value.clone(),
            };
            pairs.push(written(&pair.key, &value));
        }
        text += &line_of(pairs);
    }
    let mut files = vec![CopiedFile { name: "slurm.conf".into(), text }];
    for (path, lines) in companions {
        let copied =
            |line: &Line| line_of(line.pairs().map(|it| written(&it.key, &it.value)).collect());
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        files.push(CopiedFile { name, text: lines.iter().map(copied).collect() });
    }
    files.extend(hardware.0.into_values());
    Ok(files)
}

fn line_of(pairs: Vec<String>) -> String {
    if pairs.is_empty() { String::new() } else { pairs.join(" ") + "\n" }
}

fn written(key: &str, value: &str) -> String {
    let escaped = value.replace('\\', "\\\\").replace('#', "\\#").replace('"', "\\\"");
    // Without quotes, these would run on into the next word or stop short.
    if value.is_empty() || value.ends_with(',') || value.contains(char::is_whitespace) {
        format!("{key}=\"{escaped}\"")
    } else {
        format!("{key}={escaped}")
    }
}

/// The files that `Hardware=` names, by where they lie on the controller.
#[derive(Default)]
struct Hardware(BTreeMap<PathBuf, CopiedFile>);

impl Hardware {
    fn name_for(&mut self, Pair { value, origin, .. }: &Pair) -> Result<String, ConfigError> {
        if skerry_topology::builtin_names().any(|name| name.eq_ignore_ascii_case(value)) {
            return Ok(value.clone());
        }
        let path = origin.file.with_file_name("").join(value);
        if let Some(known) = self.0.get(&path) {
            return Ok(known.name.clone());
        }
        // A line of defaults may name a file that no node goes on to use.
        let text = match skerry_topology::read_text(&path.to_string_lossy()) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(value.clone()),
            read => read.map_err(|error| origin.error(format!("Hardware: {error}")))?,
        };
        let name = format!("hardware-{}", self.0.len() + 1);
        self.0.insert(path, CopiedFile { name: name.clone(), text });
        Ok(name)
    }
}
