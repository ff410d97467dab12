//! Users' changes: each is made once, and a step that does not fit yet may wait its turn.

use prost::Message;
use skerry_model::{JobKind, Refusal};
use skerry_proto::{Wire, v1};
use skerry_scheduler::Submission;

use super::command::{Reply, Request};
use super::round::{Engine, Round, cannot_save, disk_full};
use super::waiting::{StepWish, Waiter};
use crate::attendance::Ward;
use crate::directory::Route;
use crate::records::{Answers, Content, RequestKey};
use crate::store::Writes;

/// New jobs and steps stop well before the disk is full, so that the others can still end.
const SUBMISSION_ROOM: u64 = 16 << 20;
/// How many times its size a write can take on disk before the store tidies up.
const WRITE_AMPLIFICATION: u64 = 4;
/// How many kinds of step that do not fit are remembered during one walk down a line.
const UNFIT_KINDS: usize = 16;

/// The encoded response.
type Answer = Result<Vec<u8>, Refusal>;

fn must_wait(answer: &Answer) -> bool {
    answer.as_ref().is_err_and(|refusal| refusal.code.is_step_wait())
}

impl Engine {
    pub(super) fn take_request(
        &mut self,
        key: RequestKey,
        request: Request,
        reply: Reply<Vec<u8>>,
        round: &mut Round,
        answers: &mut Answers,
    ) {
        // What an earlier batch has stored stands, whatever becomes of this one.
        if let Ok(Some(first)) = answers.find(key, &Writes::new(), &*self.store) {
            return drop(reply.send(Ok(first)));
        }
        let patient = match &request {
            Request::CreateStep(wish) if wish.wait => Some(StepWish::clone(wish)),
            _ => None,
        };
        let answer =
            self.answer_once(key, round, answers, |this, round| this.answer(request, round));
        let Some(wish) = patient.filter(|_| must_wait(&answer)) else {
            return round.replies.hold(reply, answer);
        };
        if let Some((reply, refusal)) = self.waiting.join(Waiter::new(key, wish, reply)) {
            round.replies.hold(reply, Err(refusal));
        }
    }

    /// Gives the room that has come free to the first waiting steps that fit in it.
    pub(super) fn retry_waiting(&mut self, round: &mut Round, answers: &mut Answers) {
        while let Some(line) = self.waiting.take_due() {
            let (mut still_waiting, mut unfit) = (Vec::<Waiter>::new(), Vec::new());
            for waiter in line {
                let mut examples = unfit.iter().filter_map(|&at: &usize| still_waiting.get(at));
                if !examples.any(|example| waiter.needs_the_same_as(example)) {
                    let create =
                        |this: &mut Self, round: &mut _| this.create_step(&waiter.wish, round);
                    let answer = self.answer_once(waiter.key, round, answers, create);
                    if !must_wait(&answer) {
                        round.replies.hold(waiter.reply, answer);
                        continue;
                    }
                    unfit.extend((unfit.len() < UNFIT_KINDS).then_some(still_waiting.len()));
                }
                still_waiting.push(waiter);
            }
            self.waiting.put_back(still_waiting);
        }
    }

    fn answer_once(
        &mut self,
        key: RequestKey,
        round: &mut Round,
        answers: &mut Answers,
        work: impl FnOnce(&mut Self, &mut Round) -> Answer,
    ) -> Answer {
        if let Some(first) = answers.find(key, &round.writes, &*self.store).map_err(cannot_save)? {
            return Ok(first);
        }
        let answer = work(self, round)?;
        answers.stage(&mut round.writes, key, answer.clone(), round.now);
        Ok(answer)
    }

    fn answer(&mut self, request: Request, round: &mut Round) -> Answer {
        let done = match request {
            Request::Refused(refusal) => Err(refusal),
            Request::IfUnchanged(vetted, change) => {
                vetted.check(&self.scheduler.snapshot(), &change.0)?;
                return self.answer(change.1, round);
            }
            Request::Submit { submission, contents, route } => {
                return self.submit(*submission, contents, route, round);
            }
            Request::Roll(change) => return self.change_roll(change, round),
            Request::CreateStep(wish) => return self.create_step(&wish, round),
            Request::Control { caller, filter, action, groups, coordinated } => {
                let refusals =
                    self.scheduler.control_as(caller, &coordinated, &filter, &action, &groups);
                return Ok(v1::ControlJobsResponse {
                    refusals: refusals.to_wire(),
                    messages: Vec::new(),
                }
                .encode_to_vec());
            }
            Request::EditAccounts { editor, edit, is_trial } => {
                let is_stale = edit.revision != self.scheduler.accounts().revision();
                match (is_stale, is_trial) {
                    (true, _) => {}
                    (false, true) => _ = self.scheduler.edited_accounts(&editor, &edit)?,
                    (false, false) => self.scheduler.edit_accounts(&editor, &edit)?,
                }
                return Ok(v1::EditAccountsResponse { is_stale }.encode_to_vec());
            }
            Request::ChangeReservation(change) => {
                let name = self.scheduler.change_reservation(&change)?;
                return Ok(v1::ChangeReservationResponse { name }.encode_to_vec());
            }
            Request::ControlStep { caller, job, step, signal } => {
                self.scheduler.control_step(caller, &job, step, signal)
            }
            Request::Relinquish { caller, job, exit, cancel } => {
                self.scheduler.relinquish(caller, job, exit, cancel)
            }
            Request::UpdateNodes { caller, update } => self.scheduler.update_nodes(caller, &update),
            Request::UpdateHealth { caller, update } => {
                self.scheduler.update_health(caller, &update)
            }
            Request::CreateNodes(names, machine) => self.scheduler.create_nodes(&names, *machine),
            Request::UpdatePartition(update) => self.scheduler.update_partition(&update),
        };
        done.map(|()| v1::Done {}.encode_to_vec())
    }

    fn submit(
        &mut self,
        submission: Submission,
        contents: [Content; 2],
        route: Route,
        round: &mut Round,
    ) -> Answer {
        let mut new = Writes::new();
        for content in contents {
            content.stage_if_new(&mut new, &*self.store).map_err(cannot_save)?;
        }
        let sizes = new.values().flatten().map(|bytes| bytes.len() as u64);
        let content_bytes = round.content_bytes + sizes.sum::<u64>();
        check_room(round, content_bytes)?;
        let is_attended = submission.spec.kind == JobKind::Attended;
        let accepted = self.scheduler.submit(submission)?;
        round.content_bytes = content_bytes;
        round.writes.extend(new);
        round.new_wards.extend(is_attended.then_some((Ward::Job(accepted.job), route)));
        let cluster = self.site.settings.cluster_name.clone();
        let (job, warnings) = (accepted.job.0, accepted.warnings);
        Ok(v1::SubmitResponse { job, cluster, warnings, messages: Vec::new() }.encode_to_vec())
    }

    fn create_step(&mut self, wish: &StepWish, round: &mut Round) -> Answer {
        check_room(round, round.content_bytes)?;
        let step = self.scheduler.create_step(wish.caller, wish.job, &wish.step)?;
        round.new_wards.push((Ward::Step(step.id), wish.route.clone()));
        let step: v1::Step = step.as_ref().to_wire();
        Ok(step.encode_to_vec())
    }
}

fn check_room(round: &Round, content_bytes: u64) -> Result<(), Refusal> {
    let needed = SUBMISSION_ROOM + WRITE_AMPLIFICATION * content_bytes;
    if round.free_bytes < needed { Err(disk_full(round.free_bytes, needed)) } else { Ok(()) }
}
