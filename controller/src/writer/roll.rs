//! Changes to the roll, which are stored in the round's batch like any other.

use std::sync::Arc;

use prost::Message;
use skerry_model::{Hostlist, Refusal, RefusalCode};
use skerry_proto::v1;

use super::round::{Engine, Round};
use crate::identity::{Application, Entry, TokenWish};
use crate::records;

/// What an administrator asks for.
pub enum RollChange {
    CreateToken(TokenWish),
    RevokeToken(String),
    RemoveMembers(Hostlist),
    /// Removes their members too.
    DeleteNodes(Hostlist),
}

impl Engine {
    pub(super) fn enrol(
        &mut self,
        application: &Application,
        round: &mut Round,
    ) -> Result<(), Refusal> {
        let entries = self.roll.consider(application, &self.site, round.now)?;
        self.enter(entries, round);
        Ok(())
    }

    /// Gives the encoded response.
    pub(super) fn change_roll(
        &mut self,
        change: RollChange,
        round: &mut Round,
    ) -> Result<Vec<u8>, Refusal> {
        let entries = match change {
            RollChange::CreateToken(wish) => {
                let (token, entries) = self.roll.create_token(wish, round.now)?;
                self.enter(entries, round);
                return Ok(token.encode_to_vec());
            }
            RollChange::RevokeToken(id) => self.roll.revoke_token(&id, round.now)?,
            RollChange::RemoveMembers(names) => {
                if let Some(name) = names.names().iter().find(|it| self.roll.member(it).is_none()) {
                    let cause = format!("the cluster has no member {name}");
                    return Err(RefusalCode::InvalidNodeName.because(cause));
                }
                // Their sessions end a moment later, and no job must be sent down one meanwhile.
                names.names().iter().for_each(|name| self.scheduler.disconnect(name));
                self.roll.remove(&names, round.now)
            }
            RollChange::DeleteNodes(names) => {
                self.scheduler.delete_nodes(&names)?;
                self.roll.remove(&names, round.now)
            }
        };
        self.enter(entries, round);
        Ok(v1::Done {}.encode_to_vec())
    }

    fn enter(&mut self, entries: Vec<Entry>, round: &mut Round) {
        for entry in entries {
            records::roll::stage(&mut round.writes, &entry);
            Arc::make_mut(&mut self.roll).apply(entry);
        }
    }
}
