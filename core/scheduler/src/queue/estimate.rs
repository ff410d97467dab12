//! When a job would start if every job ahead of it used all of its time. Nothing here is kept.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::Timestamp;
use skerry_model::{Dependencies, Estimate, Job, JobId, JobSpec, Reason, Refusal, RefusalCode};

use super::line::Place;
use super::plan::{Group, Seat, Slot, Terms, nodes_of};
use super::{LineId, Rank, Turn};
use crate::Scheduler;
use crate::cluster::NodeSet;
use crate::jobs::{Standing, limit_refusal, switch_wait};

/// Like Slurm, `--test-only` counts a job without a time limit as running for this long.
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// An estimate holds up the scheduler, so the jobs that it plans, times the nodes, stay below this.
const MAX_WORK: usize = 200_000;

pub(super) struct Foresight {
    pub slot: Option<Slot>,
    /// False if there were too many jobs ahead to plan them all.
    pub is_complete: bool,
}

/// Whether it goes away as jobs end and time passes, at a moment that can be planned.
pub(super) fn passes_with_time(reason: Reason) -> bool {
    use Reason::*;
    matches!(
        reason,
        Resources | Priority | Licenses | BeginTime | ReservedForMaintenance | MayBeReserved
    )
}

impl Scheduler {
    /// The best of the components' ranks. None for a job that stands in no line.
    pub(super) fn rank_of(&self, jobs: &[Job]) -> Option<Rank> {
        let ranks = jobs.iter().flat_map(|job| {
            let lines = match self.jobs.entries.get(&job.id).map(|entry| &entry.standing) {
                Some(Standing::Queued(lines)) => &lines[..],
                _ => &[],
            };
            let lines = lines.iter().filter_map(|line| self.queue.lines.get(line));
            let (priorities, place) =
                (&self.queue.priorities, Place::of(job, &self.queue.priorities));
            lines.filter_map(move |line| line.first_from(Bound::Included(place), priorities))
        });
        ranks.min()
    }

    /// Whether the line waits for nothing but resources, as far as the last pass looked.
    fn competes(&self, line: LineId) -> bool {
        let verdicts = &self.forecast.verdicts;
        let verdict = verdicts.get(&line).or_else(|| verdicts.get(&line.shape.all_lines()));
        verdict.is_none_or(|verdict| passes_with_time(verdict.reason))
            && !self.forecast.survey.held_back.contains_key(&line)
    }

    /// The jobs before that rank which wait for some of the group's nodes or licenses, in order.
    /// A heterogeneous job is its first component.
    pub(super) fn jobs_ahead(
        &self,
        group: &Group,
        rank: Option<Rank>,
    ) -> impl Iterator<Item = &Arc<Job>> + use<'_> {
        let demands = || group.iter().flatten().map(|candidate| &candidate.demand);
        let nodes: NodeSet =
            self.cluster.set_of(demands().flat_map(|demand| demand.eligible.ones()));
        let licenses =
            BTreeSet::from_iter(demands().flat_map(|it| &it.resources.licenses).map(|it| &it.name));
        let is_rival = |turn: &Turn| {
            let demand =
                self.queue.shapes.get(&turn.line.shape).and_then(|it| it.demand.as_ref().ok());
            demand.is_some_and(|demand| {
                !demand.eligible.is_disjoint(&nodes)
                    || demand.resources.licenses.iter().any(|it| licenses.contains(&it.name))
            })
        };
        let mut turns = BTreeSet::from_iter(self.queue.heads.iter().copied().filter(is_rival));
        let mut seen = BTreeSet::from_iter(group.iter().flatten().map(|it| it.applicant.job));
        let in_order = std::iter::from_fn(move || {
            loop {
                let turn =
                    turns.pop_first().filter(|turn| rank.is_none_or(|own| turn.rank < own))?;
                turns.extend(self.queue.next_line(turn));
                let is_booked = !self.forecast.schedule.bookings_of(turn.rank.job()).is_empty();
                if is_booked || self.competes(turn.line) {
                    turns.extend(self.queue.next_in_line(turn.line, Bound::Excluded(turn.rank)));
                    return Some(turn.rank.job());
                }
            }
        });
        let leaders = in_order.filter_map(|id| self.jobs.get(self.jobs.get(id)?.leader()));
        leaders.filter(move |job| seen.insert(job.id))
    }

    pub(super) fn components_of(&self, job: &Job) -> Vec<Job> {
        job.component_ids().filter_map(|id| self.jobs.get(id)).map(|it| Job::clone(it)).collect()
    }

    pub(super) fn group_of(&mut self, jobs: &[Job]) -> Group {
        jobs.iter().map(|job| self.candidates(job)).collect()
    }

    /// Books the jobs ahead in a copy of the schedule, and then so many runs of this one.
    pub(super) fn foresee(
        &mut self,
        group: &Group,
        rank: Option<Rank>,
        from: Timestamp,
        runs: u32,
    ) -> Foresight {
        let mut schedule = self.copy_schedule();
        schedule.begin_round();
        let terms = Terms { window: None, ..self.booking_terms() };
        let affordable =
            u32::try_from(MAX_WORK / self.cluster.nodes.len().max(1)).unwrap_or(u32::MAX);
        let mut left = self.settings.policy.planning.depth.min(affordable).max(1);
        let mut is_complete = true;
        let mut afford = |wanted: u32| {
            let granted = wanted.min(left);
            (left, is_complete) = (left - granted, is_complete && granted == wanted);
            granted
        };
        let ahead = self
            .jobs_ahead(group, rank)
            .map(|job| (job.clone(), afford(self.tasks_in_line(job).max(1))));
        for (job, runs) in Vec::from_iter(ahead.take_while(|(_, runs)| *runs > 0)) {
            let group = self.group_of(&self.components_of(&job));
            schedule.confirm(&mut self.cluster, &group, runs, terms.under_limits_of(&self.jobs));
        }
        let runs = 1 + afford(runs.saturating_sub(1));
        let is_held_back = group.iter().flatten().any(|it| !self.breaches_of(it).is_empty());
        let terms = if is_held_back { terms } else { terms.under_limits_of(&self.jobs) };
        schedule.confirm(&mut self.cluster, group, runs, Terms { not_before: from, ..terms });
        let job = group.iter().flatten().next().map_or(JobId(0), |first| first.applicant.job);
        let slot = schedule.bookings_of(job).get(runs as usize - 1).map(|it| it.slot.clone());
        Foresight { slot, is_complete }
    }

    /// Where the job would start in the next pass. It is in the table, and the queue is settled.
    pub(super) fn seats_on_trial(&mut self, job: JobId) -> Option<Vec<Seat>> {
        let is_own = |seats: &Vec<Seat>| seats.iter().any(|it| it.candidate.applicant.job == job);
        self.pass_on_trial(None).would_start.filter(is_own)
    }

    /// Whether the next pass would start these jobs, which are free to start and not in the table.
    pub(crate) fn would_start_at_once(&mut self, jobs: &[Job]) -> bool {
        let Some(first) = jobs.first() else { return false };
        self.with_jobs_in_place(jobs, |this| this.seats_on_trial(first.id).is_some())
    }

    /// For `--test-only`. As in Slurm, holds and dependencies are left out of account.
    pub(crate) fn estimate_for(&mut self, mut jobs: Vec<Job>) -> Result<Estimate, Refusal> {
        let from = jobs.iter().filter_map(|job| job.spec.begin).fold(self.now, Timestamp::max);
        for job in &mut jobs {
            (job.hold, job.dependencies) = (None, Dependencies::default());
            Arc::make_mut(&mut job.spec).begin = None;
        }
        let id = jobs.first().map_or(JobId(0), |job| job.id);
        let Slot { start, seats } = self.with_jobs_in_place(&jobs, |this| {
            jobs.iter().try_for_each(|job| this.check_gates(job.id))?;
            let at_once = (from == this.now).then(|| this.seats_on_trial(id)).flatten();
            let slot = at_once.map(|seats| Slot { start: from, seats });
            let cause = "the nodes in service cannot hold it";
            let slot = slot.or_else(|| this.foresee_either(&jobs, from, 1).slot);
            slot.ok_or_else(|| RefusalCode::NodeConfigUnavailable.because(cause))
        })?;
        let shares = seats.iter().flat_map(|seat| &seat.placement);
        Ok(Estimate {
            job: id,
            start: start.min(self.now.plus(YEAR)).max(from),
            cpus: shares.map(|(_, share)| share.cpus).fold(0, u32::saturating_add),
            nodes: nodes_of(&seats),
            partition: seats.first().map(|it| it.candidate.partition.clone()).unwrap_or_default(),
        })
    }

    /// The earlier of its starts with `--switches`, and without that once its wait is over.
    pub(super) fn foresee_either(&mut self, jobs: &[Job], from: Timestamp, runs: u32) -> Foresight {
        let (rank, group) = (self.rank_of(jobs), self.group_of(jobs));
        let holding_out = self.foresee(&group, rank, from, runs);
        let start_of =
            |it: &Foresight| it.slot.as_ref().map_or(Timestamp::NEVER, |slot| slot.start);
        let gives_in = jobs.iter().filter_map(|job| switch_wait::ends_after(job, self.now)).max();
        let Some(at) = gives_in.map(|at| at.max(from)).filter(|&at| at < start_of(&holding_out))
        else {
            return holding_out;
        };
        let relaxed = Vec::from_iter(jobs.iter().map(|job| {
            let resources = switch_wait::resources_at(job, at);
            Job {
                spec: Arc::new(JobSpec { resources, ..JobSpec::clone(&job.spec) }),
                ..job.clone()
            }
        }));
        let group = self.group_of(&relaxed);
        std::cmp::min_by_key(holding_out, self.foresee(&group, rank, at, runs), start_of)
    }

    fn check_gates(&self, job: JobId) -> Result<(), Refusal> {
        let Some(Standing::Gated { reason, explanation }) =
            self.jobs.entries.get(&job).map(|it| &it.standing)
        else {
            return Ok(());
        };
        let cause = explanation.to_string();
        Err(match reason {
            Reason::PartitionTimeLimit | Reason::PartitionNodeLimit => {
                limit_refusal(*reason, cause)
            }
            Reason::PartitionDown => RefusalCode::PartitionUnavailable.because(cause),
            // A real submission would be accepted, and Slurm answers as if the limit were lifted.
            Reason::Limit(_) => return Ok(()),
            _ => RefusalCode::NodeConfigUnavailable.because(cause),
        })
    }
}
