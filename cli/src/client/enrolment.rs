//! The calls about tokens and members.

use std::time::Duration;

use skerry_model::Hostlist;
use skerry_proto::v1::enrolment_client::EnrolmentClient;
use skerry_proto::{Fingerprint, MAX_MESSAGE_BYTES, Malformed, Secret, Token, Wire, v1};

use super::link::Retry;
use super::{CallError, Client, request_key};

macro_rules! blocking {
    ($client:ident . $rpc:ident ($request:expr)) => {{
        let request = $request;
        $client.block_on($client.link.call_on_channel(Retry::ForAWhile, async move |channel| {
            let mut stub =
                EnrolmentClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
            Ok(stub.$rpc(request.clone()).await?.into_inner())
        }))
    }};
}

pub struct NewToken {
    pub token: Token,
    pub facts: v1::Token,
    /// None if the dashboard is off.
    pub dashboard_url: Option<String>,
}

impl NewToken {
    /// It logs a browser in, and so is as secret as the token.
    pub fn link(&self) -> Option<String> {
        Some(format!("{}/login?token={}", self.dashboard_url.as_ref()?, self.token.reveal()))
    }
}

impl Client {
    /// The secret stays in this process: the controller gets only its hash.
    pub fn create_token(
        &mut self,
        scope: v1::TokenScope,
        lifetime: Option<Duration>,
    ) -> Result<NewToken, CallError> {
        let secret = Secret::random().map_err(|it| CallError::Unreachable(it.to_string()))?;
        let answer = blocking!(self.create_token(v1::CreateTokenRequest {
            request_key: request_key()?,
            secret_hash: secret.hash().0.into(),
            scope: Some(scope),
            lifetime: lifetime.to_wire(),
        }))?;
        let authority = Fingerprint::from_bytes(&answer.authority_fingerprint)
            .ok_or_else(|| Malformed::new("the authority's fingerprint is not a SHA-256"))?;
        Ok(NewToken {
            token: Token { secret, authority },
            facts: answer.token.unwrap_or_default(),
            dashboard_url: Some(answer.dashboard_url).filter(|url| !url.is_empty()),
        })
    }

    pub fn tokens(&mut self) -> Result<Vec<v1::ListedToken>, CallError> {
        Ok(blocking!(self.list_tokens(v1::ListTokensRequest {}))?.tokens)
    }

    pub fn revoke_token(&mut self, id: &str) -> Result<(), CallError> {
        let request = v1::RevokeTokenRequest { request_key: request_key()?, id: id.into() };
        blocking!(self.revoke_token(request)).map(drop)
    }

    pub fn members(&mut self) -> Result<Vec<v1::ListedMember>, CallError> {
        Ok(blocking!(self.list_members(v1::ListMembersRequest {}))?.members)
    }

    pub fn remove_members(&mut self, names: &Hostlist) -> Result<(), CallError> {
        self.remove(names, false)
    }

    pub fn delete_nodes(&mut self, names: &Hostlist) -> Result<(), CallError> {
        self.remove(names, true)
    }

    fn remove(&mut self, names: &Hostlist, delete_nodes: bool) -> Result<(), CallError> {
        let (request_key, names) = (request_key()?, names.to_wire());
        let request = v1::RemoveMembersRequest { request_key, names, delete_nodes };
        blocking!(self.remove_members(request)).map(drop)
    }
}
