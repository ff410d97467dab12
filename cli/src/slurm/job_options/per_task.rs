//! `--tres-per-task`.

use skerry_model::limits::MAX_PER_NODE_COUNT;
use skerry_model::{Count, GresRequest, Resources};

use super::value::{Value, fatal, number, unsupported};
use crate::slurm::failure::Outcome;

#[derive(Default)]
pub struct TaskShare {
    pub cpus: Option<u32>,
    pub gpus: Option<GresRequest>,
    /// Those that are not GPUs.
    gres: Vec<GresRequest>,
    licenses: Vec<Count>,
}

impl TaskShare {
    pub fn read(value: Value<'_>) -> Outcome<Self> {
        const NEVER_PER_TASK: [&str; 8] =
            ["bb", "billing", "energy", "fs", "mem", "node", "pages", "vmem"];
        let mut share = Self::default();
        for item in value.list() {
            let (kind, rest) = item.split_once(['=', ':', '/']).unwrap_or((&item, ""));
            match kind {
                "cpu" => {
                    let cpus = number(rest, "--tres-per-task=cpu", 1, MAX_PER_NODE_COUNT);
                    let invalid = |_| fatal(format!("Invalid --tres-per-task={item}"));
                    share.cpus = Some(cpus.map_err(invalid)?);
                }
                "license" => {
                    let count = rest.replace('=', ":").parse();
                    share.licenses.push(count.map_err(|error| value.invalid(error))?);
                }
                _ if NEVER_PER_TASK.contains(&kind) => {
                    return Err(fatal(format!("Invalid TRES for --tres-per-task: {kind}")));
                }
                _ => match item.parse::<GresRequest>().map_err(|error| value.invalid(error))? {
                    gres if !gres.is_gpu() => share.gres.push(gres),
                    gpus if share.gpus.is_none() => share.gpus = Some(gpus),
                    _ => return Err(value.unsupported("a task's GPUs are of one type")),
                },
            }
        }
        Ok(share)
    }

    /// Multiplies out what the scheduler counts only by the job or by the node.
    pub fn add_to(&self, resources: &mut Resources) -> Outcome<()> {
        let Resources { nodes, tasks, tasks_per_node, tasks_per_gpu, .. } = *resources;
        let named = u32::try_from(resources.required_nodes.len()).unwrap_or(u32::MAX);
        let count = match nodes {
            Some(range) => Some(range.min).filter(|_| range.min == range.max),
            None => Some(named.max(1)).filter(|_| tasks.is_none_or(|tasks| tasks == 1)),
        };
        let implied =
            tasks_per_gpu.is_none().then_some(1).filter(|_| resources.gpus_per_job.is_none());
        let on_node = tasks_per_node.or(match (tasks, count) {
            (Some(tasks), Some(1)) => Some(tasks),
            (Some(tasks), count) => Some(1).filter(|_| count == Some(tasks)),
            (None, _) => implied,
        });
        let in_all = tasks.or(count.zip(on_node).map(|(count, each)| count.saturating_mul(each)));
        let vague = |name: &str, option| {
            unsupported(format!("--tres-per-task for {name}"), format!("give {option} too"))
        };
        for license in &self.licenses {
            let tasks = in_all.ok_or_else(|| vague(&license.name, "--ntasks"))?;
            let count = Some(license.amount().saturating_mul(tasks));
            resources.licenses.push(Count { count, ..license.clone() });
        }
        for gres in &self.gres {
            let tasks = on_node.ok_or_else(|| vague(&gres.name, "--ntasks-per-node"))?;
            let count = Some(gres.amount().saturating_mul(tasks.into()));
            resources.gres_per_node.push(GresRequest { count, ..gres.clone() });
        }
        Ok(())
    }
}
