//! Simulated agents. Each has a real session over its own TLS connection, and runs no process.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use skerry_model::{AttemptEnd, AttemptId, EndCause, GpuSet, Launch, Megabytes};
use skerry_proto::v1::agent_message::Message as Report;
use skerry_proto::v1::agents_client::AgentsClient;
use skerry_proto::v1::controller_message::Message as Order;
use skerry_proto::{Wire, v1};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_local};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Endpoint;

const CONNECTING_AT_ONCE: usize = 100;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

struct Node {
    /// It holds no more than one report for each job on the node.
    reports: mpsc::UnboundedSender<v1::AgentMessage>,
    /// When each GPU's last job ended.
    freed: [Option<Instant>; 8],
}

/// A job that has reached some or all of its nodes.
#[derive(Default)]
struct Run {
    shares: Vec<(usize, GpuSet)>,
    script_node: usize,
    /// The last end among the GPUs that it got.
    freed: Option<Instant>,
}

#[derive(Default)]
pub struct Fleet {
    nodes: Vec<Node>,
    runs: HashMap<AttemptId, Run>,
    /// Those that have reached all their nodes, and have not ended.
    pub running: Vec<AttemptId>,
    dice: fastrand::Rng,
    /// Jobs whose end the controller has stored.
    pub finished: u64,
    pub busy_gpus: usize,
    /// From the last end on a job's GPUs to its launch.
    pub gaps: Vec<Duration>,
}

pub type Agents = Rc<RefCell<Fleet>>;

impl Fleet {
    fn report(&self, node: usize, report: Report) {
        self.nodes[node]
            .reports
            .send(v1::AgentMessage { message: Some(report), gpu_use: Vec::new() })
            .ok();
    }

    fn end_on(&mut self, node: usize, attempt: AttemptId, cause: EndCause) {
        let Some(run) = self.runs.get_mut(&attempt) else { return };
        let (exit, ago, explanation, epilog, usage) = Default::default();
        let end = AttemptEnd { attempt, cause, exit, ago, explanation, epilog, usage };
        let Some(place) = run.shares.iter().position(|share| share.0 == node) else { return };
        let (_, gpus) = run.shares.swap_remove(place);
        gpus.iter().for_each(|gpu| self.nodes[node].freed[gpu as usize] = Some(Instant::now()));
        self.busy_gpus -= gpus.len() as usize;
        self.report(node, Report::Ended(end.to_wire()));
    }

    /// A running job's script exits, and the controller stops it on its other nodes. False if none runs.
    pub fn end_any(&mut self) -> bool {
        let Some(place) = self.dice.choice(0..self.running.len()) else { return false };
        let attempt = self.running.swap_remove(place);
        self.end_on(self.runs[&attempt].script_node, attempt, EndCause::Exited);
        true
    }

    fn launch(&mut self, node: usize, launch: &Launch) {
        let (run, gpus) = (self.runs.entry(launch.attempt).or_default(), launch.share.gpu_set());
        run.shares.push((node, gpus));
        run.freed = gpus
            .iter()
            .map(|gpu| self.nodes[node].freed[gpu as usize])
            .fold(run.freed, Option::max);
        self.busy_gpus += gpus.len() as usize;
        if launch.position == launch.script_position {
            run.script_node = node;
        }
        if run.shares.len() == launch.nodes.len() {
            self.gaps.extend(run.freed.map(|freed| freed.elapsed()));
            self.running.push(launch.attempt);
        }
    }

    fn obey(&mut self, node: usize, order: Order) {
        match order {
            Order::Launch(order) => self.launch(node, &Wire::from_wire(order.launch).unwrap()),
            Order::Stop(order) => {
                self.end_on(node, Wire::from_wire(order.attempt).unwrap(), EndCause::Stopped)
            }
            Order::Forget(attempt) => {
                let attempt = Wire::from_wire(attempt).unwrap();
                if self.runs.get(&attempt).is_some_and(|run| run.shares.is_empty()) {
                    self.runs.remove(&attempt);
                    self.finished += 1;
                }
            }
            _ => {}
        }
    }
}

async fn open(endpoint: Endpoint) -> (Node, Streaming<v1::ControllerMessage>) {
    let (reports, stream) = mpsc::unbounded_channel();
    let machine = skerry_topology::Machine::plain(1, 1, 1, Megabytes(1)).to_wire();
    let hello = Report::Hello(v1::Hello { incarnation: 1, machine, ..Default::default() });
    reports.send(v1::AgentMessage { message: Some(hello), gpu_use: Vec::new() }).unwrap();
    let mut client = AgentsClient::new(endpoint.connect().await.unwrap());
    let mut orders =
        client.session(UnboundedReceiverStream::new(stream)).await.unwrap().into_inner();
    orders.message().await.unwrap().expect("a welcome");
    (Node { reports, freed: [None; 8] }, orders)
}

/// The agents last until the controller goes.
pub async fn connect(endpoints: &[Endpoint]) -> Agents {
    let agents = Agents::default();
    agents.borrow_mut().dice.seed(2);
    for some in endpoints.chunks(CONNECTING_AT_ONCE) {
        for (node, mut orders) in
            JoinSet::from_iter(some.iter().cloned().map(open)).join_all().await
        {
            let (agents, index) = (agents.clone(), agents.borrow().nodes.len());
            agents.borrow_mut().nodes.push(node);
            let phase = HEARTBEAT_INTERVAL.mul_f64(index as f64 / endpoints.len() as f64);
            spawn_local(async move {
                let mut beats =
                    tokio::time::interval_at((Instant::now() + phase).into(), HEARTBEAT_INTERVAL);
                loop {
                    tokio::select! {
                        order = orders.message() => match order {
                            Ok(Some(order)) => agents.borrow_mut().obey(index, order.message.unwrap()),
                            _ => return,
                        },
                        _ = beats.tick() => agents.borrow().report(index, Report::Heartbeat(Default::default())),
                    }
                }
            });
        }
    }
    agents
}
