//! The tables of docs/compatibility.md, in Markdown.

use std::collections::{BTreeMap, BTreeSet};

use super::{Entry, Manual, Standing};
use crate::slurm::COMMANDS;

/// These share one table of options, and so one section. Each has its prefix for variables.
const SUBMITTERS: [(&str, &str); 3] =
    [("sbatch", "SBATCH_"), ("salloc", "SALLOC_"), ("srun", "SLURM_")];
const WIDTH: usize = 130;

type Named = (&'static str, Manual);

pub fn compatibility_tables() -> String {
    let manuals = COMMANDS.iter().map(|command| (command.name, (command.manual)()));
    let (submitters, mut others): (Vec<Named>, Vec<Named>) =
        manuals.partition(|(name, _)| prefix_of(name).is_some());
    others.sort_by_key(|(name, _)| *name);
    let sections = Vec::from_iter([&submitters[..]].into_iter().chain(others.chunks(1)));
    let blocks = sections.iter().flat_map(|commands| section(commands));
    Vec::from_iter([overview(&sections)].into_iter().chain(blocks)).join("\n\n") + "\n"
}

fn prefix_of(command: &str) -> Option<&'static str> {
    SUBMITTERS.into_iter().find(|(name, _)| *name == command).map(|(_, prefix)| prefix)
}

fn title(commands: &[Named]) -> String {
    Vec::from_iter(commands.iter().map(|(name, _)| *name)).join(", ")
}

fn overview(sections: &[&[Named]]) -> String {
    let mut text = String::from("## Options\n\n| Command | Honoured | Needless | Unsupported |");
    text += "\n| --- | --- | --- | --- |";
    for commands in sections {
        let anchor = title(commands).replace(", ", "-");
        for (name, manual) in *commands {
            let counts = Standing::ALL.map(|standing| manual.entries(standing).count().to_string());
            text += &format!("\n| [{name}](#{anchor}) | {} |", counts.join(" | "));
        }
    }
    text
}

fn section(commands: &[Named]) -> Vec<String> {
    let mut blocks = vec![format!("### {}", title(commands))];
    let mut honoured = BTreeMap::<_, Vec<String>>::new();
    for (entry, owners) in merged(commands, Standing::Honoured) {
        let key = (commands.len() - owners.len(), owners.join(" and "));
        honoured.entry(key).or_default().push(spelling(entry));
    }
    for ((others, owners), options) in honoured {
        let label = if others == 0 { "Honoured".into() } else { format!("In {owners} only") };
        blocks.push(paragraph(&label, options));
    }
    match commands {
        [(_, only)] => blocks.push(paragraph("Variables", variables(only))),
        submitters => blocks.extend(variables_by_stem(submitters)),
    }
    let lists = commands.iter().flat_map(|(_, manual)| &manual.lists);
    blocks.extend(lists.map(|list| paragraph(&list.title, &list.words)));
    blocks.push(reasons(commands, Standing::Needless, "Needless"));
    blocks.push(reasons(commands, Standing::Unsupported, "Unsupported"));
    blocks.retain(|block| !block.is_empty());
    blocks
}

fn variables(manual: &Manual) -> BTreeSet<&str> {
    let usable = manual.entries(Standing::Honoured).chain(manual.entries(Standing::Needless));
    usable.flat_map(|entry| &entry.variables).chain(&manual.variables).map(String::as_str).collect()
}

/// First those that every command reads after its own prefix, then each command's others.
fn variables_by_stem(submitters: &[Named]) -> Vec<String> {
    let stems = |(name, manual): &Named| {
        let stems =
            variables(manual).into_iter().filter_map(|it| it.strip_prefix(prefix_of(name)?));
        BTreeSet::from_iter(stems.map(String::from))
    };
    let shared = submitters.iter().map(stems).reduce(|a, b| &a & &b).unwrap_or_default();
    let others = submitters.iter().map(|(name, manual)| {
        let stem_is_shared = |it: &str| Some(shared.contains(it.strip_prefix(prefix_of(name)?)?));
        let own = variables(manual).into_iter().filter(|it| stem_is_shared(it) != Some(true));
        paragraph(&format!("Other variables of {name}"), own)
    });
    let label = "Variables, after `SBATCH_`, `SALLOC_` or, for srun, `SLURM_`";
    [paragraph(label, &shared)].into_iter().chain(others).collect()
}

/// Each option once, in alphabetical order, with the commands that have it.
fn merged(commands: &[Named], standing: Standing) -> Vec<(&Entry, Vec<&'static str>)> {
    let mut options = BTreeMap::new();
    for (name, manual) in commands {
        for entry in manual.entries(standing) {
            let key = (entry.option.name().to_lowercase(), spelling(entry));
            options.entry(key).or_insert((entry, Vec::new())).1.push(*name);
        }
    }
    options.into_values().collect()
}

fn spelling(Entry { option, .. }: &Entry) -> String {
    let short = option.short.map(|letter| format!("-{}", char::from(letter)));
    let long = option.long.iter().map(|name| format!("--{name}"));
    Vec::from_iter(short.into_iter().chain(long)).join(" ")
}

fn paragraph(label: &str, words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut words = words.into_iter().map(|word| format!("`{}`", word.as_ref()));
    let Some(first) = words.next() else { return String::new() };
    words.fold(format!("**{label}:** {first}"), |text, word| {
        let line = text.rsplit('\n').next().unwrap_or_default();
        let gap = if line.len() + word.len() < WIDTH { ", " } else { ",\n" };
        text + gap + &word
    })
}

/// A row for each reason, with the options that it holds for.
fn reasons(commands: &[Named], standing: Standing, heading: &str) -> String {
    let mut rows: Vec<(&str, Vec<String>)> = Vec::new();
    for (entry, owners) in merged(commands, standing) {
        let mut option = format!("`{}`", spelling(entry));
        if owners.len() < commands.len() {
            option += &format!(" ({})", owners.join(", "));
        }
        match rows.iter_mut().find(|(why, _)| *why == entry.option.help) {
            Some((_, options)) => options.push(option),
            None => rows.push((entry.option.help, vec![option])),
        }
    }
    let row = |(why, options): &(&str, Vec<String>)| {
        format!("\n| {} | {} |", options.join(", "), why.replace('|', "\\|"))
    };
    match String::from_iter(rows.iter().map(row)) {
        none if none.is_empty() => none,
        rows => format!("| {heading} | Why |\n| --- | --- |{rows}"),
    }
}
