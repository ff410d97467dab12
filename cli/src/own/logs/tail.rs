//! Reading a file that grows, and that may be emptied or replaced meanwhile.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

const PIECE_BYTES: usize = 64 << 10;
/// So much of what was read last must still be there, or else the file has been written anew.
const MARK_BYTES: usize = 256;

/// Refuses devices and pipes, of which a reader would block, or take what is meant for another.
pub fn open(path: &Path) -> io::Result<File> {
    let plain = |metadata: std::fs::Metadata| match metadata.is_file() {
        true => Ok(()),
        false => Err(io::Error::other("it is not a regular file")),
    };
    plain(path.metadata()?)?;
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    plain(file.metadata()?).map(|()| file)
}

/// Where the file's last lines begin.
fn start_of_last(file: &File, lines: u64) -> io::Result<u64> {
    let (length, mut piece, mut found) = (file.metadata()?.len(), vec![0; PIECE_BYTES], 0);
    if lines == 0 {
        return Ok(length);
    }
    // The last byte begins no line, whatever it is.
    let mut end = length.saturating_sub(1);
    while end > 0 {
        let start = end.saturating_sub(PIECE_BYTES as u64);
        let piece = &mut piece[..(end - start) as usize];
        file.read_exact_at(piece, start)?;
        for (at, _) in piece.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
            found += 1;
            if found == lines {
                return Ok(start + at as u64 + 1);
            }
        }
        end = start;
    }
    Ok(0)
}

/// A place in a file. It holds no descriptor: NFS shows other hosts' writes to those who open anew.
#[derive(Default)]
pub struct Tail {
    offset: u64,
    mark: Vec<u8>,
}

impl Tail {
    pub fn at_last(file: &File, lines: u64) -> io::Result<Self> {
        let offset = start_of_last(file, lines)?;
        let mut mark = vec![0; offset.min(MARK_BYTES as u64) as usize];
        let start = offset - mark.len() as u64;
        file.read_exact_at(&mut mark, start)?;
        Ok(Self { offset, mark })
    }

    /// Goes back to the start, and says so, if what was read is no longer there.
    pub fn rewind_if_rewritten(&mut self, file: &File) -> io::Result<bool> {
        let mut found = vec![0; self.mark.len()];
        let is_intact = match file.read_exact_at(&mut found, self.offset - self.mark.len() as u64) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => false,
            read => read.map(|()| found == self.mark)?,
        };
        if !is_intact {
            *self = Self::default();
        }
        Ok(!is_intact)
    }

    /// The next piece of the file's first `length` bytes. Empty at their end.
    pub fn read(&mut self, file: &File, length: u64) -> io::Result<Vec<u8>> {
        let mut piece =
            vec![0; length.saturating_sub(self.offset).min(PIECE_BYTES as u64) as usize];
        let count = file.read_at(&mut piece, self.offset)?;
        piece.truncate(count);
        self.offset += count as u64;
        self.mark.extend(&piece[count.saturating_sub(MARK_BYTES)..]);
        self.mark.drain(..self.mark.len().saturating_sub(MARK_BYTES));
        Ok(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_lines_are_found_with_or_without_a_final_line_end() {
        let (file, long) = (tempfile::NamedTempFile::new().unwrap(), "x".repeat(PIECE_BYTES * 2));
        let long = format!("a\n{long}\nb\n");
        for (text, lines, start) in [
            ("a\nb\nc\n", 2, 2),
            ("a\nb\nc", 1, 4),
            ("a\n", 5, 0),
            ("", 1, 0),
            ("a\n", 0, 2),
            (&long, 2, 2),
        ] {
            std::fs::write(&file, text).unwrap();
            assert_eq!(start_of_last(file.as_file(), lines).unwrap(), start);
        }
    }

    #[test]
    fn a_file_that_is_written_anew_is_read_anew_even_if_it_is_longer() {
        let (file, mut tail) = (tempfile::NamedTempFile::new().unwrap(), Tail::default());
        for (text, is_new, read) in [
            ("one", false, "one"),
            ("one two", false, " two"),
            ("three four", true, "three four"),
            ("5", true, "5"),
        ] {
            std::fs::write(&file, text).unwrap();
            assert_eq!(tail.rewind_if_rewritten(file.as_file()).unwrap(), is_new);
            assert_eq!(tail.read(file.as_file(), u64::MAX).unwrap(), read.as_bytes());
        }
    }
}
