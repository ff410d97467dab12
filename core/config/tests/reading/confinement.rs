//! cgroup.conf, and the keys of slurm.conf that decide with it.

use skerry_config::NoticeKind;

use crate::{Site, assert_refused};

fn site(slurm: &str, cgroup: &str) -> Site {
    Site::new(slurm).with("cgroup.conf", cgroup)
}

fn confined(site: &Site) -> String {
    let it = site.settings().agent.confinement;
    let parts = [it.uses_cgroups, it.cores, it.memory, it.swap, it.devices];
    let named = parts.into_iter().zip(["tree", "cores", "memory", "swap", "devices"]);
    Vec::from_iter(named.filter_map(|(is_on, name)| is_on.then_some(name))).join(" ")
}

#[test]
fn a_site_that_says_nothing_gets_all_and_one_that_chose_gets_its_choice() {
    const ALL: &str = "tree cores memory swap devices";
    for (slurm, cgroup, expected) in [
        ("", "", ALL),
        ("", "AllowedRAMSpace=110", ALL),
        ("TaskPlugin=task/cgroup,task/affinity", "", ALL),
        ("TaskPlugin=affinity,cgroup ProctrackType=proctrack/linuxproc", "", ALL),
        ("", "ConstrainCores=yes\r\nconstraindevices = YES\r\n", "tree cores devices"),
        ("TaskPlugin=task/cgroup", "ConstrainRAMSpace=no", ""),
        ("TaskPlugin=task/affinity", "", ""),
        ("TaskPlugin=task/none ProctrackType=proctrack/cgroup", "", "tree"),
        ("ProctrackType=proctrack/pgid", "", ""),
        ("ProctrackType=proctrack/cgroup", "CgroupPlugin=disabled", ""),
        ("SlurmdParameters=config_overrides", "", ""),
        ("SlurmdParameters=config_overrides", "ConstrainRAMSpace=yes", "tree memory"),
    ] {
        assert_eq!(confined(&site(slurm, cgroup)), expected, "{slurm} with {cgroup}");
    }
}

#[test]
fn a_constraint_that_another_key_turns_off_is_reported() {
    for (slurm, more, key) in [
        ("TaskPlugin=task/affinity", "", "TaskPlugin"),
        ("", "CgroupPlugin=disabled", "CgroupPlugin"),
    ] {
        let site = site(slurm, &format!("ConstrainDevices=yes\n{more}"));
        assert_eq!(confined(&site), "");
        assert_eq!(site.keys(NoticeKind::Inconsistent), [key]);
    }
}

#[test]
fn each_key_is_honoured_or_reported() {
    let site = site(
        "TaskPluginParam=OOMKillStep SelectTypeParameters=CR_Core",
        "CgroupPlugin=cgroup/v1 AllowedRAMSpace=101.5 AllowedSwapSpace=50% MaxRAMPercent=98
         MaxSwapPercent=99 MinRAMSpace=64 MemorySwappiness=10 ConstrainKmemSpace=yes IgnoreSystemd=yes",
    );
    let settings = site.settings();
    let listed = Vec::from_iter(settings.listing().iter().map(|(key, it)| format!("{key}={it}")));
    let expected = "CgroupPlugin=cgroup/v1 AllowedRAMSpace=101.5% AllowedSwapSpace=50.0% \
        MaxRAMPercent=98.0% MaxSwapPercent=99.0% MinRAMSpace=64MB MemorySwappiness=10 \
        TaskPluginParam=OOMKillStep TaskPlugin=task/cgroup,task/affinity";
    expected.split(' ').for_each(|pair| assert!(listed.contains(&pair.into()), "{pair}"));
    assert!(!settings.agent.confinement.counts_memory);
    assert_eq!(site.keys(NoticeKind::Unsupported), ["ConstrainKmemSpace"]);
}

#[test]
fn bad_values_are_refused_by_name() {
    for line in [
        "AllowedRAMSpace=-1",
        "AllowedRAMSpace=NaN",
        "AllowedSwapSpace=1e99",
        "MaxSwapPercent=101",
        "MinRAMSpace=99999999999999999999",
        "MemorySwappiness=101",
        "ConstrainCores=maybe",
        "CgroupPlugin=cgroup/v3",
    ] {
        assert_refused(&site("", line), "cgroup.conf:1", line.split_once('=').unwrap().0);
    }
}
