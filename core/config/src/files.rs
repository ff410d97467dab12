//! Reads a configuration file together with those that it includes.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skerry_model::limits::MAX_INCLUDE_DEPTH;

use crate::syntax::{self, Line, Pair};
use crate::{ConfigError, Origin};

const MAX_TOTAL_BYTES: usize = 16 << 20;
const MAX_FILES: usize = 10_000;

#[derive(Default)]
pub struct Files {
    /// The latest `ClusterName`, which is `%c` in an `Include`.
    cluster_name: Option<String>,
    /// The chain of includes that is being read.
    open: Vec<PathBuf>,
    bytes_read: usize,
    files_read: usize,
    /// If set, it gathers each file that is read by name, with its lines.
    pub kept: Option<Vec<(PathBuf, Vec<Line>)>>,
}

impl Files {
    pub fn read(&mut self, path: &Path) -> Result<Vec<Line>, ConfigError> {
        let text = self.text_of(path).map_err(|cause| {
            Origin { file: path.into(), line: None }.error(format!("cannot be read: {cause}"))
        })?;
        let lines = self.lines_of(path, &text)?;
        if let Some(kept) = &mut self.kept {
            kept.push((path.into(), lines.clone()));
        }
        Ok(lines)
    }

    /// A file that is not there has no lines.
    pub fn read_optional(&mut self, path: &Path) -> Result<Vec<Line>, ConfigError> {
        match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            _ => self.read(path),
        }
    }

    fn text_of(&mut self, path: &Path) -> io::Result<String> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_TOTAL_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        self.bytes_read += bytes.len();
        self.files_read += 1;
        if self.bytes_read > MAX_TOTAL_BYTES || self.files_read > MAX_FILES {
            let limits = format!("{} MiB in {MAX_FILES} files", MAX_TOTAL_BYTES >> 20);
            return Err(io::Error::other(format!("a configuration is limited to {limits}")));
        }
        if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, ..]) {
            return Err(io::Error::other("it is UTF-16 or binary; save it as UTF-8"));
        }
        // Comments may be in any encoding.
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn lines_of(&mut self, path: &Path, text: &str) -> Result<Vec<Line>, ConfigError> {
        self.open.push(identity(path));
        let mut lines = Vec::new();
        for line in syntax::parse(&Arc::from(path), text)? {
            if let Some(name) = line.pairs().filter(|pair| pair.is("ClusterName")).last() {
                self.cluster_name = Some(name.value.to_ascii_lowercase());
            }
            if !line.head.is("Include") {
                lines.push(line);
            } else if line.head.value.is_empty() || !line.rest.is_empty() {
                return Err(line.head.origin.error("Include takes one file name"));
            } else {
                for target in self.targets_of(&line.head)? {
                    lines.extend(self.include(&target, &line.head.origin)?);
                }
            }
        }
        self.open.pop();
        Ok(lines)
    }

    fn include(&mut self, target: &Path, from: &Origin) -> Result<Vec<Line>, ConfigError> {
        let refuse =
            |cause: String| from.error(format!("cannot include {}: {cause}", target.display()));
        if self.open.contains(&identity(target)) {
            return Err(refuse("it includes itself".into()));
        }
        if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(refuse(format!("Include is limited to {MAX_INCLUDE_DEPTH} deep")));
        }
        let text = self.text_of(target).map_err(|cause| refuse(cause.to_string()))?;
        self.lines_of(target, &text)
    }

    /// A pattern with `*` or `?` may match nothing, as an empty `conf.d` does.
    fn targets_of(&self, include: &Pair) -> Result<Vec<PathBuf>, ConfigError> {
        let Pair { value, origin, .. } = include;
        let name = match &self.cluster_name {
            Some(cluster) => value.replace("%c", cluster),
            None if value.contains("%c") => {
                return Err(origin.error("%c in an Include needs a ClusterName before it"));
            }
            None => value.clone(),
        };
        let folder = origin.file.parent().unwrap_or(Path::new(""));
        if !name.contains(['*', '?']) {
            return Ok(vec![folder.join(name)]);
        }
        let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(&name);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
        let refuse = |cause: String| origin.error(format!("cannot include {name}: {cause}"));
        glob::glob_with(&pattern.to_string_lossy(), options)
            .map_err(|cause| refuse(cause.msg.into()))?
            .take(MAX_FILES + 1)
            .collect::<Result<_, _>>()
            .map_err(|cause| refuse(cause.to_string()))
    }
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
