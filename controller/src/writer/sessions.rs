//! The connected agents, and what each is told on arrival.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use skerry_config::{NodeHooks, Settings};
use skerry_model::{Order, StepId, StepOrder};
use skerry_proto::{Wire, v1};
use skerry_scheduler::Admission;
use tokio::sync::mpsc;

const LONGEST_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// One connection of one node's agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionId {
    pub node: Arc<str>,
    serial: u64,
}

impl SessionId {
    pub fn new(node: &str) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { node: node.into(), serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed) }
    }
}

pub enum Dispatch {
    Attempt(Order),
    Step(StepId, StepOrder),
    HealthStored(u64),
    /// With the site's program.
    Reboot(String),
}

/// Carries each order with the epoch under which it was given. Dropping it ends the session.
pub type OrderSender = mpsc::Sender<(u64, Dispatch)>;

struct Session {
    serial: u64,
    /// None once the session has been told to end.
    orders: Option<OrderSender>,
}

#[derive(Default)]
pub struct Sessions(HashMap<Arc<str>, Session>);

impl Sessions {
    /// Ends the node's older session.
    pub fn open(&mut self, id: SessionId, orders: OrderSender) {
        self.0.insert(id.node, Session { serial: id.serial, orders: Some(orders) });
    }

    pub fn is_current(&self, id: &SessionId) -> bool {
        self.0.get(&id.node).is_some_and(|session| session.serial == id.serial)
    }

    pub fn close(&mut self, node: &str) {
        self.0.remove(node);
    }

    /// An agent that falls too far behind is hung up on, and catches up by registering again.
    pub fn send(&mut self, node: &str, epoch: u64, order: Dispatch) {
        if let Some(session) = self.0.get_mut(node) {
            session.orders.take_if(|orders| orders.try_send((epoch, order)).is_err());
        }
    }

    /// Hangs up on the agents whose welcome no longer holds, so that they get a new one.
    pub fn renew(&mut self, old: &Settings, new: &Settings) {
        let for_all = old.agent != new.agent
            || old.hooks.node != new.hooks.node
            || old.fabric != new.fabric
            || old.cluster_name != new.cluster_name
            || heartbeat_interval(old) != heartbeat_interval(new);
        let [before, after] = [old, new].map(|settings| {
            let hardware = settings.nodes.iter().map(|node| {
                let wiring = (node.wired_by_file, node.detection, &node.nic_roles);
                (&*node.name, (&node.machine, node.pretend, wiring, &node.sources))
            });
            hardware.collect::<HashMap<_, _>>()
        });
        let for_all = for_all || before.is_empty() != after.is_empty();
        for (node, session) in &mut self.0 {
            if for_all || before.get(&**node) != after.get(&**node) {
                session.orders = None;
            }
        }
    }
}

fn heartbeat_interval(settings: &Settings) -> Duration {
    let share = settings.policy.node_timeout.map(|timeout| timeout / 4);
    share.unwrap_or(Duration::MAX).clamp(Duration::from_millis(10), LONGEST_HEARTBEAT_INTERVAL)
}

pub fn welcome(settings: &Settings, epoch: u64, node: &str, admission: &Admission) -> v1::Welcome {
    let place = settings.fabric.address_of(node);
    v1::Welcome {
        epoch,
        heartbeat_interval: heartbeat_interval(settings).to_wire(),
        cluster: settings.cluster_name.clone(),
        machine: Some(admission.machine.to_wire()),
        kill_wait: settings.agent.kill_wait.to_wire(),
        unkillable_timeout: settings.agent.unkillable_timeout.to_wire(),
        propagate_limits: settings.agent.propagate_limits.clone(),
        bind_cores: settings.agent.bind_cores && admission.has_real_cores,
        pretend: admission.pretend,
        export_nics: settings.agent.export_nics,
        topology_address: place.address,
        topology_pattern: place.pattern,
        hooks: node_hooks(&settings.hooks.node),
        // The session adds it.
        configuration: Vec::new(),
        is_login: false,
        standbys: standbys(settings),
    }
}

pub fn login_welcome(settings: &Settings, epoch: u64) -> v1::Welcome {
    v1::Welcome {
        epoch,
        heartbeat_interval: heartbeat_interval(settings).to_wire(),
        cluster: settings.cluster_name.clone(),
        is_login: true,
        standbys: standbys(settings),
        ..v1::Welcome::default()
    }
}

fn standbys(Settings { controller, .. }: &Settings) -> Option<v1::Standbys> {
    controller.etcd.is_on().then(|| v1::Standbys {
        addresses: controller.hosts.iter().map(|host| controller.address_of(host)).collect(),
        lease: controller.etcd.lease.to_wire(),
    })
}

fn node_hooks(hooks: &NodeHooks) -> Option<v1::NodeHooks> {
    (!hooks.is_empty()).then(|| v1::NodeHooks {
        prologs: hooks.prologs.clone(),
        epilogs: hooks.epilogs.clone(),
        prolog_timeout: hooks.prolog_timeout.to_wire(),
        epilog_timeout: hooks.epilog_timeout.to_wire(),
        serial: hooks.serial,
        task_prolog: hooks.task_prolog.clone(),
        task_epilog: hooks.task_epilog.clone(),
        unkillable_program: hooks.unkillable_program.clone(),
    })
}
