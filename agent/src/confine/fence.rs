//! The device files of a node's GPUs, of which each job is denied all but its own.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use nix::sys::stat::{major, minor};
use skerry_model::GpuSet;
use skerry_supervisor::protocol::Device;
use skerry_topology::Gpu;

const NVIDIA_MAJOR: u32 = 195;
const DRM_MAJOR: u32 = 226;
/// What trial clusters name as a GPU's file. No job could do without it.
const NULL: Device = Device { major: 1, minor: 3 };

#[derive(Default)]
pub struct Fence {
    /// Of each GPU that the controller gives out. MIG instances share their card's, and AMD's
    /// GPUs `/dev/kfd`.
    of_gpus: Vec<Vec<Device>>,
    /// With those of the GPUs that no job can be given, which would upset the numbering.
    all: BTreeSet<Device>,
}

impl Fence {
    /// `managed` are the controller's GPUs, and `found` all that the machine has.
    pub fn around(managed: &[Gpu], found: &[Gpu], root: &Path) -> Result<Self, String> {
        let mut of_gpus = Vec::new();
        for (index, gpu) in managed.iter().enumerate() {
            let file = gpu.device.as_ref();
            let file = file.ok_or_else(|| format!("GPU {index} has no File in gres.conf"))?;
            device_of(file, root).ok_or_else(|| format!("{file} is no device of a GPU"))?;
            of_gpus.push(devices_of(gpu, root));
        }
        let entries = fs::read_dir(root.join("dev")).into_iter().flatten().flatten();
        let files = entries.map(|entry| format!("/dev/{}", entry.file_name().display()));
        let cards = files.filter(|file| number_after("/dev/nvidia", file).is_some());
        let mut all = BTreeSet::from_iter(cards.filter_map(|file| device_of(&file, root)));
        all.extend(found.iter().flat_map(|gpu| devices_of(gpu, root)));
        all.extend(of_gpus.iter().flatten());
        Ok(Self { of_gpus, all })
    }

    pub fn denied_to(&self, gpus: GpuSet) -> Vec<Device> {
        let own = gpus.iter().filter_map(|gpu| self.of_gpus.get(gpu as usize)).flatten();
        self.all.difference(&own.copied().collect()).copied().collect()
    }
}

fn devices_of(gpu: &Gpu, root: &Path) -> Vec<Device> {
    gpu.device.iter().chain(&gpu.more_devices).filter_map(|file| device_of(file, root)).collect()
}

fn number_after(prefix: &str, file: &str) -> Option<u32> {
    file.strip_prefix(prefix)?.parse().ok()
}

fn device_of(file: &str, root: &Path) -> Option<Device> {
    let Ok(found) = fs::metadata(root.join(file.trim_start_matches('/'))) else {
        return device_to_come(file, root);
    };
    let number = |part: fn(u64) -> u64| part(found.rdev()).try_into().ok();
    let device = Device { major: number(major)?, minor: number(minor)? };
    (found.file_type().is_char_device() && device != NULL).then_some(device)
}

/// NVIDIA's files are made on first use, which may be by a job.
fn device_to_come(file: &str, root: &Path) -> Option<Device> {
    if let Some(minor) = number_after("/dev/nvidia-caps/nvidia-cap", file) {
        let drivers = fs::read_to_string(root.join("proc/devices")).ok()?;
        let major = drivers.lines().find_map(|line| line.strip_suffix(" nvidia-caps"))?;
        return Some(Device { major: major.trim().parse().ok()?, minor });
    }
    [("/dev/nvidia", NVIDIA_MAJOR), ("/dev/dri/renderD", DRM_MAJOR)]
        .into_iter()
        .find_map(|(prefix, major)| Some(Device { major, minor: number_after(prefix, file)? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu(files: &str) -> Gpu {
        let mut files = files.split_whitespace().map(|file| format!("/dev/{file}"));
        Gpu { device: files.next(), more_devices: files.collect(), ..Gpu::default() }
    }

    fn denied(fence: &Fence, gpus: &[u32]) -> String {
        let denied = fence.denied_to(gpus.iter().copied().collect());
        Vec::from_iter(denied.iter().map(|it| format!("{}:{}", it.major, it.minor))).join(" ")
    }

    /// Its files are links to devices that every machine has.
    fn root(links: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        ["dev", "proc"].iter().for_each(|it| fs::create_dir(root.path().join(it)).unwrap());
        fs::write(root.path().join("proc/devices"), "195 nvidia\n508 nvidia-caps\n").unwrap();
        for (name, target) in links {
            std::os::unix::fs::symlink(target, root.path().join("dev").join(name)).unwrap();
        }
        root
    }

    #[test]
    fn gpus_that_the_cluster_does_not_give_out_are_denied_too() {
        let root = root(&[("nvidia7", "/dev/zero"), ("nvidiactl", "/dev/full")]);
        let found = ["nvidia2", "nvidia0", "nvidia1"].map(gpu);
        let fence = Fence::around(&found[..2], &found, root.path()).unwrap();
        assert_eq!(denied(&fence, &[0]), "1:5 195:0 195:1");
        assert_eq!(denied(&fence, &[]), "1:5 195:0 195:1 195:2");
    }

    #[test]
    fn a_mig_instance_opens_its_card_and_only_its_own_capabilities() {
        let part = |card, gi, ci| {
            gpu(&format!("nvidia{card} nvidia-caps/nvidia-cap{gi} nvidia-caps/nvidia-cap{ci}"))
        };
        let parts = [part(0, 12, 13), part(0, 12, 14), part(1, 147, 148)];
        let fence = Fence::around(&parts, &parts, root(&[]).path()).unwrap();
        assert_eq!(denied(&fence, &[1]), "195:1 508:13 508:147 508:148");
    }

    #[test]
    fn amds_gpus_share_the_compute_interface() {
        let gpus = ["dri/renderD128 kfd", "dri/renderD136 kfd"].map(gpu);
        let fence = Fence::around(&gpus, &gpus, root(&[("kfd", "/dev/zero")]).path()).unwrap();
        assert_eq!(denied(&fence, &[1]), "226:128");
        assert_eq!(denied(&fence, &[]), "1:5 226:128 226:136");
    }

    #[test]
    fn one_gpu_without_a_device_leaves_no_fence() {
        let root = root(&[("fake", "/dev/null"), ("plain", "/proc/version")]);
        let why = |file| Fence::around(&[gpu("nvidia0"), gpu(file)], &[], root.path()).err();
        assert_eq!(why("").unwrap(), "GPU 1 has no File in gres.conf");
        for file in ["fake", "plain", "missing"] {
            assert_eq!(why(file).unwrap(), format!("/dev/{file} is no device of a GPU"));
        }
    }
}
