//! The administrator's side of enrolment: `skerry token` and `skerry member`.

pub mod member;
pub mod token;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use skerry_model::Timestamp;

use super::health::cause;
use crate::client::Client;
use crate::slurm::display::time::timestamp;

#[derive(clap::Args)]
pub struct Listing {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn client() -> Result<Client> {
    Client::new().map_err(cause)
}

fn print(text: &str) -> Result<ExitCode> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        written => written.map(|()| ExitCode::SUCCESS).context("cannot write the answer"),
    }
}

fn time_cell(time: Option<i64>) -> String {
    time.map_or("never".into(), |time| timestamp(Timestamp(time)).to_string())
}

/// As JSON gives times.
fn seconds(time: i64) -> i64 {
    Timestamp(time).seconds()
}

/// Makes `valid` of `TOKEN_STATE_VALID`.
fn state_word(name: &str) -> String {
    name.rsplit('_').next().unwrap_or(name).to_ascii_lowercase()
}

fn if_any(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
