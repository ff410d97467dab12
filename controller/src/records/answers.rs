//! The answers to recent changes, by which a retried request changes nothing more.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;
use std::time::Duration;

use skerry_model::{Refusal, RefusalCode, Timestamp, Uid};

use super::keys::{Table, split_time};
use crate::store::{Store, StoreError, StoreResult, Writes};

/// Far longer than any command goes on retrying.
const LIFETIME: Duration = Duration::from_secs(300);
/// Each new answer clears this many old ones, so that clearing keeps up and delays nobody.
const EXPIRED_PER_ANSWER: usize = 4;

/// A user and the 16 bytes that they chose, so that nobody can get another's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestKey([u8; 20]);

impl RequestKey {
    pub fn new(user: Uid, chosen: &[u8]) -> Result<Self, Refusal> {
        let whole = [&user.0.to_be_bytes(), chosen].concat().try_into();
        whole
            .map(Self)
            .map_err(|_| RefusalCode::InvalidArgument.because("request_key needs 16 bytes"))
    }

    fn place(self, answered: Timestamp) -> Vec<u8> {
        Table::Answer.key().time(answered).bytes(&self.0).0
    }
}

/// Answers are stored in order of time, which is cheap to write, and found through this index.
#[derive(Default)]
pub struct Answers {
    times: HashMap<RequestKey, Timestamp>,
    oldest_first: VecDeque<RequestKey>,
}

impl Answers {
    pub fn load(store: &dyn Store) -> StoreResult<Self> {
        let mut answers = Self::default();
        store.scan(Table::Answer.all(), &mut |key, _| {
            let (time, request) = split_time(key.get(1..).unwrap_or_default())?;
            answers.index(RequestKey(request.try_into().map_err(StoreError::damaged)?), time);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(answers)
    }

    fn index(&mut self, key: RequestKey, time: Timestamp) {
        self.times.insert(key, time);
        self.oldest_first.push_back(key);
    }

    /// When the request was answered, if that was recently. The answer may never have been stored.
    pub fn time_of(&self, key: RequestKey) -> Option<Timestamp> {
        self.times.get(&key).copied()
    }

    /// Looks in the batch being built, and then in the store.
    pub fn find(
        &self,
        key: RequestKey,
        staged: &Writes,
        store: &dyn Store,
    ) -> StoreResult<Option<Vec<u8>>> {
        let Some(place) = self.times.get(&key).map(|&time| key.place(time)) else {
            return Ok(None);
        };
        staged.get(&place).cloned().map_or_else(|| store.get(&place), Ok)
    }

    pub fn stage(&mut self, writes: &mut Writes, key: RequestKey, answer: Vec<u8>, now: Timestamp) {
        for _ in 0..EXPIRED_PER_ANSWER {
            let Some(&oldest) = self.oldest_first.front() else { break };
            if self.times.get(&oldest).is_some_and(|&time| now.since(time) < LIFETIME) {
                break;
            }
            self.oldest_first.pop_front();
            writes.extend(self.times.remove(&oldest).map(|time| (oldest.place(time), None)));
        }
        writes.insert(key.place(now), Some(answer));
        self.index(key, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_answers_go_a_few_at_a_time_and_recent_ones_stay() {
        let (mut answers, mut writes) = (Answers::default(), Writes::new());
        let mut answer_at = |number: u8, time| {
            let key = RequestKey::new(Uid(1), &[number; 16]).unwrap();
            answers.stage(&mut writes, key, vec![number], time);
            writes.values().flatten().map(|answer| answer[0]).collect::<Vec<_>>()
        };
        for number in 0..6 {
            answer_at(number, Timestamp(0));
        }
        let expiry = Timestamp(0).plus(LIFETIME);
        assert_eq!(answer_at(6, Timestamp(expiry.0 - 1)), [0, 1, 2, 3, 4, 5, 6]);
        assert_eq!(answer_at(7, expiry), [4, 5, 6, 7]);
        assert_eq!(answer_at(8, expiry), [6, 7, 8]);
    }
}
