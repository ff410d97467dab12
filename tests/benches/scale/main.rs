//! The real controller, store and gRPC against simulated agents, which run no process:
//! `cargo bench --workspace --bench scale -- [NODES JOBS]`. With no sizes it runs the full size,
//! and then a tenth of the nodes and a tenth of the queue.
#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

mod agents;
#[path = "../common/mod.rs"]
mod common;
mod site;
mod users;

use std::time::{Duration, Instant};

use agents::Agents;
use common::{Daemon, quantile, skerry};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use site::{Client, Site};
use skerry_proto::v1;
use tokio::task::LocalSet;
use tokio::time::sleep;
use users::{Users, by, spec_for};

const FULL_SIZE: (usize, u64) = (10_000, 1_000_000);
const PHASE: Duration = Duration::from_secs(10);
const WIDE_JOB: u32 = 1024;
const READERS: u32 = 50;

struct Run {
    site: Site,
    agents: Agents,
    users: Users,
    login_node: tonic::transport::Endpoint,
}

impl Run {
    async fn start(nodes: usize) -> Self {
        let site = Site::start(nodes).await;
        let endpoints = site.enrol().await;
        let (agents, mut logins) = (agents::connect(&endpoints).await, Vec::new());
        for node in endpoints.iter().take(4) {
            logins.push(site::login(node).await);
        }
        Self { site, agents, users: Users::new(logins), login_node: endpoints[0].clone() }
    }

    async fn until(&self, holds: impl Fn(&agents::Fleet) -> bool) {
        while !holds(&self.agents.borrow()) {
            sleep(Duration::from_millis(1)).await;
        }
    }

    async fn place_wide_jobs(&self) {
        let mut socket = Client::new(self.site.socket().await);
        let (mut placing, mut launching) = (Vec::new(), Vec::new());
        for round in 1..=9 {
            socket.reset_statistics(v1::ResetStatisticsRequest {}).await.unwrap();
            let (began, job) = (Instant::now(), common::submission(&spec_for(WIDE_JOB, 8)));
            self.users.client(0).submit(by(0, job)).await.unwrap();
            self.until(|fleet| !fleet.running.is_empty()).await;
            launching.push(began.elapsed());
            let figures = socket.get_statistics(v1::GetStatisticsRequest {}).await.unwrap();
            placing.push(Duration::from_micros(figures.into_inner().cycles.unwrap().longest));
            self.agents.borrow_mut().end_any();
            self.until(|fleet| fleet.finished == round).await;
        }
        let [placing, launching] = [placing, launching].map(|mut times| quantile(&mut times, 0.5));
        println!(
            "a job of {WIDE_JOB} nodes: placed in {placing:.1?}, on all of them in {launching:.1?}"
        );
    }

    async fn fill_queue(&self, jobs: u64) {
        let (agents, began) = (self.agents.clone(), Instant::now());
        self.users
            .flood(move |it| it.submitted.get() < jobs + agents.borrow().running.len() as u64)
            .await;
        let rate = self.users.submitted.get() as f64 / began.elapsed().as_secs_f64();
        let (running, busy) = (self.agents.borrow().running.len(), self.agents.borrow().busy_gpus);
        println!("{rate:.0} durable submissions a second; {running} jobs run on {busy} GPUs");
    }

    async fn turn_over(&self, jobs_a_second: f64) {
        let (began, mut ended) = (Instant::now(), 0.0);
        self.agents.borrow_mut().gaps.clear();
        while began.elapsed() < PHASE {
            sleep(Duration::from_millis(1)).await;
            let mut fleet = self.agents.borrow_mut();
            while ended < began.elapsed().as_secs_f64() * jobs_a_second && fleet.end_any() {
                ended += 1.0;
            }
        }
        let gaps = &mut self.agents.borrow_mut().gaps;
        let [median, most] = [0.5, 0.99].map(|share| quantile(gaps, share));
        println!(
            "from an end to the next launch on its GPUs, at {jobs_a_second} ends a second: median \
             {median:.1?}, 99th percentile {most:.1?} of {} launches",
            gaps.len()
        );
    }

    async fn submit_among_readers(&self) {
        let node = self.login_node.clone();
        let readers = std::thread::spawn(move || users::list_over_and_over(&node, READERS, PHASE));
        let (mut times, began) = (Vec::new(), Instant::now());
        while began.elapsed() < PHASE {
            times.push(self.users.time_submission().await);
            sleep(Duration::from_millis(10)).await;
        }
        let rows = readers.join().unwrap() / PHASE.as_secs() as usize;
        let [median, most] = [0.5, 0.99].map(|share| quantile(&mut times, share));
        println!(
            "a submission while {READERS} clients list {rows} jobs a second: median {median:.1?}, 99th \
             percentile {most:.1?} of {}",
            times.len()
        );
    }

    async fn submit_arrays(&self) {
        let (before, mut times) = (self.site.controller.mebibytes("VmRSS:"), Vec::new());
        for user in 0..3 {
            let job = common::submission(&spec_for(1, 1));
            let array = v1::SubmitRequest { array: Some("1-1000000".into()), hold: true, ..job };
            let began = Instant::now();
            self.users.client(0).submit(by(user, array)).await.unwrap();
            times.push(began.elapsed());
        }
        let (time, growth) =
            (quantile(&mut times, 0.5), self.site.controller.mebibytes("VmRSS:") - before);
        println!(
            "a held array of 1,000,000 tasks: accepted in {time:.1?}; three took {growth:.1} MiB"
        );
    }

    /// For each job that is accepted, a running one ends. So the queue keeps its length.
    async fn churn(&self, time: Duration) {
        let (agents, began) = (self.agents.clone(), Instant::now());
        let refill = self.users.flood(move |_| {
            agents.borrow_mut().end_any();
            began.elapsed() < time.mul_f64(1.2)
        });
        let measure = async {
            sleep(time / 5).await;
            let look = || {
                let counts = [self.agents.borrow().finished, self.users.submitted.get()];
                (counts, self.site.controller.processor_time(), began.elapsed())
            };
            let before = look();
            sleep(time).await;
            let after = look();
            let lives = (after.0[0] - before.0[0]).min(after.0[1] - before.0[1]) as f64;
            let (rate, cost) =
                (lives / (after.2 - before.2).as_secs_f64(), (after.1 - before.1).div_f64(lives));
            let (history, live) = (after.0[0], after.0[1] - after.0[0]);
            println!(
                "{rate:.0} whole lives a second, each {} µs of the controller's processor time; \
                 {live} jobs are live, and {history} in the history",
                cost.as_micros()
            );
        };
        tokio::join!(measure, refill);
    }
}

/// It has run one job, and so has its nursery.
fn watch_idle_agent() {
    let folder = tempfile::tempdir().unwrap();
    let (root, port) = (folder.path().display(), common::free_port());
    let settings = format!(
        "SlurmctldHost=head(127.0.0.1) SlurmctldPort={port}
         StateSaveLocation={root}/state SlurmdSpoolDir={root}/spool
         NodeName=n0 NodeAddr=127.0.0.1 Port=0 Pretend=YES Hardware=dgx-a100\n"
    );
    std::fs::write(folder.path().join("slurm.conf"), settings).unwrap();
    let command = |words: &str| {
        let mut command = skerry(&folder.path().join("run"));
        command.env("SLURM_CONF", folder.path().join("slurm.conf")).args(words.split(' '));
        command
    };
    let [_controller, agent] = ["controller", "agent --node=n0"]
        .map(|words| Daemon::start(&mut command(words), &folder.path().join("log")));
    let mut job = command("sbatch --wait -D / -o /dev/null --wrap true");
    common::eventually("a job", || job.output().unwrap().status.success().then_some(()));
    let before = agent.processor_time();
    std::thread::sleep(PHASE * 3);
    let share = 100.0 * (agent.processor_time() - before).div_duration_f64(PHASE * 3);
    println!(
        "a real idle agent: {:.1} MiB, and {:.1} MiB in its nursery; {share:.3}% of a core",
        agent.mebibytes("VmRSS:"),
        agent.mebibytes_of_children()
    );
}

async fn measure_all(nodes: usize, jobs: u64) {
    println!("== {nodes} simulated nodes of 8 GPUs, {jobs} waiting jobs");
    let mut run = Run::start(nodes).await;
    println!(
        "with the nodes connected the controller holds {:.0} MiB",
        run.site.controller.mebibytes("VmRSS:")
    );
    if nodes >= 4 * WIDE_JOB as usize {
        run.place_wide_jobs().await;
    }
    run.fill_queue(jobs).await;
    println!("the controller holds {:.0} MiB", run.site.controller.mebibytes("VmRSS:"));
    run.turn_over(1000.0).await;
    run.submit_among_readers().await;
    run.submit_arrays().await;
    run.churn(PHASE).await;
    println!("the controller's peak was {:.0} MiB", run.site.controller.mebibytes("VmHWM:"));
    println!("it answers {:.1?} after kill -9", run.site.time_restart().await);
}

async fn measure_cost(nodes: usize, jobs: u64, times: Vec<Duration>) {
    println!("== {nodes} simulated nodes, {jobs} waiting jobs");
    let run = Run::start(nodes).await;
    run.fill_queue(jobs).await;
    for time in times {
        run.churn(time).await;
    }
}

fn main() {
    // As agents do.
    skerry_proto::node::prefer_x25519();
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let sizes = Vec::from_iter(std::env::args().filter_map(|word| word.parse::<u64>().ok()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (nodes, jobs) = FULL_SIZE;
    let run = |work: std::pin::Pin<Box<dyn Future<Output = ()>>>| {
        LocalSet::new().block_on(&runtime, work)
    };
    if let [nodes, jobs] = sizes[..] {
        return run(Box::pin(measure_all(nodes as usize, jobs)));
    }
    run(Box::pin(measure_all(nodes, jobs)));
    run(Box::pin(measure_cost(nodes / 10, jobs, vec![PHASE])));
    run(Box::pin(measure_cost(nodes, jobs / 10, vec![PHASE])));
    // The history is about ten times as long at the end as after the first.
    run(Box::pin(measure_cost(nodes / 10, jobs / 10, vec![PHASE / 2, PHASE * 5 / 2, PHASE / 2])));
    watch_idle_agent();
}
