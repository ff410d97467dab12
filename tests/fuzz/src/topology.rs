//! `nvidia-smi topo -m`, NCCL's XML and `ibnetdiscover`. GPUs can be placed on any machine read.

use skerry_topology::{GpuQuery, Machine, Placer};
use skerry_topology::{decode, import_ibnetdiscover, parse_nccl_xml, parse_nvidia_smi};

use crate::assert_printable;

/// Placing on larger machines takes the fuzzer's time.
const MOST_GPUS: u32 = 8;

pub fn check(input: &[u8]) -> bool {
    let text = decode(input);
    let outcomes = [
        parse_nvidia_smi(&text).map(|machine| place_on(&machine)),
        parse_nccl_xml(&text).map(|machine| place_on(&machine)),
        import_ibnetdiscover(&text, None).map(|tree| {
            tree.warnings.iter().for_each(assert_printable);
            assert_printable(tree);
        }),
    ];
    outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).for_each(assert_printable);
    outcomes.iter().any(Result::is_ok)
}

fn place_on(machine: &Machine) {
    assert_eq!(machine.validate(), Ok(()));
    let free = machine.all_gpus();
    if free.len() > MOST_GPUS {
        return;
    }
    let mut placer = Placer::new(&machine.wiring);
    for count in 1..=free.len() {
        let choice = placer.choose(GpuQuery { free, candidates: free, count, multi_node: true });
        let gpus = choice.expect("enough GPUs are free").gpus;
        assert_eq!(gpus.intersection(free).len(), count);
        placer.nearest_nics(gpus);
    }
}
