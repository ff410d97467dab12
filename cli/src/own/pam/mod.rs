//! `skerry pam`, which `pam_exec` runs for each SSH login, and `skerry login-env`, for the login's shell.

mod session;
mod stack;

use std::ffi::CString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use nix::unistd::{Group, User, getgrouplist};
use skerry_agent::logins::{self, Tenancy};
use skerry_model::{Text, Uid};
use skerry_proto::dial::{RunDir, SYSTEM_RUN_DIR};

#[derive(clap::Args)]
pub struct Options {
    /// Users who may always log in, and join no job. Root is always one
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    allow_users: Vec<String>,
    /// Groups whose members may
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    allow_groups: Vec<String>,
    // Not $SKERRY_RUN_DIR, since a user may have a say in PAM's environment.
    /// The folder of the agent's sockets
    #[arg(long, value_name = "DIR", default_value = SYSTEM_RUN_DIR)]
    run_dir: PathBuf,
    /// The folder of PAM's configuration
    #[arg(long, value_name = "DIR", default_value = "/etc/pam.d")]
    pam_dir: PathBuf,
}

fn item(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set: this command is for pam_exec"))
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let opens_session = match item("PAM_TYPE")?.as_str() {
        "account" => false,
        "open_session" => true,
        "close_session" => return Ok(ExitCode::SUCCESS),
        // A success could be taken for proof of who the user is.
        other => bail!("this command belongs on PAM's account and session lines, not on {other}"),
    };
    let name = item("PAM_USER")?;
    let Some(user) = options.needing_a_job(&name)? else { return Ok(ExitCode::SUCCESS) };
    let run_dir = RunDir(options.run_dir.clone());
    let tenancy = match opens_session {
        false => logins::admit(&run_dir, user),
        true => stack::check(&options.pam_dir, &item("PAM_SERVICE")?)
            .and_then(|()| logins::join(&run_dir, user, session::process()?)),
    };
    let Some(Tenancy { job, .. }) = tenancy.context("access denied")? else {
        bail!(
            "access denied: {name} has no running job on this node; get one with salloc or sbatch"
        );
    };
    if opens_session {
        writeln!(io::stdout(), "skerry: this login is part of job {job}, and ends with it").ok();
    }
    Ok(ExitCode::SUCCESS)
}

impl Options {
    /// None for the exceptions. Names come first, since the name service may be what is broken.
    fn needing_a_job(&self, name: &str) -> Result<Option<Uid>> {
        if name == "root" || self.allow_users.iter().any(|allowed| allowed == name) {
            return Ok(None);
        }
        let user = User::from_name(name).ok().flatten();
        let user = user.with_context(|| format!("access denied: there is no user {name}"))?;
        let is_exempt = user.uid.is_root() || self.is_in_allowed_group(&user);
        Ok((!is_exempt).then_some(Uid(user.uid.as_raw())))
    }

    fn is_in_allowed_group(&self, user: &User) -> bool {
        let name = CString::new(&*user.name).ok().filter(|_| !self.allow_groups.is_empty());
        let own = name.and_then(|name| getgrouplist(&name, user.gid).ok()).unwrap_or_default();
        let mut allowed = self.allow_groups.iter().filter_map(|it| Group::from_name(it).ok()?);
        allowed.any(|group| own.contains(&group.gid))
    }
}

/// Prints nothing outside a job's login, and never fails, so that every shell's profile may run it.
pub fn print_environment() -> ExitCode {
    let mut tenancies = RunDir::for_commands().into_iter().map(|dir| logins::recognise(&dir));
    let tenancy = tenancies.find_map(|tenancy| tenancy.ok()?);
    for variable in tenancy.into_iter().flat_map(|tenancy| tenancy.variables) {
        let quoted = Text::from(variable).to_string().replace('\'', r"'\''");
        writeln!(io::stdout(), "export '{quoted}'").ok();
    }
    ExitCode::SUCCESS
}
