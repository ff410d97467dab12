//! `skerry token`: the tokens by which machines join.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use skerry_model::{Hostlist, ParseError, Uid};
use skerry_proto::v1;

use super::{Listing, cause, client, if_any, print, seconds, state_word, time_cell};
use crate::own::health::table;
use crate::slurm::display::user_name;

const DAY: Duration = Duration::from_secs(86_400);
const YEAR: Duration = DAY.saturating_mul(365);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token for `skerry agent --join`, on the controller's machine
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
    /// How long it lasts, such as 30m, 12h or 7d; `unlimited` if reusable [default: 1d; 365d if reusable]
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

fn issue(creation: &Creation, out: &mut dyn Write) -> Result<()> {
    let scope = v1::TokenScope {
        purpose: v1::TokenPurpose::Join.into(),
        nodes: creation.nodes.as_ref().map(Hostlist::to_string).unwrap_or_default(),
        is_reusable: creation.reusable,
        is_admin: creation.admin,
    };
    let Ttl(ttl) = creation.ttl.unwrap_or(Ttl(Some(if creation.reusable { YEAR } else { DAY })));
    let mut client = client()?;
    let (token, facts) = client.create_token(scope, ttl).map_err(cause)?;
    if let Err(error) = writeln!(out, "{}", token.reveal()).and_then(|()| out.flush()) {
        client.revoke_token(&facts.id).ok();
        return Err(error).context("cannot write the token");
    }
    if io::stderr().is_terminal() {
        eprintln!(
            "Token {} expires {}. Keep it in a file of mode 0600, and on the node run\n  \
             skerry agent --join CONTROLLER --token-file FILE",
            facts.id,
            time_cell(facts.expires)
        );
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
    let kind = match (scope.is_reusable, scope.is_admin) {
        (true, _) => "reusable",
        (false, true) => "admin",
        (false, false) => "plain",
    };
    [
        token.id,
        state,
        kind.into(),
        token.uses.to_string(),
        user_name(Uid(token.creator_uid)).to_string(),
        time_cell(Some(token.created)),
        time_cell(token.expires),
        if_any(&scope.nodes).unwrap_or("any").into(),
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
        "uses": token.uses,
        "creator": user_name(Uid(token.creator_uid)),
        "created": seconds(token.created),
        "expires": token.expires.map(seconds),
        "revoked": token.revoked.map(seconds),
    })
}
