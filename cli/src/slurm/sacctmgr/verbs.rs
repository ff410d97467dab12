//! The commands, and the kinds of thing that they are about.

use std::ffi::OsString;

use super::draft::Draft;
use super::session::Session;
use super::{add, complaint, delete, flat, modify, show};
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::keyword;

pub const HELP: &str = "\
Commands:
  show account|user|association|qos|cluster|tres|config [CONDITION...] [format=FIELD[%WIDTH],...]
       [withassoc] [withcoord] [withsubaccounts] [tree] [onlydefaults] [wolimits] [woplimits]
  add account NAME,... [Parent=] [Description=] [Organization=] [SETTING...]
  add user NAME,... Account=NAME,... [Partition=] [DefaultAccount=] [AdminLevel=] [SETTING...]
  add qos NAME,... [QOS-SETTING...]
  add coordinator Account=NAME,... Names=USER,...
  modify account|user|qos|cluster [where] CONDITION... set SETTING...
  delete account|user|qos|coordinator [where] CONDITION...
  dump CLUSTER [File=FILE]           Write the tree in Slurm's flat-file format
  load [File=]FILE [Cluster=] [clean]  Read such a file: all of it, or none
  ping, help, version, quit

Conditions: NAME,... Account= User= Partition= Cluster= Parent= ID= QOS= DefaultQOS=
  Description= Organization= DefaultAccount= AdminLevel= PreemptMode=
Settings: Fairshare= Priority= QOS[+-]= DefaultQOS= RawUsage=0, a user's NewName=, and limits
QOS settings: Description= Priority= Flags[+-]= Preempt[+-]= PreemptMode= PreemptExemptTime=
  GraceTime= UsageFactor= RawUsage=0, and limits
-1 clears a value.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Account,
    Association,
    Cluster,
    Configuration,
    Coordinator,
    Qos,
    Tres,
    User,
}

const ENTITIES: &[(&str, Entity)] = &[
    ("a|ccounts", Entity::Account),
    ("acct|s", Entity::Account),
    ("as|sociations", Entity::Association),
    ("cl|usters", Entity::Cluster),
    ("con|figuration", Entity::Configuration),
    ("co|ordinators", Entity::Coordinator),
    ("q|os", Entity::Qos),
    ("tre|s", Entity::Tres),
    ("u|sers", Entity::User),
];

/// Slurm's other entities, and what there is in their place.
const ABSENT: &[(&str, &str)] = &[
    ("e|vents", "`skerry health` has the nodes' history"),
    ("f|ederations", "a controller serves one cluster"),
    ("i|nstances", "there are no cloud nodes"),
    ("j|obs", "a finished job's record does not change"),
    ("p|roblems", "an edit that would leave one is refused"),
    ("reser|vations", "`scontrol show reservation` lists them"),
    ("res|ources", "licenses are set in slurm.conf"),
    ("ru|nawayjobs", "one store has both jobs and history, so none can run away"),
    ("s|tats", "`sdiag` has the controller's figures"),
    ("t|ransactions", "the controller's log tells of each edit"),
    ("txn", "the controller's log tells of each edit"),
    ("w|ckeys", "a job may name any WCKey"),
];

pub type Edit = fn(&mut Draft, Entity, &[String]) -> Outcome<()>;

#[derive(Clone, Copy)]
enum Verb {
    Edit(Edit),
    Show,
    Dump,
    Load,
    Ping,
    Help,
    Version,
    Quiet(bool),
    Quit,
    /// It is about slurmdbd.
    Absent,
}

const VERBS: &[(&str, Verb)] = &[
    ("add", Verb::Edit(add::run)),
    ("cre|ate", Verb::Edit(add::run)),
    ("m|odify", Verb::Edit(modify::run)),
    ("u|pdate", Verb::Edit(modify::run)),
    ("del|ete", Verb::Edit(delete::run)),
    ("rem|ove", Verb::Edit(delete::run)),
    ("sho|w", Verb::Show),
    ("lis|t", Verb::Show),
    ("dum|p", Verb::Dump),
    ("lo|ad", Verb::Load),
    ("ping", Verb::Ping),
    ("he|lp", Verb::Help),
    ("vers|ion", Verb::Version),
    ("quie|t", Verb::Quiet(true)),
    ("verb|ose", Verb::Quiet(false)),
    ("e|xit", Verb::Quit),
    ("quit", Verb::Quit),
    ("arc|hive", Verb::Absent),
    ("cle|ar", Verb::Absent),
    ("reco|nfigure", Verb::Absent),
    ("rol|lup", Verb::Absent),
    ("shutdown", Verb::Absent),
];

/// Those of the commands that Skerry has.
pub fn keywords() -> impl Iterator<Item = &'static str> {
    VERBS.iter().filter(|(_, verb)| !matches!(verb, Verb::Absent)).map(|(keyword, _)| *keyword)
}

/// The commands and entities that are refused.
pub fn refused() -> Vec<String> {
    let verbs = keyword::names_if(VERBS, |verb| matches!(verb, Verb::Absent));
    [verbs, keyword::names(ABSENT)].concat()
}

pub fn entities() -> Vec<String> {
    keyword::names(ENTITIES)
}

pub enum Flow {
    Continue,
    Quit,
}

/// Takes the entity off the front of the words.
pub fn entity_in(words: &[String]) -> Outcome<(Entity, &[String])> {
    let (typed, rest) =
        words.split_first().map_or(("", words), |(first, rest)| (first.as_str(), rest));
    if let Some((_, entity)) = keyword::find(ENTITIES, typed) {
        return Ok((*entity, rest));
    }
    Err(match keyword::find(ABSENT, typed) {
        Some((name, instead)) => complaint(format!("{} are not supported: {instead}", name.name())),
        None => complaint(format!(
            "\"{typed}\" is none of account, association, cluster, config, coordinator, qos, tres and user"
        )),
    })
}

pub fn run(session: &mut Session, words: &[OsString]) -> Outcome<Flow> {
    let text = |word: &OsString| {
        word.clone()
            .into_string()
            .map_err(|_| complaint(format!("{} is not UTF-8", word.display())))
    };
    let words: Vec<String> = words.iter().map(text).collect::<Outcome<_>>()?;
    let Some((typed, rest)) = words.split_first() else { return Ok(Flow::Continue) };
    let unknown = || {
        Failure::bare(format!("invalid keyword: {typed}"))
            .because("--help lists the commands")
            .suggesting(typed, keyword::names(VERBS))
    };
    let (name, verb) = keyword::find(VERBS, typed).ok_or_else(unknown)?;
    match *verb {
        Verb::Edit(edit) => {
            let (entity, rest) = entity_in(rest)?;
            session.change(|draft| edit(draft, entity, rest))?;
        }
        Verb::Show => {
            let (entity, rest) = entity_in(rest)?;
            show::run(session, entity, rest)?;
        }
        Verb::Dump => flat::dump(session, rest)?,
        Verb::Load => flat::load(session, rest)?,
        Verb::Ping => {
            let host = session.call(|client| client.ping())?.host;
            writeln!(session.out, "slurmdbd(primary) at {host} is UP")?;
        }
        Verb::Help => super::write_help(session.out)?,
        Verb::Version => writeln!(session.out, "{}", crate::VERSION_LINE)?,
        Verb::Quiet(quiet) => session.switches.quiet = quiet,
        Verb::Quit => return Ok(Flow::Quit),
        Verb::Absent => {
            return Err(complaint(format!(
                "{} is not supported: there is no slurmdbd",
                name.name()
            )));
        }
    }
    Ok(Flow::Continue)
}
