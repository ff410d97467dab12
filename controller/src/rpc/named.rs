//! What listings of jobs and the history have in common.

use std::sync::Arc;

use skerry_model::{ArrayTasks, IndexSet, Job, JobId, JobRef};
use skerry_proto::v1;
use skerry_scheduler::Snapshot;

use crate::records::FinishedJobs;
use crate::store::StoreResult;

/// Candidates for the finished records that the references name. Some come twice, or are live.
pub fn finished_ids(
    snapshot: &Snapshot,
    history: &FinishedJobs,
    references: &[JobRef],
) -> StoreResult<Vec<JobId>> {
    let (mut ids, mut distinct) = (Vec::new(), 0);
    for named @ JobRef { id, tasks, offset } in references {
        ids.extend(component_ids(snapshot, history, named)?);
        if offset.is_none() {
            ids.extend(tasks.is_none().then_some(*id));
            ids.extend(history.ids_of_array(*id, tasks.as_ref())?);
        }
        // Naming one large array many times must not cost memory each time.
        if ids.len() > 2 * distinct {
            ids.sort_unstable();
            ids.dedup();
            distinct = ids.len();
        }
    }
    Ok(ids)
}

/// Those of a heterogeneous job's components that are named.
fn component_ids(
    snapshot: &Snapshot,
    history: &FinishedJobs,
    named: &JobRef,
) -> StoreResult<Vec<JobId>> {
    let first = match snapshot.job(named.id) {
        Some(live) => Some(live.clone()),
        None => history.job(named.id)?.map(Arc::new),
    };
    let first = first.filter(|job| job.is_component_of(&JobRef { offset: None, ..named.clone() }));
    let ids = first.iter().flat_map(|job| job.component_ids());
    Ok(ids.filter(|&id| named.offset.is_none() || id == named.record()).collect())
}

/// Cuts a record of several tasks down to those that were asked for.
pub fn narrow(mut job: Job, references: &[JobRef]) -> Option<Job> {
    if let Some(array) = &mut job.array
        && let ArrayTasks::Waiting(tasks) = &mut array.tasks
        && !references.is_empty()
    {
        let mut named = references.iter().filter(|named| named.id == array.array_id);
        let wanted = named
            .try_fold(IndexSet::default(), |all, named| Some(all.union(named.tasks.as_ref()?)));
        if let Some(wanted) = wanted {
            *tasks = Some(tasks.within(&wanted)).filter(|tasks| !tasks.is_empty())?;
        }
    }
    Some(job)
}

/// For a reader who is neither the owner nor an administrator: command lines often carry secrets.
pub fn hide_secrets(row: &mut v1::JobView) {
    row.job.iter_mut().flat_map(|job| &mut job.run).for_each(|run| run.notice = None);
    if let Some(process) = row.job.as_mut().and_then(|job| job.spec.as_mut()?.process.as_mut()) {
        process.arguments.clear();
        process.submit_line.clear();
    }
}
