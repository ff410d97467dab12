//! Keeping a joined node's certificate in force. Its term lies with the controller, so neither the
//! certificate nor any connection changes.

use std::convert::Infallible;
use std::time::Duration;

use skerry_proto::v1;
use skerry_proto::v1::enrolment_client::EnrolmentClient;
use tokio::time::{sleep, timeout};
use tonic::Status;
use tonic::transport::Channel;

use super::{PATIENCE, plainly};

const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Renews at once, and then as often as the controller says.
pub async fn keep_renewed(channel: Channel) -> Infallible {
    let (mut client, mut retry) = (EnrolmentClient::new(channel), SHORTEST_WAIT);
    loop {
        let answer = timeout(PATIENCE, client.renew(v1::RenewRequest {})).await;
        let wait = match answer.unwrap_or_else(|_| Err(Status::unavailable("no answer"))) {
            Ok(term) => {
                let Some(after) = term.into_inner().renew_after else { break };
                tracing::debug!("the certificate is renewed");
                retry = SHORTEST_WAIT;
                Duration::from_millis(after).max(SHORTEST_WAIT)
            }
            Err(status) => {
                tracing::warn!("cannot renew the certificate yet: {}", plainly(status));
                retry = LONGEST_RETRY.min(retry * 2);
                retry
            }
        };
        sleep(wait).await;
    }
    std::future::pending().await
}
