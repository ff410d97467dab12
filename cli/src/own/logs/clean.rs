//! Making a job's output safe for a terminal.

use std::fmt::Write;

use skerry_model::Text;

/// How far into an escape sequence the text is.
#[derive(Clone, Copy, Default)]
enum Within {
    #[default]
    Text,
    Escape,
    /// Colours, moves of the cursor and the like, up to a final letter.
    Control,
    /// A title, a link or the like, up to a bell or another escape.
    Command,
}

/// Drops escape sequences, keeps tabs and both line ends, and spells out other control characters.
#[derive(Default)]
pub struct Cleaner {
    within: Within,
    /// The start of a character that the last piece cut in two.
    partial: Vec<u8>,
}

impl Cleaner {
    pub fn clean(&mut self, piece: &[u8]) -> String {
        let bytes = [&std::mem::take(&mut self.partial), piece].concat();
        let (mut clean, mut chunks) = (String::new(), bytes.utf8_chunks().peekable());
        while let Some(chunk) = chunks.next() {
            chunk.valid().chars().for_each(|character| self.add(character, &mut clean));
            let may_go_on =
                str::from_utf8(chunk.invalid()).is_err_and(|it| it.error_len().is_none());
            if may_go_on && chunks.peek().is_none() {
                self.partial = chunk.invalid().into();
            } else {
                write!(clean, "{}", chunk.invalid().escape_ascii()).ok();
            }
        }
        clean
    }

    fn add(&mut self, character: char, clean: &mut String) {
        self.within = match (self.within, character) {
            (_, '\x1b') => Within::Escape,
            // So a sequence that never ends swallows one line at most.
            (_, '\n') | (Within::Text, '\t' | '\r') => {
                clean.push(character);
                Within::Text
            }
            (Within::Text, _) => {
                match Text::is_unsafe(character) {
                    true => clean.push_str(&Text::from(character.to_string()).to_string()),
                    false => clean.push(character),
                }
                Within::Text
            }
            (Within::Escape, '[') | (Within::Control, ' '..='?') => Within::Control,
            (Within::Escape, ' '..='/') => Within::Escape,
            (Within::Escape, ']' | 'P' | 'X' | '^' | '_') => Within::Command,
            (Within::Escape | Within::Control, _) | (Within::Command, '\x07') => Within::Text,
            (Within::Command, _) => Within::Command,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_is_left_wherever_the_pieces_are_cut() {
        let written = "\x1b[1;31mrød\x1b(B\x1b[0m\t実\r\x1b]0;title\x07a\x1b]8;;x\x1b\\b\x07\u{9b}\x1b]open\nc";
        let written = [written.as_bytes(), b"\xff."].concat();
        for cut in 0..written.len() {
            let (mut cleaner, (first, second)) = (Cleaner::default(), written.split_at(cut));
            let clean = cleaner.clean(first) + &cleaner.clean(second);
            assert_eq!(clean, "rød\t実\rab\\x07\\u{9b}\nc\\xff.", "cut at {cut}");
        }
    }
}
