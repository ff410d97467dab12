//! Reads salloc's command line into the job's components and the command to run.

use std::ffi::OsString;

use skerry_model::JobKind;

use super::NAME;
use super::command::{Program, default_shell};
use crate::slurm::failure::{Line, Outcome};
use crate::slurm::job_options::{self, Conduct, Draft, Options, Request, Source, Submitter};
use crate::slurm::job_options::{Variables, Words};
use crate::slurm::{allocation, submitter};

pub struct Order {
    pub components: Vec<Request>,
    pub conduct: Conduct,
    /// None under `--no-shell`.
    pub program: Option<Program>,
    /// No command was given, so the program is the user's shell.
    pub is_shell: bool,
}

/// One draft for each component.
fn drafts(options: &Options, all: &[Words<'_>], variables: &Variables) -> Outcome<Vec<Draft>> {
    let mut drafts = Vec::new();
    for words in all {
        let mut draft = Draft::default();
        options.apply_variables(variables, &mut draft)?;
        draft.apply_words(words, Source::CommandLine)?;
        if let Some(previous) = drafts.last() {
            options.inherit(previous, &mut draft)?;
        }
        drafts.push(draft);
    }
    Ok(drafts)
}

/// What steers salloc itself counts in whichever component it is given.
fn conduct(options: &Options, all: &[Words<'_>], variables: &Variables) -> Outcome<Conduct> {
    let mut whole = Draft::default();
    options.apply_variables(variables, &mut whole)?;
    all.iter().try_for_each(|words| whole.apply_words(words, Source::CommandLine))?;
    Ok(whole.conduct)
}

impl Order {
    pub fn read(options: &Options, all: &[Words<'_>], variables: &Variables) -> Outcome<Self> {
        let conduct = conduct(options, all, variables)?;
        let mut command = all.last().map(|words| words.operands.clone()).unwrap_or_default();
        let is_shell = !conduct.no_shell && command.is_empty();
        if conduct.no_shell && !command.is_empty() {
            Line::Cause("warning: --no-shell runs no command".into()).print(NAME);
        } else if is_shell {
            command.push(default_shell(variables));
        }

        let mut components = Vec::new();
        for mut draft in drafts(options, all, variables)? {
            describe(&mut draft, &conduct, &command, variables)?;
            let request = draft.settle(variables);
            draft.notices.iter().for_each(|notice| notice.print(NAME));
            components.push(request.map_err(|why| allocation::refused(why, Submitter::Salloc))?);
        }
        job_options::name_components(&mut components);
        let leader = components.first().filter(|_| !conduct.no_shell);
        let program = leader.and_then(|leader| Program::new(&command, leader));
        Ok(Self { components, conduct, program, is_shell })
    }
}

fn describe(
    draft: &mut Draft,
    conduct: &Conduct,
    command: &[OsString],
    variables: &Variables,
) -> Outcome<()> {
    let (kind, name, program) = match conduct.no_shell {
        true => (JobKind::Detached, "no-shell", None),
        false => (JobKind::Attended, "interactive", command.first()),
    };
    draft.spec.kind = kind;
    if draft.spec.name.is_empty() {
        draft.spec.name = name.into();
    }
    draft.spec.process.command = program.cloned().unwrap_or_default().into();
    if conduct.verbose && !conduct.quiet {
        draft.notices.extend(draft.listing());
    }
    submitter::describe(&mut draft.spec.process, variables)
}

#[cfg(test)]
mod tests {
    use skerry_model::{Signal, TimeLimit};

    use super::*;

    fn read(line: &str, variables: &[(&str, &str)]) -> Outcome<Order> {
        let options = Options::of(Submitter::Salloc);
        let words = Vec::from_iter(line.split_whitespace().map(OsString::from));
        Order::read(
            &options,
            &options.split_components(&words)?,
            &variables.iter().copied().collect(),
        )
    }

    #[test]
    fn components_share_names_and_times_but_not_resources() {
        let order = read("-J big -t 5 -n2 : -c4 -Q : -t 7 echo : -n9", &[]).unwrap();
        let specs = Vec::from_iter(order.components.iter().map(|component| &component.spec));
        let summary = specs.iter().map(|spec| (spec.resources.tasks, spec.time_limit.unwrap()));
        let [five, seven] = [5, 7].map(TimeLimit::Minutes);
        assert_eq!(Vec::from_iter(summary), [(Some(2), five), (None, five), (None, seven)]);
        assert!(specs.iter().all(|spec| spec.name == "big".into()));
        assert_eq!(specs[0].process.command, "echo".into());
        assert!(order.conduct.quiet);
    }

    #[test]
    fn without_a_command_there_is_a_shell_unless_none_is_wanted() {
        let summary = |line| {
            let order = read(line, &[("SHELL", "/bin/fish")]).unwrap();
            let spec = &order.components[0].spec;
            (spec.kind, format!("{} {}", spec.name, spec.process.command), order.program.is_some())
        };
        assert_eq!(summary(""), (JobKind::Attended, "interactive /bin/fish".into(), true));
        assert_eq!(summary("--no-shell ls"), (JobKind::Detached, "no-shell ".into(), false));
    }

    #[test]
    fn the_kill_signal_is_optional_and_the_bell_can_be_silenced() {
        let conduct = |line, variables| read(line, variables).unwrap().conduct;
        assert_eq!(conduct("", &[]).kill_command, None);
        assert_eq!(conduct("-K", &[]).kill_command, Some(None));
        assert_eq!(conduct("", &[("SALLOC_KILL_CMD", "KILL")]).kill_command, Some(Some(Signal(9))));
        assert_eq!(read("-Kfoo", &[]).err().unwrap().status, 255);
        assert_eq!(conduct("--no-bell", &[("SALLOC_BELL", "1")]).bell, Some(false));
    }
}
