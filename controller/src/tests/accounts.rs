//! Admin levels and coordinators, over real connections.

use skerry_model::{Accounts, AdminLevel, BookEdit, JobAction, JobUpdate, Refusal};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{Wire, v1};

use super::agent::{Agent, Credentials};
use super::guards::{ALICE, BOB, by};
use super::harness::{Cluster, fresh_key, job, naming, refusal};

/// Users without a name go by their number.
const ALICES_NAME: &str = "54321";

pub fn request(before: &Accounts, change: impl FnOnce(&mut Accounts)) -> v1::EditAccountsRequest {
    let mut after = before.clone();
    change(&mut after);
    let (revision, changes) = (before.revision(), after.changes_since(before));
    let edit = BookEdit { revision, changes, ..BookEdit::default() };
    v1::EditAccountsRequest { request_key: fresh_key(), edit: edit.to_wire(), is_trial: false }
}

pub async fn book(cluster: &Cluster) -> Accounts {
    let pages = cluster.client().get_accounts(v1::GetAccountsRequest {}).await;
    let page = pages.unwrap().into_inner().message().await.unwrap().unwrap();
    Accounts::from_records(Vec::from_wire(page.records).unwrap())
}

/// Whether it was made.
async fn send(cluster: &Cluster, request: v1::EditAccountsRequest) -> Result<bool, Refusal> {
    let answer = cluster.client().edit_accounts(request).await;
    answer.map(|answer| !answer.into_inner().is_stale).map_err(refusal)
}

pub async fn edit(cluster: &Cluster, change: impl FnOnce(&mut Accounts)) {
    assert_eq!(send(cluster, request(&book(cluster).await, change)).await, Ok(true));
}

#[tokio::test]
async fn an_edit_is_made_once_and_only_to_the_book_that_it_came_from() {
    let (cluster, new) = (Cluster::start().await, Accounts::default());
    let first = request(&new, |book| _ = book.add_qos("first"));
    let trial =
        v1::EditAccountsRequest { request_key: fresh_key(), is_trial: true, ..first.clone() };
    assert_eq!(send(&cluster, trial).await, Ok(true));
    assert_eq!(book(&cluster).await, new);
    assert_eq!(send(&cluster, first.clone()).await, Ok(true));
    let cluster = cluster.restart().await;
    assert_eq!(send(&cluster, first).await, Ok(true));
    assert_eq!(send(&cluster, request(&new, |book| _ = book.add_qos("second"))).await, Ok(false));
    let book = book(&cluster).await;
    assert_eq!((book.revision(), book.qos("first").is_some(), book.qos("second")), (1, true, None));
}

#[tokio::test]
async fn operators_and_coordinators_control_a_job_but_not_the_files_that_it_opens() {
    let cluster = Cluster::start().await;
    let _agent = Agent::join(&cluster).await;
    let client = ControllerClient::new(Credentials::enrol(&cluster, "n1").await.channel());
    edit(&cluster, |book| {
        book.add_account("lab", "root").unwrap();
        book.add_user("54322", "lab", None).unwrap();
        book.add_user(ALICES_NAME, "lab", None).unwrap();
    })
    .await;
    let held = v1::SubmitRequest { hold: true, ..job("a") };
    client.clone().submit(by(BOB, held)).await.unwrap();
    let may = async |update: JobUpdate| {
        let (filter, action) = (naming("1").to_wire(), JobAction::Update(update.into()).to_wire());
        let request = v1::ControlJobsRequest { request_key: fresh_key(), filter, action };
        let answer = client.clone().control_jobs(by(ALICE, request)).await.unwrap();
        answer.into_inner().refusals.is_empty()
    };
    let powers = async || {
        [
            may(JobUpdate { name: Some("new".into()), ..JobUpdate::default() }).await,
            may(JobUpdate { nice: Some(-5), ..JobUpdate::default() }).await,
            may(JobUpdate { work_dir: Some("/tmp".into()), ..JobUpdate::default() }).await,
        ]
    };
    assert_eq!(powers().await, [false, false, false]);
    let appoint = |book: &mut Accounts| {
        _ = book.edit_account("lab", |it| it.coordinators.insert(ALICES_NAME.into()))
    };
    edit(&cluster, appoint).await;
    assert_eq!(powers().await, [true, false, false]);
    edit(&cluster, |book| {
        _ = book.edit_user(ALICES_NAME, |it| it.admin_level = AdminLevel::Operator)
    })
    .await;
    assert_eq!(powers().await, [true, true, false]);
}
