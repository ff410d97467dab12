//! What comes of each call in each role. A new RPC needs a row here, with a request that succeeds.

use prost::Message;
use skerry_model::{JobAction, NodeAction, NodeUpdate, ReservationChange, ReservationUpdate};
use skerry_model::{Signal, SignalTarget};
use skerry_proto::v1::agent_message::Message as FromAgent;
use skerry_proto::{Secret, Wire, v1};

use super::scene::{Scene, overlapping_step, relinquishing};
use crate::tests::accounts;
use crate::tests::agent::{hello, signing_request};
use crate::tests::harness::{fresh_key, job, listing, naming};
use crate::tests::joining::{removal, scope, token_request};

const SIGCONT: u8 = 18;

/// The call, a mark for each role, and the encoded request.
pub type Row = (&'static str, &'static str, fn(&Scene) -> Vec<u8>);

/// `Y` is served, `-` is refused, `x` is turned away as no member, and `t` fails in TLS. The columns:
///
/// 1. Outsiders: no certificate, another authority's, and a removed, an expired and a replaced node.
/// 2. On a plain node: its agent, root, a user, the job's owner, and an administrator of the book.
/// 3. On an admin host: an operator, an administrator of the book, and root.
/// 4. At the socket: the controller's user, a user, and an administrator of the book.
#[rustfmt::skip]
pub const TABLE: &[Row] = &[
    ("Controller/Ping",              "xtxxx YYYYY YYY YYY", empty),
    ("Controller/ListJobs",          "xtxxx YYYYY YYY YYY", |_| listing(&naming("1")).encode_to_vec()),
    ("Controller/WaitJob",           "xtxxx YYYYY YYY YYY", |_| v1::WaitJobRequest { job: 2 }.encode_to_vec()),
    ("Controller/WatchJobs",         "xtxxx YYYYY YYY YYY", |_| v1::WatchJobsRequest { jobs: vec!["2".into()] }.encode_to_vec()),
    ("Controller/WatchQueue",        "xtxxx YYYYY YYY YYY", empty),
    ("Controller/ReadHistory",       "xtxxx YYYYY YYY YYY", |_| v1::HistoryQuery { filter: naming("2").to_wire(), ..Default::default() }.encode_to_vec()),
    ("Controller/GetAccounts",       "xtxxx YYYYY YYY YYY", empty),
    ("Controller/DescribeCluster",   "xtxxx YYYYY YYY YYY", empty),
    ("Controller/DescribeMachine",   "xtxxx YYYYY YYY YYY", |_| v1::DescribeMachineRequest { node: "n1".into() }.encode_to_vec()),
    ("Controller/DescribeFabric",    "xtxxx YYYYY YYY YYY", empty),
    ("Controller/ListShares",        "xtxxx YYYYY YYY YYY", empty),
    ("Controller/ListQosUsage",      "xtxxx YYYYY YYY YYY", empty),
    ("Controller/GetConfigText",     "xtxxx YYYYY YYY YYY", empty),
    ("Controller/ListPriorities",    "xtxxx YYYYY YYY YYY", empty),
    ("Controller/ListHealth",        "xtxxx YYYYY YYY YYY", empty),
    ("Controller/GetStatistics",     "xtxxx YYYYY YYY YYY", empty),
    ("Controller/GetSettings",       "xtxxx YYYYY YYY YYY", empty),
    ("Controller/Submit",            "xtxxx --YYY YYY YYY", |_| v1::SubmitRequest { hold: true, ..job("a") }.encode_to_vec()),
    ("Controller/TestSubmit",        "xtxxx --YYY YYY YYY", |_| job("a").encode_to_vec()),
    ("Controller/ExplainJob",        "xtxxx --YYY YYY YYY", |_| v1::ExplainJobRequest { job: "3".into() }.encode_to_vec()),
    ("Controller/ControlJobs",       "xtxxx ---Y- YYY Y-Y", signal_job),
    ("Controller/ControlStep",       "xtxxx ---Y- YYY Y-Y", signal_step),
    ("Controller/GetScript",         "xtxxx ---Y- YYY Y-Y", |_| v1::GetScriptRequest { job: "1".into() }.encode_to_vec()),
    ("Controller/GetEnvironment",    "xtxxx ---Y- YYY Y-Y", |_| v1::GetScriptRequest { job: "1".into() }.encode_to_vec()),
    ("Controller/AttendJob",         "xtxxx ---Y- --Y Y--", |_| v1::AttendJobRequest { job: 1, keep: false }.encode_to_vec()),
    ("Controller/Relinquish",        "xtxxx ---Y- --Y Y--", |_| relinquishing().encode_to_vec()),
    ("Controller/CreateStep",        "xtxxx ---Y- --Y Y--", |_| overlapping_step().encode_to_vec()),
    ("Controller/AttendStep",        "xtxxx ---Y- --Y Y--", |scene| scene.step.encode_to_vec()),
    ("Controller/ReachJob",          "xtxxx ---Y- --Y Y--", |_| v1::ReachJobRequest { job: "1".into(), step: None }.encode_to_vec()),
    ("Controller/EditAccounts",      "xtxxx ----- YYY Y-Y", add_account),
    ("Controller/ResetStatistics",   "xtxxx ----- YYY Y-Y", empty),
    ("Controller/ChangeReservation", "xtxxx ----- YYY Y-Y", annotate_reservation),
    ("Controller/UpdatePartition",   "xtxxx ----- -YY Y-Y", update_partition),
    ("Controller/Reconfigure",       "xtxxx ----- -YY Y-Y", empty),
    ("Controller/CreateNodes",       "xtxxx ----- -YY Y-Y", create_node),
    ("Controller/Tune",              "xtxxx ----- -YY Y-Y", empty),
    ("Controller/Takeover",          "xtxxx ----- -YY Y-Y", |_| v1::TakeoverRequest { host: "head".into() }.encode_to_vec()),
    // Only the daemon's command heeds it, so the walk goes on.
    ("Controller/Shutdown",          "xtxxx ----- -YY Y-Y", empty),
    ("Controller/Backup",            "xtxxx ----- --- Y--", empty),
    ("Agents/Enrol",                 "xtxxx ----- --- Y--", |_| v1::EnrolRequest { node: "local".into(), signing_request: signing_request().0 }.encode_to_vec()),
    ("Agents/Session",               "xtxxx YY--- --- ---", open_session),
    // The session has made n2 a node.
    ("Controller/UpdateNodes",       "xtxxx YY--- -YY Y-Y", |_| drain("n2")),
    ("Controller/UpdateNodes",       "xtxxx ----- -YY Y-Y", |_| drain("n1")),
    ("Controller/UpdateHealth",      "xtxxx ----- -YY Y-Y", withhold),
    ("Enrolment/Join",               "YtYYY YYYYY YYY ---", |scene| scene.joining().encode_to_vec()),
    ("Enrolment/Join",               "-t--- ----- --- ---", |scene| v1::JoinRequest { secret: vec![0; 32], ..scene.joining() }.encode_to_vec()),
    ("Enrolment/Renew",              "xtxxx YY--- --- ---", empty),
    ("Enrolment/GetConfiguration",   "xtxxx YY--- --- ---", empty),
    ("Enrolment/CreateToken",        "xtxxx ----- --- Y--", |_| token_request(scope(""), &Secret::random().unwrap()).encode_to_vec()),
    ("Enrolment/ListTokens",         "xtxxx ----- -YY Y-Y", empty),
    ("Enrolment/RevokeToken",        "xtxxx ----- -YY Y-Y", |scene| v1::RevokeTokenRequest { request_key: fresh_key(), id: scene.spare_token.id() }.encode_to_vec()),
    ("Enrolment/ListMembers",        "xtxxx ----- -YY Y-Y", empty),
    ("Enrolment/RemoveMembers",      "xtxxx ----- -YY Y-Y", |_| removal("gone").encode_to_vec()),
    ("Controller/Unheard",           "xtxxx ----- --- ---", empty),
    ("grpc.health.v1.Health/Check",  "xtxxx YYYYY YYY YYY", empty),
    ("grpc.health.v1.Health/Watch",  "xtxxx YYYYY YYY YYY", empty),
    ("grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                                     "xtxxx YYYYY YYY YYY", list_services),
];

fn empty(_: &Scene) -> Vec<u8> {
    Vec::new()
}

fn signal_job(_: &Scene) -> Vec<u8> {
    let action = JobAction::Signal { signal: Signal(SIGCONT), target: SignalTarget::Batch };
    let (filter, action) = (naming("1").to_wire(), action.to_wire());
    v1::ControlJobsRequest { request_key: fresh_key(), filter, action }.encode_to_vec()
}

fn signal_step(_: &Scene) -> Vec<u8> {
    let (job, signal) = ("1".into(), Some(SIGCONT.into()));
    v1::ControlStepRequest { request_key: fresh_key(), job, step: 0, signal }.encode_to_vec()
}

fn add_account(scene: &Scene) -> Vec<u8> {
    let request = accounts::request(&scene.book, |book| _ = book.add_account("lab", "root"));
    v1::EditAccountsRequest { is_trial: true, ..request }.encode_to_vec()
}

fn annotate_reservation(_: &Scene) -> Vec<u8> {
    let (name, comment) = ("course".into(), Some("why".into()));
    let update = ReservationUpdate { name, comment, ..ReservationUpdate::default() };
    let change = ReservationChange::Update(update).to_wire();
    v1::ChangeReservationRequest { request_key: fresh_key(), change }.encode_to_vec()
}

fn update_partition(_: &Scene) -> Vec<u8> {
    let update =
        v1::PartitionUpdate { name: "main".into(), hidden: Some(false), ..Default::default() };
    v1::UpdatePartitionRequest { request_key: fresh_key(), update: Some(update) }.encode_to_vec()
}

fn create_node(_: &Scene) -> Vec<u8> {
    let (request_key, machine) = (fresh_key(), hello(&[]).machine);
    let nodes =
        request_key.iter().fold("new".into(), |name: String, byte| format!("{name}x{byte:x}x"));
    v1::CreateNodesRequest { request_key, nodes, machine }.encode_to_vec()
}

fn open_session(_: &Scene) -> Vec<u8> {
    let message = Some(FromAgent::Hello(hello(&[])));
    v1::AgentMessage { message, ..Default::default() }.encode_to_vec()
}

fn drain(node: &str) -> Vec<u8> {
    let (nodes, action, reason) =
        (node.parse().unwrap(), Some(NodeAction::Drain), Some("why".into()));
    let update = NodeUpdate { nodes, action, reason, ..NodeUpdate::default() }.to_wire();
    v1::UpdateNodesRequest { request_key: fresh_key(), update }.encode_to_vec()
}

fn withhold(_: &Scene) -> Vec<u8> {
    let (nodes, parts, reason) = ("n2".into(), vec!["node".into()], Some("why".into()));
    let update = Some(v1::HealthUpdate { nodes, parts, reason, requeue: false });
    v1::UpdateHealthRequest { request_key: fresh_key(), update }.encode_to_vec()
}

fn list_services(_: &Scene) -> Vec<u8> {
    use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_request};
    let message_request =
        Some(server_reflection_request::MessageRequest::ListServices(String::new()));
    ServerReflectionRequest { host: String::new(), message_request }.encode_to_vec()
}
