//! `--cpu-bind`, `--mem-bind` and `--accel-bind`: their values, their help, and what other options imply of them.

use std::io::{self, Write};

use skerry_model::variables::{Table, maybe, shown};
use skerry_model::{CpuBind, CpuRule, MemoryBind, ParseError};

use super::USAGE_STATUS;
use super::draft::Draft;
use super::value::Value;
use crate::slurm::failure::{Failure, Line, Outcome};

const CPU_HELP: &str = "\
CPU bind options:
    --cpu-bind=[quiet,|verbose,]RULE keeps each task on
        none             all of the step's CPUs on its node
        threads          its own CPUs
        cores, sockets   the cores or sockets that those lie on
        ldoms            the NUMA nodes that those lie on
        rank_ldom        the NUMA nodes in turn
        map_cpu:LIST     the CPU that the list has for it, as in 0,4,8*2
        mask_cpu:LIST    the CPUs of its mask, as in 0x0f,0xf0
        map_ldom:LIST    the NUMA node that the list has for it
        mask_ldom:LIST   the NUMA nodes of its mask
";

const MEMORY_HELP: &str = "\
Memory bind options:
    --mem-bind=[quiet,|verbose,][prefer,]RULE keeps each task's memory on
        none             any NUMA node
        local            the NUMA nodes of its CPUs
        rank             the NUMA node with the number of its local id
        map_mem:LIST     the NUMA node that the list has for it, as in 0*4,1*4
        mask_mem:LIST    the NUMA nodes of its mask, as in 0x3,0xc
    With prefer, the first of those is filled first, and others may be used.
";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim)
}

/// As in Slurm, `help` ends the command as a failure does.
fn offer_help(value: Value<'_>, help: &str, status: u8) -> Outcome<()> {
    if words(&value.lower_case()).any(|word| word == "help") {
        io::stdout().write_all(help.as_bytes())?;
        return Err(Failure { lines: Vec::new(), status });
    }
    Ok(())
}

/// Slurm names the first word that is at fault.
fn unreadable<T>(value: Value<'_>, parse: fn(&str) -> Result<T, ParseError>) -> Failure {
    let (text, name) = (value.string(), value.name);
    let word = words(&text).find(|word| parse(word).is_err()).unwrap_or(&text);
    let is_bare_list = parse(&format!("{word}:1")).is_ok() && !word.contains(':');
    Failure::error(match is_bare_list {
        true => format!("missing list for \"--{name}={word}:<list>\""),
        false => format!("unrecognized --{name} argument \"{word}\""),
    })
}

pub fn cpus(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    offer_help(value, CPU_HELP, 1)?;
    let text = value.string();
    text.parse::<CpuBind>().map_err(|error| {
        let fatal = Line::Named("fatal: Failed to parse --cpu-bind= values.".into());
        unreadable(value, str::parse::<CpuBind>).because(error).and(fatal)
    })?;
    let (obsolete, kept): (Vec<_>, Vec<_>) =
        words(&text).partition(|word| word.eq_ignore_ascii_case("rank"));
    if !obsolete.is_empty() {
        let notice = "Ignoring --cpu-bind=rank. Rank binding is obsolete.";
        draft.notices.push(Line::Named(notice.into()));
    }
    draft.step.cpu_bind = kept.join(",");
    Ok(())
}

/// A job's NICs are those nearest to its GPUs anyway, so `n` adds nothing.
pub fn accelerators(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let letters = value.string();
    if !letters.contains(['g', 'n', 'v']) {
        return Err(value.invalid("it takes the letters g, n and v"));
    }
    let asked = [('v', "verbose"), ('g', "closest")].into_iter();
    let asked = asked.filter_map(|(letter, word)| letters.contains(letter).then_some(word));
    draft.step.gpu_bind = Vec::from_iter(asked).join(",");
    Ok(())
}

fn verbosity(bind: &MemoryBind) -> &'static str {
    if bind.verbose { "verbose" } else { "quiet" }
}

pub fn memory(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    offer_help(value, MEMORY_HELP, USAGE_STATUS)?;
    let bind = value.string().parse::<MemoryBind>().map_err(|error| {
        unreadable(value, str::parse::<MemoryBind>).because(error).with_status(USAGE_STATUS)
    })?;
    draft.step_defaults.insert("SLURM_MEM_BIND_VERBOSE", verbosity(&bind).into());
    draft.step_defaults.insert("SLURM_MEM_BIND", value.lower_case());
    Ok(())
}

impl Draft {
    /// Whether `--cpu-bind` says more than how much to report.
    pub(super) fn has_cpu_rule(&self) -> bool {
        self.step.cpu_bind.parse::<CpuBind>().is_ok_and(|bind| bind.rule != CpuRule::Automatic)
    }

    /// Only srun's own options imply a rule. A job's would put each task of a step that counts no
    /// CPUs on a single one.
    pub(super) fn imply_cpu_rule(&mut self) {
        let asked = &self.resources;
        let limits_threads = ["threads-per-core", "hint", "extra-node-info"];
        let rule = if self.has_cpu_rule() {
            return;
        } else if self.is_typed("ntasks-per-core") {
            if asked.tasks_per_core == Some(1) { "cores" } else { "threads" }
        } else if asked.threads_per_core.is_some()
            && limits_threads.into_iter().any(|name| self.is_typed(name))
        {
            "threads"
        } else if self.is_typed("extra-node-info") && asked.cores_per_socket.is_some() {
            "cores"
        } else if self.is_typed("extra-node-info") || self.is_typed("ntasks-per-socket") {
            "sockets"
        } else {
            return;
        };
        let given = words(&self.step.cpu_bind).filter(|word| !word.is_empty());
        self.step.cpu_bind = Vec::from_iter(given.chain([rule])).join(",");
    }

    /// What tasks are told of `--mem-bind`. Their nodes read the first of these.
    pub(super) fn memory_binding_variables(&self) -> Table {
        let asked = self.step_defaults.get("SLURM_MEM_BIND").and_then(|text| text.parse().ok());
        let Some::<MemoryBind>(bind) = asked else { return Table::new() };
        let (prefer, sort) = (bind.prefers.then_some("prefer"), bind.sorts.then_some("sort"));
        let rule = [bind.rule.word(), &bind.list].concat();
        let whole = [Some(verbosity(&bind)), prefer, sort, Some(&rule)].into_iter().flatten();
        vec![
            ("SLURM_MEM_BIND", shown(Vec::from_iter(whole).join(","))),
            ("SLURM_MEM_BIND_LIST", shown(&bind.list)),
            ("SLURM_MEM_BIND_PREFER", maybe(prefer)),
            ("SLURM_MEM_BIND_SORT", maybe(sort)),
            ("SLURM_MEM_BIND_TYPE", shown(bind.rule.word())),
            ("SLURM_MEM_BIND_VERBOSE", shown(verbosity(&bind))),
        ]
    }
}
