//! `skerry up`: a whole cluster on this machine, for as long as one command runs.

mod cluster;
mod layout;
mod report;

use std::ffi::OsString;
use std::future::poll_fn;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::task::{self, Poll};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgrp, tcgetpgrp};
use tokio::runtime::Runtime;
use tokio::signal::unix::{self, SignalKind};

use cluster::LocalCluster;
pub use layout::Layout;

#[derive(clap::Args)]
pub struct Options {
    /// How many nodes to run
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    nodes: u16,
    /// Pretend that each node is this machine: a built-in name, NCCL's XML, or the output of `nvidia-smi topo -m`
    #[arg(long, value_name = "NAME|FILE")]
    hardware: Option<PathBuf>,
    /// What to run with the Slurm commands on its PATH [default: your shell]
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let layout = Layout::new(options.nodes, options.hardware.as_deref())?;
    // From here on, a signal must not end this process before it has stopped its daemons.
    let mut signals = Signals::catch().context("cannot handle signals")?;
    let mut cluster = LocalCluster::start(&layout)?;
    report::introduce(&cluster.view()?, options.hardware.as_deref());
    let dashboard = cluster.dashboard_token()?;
    if let Some(link) = dashboard.link() {
        eprintln!("skerry: the dashboard is at {link}");
    }

    let shell = [std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into())];
    if options.command.is_empty() {
        eprintln!(
            "skerry: this shell has sbatch, squeue and the rest; leave it to stop the cluster"
        );
    }
    let words = if options.command.is_empty() { &shell[..] } else { &options.command };
    let mut command = cluster.command(&words[0])?;
    command.args(&words[1..]).envs(dashboard.dashboard_url.map(|url| ("SKERRY_DASHBOARD", url)));
    let status = match signals.run(command) {
        Ok(status) => status,
        Err(error) => {
            eprintln!(
                "skerry: cannot run {}: {error}",
                skerry_model::Text::from(words[0].as_os_str())
            );
            return Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
    };

    // sbatch shows nothing of its job, and the cluster will not be there to ask afterwards.
    if Path::new(&words[0]).ends_with("sbatch") {
        report::show_jobs(&cluster.finished_jobs()?);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)))
}

struct Signals {
    streams: Vec<(Signal, unix::Signal)>,
    runtime: Runtime,
}

impl Signals {
    fn catch() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let stream = |signal| {
            let _inside = runtime.enter();
            Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?))
        };
        let caught = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP];
        let streams = caught.into_iter().map(stream).collect::<std::io::Result<_>>()?;
        Ok(Self { streams, runtime })
    }

    /// Runs the command to its end and passes signals on to it, unless one has come already.
    fn run(&mut self, command: Command) -> std::io::Result<ExitStatus> {
        let mut next_signal = |context: &mut task::Context<'_>| {
            let mut streams = self.streams.iter_mut();
            let ready = streams.find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            ready.map_or(Poll::Pending, Poll::Ready)
        };
        self.runtime.block_on(async {
            // One turn of the runtime delivers what came while the cluster was starting.
            tokio::task::yield_now().await;
            if let Poll::Ready(signal) = poll_fn(|context| Poll::Ready(next_signal(context))).await
            {
                return Ok(ExitStatus::from_raw(signal as i32));
            }
            let mut child = tokio::process::Command::from(command).spawn()?;
            loop {
                let signal = tokio::select! {
                    status = child.wait() => return status,
                    signal = poll_fn(&mut next_signal) => signal,
                };
                // The terminal sends its keys' signals to the command as well.
                let is_from_keys = matches!(signal, Signal::SIGINT | Signal::SIGQUIT)
                    && tcgetpgrp(std::io::stdin()) == Ok(getpgrp());
                if let Some(pid) = child.id().filter(|_| !is_from_keys) {
                    kill(Pid::from_raw(pid.cast_signed()), signal)?;
                }
            }
        })
    }
}
