//! The roll: the tokens that are out, and the machine that holds each name.
//!
//! It decides, and does no I/O. A decision is a list of entries, which the writer stores and applies.

mod members;
#[cfg(test)]
mod tests;
mod tokens;

use std::sync::Arc;

use skerry_model::Timestamp;
use skerry_proto::v1;

pub use members::{Application, Holder, Joiner, term};
pub use tokens::{Token, TokenWish};

/// One change to the roll.
#[derive(Clone)]
pub enum Entry {
    Token(Token),
    /// By id.
    TokenForgotten(String),
    Member(v1::Member),
}

/// Cheap to copy, so that every view has one.
#[derive(Clone, Default)]
pub struct Roll {
    tokens: imbl::HashMap<String, Arc<Token>>,
    members: imbl::HashMap<String, Arc<v1::Member>>,
    /// The last time that a token was made or a member removed.
    latest: i64,
}

impl Roll {
    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Token(token) => {
                self.latest = self.latest.max(token.facts.created);
                self.tokens.insert(token.facts.id.clone(), token.into());
            }
            Entry::TokenForgotten(id) => _ = self.tokens.remove(&id),
            Entry::Member(member) => {
                self.latest = self.latest.max(member.removed.unwrap_or(0));
                self.members.insert(member.name.clone(), member.into());
            }
        }
    }

    /// It changes with every removal.
    pub fn latest(&self) -> i64 {
        self.latest
    }

    /// Puts tokens and removals in their true order, even if the clock has been set back.
    fn stamp(&self, now: Timestamp) -> i64 {
        now.0.max(self.latest.saturating_add(1))
    }
}

fn has_come(time: Option<i64>, now: Timestamp) -> bool {
    time.is_some_and(|time| time <= now.0)
}
