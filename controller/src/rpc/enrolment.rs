//! The service by which machines join, and administrators say which may.

use skerry_model::{Hostlist, RefusalCode, Text, natural_order};
use skerry_proto::lobby::Ticket;
use skerry_proto::v1::{self, MemberState, enrolment_server::Enrolment};
use skerry_proto::{Wire, refusal_of};
use tonic::{Request, Response, Status};

use super::{Services, extension, holder_of, open_for_user, refuse};
use crate::identity::TokenWish;
use crate::now;
use crate::records::RequestKey;
use crate::writer::{Request as Change, RollChange};

/// Strangers can send these messages, and a long list of nodes is the largest of them.
pub const MAX_MESSAGE_BYTES: usize = 256 << 10;

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Enrolment for Services {
    async fn join(&self, request: Request<v1::JoinRequest>) -> Answer<v1::JoinResponse> {
        let address = extension::<Ticket, _>(&request)?.address;
        let answer = self.admit(request.into_inner(), address).await;
        if let Err(status) = &answer {
            let cause = refusal_of(status).map_or(status.message().into(), |it| it.cause);
            tracing::warn!("{address} cannot join: {}", Text::from(cause));
        }
        answer.map(Response::new)
    }

    async fn renew(&self, request: Request<v1::RenewRequest>) -> Answer<v1::Term> {
        self.renew_term(&*holder_of(&request)?).await.map(Response::new)
    }

    async fn get_configuration(
        &self,
        _: Request<v1::GetConfigurationRequest>,
    ) -> Answer<v1::Configuration> {
        let site = self.view().site.clone();
        let files = site.settings.copy.iter();
        let files =
            files.map(|it| v1::ConfigurationFile { name: it.name.clone(), text: it.text.clone() });
        Ok(v1::Configuration { digest: site.digest.0.into(), files: files.collect() }.into())
    }

    async fn create_token(
        &self,
        request: Request<v1::CreateTokenRequest>,
    ) -> Answer<v1::CreateTokenResponse> {
        let (user, request) = open_for_user(request)?;
        let uid = user.caller.uid;
        let key = RequestKey::new(uid, &request.request_key).map_err(refuse)?;
        let change = RollChange::CreateToken(TokenWish::new(uid, request).map_err(refuse)?);
        let token: v1::Token = self.writer.request(key, Change::Roll(change)).await?;
        tracing::info!("uid {uid} made token {}", token.id);
        let authority_fingerprint = self.authority.fingerprint.0.into();
        let (token, dashboard_url) = (Some(token), self.dashboard_url.to_string());
        Ok(v1::CreateTokenResponse { token, authority_fingerprint, dashboard_url }.into())
    }

    async fn list_tokens(
        &self,
        _: Request<v1::ListTokensRequest>,
    ) -> Answer<v1::ListTokensResponse> {
        let (view, now) = (self.view(), now());
        let mut tokens = Vec::from_iter(view.roll.tokens());
        tokens.sort_by_key(|token| token.facts.created);
        let tokens = tokens.into_iter().map(|token| v1::ListedToken {
            token: Some(token.facts.clone()),
            state: token.state(now).into(),
        });
        Ok(v1::ListTokensResponse { tokens: tokens.collect() }.into())
    }

    async fn revoke_token(&self, request: Request<v1::RevokeTokenRequest>) -> Answer<v1::Done> {
        let (user, v1::RevokeTokenRequest { request_key, id }) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request_key).map_err(refuse)?;
        let change = Change::Roll(RollChange::RevokeToken(id.clone()));
        let done: v1::Done = self.writer.request(key, change).await?;
        tracing::info!("uid {} revoked token {}", user.caller.uid, Text::from(id));
        Ok(done.into())
    }

    async fn list_members(
        &self,
        _: Request<v1::ListMembersRequest>,
    ) -> Answer<v1::ListMembersResponse> {
        let view = self.view();
        let mut members = Vec::from_iter(view.roll.members(&view.site, now()));
        members.sort_by(|a, b| natural_order(&a.0.name, &b.0.name));
        let members = members.into_iter().map(|(member, state)| {
            let is_here = state == MemberState::Away && self.directory.is_connected(&member.name);
            let state = if is_here { MemberState::Connected } else { state };
            v1::ListedMember { member: Some(member.clone()), state: state.into() }
        });
        Ok(v1::ListMembersResponse { members: members.collect() }.into())
    }

    async fn remove_members(&self, request: Request<v1::RemoveMembersRequest>) -> Answer<v1::Done> {
        let (user, request) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request.request_key).map_err(refuse)?;
        let names = Hostlist::from_wire(request.names)?;
        if names.is_empty() {
            return Err(refuse(RefusalCode::InvalidNodeName.because("no node is named")));
        }
        let change = match request.delete_nodes {
            true => RollChange::DeleteNodes(names.clone()),
            false => RollChange::RemoveMembers(names.clone()),
        };
        let done: v1::Done = self.writer.request(key, Change::Roll(change)).await?;
        tracing::info!("uid {} removed {}", user.caller.uid, Text::from(names.to_string()));
        Ok(done.into())
    }
}
