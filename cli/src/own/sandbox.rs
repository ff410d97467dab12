//! Says what to change when the sandbox of the controller's unit stands in a site's way.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail};
use nix::sys::stat::Mode;
use nix::unistd::{User, geteuid};

/// Through these, the usual mail programs hand a letter to Exim, Postfix or Sendmail.
const MAIL_HELPERS: [&str; 2] = ["/usr/sbin/sendmail", "/usr/sbin/postdrop"];

/// How to make `folder` writable, if that is what failed.
pub fn advice(error: &io::Error, folder: &Path) -> Option<String> {
    let folder = folder.display();
    match error.kind() {
        ErrorKind::ReadOnlyFilesystem => Some(format!(
            "if systemd's sandbox is the cause, make the folder, and add ReadWritePaths={folder} \
             under [Service] with `systemctl edit skerry-controller`"
        )),
        ErrorKind::PermissionDenied => {
            let user = User::from_uid(geteuid()).ok()??.name;
            Some(format!(
                "this daemon runs as {user}, so run `install -d -o {user} {folder}`, and let that \
                 user pass through the folders above"
            ))
        }
        _ => None,
    }
}

/// Adds [`advice`] to a failure to use the state folder.
pub fn explain_state(error: anyhow::Error, folder: &Path) -> anyhow::Error {
    let cause = error.root_cause().downcast_ref::<io::Error>();
    let is_writable = || nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK).is_ok();
    match cause.filter(|_| !is_writable()).and_then(|cause| advice(cause, folder)) {
        Some(advice) => anyhow::anyhow!("{error:#}; {advice}"),
        None => error,
    }
}

/// Under `PrivateTmp=`, systemd would delete the state at every stop.
pub fn refuse_private_tmp(state: &Path) -> Result<()> {
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let existing = state.ancestors().find_map(|folder| folder.canonicalize().ok());
    if existing.is_some_and(|folder| is_in_private_tmp(&folder, &mounts)) {
        bail!(
            "the state in {} would be deleted at every stop, since this service has a private /tmp: \
             move StateSaveLocation, or set PrivateTmp=no with `systemctl edit skerry-controller`",
            state.display()
        );
    }
    Ok(())
}

fn is_in_private_tmp(path: &Path, mountinfo: &str) -> bool {
    let mounts = mountinfo.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(3);
        Some((fields.next()?, fields.next()?))
    });
    // Of equals this is the last, which covers the others.
    let nearest = mounts.filter(|(_, at)| path.starts_with(at)).max_by_key(|(_, at)| at.len());
    nearest.is_some_and(|(source, _)| source.contains("/systemd-private-"))
}

/// Said beforehand, since `mail` often exits 0 without waiting for the helper that fails.
pub fn warn_of_blocked_mail() {
    let set_id = (Mode::S_ISUID | Mode::S_ISGID).bits();
    let is_set_id = |path: &&str| std::fs::metadata(path).is_ok_and(|it| it.mode() & set_id != 0);
    if !geteuid().is_root()
        && nix::sys::prctl::get_no_new_privs().unwrap_or(false)
        && let Some(helper) = MAIL_HELPERS.into_iter().find(is_set_id)
    {
        tracing::warn!(
            "mail cannot leave through {helper}, which needs privileges that this service may not \
             gain: see /usr/share/doc/skerry/examples/config/local-mail.conf"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_tmp_is_told_from_what_is_mounted_around_and_inside_it() {
        let mounts = "\
1 0 8:1 / / ro - ext4 /dev/sda1 rw
2 1 0:30 / /tmp rw - tmpfs tmpfs rw
3 2 0:30 /systemd-private-1f-skerry-controller.service-Ab/tmp /tmp rw - tmpfs tmpfs rw
4 3 8:1 /srv/state /tmp/bound rw - ext4 /dev/sda1 rw";
        let is_private = |path| is_in_private_tmp(Path::new(path), mounts);
        assert!(is_private("/tmp") && is_private("/tmp/state"));
        assert!(!is_private("/tmpfs") && !is_private("/var/lib") && !is_private("/tmp/bound/a"));
    }

    #[test]
    fn a_folder_that_cannot_be_written_comes_with_its_remedy() {
        let explained = |kind: ErrorKind| {
            let error = anyhow::Error::from(io::Error::from(kind)).context("cannot use it");
            format!("{:#}", explain_state(error, Path::new("/nonexistent/skerry")))
        };
        let read_only = explained(ErrorKind::ReadOnlyFilesystem);
        assert!(read_only.starts_with("cannot use it: "), "{read_only}");
        assert!(read_only.contains("ReadWritePaths=/nonexistent/skerry "), "{read_only}");
        assert!(!explained(ErrorKind::AddrInUse).contains(';'));
    }
}
