use std::collections::BTreeMap;
use std::sync::Arc;

use skerry_model::*;

use super::*;
use crate::fixtures;

struct Case {
    launch: Launch,
    inherited: &'static str,
    has_amd_gpus: bool,
}

impl Case {
    fn asking(resources: Resources) -> Self {
        let time_limit = Some(TimeLimit::Minutes(5));
        let spec = JobSpec { resources: resources.into(), time_limit, ..JobSpec::default() };
        let launch = Launch { spec: spec.into(), ..fixtures::launch(7) };
        Self { launch, inherited: "", has_amd_gpus: false }
    }

    fn on(mut self, nodes: &str, tasks: &[u32], cpus: &[u32]) -> Self {
        self.launch.nodes = Arc::new(nodes.parse().unwrap());
        self.launch.tasks_per_node = tasks.to_vec().into();
        self.launch.cpus_per_node = cpus.to_vec().into();
        self.launch.share.cpus = cpus[0];
        self
    }

    fn with_gpus(mut self, gpus: &[u32]) -> Self {
        self.launch.share.gpus =
            vec![GpuGrant { kind: None, gpus: gpus.iter().copied().collect() }];
        self
    }

    /// Takes words of the form `NAME=VALUE`, or `NAME` for one that must be unset.
    #[track_caller]
    fn sees(&self, expected: &str) {
        let mut local = fixtures::local();
        local.hardware.has_amd_gpus = self.has_amd_gpus;
        let site = fixtures::site(local);
        let inherited = self.inherited.split_whitespace().map(Vec::from).collect();
        let variables = of_batch_job(inherited, &self.launch, &site);
        let split = |variable| str::from_utf8(variable).unwrap().split_once('=').unwrap();
        let seen: BTreeMap<_, _> = variables.iter().map(Vec::as_slice).map(split).collect();
        for word in expected.split_whitespace() {
            let (name, value) = word.split_once('=').map_or((word, None), |it| (it.0, Some(it.1)));
            assert_eq!(seen.get(name).copied(), value, "{name}");
        }
    }
}

#[test]
fn a_plain_job_sees_only_what_applies() {
    Case::asking(Resources::default()).sees(
        "SLURM_JOB_ID=7 SLURMD_NODENAME=n1 SLURM_CLUSTER_NAME=lab SLURM_CONF=/etc/slurm/slurm.conf
         SLURM_JOB_START_TIME=1000 SLURM_JOB_END_TIME=1300 SLURM_TASKS_PER_NODE=1 ENVIRONMENT=BATCH
         SKERRY_JOB_CORES=0 SLURM_NTASKS SLURM_RESTART_COUNT SLURM_JOB_ACCOUNT CUDA_VISIBLE_DEVICES
         SLURM_ARRAY_TASK_ID SKERRY_RUN_DIR SKERRY_PRETEND_HARDWARE SKERRY_GPU_RING",
    );
}

#[test]
fn behind_a_fence_gpus_count_from_zero_within_the_job() {
    let seen = |site: &Site, gpus: &[u32]| {
        let open = [1, 4, 6].into_iter().collect();
        let table = gpu_choice(gpus.iter().copied().collect(), Some(open), site);
        Vec::from_iter(table.into_iter().take(4).filter_map(|(_, it)| Some(it?.to_string())))
    };
    let nvidia = Site { is_fenced: true, ..fixtures::site(fixtures::local()) };
    assert_eq!(seen(&nvidia, &[1, 4, 6]), ["0,1,2"; 4]);
    assert_eq!(seen(&nvidia, &[6]), ["2"; 4]);

    // ROCm has met these in the opposite order, and HIP counts within what ROCm leaves.
    let mut local = fixtures::local();
    local.hardware.machine.gpus = nvidia.machine.gpus.clone();
    (local.hardware.has_amd_gpus, local.hardware.rocm_numbers) = (true, (0..8).rev().collect());
    assert_eq!(seen(&fixtures::site(local), &[1, 4]), ["0,1", "0,1", "2,1", "0,1"]);

    let job = Case::asking(Resources::default()).with_gpus(&[4, 6]).launch;
    let has = |list: &[Vec<u8>], variable: &str| list.contains(&variable.into());
    let script = of_batch_job(Vec::new(), &job, &nvidia);
    assert!(has(&script, "CUDA_VISIBLE_DEVICES=0,1") && has(&script, "SLURM_JOB_GPUS=4,6"));
    assert!(has(&of_hooks(&job, &nvidia), "CUDA_VISIBLE_DEVICES=4,6"));
}

#[test]
fn tasks_are_counted_if_asked_for_and_otherwise_fill_the_cpus() {
    let memory = Some(MemoryRequest::PerCpu(Megabytes(100)));
    let asked =
        Resources { tasks: Some(5), cpus_per_task: Some(2), memory, ..Resources::default() };
    Case::asking(asked).on("n[1-2,4]", &[2, 2, 1], &[4, 4, 2]).sees(
        "SLURM_NTASKS=5 SLURM_TASKS_PER_NODE=2(x2),1 SLURM_JOB_CPUS_PER_NODE=4(x2),2 SLURM_NNODES=3
         SLURM_JOB_NODELIST=n[1-2,4] SLURM_TRES_PER_TASK=cpu=2 SLURM_MEM_PER_CPU=100 SLURM_MEM_PER_NODE",
    );
    let memory = Some(MemoryRequest::PerNode(Megabytes(0)));
    let whole = Resources { sharing: Sharing::Exclusive, memory, ..Resources::default() };
    Case::asking(whole)
        .on("n[1-2]", &[1, 1], &[16, 16])
        .sees("SLURM_TASKS_PER_NODE=16(x2) SLURM_CPUS_ON_NODE=16 SLURM_NTASKS SLURM_MEM_PER_NODE");
}

#[test]
fn gpus_are_named_in_bus_order_and_filtered_only_once() {
    let gpus_per_task = Some(GresRequest::gpus(Some("a100"), 1));
    let asked = Resources { tasks: Some(2), gpus_per_task, ..Resources::default() };
    let mut case = Case::asking(asked).with_gpus(&[4, 5]);
    case.launch.share.quality.ring = Some(Link::NvLink(12));
    case.launch.share.nics = vec!["mlx5_4".into(), "mlx5_5".into()];
    case.sees(
        "CUDA_VISIBLE_DEVICES=4,5 CUDA_DEVICE_ORDER=PCI_BUS_ID SLURM_JOB_GPUS=4,5 SLURM_GPUS_ON_NODE=2
         SLURM_TRES_PER_TASK=gres/gpu:a100=1 SLURM_TRES_BIND=gres/gpu:per_task:1 SLURM_GPUS
         SKERRY_GPU_RING=NV12 SKERRY_JOB_NICS=mlx5_4,mlx5_5",
    );
    case.has_amd_gpus = true;
    case.sees("ROCR_VISIBLE_DEVICES=4,5 CUDA_VISIBLE_DEVICES=0,1 GPU_DEVICE_ORDINAL=0,1");
}

#[test]
fn an_array_task_knows_its_place_and_its_restarts() {
    let mut case = Case::asking(Resources::default());
    case.launch.attempt.restarts = 2;
    case.launch.array = Some(Box::new(ArrayMember {
        array_id: JobId(3),
        tasks: ArrayTasks::Single(5),
        shape: ArrayShape { count: 3, min: 2, max: 8, step: 3 },
        throttle: None,
        dropped: 0,
    }));
    case.sees(
        "SLURM_ARRAY_JOB_ID=3 SLURM_ARRAY_TASK_ID=5 SLURM_ARRAY_TASK_COUNT=3 SLURM_ARRAY_TASK_MIN=2
         SLURM_ARRAY_TASK_MAX=8 SLURM_ARRAY_TASK_STEP=3 SLURM_RESTART_COUNT=2",
    );
}

#[test]
fn another_machines_copy_of_the_configuration_gives_way_to_this_ones_file() {
    let mut case = Case::asking(Resources::default());
    case.inherited = "SLURM_CONF=/run/skerry/conf/slurm.conf";
    case.sees("SLURM_CONF=/etc/slurm/slurm.conf");
}

#[test]
fn the_submitting_job_does_not_leak_in_but_the_submitters_choices_stay() {
    let mut case = Case::asking(Resources::default());
    case.inherited = "SLURM_JOB_ID=1 SLURM_NTASKS=9 SLURM_ARRAY_TASK_ID=4 SLURM_MEM_PER_NODE=3
        SLURM_STEP_ID=0 SLURM_CPU_BIND=mask PMI_RANK=3 CUDA_VISIBLE_DEVICES=5 SLURM_GPUS_PER_NODE=2
        SLURM_TRES_BIND=gres/gpu:per_task:1 SLURM_EXPORT_ENV=ALL A=x=y";
    case.sees(
        "SLURM_JOB_ID=7 SLURM_NTASKS SLURM_ARRAY_TASK_ID SLURM_MEM_PER_NODE SLURM_STEP_ID PMI_RANK
         SLURM_CPU_BIND CUDA_VISIBLE_DEVICES SLURM_GPUS_PER_NODE SLURM_TRES_BIND
         SLURM_EXPORT_ENV=ALL A=x=y",
    );
    let gres_per_node = vec![GresRequest::gpus(Some("v100"), 4)];
    let mut case = Case::asking(Resources { gres_per_node, ..Resources::default() });
    case.inherited = "SLURM_CPU_BIND=cores SLURM_GPUS_PER_NODE=v100:4 SLURM_OOM_KILL_STEP=1
        SLURM_CONF=/my.conf HYDRA_BOOTSTRAP=ssh SLURM_JOB_ID=7";
    case.sees(case.inherited);
}

#[test]
fn the_jobs_nics_replace_only_what_an_earlier_job_was_given() {
    let mut case = Case::asking(Resources::default()).with_gpus(&[0, 1]);
    case.launch.share.nics = vec!["mlx5_1".into(), "mlx5_10".into()];
    let own = "NCCL_IB_HCA==mlx5_1:1,mlx5_10:1 UCX_NET_DEVICES=mlx5_1:1,mlx5_10:1";
    case.sees(own);
    case.inherited = "NCCL_IB_HCA=^mlx5_2";
    case.sees("NCCL_IB_HCA=^mlx5_2 UCX_NET_DEVICES=mlx5_1:1,mlx5_10:1");
    case.inherited = "SKERRY_NIC_PORTS=mlx5_7:1 NCCL_IB_HCA==mlx5_7:1 UCX_NET_DEVICES=mlx5_7:1";
    case.sees(own);
    case.launch.share.nics.clear();
    case.sees("NCCL_IB_HCA UCX_NET_DEVICES SKERRY_NIC_PORTS");
}

#[test]
fn only_real_rdma_ports_are_exported_and_only_if_the_site_agrees() {
    use skerry_topology::{NicFabric, builtin};
    let mut site = Site { machine: builtin("dgx-1").unwrap(), ..fixtures::site(fixtures::local()) };
    let mut launch = fixtures::launch(1);
    site.machine.wiring.nics[0].name = "NIC0".into();
    site.machine.nics[1].fabric = Some(NicFabric::Ethernet);
    site.machine.nics[2].port = Some(2);
    launch.share.nics = ["NIC0", "mlx5_1", "mlx5_2"].map(Into::into).into();
    let exported = |site: &Site| nic_choice(&Inherited::default(), &launch, site).remove(0).1;
    assert_eq!(exported(&site), shown("=mlx5_2:2"));
    assert_eq!(exported(&Site { export_nics: false, ..site }), None);
}

#[test]
fn a_node_that_offers_some_of_its_gpus_points_jobs_at_those() {
    use skerry_topology::Gpu;
    let gpus = ["GPU-a", "GPU-b"].map(|uuid| Gpu { uuid: Some(uuid.into()), ..Gpu::default() });
    let mut local = fixtures::local();
    local.hardware.machine.gpus = gpus.to_vec();
    let mut site = fixtures::site(local);
    site.machine.gpus = gpus[1..].to_vec();
    assert_eq!(cuda_devices(GpuSet::single(0), None, &site), shown(1));
    site.local.hardware.gpu_numbers_unsure.store(true, Ordering::Relaxed);
    assert_eq!(cuda_devices(GpuSet::single(0), None, &site), shown("GPU-b"));
}
