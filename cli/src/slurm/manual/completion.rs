//! A command's completions. Whatever is neither an option nor a verb completes as a file.

use crate::slurm::Command;
use crate::slurm::getopt::{Opt, Takes};

impl Command {
    pub fn bash_completion(&self) -> String {
        let (name, manual) = (self.name, (self.manual)());
        let word = |option: &Opt<()>| match option.takes {
            Takes::Value(_) => format!("--{}=", option.name()),
            Takes::Nothing | Takes::OptionalValue(_) => format!("--{}", option.name()),
        };
        let options = Vec::from_iter(manual.offered().map(word)).join(" ");
        let verbs = manual.verbs.join(" ");
        format!(
            r#"_skerry_{name}() {{
    local word words='{verbs}'
    for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
        [[ $word == -* ]] || words=
    done
    [[ $2 != -* ]] || words='{options}'
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
    [[ ${{COMPREPLY[0]-}} != *= ]] || compopt -o nospace 2>/dev/null
}}
complete -o bashdefault -o default -F _skerry_{name} {name}
"#
        )
    }

    pub fn zsh_completion(&self) -> String {
        let manual = (self.manual)();
        let mut text = format!("#compdef {}\n\n_arguments -s -S \\\n", self.name);
        for option in manual.offered() {
            let help = escape(option.help, "\\[]:");
            let (after_short, after_long, value) = match option.takes {
                Takes::Nothing => ("", "", String::new()),
                Takes::Value(name) => ("+", "=", format!(":{}:_default", escape(name, ":"))),
                Takes::OptionalValue(name) => ("-", "=-", format!("::{}: ", escape(name, ":"))),
            };
            let short = option.short.map(|letter| format!("-{}{after_short}", char::from(letter)));
            for name in short.into_iter().chain([format!("--{}{after_long}", option.name())]) {
                let quoted = format!("*{name}[{help}]{value}").replace('\'', r"'\''");
                text += &format!("  '{quoted}' \\\n");
            }
        }
        if !manual.verbs.is_empty() {
            text += &format!("  '1:command:({})' \\\n", manual.verbs.join(" "));
        }
        text + "  '*:file:_default'\n"
    }

    pub fn fish_completion(&self) -> String {
        let (name, manual) = (self.name, (self.manual)());
        let line = |option: &Opt<()>| {
            let short = option.short.map(|letter| format!(" -s {}", char::from(letter)));
            let required = if matches!(option.takes, Takes::Value(_)) { " -r" } else { "" };
            let (short, long) = (short.unwrap_or_default(), option.name());
            let help = escape(option.help, "\\'");
            format!("complete -c {name}{short} -l {long}{required} -d '{help}'\n")
        };
        let mut text = String::from_iter(manual.offered().map(line));
        if !manual.verbs.is_empty() {
            let verbs = manual.verbs.join(" ");
            text += &format!("complete -c {name} -n __fish_use_subcommand -f -a '{verbs}'\n");
        }
        text
    }
}

/// Puts a backslash before each of the special characters.
fn escape(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}
