//! Lets clients built on gRPC's C core (Python, C++, Ruby) call a Unix socket.
//!
//! They send the socket's path, percent-encoded, as `:authority`. The `h2` crate takes that for a
//! malformed URI and resets the stream before any layer sees it. Nothing here reads the header, so
//! its odd bytes are overwritten on their way in. Its length stays, and with it both ends' HPACK tables.

const PREFACE_BYTES: usize = 24;
const FRAME_HEAD_BYTES: usize = 9;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_HEADERS: u8 = 0x4;
const PADDED_OR_PRIORITY: u8 = 0x8 | 0x20;
const NAME: &[u8] = b":authority";
/// The header's place in HPACK's static table.
const NAME_INDEX: u8 = 1;
/// No header that the server accepts has a longer length than these bits hold.
const MAX_LENGTH_BITS: u32 = 21;

/// Follows what one client sends, in pieces of any size (RFC 9113, section 4.1).
pub struct AuthorityMender {
    frame: Frame,
    field: Field,
    has_mended: bool,
}

enum Frame {
    Head {
        bytes: [u8; FRAME_HEAD_BYTES],
        filled: usize,
    },
    Payload {
        left: usize,
        has_headers: bool,
        ends_headers: bool,
    },
    /// The client needs no help, or is past it.
    Unwatched,
}

/// What the next byte of a header block belongs to (RFC 7541, sections 5 and 6).
#[derive(Clone, Copy)]
enum Field {
    Start,
    RestOfIndex { has_value: bool },
    Length(Role),
    RestOfLength { role: Role, length: usize, shift: u32 },
    Text { role: Role, left: usize },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A name that has not differed from [`NAME`] so far.
    AuthorityName,
    OtherName,
    Authority,
    OtherValue,
}

impl Role {
    fn ruled_out(self) -> Self {
        match self {
            Self::AuthorityName | Self::OtherName => Self::OtherName,
            Self::Authority | Self::OtherValue => Self::OtherValue,
        }
    }
}

impl Field {
    fn opened_by(byte: u8) -> Self {
        let (index_bits, has_value) = match byte {
            0x80.. => (0x7f, false),
            0x40.. => (0x3f, true),
            0x20.. => (0x1f, false),
            _ => (0x0f, true),
        };
        match byte & index_bits {
            index if index == index_bits => Self::RestOfIndex { has_value },
            _ if !has_value => Self::Start,
            0 => Self::Length(Role::AuthorityName),
            NAME_INDEX => Self::Length(Role::Authority),
            _ => Self::Length(Role::OtherValue),
        }
    }

    fn text(role: Role, left: usize) -> Self {
        match (role, left) {
            (_, 1..) => Self::Text { role, left },
            (Role::AuthorityName, 0) => Self::Length(Role::Authority),
            (Role::OtherName, 0) => Self::Length(Role::OtherValue),
            (Role::Authority | Role::OtherValue, 0) => Self::Start,
        }
    }

    /// None if the block makes no sense, which the server will tell the client.
    fn after(self, byte: u8) -> Option<Self> {
        let (is_flagged, low_bits) = (byte >= 0x80, usize::from(byte & 0x7f));
        Some(match self {
            Self::Start => Self::opened_by(byte),
            Self::RestOfIndex { .. } if is_flagged => self,
            Self::RestOfIndex { has_value: true } => Self::Length(Role::OtherValue),
            Self::RestOfIndex { has_value: false } => Self::Start,
            Self::Length(role) => {
                // The flag marks Huffman's code, which the C core does not use for this header.
                let is_other = is_flagged || role == Role::AuthorityName && low_bits != NAME.len();
                let role = if is_other { role.ruled_out() } else { role };
                match low_bits {
                    0x7f => Self::RestOfLength { role, length: low_bits, shift: 0 },
                    length => Self::text(role, length),
                }
            }
            Self::RestOfLength { shift: MAX_LENGTH_BITS.., .. } => return None,
            Self::RestOfLength { role, length, shift } => match length + (low_bits << shift) {
                length if is_flagged => Self::RestOfLength { role, length, shift: shift + 7 },
                length => Self::text(role, length),
            },
            Self::Text { role: Role::AuthorityName, left }
                if NAME.iter().rev().nth(left - 1) != Some(&byte) =>
            {
                Self::text(Role::OtherName, left - 1)
            }
            Self::Text { role, left } => Self::text(role, left - 1),
        })
    }
}

impl Frame {
    const NEXT: Self = Self::Head { bytes: [0; FRAME_HEAD_BYTES], filled: 0 };

    fn with_head([high, middle, low, kind, flags, ..]: [u8; FRAME_HEAD_BYTES]) -> Self {
        // The C core sends neither.
        if kind == HEADERS && flags & PADDED_OR_PRIORITY != 0 {
            return Self::Unwatched;
        }
        let left = u32::from_be_bytes([0, high, middle, low]) as usize;
        let has_headers = matches!(kind, HEADERS | CONTINUATION);
        Self::Payload { left, has_headers, ends_headers: has_headers && flags & END_HEADERS != 0 }
    }
}

impl Default for AuthorityMender {
    fn default() -> Self {
        let preface =
            Frame::Payload { left: PREFACE_BYTES, has_headers: false, ends_headers: false };
        Self { frame: preface, field: Field::Start, has_mended: false }
    }
}

impl AuthorityMender {
    /// Takes the next bytes that the client has sent.
    pub fn mend(&mut self, mut arrived: &mut [u8]) {
        loop {
            self.frame = match self.frame {
                Frame::Unwatched => return,
                // A connection keeps its authority, so the first call tells.
                Frame::Payload { left: 0, ends_headers: true, .. } if !self.has_mended => {
                    Frame::Unwatched
                }
                Frame::Payload { left: 0, .. } => Frame::NEXT,
                Frame::Head { bytes, filled: FRAME_HEAD_BYTES } => Frame::with_head(bytes),
                _ if arrived.is_empty() => return,
                Frame::Head { mut bytes, filled } => {
                    let piece = take(&mut arrived, FRAME_HEAD_BYTES - filled);
                    bytes[filled..][..piece.len()].copy_from_slice(piece);
                    Frame::Head { bytes, filled: filled + piece.len() }
                }
                Frame::Payload { left, has_headers, ends_headers } => {
                    let piece = take(&mut arrived, left);
                    match has_headers && self.mend_headers(piece).is_none() {
                        true => Frame::Unwatched,
                        false => {
                            Frame::Payload { left: left - piece.len(), has_headers, ends_headers }
                        }
                    }
                }
            };
        }
    }

    fn mend_headers(&mut self, piece: &mut [u8]) -> Option<()> {
        for byte in piece {
            let is_plain = byte.is_ascii_alphanumeric() || matches!(*byte, b'.' | b'-');
            if matches!(self.field, Field::Text { role: Role::Authority, .. }) && !is_plain {
                (*byte, self.has_mended) = (b'-', true);
            }
            self.field = self.field.after(*byte)?;
        }
        Some(())
    }
}

fn take<'a>(bytes: &mut &'a mut [u8], most: usize) -> &'a mut [u8] {
    let count = most.min(bytes.len());
    bytes.split_off_mut(..count).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATA: u8 = 0x0;
    const SETTINGS: u8 = 0x4;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
    }

    fn text(text: &str) -> Vec<u8> {
        let length = match text.len() {
            short @ ..127 => vec![short as u8],
            long => vec![127, (long - 127) as u8 | 0x80, ((long - 127) >> 7) as u8],
        };
        [&length, text.as_bytes()].concat()
    }

    fn literal(name: &str, value: &str) -> Vec<u8> {
        [vec![0x40], text(name), text(value)].concat()
    }

    /// Two calls, among every kind of field and other things that look like the header.
    fn conversation(authority: &str) -> Vec<u8> {
        let decoy = literal(":authority", "a%2Fb");
        let first = [
            vec![0x3f, 0xe1, 0x1f, 0x83, 0xff, 0x80, 0x01],
            literal(":authoritz", "a%2Fb"),
            literal("", ""),
            [vec![0x0f, 0x2b], text(&"%".repeat(300))].concat(),
            vec![0x41, 0x82, b'%', b'%'],
            literal(":authority", authority),
            literal("te", "%"),
        ]
        .concat();
        let (begun, continued) = first.split_at(first.len() - 10);
        [
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
            frame(SETTINGS, 0, &[]),
            frame(HEADERS, 0, begun),
            frame(CONTINUATION, END_HEADERS, continued),
            frame(DATA, 0, &frame(HEADERS, END_HEADERS, &decoy)),
            frame(HEADERS, END_HEADERS, &[vec![0x01], text(authority)].concat()),
        ]
        .concat()
    }

    fn mended(mut bytes: Vec<u8>, piece: usize) -> (Vec<u8>, AuthorityMender) {
        let mut mender = AuthorityMender::default();
        bytes.chunks_mut(piece).for_each(|piece| mender.mend(piece));
        (bytes, mender)
    }

    #[test]
    fn only_the_authority_changes_however_the_bytes_arrive() {
        for folders in [1, 40] {
            let path = "run%2F".repeat(folders) + "controller.sock";
            for piece in [1, 2, 7, 9, 64, usize::MAX] {
                let (bytes, _) = mended(conversation(&path), piece);
                assert_eq!(bytes, conversation(&path.replace('%', "-")), "in pieces of {piece}");
            }
        }
    }

    #[test]
    fn a_client_that_needs_no_help_is_left_alone_after_its_first_call() {
        let (bytes, mender) = mended(conversation("localhost"), 5);
        assert_eq!(bytes, conversation("localhost"));
        assert!(matches!(mender.frame, Frame::Unwatched));
    }

    #[test]
    fn damage_anywhere_changes_no_byte_but_to_a_dash() {
        let sound = conversation("run%2Fa.sock");
        for (at, byte) in (0..sound.len()).flat_map(|at| [0, 1, 0x7f, 0xff].map(|it| (at, it))) {
            let mut damaged = sound.clone();
            damaged[at..].iter_mut().take(6).for_each(|it| *it = byte);
            let (bytes, _) = mended(damaged.clone(), 64);
            assert!(bytes.iter().zip(&damaged).all(|(now, was)| now == was || *now == b'-'));
        }
    }
}
