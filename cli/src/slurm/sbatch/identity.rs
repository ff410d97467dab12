//! `--uid` and `--gid`. sbatch becomes that user before it calls, so the kernel vouches as ever.

use std::ffi::CString;

use nix::unistd::{self, Gid, Uid, User};

use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::job_options::Conduct;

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
