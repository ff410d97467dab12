//! `sprio`: what the priorities of waiting jobs are made of.

mod columns;

use std::cmp::Ordering;
use std::ffi::OsString;
use std::io::Write;

use skerry_model::{JobFilter, JobRef, JobState, Text};

use super::failure::{Failure, Line, Outcome};
use super::getopt::{self, Opt, Takes, named};
use super::manual::Manual;
use super::table::{Column, Format, Sort, comma_list, variable};
use super::values::parse_user;
use super::{clusters, partitions};
use crate::client::Client;
use columns::{COLUMNS, Defaults, Row};

const NAME: &str = "sprio";
const USAGE: &str = "\
Usage: sprio [OPTION...]

Lists the eligible waiting jobs with the parts of their priorities. A higher priority goes first.
";

#[rustfmt::skip]
const OPTIONS: &[Opt<()>] = {
    use Takes::{Nothing, OptionalValue, Value};
    &[
        named(&["jobs"], Some(b'j'), OptionalValue("IDS"), "Only these jobs"),
        named(&["user", "users"], Some(b'u'), Value("NAMES"), "Only these users' jobs"),
        named(&["partition"], Some(b'p'), Value("NAMES"), "Only in these partitions"),
        named(&["long"], Some(b'l'), Nothing, "Every column"),
        named(&["norm"], Some(b'n'), Nothing, "The factors before they are weighted"),
        named(&["weights"], Some(b'w'), Nothing, "The weights, and no jobs"),
        named(&["format"], Some(b'o'), Value("CODES"), "Columns, as %[.][WIDTH]CODE with any text between"),
        named(&["sort"], Some(b'S'), Value("CODES"), "Order by these codes; -CODE descends"),
        named(&["helpformat"], None, Nothing, "List the codes"),
        named(&["noheader"], Some(b'h'), Nothing, "Print no heading"),
        named(&["clusters", "cluster"], Some(b'M'), Value("NAME"), "This cluster's name, or `all`"),
        named(&["federation", "local", "sibling"], None, Nothing, "Needless: there is one cluster"),
        named(&["help", "usage"], None, Nothing, "Print this help"),
        named(&["version"], Some(b'V'), Nothing, "Print the version"),
        named(&["verbose"], Some(b'v'), Nothing, "Needless: failures always come with their causes"),
    ]
};

pub fn manual() -> Manual {
    Manual::with_variables(USAGE, OPTIONS, &[("SPRIO_FORMAT", "format")])
        .with_list("Fields", COLUMNS.iter().map(Column::spelling))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let Some(given) = getopt::parse_or_answer(NAME, USAGE, OPTIONS, arguments, out)? else {
        return Ok(0);
    };
    if given.has("helpformat") {
        for column in COLUMNS {
            writeln!(out, "%{}  {}", column.code.unwrap_or(' '), column.heading)?;
        }
    } else {
        list(&given, out)?;
    }
    Ok(0)
}

fn read_filter(given: &getopt::Parsed<()>) -> Outcome<JobFilter> {
    // `-j 5` leaves its list among the operands.
    if !given.has("jobs") {
        given.refuse_operands(NAME)?;
    }
    let mut filter = JobFilter { states: vec![JobState::Pending], ..JobFilter::default() };
    let operands = given.operands.iter().map(|word| word.to_string_lossy().into_owned());
    for list in operands.chain([given.joined("jobs")]).filter(|list| !list.is_empty()) {
        filter.jobs.extend(JobRef::parse_list(&list).map_err(|cause| {
            Failure::error(format!("Invalid job id: {}", Text::from(list.as_str()))).because(cause)
        })?);
    }
    for name in comma_list(&given.joined("user")) {
        let unknown = || Failure::error(format!("Invalid user: {}", Text::from(name)));
        filter.users.push(parse_user(name).ok_or_else(unknown)?);
    }
    filter.partitions = comma_list(&given.joined("partition")).map(String::from).collect();
    Ok(filter)
}

fn list(given: &getopt::Parsed<()>, out: &mut dyn Write) -> Outcome<()> {
    let mut filter = read_filter(given)?;
    let (sort, unknown) = Sort::parse(&given.joined("sort"), COLUMNS, None);
    if let Some(code) = unknown.first() {
        return Err(Failure::error(format!("Invalid sort specification: {code}"))
            .because("--sort takes the codes that --helpformat lists"));
    }
    let mut client = Client::new().map_err(Failure::error)?;
    if given.has("clusters") {
        clusters::ask_and_check(&mut client, &given.joined("clusters"))?;
    }
    let failure_of = |error| Failure::of_call(&error, |it| Line::error(it));
    partitions::remark_on_unknown(&mut client, &filter.partitions, NAME).map_err(failure_of)?;
    if given.has("weights") {
        // No job has this id.
        filter.jobs = vec![skerry_model::JobId(0).into()];
    }
    let mut answer = client.priorities(&filter).map_err(failure_of)?;

    let defaults = Defaults {
        is_long: given.has("long"),
        is_normalized: given.has("norm"),
        names_users: given.has("user"),
    };
    let format = given.values("format").last();
    let format = format.or_else(|| Some(variable("SPRIO_FORMAT")?.to_string_lossy().into()));
    let format = Format::Codes(format.unwrap_or_else(|| defaults.format(&answer)));
    let (mut layout, unknown) = format.parse(COLUMNS);
    for code in unknown {
        Line::error(format!("Invalid job format specification: {code}")).print(NAME);
    }
    if !given.has("noheader") {
        layout.write_heading(out)?;
    }
    if given.has("weights") {
        return Ok(layout.write_row(out, &Row::Weights(answer.weights, answer.resource_weights))?);
    }
    answer
        .jobs
        .retain(|it| filter.partitions.is_empty() || filter.partitions.contains(&it.partition));
    let rows = answer.jobs.into_iter().map(|view| Row::of(view, &answer.weights)).collect();
    for row in sort.apply(rows, |_, _| Ordering::Equal) {
        layout.write_row(out, &row)?;
    }
    Ok(())
}
