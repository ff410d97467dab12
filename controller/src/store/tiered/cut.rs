//! Copying the store as it was at one moment, while commits go on.
//!
//! redb keeps old versions for its readers. sled does not, so while the live records are copied, a
//! commit first sets aside what it replaces among those that are still to come.

use std::ops::ControlFlow;

use super::{History, TieredStore, closed};
use crate::lock;
use crate::store::local::guarded;
use crate::store::{Sink, Store, StoreError, StoreResult, Writes};

/// A commit waits for the reading of at most one page.
const PAGE_BYTES: usize = 128 << 10;
const MAX_SET_ASIDE_BYTES: usize = 256 << 20;
/// Callers' keys begin with an ASCII character.
const END: [u8; 1] = [0x80];

#[derive(Default)]
pub struct Cut {
    /// The first key that is still to be copied.
    next: Vec<u8>,
    set_aside: Writes,
    set_aside_bytes: usize,
}

impl TieredStore {
    /// A cut that cannot be kept is dropped, which fails its copy and not the commit.
    pub(super) fn set_aside(&self, cut: &mut Option<Cut>, writes: &Writes) {
        let keep = |cut: &mut Cut| -> StoreResult<bool> {
            for key in writes.keys().filter(|key| **key >= cut.next && !(self.is_history)(key)) {
                if !cut.set_aside.contains_key(key) {
                    let old = self.live.get(key)?;
                    cut.set_aside_bytes += key.len() + old.as_ref().map_or(0, Vec::len);
                    cut.set_aside.insert(key.clone(), old);
                }
            }
            Ok(cut.set_aside_bytes <= MAX_SET_ASIDE_BYTES)
        };
        cut.take_if(|cut| keep(cut) != Ok(true));
    }

    pub(super) fn copy_cut(&self, sink: &mut Sink) -> StoreResult<()> {
        let _alone = lock(&self.copying);
        let (recent, archived) = {
            let (mut cut, history) = (lock(&self.cut), self.view());
            let History { recent, archive } = history.as_ref().ok_or_else(closed)?;
            let archived = guarded(|| archive.as_ref().map(|it| it.reader()).transpose())?;
            *cut = Some(Cut::default());
            (recent.clone(), archived)
        };
        let copied = self.copy_live(sink);
        *lock(&self.cut) = None;
        copied?;
        let mut unless_replaced = |key: &[u8], value: &[u8]| {
            if recent.contains_key(key) { Ok(()) } else { sink(key, value) }
        };
        guarded(|| archived.map_or(Ok(()), |reader| reader.read_through(&mut unless_replaced)))?;
        pour(&recent, sink)
    }

    fn copy_live(&self, sink: &mut Sink) -> StoreResult<()> {
        while let Some(page) = self.next_page()? {
            pour(&page, sink)?;
        }
        Ok(())
    }

    fn next_page(&self) -> StoreResult<Option<Writes>> {
        let outrun =
            || StoreError::Failed("it was reopened, or changed faster than it was copied".into());
        let mut cut = lock(&self.cut);
        let cut = cut.as_mut().ok_or_else(outrun)?;
        if cut.next == END {
            return Ok(None);
        }
        let (mut page, mut bytes, mut next) = (Writes::new(), 0, END.to_vec());
        self.live.scan(cut.next.clone()..END.into(), &mut |key, value| {
            if bytes >= PAGE_BYTES {
                next = key.into();
                return Ok(ControlFlow::Break(()));
            }
            bytes += key.len() + value.len();
            page.insert(key.into(), Some(value.into()));
            Ok(ControlFlow::Continue(()))
        })?;
        let later = cut.set_aside.split_off(&next);
        page.extend(std::mem::replace(&mut cut.set_aside, later));
        cut.next = next;
        Ok(Some(page))
    }
}

fn pour(records: &Writes, sink: &mut Sink) -> StoreResult<()> {
    records.iter().try_for_each(|(key, value)| value.as_ref().map_or(Ok(()), |it| sink(key, it)))
}
