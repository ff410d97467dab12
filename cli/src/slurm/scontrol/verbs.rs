//! The table of scontrol's commands.

use std::ffi::OsString;
use std::io;
use std::ops::RangeInclusive;

use skerry_model::{Hold, JobAction};

use super::session::{Session, Switches, Verbosity};
use super::{act, keyword, script, show, update};
use crate::slurm::failure::{Failure, Outcome};

pub const HELP: &str = "\
Commands, in any letter case and abbreviated if you like:
  show job [ID]                 Likewise step, node, partition, reservation and licenses
  show config                   The settings in force
  show hostnames [LIST]         Expand n[1-3]; by default, the current job's nodes
  show hostlist LIST|/FILE|-    Fold n1,n2,n3; hostlistsorted sorts first
  update JobId=JOBS KEY=VALUE...
  update NodeName=NODES KEY=VALUE...
  update PartitionName=NAME KEY=VALUE...
  create reservation StartTime=TIME Duration=TIME Nodes=NODES Users=USERS [KEY=VALUE...]
  update ReservationName=NAME KEY=VALUE... [Skip]
  delete ReservationName=NAME
  delete NodeName=NODES         Of nodes that slurm.conf does not list
  hold JOBS, release JOBS       Keep jobs from starting, and let them go
  uhold JOBS                    Hold so that the owner can release
  requeue JOBS                  Stop and queue again; requeuehold holds as well
  suspend JOBS, resume JOBS     Stop and continue jobs' processes
  write batch_script ID [FILE]  Save a job's script; - is standard output
  completing                    Jobs whose nodes have yet to clear
  ping                          Exit 0 if the controller answers
  reconfigure                   Read slurm.conf again
  help, version, quit

JOBS is a list such as 7,8_3,9_[1-4]. hold and release also take name=NAME.
";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Quit,
}

enum Verb {
    /// With the number of words that may follow it.
    Run(RangeInclusive<usize>, fn(&mut Session, &[OsString]) -> Outcome<()>),
    Act(JobAction),
    Switch(fn(&mut Switches)),
    Quit,
    /// One of Slurm's that Skerry lacks.
    Unsupported,
}

const VERBS: &[(&str, Verb)] = {
    use Verb::{Act, Quit, Run, Switch, Unsupported};
    &[
        ("sho|w", Run(1..=2, show::run)),
        ("u|pdate", Run(0..=usize::MAX, update::run)),
        ("cr|eate", Run(0..=usize::MAX, update::reservation::create)),
        ("del|ete", Run(0..=2, update::delete::run)),
        ("write", Run(1..=3, script::write)),
        ("ping", Run(0..=0, |session, _| show::ping(session))),
        ("co|mpleting", Run(0..=0, |session, _| show::completing(session))),
        ("rec|onfigure", Run(0..=0, reconfigure)),
        ("he|lp", Run(0..=0, |session, _| Ok(super::write_help(session.out)?))),
        (
            "vers|ion",
            Run(0..=0, |session, _| Ok(writeln!(session.out, "{}", crate::VERSION_LINE)?)),
        ),
        ("hold", Act(JobAction::Hold { releasable: false })),
        ("holdu", Act(JobAction::Hold { releasable: true })),
        ("uhold", Act(JobAction::Hold { releasable: true })),
        ("rel|ease", Act(JobAction::Release)),
        ("req|ueue", Act(JobAction::Requeue { hold: None })),
        ("requeuehold", Act(JobAction::Requeue { hold: Some(Hold::User) })),
        ("su|spend", Act(JobAction::Suspend)),
        ("res|ume", Act(JobAction::Resume)),
        ("al|l", Switch(|switches| switches.all = true)),
        ("hi|de", Switch(|switches| switches.all = false)),
        ("d|etails", Switch(|switches| switches.details = true)),
        ("o|neliner", Switch(|switches| switches.one_line = true)),
        ("quie|t", Switch(|switches| switches.verbosity = Verbosity::Quiet)),
        ("verb|ose", Switch(|switches| switches.verbosity = Verbosity::Verbose)),
        ("ex|it", Quit),
        ("quit", Quit),
        ("cancel_reboot", Unsupported),
        ("cl|uster", Unsupported),
        ("errnumstr", Unsupported),
        ("fsdampeningfactor", Unsupported),
        ("getaddrs", Unsupported),
        ("listjobs", Unsupported),
        ("listpids", Unsupported),
        ("liststeps", Unsupported),
        ("notify", Unsupported),
        ("pid|info", Unsupported),
        ("power", Unsupported),
        ("reb|oot_nodes", Unsupported),
        ("schedloglevel", Unsupported),
        ("setdebug", Unsupported),
        ("setdebugflags", Unsupported),
        ("shutdown", Unsupported),
        ("takeover", Unsupported),
        ("token", Unsupported),
        ("top", Unsupported),
        ("wait_job", Unsupported),
    ]
};

/// Those of the commands that Skerry has.
pub fn keywords() -> impl Iterator<Item = &'static str> {
    VERBS.iter().filter(|(_, verb)| !matches!(verb, Verb::Unsupported)).map(|(keyword, _)| *keyword)
}

pub fn refused() -> Vec<String> {
    keyword::names_if(VERBS, |verb| matches!(verb, Verb::Unsupported))
}

fn reconfigure(session: &mut Session, _: &[OsString]) -> Outcome<()> {
    session.client.reconfigure().map_err(|error| session.failed("slurm_reconfigure", &error))
}

fn dispatch(session: &mut Session, words: &[OsString]) -> Outcome<Flow> {
    let Some((typed, rest)) = words.split_first() else { return Ok(Flow::Continue) };
    let typed = typed.to_string_lossy();
    let (keyword, verb) = keyword::find(VERBS, &typed).ok_or_else(|| {
        Failure::bare(format!("invalid keyword: {typed}"))
            .because("--help lists the commands")
            .suggesting(&typed, keyword::names(VERBS))
    })?;
    let allowed = match verb {
        Verb::Run(allowed, _) => allowed.clone(),
        Verb::Act(_) => 1..=usize::MAX,
        Verb::Switch(_) | Verb::Quit => 0..=0,
        Verb::Unsupported => 0..=usize::MAX,
    };
    if !allowed.contains(&rest.len()) {
        let amount = if rest.len() < *allowed.start() { "few" } else { "many" };
        return Err(Failure::bare(format!("too {amount} arguments for keyword:{typed}")));
    }
    match verb {
        Verb::Run(_, run) => run(session, rest)?,
        Verb::Act(action) => act::run(session, action, rest)?,
        Verb::Switch(set) => set(&mut session.switches),
        Verb::Quit => return Ok(Flow::Quit),
        Verb::Unsupported => {
            return Err(Failure::error(format!("{} is not supported", keyword.name())));
        }
    }
    Ok(Flow::Continue)
}

/// Runs one command, reports its failures and sets the session's status.
pub fn run(session: &mut Session, words: &[OsString]) -> io::Result<Flow> {
    session.status = 0;
    dispatch(session, words).or_else(|failure| session.report(failure).map(|()| Flow::Continue))
}
