//! Fetching a backup.

use std::io::Write;

use anyhow::{Context, Result, anyhow};
use skerry_proto::v1;

use super::Client;
use super::link::Retry;

impl Client {
    /// It waits for as long as an earlier backup takes.
    pub fn backup(&mut self, mut out: impl Write) -> Result<()> {
        self.block_on(async {
            let open = self.link.call(Retry::ForAWhile, async |mut stub| {
                Ok(stub.backup(v1::BackupRequest::default()).await?.into_inner())
            });
            let mut pieces = open.await?;
            while let Some(piece) =
                pieces.message().await.map_err(|it| anyhow!("{}", it.message()))?
            {
                out.write_all(&piece.bytes).context("cannot write")?;
            }
            Ok(())
        })
    }
}
