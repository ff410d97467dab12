//! squeue's command line.

use std::ffi::OsString;

use crate::slurm::display::task_list::TaskListRoom;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::table::{Common, Format, Help, Syntax, Variables, options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Own {
    Jobs,
    Users,
    Me,
    NotMe,
    Names,
    States,
    Partitions,
    Accounts,
    Qos,
    Licenses,
    Nodes,
    Reservation,
    Steps,
    Start,
    OnlyState,
    EachTask,
    EachPartition,
    ExpandPatterns,
    NoConvert,
    /// There are no federations, so no job has siblings.
    Sibling,
}

pub const SYNTAX: Syntax<Own> = Syntax {
    command: "squeue",
    about: "List jobs. Filters take lists with commas, and a job must pass them all.",
    options: options! {
        "jobs" | "job", b'j', OptionalValue("IDS") => Own::Jobs,
            "These jobs, arrays or tasks: 7,8_3,9_[1-4]";
        "user" | "users", b'u', Value("USERS") => Own::Users, "Of these users";
        "me", _, Nothing => Own::Me, "Your own";
        "notme", _, Nothing => Own::NotMe, "Everyone else's";
        "name", b'n', Value("NAMES") => Own::Names, "With these names";
        "states", b't', Value("STATES") => Own::States,
            "In these states; `all` adds recently finished jobs";
        "partition" | "partitions", b'p', Value("NAMES") => Own::Partitions, "In these partitions";
        "account" | "accounts", b'A', Value("NAMES") => Own::Accounts, "Charged to these accounts";
        "Accounts", b'U', Value("NAMES") => Own::Accounts, "";
        "qos", b'q', Value("NAMES") => Own::Qos, "With these QOS";
        "licenses" | "license", b'L', Value("NAMES") => Own::Licenses, "Asking for these licenses";
        "nodelist" | "nodes", b'w', Value("NODES") => Own::Nodes, "On these nodes";
        "reservation", b'R', Value("NAME") => Own::Reservation, "In this reservation";
        "steps" | "step", b's', OptionalValue("IDS") => Own::Steps, "List steps in place of jobs";
        "start", _, Nothing => Own::Start, "When waiting jobs are expected to start";
        "only-job-state", _, Nothing => Own::OnlyState, "Only ids and states";
        "array", b'r', Nothing => Own::EachTask, "A line for each task of an array";
        "priority", b'P', Nothing => Own::EachPartition,
            "A line for each partition of a waiting job";
        "expand-patterns", _, Nothing => Own::ExpandPatterns,
            "Fill in the % patterns of file names";
        "noconvert", _, Nothing => Own::NoConvert, "Sizes in megabytes";
        "sibling", _, Nothing => Own::Sibling, "Needless: there is one cluster";
    },
    variables: &[
        ("SLURM_CLUSTERS", "clusters"),
        ("SQUEUE_ACCOUNT", "account"),
        ("SQUEUE_ALL", "all"),
        ("SQUEUE_ARRAY", "array"),
        ("SQUEUE_FEDERATION", "federation"),
        ("SQUEUE_LICENSES", "licenses"),
        ("SQUEUE_LOCAL", "local"),
        ("SQUEUE_NAMES", "name"),
        ("SQUEUE_PARTITION", "partition"),
        ("SQUEUE_PRIORITY", "priority"),
        ("SQUEUE_QOS", "qos"),
        ("SQUEUE_SIBLING", "sibling"),
        ("SQUEUE_SORT", "sort"),
        ("SQUEUE_STATES", "states"),
        ("SQUEUE_USERS", "user"),
    ],
    examples: "  squeue --me -O JobID:10,State:12,Reason,Explanation:
  squeue -t all -S -i -o '%.12i %20j %T'",
};

pub struct Options {
    pub common: Common,
    pub help: Option<Help>,
    own: Vec<(Own, Option<OsString>)>,
    variable: Variables,
}

impl Options {
    pub fn read(arguments: &[OsString], variable: Variables) -> Outcome<Self> {
        let reading = SYNTAX.read(arguments, variable)?;
        if reading.has_both_formats {
            return Err(Failure::error("-O (--Format) is incompatible with -o (--format)"));
        }
        reading.common.refuse_long_with_codes()?;
        let mut options =
            Self { common: reading.common, help: reading.help, own: reading.own, variable };
        // The lists of -j and -s are optional, so after a space they come as operands.
        let mut takers = [Own::Jobs, Own::Steps].map(|list| options.has(list).then_some(list));
        for operand in reading.operands {
            let Some(list) = takers.iter_mut().find_map(Option::take) else {
                let problem = format!("Unrecognized option: {}", operand.display());
                return Err(Failure::error(problem).and(Line::Bare(SYNTAX.usage())));
            };
            options.own.push((list, Some(operand)));
        }
        Ok(options)
    }

    pub fn has(&self, option: Own) -> bool {
        self.last_of(&[option]).is_some()
    }

    /// Which of these was given last.
    pub fn last_of(&self, options: &[Own]) -> Option<Own> {
        self.own.iter().rev().map(|(given, _)| *given).find(|given| options.contains(given))
    }

    /// The last value given for an option.
    pub fn value(&self, option: Own) -> Option<&OsString> {
        self.own.iter().rev().find_map(|(given, value)| value.as_ref().filter(|_| *given == option))
    }

    pub fn text(&self, option: Own) -> Option<String> {
        self.value(option).map(|value| value.to_string_lossy().into())
    }

    pub fn format(&self) -> Format {
        let codes = |text: &str| Format::Codes(text.into());
        let from = |name| Some((self.variable)(name)?.to_string_lossy().into_owned());
        if let Some(chosen) = &self.common.format {
            chosen.clone()
        } else if self.has(Own::Steps) {
            codes("%.15i %.8j %.9P %.8u %.9M %N")
        } else if self.has(Own::OnlyState) {
            codes("%.18i %.2t")
        } else if self.has(Own::Start) {
            codes("%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R")
        } else if self.common.long {
            codes("%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R")
        } else {
            let usual = from("SQUEUE_FORMAT").map(Format::Codes);
            let usual = usual.or_else(|| from("SQUEUE_FORMAT2").map(Format::Names));
            usual.unwrap_or_else(|| codes("%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"))
        }
    }

    pub fn task_list_room(&self) -> TaskListRoom {
        TaskListRoom::read(self.variable)
    }

    pub fn sort(&self) -> &str {
        match &self.common.sort {
            Some(chosen) => chosen,
            None if self.has(Own::Steps) => "P,i",
            None if self.has(Own::OnlyState) => "t,-A",
            None if self.has(Own::Start) => "S",
            None => "P,t,-p",
        }
    }
}
