//! A batch script's `#SBATCH` lines. What `sbatch` makes of them reaches the controller unchanged.

use skerry_model::JobSpec;
use skerry_proto::{Wire, v1};

pub fn check(input: &[u8]) -> bool {
    // Some options name a file to read, and one such as /dev/tty would wait.
    if input.windows(4).any(|part| part == b"dev/") {
        return false;
    }
    let Some(components) = skerry::read_batch_script(input) else { return false };
    for spec in components {
        let sent: v1::JobSpec = spec.to_wire();
        assert_eq!(JobSpec::from_wire(sent).ok(), Some(spec));
    }
    true
}
