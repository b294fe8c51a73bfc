//! What a crash may leave on a disk.

use std::collections::BTreeMap;

use fastrand::Rng;
use ktrial::DiskOperation::{self, Remove, Rename, Sync, SyncNames, Truncate, Write};
use ktrial::MemoryDisk;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    /// The operation under way may be half done, and all before it is kept.
    Kill,
    /// Any part of any write that was not synced may be lost, whether or not later ones are.
    PowerCut,
}

pub(crate) struct Crash {
    pub(crate) cause: Cause,
    pub(crate) disk: MemoryDisk,
    /// The first operation of the cluster that crashed.
    first: usize,
    /// How many operations had been done.
    pub(crate) done: usize,
    /// The most operations after which the journal had only bytes that it still has.
    pub(crate) intact: usize,
}

impl Crash {
    /// A crash at any operation from `first` on, or after the last.
    pub(crate) fn random(operations: &[DiskOperation], first: usize, random: &mut Rng) -> Self {
        let end = operations.len();
        // The later of two, so that more of the history is left to be compared.
        let mut done = random.usize(first..=end).max(random.usize(first..=end));
        match random.u8(..8) {
            0 | 1 => done = end,
            2 => done = end.min(first + random.usize(..8)),
            _ => {}
        }
        let mut applied = operations[..done].to_vec();
        if let Some(Write { file, position, bytes }) = operations.get(done) {
            let bytes = bytes[..random.usize(..=bytes.len())].into();
            applied.push(Write { file: file.clone(), position: *position, bytes });
        }
        let cause = if random.bool() { Cause::Kill } else { Cause::PowerCut };
        let disk = MemoryDisk::default();
        match cause {
            Cause::Kill => applied.into_iter().for_each(|operation| disk.apply(operation)),
            Cause::PowerCut => {
                for (file, bytes) in after_power_cut(&applied, random) {
                    let file = file.to_owned();
                    disk.apply(Write { file: file.clone(), position: 0, bytes: bytes.into() });
                    disk.apply(Sync { file });
                }
                disk.apply(SyncNames);
            }
        }
        Self { cause, first, done, intact: count_intact(operations, &disk.journal()), disk }
    }

    /// Whatever the cluster has cut from the journal that it found must be in another file.
    pub(crate) fn assert_nothing_discarded_of(&self, found: &[u8], operations: &[DiskOperation]) {
        if operations[self.first..self.done].iter().any(|it| matches!(it, Rename { .. })) {
            return;
        }
        let kept = self.disk.journal().iter().zip(found).take_while(|(a, b)| a == b).count();
        let mut copies = (1..=3).filter_map(|n| self.disk.file(&format!("journal.cut-{n}")));
        let is_copied = copies.any(|copy| copy.ends_with(&found[kept..]));
        assert!(kept == found.len() || is_copied, "bytes were discarded with no copy");
    }
}

fn count_intact(operations: &[DiskOperation], journal: &[u8]) -> usize {
    let (disk, mut intact) = (MemoryDisk::default(), 0);
    for (count, operation) in (1..).zip(operations) {
        disk.apply(operation.clone());
        if journal.starts_with(&disk.journal()) {
            intact = count;
        }
    }
    intact
}

#[derive(Default)]
struct File<'a> {
    synced: Vec<u8>,
    unsynced: Vec<&'a DiskOperation>,
}

impl File<'_> {
    /// Moves to `synced` those sectors, and those changes of length, that `reaches_disk` chooses.
    fn flush(&mut self, sector: usize, mut reaches_disk: impl FnMut() -> bool) {
        for operation in self.unsynced.drain(..) {
            match operation {
                Write { position, bytes, .. } => {
                    for (start, part) in (*position..).step_by(sector).zip(bytes.chunks(sector)) {
                        let (end, has_bytes) = (start + part.len(), reaches_disk());
                        if has_bytes || reaches_disk() {
                            self.synced.resize(self.synced.len().max(end), 0);
                        }
                        if has_bytes {
                            self.synced[start..end].copy_from_slice(part);
                        }
                    }
                }
                Truncate { length, .. } if reaches_disk() => self.synced.resize(*length, 0),
                _ => {}
            }
        }
    }
}

fn after_power_cut<'a>(
    operations: &'a [DiskOperation],
    random: &mut Rng,
) -> Vec<(&'a str, Vec<u8>)> {
    let (mut files, mut names) = (Vec::<File>::new(), BTreeMap::<&str, usize>::new());
    // The folder may be left as it was at any time since its names were synced.
    let mut possible_names = vec![names.clone()];
    for operation in operations {
        match operation {
            Write { file, .. } | Truncate { file, .. } => {
                let number = *names.entry(file).or_insert(files.len());
                files.resize_with(files.len().max(number + 1), File::default);
                files[number].unsynced.push(operation);
            }
            Sync { file } => files[names[&**file]].flush(1 << 20, || true),
            Rename { from, to } => {
                let number = names.remove(&**from).unwrap();
                names.insert(to, number);
            }
            Remove { file } => _ = names.remove(&**file),
            SyncNames => possible_names.clear(),
        }
        if possible_names.last() != Some(&names) {
            possible_names.push(names.clone());
        }
    }
    let sector = random.choice([32, 512]).unwrap();
    let loss = random.choice([0.02, 0.1, 0.5, 1.0]).unwrap();
    let left = random.choice(possible_names).unwrap().into_iter().map(|(name, number)| {
        files[number].flush(sector, || random.f32() >= loss);
        (name, std::mem::take(&mut files[number].synced))
    });
    left.collect()
}
