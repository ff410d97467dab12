//! Which of a step's CPUs each task gets. On a node that binds nothing the same is worked out for
//! its description, so that tasks still get the GPUs that are nearest on paper.

use anyhow::{Result, ensure};
use skerry_model::{CoreSet, CpuRule, IndexSet, parse_number};

use super::Here;
use crate::environment::Inherited;

/// A CPU as the scheduler counts it.
#[derive(Clone)]
struct Slot {
    core: u32,
    socket: u32,
    domain: u32,
    /// In Linux's numbers. There are several where the node is configured without its threads.
    cpus: Vec<u32>,
}

/// Where one task runs.
pub struct Seat {
    pub cores: CoreSet,
    /// In Linux's numbers.
    pub cpus: IndexSet,
}

impl Seat {
    fn of<'a>(slots: impl Iterator<Item = &'a Slot> + Clone) -> Self {
        let cpus = slots.clone().flat_map(|slot| &slot.cpus).copied().collect();
        Self { cores: slots.map(|slot| slot.core).collect(), cpus }
    }

    pub fn mask(&self) -> String {
        mask_of(&self.cpus)
    }
}

/// As `0xf0`.
pub fn mask_of(set: &IndexSet) -> String {
    let digit = |place: u32| {
        let bits = (0..4).filter(|bit| set.contains(place * 4 + bit));
        char::from_digit(bits.map(|bit| 1 << bit).sum(), 16)
    };
    let places = (0..=set.last().unwrap_or(0) / 4).rev();
    "0x".chars().chain(places.filter_map(digit)).collect()
}

/// How tasks are dealt to sockets: the second level of `--distribution`.
#[derive(Clone, Copy, PartialEq)]
enum Dealing {
    /// In order, and evenly over all of the step's cores. Ranks then follow the GPUs' order.
    Spread,
    Block,
    /// Each task to the next socket.
    Cyclic,
    /// Each of a task's cores to the next socket.
    FullyCyclic,
}

pub struct StepCpus {
    /// Core by core.
    slots: Vec<Slot>,
    slots_per_core: usize,
    tasks: usize,
    cpus_per_task: usize,
    dealing: Dealing,
    /// Tasks are to be kept on them.
    pub are_real: bool,
}

pub fn is_unbound(rule: &CpuRule) -> bool {
    matches!(rule, CpuRule::Automatic | CpuRule::None)
}

impl StepCpus {
    pub fn new(here: &Here<'_>, variables: &Inherited) -> Self {
        let (site, text) = (&here.terms.site, |name| str::from_utf8(variables.get(name)?).ok());
        let (machine, threads) = (&site.machine, site.machine.threads_per_core.max(1));
        let asked = text("SLURM_THREADS_PER_CORE").and_then(|count| parse_number(count).ok());
        let asked = asked.or(here.terms.launch.spec.resources.threads_per_core);
        let slots_per_core = asked.unwrap_or(threads).clamp(1, threads) as usize;

        let real = site.real_cores();
        let mut slots = Vec::new();
        for core in here.share.cores.iter().take_while(|&core| core < machine.cores()) {
            let socket = core / machine.cores_per_socket.max(1);
            let found = real.as_ref().and_then(|cores| cores.get(core as usize));
            let domain = found.and_then(|cpus| site.local.hardware.domains.of(*cpus.first()?));
            let cpus = found
                .cloned()
                .unwrap_or_else(|| (core * threads..).take(threads as usize).collect());
            let chunks = cpus.chunks(cpus.len().div_ceil(threads as usize).max(1)).cycle();
            let domain = domain.unwrap_or(socket);
            let slot = |cpus: &[u32]| Slot { core, socket, domain, cpus: cpus.into() };
            slots.extend(chunks.take(slots_per_core).map(slot));
        }
        let dealing = match text("SLURM_DISTRIBUTION").and_then(|it| it.split([':', ',']).nth(1)) {
            Some("block") => Dealing::Block,
            Some("cyclic") => Dealing::Cyclic,
            Some("fcyclic") => Dealing::FullyCyclic,
            _ => Dealing::Spread,
        };
        Self {
            cpus_per_task: (here.step.cpus_per_task as usize).min(slots.len()).max(1),
            tasks: here.share.ranks.len() as usize,
            slots,
            slots_per_core,
            dealing,
            are_real: real.is_some(),
        }
    }

    /// Slurm's automatic binding: to whatever the tasks use up exactly. Otherwise the rule stays.
    pub fn settle(&self, rule: CpuRule) -> CpuRule {
        let (wanted, sockets) = (self.tasks * self.cpus_per_task, self.sockets().count());
        match rule {
            CpuRule::Automatic if wanted == self.slots.len() => CpuRule::Threads,
            CpuRule::Automatic if self.tasks * self.whole_cores() == self.slots.len() => {
                CpuRule::Cores
            }
            CpuRule::Automatic if wanted == sockets && sockets > 1 => CpuRule::Sockets,
            rule => rule,
        }
    }

    /// One for each task. It fails if a list names nothing of the step's for some task.
    pub fn seats(&self, rule: &CpuRule) -> Result<Vec<Seat>> {
        let order = self.in_dealing_order();
        let domains: IndexSet = self.slots.iter().map(|slot| slot.domain).collect();
        let all = |is_wanted: &dyn Fn(&Slot) -> bool| {
            Seat::of(self.slots.iter().filter(|slot| is_wanted(slot)))
        };
        let seat = |task: usize| {
            let own =
                order.iter().copied().cycle().skip(self.start_of(task)).take(self.cpus_per_task);
            let widened = |part: fn(&Slot) -> u32| {
                let parts: IndexSet = own.clone().map(part).collect();
                all(&|slot| parts.contains(part(slot)))
            };
            let seat = match rule {
                CpuRule::Automatic | CpuRule::None => all(&|_| true),
                CpuRule::Threads => Seat::of(own.clone()),
                CpuRule::Cores => widened(|slot| slot.core),
                CpuRule::Sockets => widened(|slot| slot.socket),
                CpuRule::Domains => widened(|slot| slot.domain),
                CpuRule::DomainByRank => {
                    let domain = domains.iter().nth(task % domains.len().max(1) as usize);
                    all(&|slot| Some(slot.domain) == domain)
                }
                CpuRule::ListedDomains(list) => {
                    let listed = list.of(task as u32);
                    all(&|slot| listed.contains(slot.domain))
                }
                CpuRule::ListedCpus(list) => {
                    let listed = list.of(task as u32);
                    let seat = all(&|slot| slot.cpus.iter().any(|&cpu| listed.contains(cpu)));
                    Seat { cpus: seat.cpus.intersection(&listed), ..seat }
                }
            };
            if !seat.cpus.is_empty() {
                return Ok(seat);
            }
            let whole = all(&|_| true);
            ensure!(
                !self.are_real,
                "CPU binding outside of job step allocation: local task {task} would get none of \
                 the step's CPUs, which are {} (mask {})",
                whole.cpus,
                whole.mask()
            );
            Ok(whole)
        };
        (0..self.tasks).map(seat).collect()
    }

    fn sockets(&self) -> impl Iterator<Item = &[Slot]> {
        self.slots.chunk_by(|one, next| one.socket == next.socket)
    }

    /// A task's slots, rounded up to whole cores.
    fn whole_cores(&self) -> usize {
        self.cpus_per_task.next_multiple_of(self.slots_per_core)
    }

    /// From one task's first slot to the next one's. Tasks share cores only if they must.
    fn stride(&self) -> usize {
        let is_roomy = self.tasks * self.whole_cores() <= self.slots.len();
        if is_roomy { self.whole_cores() } else { self.cpus_per_task }
    }

    fn start_of(&self, task: usize) -> usize {
        let places = self.slots.len() / self.stride();
        let is_spread = self.dealing == Dealing::Spread && places > self.tasks;
        let place = if is_spread { task * places / self.tasks } else { task };
        (place * self.stride()).checked_rem(self.slots.len()).unwrap_or(0)
    }

    fn in_dealing_order(&self) -> Vec<&Slot> {
        let size = match self.dealing {
            Dealing::Spread | Dealing::Block => return self.slots.iter().collect(),
            Dealing::Cyclic => self.stride(),
            Dealing::FullyCyclic => self.slots_per_core,
        };
        let mut hands = Vec::from_iter(self.sockets().flat_map(|it| it.chunks(size).enumerate()));
        // What is left of each socket comes last, so that it splits as few tasks as it can.
        hands.sort_by_key(|(round, hand)| (hand.len() < size, *round));
        hands.into_iter().flat_map(|(_, hand)| hand).collect()
    }
}
