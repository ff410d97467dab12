//! From parts with a job to run in, to the end of their tasks.

use std::ffi::OsStr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use skerry_model::{Job, StepId};
use skerry_proto::v1::Access;
use skerry_supervisor::stream::Mpi;
use tokio::sync::mpsc;

use super::create::{cancelled_by, create, ending};
use super::launch::{Granted, Planner};
use super::part::Part;
use super::site::Site;
use super::steer::{Record, Steering, Verdict};
use super::streams::reason;
use super::{NAME, extras, progress};
use crate::client::Link;
use crate::slurm::failure::{Line, Outcome};
use crate::slurm::job_options::Variables;
use crate::slurm::signals::Signals;
use crate::slurm::step_io::{Nodes, Reach, Tally, Terminal, Writer, feed};

pub struct Runner<'a> {
    pub link: &'a Link,
    pub variables: &'a Variables,
    pub signals: &'a mut Signals,
}

impl Runner<'_> {
    pub async fn run(mut self, parts: Vec<(Part, Arc<Job>)>) -> Outcome<Verdict> {
        let ((reporter, mut records), mut steps) = (mpsc::channel(1), Vec::new());
        // Asking beside the steps' creation adds no round trip.
        let site = Site::ask(self.link);
        let ready = tokio::try_join!(site, self.ready(parts, &mut steps, reporter));
        ready.iter().for_each(|(site, _)| site.complete(&mut steps));
        let started = async {
            let (site, accesses) = ready?;
            for granted in &steps {
                tokio::select! {
                    biased;
                    () = extras::run_prolog(granted, &site) => {}
                    signal = ending(self.signals) => return Err(cancelled_by(signal)),
                }
            }
            Ok((self.start(&steps, accesses, &site)?, site))
        };
        let (steering, site) = match started.await {
            Ok(started) => started,
            Err(failure) => {
                self.withdraw(&steps).await;
                return Err(failure);
            }
        };
        let verdict = steering.run(self.signals, &mut records).await;
        for granted in &steps {
            tokio::select! {
                () = extras::run_epilog(granted, &site) => {}
                _ = ending(self.signals) => break,
            }
        }
        Ok(verdict)
    }

    /// Adds each part's step to `steps`, and gives the access to its nodes.
    async fn ready(
        &mut self,
        parts: Vec<(Part, Arc<Job>)>,
        steps: &mut Vec<Granted>,
        records: mpsc::Sender<Record>,
    ) -> Outcome<Vec<Access>> {
        let mut accesses = Vec::new();
        for (part, job) in parts {
            let (granted, access) = self.create(part, job, steps).await?;
            self.attend(steps.len(), granted.step.id, records.clone());
            steps.push(granted);
            accesses.push(access);
        }
        for granted in steps {
            tokio::select! {
                prepared = extras::prepare(self.link, granted, self.variables) => prepared?,
                signal = ending(self.signals) => return Err(cancelled_by(signal)),
            }
        }
        Ok(accesses)
    }

    async fn create(
        &mut self,
        part: Part,
        job: Arc<Job>,
        earlier: &[Granted],
    ) -> Outcome<(Granted, Access)> {
        let mut request = part.step_request();
        // Parts in one job get nodes of their own, or one could wait for another that waits for it.
        let taken = earlier.iter().filter(|it| it.job.id == job.id).flat_map(|it| &it.step.shares);
        let excluded =
            request.resources.excluded_nodes.names().iter().chain(taken.map(|share| &share.node));
        request.resources.excluded_nodes = excluded.cloned().collect();
        let (step, access) =
            create(self.link, job.id, &request, (&part.conduct, self.variables), self.signals)
                .await?;
        let first_rank =
            earlier.last().map_or(0, |last| last.first_rank.saturating_add(last.step.tasks()));
        Ok((Granted { part, job, step, first_rank, copies: None }, access))
    }

    /// Keeps the step alive for as long as srun lives, and passes on what the controller says of it.
    fn attend(&self, index: usize, step: StepId, records: mpsc::Sender<Record>) {
        let mut watch = self.link.attend_step(step);
        tokio::task::spawn_local(async move {
            while records.send((index, watch.next().await.ok())).await.is_ok() {}
        });
    }

    /// Frees steps that will never start, sooner than the controller would notice.
    async fn withdraw(&self, steps: &[Granted]) {
        for Granted { job, step, .. } in steps {
            let job = job.id.into();
            let cancelled = self.link.control_step(&job, step.id.number, None);
            tokio::time::timeout(Duration::from_secs(2), cancelled).await.ok();
        }
    }

    fn start<'s>(
        &self,
        steps: &'s [Granted],
        accesses: Vec<Access>,
        site: &Site,
    ) -> Outcome<Steering<'s>> {
        let options = steps.first().map(|first| &first.part.step);
        let mut terminal = options.and_then(|options| options.terminal).and_then(open_terminal);
        let window = terminal.as_ref().and_then(|terminal| terminal.size().ok());
        let by_default =
            if options.is_some_and(|it| it.external_launcher) { Mpi::None } else { site.mpi };
        let mpi = steps.iter().find_map(|it| it.part.step.mpi).unwrap_or(by_default);

        // Nothing starts until every file has opened.
        let mut planner = Planner::new(steps, self.variables, mpi, window);
        let launches: Vec<_> =
            steps.iter().map(|it| planner.launches(it)).collect::<Outcome<_>>()?;
        let Planner { files, outlets, .. } = planner;
        steps.iter().filter(|it| it.part.conduct.verbose).for_each(progress::tell_launch);
        terminal.as_mut().map(Terminal::make_raw).transpose()?;
        let writer = Writer::start(NAME, outlets, terminal.is_some())?;
        let (mut nodes, mut readers) = (Nodes::new(writer.clone()), Vec::new());
        for ((Granted { step, .. }, access), launches) in steps.iter().zip(accesses).zip(launches) {
            let reach = Rc::new(Reach::new(self.link, step.id, access));
            for (share, launch) in step.shares.iter().zip(launches) {
                let input = nodes.dial(&reach, &share.node, launch.encode_to_vec());
                readers
                    .extend(launch.tasks.iter().any(|task| task.stdin.is_empty()).then_some(input));
            }
        }
        if let Some((_, source)) = files.input {
            feed(source, readers, writer.clone())?;
        }
        let is_on =
            |text: &OsStr| text.to_str().and_then(|it| it.parse().ok()).unwrap_or(0_i64) != 0;
        let is_terse = self.variables.get("SLURM_SRUN_REDUCE_TASK_EXIT_MSG").is_some_and(is_on);
        let tally = if is_terse { Tally::terse() } else { Tally::default() };
        Ok(Steering::new(self.link, steps, nodes, writer, terminal, tally, site.kill_wait))
    }
}

fn open_terminal(descriptor: i32) -> Option<Terminal> {
    let disregard = |error: &nix::errno::Errno| {
        Line::error(format!("ioctl(TIOCGWINSZ): {}", reason(&(*error).into()))).print(NAME);
        let named = if descriptor == 0 { String::new() } else { format!("={descriptor}") };
        Line::error(format!("Not using a pseudo-terminal, disregarding --pty{named} option"))
            .print(NAME);
    };
    Terminal::at(descriptor).inspect_err(disregard).ok()
}
