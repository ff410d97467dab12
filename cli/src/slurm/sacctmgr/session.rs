//! The way to the controller and to the person: a change is listed, confirmed, and then made.

use std::io::Write;
use std::time::{Duration, Instant};

use skerry_model::{RefusalCode, Resource, Text};

use super::draft::Draft;
use super::{NAME, complaint, show};
use crate::client::{Book, CallError, Client};
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::fields::Style;
use crate::slurm::prompt::read_line;

/// How long a change is tried again while other people's get in first.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Switches {
    pub with_associations: bool,
    pub immediate: bool,
    pub has_heading: bool,
    pub style: Style,
    pub quiet: bool,
    pub read_only: bool,
    /// Of `--json` or `--yaml`.
    pub dialect: Option<crate::slurm::json::Dialect>,
}

pub struct Session<'a> {
    pub out: &'a mut dyn Write,
    pub switches: Switches,
    client: Client,
}

fn failure_of(error: CallError) -> Failure {
    match &error {
        CallError::Refused(refusal) if refusal.code == RefusalCode::InvalidArgument => {
            complaint(format!("Error with request: {}", refusal.cause))
        }
        CallError::Refused(refusal) => Failure::error(&refusal.cause)
            .and(Line::Bare(format!(" Error with request: {}", refusal.code))),
        CallError::Unreachable(_) => Failure::of_call(&error, |message| Line::error(message)),
    }
}

impl<'a> Session<'a> {
    pub fn new(out: &'a mut dyn Write, switches: Switches) -> Outcome<Self> {
        Ok(Self { out, switches, client: Client::new().map_err(failure_of)? })
    }

    pub fn call<T>(
        &mut self,
        call: impl FnOnce(&mut Client) -> Result<T, CallError>,
    ) -> Outcome<T> {
        call(&mut self.client).map_err(failure_of)
    }

    pub fn book(&mut self) -> Outcome<Book> {
        self.call(Client::accounts)
    }

    /// If someone else changes the book meanwhile, `work` is done again on theirs. The question is
    /// repeated only if that comes to something else.
    pub fn change(&mut self, work: impl Fn(&mut Draft) -> Outcome<()>) -> Outcome<()> {
        if self.switches.read_only {
            return Err(complaint("Can't run this command in readonly mode."));
        }
        let (mut confirmed, mut began) = (None, Instant::now());
        while began.elapsed() < PATIENCE {
            let mut draft = Draft::new(self.book()?);
            work(&mut draft)?;
            let (edit, mut warnings) = (draft.edit(), self.check_resources(&draft)?);
            warnings.extend(draft.warnings.iter().map(Line::warning));
            let is_idle = edit.changes.is_empty()
                && edit.reset_associations.is_empty()
                && edit.reset_qos.is_empty();
            if is_idle {
                warnings.iter().for_each(|warning| warning.print(NAME));
                return self.tell(&draft.report);
            }
            if !self.switches.immediate && confirmed.as_ref() != Some(&draft.report) {
                if !self.call(|client| client.edit_accounts(&edit, true))? {
                    continue;
                }
                warnings.iter().for_each(|warning| warning.print(NAME));
                self.tell(&draft.report)?;
                self.tell(&draft.doubts)?;
                if !self.is_confirmed()? {
                    return Ok(writeln!(self.out, " Changes Discarded")?);
                }
                (confirmed, began) = (Some(draft.report.clone()), Instant::now());
            }
            if self.call(|client| client.edit_accounts(&edit, false))? {
                if self.switches.immediate {
                    warnings.iter().for_each(|warning| warning.print(NAME));
                    return self.tell(if self.switches.quiet { &[] } else { &draft.report });
                }
                return Ok(());
            }
        }
        Err(complaint("Nothing was changed: others keep changing the accounts. Try again."))
    }

    /// A limit on a misspelt resource would never bind. A file may come from a larger cluster.
    fn check_resources(&mut self, draft: &Draft) -> Outcome<Vec<Line>> {
        let mut named = draft.limited_resources();
        named.retain(|resource| matches!(resource, Resource::Gres(_) | Resource::License(_)));
        if !named.is_empty() {
            let known = show::resources(&self.call(Client::cluster)?);
            named.retain(|resource| !known.contains(resource));
        }
        let unknown = |resource: &Resource| format!("this cluster has no {resource}");
        match named.first() {
            Some(first) if !draft.is_from_file => Err(complaint(unknown(first))),
            _ => Ok(named.iter().map(unknown).map(Line::warning).collect()),
        }
    }

    fn tell(&mut self, lines: &[String]) -> Outcome<()> {
        Ok(lines.iter().try_for_each(|line| writeln!(self.out, "{}", Text::from(line.as_str())))?)
    }

    fn is_confirmed(&mut self) -> Outcome<bool> {
        writeln!(self.out, "Would you like to commit changes?")?;
        loop {
            write!(self.out, "(N/y): ")?;
            self.out.flush()?;
            // A script that forgot -i must not think that it has made its change.
            let unanswered =
                || complaint("Changes Discarded: no answer came. -i makes them without asking.");
            match read_line()?.ok_or_else(unanswered)?.trim_ascii().to_ascii_lowercase().as_slice()
            {
                b"y" | b"yes" => return Ok(true),
                b"" | b"n" | b"no" => return Ok(false),
                _ => writeln!(self.out, "Y or N please")?,
            }
        }
    }
}
