//! Utilisation over time: readings, averaged into one ring of slots for each span.
//!
//! The rings have a file of fixed size beside the store. It is never synced, since a slot that
//! fails its checksum is only a gap in a chart.

#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use skerry_model::Timestamp;

use super::reading::{FIGURES, Figure, Reading};

pub const FILE_NAME: &str = "utilisation";
pub const PERIOD: Duration = Duration::from_secs(10);
/// In each ring.
pub const SLOTS: usize = 360;
/// Its number, its count, its sums and its checksum.
const SLOT_BYTES: usize = (FIGURES + 3) * 8;

#[derive(Clone, Copy)]
pub struct Span {
    pub name: &'static str,
    ring: usize,
    slot_seconds: u64,
}

pub const SPANS: [Span; 5] = [
    Span { name: "hour", ring: 0, slot_seconds: PERIOD.as_secs() },
    Span { name: "day", ring: 1, slot_seconds: 240 },
    Span { name: "week", ring: 2, slot_seconds: 1680 },
    Span { name: "month", ring: 3, slot_seconds: 7200 },
    Span { name: "year", ring: 4, slot_seconds: 87_600 },
];

impl Span {
    pub fn slot_length(self) -> Duration {
        Duration::from_secs(self.slot_seconds)
    }

    /// Slots are numbered from the epoch.
    fn number_at(self, time: Timestamp) -> u64 {
        time.seconds().max(0).unsigned_abs() / self.slot_seconds
    }

    fn place_of(self, number: u64) -> usize {
        self.ring * SLOTS + (number % SLOTS as u64) as usize
    }
}

#[derive(Clone, Copy, Default)]
pub struct Slot {
    number: u64,
    readings: u64,
    sums: Reading,
}

impl Slot {
    pub fn mean(&self, figure: Figure) -> f64 {
        self.sums[figure] as f64 / self.readings.max(1) as f64
    }

    fn encode(&self) -> Vec<u8> {
        let words = [self.number, self.readings].into_iter().chain(self.sums.0);
        let mut bytes = Vec::from_iter(words.flat_map(u64::to_le_bytes));
        bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)));
        let [number, readings, ref sums @ .., _] = words[..] else { return None };
        let slot = Self { number, readings, sums: Reading(sums.try_into().ok()?) };
        (slot.encode() == bytes).then_some(slot)
    }
}

/// One span up to now, oldest first. None is a time without readings.
pub struct Series {
    pub span: Span,
    pub start: Timestamp,
    pub slots: Vec<Option<Slot>>,
}

pub struct Samples {
    slots: Vec<Slot>,
    file: Option<File>,
    is_failing: bool,
}

impl Samples {
    pub fn in_memory() -> Self {
        Self { slots: vec![Slot::default(); SPANS.len() * SLOTS], file: None, is_failing: false }
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        let file =
            options.read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        let (mut samples, mut bytes) = (Self::in_memory(), Vec::new());
        (&file).take((samples.slots.len() * SLOT_BYTES) as u64).read_to_end(&mut bytes)?;
        for (slot, stored) in samples.slots.iter_mut().zip(bytes.chunks(SLOT_BYTES)) {
            *slot = Slot::decode(stored).unwrap_or_default();
        }
        Ok(Self { file: Some(file), ..samples })
    }

    pub fn add(&mut self, time: Timestamp, reading: &Reading) {
        let mut written = Ok(());
        for span in SPANS {
            let number = span.number_at(time);
            let place = span.place_of(number);
            let slot = &mut self.slots[place];
            if slot.number != number {
                *slot = Slot { number, ..Slot::default() };
            }
            slot.readings = slot.readings.saturating_add(1);
            for (sum, amount) in slot.sums.0.iter_mut().zip(reading.0) {
                *sum = sum.saturating_add(amount);
            }
            if let Some(file) = &self.file {
                written =
                    written.and(file.write_all_at(&slot.encode(), (place * SLOT_BYTES) as u64));
            }
        }
        if let (Err(error), false) = (&written, self.is_failing) {
            tracing::warn!("cannot save the dashboard's readings of utilisation: {error}");
        }
        self.is_failing = written.is_err();
    }

    pub fn series(&self, span: Span, now: Timestamp) -> Series {
        let first = (span.number_at(now) + 1).saturating_sub(SLOTS as u64);
        let slot = |number| {
            let slot = self.slots[span.place_of(number)];
            (slot.number == number && slot.readings > 0).then_some(slot)
        };
        let start = Timestamp::from_seconds((first * span.slot_seconds).cast_signed());
        Series { span, start, slots: (first..).take(SLOTS).map(slot).collect() }
    }
}

impl Series {
    /// Drops whole tenths of the span that lie before the first reading, so that few still fill a chart.
    pub fn trimmed(mut self) -> Self {
        let first = self.slots.iter().position(Option::is_some).unwrap_or(0);
        let dropped = first - first % (SLOTS / 10);
        self.start = self.time_of(dropped);
        self.slots.drain(..dropped);
        self
    }

    pub fn time_of(&self, place: usize) -> Timestamp {
        self.start.plus(self.span.slot_length() * place as u32)
    }
}
