//! The options of PBS and Torque.

use std::ffi::OsStr;

use super::Meaning::{Ignored, Needless, Same, Worked};
use super::{Dialect, Effect, pbs_resources};
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::slurm::getopt::row;
use crate::slurm::job_options::{End, USAGE_STATUS};

const JOINED: &str = "errors go with the output unless -e names a file";

#[rustfmt::skip]
pub const DIALECT: Dialect = Dialect { mark: "#PBS", respell: |_| {}, options: &[
    row(&["start_time"], Some(b'a'), Value("TIME"), Same("begin"), ""),
    row(&["account"], Some(b'A'), Value("NAME"), Same("account"), ""),
    row(&["checkpoint"], Some(b'c'), Value("WHEN"), Ignored("jobs are not checkpointed"), ""),
    row(&["working_dir"], Some(b'C'), Value("PREFIX"), Ignored("the prefix is always #PBS, and -d names the directory"), ""),
    row(&[], Some(b'd'), Value("DIR"), Same("chdir"), ""),
    row(&["error"], Some(b'e'), Value("FILE"), Same("error"), ""),
    row(&["hold"], Some(b'h'), Nothing, Same("hold"), ""),
    row(&["interactive"], Some(b'I'), Nothing, Ignored("use salloc or srun --pty"), ""),
    row(&[], Some(b'j'), Value("STREAMS"), Worked(join), ""),
    row(&["join"], None, OptionalValue("STREAMS"), Worked(join), ""),
    row(&["job_array"], Some(b'J'), Value("INDICES"), Same("array"), ""),
    row(&["keep"], Some(b'k'), Value("STREAMS"), Needless, ""),
    row(&["resource_list"], Some(b'l'), Value("LIST"), Worked(pbs_resources::translate), ""),
    row(&["mail_options"], Some(b'm'), Value("EVENTS"), Worked(mail_events), ""),
    row(&["mail_user_list"], Some(b'M'), Value("ADDRESSES"), Same("mail-user"), ""),
    row(&["job_name"], Some(b'N'), Value("NAME"), Same("job-name"), ""),
    row(&["out"], Some(b'o'), Value("FILE"), Same("output"), ""),
    row(&["priority"], Some(b'p'), Value("N"), Same("nice"), ""),
    row(&["destination"], Some(b'q'), Value("QUEUE"), Same("partition"), ""),
    row(&["rerunable"], Some(b'r'), Value("y|n"), Ignored("use #SBATCH --requeue or --no-requeue"), ""),
    row(&["script_path"], Some(b'S'), Value("SHELL"), Ignored("the #! line names the shell"), ""),
    row(&["array"], Some(b't'), Value("INDICES"), Same("array"), ""),
    row(&["running_user"], Some(b'u'), Value("USER"), Ignored("the job runs as its submitter"), ""),
    row(&["variable_list"], Some(b'v'), Value("LIST"), Worked(variables), ""),
    row(&["all_env"], Some(b'V'), Nothing, Needless, ""),
    row(&["attributes"], Some(b'W'), Value("NAME=VALUE"), Worked(attribute), ""),
    row(&[], Some(b'w'), Value("DIR"), Same("chdir"), ""),
    row(&["no_std"], Some(b'z'), Nothing, Ignored("use #SBATCH --quiet"), ""),
]};

/// Joining is the default, and so only the wish for two files is worth a word.
fn join(value: &OsStr) -> Outcome<Vec<Effect>> {
    Ok(Vec::from_iter((value == "n").then(|| Effect::Caveat(format!("-j n is ignored: {JOINED}")))))
}

fn variables(value: &OsStr) -> Outcome<Vec<Effect>> {
    Ok(vec![Effect::Extend("export", End::Back, value.into())])
}

/// Letters for begin, end and abort. An `n` among them asks for none.
fn mail_events(value: &OsStr) -> Outcome<Vec<Effect>> {
    let letters = value.to_string_lossy().to_ascii_lowercase();
    if letters.contains('n') {
        return Ok(Vec::new());
    }
    let events = [('b', "BEGIN"), ('e', "END"), ('a', "FAIL")].into_iter();
    let events = events.filter_map(|(letter, event)| letters.contains(letter).then_some(event));
    Ok(vec![Effect::set("mail-type", Vec::from_iter(events).join(","))])
}

fn attribute(value: &OsStr) -> Outcome<Vec<Effect>> {
    let text = value.to_string_lossy();
    let (name, setting) = text.split_once('=').unwrap_or((&text, ""));
    let effect = match name.to_ascii_lowercase().as_str() {
        "depend" => Effect::set("dependency", setting),
        "umask" => {
            let mask = u32::from_str_radix(setting, 8).ok().filter(|&mask| mask <= 0o777);
            Effect::Umask(mask.ok_or_else(|| {
                Failure::error("Invalid -W umask= specification")
                    .because("it takes an octal mask such as 0027, and nothing after it")
                    .with_status(USAGE_STATUS)
            })?)
        }
        _ => Effect::Caveat(format!("-W {text} is ignored: only depend= and umask= are read")),
    };
    Ok(vec![effect])
}
