//! The roll in the store: one record for each token, and one for each member.

use skerry_proto::store::v1::{MemberRecord, TokenRecord};

use super::keys::Table;
use super::{each, put};
use crate::identity::{Entry, Roll, Token};
use crate::store::{Store, StoreError, StoreResult, Writes};

pub fn stage(writes: &mut Writes, entry: &Entry) {
    let key = |table: Table, name: &str| table.key().bytes(name.as_bytes());
    match entry {
        Entry::Token(token) => {
            let (facts, secret_hash) = (Some(token.facts.clone()), token.secret_hash.0.into());
            let record = TokenRecord { token: facts, secret_hash };
            put(writes, key(Table::Token, &token.facts.id), &record);
        }
        Entry::TokenForgotten(id) => _ = writes.insert(key(Table::Token, id).0, None),
        Entry::Member(member) => {
            let record = MemberRecord { member: Some(member.clone()) };
            put(writes, key(Table::Member, &member.name), &record);
        }
    }
}

pub fn load(store: &dyn Store) -> StoreResult<Roll> {
    let mut roll = Roll::default();
    let empty = |what| StoreError::damaged(format!("the record of a {what} is empty"));
    each(store, Table::Token, |TokenRecord { token, secret_hash }| {
        roll.apply(Entry::Token(Token::new(token.ok_or_else(|| empty("token"))?, &secret_hash)?));
        Ok(())
    })?;
    each(store, Table::Member, |MemberRecord { member }| {
        roll.apply(Entry::Member(member.ok_or_else(|| empty("member"))?));
        Ok(())
    })?;
    Ok(roll)
}
