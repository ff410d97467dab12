//! From the memory that a job or a step was given, to the limits of its cgroup.

use skerry_config::Confinement;
use skerry_model::Megabytes;
use skerry_supervisor::protocol::MemoryLimit;

/// `given` is None where memory is not counted. `node` is all that the node has.
pub fn limit(given: Option<Megabytes>, node: Megabytes, rules: &Confinement) -> MemoryLimit {
    let bytes = |size: Megabytes| size.0.saturating_mul(1 << 20);
    let (node, most) = (bytes(node), rules.max_ram.of(bytes(node)));
    let given = given.map(bytes).filter(|&given| given > 0);
    let wanted = match given {
        Some(given) if rules.memory => rules.allowed_ram.of(given),
        Some(given) => given,
        None if most < node => most,
        None => return MemoryLimit::default(),
    };
    let ram = wanted.min(most).max(bytes(rules.min_ram));
    let swap = rules.allowed_swap.of(given.unwrap_or(ram));
    MemoryLimit {
        ram: Some(ram),
        swap: rules.swap.then(|| swap.min(rules.max_with_swap.of(node).saturating_sub(ram))),
        swappiness: rules.swappiness.filter(|_| rules.swap),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Memory and swap, in MB, on a node of 10,000.
    fn limits(given: Option<u64>, edit: impl FnOnce(&mut Confinement)) -> [Option<u64>; 2] {
        let mut rules = Confinement::default();
        edit(&mut rules);
        let limit = limit(given.map(Megabytes), Megabytes(10_000), &rules);
        [limit.ram, limit.swap].map(|bytes| bytes.map(|bytes| bytes >> 20))
    }

    #[test]
    fn the_keys_of_cgroup_conf_scale_and_bound_what_was_given() {
        let percent = |text: &str| text.parse().unwrap();
        assert_eq!(limits(Some(1000), |_| {}), [Some(1000), Some(0)]);
        assert_eq!(limits(Some(1), |_| {}), [Some(30), Some(0)]);
        assert_eq!(limits(Some(1000), |it| it.swap = false), [Some(1000), None]);
        assert_eq!(limits(Some(1000), |it| it.allowed_ram = percent("101.5"))[0], Some(1015));
        assert_eq!(limits(Some(9900), |it| it.max_ram = percent("95"))[0], Some(9500));
        assert_eq!(limits(Some(1000), |it| it.allowed_swap = percent("50"))[1], Some(500));
        assert_eq!(limits(Some(9000), |it| it.allowed_swap = percent("50"))[1], Some(1000));
        let only_swap = |it: &mut Confinement| (it.memory, it.allowed_ram) = (false, percent("50"));
        assert_eq!(limits(Some(1000), only_swap), [Some(1000), Some(0)]);
    }

    #[test]
    fn memory_that_is_not_counted_has_only_the_nodes_bound() {
        assert_eq!(limits(None, |_| {}), [None, None]);
        assert_eq!(limits(Some(0), |_| {}), [None, None]);
        assert_eq!(limits(None, |it| it.max_ram = "90".parse().unwrap())[0], Some(9000));
    }
}
