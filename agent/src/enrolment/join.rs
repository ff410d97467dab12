//! Trading a token for a certificate.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use skerry_proto::v1::enrolment_client::EnrolmentClient;
use skerry_proto::{CONTROLLER_TLS_NAME, Token, leader_in, pin, refusal_of, v1};
use tokio::time::{sleep, timeout};
use tonic::Code;
use tonic::transport::{Channel, ClientTlsConfig};

use super::Address;
use crate::link::{Certificates, Credentials, endpoint, plainly, root_cause};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
/// For a controller that is there but busy, as when a whole cluster boots.
const BUSY_PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// What a machine asks to join as.
pub struct Applicant<'a> {
    pub name: &'a str,
    /// The controller is to find the node that is on this host.
    pub is_host_name: bool,
    pub is_login: bool,
}

/// Gives the node's name and its certificates.
pub async fn join(
    addresses: &[Address],
    token: &Token,
    applicant: Applicant<'_>,
    credentials: &Credentials,
) -> Result<(String, Certificates)> {
    let request = v1::JoinRequest {
        token_id: token.id(),
        secret: token.secret.reveal().into(),
        node: applicant.name.into(),
        signing_request: credentials.signing_request()?,
        is_login: applicant.is_login,
        is_host_name: applicant.is_host_name,
    };
    let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
    let mut addresses = addresses.to_vec();
    loop {
        let (channel, address) = first_to_prove_itself(&addresses, token).await?;
        let mut client = EnrolmentClient::new(channel);
        let status = match timeout(ANSWER_PATIENCE, client.join(request.clone())).await {
            Ok(Ok(answer)) => return granted(answer.into_inner(), token),
            Ok(Err(status)) => status,
            Err(_) => tonic::Status::unavailable("no answer"),
        };
        use Code::{Cancelled, Internal, ResourceExhausted, Unavailable, Unknown};
        let may_pass = refusal_of(&status).is_none()
            && [Cancelled, Internal, ResourceExhausted, Unavailable, Unknown]
                .contains(&status.code());
        if !may_pass || began.elapsed() > BUSY_PATIENCE {
            let asked = format!("{address} does not let {} join", applicant.name);
            return Err(plainly(status).context(asked));
        }
        // A standby has named the leader, which is tried first from now on.
        let leader = leader_in(&status).and_then(|leader| leader.parse::<Address>().ok());
        if let Some(leader) = leader.filter(|leader| addresses.first() != Some(leader)) {
            addresses.retain(|known| *known != leader);
            addresses.insert(0, leader);
            continue;
        }
        if pause == FIRST_PAUSE {
            tracing::warn!("trying {address} again: {}", plainly(status));
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Nothing is sent to a server that the token's authority has not certified.
async fn first_to_prove_itself<'a>(
    addresses: &'a [Address],
    token: &Token,
) -> Result<(Channel, &'a Address)> {
    let mut failures = Vec::new();
    for address in addresses {
        let tls = ClientTlsConfig::new().domain_name(CONTROLLER_TLS_NAME);
        let endpoint =
            endpoint(address)?.tls_config_with_verifier(tls, pin::authority(token.authority))?;
        let failure = match timeout(CONNECT_PATIENCE, endpoint.connect()).await {
            Ok(Ok(channel)) => return Ok((channel, address)),
            Ok(Err(error)) => explain(root_cause(error)),
            Err(_) => anyhow!("no answer in {} s", CONNECT_PATIENCE.as_secs()),
        };
        failures.push(format!("{address}: {failure}"));
    }
    bail!("cannot join through {}", failures.join("; nor through "))
}

fn explain(failure: anyhow::Error) -> anyhow::Error {
    match failure.to_string().starts_with("Connection refused") {
        true => anyhow!(
            "nothing listens there (a controller listens on SlurmctldPort, and only on loopback \
             unless SlurmctldHost names its machine)"
        ),
        false => failure,
    }
}

fn granted(answer: v1::JoinResponse, token: &Token) -> Result<(String, Certificates)> {
    let v1::JoinResponse { certificate, authority, node, .. } = answer;
    let sent = pin::fingerprint_of(&authority).context("the controller's answer is damaged")?;
    ensure!(sent == token.authority, "the controller answered for another authority");
    Ok((node, Certificates { node: certificate, authority }))
}
