//! All that is simulated, and the agenda by which its time goes on.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use skerry_config::Settings;
use skerry_model::Timestamp;

use super::agent::Node;
use super::books::Books;
use super::clients::Clients;
use super::controller::Controller;
use super::dice::Dice;
use super::disk::Disk;
use super::faults::Weather;
use super::network::Link;
use super::sights::Sight;
use super::site;
use super::workload::Work;

const DAWN: Timestamp = Timestamp(1_800_000_000_000);
/// Work arrives, and things break, for this long.
pub const STORM_SECONDS: u64 = 240;
/// Enough to run every job, one after the other, to its time limit.
const TIME_TO_FINISH: Duration = Duration::from_secs(2 * 3600);
/// Far more than any run takes, against a loop in which no time passes.
const MAX_STEPS: u64 = 100_000;

type Event = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub now: Timestamp,
    pub dice: Dice,
    pub settings: Settings,
    pub weather: Weather,
    pub disk: Arc<Disk>,
    pub books: Books,
    pub controller: Option<Controller>,
    pub nodes: Vec<Node>,
    /// Every connection that an agent has made.
    pub links: Vec<Link>,
    pub clients: Clients,
    pub work: Vec<Work>,
    pub trace: Vec<String>,
    pub sights: BTreeMap<Sight, u64>,
    pub steps: u64,
    /// Events of the same moment come in the order in which they were planned.
    agenda: BTreeMap<(Timestamp, u64), Event>,
    serial: u64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let settings = site::choose(&mut dice);
        Self {
            now: DAWN,
            weather: Weather::choose(&mut dice),
            nodes: settings.nodes.iter().map(|node| Node::new(&node.name)).collect(),
            dice,
            settings,
            disk: Arc::default(),
            books: Books::default(),
            controller: None,
            links: Vec::new(),
            clients: Clients::default(),
            work: Vec::new(),
            trace: Vec::new(),
            sights: BTreeMap::new(),
            steps: 0,
            agenda: BTreeMap::new(),
            serial: 0,
        }
    }

    /// Panics where an invariant breaks.
    pub fn run(&mut self) {
        self.note("site", site::describe(&self.settings));
        self.start_controller();
        (0..self.nodes.len()).for_each(|node| self.start_agent(node));
        self.plan_work();
        self.plan_faults();
        let calm_at = DAWN.plus(Duration::from_secs(STORM_SECONDS));
        while self.now <= calm_at || !self.is_at_rest() {
            if self.now > calm_at.plus(TIME_TO_FINISH) || self.steps >= MAX_STEPS {
                panic!("the faults have stopped, and yet {}", self.unfinished());
            }
            self.step();
        }
    }

    pub fn step(&mut self) {
        let ((at, _), event) = self.agenda.pop_first().expect("nothing is left to happen");
        (self.now, self.steps) = (at, self.steps + 1);
        event(self);
        self.check_nodes();
    }

    pub fn after(&mut self, delay: Duration, event: impl FnOnce(&mut Self) + 'static) {
        self.at(self.now.plus(delay), event);
    }

    pub fn at(&mut self, time: Timestamp, event: impl FnOnce(&mut Self) + 'static) {
        let key = (time.max(self.now), self.next_serial());
        self.agenda.insert(key, Box::new(event));
    }

    /// At some moment of the storm.
    pub fn sometime(&mut self, event: impl FnOnce(&mut Self) + 'static) {
        let delay = self.dice.seconds(0..=STORM_SECONDS - 1);
        self.after(delay, event);
    }

    /// A number that this world gives once.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn note(&mut self, who: &str, what: impl Display) {
        self.trace.push(format!("{:9.3} {who:<10} {what}", self.now.since(DAWN).as_secs_f64()));
    }

    pub fn note_on(&mut self, node: usize, what: impl Display) {
        let name = self.nodes[node].name.clone();
        self.note(&name, what);
    }

    pub fn saw(&mut self, sight: Sight) {
        *self.sights.entry(sight).or_default() += 1;
    }
}
