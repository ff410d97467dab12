//! What a machine remembers of having joined, and how that is found again.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use prost::Message;

use super::Address;
use crate::NodeName;
use crate::spool::{credentials_in, write_private};

/// The file `joined` beside the key, in protobuf. It is written after the certificates.
#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(string, tag = "1")]
    pub node: String,
    /// A disk that was cloned must not make another machine this node.
    #[prost(string, tag = "2")]
    pub host: String,
    #[prost(bool, tag = "3")]
    pub is_login: bool,
    #[prost(string, repeated, tag = "4")]
    pub addresses: Vec<String>,
    /// By `--node`. Otherwise the controller finds the name anew at each join.
    #[prost(bool, tag = "5")]
    pub is_named: bool,
}

fn place_in(folder: &Path) -> PathBuf {
    credentials_in(folder).join("joined")
}

impl Record {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = place_in(folder);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let record = Self::decode(&*bytes).ok().filter(|record| !record.addresses().is_empty());
        let damaged = || format!("{} is damaged: remove it and join again", path.display());
        record.with_context(damaged).map(Some)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        write_private(&place_in(folder), &self.encode_to_vec())
    }

    pub fn addresses(&self) -> Vec<Address> {
        self.addresses.iter().filter_map(|address| address.parse().ok()).collect()
    }
}

/// The folder below `base` of the node that was asked for, or else of the one that this host joined as.
/// A machine that has yet to join gets the one named for it.
pub fn folder_among(base: &Path, asked: Option<&str>, own: &NodeName) -> Result<PathBuf> {
    let is_wanted = |record: &Record| match asked {
        Some(node) => record.node == node,
        None => record.host == own.host,
    };
    let named = base.join(&own.node);
    let folders = base.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found = Vec::from_iter(
        folders
            .filter(|folder| Record::read(folder).ok().flatten().is_some_and(|it| is_wanted(&it))),
    );
    if found.len() > 1 && !found.contains(&named) {
        bail!("this machine has joined as several nodes ({}): give --node", base.display());
    }
    Ok(found.pop().filter(|_| found.is_empty()).unwrap_or(named))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_enrolment_is_found_by_its_node_or_its_host() {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path();
        let joined = |folder: &str, node: &str, host: &str| {
            fs::create_dir_all(credentials_in(&base.join(folder))).unwrap();
            let (node, host, addresses) = (node.into(), host.into(), vec!["head:1".into()]);
            let record = Record { node, host, addresses, ..Record::default() };
            record.write(&base.join(folder)).unwrap();
        };
        let found = |asked: Option<&str>, host: &str| {
            let own = NodeName { node: asked.unwrap_or(host).into(), host: host.into() };
            let folder = folder_among(base, asked, &own).ok()?;
            Some(folder.file_name()?.to_str()?.to_owned())
        };
        joined("box", "gpu1", "box");
        joined("gpu2", "gpu2", "other");
        assert_eq!(found(Some("gpu1"), "box").unwrap(), "box");
        assert_eq!(found(None, "other").unwrap(), "gpu2");
        assert_eq!(found(None, "clone").unwrap(), "clone");
        joined("gpu3", "gpu3", "other");
        assert_eq!(found(None, "other"), None);
        fs::write(place_in(&base.join("box")), "").unwrap();
        assert!(Record::read(&base.join("box")).unwrap_err().to_string().contains("damaged"));
    }
}
