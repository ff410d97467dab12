//! What a node is taken to be: its lines in the configuration, and what its agent found.

use std::sync::Arc;

use skerry_config::{Detection, NodeConfig};
use skerry_model::{Megabytes, Text};
use skerry_topology::{Gpu, GpuPort, Machine};

pub struct Description {
    /// Has no CPUs until a node that describes itself has done so.
    pub machine: Arc<Machine>,
    /// Its parts are those that the agent found.
    pub is_discovered: bool,
}

impl Description {
    /// `on_trust` is `config_overrides`.
    pub fn of(config: &NodeConfig, found: Option<&Arc<Machine>>, on_trust: bool) -> Self {
        let discovered = match (&config.machine, found) {
            (None, found) => found.map(|found| Machine::clone(found)),
            // Sizes taken on trust may stand for any machine. Only its GPUs show that it is this one.
            (Some(configured), _) if config.pretend || on_trust && configured.gpus.is_empty() => {
                None
            }
            (Some(configured), found) => {
                found.and_then(|found| laid_over(configured, found, config))
            }
        };
        let Some(mut machine) = discovered else {
            let undescribed = || Arc::new(Machine::plain(0, 0, 0, Megabytes(0)));
            let is_awaited = config.sized_by_agent && found.is_none();
            let machine =
                config.machine.clone().filter(|_| !is_awaited).unwrap_or_else(undescribed);
            return Self { machine, is_discovered: false };
        };
        config.nic_roles.apply(&mut machine.wiring);
        let unchanged = found.filter(|found| ***found == machine).cloned();
        Self { machine: unchanged.unwrap_or_else(|| Arc::new(machine)), is_discovered: true }
    }
}

/// What the node lacks of what it is configured for, in words.
pub fn shortfall(config: &NodeConfig, found: &Machine) -> Option<Text> {
    let configured = config.machine.as_ref().filter(|_| !config.pretend)?;
    let sizes =
        |machine: &Machine| [machine.gpus.len() as u64, machine.cpus().into(), machine.memory.0];
    let [gpus, cpus, memory] = sizes(configured);
    let wanted = if config.sized_by_agent { [gpus, 0, 0] } else { [gpus, cpus, memory] };
    let compared = ["GPUs", "CPUs", "MB of memory"].into_iter().zip(sizes(found)).zip(wanted);
    let lacking = compared.filter(|((_, has), wanted)| has < wanted);
    let lacking =
        Vec::from_iter(lacking.map(|((what, has), wanted)| format!("{has} of {wanted} {what}")));
    (!lacking.is_empty()).then(|| format!("found {}", lacking.join(", ")).into())
}

/// The configured sizes and GPU kinds, with all else as it was found. None if GPUs are missing.
fn laid_over(configured: &Machine, found: &Machine, config: &NodeConfig) -> Option<Machine> {
    let pairs = pair_gpus(&configured.gpus, &found.gpus)?;
    let chosen = Vec::from_iter(pairs.iter().map(|pair| pair.found));
    let mut machine = with_only(found, &chosen);
    if !config.sized_by_agent {
        machine = machine.fitted_to(configured);
    }
    if config.wired_by_file {
        return machine.wired_as(configured).ok();
    }
    for (gpu, pair) in machine.gpus.iter_mut().zip(&pairs) {
        gpu.kind = configured.gpus.get(pair.configured)?.kind.clone().or(gpu.kind.take());
    }
    if config.detection != Detection::Preferred {
        let order = Vec::from_iter(pairs.iter().map(|pair| pair.configured));
        let written = with_only(configured, &order).wiring.ports;
        keep_written(&mut machine.wiring.ports, written, config.detection == Detection::Off);
    }
    machine.validate().ok().map(|()| machine)
}

/// Lets gres.conf's `Links` and `Cores` hold where it gives them, or `everywhere`.
fn keep_written(ports: &mut [GpuPort], written: Vec<GpuPort>, everywhere: bool) {
    let has_links = written.iter().flat_map(|port| &port.gpu_links).any(|link| !link.is_pcie());
    let has_cores = written.iter().any(|port| !port.cores.is_empty());
    for (port, written) in ports.iter_mut().zip(written) {
        if everywhere || has_links {
            // gres.conf tells of no PCIe path, so those that were found are the better ones.
            for (link, written) in port.gpu_links.iter_mut().zip(written.gpu_links) {
                if everywhere || !written.is_pcie() || !link.is_pcie() {
                    *link = written;
                }
            }
        }
        if everywhere || has_cores {
            (port.numa_node, port.cores) = (written.numa_node, written.cores);
        }
    }
}

/// One GPU's positions in the two descriptions.
#[derive(Clone, Copy)]
struct Pair {
    configured: usize,
    found: usize,
}

/// Finds each configured GPU by its device file, or else its kind, or else takes the next that is
/// left. Gives them in bus order.
fn pair_gpus(configured: &[Gpu], found: &[Gpu]) -> Option<Vec<Pair>> {
    let tests: [fn(&Gpu, &Gpu) -> bool; 4] = [
        |wanted, gpu| wanted.device.is_some() && wanted.device == gpu.device && gpu.mig.is_none(),
        |wanted, gpu| wanted.kind.is_some() && wanted.kind == gpu.kind,
        is_named_after,
        |_, _| true,
    ];
    let mut left = Vec::from_iter(found.iter().enumerate());
    let (mut unpaired, mut pairs) = (Vec::from_iter(configured.iter().enumerate()), Vec::new());
    for test in tests {
        unpaired.retain(|&(configured, wanted)| {
            let position = left.iter().position(|(_, gpu)| test(wanted, gpu));
            pairs.extend(position.map(|at| Pair { configured, found: left.remove(at).0 }));
            position.is_none()
        });
    }
    pairs.sort_by_key(|pair| pair.found);
    unpaired.is_empty().then_some(pairs)
}

/// Whether the configured kind is part of the model's name, as `a100_sxm4` is of `NVIDIA A100-SXM4`.
fn is_named_after(wanted: &Gpu, gpu: &Gpu) -> bool {
    let plain = |name: &String| name.to_ascii_lowercase().replace([' ', '-', '_'], "");
    let mut names = gpu.kind.iter().chain(&gpu.model).map(plain);
    wanted.kind.as_ref().map(plain).is_some_and(|kind| names.any(|name| name.contains(&kind)))
}

/// The machine with only the GPUs at these positions, in this order.
fn with_only(machine: &Machine, positions: &[usize]) -> Machine {
    fn picked<T: Clone>(all: &[T], positions: &[usize]) -> Vec<T> {
        positions.iter().filter_map(|&position| all.get(position).cloned()).collect()
    }
    let mut narrowed = Machine { gpus: picked(&machine.gpus, positions), ..machine.clone() };
    narrowed.wiring.ports = picked(&machine.wiring.ports, positions);
    for port in &mut narrowed.wiring.ports {
        port.gpu_links = picked(&port.gpu_links, positions);
    }
    narrowed
}
