//! The journal's file, and the order of writes and syncs that lets it come through a power cut.

use std::io;
use std::path::Path;

use super::disk::Disk;
use super::frames::sync_mark;

pub(super) const JOURNAL: &str = "journal";
const DRAFT: &str = "journal.new";

/// Takes the next bytes of a new journal.
pub(super) type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

#[derive(Debug)]
pub(super) struct JournalFile {
    disk: Box<dyn Disk>,
    length: u64,
    /// Whether all of it has been synced, and no mark says so yet.
    is_mark_due: bool,
}

impl JournalFile {
    /// For a disk that has no journal until [`replace`](Self::replace) is called.
    pub(super) fn absent(disk: Box<dyn Disk>) -> Self {
        Self { disk, length: 0, is_mark_due: false }
    }

    /// Goes on from the first `length` bytes of a journal, and moves its `tail` to another file.
    pub(super) fn resume(disk: Box<dyn Disk>, length: u64, tail: &[u8]) -> io::Result<Self> {
        let mut file = Self { disk, length, is_mark_due: false };
        let copy = (!tail.is_empty()).then(|| file.keep_copy(tail)).transpose()?;
        // Besides the copy's name, this covers a rename that the last process did not live to sync.
        file.disk.sync_names()?;
        if let Some(copy) = copy {
            file.disk.truncate(JOURNAL, length)?;
            tracing::warn!(
                "the last {} bytes of the journal were unfinished or damaged, and what they held \
                 is lost; they have been moved to {}",
                tail.len(),
                file.path().join(copy).display()
            );
        }
        file.sync()?;
        Ok(file)
    }

    pub(super) fn path(&self) -> &Path {
        self.disk.path()
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    /// A retry writes the same bytes to the same place, so a failure leaves only a torn tail.
    pub(super) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.mark_if_due()?;
        self.write(bytes)
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.disk.sync(JOURNAL)?;
        self.is_mark_due = true;
        Ok(())
    }

    pub(super) fn mark_if_due(&mut self) -> io::Result<()> {
        if self.is_mark_due {
            self.write(&sync_mark(self.length))?;
            self.is_mark_due = false;
        }
        Ok(())
    }

    /// Fails unless this many more bytes can be written now. Only writing them can tell.
    pub(super) fn check_room(&mut self, bytes: usize) -> io::Result<()> {
        let written = self.disk.write_at(JOURNAL, self.length, &vec![0; bytes]);
        written.and(self.disk.truncate(JOURNAL, self.length))
    }

    /// Writes a new journal beside the old one, which a failure leaves as it was, and swaps them.
    /// A power cut may swap them back until [`sync_name`](Self::sync_name) is called.
    pub(super) fn replace(
        &mut self,
        content: impl FnOnce(Sink<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.length = self.swap_in(content).inspect_err(|_| _ = self.disk.remove(DRAFT))?;
        self.is_mark_due = false;
        Ok(())
    }

    pub(super) fn sync_name(&mut self) -> io::Result<()> {
        self.disk.sync_names()
    }

    fn swap_in(&mut self, content: impl FnOnce(Sink<'_>) -> io::Result<()>) -> io::Result<u64> {
        self.disk.remove(DRAFT)?;
        let mut length = 0;
        content(&mut |bytes| {
            self.disk.write_at(DRAFT, length, bytes).map(|()| length += bytes.len() as u64)
        })?;
        // The mark is true by the time that the draft is the journal.
        let mark = sync_mark(length);
        self.disk.write_at(DRAFT, length, &mark)?;
        self.disk.sync(DRAFT)?;
        self.disk.rename(DRAFT, JOURNAL)?;
        Ok(length + mark.len() as u64)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.disk.write_at(JOURNAL, self.length, bytes)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Gives the name of the copy, which no earlier one has.
    fn keep_copy(&mut self, bytes: &[u8]) -> io::Result<String> {
        let name = |number: u64| format!("{JOURNAL}.cut-{number}");
        let mut number = 1;
        while self.disk.read(&name(number), 0)?.is_some() {
            number += 1;
        }
        let copy = name(number);
        self.disk.write_at(&copy, 0, bytes).inspect_err(|_| _ = self.disk.remove(&copy))?;
        self.disk.sync(&copy)?;
        Ok(copy)
    }
}
