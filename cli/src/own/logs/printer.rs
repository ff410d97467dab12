//! Copying what is new in jobs' files to this command's own streams.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use skerry_model::Timestamp;

use super::clean::Cleaner;
use super::note;
use super::place::Place;
use super::tail::{self, Tail};

/// By so much a file's time may lag behind the clock.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

/// One file of one run.
pub struct Source {
    pub place: Place,
    /// The task's id, if several may be shown.
    pub heading: Option<String>,
    pub is_for_stderr: bool,
    /// Only its last so many lines are wanted.
    pub last_lines: Option<u64>,
    /// When the run began, and until when a file from before that is taken for one that the node
    /// has yet to empty. After that, the clocks are to blame.
    pub leftover: Option<(Timestamp, Instant)>,
}

#[derive(PartialEq, Eq)]
pub enum Found {
    File,
    Leftover,
    Nothing,
}

/// Marks an error as the outlet's, and not one file's.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the output")]
pub struct Unwritable;

/// One of this command's own streams.
struct Outlet {
    stream: Box<dyn Write>,
    is_terminal: bool,
    /// The file that it last showed a part of.
    showing: Option<Place>,
    is_mid_line: bool,
}

impl Outlet {
    fn new(stream: impl Write + IsTerminal + 'static) -> Self {
        let is_terminal = stream.is_terminal();
        Self { stream: Box::new(stream), is_terminal, showing: None, is_mid_line: false }
    }

    fn show(&mut self, source: &Source, piece: &[u8], cleaner: &mut Cleaner) -> io::Result<()> {
        if let Some(heading) = &source.heading
            && self.showing.as_ref() != Some(&source.place)
        {
            writeln!(self.stream, "{}==> {heading} <==", if self.is_mid_line { "\n" } else { "" })?;
            self.showing = Some(source.place.clone());
        }
        self.is_mid_line = !piece.ends_with(b"\n");
        match self.is_terminal {
            true => self.stream.write_all(cleaner.clean(piece).as_bytes())?,
            false => self.stream.write_all(piece)?,
        }
        self.stream.flush()
    }
}

pub struct Printer {
    /// Runs and tasks that share a file share a place in it, so nothing is shown twice.
    files: BTreeMap<Place, (Tail, Cleaner)>,
    stdout: Outlet,
    stderr: Outlet,
}

impl Printer {
    pub fn new() -> Self {
        let (stdout, stderr) = (Outlet::new(io::stdout()), Outlet::new(io::stderr()));
        Self { files: BTreeMap::new(), stdout, stderr }
    }

    /// Prints what the file has gained.
    pub fn catch_up(&mut self, source: &Source) -> Result<Found> {
        let unreadable = || format!("cannot read {}", source.place.shown());
        let file = match tail::open(source.place.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
            opened => opened.with_context(unreadable)?,
        };
        let metadata = file.metadata().with_context(unreadable)?;
        if let (Some((started, until)), Ok(modified)) = (source.leftover, metadata.modified())
            && Timestamp::from(modified) < started.minus(FILE_CLOCK_LAG)
            && Instant::now() < until
        {
            return Ok(Found::Leftover);
        }
        let first = match source.last_lines.filter(|_| !self.files.contains_key(&source.place)) {
            Some(lines) => Tail::at_last(&file, lines).with_context(unreadable)?,
            None => Tail::default(),
        };
        let (tail, cleaner) =
            self.files.entry(source.place.clone()).or_insert((first, Cleaner::default()));
        if tail.rewind_if_rewritten(&file).with_context(unreadable)? {
            note(format!("{} has been written anew", source.place.shown()));
        }
        let outlet = if source.is_for_stderr { &mut self.stderr } else { &mut self.stdout };
        loop {
            let piece = tail.read(&file, metadata.len()).with_context(unreadable)?;
            if piece.is_empty() {
                return Ok(Found::File);
            }
            outlet.show(source, &piece, cleaner).context(Unwritable)?;
        }
    }
}
