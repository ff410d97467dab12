//! `skerry token`: the tokens by which machines join, and people see the dashboard.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::unistd::User;
use serde_json::{Value, json};
use skerry_model::{Hostlist, ParseError, Text, Uid};
use skerry_proto::v1;

use super::{Listing, cause, client, if_any, print, seconds, state_word, time_cell};
use crate::own::health::table;
use crate::slurm::display::user_name;

const DAY: Duration = Duration::from_secs(86_400);
const MONTH: Duration = DAY.saturating_mul(30);
const YEAR: Duration = DAY.saturating_mul(365);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token for `skerry agent --join` or the dashboard, on the controller's machine
    Create(Creation),
    /// List the tokens, without their secrets
    List(Listing),
    /// Make a token useless; the machines that joined by it stay
    Revoke {
        /// As `skerry token list` shows it
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Creation {
    /// Enrol these names, such as n[1-4], once each [default: one machine, under any free name]
    #[arg(long, value_name = "HOSTLIST")]
    nodes: Option<Hostlist>,
    /// Enrol each of the names again and again, but only from its own address: for stateless images
    #[arg(long, requires = "nodes", conflicts_with = "admin")]
    reusable: bool,
    /// Let administrators act from the machine, whose root thereby controls the cluster
    #[arg(long)]
    admin: bool,
    /// Open the dashboard and the metrics, and enrol nothing
    #[arg(long, conflicts_with_all = ["nodes", "reusable", "admin"])]
    dashboard: bool,
    /// Show only what PrivateData lets this user see, by name or uid [default: everything]
    #[arg(long, value_name = "NAME", requires = "dashboard")]
    user: Option<String>,
    /// Give it as a link that logs a browser in
    #[arg(long, requires = "dashboard")]
    link: bool,
    /// How long it lasts, such as 30m, 12h or 7d; `unlimited` if reusable or for the dashboard [default: 1d; 365d if reusable; 30d for the dashboard]
    #[arg(long, value_name = "TIME", value_parser = parse_ttl)]
    ttl: Option<Ttl>,
    /// Write it to this new file, with mode 0600 [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

/// None is unlimited.
#[derive(Clone, Copy)]
struct Ttl(Option<Duration>);

fn parse_ttl(text: &str) -> Result<Ttl, ParseError> {
    let is_unlimited = text.eq_ignore_ascii_case("unlimited");
    (!is_unlimited).then(|| skerry_config::parse_lifetime(text)).transpose().map(Ttl)
}

pub fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::Create(creation) => create(creation).map(|()| ExitCode::SUCCESS),
        Command::List(Listing { json }) => {
            let tokens = client()?.tokens().map_err(cause)?;
            if *json {
                let tokens = Vec::from_iter(tokens.into_iter().map(object));
                return print(&format!("{:#}", json!({ "tokens": tokens })));
            }
            let heading = ["ID", "STATE", "KIND", "USES", "CREATOR", "CREATED", "EXPIRES", "NODES"];
            print(&table(heading, tokens.into_iter().map(row).collect()))
        }
        Command::Revoke { id } => {
            // Whoever has pasted a whole token has shown it around, and wants it gone all the more.
            let id = id.parse().map_or(id.to_ascii_lowercase(), |it: skerry_proto::Token| it.id());
            client()?.revoke_token(&id).map_err(cause).map(|()| ExitCode::SUCCESS)
        }
    }
}

fn create(creation: &Creation) -> Result<()> {
    if creation.nodes.as_ref().is_some_and(Hostlist::is_empty) {
        bail!("--nodes names no node");
    }
    let Some(path) = &creation.out else { return issue(creation, &mut io::stdout()) };
    // First, so that a wrong path leaves no token behind.
    let mut file = new_private_file(path)
        .with_context(|| format!("cannot make the new file {}", path.display()))?;
    issue(creation, &mut file).inspect_err(|_| drop(fs::remove_file(path)))
}

/// Nobody else can have it open, or have put a link in its place.
fn new_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

impl Creation {
    fn scope(&self) -> Result<v1::TokenScope> {
        use v1::TokenPurpose::{Dashboard, Join};
        let (uid, gid) = self.user.as_deref().map(ids_of).transpose()?.unzip();
        Ok(v1::TokenScope {
            purpose: if self.dashboard { Dashboard } else { Join }.into(),
            nodes: self.nodes.as_ref().map(Hostlist::to_string).unwrap_or_default(),
            is_reusable: self.reusable,
            is_admin: self.admin,
            uid,
            gid: gid.unwrap_or_default(),
        })
    }

    fn lifetime(&self) -> Option<Duration> {
        match self.ttl {
            Some(Ttl(given)) => given,
            None if self.reusable => Some(YEAR),
            None if self.dashboard => Some(MONTH),
            None => Some(DAY),
        }
    }
}

/// A uid that has no name here, as in many containers, is in no group that matters.
fn ids_of(user: &str) -> Result<(u32, u32)> {
    const NO_GROUP: u32 = 65534;
    let number = skerry_model::parse_number::<u32>(user).ok();
    let by_number = || User::from_uid(number?.into()).ok().flatten();
    let known = User::from_name(user).ok().flatten().or_else(by_number);
    let ids = known.map(|it| (it.uid.as_raw(), it.gid.as_raw())).or(number.zip(Some(NO_GROUP)));
    ids.with_context(|| format!("there is no user {}", Text::from(user)))
}

fn issue(creation: &Creation, out: &mut dyn Write) -> Result<()> {
    const OFF: &str = "the dashboard is off: set DashboardAddress, and restart the controller";
    let (scope, mut client) = (creation.scope()?, client()?);
    let made = client.create_token(scope, creation.lifetime()).map_err(cause)?;
    let text = if creation.link { made.link().context(OFF) } else { Ok(made.token.reveal()) };
    let written = text.and_then(|text| {
        writeln!(out, "{text}").and_then(|()| out.flush()).context("cannot write the token")
    });
    written.inspect_err(|_| drop(client.revoke_token(&made.facts.id)))?;
    if io::stderr().is_terminal() {
        let advice = match (creation.dashboard, &made.dashboard_url) {
            (true, Some(url)) => format!("It opens {url}"),
            (true, None) => format!("For now {OFF}"),
            (false, _) => "Keep it in a file of mode 0600, and on the node run\n  \
                 skerry agent --join CONTROLLER --token-file FILE"
                .into(),
        };
        eprintln!("Token {} expires {}. {advice}", made.facts.id, time_cell(made.facts.expires));
    }
    Ok(())
}

fn parts(listed: v1::ListedToken) -> (v1::Token, v1::TokenScope, String) {
    let state = state_word(listed.state().as_str_name());
    let mut token = listed.token.unwrap_or_default();
    let scope = token.scope.take().unwrap_or_default();
    (token, scope, state)
}

fn row(listed: v1::ListedToken) -> [String; 8] {
    let (token, scope, state) = parts(listed);
    let is_for_dashboard = scope.purpose() == v1::TokenPurpose::Dashboard;
    let kind = match scope.uid {
        Some(uid) => format!("dashboard:{}", user_name(Uid(uid))),
        None if is_for_dashboard => "dashboard".into(),
        None if scope.is_reusable => "reusable".into(),
        None if scope.is_admin => "admin".into(),
        None => "plain".into(),
    };
    [
        token.id,
        state,
        kind,
        token.uses.to_string(),
        user_name(Uid(token.creator_uid)).to_string(),
        time_cell(Some(token.created)),
        time_cell(token.expires),
        if_any(&scope.nodes).unwrap_or(if is_for_dashboard { "-" } else { "any" }).into(),
    ]
}

fn object(listed: v1::ListedToken) -> Value {
    let (token, scope, state) = parts(listed);
    json!({
        "id": token.id,
        "state": state,
        "purpose": state_word(scope.purpose().as_str_name()),
        "nodes": if_any(&scope.nodes),
        "reusable": scope.is_reusable,
        "admin": scope.is_admin,
        "user": scope.uid.map(|uid| user_name(Uid(uid))),
        "uses": token.uses,
        "creator": user_name(Uid(token.creator_uid)),
        "created": seconds(token.created),
        "expires": token.expires.map(seconds),
        "revoked": token.revoked.map(seconds),
    })
}
