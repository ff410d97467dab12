//! What users submit and ask.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skerry_model::{JobFilter, JobSpec, JobState, NodeRange, Resources, TimeLimit};
use skerry_proto::{CALLER_HEADER, Wire, v1};
use tokio::task::{JoinSet, LocalSet};
use tonic::Request;
use tonic::transport::Endpoint;

use crate::common;
use crate::site::{self, Client, FIRST_UID, USERS};

/// Of a hundred jobs so many take so many nodes, and so many GPUs of each.
const SHAPES: [(u32, u32, u32); 8] =
    [(55, 1, 1), (15, 1, 2), (12, 1, 4), (12, 1, 8), (2, 2, 4), (2, 2, 8), (1, 4, 8), (1, 16, 8)];
const MINUTES: [u32; 6] = [10, 30, 60, 240, 720, 2880];
const CALLS_AT_ONCE: usize = 1024;

pub fn spec_for(nodes: u32, gpus: u32) -> JobSpec {
    let resources = Resources {
        nodes: Some(NodeRange { min: nodes, max: nodes }),
        gres_per_node: vec![format!("gpu:{gpus}").parse().unwrap()],
        ..Resources::default()
    };
    JobSpec { resources: Arc::new(resources), ..common::spec() }
}

pub fn by<T>(user: u32, message: T) -> Request<T> {
    let (mut request, uid) = (Request::new(message), FIRST_UID + user);
    request.metadata_mut().insert(CALLER_HEADER, format!("{uid}:{uid}").parse().unwrap());
    request
}

#[derive(Clone)]
pub struct Users {
    logins: Rc<[Client]>,
    dice: Rc<RefCell<fastrand::Rng>>,
    /// One for each of a hundred jobs.
    requests: Rc<[v1::SubmitRequest]>,
    pub submitted: Rc<Cell<u64>>,
}

impl Users {
    pub fn new(logins: Vec<Client>) -> Self {
        let requests = SHAPES.iter().flat_map(|&(share, nodes, gpus)| {
            std::iter::repeat_n(common::submission(&spec_for(nodes, gpus)), share as usize)
        });
        let dice = Rc::new(fastrand::Rng::with_seed(1).into());
        Self { logins: logins.into(), dice, requests: requests.collect(), submitted: Rc::default() }
    }

    pub fn client(&self, number: usize) -> Client {
        self.logins[number % self.logins.len()].clone()
    }

    /// Each job has its own name. Each user has their own script.
    fn next_job(&self) -> Request<v1::SubmitRequest> {
        let mut dice = self.dice.borrow_mut();
        let (user, mut request) = (dice.u32(..USERS), self.requests[dice.usize(..100)].clone());
        let spec = request.spec.as_mut().unwrap();
        spec.time_limit = Some(TimeLimit::Minutes(dice.choice(MINUTES).unwrap()).to_wire());
        spec.name = format!("train-{}", self.submitted.get()).into();
        request.script.extend(format!("# {user}\n").bytes());
        self.submitted.set(self.submitted.get() + 1);
        by(user, v1::SubmitRequest { request_key: common::fresh_key(), ..request })
    }

    /// Submits as fast as the controller answers, for as long as `goes_on`.
    pub async fn flood(&self, goes_on: impl Fn(&Self) -> bool + Clone + 'static) {
        let mut callers = JoinSet::new();
        for number in 0..CALLS_AT_ONCE {
            let (users, mut client, goes_on) = (self.clone(), self.client(number), goes_on.clone());
            callers.spawn_local(async move {
                while goes_on(&users) {
                    client.submit(users.next_job()).await.unwrap();
                }
            });
        }
        callers.join_all().await;
    }

    pub async fn time_submission(&self) -> Duration {
        let (began, job) = (Instant::now(), self.next_job());
        self.client(0).submit(job).await.unwrap();
        began.elapsed()
    }
}

/// So many users ask for the whole queue as `squeue` does, and throw the rows away. Gives their number.
pub fn list_over_and_over(node: &Endpoint, users: u32, time: Duration) -> usize {
    let states = vec![JobState::Pending, JobState::Running, JobState::Completing];
    let filter = JobFilter { states, ..JobFilter::default() }.to_wire();
    let (request, rows) =
        (v1::ListJobsRequest { filter, skip_hidden: true, brief: true }, Rc::new(Cell::new(0)));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        let (client, mut readers) = (site::login(node).await, JoinSet::new());
        for user in 0..users {
            let (mut client, request, rows) = (client.clone(), request.clone(), rows.clone());
            readers.spawn_local(async move {
                while let Ok(pages) = client.list_jobs(by(user, request.clone())).await {
                    let mut pages = pages.into_inner();
                    while let Some(page) = pages.message().await.unwrap() {
                        rows.set(rows.get() + page.jobs.len() + page.alike.len());
                    }
                }
            });
        }
        tokio::time::sleep(time).await;
    });
    rows.get()
}
