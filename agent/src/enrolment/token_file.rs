//! Reading the file that `--token-file` names.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use skerry_proto::Token;

/// Far more than a token takes.
const MAX_BYTES: u64 = 4096;

pub fn read(path: &Path) -> Result<Token> {
    // The other messages would repeat it.
    ensure!(
        path.to_string_lossy().parse::<Token>().is_err(),
        "--token-file takes the name of a file, since every user can see a command's arguments; \
         revoke this token and make another with `skerry token create --out FILE`"
    );
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the token file {}", path.display()))?;
    let token = String::from_utf8_lossy(&bytes).parse();
    token.with_context(|| format!("{} holds no token", path.display()))
}

pub fn warn_if_exposed(path: &Path) {
    if path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o004 != 0) {
        tracing::warn!("every user can read the token in {}: give it mode 0600", path.display());
    }
}
