//! `skerry member`: the machines that are enrolled.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
use skerry_model::Hostlist;
use skerry_proto::v1;

use super::{Listing, cause, client, if_any, print, seconds, state_word, time_cell};
use crate::own::health::table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the machines that are enrolled, and those that were removed
    List(Listing),
    /// Shut machines out at once; each comes back only by a token that is made later
    Remove {
        /// Their names, such as n[1-4]
        #[arg(required = true, value_name = "HOSTLIST")]
        names: Vec<Hostlist>,
    },
}

pub fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::List(Listing { json }) => {
            let members = client()?.members().map_err(cause)?;
            if *json {
                let members = Vec::from_iter(members.into_iter().map(object));
                return print(&format!("{:#}", json!({ "members": members })));
            }
            let heading = ["NAME", "STATE", "ROLE", "FROM", "TOKEN", "ENROLLED", "EXPIRES"];
            print(&table(heading, members.into_iter().map(row).collect()))
        }
        Command::Remove { names } => {
            let names = Hostlist::from_iter(names.iter().flat_map(Hostlist::names));
            client()?.remove_members(&names).map_err(cause).map(|()| ExitCode::SUCCESS)
        }
    }
}

fn row(listed: v1::ListedMember) -> [String; 7] {
    let state = state_word(listed.state().as_str_name());
    let member = listed.member.unwrap_or_default();
    let role = if member.is_login { "login" } else { "node" };
    [
        member.name,
        state,
        format!("{role}{}", if member.is_admin { ",admin" } else { "" }),
        if_any(&member.address).unwrap_or("socket").into(),
        if_any(&member.token_id).unwrap_or("-").into(),
        time_cell(Some(member.enrolled)),
        if member.removed.is_some() { "-".into() } else { time_cell(member.expires) },
    ]
}

fn object(listed: v1::ListedMember) -> Value {
    let state = state_word(listed.state().as_str_name());
    let member = listed.member.unwrap_or_default();
    json!({
        "name": member.name,
        "state": state,
        "login": member.is_login,
        "admin": member.is_admin,
        "key_sha256": String::from_iter(member.key.iter().map(|byte| format!("{byte:02x}"))),
        "address": if_any(&member.address),
        "token": if_any(&member.token_id),
        "enrolled": seconds(member.enrolled),
        "expires": member.expires.map(seconds),
        "removed": member.removed.map(seconds),
    })
}
