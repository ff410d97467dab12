//! YAML as Slurm writes it, with a tag on every node. The tags keep a job named `no` or `1e3` a
//! string, and the usual emitters neither write them nor take a list one item at a time.

use std::io::{self, Write};

use serde_json::Value;

pub struct Document<'a> {
    out: &'a mut dyn Write,
}

/// Writes the entries that `content` gives, and then the rest.
pub fn write(
    out: &mut dyn Write,
    content: impl FnOnce(&mut Document<'_>) -> io::Result<()>,
    rest: &[(&str, Value)],
) -> io::Result<()> {
    writeln!(out, "%YAML 1.1\n--- !!map")?;
    let mut document = Document { out };
    content(&mut document)?;
    rest.iter().try_for_each(|(key, value)| document.entry(key, value))?;
    writeln!(document.out, "...\n")
}

/// Whether the text reads back the same without quotes.
fn is_plain(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || "/_(".contains(first))
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
}

impl Document<'_> {
    pub fn entry(&mut self, key: &str, value: &Value) -> io::Result<()> {
        self.pair(key, value, 0)
    }

    /// An entry whose items are built as they are written.
    pub fn list(&mut self, key: &str, items: impl Iterator<Item = Value>) -> io::Result<()> {
        self.key(key, 0)?;
        self.sequence(items, 0)
    }

    fn key(&mut self, key: &str, indent: usize) -> io::Result<()> {
        write!(self.out, "{:indent$}", "")?;
        self.string(key)?;
        write!(self.out, ": ")
    }

    fn pair(&mut self, key: &str, value: &Value, indent: usize) -> io::Result<()> {
        self.key(key, indent)?;
        match value {
            // A list stands at its key's own margin.
            Value::Array(items) => self.sequence(items.iter(), indent),
            _ => self.node(value, indent + 2),
        }
    }

    fn sequence(
        &mut self,
        items: impl Iterator<Item = impl std::borrow::Borrow<Value>>,
        indent: usize,
    ) -> io::Result<()> {
        let mut items = items.peekable();
        writeln!(self.out, "!!seq{}", if items.peek().is_none() { " []" } else { "" })?;
        items.try_for_each(|item| {
            write!(self.out, "{:indent$}- ", "")?;
            self.node(item.borrow(), indent + 2)
        })
    }

    /// Ends the line that has been begun. `indent` is that of the lines below it.
    fn node(&mut self, value: &Value, indent: usize) -> io::Result<()> {
        match value {
            Value::Null => writeln!(self.out, "!!null null"),
            Value::Bool(truth) => writeln!(self.out, "!!bool {truth}"),
            Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
                Some(fraction) => writeln!(self.out, "!!float {fraction:.6}"),
                None => writeln!(self.out, "!!int {number}"),
            },
            Value::String(text) => self.string(text).and_then(|()| writeln!(self.out)),
            Value::Array(items) => self.sequence(items.iter(), indent),
            Value::Object(fields) => {
                writeln!(self.out, "!!map{}", if fields.is_empty() { " {}" } else { "" })?;
                fields.iter().try_for_each(|(key, value)| self.pair(key, value, indent))
            }
        }
    }

    /// Beyond ASCII everything is escaped, as in Slurm, so nothing can drive a terminal.
    fn string(&mut self, text: &str) -> io::Result<()> {
        if text.is_empty() {
            return write!(self.out, "!!str");
        } else if is_plain(text) {
            return write!(self.out, "!!str {text}");
        }
        write!(self.out, "!!str \"")?;
        for character in text.chars() {
            match (character, u32::from(character)) {
                ('"' | '\\', _) => write!(self.out, "\\{character}")?,
                (' '..='~', _) => write!(self.out, "{character}")?,
                (_, code @ ..=0xff) => write!(self.out, "\\x{code:02X}")?,
                (_, code @ ..=0xffff) => write!(self.out, "\\u{code:04X}")?,
                (_, code) => write!(self.out, "\\U{code:08X}")?,
            }
        }
        write!(self.out, "\"")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;
    use yaml_rust2::YamlLoader;

    use super::*;

    fn written(value: &Value) -> String {
        let mut out = Vec::new();
        write(&mut out, |document| document.entry("it", value), &[]).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn every_node_has_its_tag() {
        let value = json!([{ "a": "", "b": [[1], []], "c": { "d": 0.5, "e": {} } }, null, true]);
        assert_eq!(
            written(&value),
            "%YAML 1.1\n--- !!map
!!str it: !!seq
- !!map
  !!str a: !!str
  !!str b: !!seq
  - !!seq
    - !!int 1
  - !!seq []
  !!str c: !!map
    !!str d: !!float 0.500000
    !!str e: !!map {}
- !!null null
- !!bool true
...\n\n"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_reads_back_the_same(text in r#"no|1e3|[a-b:# '"\\\n\t\[\]{}&*!|>%@,-]{1,6}|(?s:.{1,8})"#) {
            let printed = written(&json!({ "name": text, "after": 1 }));
            prop_assert!(printed.bytes().all(|byte| matches!(byte, b'\n' | b' '..=b'~')));
            let read = YamlLoader::load_from_str(&printed).unwrap();
            prop_assert_eq!(read[0]["it"]["name"].as_str(), Some(&*text));
            prop_assert_eq!(read[0]["it"]["after"].as_i64(), Some(1));
        }
    }
}
