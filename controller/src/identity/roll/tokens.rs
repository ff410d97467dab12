//! Making, checking and revoking tokens.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::{Hostlist, Refusal, RefusalCode, Timestamp, Uid};
use skerry_proto::v1::{self, TokenPurpose, TokenState};
use skerry_proto::{Fingerprint, Malformed};

use super::{Entry, Roll, has_come};
use crate::identity::authority::check_node_name;

const MAX_TOKENS: usize = 50_000;
/// How long a token that has expired or been revoked stays in the list.
const REMEMBERED: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone)]
pub struct Token {
    pub facts: v1::Token,
    pub secret_hash: Fingerprint,
    /// Empty for a token that takes any name.
    names: Arc<BTreeSet<String>>,
}

impl Token {
    pub fn new(facts: v1::Token, secret_hash: &[u8]) -> Result<Self, Malformed> {
        let secret_hash = Fingerprint::from_bytes(secret_hash)
            .ok_or_else(|| Malformed::new("secret_hash is not a SHA-256"))?;
        let nodes = facts.scope.as_ref().map_or("", |scope| &scope.nodes);
        let nodes: Hostlist = nodes.parse().map_err(Malformed::new)?;
        Ok(Self { facts, secret_hash, names: Arc::new(nodes.names().iter().cloned().collect()) })
    }

    pub(super) fn is_reusable(&self) -> bool {
        self.facts.scope.as_ref().is_some_and(|scope| scope.is_reusable)
    }

    pub(super) fn is_admin(&self) -> bool {
        self.facts.scope.as_ref().is_some_and(|scope| scope.is_admin)
    }

    fn is_for(&self, purpose: TokenPurpose) -> bool {
        self.facts.scope.as_ref().is_some_and(|scope| scope.purpose() == purpose)
    }

    pub(super) fn covers(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.contains(name)
    }

    pub fn state(&self, now: Timestamp) -> TokenState {
        let is_used_up = !self.is_reusable() && self.facts.uses >= self.names.len().max(1) as u64;
        match self.facts.revoked {
            Some(_) => TokenState::Revoked,
            None if is_used_up => TokenState::Used,
            None if has_come(self.facts.expires, now) => TokenState::Expired,
            None => TokenState::Valid,
        }
    }

    fn is_long_dead(&self, now: Timestamp) -> bool {
        let then = now.minus(REMEMBERED);
        has_come(self.facts.expires, then) || has_come(self.facts.revoked, then)
    }
}

/// A token that breaks no rule, and has yet to be dated.
pub struct TokenWish {
    token: Token,
    lifetime: Option<Duration>,
}

impl TokenWish {
    pub fn new(creator: Uid, request: v1::CreateTokenRequest) -> Result<Self, Refusal> {
        let invalid = RefusalCode::InvalidArgument;
        let facts =
            v1::Token { scope: request.scope, creator_uid: creator.0, ..Default::default() };
        let mut token =
            Token::new(facts, &request.secret_hash).map_err(|it| invalid.because(it))?;
        token.names.iter().try_for_each(|name| check_node_name(name))?;
        token.facts.id = token.secret_hash.token_id();
        let (is_reusable, lifetime) = (token.is_reusable(), request.lifetime);
        let (joins, views) =
            (token.is_for(TokenPurpose::Join), token.is_for(TokenPurpose::Dashboard));
        let is_bound = token.facts.scope.as_ref().is_some_and(|scope| scope.uid.is_some());
        let has_terms_of_joining = is_reusable || token.is_admin() || !token.names.is_empty();
        let rules = [
            (!joins && !views, "this controller makes tokens only for joining and the dashboard"),
            (views && has_terms_of_joining, "a dashboard token enrols no machine"),
            (joins && is_bound, "only a dashboard token can be bound to a user"),
            (is_reusable && token.names.is_empty(), "a reusable token needs a list of nodes"),
            (is_reusable && token.is_admin(), "a reusable token never grants administration"),
            (
                joins && !is_reusable && lifetime.is_none(),
                "only a reusable token can last for ever",
            ),
            (lifetime == Some(0), "a token needs some time to live"),
        ];
        match rules.into_iter().find(|(is_broken, _)| *is_broken) {
            Some((_, rule)) => Err(invalid.because(rule)),
            None => Ok(Self { token, lifetime: lifetime.map(Duration::from_millis) }),
        }
    }
}

impl Roll {
    pub fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.tokens.values().map(Arc::as_ref)
    }

    /// Also forgets the tokens that are long dead.
    pub fn create_token(
        &self,
        wish: TokenWish,
        now: Timestamp,
    ) -> Result<(v1::Token, Vec<Entry>), Refusal> {
        let TokenWish { mut token, lifetime } = wish;
        if self.tokens.contains_key(&token.facts.id) {
            return Err(RefusalCode::InvalidArgument.because("a token has that secret already"));
        }
        let dead = self.tokens().filter(|token| token.is_long_dead(now));
        let mut entries = Vec::from_iter(dead.map(|it| Entry::TokenForgotten(it.facts.id.clone())));
        if self.tokens.len() - entries.len() >= MAX_TOKENS {
            return Err(RefusalCode::InvalidArgument.because(format!(
                "the controller keeps at most {MAX_TOKENS} tokens: give one token many nodes"
            )));
        }
        token.facts.created = self.stamp(now);
        token.facts.expires = lifetime.map(|lifetime| now.plus(lifetime).0);
        let facts = token.facts.clone();
        entries.push(Entry::Token(token));
        Ok((facts, entries))
    }

    /// What was given as an id is not quoted, since it may be a whole token.
    pub fn revoke_token(&self, id: &str, now: Timestamp) -> Result<Vec<Entry>, Refusal> {
        let unknown = || RefusalCode::InvalidArgument.because("no token has that id");
        let mut token = Token::clone(self.tokens.get(id).ok_or_else(unknown)?);
        token.facts.revoked.get_or_insert(now.0);
        Ok(vec![Entry::Token(token)])
    }

    /// Hashes are compared, so the time that it takes tells nothing of the secret.
    pub(super) fn token_for_joining(&self, id: &str, secret_hash: Fingerprint) -> Option<&Token> {
        let token = self.tokens.get(id).map(Arc::as_ref);
        token.filter(|token| token.secret_hash == secret_hash && token.is_for(TokenPurpose::Join))
    }

    pub fn token_for_dashboard(&self, secret_hash: Fingerprint) -> Option<&Token> {
        let token = self.tokens.get(&secret_hash.token_id()).map(Arc::as_ref);
        token.filter(|it| it.secret_hash == secret_hash && it.is_for(TokenPurpose::Dashboard))
    }
}
