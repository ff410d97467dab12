//! One user's flood beside another's work, over the one connection that a node's users share.

use skerry_model::JobFilter;
use skerry_proto::v1;
use skerry_proto::v1::controller_client::ControllerClient;
use tokio::task::JoinSet;

use super::agent::Agent;
use super::guards::{ALICE, BOB, by};
use super::harness::{Cluster, eventually, job, list, listing, soon};

const FLOOD: u32 = 500;

#[tokio::test]
async fn a_user_who_comes_after_a_flood_is_served_before_most_of_it() {
    let cluster = Cluster::start().await;
    let _agent = Agent::join(&cluster).await;
    let client = ControllerClient::new(cluster.plain_node("n2").await.channel());
    let submit = |user: &'static str| {
        let mut client = client.clone();
        let request = by(user, v1::SubmitRequest { hold: true, ..job("a") });
        async move { client.submit(request).await.unwrap().into_inner().job }
    };
    let until = async |holds: fn(&v1::Statistics) -> bool| {
        eventually(async || {
            let answer = cluster.client().get_statistics(v1::GetStatisticsRequest {}).await;
            holds(answer.unwrap().get_ref()).then_some(())
        })
        .await
    };

    // With the disk standing still, the whole flood has arrived before any of it is served.
    cluster.faults().is_stalled = true;
    let mut flood = JoinSet::new();
    flood.spawn(submit(ALICE));
    eventually(async || cluster.faults().has_stalled.then_some(())).await;
    (1..FLOOD).for_each(|_| drop(flood.spawn(submit(ALICE))));
    until(|now| now.waiting_commands + now.limited.values().sum::<u64>() >= u64::from(FLOOD - 1))
        .await;

    let bobs = tokio::spawn(submit(BOB));
    until(|now| now.waiting_commands + now.limited.values().sum::<u64>() >= u64::from(FLOOD)).await;
    let seen = soon(list(client.clone(), by(BOB, listing(&JobFilter::default())))).await;
    cluster.faults().is_stalled = false;

    assert_eq!(seen.unwrap().len(), 0);
    let place = soon(bobs).await.unwrap();
    assert!(place < FLOOD / 2, "he got job {place}");
    assert_eq!(soon(flood.join_all()).await.into_iter().max(), Some(FLOOD + 1));
}
