//! What a machine and an administrator do to enrol it, over real connections.

use std::time::Duration;

use skerry_proto::v1::enrolment_client::EnrolmentClient;
use skerry_proto::{CONTROLLER_TLS_NAME, Fingerprint, Secret, Token, Wire, pin, v1};
use tonic::Status;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use super::agent::{Credentials, signing_request};
use super::harness::{Cluster, fresh_key};

pub fn scope(nodes: &str) -> v1::TokenScope {
    let purpose = v1::TokenPurpose::Join.into();
    v1::TokenScope { purpose, nodes: nodes.into(), ..Default::default() }
}

pub fn token_request(scope: v1::TokenScope, secret: &Secret) -> v1::CreateTokenRequest {
    v1::CreateTokenRequest {
        request_key: fresh_key(),
        secret_hash: secret.hash().0.into(),
        scope: Some(scope),
        lifetime: Some(Duration::from_secs(3600).to_wire()),
    }
}

/// With the machine's new key.
pub fn join_request(token: &Token, node: &str) -> (v1::JoinRequest, String) {
    let (signing_request, key) = signing_request();
    let (token_id, secret) = (token.id(), token.secret.reveal().into());
    (
        v1::JoinRequest {
            token_id,
            secret,
            node: node.into(),
            signing_request,
            ..Default::default()
        },
        key,
    )
}

pub fn removal(names: &str) -> v1::RemoveMembersRequest {
    v1::RemoveMembersRequest { request_key: fresh_key(), names: names.into(), delete_nodes: false }
}

impl Cluster {
    pub fn enrolment(&self) -> EnrolmentClient<Channel> {
        EnrolmentClient::new(self.socket.clone())
    }

    pub async fn token(&self, scope: v1::TokenScope) -> Token {
        let secret = Secret::random().unwrap();
        let answer = self.enrolment().create_token(token_request(scope, &secret)).await.unwrap();
        let authority = Fingerprint::from_bytes(&answer.get_ref().authority_fingerprint).unwrap();
        Token { secret, authority }
    }

    /// Shows no certificate, and knows the controller only from the token.
    pub fn as_stranger(&self, token: &Token) -> Channel {
        let tls = ClientTlsConfig::new().domain_name(CONTROLLER_TLS_NAME);
        let endpoint = Endpoint::from_shared(format!("https://{}", self.address)).unwrap();
        let pinned = endpoint.tls_config_with_verifier(tls, pin::authority(token.authority));
        pinned.unwrap().connect_lazy()
    }

    pub async fn send_join(
        &self,
        token: &Token,
        (request, key): (v1::JoinRequest, String),
    ) -> Result<Credentials, Status> {
        let answer = EnrolmentClient::new(self.as_stranger(token)).join(request).await?;
        let v1::JoinResponse { certificate, authority, .. } = answer.into_inner();
        let address = self.address.to_string();
        let enrolment = v1::EnrolResponse { certificate, authority, address };
        Ok(Credentials { enrolment, key: Some(key) })
    }

    /// Of a node that may vouch for ordinary users only.
    pub async fn plain_node(&self, name: &str) -> Credentials {
        let token = self.token(scope("")).await;
        self.send_join(&token, join_request(&token, name)).await.unwrap()
    }

    /// Each as `name:state`.
    pub async fn members(&self) -> String {
        let listed = self.enrolment().list_members(v1::ListMembersRequest {}).await.unwrap();
        let each = listed.get_ref().members.iter();
        let each = each.map(|it| format!("{}:{:?}", it.member.as_ref().unwrap().name, it.state()));
        Vec::from_iter(each).join(" ")
    }
}
