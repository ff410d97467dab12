//! Brief listings of jobs, in which most rows only tell how they differ from an earlier one.

use std::collections::HashMap;
use std::sync::Arc;

use prost::Message;
use skerry_model::{ContentHash, JobView, Likeness, Resources, TimeLimit, Uid};

use crate::{Malformed, Wire, v1};

/// For each listing that is being written.
const MAX_MODELS: usize = 8192;

/// What tells most jobs apart. Waiting jobs that ask for the same share their resources.
type Kind = (Uid, usize, TimeLimit);

fn kind_of(view: &JobView) -> Kind {
    let resources: *const Resources = Arc::as_ptr(&view.job.spec.resources);
    (view.job.owner.uid, resources.addr(), view.time_limit)
}

#[derive(Default)]
pub struct Writer {
    /// The latest whole row of each kind, with its position.
    models: HashMap<Kind, (JobView, u32)>,
    whole_rows: u32,
}

impl Writer {
    /// `censor` is applied to a whole row, and must treat one user's alike. Gives the bytes added.
    pub fn add(
        &mut self,
        page: &mut v1::JobPage,
        view: JobView,
        censor: impl FnOnce(&mut v1::JobView),
    ) -> usize {
        let known = self.models.get(&kind_of(&view));
        if let Some((model, position)) = known
            && let Some(Likeness { id, submitted, eligible, priority, name }) =
                Likeness::between(model, &view)
        {
            let (id, submitted, eligible, name) =
                (id.0, submitted.0, eligible.to_wire(), name.to_wire());
            let row = v1::JobLikeness { model: *position, id, submitted, eligible, priority, name };
            return page.alike.push_mut(row).encoded_len();
        }
        let mut row: v1::JobView = view.to_wire();
        if let Some(job) = &mut row.job {
            (job.script, job.environment) = Default::default();
            job.spec.iter_mut().for_each(|spec| spec.process = None);
        }
        censor(&mut row);
        if view.job.run.is_none() && (known.is_some() || self.models.len() < MAX_MODELS) {
            self.models.insert(kind_of(&view), (view, self.whole_rows));
        }
        self.whole_rows += 1;
        page.jobs.push_mut(row).encoded_len()
    }
}

/// It reads whole listings too.
#[derive(Default)]
pub struct Reader {
    /// Not in the order in which they were written.
    pub jobs: Vec<JobView>,
    /// Where the whole rows are among them.
    models: Vec<usize>,
}

impl Reader {
    pub fn read(&mut self, page: v1::JobPage) -> Result<(), Malformed> {
        for mut row in page.jobs {
            if let Some(job) = row.job.as_mut().filter(|job| job.script.is_empty()) {
                [job.script, job.environment] = [ContentHash::default(); 2].map(|it| it.to_wire());
            }
            self.models.push(self.jobs.len());
            self.jobs.push(JobView::from_wire(row)?);
        }
        for v1::JobLikeness { model, id, submitted, eligible, priority, name } in page.alike {
            let model = self.models.get(model as usize).and_then(|&at| self.jobs.get(at));
            let model =
                model.ok_or_else(|| Malformed::new("a job is like one that is not listed"))?;
            let (id, submitted) = (Wire::from_wire(id)?, Wire::from_wire(submitted)?);
            let (eligible, name) = (Wire::from_wire(eligible)?, Wire::from_wire(name)?);
            self.jobs.push(Likeness { id, submitted, eligible, priority, name }.applied_to(model));
        }
        Ok(())
    }
}
