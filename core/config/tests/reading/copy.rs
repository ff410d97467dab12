use skerry_config::{CopiedFile, Settings, lifetime_text, parse_lifetime};

use crate::{Site, assert_refused};

const TWO_GPUS: &str = "\tGPU0\tGPU1\nGPU0\t X \tNV2\nGPU1\tNV2\t X \n";

impl Site {
    pub fn copy(&self) -> Vec<CopiedFile> {
        skerry_config::load_with_copy(Some(&self.path()))
            .expect("a good one")
            .settings
            .copy
            .to_vec()
    }

    /// What a node makes of the copy, in a folder of its own.
    pub fn settings_of_copy(&self) -> Settings {
        let keep = |site: Self, file: CopiedFile| site.with(&file.name, file.text);
        self.copy().into_iter().fold(Self::new(""), keep).settings()
    }
}

#[test]
fn a_copy_means_the_same_in_another_folder() {
    let site = Site::new(
        "ClusterName=lab Prolog=hooks/before\nSrunProlog=\nInclude %c/*.conf\n\
         DownNodes=n2 State=DRAIN Reason=\"fan #2, a\\\\b\"\nPartitionName=main Nodes=ALL",
    )
    .with("lab/nodes.conf", "NodeName=n[1-2] CPUs=4 Hardware=wiring.txt\nNodeName=n3 Gres=gpu:1")
    .with("lab/wiring.txt", TWO_GPUS)
    .with("gres.conf", "Include gres.d")
    .with("gres.d", "NodeName=n3 Name=gpu File=/dev/nvidia0")
    .with("cgroup.conf", "ConstrainCores=yes")
    .with("topology.conf", "SwitchName=leaf Nodes=n[1-3]");
    assert_eq!(site.settings_of_copy(), site.settings());
    let names = Vec::from_iter(site.copy().into_iter().map(|file| file.name));
    assert_eq!(names, ["slurm.conf", "gres.conf", "topology.conf", "cgroup.conf", "hardware-1"]);
}

#[test]
fn a_copy_holds_no_password() {
    let site = Site::new(
        "AccountingStoragePass=hunter2 KillWait=4 # was hunter2\njobcomppass = hunter2\n\
         JobCompLoc=https://me:hunter2@db\nStoragePasword=hunter2",
    );
    assert_eq!(
        site.copy(),
        [CopiedFile { name: "slurm.conf".into(), text: "KillWait=4\n".into() }]
    );
}

#[test]
fn a_lifetime_needs_its_unit() {
    for (text, plainly) in [("48h", "2days"), ("90 Minutes", "90minutes"), ("5s", "5seconds")] {
        assert_eq!(parse_lifetime(text).map(lifetime_text).as_deref(), Ok(plainly));
    }
    for text in ["90", "0days", "-1d", "1.5h", "d", "3weeks", "99999999999d"] {
        assert_refused(&Site::new(format!("CertificateLifetime={text}")), "slurm.conf:1", "90days");
    }
}
