//! `sshare`: the tree of associations, with their shares and usage.

mod fields;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;

use serde_json::Value;
use skerry_model::{ShareView, Text, Uid};
use skerry_proto::v1::ListSharesRequest;

use super::display::user_name;
use super::failure::{Failure, Line, Outcome};
use super::fields::{Column, Style, Table, write_names};
use super::getopt::{self, Opt, Takes, named};
use super::json::{self, object};
use super::manual::Manual;
use super::{clusters, table::comma_list};
use crate::client::Client;
use fields::{FIELDS, Row};

const NAME: &str = "sshare";
const USAGE: &str = "\
Usage: sshare [OPTION...]

Lists accounts, and your own place in them, with shares, decayed usage and the fair-share factor.
A factor nearer to 1 gives waiting jobs a higher priority.
";

#[rustfmt::skip]
const OPTIONS: &[Opt<()>] = {
    use Takes::{Nothing, OptionalValue, Value};
    &[
        named(&["accounts"], Some(b'A'), Value("NAMES"), "Only these accounts and their users"),
        named(&["all"], Some(b'a'), Nothing, "Every user"),
        named(&["users"], Some(b'u'), Value("NAMES"), "These users in place of you"),
        named(&["Users"], Some(b'U'), Nothing, "Leave out the accounts' own rows"),
        named(&["long"], Some(b'l'), Nothing, "More fields"),
        named(&["partition"], Some(b'm'), Nothing, "Add each association's partition"),
        named(&["format"], Some(b'o'), Value("FIELDS"), "The fields, each with an optional %WIDTH or %-WIDTH"),
        named(&["helpformat"], Some(b'e'), Nothing, "List the fields"),
        named(&["noheader"], Some(b'n'), Nothing, "Print no heading"),
        named(&["parsable"], Some(b'p'), Nothing, "End each field with |"),
        named(&["parsable2"], Some(b'P'), Nothing, "Put | between fields"),
        named(&["json"], None, OptionalValue("v0.0.42"), "Every field, as JSON"),
        named(&["yaml"], None, OptionalValue("v0.0.42"), "The same, as YAML"),
        named(&["clusters", "cluster"], Some(b'M'), Value("NAME"), "This cluster's name, or `all`"),
        named(&["help", "usage"], Some(b'h'), Nothing, "Print this help"),
        named(&["version"], Some(b'V'), Nothing, "Print the version"),
        named(&["verbose"], Some(b'v'), Nothing, "Needless: failures always come with their causes"),
    ]
};

pub fn manual() -> Manual {
    Manual::new(USAGE, OPTIONS).with_list("Fields", fields::FIELDS.iter().map(|it| it.name))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let Some(given) = getopt::parse_or_answer(NAME, USAGE, OPTIONS, arguments, out)? else {
        return Ok(0);
    };
    if given.has("helpformat") {
        write_names(out, FIELDS)?;
    } else {
        given.refuse_operands(NAME)?;
        list(&given, out)?;
    }
    Ok(0)
}

fn list(given: &getopt::Parsed<()>, out: &mut dyn Write) -> Outcome<()> {
    let dialect = json::Dialect::latest_among(given)?;
    let format = given.joined("format");
    let columns = |format: &str| {
        Column::read_all(FIELDS, format).map_err(|item| {
            Failure::error(format!("Invalid field requested: \"{}\"", Text::from(item)))
                .because("--helpformat lists the fields")
        })
    };
    let chosen = columns(&format)?;
    let names = |option| Vec::from_iter(comma_list(&given.joined(option)).map(String::from));
    let users = match names("users") {
        _ if given.has("all") => Vec::new(),
        users if users.iter().any(|user| user == "-1") => Vec::new(),
        users if users.is_empty() => vec![user_name(Uid(nix::unistd::getuid().as_raw()))],
        users => users.into_iter().map(|user| user.parse().map_or(user, user_name)).collect(),
    };

    let mut client = Client::new().map_err(Failure::error)?;
    let cluster = clusters::own_name(&mut client)?;
    clusters::check(&given.joined("clusters"), &cluster)?;
    let mut views = client
        .shares(&ListSharesRequest { accounts: names("accounts"), users })
        .map_err(|error| Failure::of_call(&error, |it| Line::error(it)))?;
    // Only Fair Tree leaves accounts without a factor, and gives the others a level.
    let is_fair_tree =
        views.iter().any(|it| it.standing.level.is_some() || it.standing.factor.is_none());
    views.retain(|view| view.association.user.is_some() || !given.has("Users"));
    let rows = rows(&views, &cluster);

    if let Some(dialect) = dialect {
        let shares = Value::from_iter(rows.iter().map(Row::json));
        let shares = object! { "shares": shares, "total_shares": 0 };
        return Ok(dialect.write_object(out, "shares", &cluster, shares)?);
    }
    let columns =
        if chosen.is_empty() { columns(&default_format(given, is_fair_tree))? } else { chosen };
    let style = Style::of(given.has("parsable"), given.has("parsable2"));
    let table = Table::new(columns, style, !given.has("noheader"));
    if given.has("clusters") && table.has_heading {
        writeln!(out, "CLUSTER: {cluster}")?;
    }
    table.write_heading(out)?;
    Ok(rows.iter().try_for_each(|row| table.write_row(out, |content| content(row)))?)
}

fn default_format(given: &getopt::Parsed<()>, is_fair_tree: bool) -> String {
    let is_long = given.has("long");
    let fields = [
        ("Account,User", true),
        ("Partition", given.has("partition")),
        ("RawShares,NormShares,RawUsage", true),
        ("NormUsage", is_long),
        ("EffectvUsage,FairShare", true),
        ("LevelFS", is_long && is_fair_tree),
        ("GrpTRESMins,TRESRunMins", is_long),
    ];
    Vec::from_iter(fields.iter().filter(|field| field.1).map(|field| field.0)).join(",")
}

fn rows<'a>(views: &'a [ShareView], cluster: &'a str) -> Vec<Row<'a>> {
    let (mut depths, mut rows) = (BTreeMap::new(), Vec::new());
    for view in views {
        let above = view.association.parent.and_then(|parent| depths.get(&parent));
        let depth = above.map_or(0, |depth| depth + 1);
        depths.insert(view.association.id, depth);
        rows.push(Row { view, depth, cluster });
    }
    rows
}
