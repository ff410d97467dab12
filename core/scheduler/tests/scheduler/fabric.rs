//! Where jobs of several nodes go in the network.

use skerry_config::{Block, Fabric, NodeConfig, Switch};
use skerry_model::{GpuSet, GpuTopology, Hostlist, Partition, Timestamp};
use skerry_topology::{Machine, Nic, NicFabric, NicPort, NvDomain, builtin};

use crate::rig::{ALICE, Rig, submission};

/// Nodes n1 to n`count`, which are H100 machines of eight rails until `change` has seen them.
pub fn cluster(count: u32, fabric: Fabric, change: impl Fn(u32, &mut Machine)) -> Rig {
    let h100 = builtin("hgx-h100").unwrap();
    let node = |number| {
        let mut machine = h100.clone();
        change(number, &mut machine);
        NodeConfig { machine: Some(machine.into()), ..NodeConfig::new(&format!("n{number}")) }
    };
    Rig::with(|settings| {
        settings.nodes = (1..=count).map(node).collect();
        settings.partitions = vec![Partition { is_default: true, ..Partition::new("all") }];
        settings.agent.config_overrides = true;
        settings.fabric = fabric;
    })
}

/// Leaves s0, s1... of these sizes. Each `per_pod` of them share a switch, and those the top one.
pub fn tree(sizes: &[u32], per_pod: usize) -> Fabric {
    let leaves: Vec<_> = (0..).zip(runs_of(sizes)).map(|(n, nodes)| leaf(n, nodes)).collect();
    let over = |name: String, level, children: &[Switch]| {
        let switches = children.iter().map(|child| &child.name).collect();
        Switch { name, level, switches, ..Switch::default() }
    };
    let pods = leaves.chunks(per_pod).enumerate();
    let pods: Vec<_> = pods.map(|(n, leaves)| over(format!("pod{n}"), 1, leaves)).collect();
    let top = over("top".into(), 2, &pods);
    Fabric { switches: [leaves, pods, vec![top]].concat(), ..Fabric::default() }
}

pub fn blocks(sizes: &[u32], block_sizes: &[u32]) -> Fabric {
    let blocks =
        runs_of(sizes).enumerate().map(|(n, nodes)| Block { name: format!("b{n}"), nodes });
    Fabric { blocks: blocks.collect(), block_sizes: block_sizes.into(), ..Fabric::default() }
}

fn leaf(number: u32, nodes: Hostlist) -> Switch {
    Switch { name: format!("s{number}"), nodes, ..Switch::default() }
}

fn runs_of(sizes: &[u32]) -> impl Iterator<Item = Hostlist> {
    let mut numbers = 1..;
    sizes.iter().map(move |&size| {
        numbers.by_ref().take(size as usize).map(|number| format!("n{number}")).collect()
    })
}

fn alike(_: u32, _: &mut Machine) {}

impl Rig {
    /// Where a job of whole nodes goes, or why it waits.
    fn whole(&mut self, words: &str) -> String {
        let job = self.submit(&format!("exclusive {words}"));
        self.status(&job)
    }

    fn occupy(&mut self, nodes: &str) {
        assert_eq!(self.whole(&format!("nodelist={nodes}")), nodes);
    }

    fn why_not(&mut self, words: &str) -> String {
        self.try_submit(ALICE, words).unwrap_err().cause.to_string()
    }

    /// Leaves only these GPUs of an idle node free.
    pub fn leave_free(&mut self, node: &str, free: GpuSet) {
        let one = format!("nodelist={node} gres=gpu:1");
        let jobs: Vec<_> = (0..8).map(|_| self.submit(&one)).collect();
        for job in jobs {
            if !self.gpus_of(&job)[0].intersection(free).is_empty() {
                self.exit(&job, 0);
            }
        }
    }

    pub fn gpus_of(&self, job: &str) -> Vec<GpuSet> {
        let job = self.view(job).job;
        job.run.iter().flat_map(|run| &run.shares).map(|share| share.gpu_set()).collect()
    }

    fn submit_requiring(&mut self, words: &str) -> String {
        let mut job = submission(ALICE, words);
        std::sync::Arc::make_mut(&mut job.spec.resources).gpu_topology = GpuTopology::Require;
        let id = self.scheduler.submit(job).unwrap().job;
        self.settle();
        id.to_string()
    }
}

#[test]
fn a_job_takes_the_tightest_leaf_that_holds_it() {
    let mut rig = cluster(9, tree(&[4, 2, 3], 3), alike);
    assert_eq!(rig.whole("nodes=2"), "n[5-6]");
    assert_eq!(rig.whole("gpus=24"), "n[7-9]");
    assert_eq!(rig.whole("ntasks=300 cpus-per-task=2"), "n[1-3]");
}

#[test]
fn a_larger_job_takes_the_fewest_leaves_under_the_lowest_switch() {
    let fresh = || cluster(15, tree(&[5, 1, 3, 3, 2, 1], 2), alike);
    assert_eq!(fresh().whole("nodes=6 exclude=n6"), "n[7-12]");
    assert_eq!(fresh().whole("nodes=7"), "n[1-5,13-14]");
    assert_eq!(fresh().whole("nodes=3 nodelist=n14"), "n[13-15]");
    assert_eq!(fresh().whole("nodes=2-20"), "n[1-15]");
}

#[test]
fn rail_leaves_with_the_same_nodes_count_as_one() {
    let mut fabric = tree(&[2, 2], 2);
    fabric.switches.extend([leaf(8, "n[3-4]".parse().unwrap()), leaf(9, "n3".parse().unwrap())]);
    let mut rig = cluster(4, fabric, alike);
    rig.occupy("n1");
    assert_eq!(rig.whole("nodes=2 switches=1"), "n[3-4]");
}

#[test]
fn switches_makes_a_job_wait_for_one_leaf_but_not_for_ever() {
    let mut rig = cluster(6, tree(&[2, 2, 2], 3), alike);
    ["n1", "n3", "n5"].into_iter().for_each(|node| rig.occupy(node));
    let patient = rig.submit("exclusive nodes=2 switches=1@9999");
    let wait = rig.view(&patient).job.spec.resources.switches.unwrap().wait;
    assert_eq!(wait, Some(rig.settings.policy.max_switch_wait));
    let estimate = rig.scheduler.estimate(submission(ALICE, "exclusive nodes=2 switches=1@60"));
    assert_eq!(estimate.unwrap().start, Timestamp::from_seconds(1060));
    rig.wait(200);
    rig.restart();
    rig.wait(99);
    assert_eq!(rig.status(&patient), "Resources");
    assert_eq!(rig.scheduler.settle().wake_at, Some(Timestamp::from_seconds(1300)));
    rig.wait(1);
    assert_eq!(rig.status(&patient), "n[2,4]");

    let lucky = rig.submit("exclusive nodes=2 switches=1");
    rig.exit("1", 0);
    assert_eq!(rig.status(&lucky), "Resources");
    rig.exit("3", 0);
    assert_eq!(rig.status(&lucky), "n[5-6]");
}

#[test]
fn of_a_range_of_nodes_switches_gives_the_most_that_keep_to_it() {
    let mut rig = cluster(9, tree(&[2, 4, 3], 3), alike);
    assert_eq!(rig.whole("nodes=2-9 switches=1"), "n[3-6]");
}

#[test]
fn no_job_spans_trees_that_are_not_connected() {
    let mut fabric = tree(&[2, 3], 1);
    fabric.switches.pop();
    let mut rig = cluster(6, fabric, alike);
    assert!(rig.why_not("nodes=4").contains("not connected"));
    assert_eq!(rig.whole("nodes=1-6"), "n[3-5]");
    assert_eq!(rig.whole("nodelist=n6"), "n6");
}

#[test]
fn a_job_that_fits_in_one_block_waits_for_one() {
    let mut rig = cluster(8, blocks(&[4, 4], &[4, 8]), alike);
    rig.occupy("n[1-2]");
    ["n5", "n6"].into_iter().for_each(|node| rig.occupy(node));
    assert_eq!(rig.whole("nodes=3"), "Resources");
    rig.exit("2", 0);
    assert_eq!(rig.status("4"), "n[5,7-8]");
    assert!(rig.why_not("nodes=4 exclude=n1,n5").contains("BlockSizes"));
}

#[test]
fn a_larger_job_stays_within_one_run_of_blocks() {
    let mut rig = cluster(8, blocks(&[2, 2, 2, 2], &[2, 4]), alike);
    rig.occupy("n1");
    assert_eq!(rig.whole("nodes=4"), "n[5-8]");
    let mut rig = cluster(8, blocks(&[2, 2, 2, 2], &[2, 4]), alike);
    rig.occupy("n[1,8]");
    assert_eq!(rig.whole("nodes=4"), "Resources");
}

#[test]
fn a_block_size_of_one_makes_nobody_wait() {
    let mut rig = cluster(6, blocks(&[3, 3], &[1]), alike);
    rig.occupy("n1");
    assert_eq!(rig.whole("nodes=2"), "n[2-3]");
    rig.exit("1", 0);
    assert_eq!(rig.whole("nodes=4"), "n[1,4-6]");
}

#[test]
fn each_segment_lies_in_one_block() {
    let fresh = || cluster(10, blocks(&[3, 3, 3], &[3]), alike);
    assert_eq!(fresh().whole("nodes=4 segment=2"), "n[1-2,4-5]");
    assert_eq!(fresh().whole("nodes=1-10 segment=2"), "n[1-2,4-5,7-8]");
    assert_eq!(fresh().whole("gpus=24 segment=2 nodelist=n9"), "n[1-2,7,9]");
    assert!(fresh().why_not("nodes=5 segment=2").contains("multiple of --segment=2"));
    assert!(fresh().why_not("nodes=4 segment=4").contains("segments of 4, each within one block"));
}

/// Odd nodes are in one NVL72 rack, and even nodes in another.
fn in_racks(number: u32, machine: &mut Machine) {
    let domain = NvDomain { cluster_uuid: "c0ffee".into(), clique: number % 2 };
    machine.gpus.iter_mut().for_each(|gpu| gpu.domain = Some(domain.clone()));
}

#[test]
fn nvlink_domains_are_blocks_that_only_require_waits_for() {
    let mut rig = cluster(6, tree(&[3, 3], 2), in_racks);
    assert_eq!(rig.whole("nodes=3"), "n[1,3,5]");
    rig.exit("1", 0);
    assert_eq!(rig.whole("nodes=2"), "n[1,3]");
    rig.occupy("n[2,4]");
    let choosy = rig.submit_requiring("nodes=2 gres=gpu:8");
    assert_eq!(rig.status(&choosy), "Resources");
    assert_eq!(rig.whole("nodes=2"), "n[5-6]");
}

#[test]
fn infiniband_and_roce_never_meet_in_one_job() {
    let mut rig = cluster(6, Fabric::default(), |number, machine| {
        let kinds = [NicFabric::Roce, NicFabric::InfiniBand];
        let kind = (number < 6).then_some(kinds[number as usize % 2]);
        let port =
            |nic: &Nic| NicPort { name: nic.name.clone(), fabric: kind, ..NicPort::default() };
        machine.nics = machine.wiring.nics.iter().map(port).collect();
    });
    assert!(rig.why_not("nodes=5").contains("both InfiniBand and RoCE"));
    assert!(rig.why_not("nodelist=n[1-2]").contains("both InfiniBand and RoCE"));
    assert_eq!(rig.whole("nodes=2-6"), "n[1,3,5-6]");
    assert_eq!(rig.whole("nodes=2"), "n[2,4]");
}

const LOW: GpuSet = GpuSet(0x0f);
const HIGH: GpuSet = GpuSet(0xf0);

#[test]
fn every_node_gives_the_same_rails() {
    let mut rig = cluster(2, Fabric::default(), alike);
    rig.leave_free("n2", GpuSet(0xfe));
    let job = rig.submit("nodes=2 gres=gpu:4");
    assert_eq!(rig.gpus_of(&job), [HIGH, HIGH]);
    let uneven = rig.submit("nodes=2 gpus=5");
    let gpus = rig.gpus_of(&uneven);
    assert_eq!(gpus[0].union(gpus[1]).len(), 3, "{gpus:?}");
}

#[test]
fn rails_outrank_a_tight_fit_but_not_a_leaf() {
    let placed = |fabric| {
        let mut rig = cluster(3, fabric, alike);
        rig.leave_free("n1", LOW);
        rig.leave_free("n2", HIGH);
        let job = rig.submit("nodes=2 gres=gpu:4");
        (rig.status(&job), rig.gpus_of(&job))
    };
    assert_eq!(placed(Fabric::default()), ("n[1,3]".into(), vec![LOW, LOW]));
    assert_eq!(placed(tree(&[2, 1], 2)), ("n[1-2]".into(), vec![LOW, HIGH]));
}

#[test]
fn require_waits_for_the_same_rails() {
    let mut rig = cluster(2, Fabric::default(), alike);
    rig.leave_free("n1", LOW);
    rig.leave_free("n2", HIGH);
    let job = rig.submit_requiring("nodes=2 gres=gpu:4");
    assert_eq!(rig.status(&job), "Resources");
}
