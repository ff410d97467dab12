//! Reads a command line by a table of options, as GNU getopt does for Slurm: abbreviations,
//! clustered letters and its exact messages, none of which clap can be made to match.

mod mistake;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use super::failure::{Failure, Line, Outcome};
use mistake::Mistake;

/// The text names the value in `--help`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Value(&'static str),
    /// Only as `--name=VALUE` or `-nVALUE`.
    OptionalValue(&'static str),
}

/// One row of a command's table. `meaning` is whatever the command needs to act on it.
#[derive(Clone, Copy, Debug)]
pub struct Opt<M> {
    /// The name, then any other names.
    pub long: &'static [&'static str],
    pub short: Option<u8>,
    pub takes: Takes,
    /// Empty leaves the option out of `--help`.
    pub help: &'static str,
    pub meaning: M,
}

pub const fn row<M>(
    long: &'static [&'static str],
    short: Option<u8>,
    takes: Takes,
    meaning: M,
    help: &'static str,
) -> Opt<M> {
    Opt { long, short, takes, help, meaning }
}

/// A row of a command that tells its options apart by name.
pub const fn named(
    long: &'static [&'static str],
    short: Option<u8>,
    takes: Takes,
    help: &'static str,
) -> Opt<()> {
    row(long, short, takes, (), help)
}

impl<M> Opt<M> {
    pub fn name(&self) -> &'static str {
        self.long.first().copied().unwrap_or_default()
    }
}

/// Where the options end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operands {
    /// Anywhere among the options.
    Mixed,
    /// The first operand and all after it belong to another program.
    EndOptions,
}

pub struct Parsed<'t, M> {
    /// In the order given.
    pub options: Vec<(&'t Opt<M>, Option<OsString>)>,
    pub operands: Vec<OsString>,
}

impl<M> Parsed<'_, M> {
    pub fn has(&self, name: &str) -> bool {
        self.options.iter().any(|(option, _)| option.name() == name)
    }

    /// Those of every use of the option, in order.
    pub fn values(&self, name: &str) -> impl Iterator<Item = String> {
        let uses = self.options.iter().filter(move |(option, _)| option.name() == name);
        uses.filter_map(|(_, value)| Some(value.as_ref()?.to_string_lossy().into_owned()))
    }

    /// For an option that takes a list, and may be given more than once.
    pub fn joined(&self, name: &str) -> String {
        Vec::from_iter(self.values(name)).join(",")
    }

    pub fn refuse_operands(&self, command: &str) -> Result<(), Failure> {
        self.operands.first().map_or(Ok(()), |word| {
            let word = skerry_model::Text::from(word.clone());
            Err(usage_failure(command, format!("error: Unrecognized option: {word}")))
        })
    }
}

fn find_long<'t, M>(table: &'t [Opt<M>], name: &str, word: &OsStr) -> Result<&'t Opt<M>, Mistake> {
    if let Some(exact) = table.iter().find(|option| option.long.contains(&name)) {
        return Ok(exact);
    }
    let completion =
        |option: &Opt<M>| option.long.iter().copied().find(|long| long.starts_with(name));
    let matches: Vec<_> =
        table.iter().filter_map(|option| Some((option, completion(option)?))).collect();
    match matches[..] {
        [] => Err(Mistake::unknown_name(table, name, word)),
        [(only, _)] => Ok(only),
        _ => {
            let names = String::from_iter(matches.iter().map(|(_, long)| format!(" '--{long}'")));
            Err(format!("option '{}' is ambiguous; possibilities:{names}", word.display()).into())
        }
    }
}

pub fn parse<'t, M>(
    table: &'t [Opt<M>],
    words: &[OsString],
    mode: Operands,
) -> Result<Parsed<'t, M>, Mistake> {
    let mut parsed = Parsed { options: Vec::new(), operands: Vec::new() };
    let owned = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"--" => break,
            [b'-', b'-', rest @ ..] => {
                let mut halves = rest.splitn(2, |&byte| byte == b'=');
                let name = String::from_utf8_lossy(halves.next().unwrap_or_default());
                let option = find_long(table, &name, word)?;
                let problem = |what| format!("option '--{}' {what} an argument", option.name());
                let value = match (option.takes, halves.next().map(owned)) {
                    (Takes::Nothing, Some(_)) => return Err(problem("doesn't allow").into()),
                    (Takes::Value(_), None) => {
                        Some(words.next().ok_or_else(|| problem("requires"))?.clone())
                    }
                    (_, attached) => attached,
                };
                parsed.options.push((option, value));
            }
            [b'-', letters @ ..] if !letters.is_empty() => {
                for (position, letter) in letters.iter().enumerate() {
                    let problem = |what| format!("{what} -- '{}'", letter.escape_ascii());
                    let found = table.iter().find(|option| option.short == Some(*letter));
                    let option =
                        found.ok_or_else(|| Mistake::unknown_letter(table, *letter, letters))?;
                    let attached =
                        Some(&letters[position + 1..]).filter(|rest| !rest.is_empty()).map(owned);
                    let value = match (option.takes, attached) {
                        (Takes::Nothing, _) => None,
                        (Takes::Value(_), None) => Some(
                            words
                                .next()
                                .ok_or_else(|| problem("option requires an argument"))?
                                .clone(),
                        ),
                        (_, attached) => attached,
                    };
                    parsed.options.push((option, value));
                    if option.takes != Takes::Nothing {
                        break;
                    }
                }
            }
            _ => {
                parsed.operands.push(word.clone());
                if mode == Operands::EndOptions {
                    break;
                }
            }
        }
    }
    parsed.operands.extend(words.cloned());
    Ok(parsed)
}

/// What Slurm's commands print when [`parse`] fails.
pub fn usage_failure(command: &str, mistake: impl Into<Mistake>) -> Failure {
    let advice = format!("Try \"{command} --help\" for more information");
    mistake.into().into_failure(Some(Line::Bare(advice)))
}

/// Reads a command line of options and operands in any order. None once it has answered `--help`
/// or `--version`.
pub fn parse_or_answer<'t, M>(
    command: &str,
    usage: &str,
    table: &'t [Opt<M>],
    words: &[OsString],
    out: &mut dyn Write,
) -> Outcome<Option<Parsed<'t, M>>> {
    let given = parse(table, words, Operands::Mixed).map_err(|it| usage_failure(command, it))?;
    if given.has("help") {
        writeln!(out, "{usage}")?;
        write_help(out, table)?;
    } else if given.has("version") {
        writeln!(out, "{}", crate::VERSION_LINE)?;
    } else {
        return Ok(Some(given));
    }
    Ok(None)
}

/// Writes the table's lines of `--help`.
pub fn write_help<'t, M: 't>(
    out: &mut dyn Write,
    table: impl IntoIterator<Item = &'t Opt<M>>,
) -> io::Result<()> {
    const COLUMN: usize = 32;
    for option in table.into_iter().filter(|option| !option.help.is_empty()) {
        let short =
            option.short.map_or("    ".into(), |letter| format!("-{}, ", char::from(letter)));
        let value = match option.takes {
            Takes::Nothing => String::new(),
            Takes::Value(name) => format!("={name}"),
            Takes::OptionalValue(name) => format!("[={name}]"),
        };
        let usage = format!("  {short}--{}{value}", option.name());
        if usage.len() < COLUMN {
            writeln!(out, "{usage:COLUMN$}{}", option.help)?;
        } else {
            writeln!(out, "{usage}\n{:COLUMN$}{}", "", option.help)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn row(long: &'static [&'static str], short: u8, takes: Takes) -> Opt<()> {
        Opt { long, short: Some(short), takes, help: "", meaning: () }
    }

    const TABLE: &[Opt<()>] = &[
        row(&["hold"], b'H', Takes::Nothing),
        row(&["time"], b't', Takes::Value("TIME")),
        row(&["time-min"], b'm', Takes::Value("TIME")),
        row(&["exclusive"], b'x', Takes::OptionalValue("WHO")),
    ];

    fn read(line: &str, mode: Operands) -> Result<String, String> {
        let words: Vec<OsString> = line.split(' ').map(Into::into).collect();
        let Parsed { options, operands } = parse(TABLE, &words, mode).map_err(|it| it.message)?;
        let options = options
            .iter()
            .map(|(option, value)| (option.name(), value.clone().unwrap_or_default()));
        Ok(format!("{:?} {operands:?}", Vec::from_iter(options)).replace('"', ""))
    }

    #[test]
    fn letters_cluster_and_names_abbreviate() {
        let read = |line| read(line, Operands::Mixed).unwrap();
        assert_eq!(
            read("-Ht5 a --time 6 --time-=7"),
            "[(hold, ), (time, 5), (time, 6), (time-min, 7)] [a]"
        );
        assert_eq!(
            read("--excl user -xuser -- -H"),
            "[(exclusive, ), (exclusive, user)] [user, -H]"
        );
    }

    #[test]
    fn a_script_takes_the_words_after_it() {
        assert_eq!(
            read("-H job.sh -t 5", Operands::EndOptions).unwrap(),
            "[(hold, )] [job.sh, -t, 5]"
        );
    }

    #[test]
    fn mistakes_get_getopts_messages() {
        let refusal = |line| read(line, Operands::Mixed).unwrap_err();
        assert_eq!(refusal("--no=1"), "unrecognized option '--no=1'");
        assert_eq!(
            refusal("--ti"),
            "option '--ti' is ambiguous; possibilities: '--time' '--time-min'"
        );
        assert_eq!(refusal("--hold=1"), "option '--hold' doesn't allow an argument");
        assert_eq!(refusal("-Ht"), "option requires an argument -- 't'");
        assert_eq!(refusal("-z"), "invalid option -- 'z'");
    }
}
