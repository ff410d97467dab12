//! What a job inherits from its submitter: variables, as `--export` chooses, and resource limits.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::sys::resource::{RLIM_INFINITY, getrlimit};
use skerry_model::limits::MAX_ENVIRONMENT_BYTES;
use skerry_model::{Text, parse_number};
pub use skerry_proto::v1::Environment;
use skerry_proto::v1::ResourceLimit;
use skerry_supervisor::RESOURCE_LIMITS;

use crate::slurm::failure::{Failure, Outcome};

/// Reads to the end, but fails as soon as more than `limit` bytes have come.
pub fn read_at_most(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        let problem = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}

/// Environment variables by name.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<OsString, OsString>);

impl<T: Into<OsString>> FromIterator<(T, T)> for Variables {
    fn from_iter<I: IntoIterator<Item = (T, T)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Variables {
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.0.get(name.as_ref()).map(OsString::as_os_str)
    }

    pub fn remove(&mut self, name: impl AsRef<OsStr>) {
        self.0.remove(name.as_ref());
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    fn slurms_own(&self) -> Self {
        self.0.iter().filter(|(name, _)| name.as_bytes().starts_with(b"SLURM_")).collect()
    }
}

fn split_assignment(item: &[u8]) -> (&OsStr, Option<&OsStr>) {
    let mut halves = item.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (halves.next().unwrap_or_default(), halves.next())
}

/// Splits at the commas outside quotes. As in Slurm, the quotes stay.
fn split_list(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut open_quote = None;
    list.split(move |&byte| {
        match (open_quote, byte) {
            (None, b'\'' | b'"') => open_quote = Some(byte),
            (Some(quote), _) if quote == byte => open_quote = None,
            _ => {}
        }
        open_quote.is_none() && byte == b','
    })
}

/// Reads `NAME=VALUE` entries that end in NUL, from a path or an open descriptor's number.
fn read_export_file(name: &Path) -> Outcome<Variables> {
    let descriptor =
        name.to_str().and_then(|name| parse_number::<u32>(name).ok()).filter(|&fd| fd > 2);
    let path = descriptor.map_or(name.into(), |fd| PathBuf::from(format!("/dev/fd/{fd}")));
    let file = File::open(path).map_err(|error| {
        Failure::error(format!("Could not open user environment file {}", name.display()))
            .because(error)
    })?;
    let bytes = read_at_most(file, MAX_ENVIRONMENT_BYTES)
        .map_err(|error| Failure::error(format!("cannot read {}: {error}", name.display())))?;
    let entries = bytes.split(|&byte| byte == 0).map(split_assignment);
    Ok(entries.filter_map(|(name, value)| Some((name, value?))).collect())
}

/// From `--export` and `--export-file`.
#[derive(Default)]
pub struct Export {
    pub list: Option<Text>,
    pub file: Option<PathBuf>,
    /// With srun, `ALL` keeps the caller's value of a variable that the list also sets.
    pub is_for_step: bool,
}

impl Export {
    fn lists(&self, keyword: &str) -> bool {
        let mut items = self.list.iter().flat_map(|list| split_list(list.as_bytes()));
        items.any(|item| item.eq_ignore_ascii_case(keyword.as_bytes()))
    }

    pub fn wants_login_environment(&self) -> bool {
        self.list.is_some() && !self.lists("ALL") && !self.lists("NIL")
    }

    fn variables(&self, inherited: &Variables) -> Outcome<Variables> {
        let mut chosen = match (&self.list, &self.file) {
            (None, Some(_)) => Variables::default(),
            (Some(_), _) if !self.lists("ALL") => inherited.slurms_own(),
            _ => inherited.clone(),
        };
        if let Some(file) = &self.file {
            chosen.0.append(&mut read_export_file(file)?.0);
        }
        let is_plain = |list: &Text| list.as_os_str().eq_ignore_ascii_case("ALL");
        if let Some(list) = self.list.as_ref().filter(|list| !is_plain(list)) {
            for (name, value) in split_list(list.as_bytes()).map(split_assignment) {
                let kept = inherited.get(name).filter(|_| self.is_for_step && self.lists("ALL"));
                if let Some(value) = kept.or(value).or_else(|| inherited.get(name)) {
                    chosen.set(name, value);
                }
            }
            if !self.is_for_step {
                chosen.set("SLURM_EXPORT_ENV", list.as_os_str());
            }
        }
        Ok(chosen)
    }

    pub fn environment(
        &self,
        inherited: &Variables,
        added: &BTreeMap<&str, String>,
    ) -> Outcome<Environment> {
        let mut chosen = self.variables(inherited)?;
        added.iter().for_each(|(name, value)| chosen.set(name, value));
        let named = chosen.0.iter().filter(|(name, _)| !name.is_empty());
        let variables = Vec::from_iter(
            named.map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()),
        );
        if variables.iter().map(|entry| entry.len() + 1).sum::<usize>() > MAX_ENVIRONMENT_BYTES {
            let limit = MAX_ENVIRONMENT_BYTES >> 20;
            return Err(Failure::error(format!(
                "the environment is larger than the limit of {limit} MiB"
            )));
        }
        let limits = RESOURCE_LIMITS.into_iter().filter_map(|(name, resource)| {
            let (soft, _) = getrlimit(resource).ok()?;
            Some(ResourceLimit { name: name.into(), soft: (soft != RLIM_INFINITY).then_some(soft) })
        });
        Ok(Environment { variables, limits: limits.collect() })
    }
}
