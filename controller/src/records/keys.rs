//! Where each record lies in the store. Numbers are big-endian, so that keys sort as they do.

use std::ops::Range;

use skerry_model::{JobId, Payer, StepId, Timestamp};

use crate::store::{StoreError, StoreResult};

/// The first byte of a key. The comments give the rest of it.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Table {
    /// Nothing.
    Authority = b'A',
    /// Kind of entry, and its name or id. Nothing, for the version.
    Book = b'B',
    /// SHA-256.
    Content = b'C',
    /// SHA-256. The value is the number of jobs, live or finished, that name the content.
    ContentUses = b'D',
    /// Job, restarts.
    EarlierRun = b'E',
    /// Job.
    Finished = b'F',
    /// Array, task, job. The value is the end time.
    FinishedByArray = b'G',
    /// Class of length, end time, restarts, job. Earlier runs are here too.
    FinishedByEnd = b'H',
    /// Uid, and then the same.
    FinishedByUser = b'I',
    /// Job.
    Live = b'J',
    /// Name.
    Member = b'K',
    /// Node, a zero, ring, place in the ring.
    Health = b'L',
    /// Nothing.
    Meta = b'M',
    /// Name.
    Node = b'N',
    /// Name.
    Partition = b'P',
    /// Nothing. Each controller has its own, which the log does not carry.
    Position = b'Q',
    /// Time, request.
    Answer = b'R',
    /// Job, restarts, step.
    FinishedStep = b'S',
    /// Id.
    Token = b'T',
    /// Name.
    Reservation = b'V',
    /// `s` and an association's id, or `q` and a QOS's.
    Usage = b'U',
}

/// Whether the key is in one of the tables that grow with every job.
pub fn is_history(key: &[u8]) -> bool {
    use Table::*;
    const TABLES: [Table; 8] = [
        Content,
        ContentUses,
        EarlierRun,
        Finished,
        FinishedByArray,
        FinishedByEnd,
        FinishedByUser,
        FinishedStep,
    ];
    TABLES.iter().any(|&table| key.first() == Some(&(table as u8)))
}

#[derive(Clone)]
pub struct Key(pub Vec<u8>);

impl Table {
    pub fn key(self) -> Key {
        let mut bytes = Vec::with_capacity(40);
        bytes.push(self as u8);
        Key(bytes)
    }

    pub fn all(self) -> Range<Vec<u8>> {
        vec![self as u8]..vec![self as u8 + 1]
    }
}

impl Key {
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn number(self, number: u32) -> Self {
        self.bytes(&number.to_be_bytes())
    }

    pub fn step(self, id: StepId) -> Self {
        self.number(id.attempt.job.0).number(id.attempt.restarts).number(id.number.0)
    }

    pub fn payer(self, payer: Payer) -> Self {
        match payer {
            Payer::Association(id) => self.bytes(b"s").number(id.0),
            Payer::Qos(id) => self.bytes(b"q").number(id.0),
        }
    }

    pub fn time(self, time: Timestamp) -> Self {
        self.bytes(&time.0.max(0).to_be_bytes())
    }

    /// From this key to the last one that begins with `last`, for keys that end in a job.
    pub fn through(self, last: Self) -> Range<Vec<u8>> {
        self.0..last.number(u32::MAX).bytes(&[0]).0
    }
}

/// The job in which an index's key ends.
pub fn job_of(key: &[u8]) -> StoreResult<JobId> {
    let id = key.last_chunk().ok_or_else(|| StoreError::damaged("an index's key is too short"))?;
    Ok(JobId(u32::from_be_bytes(*id)))
}

/// The time with which `bytes` begin, and the rest of them.
pub fn split_time(bytes: &[u8]) -> StoreResult<(Timestamp, &[u8])> {
    let (time, rest) =
        bytes.split_first_chunk().ok_or_else(|| StoreError::damaged("a time is cut short"))?;
    Ok((Timestamp(i64::from_be_bytes(*time)), rest))
}
