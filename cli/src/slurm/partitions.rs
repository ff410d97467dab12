//! Filters by partition. Slurm takes an unknown name in silence, and finds nothing.

use skerry_model::{Partition, with_suggestion};

use super::failure::{Line, has_reader};
use crate::client::{CallError, Client, Needs};

/// Tells a person which of the names no partition has. For a program, it makes no call.
pub fn remark_on_unknown(
    client: &mut Client,
    names: &[String],
    command: &str,
) -> Result<(), CallError> {
    if !names.is_empty() && has_reader() {
        let partitions = client.cluster_for(Needs::Neither)?.partitions;
        names.iter().for_each(|name| remark(name, &partitions).print(command));
    }
    Ok(())
}

/// Empty if the partition exists, or if `PrivateData` has kept the list back.
pub fn remark(name: &str, partitions: &[Partition]) -> Line {
    if partitions.is_empty() || partitions.iter().any(|partition| partition.name == name) {
        return Line::Cause(String::new());
    }
    let visible = partitions.iter().filter(|it| !it.hidden).map(|it| &it.name);
    Line::Cause(with_suggestion(format!("there is no partition {name}"), name, visible))
}
