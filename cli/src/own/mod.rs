//! Skerry's own commands.

mod agent;
mod backup;
mod config;
mod controller;
mod daemon;
mod doctor;
mod enrolment;
mod health;
mod joining;
mod link;
mod logs;
mod manuals;
mod pam;
mod sandbox;
mod service_manager;
mod sim;
mod top;
mod topo;
mod up;
mod wait;
mod why;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// A Slurm-compatible batch scheduler for GPU clusters.
#[derive(Parser)]
#[command(name = "skerry", arg_required_else_help = true, after_help = crate::slurm::summary())]
struct Cli {
    /// Print the version
    #[arg(short = 'V', long)]
    version: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole cluster on this machine, for one command or a shell
    Up(up::Options),
    /// Check a configuration
    #[command(subcommand)]
    Config(config::Command),
    /// Run a node's agent in the foreground
    Agent(agent::Options),
    /// Run the controller in the foreground
    Controller(controller::Options),
    /// Make, list and revoke the tokens by which machines join
    #[command(subcommand)]
    Token(enrolment::token::Command),
    /// List and remove the machines that are enrolled
    #[command(subcommand)]
    Member(enrolment::member::Command),
    /// Show which GPUs, NICs and nodes are out of service, and withhold or return them
    Health(health::Options),
    /// Watch the queue and the nodes' GPUs live, in the terminal
    Top(top::Options),
    /// Print a job's output, or follow it until the job ends
    Logs(logs::Options),
    /// Wait for jobs to end, and say how each did
    #[command(after_help = wait::EXIT_STATUS)]
    Wait(wait::Options),
    /// Say why a job waits and what would start it, or why it ended and what it used
    Why(why::Options),
    /// Take a checksummed copy of the running controller's state, or verify one
    Backup(backup::BackupOptions),
    /// Rebuild a lost controller's state from a backup
    Restore(backup::RestoreOptions),
    /// Make links named sbatch, squeue and so on to this binary
    Link(link::Options),
    /// Write every command's manual page
    Man(manuals::PageOptions),
    /// Write every command's completions for a shell
    Completions(manuals::CompletionOptions),
    /// Print, in Markdown, what each of Slurm's commands honours and refuses
    Compatibility,
    /// For pam_exec: admit SSH logins only for users with a job on the node, and join them to it
    Pam(pam::Options),
    /// Print the variables of the job that this SSH login has joined, for a shell to evaluate
    LoginEnv,
    /// Look for what slows the cluster silently
    Doctor(doctor::Options),
    /// Replay a trace of jobs through the scheduler, under one configuration or two
    Sim(sim::Options),
    /// Work with a machine's wiring
    #[command(subcommand)]
    Topo(topo::Command),
}

pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let cli = Cli::parse_from(arguments);
    let outcome = match cli.command {
        _ if cli.version => {
            println!("{}", crate::VERSION_LINE);
            Ok(ExitCode::SUCCESS)
        }
        None => Cli::command().print_help().map(|()| ExitCode::FAILURE).map_err(Into::into),
        Some(Command::Config(command)) => config::run(&command),
        Some(Command::Agent(options)) => agent::run(&options),
        Some(Command::Controller(options)) => controller::run(&options),
        Some(Command::Token(command)) => enrolment::token::run(&command),
        Some(Command::Member(command)) => enrolment::member::run(&command),
        Some(Command::Health(options)) => health::run(options),
        Some(Command::Top(options)) => top::run(&options),
        Some(Command::Logs(options)) => logs::run(&options),
        Some(Command::Wait(options)) => Ok(wait::run(&options)),
        Some(Command::Why(options)) => why::run(&options),
        Some(Command::Backup(options)) => backup::back_up(&options),
        Some(Command::Restore(options)) => backup::restore(&options),
        Some(Command::Link(options)) => link::run(&options),
        Some(Command::Man(options)) => manuals::write_pages(&options),
        Some(Command::Completions(options)) => manuals::write_completions(&options),
        Some(Command::Compatibility) => manuals::print_compatibility(),
        Some(Command::Pam(options)) => pam::run(&options),
        Some(Command::LoginEnv) => Ok(pam::print_environment()),
        Some(Command::Up(options)) => up::run(&options),
        Some(Command::Doctor(options)) => doctor::run(&options),
        Some(Command::Sim(options)) => sim::run(&options),
        Some(Command::Topo(command)) => topo::run(&command),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("skerry: {}", skerry_model::Text::from(format!("{error:#}")));
        ExitCode::FAILURE
    })
}
