//! The records that a reference names: how many tasks are in which state, and which to tell of.

use serde_json::Value;
use skerry_model::prose::{count, list};
use skerry_model::{JobRef, JobState, JobView};

#[derive(Default)]
pub struct Census {
    /// Of an array: each state, with how many tasks are in it.
    tasks: Vec<(JobState, u32)>,
    /// Every component of a started heterogeneous job, and otherwise the first record of each state.
    examples: Vec<JobView>,
}

impl Census {
    pub fn count(&mut self, view: JobView, named: &JobRef) {
        let (job, state) = (&view.job, view.job.state);
        if let Some(array) = &job.array {
            let tasks = array.task_set();
            self.add(
                state,
                named.tasks.as_ref().map_or(tasks.len(), |named| tasks.within(named).len()),
            );
            self.add(JobState::Cancelled, if named.tasks.is_none() { array.dropped } else { 0 });
        }
        let is_own_story = job.component.is_some() && job.run.is_some();
        match self.examples.iter_mut().find(|it| it.job.state == state && !is_own_story) {
            // The controller explains the lowest waiting task too.
            Some(known) if first_task(&view) < first_task(known) => *known = view,
            Some(_) => {}
            None => self.examples.push(view),
        }
    }

    pub fn add(&mut self, state: JobState, tasks: u32) {
        match self.tasks.iter_mut().find(|(known, _)| *known == state) {
            Some((_, sum)) => *sum = sum.saturating_add(tasks),
            None => self.tasks.extend((tasks > 0).then_some((state, tasks))),
        }
    }

    /// Of an array, a task that has completed or runs is told of only if none needs attention.
    pub fn examples(&self) -> Vec<&JobView> {
        let is_routine = |view: &&JobView| {
            view.job.array.is_some()
                && matches!(view.job.state, JobState::Completed | JobState::Running)
        };
        let (routine, notable): (Vec<_>, Vec<_>) = self.examples.iter().partition(is_routine);
        if notable.is_empty() { routine } else { notable }
    }

    pub fn total(&self) -> u32 {
        self.tasks.iter().map(|(_, tasks)| *tasks).fold(0, u32::saturating_add)
    }

    /// None unless several tasks are named.
    pub fn sentence(&self, named: &JobRef) -> Option<String> {
        let states = list(self.tasks.iter().map(|(state, tasks)| format!("{tasks} {state}")));
        (self.total() > 1)
            .then(|| format!("Array {named} has {}: {states}.", count(self.total(), "task")))
    }

    pub fn json(&self) -> Value {
        let counts = self.tasks.iter().map(|(state, tasks)| (state.word(), *tasks));
        if self.tasks.is_empty() { Value::Null } else { Value::from_iter(counts) }
    }
}

fn first_task(view: &JobView) -> Option<u32> {
    view.job.array.as_ref()?.task_set().first()
}
