//! `sbatch`: submits a script.

mod directives;
mod foreign;
mod identity;
mod script;
mod slips;
mod submit;
#[cfg(test)]
mod tests;
mod words;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use skerry_model::limits::MAX_ARGUMENT_BYTES;
use skerry_model::{JobSpec, Process, Text};

use super::failure::{Failure, Outcome};
use super::job_options::{self, Conduct, Draft, Options, Source, Submitter, Variables, Words};
use super::manual::Manual;
use super::submitter::{self, with_error_status};
use foreign::Foreign;
use script::Script;

const NAME: &str = "sbatch";
const SYNOPSIS: &str = "Usage: sbatch [OPTION...] [: OPTION...]... [SCRIPT [ARGUMENT...]]";
const SUMMARY: &str = "Submits SCRIPT, or the script on standard input, and prints the job's id.
Options also come from the script's leading #SBATCH lines, its #PBS or #BSUB lines, and SBATCH_* variables.
The command line overrides the variables, which override the script.
A colon, or #SBATCH hetjob, begins the next component of a heterogeneous job.";

pub fn manual() -> Manual {
    Options::of(Submitter::Sbatch).manual(format!("{SYNOPSIS}\n{SUMMARY}"))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let options = Options::of(Submitter::Sbatch);
    let command_line = options.split_components(arguments)?;
    let has = |name| command_line.iter().any(|words| words.last(name).is_some());
    if has("help") {
        writeln!(out, "{SYNOPSIS}\n\n{SUMMARY}")?;
        options.write_help(out)?;
    } else if has("usage") {
        writeln!(out, "{SYNOPSIS}")?;
        options.write_usage(out)?;
    } else if has("version") {
        writeln!(out, "{}", crate::VERSION_LINE)?;
    } else if let Some(status) = options.answer(&command_line, out)? {
        return Ok(status);
    } else {
        return run(&options, &command_line, &std::env::vars_os().collect(), out);
    }
    Ok(0)
}

fn run(
    options: &Options,
    command_line: &[Words<'_>],
    variables: &Variables,
    out: &mut dyn Write,
) -> Outcome {
    let with_error_status = |failure| with_error_status(failure, variables);
    let script = Script::named_by(command_line, variables).map_err(with_error_status)?;
    slips::find(&script).iter().for_each(|remark| remark.print(NAME));
    let operands = command_line.last().map(|words| words.operands.as_slice()).unwrap_or_default();
    let arguments = operands.get(1..).unwrap_or_default();
    let (mut requests, mut conduct) = (Vec::new(), Conduct::default());
    for mut draft in read_options(options, &script, variables, command_line)? {
        describe_process(&mut draft.spec.process, &script, arguments, variables)?;
        if let Some(mask) = draft.conduct.umask.filter(|_| variables.get("SLURM_UMASK").is_none()) {
            draft.spec.process.umask = mask;
        }
        if draft.conduct.verbose && !draft.conduct.quiet {
            draft.notices.extend(draft.listing());
        }
        if !requests.is_empty() {
            identity::check_same(&conduct, &draft.conduct)?;
        }
        requests.push(draft.settle(variables));
        draft.notices.iter().for_each(|notice| notice.print(NAME));
        // The last component has inherited all that steers the command.
        conduct = draft.conduct;
    }
    identity::assume(&conduct).map_err(with_error_status)?;
    let mut requests: Result<Vec<_>, _> = requests.into_iter().collect();
    requests.iter_mut().for_each(|components| job_options::name_components(components));
    submit::submit(requests, script.text, &conduct, out).map_err(with_error_status)
}

/// What `sbatch` would ask for with this script alone, a request for each component. None if it
/// would refuse the script. This is the fuzzer's way in.
pub fn read_batch_script(text: &[u8]) -> Option<Vec<JobSpec>> {
    let (options, variables) = (Options::of(Submitter::Sbatch), Variables::default());
    let drafts = read_options(&options, &Script::read(text, None).ok()?, &variables, &[]).ok()?;
    drafts.into_iter().map(|mut draft| Some(draft.settle(&variables).ok()?.spec)).collect()
}

/// One draft for each component, of which the script or the command line may have more.
fn read_options(
    options: &Options,
    script: &Script,
    variables: &Variables,
    command_line: &[Words<'_>],
) -> Outcome<Vec<Draft>> {
    let fresh = || {
        let mut draft = Draft::default();
        draft.spec.name = script.default_job_name.clone();
        draft
    };
    let header = directives::scan(script)?;
    let mut scripted = header.read(options, fresh)?;
    identity::check_script(&scripted, command_line)?;
    scripted.resize_with(scripted.len().max(command_line.len()), fresh);
    let ignores_foreign = scripted.iter().any(|draft| draft.conduct.ignore_foreign_directives)
        || command_line.iter().any(|words| words.has("ignore-pbs"))
        || options.is_turned_on("ignore-pbs", variables);
    let foreign = if ignores_foreign { Foreign::default() } else { Foreign::read(script)? };
    let mut drafts = Vec::new();
    for mut draft in scripted {
        foreign.apply(script, options, &mut draft)?;
        options.apply_variables(variables, &mut draft)?;
        if let Some(words) = command_line.get(drafts.len()) {
            draft.apply_words(words, Source::CommandLine)?;
        }
        if let Some(previous) = drafts.last() {
            options.inherit(previous, &mut draft)?;
        }
        drafts.push(draft);
    }
    if let Some(last) = drafts.last_mut() {
        last.notices.extend(header.warnings(ignores_foreign));
        last.notices.extend(foreign.warnings(script));
    }
    Ok(drafts)
}

fn describe_process(
    process: &mut Process,
    script: &Script,
    arguments: &[OsString],
    variables: &Variables,
) -> Outcome<()> {
    if arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() > MAX_ARGUMENT_BYTES {
        let limit = MAX_ARGUMENT_BYTES >> 20;
        return Err(Failure::error(format!(
            "the script's arguments are larger than the limit of {limit} MiB"
        )));
    }
    submitter::describe(process, variables)?;
    process.command = match &script.path {
        Some(path) if path.starts_with(".") || path.starts_with("..") => path.as_os_str().into(),
        Some(path) => Path::new(process.submit_dir.as_os_str()).join(path).into_os_string().into(),
        None => Text::default(),
    };
    process.arguments = arguments.iter().map(|argument| argument.as_os_str().into()).collect();
    Ok(())
}
