//! A cluster in which every call of the walk has something to act on, as often as it is made.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use skerry_model::{Accounts, AdminLevel, JobKind, JobSpec, ReservationChange, ReservationUpdate};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{Token, Wire, v1};
use tonic::Streaming;

use super::roles::{self, ADMINISTRATOR, Caller, OPERATOR, OWNER, uid_of};
use crate::tests::accounts::{book, edit};
use crate::tests::agent::{Agent, Credentials};
use crate::tests::guards::by;
use crate::tests::harness::{Cluster, fresh_key, job, spec};
use crate::tests::joining::{join_request, scope};

/// The owner's job 1 runs on n1, with a step. Their attended job 2 has ended. There is a
/// reservation `course`, and a removed member `gone`. The callers' plain node is n2.
pub struct Scene {
    /// For the names new0 to new99.
    pub token: Token,
    pub spare_token: Token,
    pub step: v1::StepId,
    pub book: Accounts,
    newcomers: AtomicU32,
    _kept: (Cluster, Agent, Streaming<v1::Step>),
}

pub fn overlapping_step() -> v1::CreateStepRequest {
    let step = skerry_model::StepRequest { overlap: true, ..Default::default() }.to_wire();
    v1::CreateStepRequest { request_key: fresh_key(), job: 1, step, wait: false }
}

pub fn relinquishing() -> v1::RelinquishRequest {
    let exit = Some(v1::ExitStatus::default());
    v1::RelinquishRequest { request_key: fresh_key(), job: 2, exit, cancel: true }
}

impl Scene {
    pub async fn with_callers() -> (Self, Vec<Caller>) {
        let (cluster, expired) = with_an_expired_node().await;
        let (host, state) = ("head".into(), v1::ControllerState::Leader.into());
        let leader = v1::ControllerStatus { host, state, ..Default::default() };
        cluster.controller.helm().set_roster(vec![leader]);
        let mut agent = Agent::join(&cluster).await;
        let mut client =
            ControllerClient::new(Credentials::enrol(&cluster, "head").await.channel());
        client.submit(by(OWNER, job("a"))).await.unwrap();
        agent.launch().await;
        let grant = client.create_step(by(OWNER, overlapping_step())).await.unwrap().into_inner();
        let step = grant.step.unwrap().id.unwrap();
        let attendance = client.attend_step(by(OWNER, step)).await.unwrap().into_inner();
        let spec = JobSpec { kind: JobKind::Attended, ..spec() }.to_wire();
        client.submit(by(OWNER, v1::SubmitRequest { spec, hold: true, ..job("") })).await.unwrap();
        client.relinquish(by(OWNER, relinquishing())).await.unwrap();
        reserve(&cluster).await;
        edit(&cluster, |book| {
            use AdminLevel::{Administrator, Operator};
            for (user, level) in [(OPERATOR, Operator), (ADMINISTRATOR, Administrator)] {
                book.add_user(uid_of(user), "root", None).unwrap();
                _ = book.edit_user(uid_of(user), |it| it.admin_level = level);
            }
        })
        .await;
        let (token, spare_token) =
            (cluster.token(scope("new[0-99]")).await, cluster.token(scope("")).await);
        let (callers, book) = (roles::all(&cluster, &token, expired).await, book(&cluster).await);
        let (newcomers, _kept) = (AtomicU32::new(0), (cluster, agent, attendance));
        (Self { token, spare_token, step, book, newcomers, _kept }, callers)
    }

    /// Under a name that has not joined yet.
    pub fn joining(&self) -> v1::JoinRequest {
        let name = format!("new{}", self.newcomers.fetch_add(1, Ordering::Relaxed));
        join_request(&self.token, &name).0
    }
}

async fn with_an_expired_node() -> (Cluster, Credentials) {
    let mut cluster =
        Cluster::with(|it, _| it.controller.certificate_lifetime = Duration::ZERO).await;
    let mut expired = cluster.plain_node("old").await;
    cluster.settings.controller.certificate_lifetime = Duration::from_secs(86_400);
    let cluster = cluster.restart().await;
    expired.enrolment.address = cluster.address.to_string();
    (cluster, expired)
}

async fn reserve(cluster: &Cluster) {
    let day = Duration::from_secs(86_400);
    let course = ReservationUpdate {
        name: "course".into(),
        start: Some(crate::now().plus(day)),
        duration: Some(day),
        nodes: "n1".parse().ok(),
        users: Some(vec![uid_of(OWNER).into()]),
        added_flags: vec!["IGNORE_JOBS".parse().unwrap()],
        ..ReservationUpdate::default()
    };
    let change = ReservationChange::Create(course).to_wire();
    let request = v1::ChangeReservationRequest { request_key: fresh_key(), change };
    cluster.client().change_reservation(request).await.unwrap();
}
