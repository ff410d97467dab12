//! What is to be drawn, and the words for it that every form shares.

use crate::{Hop, HopKind, Machine, NicRole, TreePart, Wiring};
use skerry_model::{GpuSet, Link, NodeShare, Text};

pub struct Scene {
    pub name: String,
    /// With the wiring that is in service.
    pub machine: Machine,
    pub pretend: bool,
    pub withheld_gpus: GpuSet,
    pub withheld_nics: Vec<String>,
    /// GPUs whose NVLinks are out of service.
    pub dead_links: GpuSet,
    pub holders: Vec<Holder>,
    /// The job that was asked about, which may be over.
    pub focus: Option<Holder>,
    /// A file may leave out the processors, and then the machine's are a guess.
    pub knows_cores: bool,
}

pub struct Holder {
    pub job: String,
    pub user: String,
    pub share: NodeShare,
    pub spans_nodes: bool,
}

/// A hop, in words.
pub struct Leg {
    pub hop: Hop,
    pub title: &'static str,
    /// Its parts, where others of their sort differ.
    pub whose: String,
    pub is_slowest: bool,
    pub remark: &'static str,
}

impl Scene {
    pub fn new(name: &str, mut machine: Machine) -> Self {
        machine.infer_parts();
        Self {
            name: name.into(),
            knows_cores: machine.numa_nodes.iter().any(|node| !node.cores.is_empty()),
            machine,
            pretend: false,
            withheld_gpus: GpuSet::default(),
            withheld_nics: Vec::new(),
            dead_links: GpuSet::default(),
            holders: Vec::new(),
            focus: None,
        }
    }

    /// `wiring` and `usable_gpus` are what is in service of the machine.
    pub fn of_node(name: &str, machine: Machine, wiring: Wiring, usable_gpus: GpuSet) -> Self {
        let mut scene = Self { knows_cores: true, ..Self::new(name, machine) };
        let built = std::mem::replace(&mut scene.machine.wiring, wiring);
        let (all, serving) = (scene.machine.all_gpus(), &scene.machine.wiring);
        let linked = |wiring: &Wiring| wiring.islands().into_iter().fold(GpuSet(0), GpuSet::union);
        let demoted = built.nics.iter().zip(&serving.nics).filter(|(was, is)| was.role != is.role);
        scene.withheld_nics = demoted.map(|(nic, _)| nic.name.clone()).collect();
        scene.dead_links = linked(&built).difference(linked(serving));
        scene.withheld_gpus = all.difference(usable_gpus);
        scene
    }

    pub fn title(&self) -> String {
        format!("{}{}", safe(&self.name), if self.pretend { " (pretend hardware)" } else { "" })
    }

    /// `8 × NVIDIA H200, 10 NICs, 128 cores, 2T of memory, driver 550.54.15`.
    pub fn summary(&self) -> String {
        let machine = &self.machine;
        let mut models: Vec<(Option<&String>, usize)> = Vec::new();
        for gpu in &machine.gpus {
            let own = gpu.model.as_ref().filter(|_| gpu.mig.is_none()).or(gpu.kind.as_ref());
            match models.iter_mut().find(|(model, _)| *model == own) {
                Some((_, count)) => *count += 1,
                None => models.push((own, 1)),
            }
        }
        let model = |(model, count): (Option<&String>, _)| match model {
            Some(model) => format!("{count} × {model}"),
            None => counted(count, "GPU"),
        };
        let others = [
            machine.gpus.is_empty().then(|| "no GPUs".into()),
            (!machine.nics.is_empty()).then(|| counted(machine.nics.len(), "NIC")),
            self.knows_cores.then(|| counted(machine.cores() as usize, "core")),
            (machine.memory.0 > 0).then(|| format!("{} of memory", machine.memory)),
            machine.driver.as_ref().map(|version| format!("driver {version}")),
        ];
        let items: Vec<_> =
            models.into_iter().map(model).chain(others.into_iter().flatten()).collect();
        safe(&items.join(", "))
    }

    /// What the job that was asked about got here.
    pub fn grant(&self) -> Option<String> {
        let Holder { job, user, share, .. } = self.focus.as_ref()?;
        let (gpus, quality) = (share.gpu_set(), share.quality);
        let items = [
            (!gpus.is_empty()).then(|| gpu_list(gpus)),
            quality.ring.map(|ring| match quality.ideal_ring {
                Some(ideal) if ideal > ring => format!("ring {ring} ({ideal} on the idle machine)"),
                _ => format!("ring {ring}"),
            }),
            (!share.nics.is_empty()).then(|| format!("NICs {}", share.nics.join(","))),
            Some(format!("cores {}", share.cores)),
        ];
        let items: Vec<String> = items.into_iter().flatten().collect();
        Some(safe(&format!("Job {job} ({user}): {}", items.join(", "))))
    }

    /// One line for each island, and one for the GPUs in none.
    pub fn island_lines(&self) -> Vec<String> {
        let islands = self.machine.wiring.islands();
        let alone = islands.iter().copied().fold(self.machine.all_gpus(), GpuSet::difference);
        let line = |&island| format!("{}: {}", gpu_list(island), self.joined_by(island));
        let mut lines: Vec<String> = islands.iter().map(line).collect();
        if !alone.is_empty() && self.machine.gpus.len() > 1 {
            lines.push(format!("{}: no NVLink or XGMI known", gpu_list(alone)));
        }
        lines.extend(self.machine.domain().map(|domain| safe(&format!("NVLink domain {domain}"))));
        lines
    }

    pub fn is_switched(&self, island: GpuSet) -> bool {
        let mut gpus = island.iter().filter_map(|index| self.machine.gpus.get(index as usize));
        gpus.all(|gpu| gpu.links.switched)
    }

    /// The kinds of link among these GPUs, fastest first.
    pub fn links_among(&self, gpus: GpuSet) -> Vec<Link> {
        let pairs = gpus.iter().flat_map(|a| gpus.iter().map(move |b| (a, b)));
        let mut links: Vec<Link> =
            pairs.filter_map(|(a, b)| self.machine.wiring.link(a, b)).collect();
        links.sort_by(|a, b| b.cmp(a));
        links.dedup();
        links
    }

    fn joined_by(&self, island: GpuSet) -> String {
        let links = self.links_among(island);
        let fast = links.iter().filter(|link| !link.is_pcie()).map(Link::to_string);
        let fast = fast.collect::<Vec<_>>().join(" and ");
        match (self.is_switched(island), self.machine.nvswitches) {
            (true, 0 | 1) => format!("{fast} through NVSwitch"),
            (true, count) => format!("{fast} through {count} NVSwitches"),
            _ if island.len() == 2 => format!("{fast}, direct"),
            _ if links.iter().any(|link| link.is_pcie()) => format!("{fast}, a partial mesh"),
            _ => format!("{fast}, a full mesh"),
        }
    }

    /// Of the job that was asked about, or else of all that is in service.
    pub fn legs(&self) -> Vec<Leg> {
        let compute = self.machine.wiring.nics.iter().filter(|nic| nic.role == NicRole::Compute);
        let (gpus, nics) = match &self.focus {
            Some(job) if job.spans_nodes => (job.share.gpu_set(), job.share.nics.clone()),
            Some(job) => (job.share.gpu_set(), Vec::new()),
            None => {
                let gpus = self.machine.all_gpus().difference(self.withheld_gpus);
                (gpus, compute.map(|nic| nic.name.clone()).collect())
            }
        };
        let hops = self.machine.hops(gpus, &nics);
        let known: Vec<&Hop> = hops.iter().filter(|hop| hop.rate.is_some()).collect();
        // One hop is slowest only beside a faster one of another kind.
        let is_beaten =
            |least: &&&Hop| known.iter().any(|hop| hop.kind != least.kind && hop.rate > least.rate);
        let slowest =
            known.iter().min_by_key(|hop| hop.rate).filter(is_beaten).and_then(|hop| hop.rate);
        let leg = |hop: &Hop| {
            let has_kin = hops.iter().filter(|other| other.kind == hop.kind).count() > 1;
            let is_slowest = slowest.is_some() && hop.rate == slowest;
            Leg {
                title: title(hop.kind),
                whose: if has_kin { part_list(&hop.parts) } else { String::new() },
                is_slowest,
                remark: match is_slowest {
                    true if known.len() == hops.len() => "bottleneck",
                    true => "slowest known",
                    false if hop.is_assumed => "if a link carries 25 GB/s",
                    false => "",
                },
                hop: hop.clone(),
            }
        };
        hops.iter().map(leg).collect()
    }
}

impl Leg {
    pub fn rate(&self) -> String {
        self.hop.rate.map_or("unknown".into(), |rate| rate.to_string())
    }

    /// Its rate as a part of the fastest leg's.
    pub fn fraction(&self, all: &[Self]) -> Option<f64> {
        let fastest = all.iter().filter_map(|leg| leg.hop.rate).max()?;
        Some(self.hop.rate?.0 as f64 / fastest.0.max(1) as f64)
    }
}

fn title(kind: HopKind) -> &'static str {
    match kind {
        HopKind::GpuToGpu => "GPU to GPU",
        HopKind::GpuToPcie => "GPU to PCIe",
        HopKind::SwitchUplink => "Switch uplink",
        HopKind::PcieToNic => "PCIe to NIC",
        HopKind::NicToNetwork => "NIC to network",
    }
}

fn part_list(parts: &[TreePart]) -> String {
    let (mut gpus, mut names) = (GpuSet::default(), Vec::new());
    for part in parts {
        match part {
            TreePart::Gpu(index) => gpus = gpus.union(GpuSet::single(*index)),
            TreePart::Nic(name) | TreePart::Switch(name) => names.push(name.as_str()),
            _ => {}
        }
    }
    match names[..] {
        [] => gpu_list(gpus),
        [first, _, _, ..] => safe(&format!("{first} and {} more", names.len() - 1)),
        _ => safe(&names.join(", ")),
    }
}

fn gpu_list(gpus: GpuSet) -> String {
    format!("GPU{} {gpus}", if gpus.len() == 1 { "" } else { "s" })
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn role_name(role: NicRole) -> &'static str {
    match role {
        NicRole::Compute => "compute",
        NicRole::Storage => "storage",
        NicRole::Other => "other",
    }
}

/// With its control characters escaped.
pub fn safe(text: &str) -> String {
    Text::from(text).to_string()
}
