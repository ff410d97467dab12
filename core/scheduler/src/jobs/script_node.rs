//! `--batch`: which of a job's nodes runs its script.

use skerry_model::{JobKind, JobSpec, Refusal, RefusalCode};

use crate::Scheduler;
use crate::placement::Placement;

/// The script can ask only for features that the job asks for.
pub fn check_script_features(spec: &JobSpec) -> Result<(), Refusal> {
    let Some(wanted) = &spec.script_features else { return Ok(()) };
    let named = spec.resources.constraint.iter().flat_map(|it| it.feature_names());
    let named = Vec::from_iter(named.map(String::from));
    let is_plain = wanted.quotas.is_empty() && wanted.one_for_all.is_empty();
    if is_plain && wanted.every.holds_for(&named) {
        return Ok(());
    }
    let cause = "--batch takes features that --constraint names too, joined by & or |";
    Err(RefusalCode::InvalidBatchFeature.because(cause))
}

impl Scheduler {
    /// The first node that has the features, or else the first of all.
    pub(super) fn script_position(&self, spec: &JobSpec, placement: &Placement) -> u32 {
        let wanted = spec.script_features.as_ref().filter(|_| spec.kind == JobKind::Batch);
        let Some(wanted) = wanted else { return 0 };
        let mut nodes = (0..).zip(placement.iter().map(|(index, _)| self.cluster.node(*index)));
        nodes.find(|(_, node)| wanted.every.holds_for(node.features())).map_or(0, |found| found.0)
    }
}
