//! The table of scontrol's commands.

use std::ffi::OsString;
use std::io;
use std::ops::RangeInclusive;

use skerry_model::{Hold, JobAction};

use super::session::{Session, Switches, Verbosity};
use super::{absent, act, admin, controllers, job_verbs, keyword, local, script, show, update};
use crate::slurm::failure::{Failure, Outcome};

pub const HELP: &str = "\
Commands, in any letter case and abbreviated if you like:
  show job [ID]                 Likewise step, node, partition, reservation and licenses
  show config                   The settings in force
  show assoc_mgr [users=USERS] [accounts=ACCOUNTS] [qos=QOS] [flags=users,assoc,qos]
  show topology [NAME]          Switches and blocks
  show aliases [HOST], daemons  The nodes of one machine; the daemons on this one
  show hostnames [LIST]         Expand n[1-3]; by default, the current job's nodes
  show hostlist LIST|/FILE|-    Fold n1,n2,n3; hostlistsorted sorts first
  update JobId=JOBS KEY=VALUE...
  update StepId=JOB[.STEP] TimeLimit=TIME
  update NodeName=NODES KEY=VALUE...
  update PartitionName=NAME KEY=VALUE...
  create PartitionName=NAME [KEY=VALUE...]
  create NodeName=NODES State=FUTURE [CPUs=N RealMemory=MB Gres=gpu:KIND:N]
  create reservation StartTime=TIME Duration=TIME Nodes=NODES Users=USERS [KEY=VALUE...]
  update ReservationName=NAME KEY=VALUE... [Skip]
  delete ReservationName=NAME, delete PartitionName=NAME
  delete NodeName=NODES         Of nodes that slurm.conf does not list
  hold JOBS, release JOBS       Keep jobs from starting, and let them go
  uhold JOBS                    Hold so that the owner can release
  requeue [Incomplete] JOBS     Stop and queue again; requeuehold holds as well
  suspend JOBS, resume JOBS     Stop and continue jobs' processes
  top JOBS                      Put them before their owner's other waiting jobs
  notify JOB MESSAGE            Add a line to the job's output
  wait_job JOB                  Wait until its nodes are ready
  listjobs, liststeps [NODE]    What runs on this machine
  listpids [JOB[.STEP] [NODE]]  Its processes; pidinfo PID tells whose one is
  getaddrs NODES                Where their agents listen
  reboot [ASAP] [nextstate=RESUME|DOWN] [reason=TEXT] NODES|ALL
  cancel_reboot NODES
  setdebug LEVEL                How much the controller logs, until reconfigure
  fsdampeningfactor N           FairShareDampeningFactor, likewise
  shutdown [controller]         Stop the controller and its standbys; jobs go on
  takeover [NAME|INDEX]         Have a standby lead
  write config [FILE]           Save slurm.conf, with the partitions as they are now
  write batch_script ID [FILE]  Save a job's script; - is standard output
  completing                    Jobs whose nodes have yet to clear
  ping                          List the controllers; exit 0 if one leads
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
        ("sho|w", Run(1..=usize::MAX, show::run)),
        ("u|pdate", Run(0..=usize::MAX, update::run)),
        ("cr|eate", Run(0..=usize::MAX, update::create)),
        ("del|ete", Run(0..=2, update::delete::run)),
        ("write", Run(1..=3, script::write)),
        ("ping", Run(0..=0, |session, _| controllers::ping(session))),
        ("co|mpleting", Run(0..=0, |session, _| show::completing(session))),
        ("rec|onfigure", Run(0..=0, reconfigure)),
        ("he|lp", Run(0..=0, |session, _| Ok(super::write_help(session.out)?))),
        (
            "vers|ion",
            Run(0..=0, |session, _| Ok(writeln!(session.out, "{}", crate::VERSION_LINE)?)),
        ),
        ("top", Run(1..=1, job_verbs::top)),
        ("no|tify", Run(2..=usize::MAX, job_verbs::notify)),
        ("wa|it_job", Run(1..=1, job_verbs::wait)),
        ("listj|obs", Run(0..=1, local::jobs)),
        ("lists|teps", Run(0..=1, local::steps)),
        ("l|istpids", Run(0..=2, local::pids)),
        ("pid|info", Run(1..=1, local::job_of_pid)),
        ("getad|drs", Run(1..=1, show::addresses)),
        ("reb|oot_nodes", Run(0..=4, admin::reboot)),
        ("can|cel_reboot", Run(0..=1, admin::cancel_reboot)),
        ("set|debug", Run(1..=2, admin::set_debug)),
        ("fsd|ampeningfactor", Run(1..=1, admin::set_dampening)),
        ("shutdown", Run(0..=1, admin::shut_down)),
        ("takeover", Run(0..=1, controllers::take_over)),
        ("cl|uster", Run(0..=1, cluster)),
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
        ("errnumstr", Unsupported),
        ("power", Unsupported),
        ("schedloglevel", Unsupported),
        ("setdebugflags", Unsupported),
        ("token", Unsupported),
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

fn cluster(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let names = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    crate::slurm::clusters::ask_and_check(&mut session.client, &names)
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
            return Err(absent::refused(keyword.name(), &keyword.name()));
        }
    }
    Ok(Flow::Continue)
}

/// Runs one command, reports its failures and sets the session's status.
pub fn run(session: &mut Session, words: &[OsString]) -> io::Result<Flow> {
    session.status = 0;
    dispatch(session, words).or_else(|failure| session.report(failure).map(|()| Flow::Continue))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_command_hides_another_and_each_refusal_has_its_reason() {
        for (keyword, verb) in VERBS {
            let name = keyword::Keyword(keyword).name();
            assert_eq!(keyword::find(VERBS, &name).unwrap().0.name(), name);
            assert!(
                !matches!(verb, Verb::Unsupported) || absent::reason(&name).is_some(),
                "{name}"
            );
        }
    }
}
