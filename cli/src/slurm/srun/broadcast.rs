//! `--bcast`: copies the program, and perhaps its libraries, to the step's nodes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use skerry_model::Text;
use skerry_supervisor::stream::StepLaunch;

use super::NAME;
use super::extras::find_program;
use super::launch::Granted;
use crate::client::Link;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::job_options::Variables;
use crate::slurm::sbcast::{self, Transfer};

/// Every node is taken to have what lies here.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/usr/lib", "/lib64", "/usr/lib64"];
const LIBRARY_PATH: &[u8] = b"LD_LIBRARY_PATH=";
const FOLDER_SUFFIX: &str = "_libs";

/// Where the nodes have the program.
pub struct Copies {
    pub path: PathBuf,
    /// Each node has added its name, since they may share the folder.
    is_named_by_node: bool,
    has_libraries: bool,
}

impl Copies {
    /// Has a node's tasks run its copy.
    pub fn redirect(&self, launch: &mut StepLaunch, node: &str) {
        let mut path = self.path.as_os_str().as_bytes().to_vec();
        if self.is_named_by_node {
            path.extend([b"_", node.as_bytes()].concat());
        }
        if self.has_libraries {
            let earlier = launch.environment.iter().find_map(|it| it.strip_prefix(LIBRARY_PATH));
            let earlier = earlier.filter(|it| !it.is_empty()).map(|it| [b":", it].concat());
            let earlier = earlier.unwrap_or_default();
            launch
                .overrides
                .push([LIBRARY_PATH, &path, FOLDER_SUFFIX.as_bytes(), &earlier].concat());
        }
        if let Some(program) = launch.command.first_mut() {
            *program = path;
        }
    }

    fn transfer(&self, source: &Path, destination: impl Into<PathBuf>) -> Transfer {
        let length = u32::try_from(self.path.as_os_str().len()).ok();
        let node_name_at = length.filter(|_| self.is_named_by_node);
        Transfer { force: true, node_name_at, ..Transfer::new(source, destination) }
    }

    fn library_transfer(&self, library: &Path) -> Transfer {
        let folder = OsString::from_iter([self.path.as_os_str(), FOLDER_SUFFIX.as_ref()]);
        let destination = Path::new(&folder).join(library.file_name().unwrap_or_default());
        Transfer { make_folder: true, ..self.transfer(library, destination) }
    }
}

pub async fn send(
    link: &Link,
    Granted { part, job, step, .. }: &Granted,
    place: &Text,
    variables: &Variables,
) -> Outcome<Copies> {
    let program = Path::new(part.command.first().map(OsString::as_os_str).unwrap_or_default());
    let work_dir = Path::new(part.spec.process.work_dir.as_os_str());
    let source = find_program(program, work_dir, variables).ok_or_else(|| {
        Failure::error(format!("--bcast finds no program {} to copy", program.display()))
    })?;
    let is_named_by_node = place.is_empty() || place.as_bytes().ends_with(b"/");
    let mut path = work_dir.join(place.as_os_str());
    path.extend(is_named_by_node.then(|| format!("slurm_bcast_{}", step.id)));
    // Without `.` and doubled slashes, so that the offset of the node's name holds.
    let path = PathBuf::from_iter(path.components());

    let needed = if part.step.sends_libraries { libraries(&source).await } else { None };
    let kept = part.step.kept_folders.clone().unwrap_or(SYSTEM_FOLDERS.map(Into::into).into());
    let copies = Copies { path, is_named_by_node, has_libraries: needed.is_some() };
    let (_, mut access) = link.reach_job(&job.id.into(), None).await.map_err(|error| {
        Failure::of_call(&error, |text| Line::error(format!("cannot reach job {}: {text}", job.id)))
    })?;
    access.nodes.retain(|known| step.shares.iter().any(|share| share.node == known.node));
    sbcast::send(&access, &copies.transfer(&source, &copies.path)).await?;
    for library in needed.iter().flatten() {
        if !kept.iter().any(|folder| library.starts_with(folder)) {
            sbcast::send(&access, &copies.library_transfer(library)).await?;
        }
    }
    Ok(copies)
}

/// None, with a message, for what is no dynamic program.
async fn libraries(program: &Path) -> Option<Vec<PathBuf>> {
    let mut ldd = tokio::process::Command::new("ldd");
    let listing = ldd.arg(program).stdin(Stdio::null()).kill_on_drop(true).output().await;
    let Some(listing) = listing.ok().filter(|listing| listing.status.success()) else {
        Line::error(format!(
            "Cannot autodetect libraries for '{}' with ldd command; still sending the file but \
             ignoring send_libs",
            program.display()
        ))
        .print(NAME);
        return None;
    };
    Some(listing.stdout.split(|&byte| byte == b'\n').filter_map(library_in).collect())
}

/// Reads `NAME => PATH (ADDRESS)`. The loader has no arrow, and is never looked for along a path.
fn library_in(line: &[u8]) -> Option<PathBuf> {
    const ARROW: &[u8] = b" => ";
    let start = line.windows(ARROW.len()).position(|part| part == ARROW)? + ARROW.len();
    let end = line.windows(4).rposition(|part| part == b" (0x")?;
    Some(OsStr::from_bytes(line.get(start..end)?).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_libraries_that_were_found_by_name_are_copied() {
        let found = |line: &str| library_in(line.as_bytes());
        let spaced = "\tlibm.so.6 => /my libs/libm.so.6 (0x00007f)";
        assert_eq!(found(spaced), Some("/my libs/libm.so.6".into()));
        for line in ["\tlinux-vdso.so.1 (0x7f)", "\tliba.so => not found", "\t/lib64/ld.so (0x7f)"]
        {
            assert_eq!(found(line), None);
        }
    }
}
