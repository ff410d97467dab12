//! A token's text: what `skerry token create` prints and `skerry agent --token-file` reads.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

/// Names the form, and lets a scanner for leaked secrets find it.
const PREFIX: &str = "skerry1";
const ID_BYTES: usize = 6;

/// The SHA-256 of a certificate, a public key or a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub [u8; 32]);

impl Fingerprint {
    pub fn of(bytes: &[u8]) -> Self {
        let mut sum = [0; 32];
        sum.copy_from_slice(digest(&SHA256, bytes).as_ref());
        Self(sum)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    /// The id of the token whose secret has this hash.
    pub fn token_id(&self) -> String {
        self.0.iter().take(ID_BYTES).map(|byte| format!("{byte:02x}")).collect()
    }
}

#[derive(Clone)]
pub struct Secret([u8; 32]);

impl Secret {
    pub fn random() -> std::io::Result<Self> {
        let mut bytes = [0; 32];
        let filled = SystemRandom::new().fill(&mut bytes);
        filled.map_err(|_| std::io::Error::other("the system gives no random bytes"))?;
        Ok(Self(bytes))
    }

    pub fn hash(&self) -> Fingerprint {
        Fingerprint::of(&self.0)
    }

    pub fn reveal(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret(hidden)")
    }
}

/// It has no `Display`, so that it cannot be printed by mistake.
#[derive(Clone, Debug)]
pub struct Token {
    pub secret: Secret,
    /// Of the authority's certificate, in DER.
    pub authority: Fingerprint,
}

impl Token {
    /// Safe to show.
    pub fn id(&self) -> String {
        self.secret.hash().token_id()
    }

    /// As `skerry1.ID.SECRET.AUTHORITY`.
    pub fn reveal(&self) -> String {
        let (secret, authority) = (BASE64.encode(self.secret.0), BASE64.encode(self.authority.0));
        format!("{PREFIX}.{}.{secret}.{authority}", self.id())
    }
}

/// It never quotes the text, which may be a secret all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotAToken {
    #[error("it is empty")]
    Empty,
    #[error("it is UTF-16 or binary; save it as plain text")]
    Binary,
    #[error("it does not begin with \"{PREFIX}.\", as the output of `skerry token create` does")]
    Foreign,
    #[error("it is cut short or mistyped, or holds more than one token")]
    Damaged,
}

impl FromStr for Token {
    type Err = NotAToken;

    /// Passes over what stands around a token, such as quotes, a comment, or what `ssh -t` mixes in.
    fn from_str(text: &str) -> Result<Self, NotAToken> {
        if text.contains('\0') {
            return Err(NotAToken::Binary);
        }
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
        let mut tokens = words.filter(|word| word.starts_with(&format!("{PREFIX}.")));
        match (tokens.next(), tokens.next()) {
            (Some(only), None) => {
                Self::alone(only).or(Self::alone(text).or(Err(NotAToken::Damaged)))
            }
            (Some(_), Some(_)) => Err(NotAToken::Damaged),
            (None, _) => Self::alone(text),
        }
    }
}

impl Token {
    /// Passes over white space, even where a terminal has folded the line.
    fn alone(text: &str) -> Result<Self, NotAToken> {
        let text = text.replace(|c: char| c.is_whitespace() || c == '\u{feff}', "");
        let decode = |part| BASE64.decode(part).ok()?.try_into().ok();
        match Vec::from_iter(text.split('.'))[..] {
            [""] => Err(NotAToken::Empty),
            [PREFIX, id, secret, authority] => {
                let parts = decode(secret).map(Secret).zip(decode(authority).map(Fingerprint));
                let token = parts.map(|(secret, authority)| Self { secret, authority });
                token.filter(|token| token.id() == id).ok_or(NotAToken::Damaged)
            }
            [PREFIX, ..] => Err(NotAToken::Damaged),
            _ => Err(NotAToken::Foreign),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> Token {
        Token { secret: Secret([7; 32]), authority: Fingerprint([9; 32]) }
    }

    #[test]
    fn a_token_survives_editors_and_terminals() {
        let text = token().reveal();
        let (head, tail) = text.split_at(80);
        for saved in [
            format!("{text}\n"),
            format!("\u{feff} {text}\r\n"),
            format!("{head}\n{tail}"),
            format!("# rack 4\nTOKEN=\"{text}\"\n"),
            format!("[sudo] password: \r\n{text}\r\nToken 5e0c expires never. Keep it\r\n"),
        ] {
            assert_eq!(saved.parse::<Token>().unwrap().reveal(), text);
        }
    }

    #[test]
    fn other_text_is_refused_with_its_cause() {
        let text = token().reveal();
        for (saved, expected) in [
            (" \n", NotAToken::Empty),
            ("s\0k\0", NotAToken::Binary),
            (&token().id(), NotAToken::Foreign),
            (&text[..text.len() - 1], NotAToken::Damaged),
            (&text.replacen("BwcH", "BwcI", 1), NotAToken::Damaged),
            (&format!("{text}\n{text}"), NotAToken::Damaged),
            (&format!("# rack 4\n{}", &text[..80]), NotAToken::Damaged),
        ] {
            assert_eq!(saved.parse::<Token>().unwrap_err(), expected);
        }
    }

    #[test]
    fn debugging_shows_no_secret() {
        assert!(!format!("{:?}", token()).contains('7'));
    }
}
