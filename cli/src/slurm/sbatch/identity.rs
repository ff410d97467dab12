//! `--uid` and `--gid`. sbatch becomes that user before it calls, so the kernel vouches as ever.

use std::ffi::CString;

use nix::unistd::{self, Gid, Uid, User};

use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::job_options::{Conduct, Draft, USAGE_STATUS, Words};

/// A script that root submits for somebody else may be theirs. So it does not get to choose whose
/// job it is, or to have root read a file into the job's variables.
pub fn check_script(scripted: &[Draft], command_line: &[Words<'_>]) -> Outcome<()> {
    if !command_line.iter().any(|words| words.has("uid")) {
        return Ok(());
    }
    for name in ["uid", "gid", "export-file"] {
        if scripted.iter().any(|draft| draft.has(name)) {
            let message = format!("a script that is submitted with --uid cannot give --{name}");
            let failure = Failure::error(message).because("give it on the command line");
            return Err(failure.with_status(USAGE_STATUS));
        }
    }
    Ok(())
}

/// A heterogeneous job has one owner.
pub fn check_same(earlier: &Conduct, later: &Conduct) -> Outcome<()> {
    let owner = |conduct: &Conduct| (conduct.user.as_ref().map(|user| user.uid), conduct.group);
    if owner(earlier) == owner(later) {
        return Ok(());
    }
    Err(Failure::error("--uid and --gid must be the same for every component")
        .with_status(USAGE_STATUS))
}

/// Call it when every file has been read, since the user may not be able to.
pub fn assume(conduct: &Conduct) -> Outcome<()> {
    let user = conduct.user.as_ref();
    let Some(group) = conduct.group.or(user.map(|user| user.gid)) else { return Ok(()) };
    switch(user, group)
        .map_err(|error| Failure::error(format!("cannot take on --uid or --gid: {error}")))
}

fn switch(user: Option<&User>, group: Gid) -> nix::Result<()> {
    if let Some(user) = user {
        let name = CString::new(user.name.as_str()).map_err(|_| nix::Error::EINVAL)?;
        unistd::initgroups(&name, group)?;
    }
    unistd::setgid(group)?;
    unistd::setuid(user.map_or(Uid::current(), |user| user.uid))
}
