//! One cluster after another on a disk in memory, which fills up, tears writes and is damaged.
//!
//! The input is a series of steps. Each write puts its own number in both partitions of a topic.

use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};
use ktrial::{Cluster, Error, MemoryDisk, NewRecord};

use crate::noise;
use crate::stage::{COMPACTED, ORDERS, builder, check_aftermath, paused_runtime};

/// Few enough that the clock stays short of the topic's retention.
const MAX_STEPS: usize = 40;
const PAST_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Copy, Debug, Arbitrary)]
enum Step {
    Write(Write),
    /// The process dies when so many 256ths of what the write adds have reached the disk.
    CrashDuring(Write, u8),
    Restart,
    FillDisk {
        room: u8,
    },
    FreeDisk,
    /// Leaves so much waste that the journal is rewritten.
    Compact,
    MoveLeader,
    Reset,
    OpenDamagedCopy(Damage),
}

#[derive(Clone, Copy, Debug, PartialEq, Arbitrary)]
enum Write {
    Plain,
    Committed,
    Aborted,
    Open,
}

#[derive(Clone, Copy, Debug, Arbitrary)]
enum Damage {
    Flip { at: u16, bits: u8 },
    Cut { at: u16 },
    Zero { at: u16, length: u8 },
    Append([u8; 16]),
}

struct Run {
    cluster: Cluster,
    disk: MemoryDisk,
    /// Each write by its number, and whether it was acknowledged.
    writes: Vec<(Write, bool)>,
    starts: u64,
}

pub fn check(input: &[u8]) {
    let runtime = paused_runtime();
    let _inside = runtime.enter();
    let disk = MemoryDisk::default();
    let cluster = builder().memory_disk(disk.clone()).simulate().unwrap();
    let mut run = Run { cluster, disk, writes: Vec::new(), starts: 0 };
    let steps = Unstructured::new(input).arbitrary_take_rest_iter::<Step>().unwrap();
    for step in steps.flatten().take(MAX_STEPS) {
        run.take(step);
    }
    run.take(Step::Restart);
    check_aftermath(&run.cluster);
}

pub fn seeds() -> Vec<Vec<u8>> {
    noise(300)
}

impl Run {
    fn take(&mut self, step: Step) {
        match step {
            Step::Write(write) => {
                let acknowledged = self.write(write);
                self.writes.push((write, acknowledged));
            }
            Step::CrashDuring(write, share) => {
                let before = self.disk.journal();
                self.write(write);
                self.writes.push((write, false));
                let mut journal = self.disk.journal();
                if let Some(added) = journal.strip_prefix(&*before) {
                    journal.truncate(before.len() + added.len() * usize::from(share) / 256);
                }
                self.restart(journal);
            }
            Step::Restart => self.restart(self.disk.journal()),
            Step::FillDisk { room } => {
                self.disk.set_capacity(Some(self.disk.journal().len() + usize::from(room)));
            }
            Step::FreeDisk => self.disk.set_capacity(None),
            Step::Compact => {
                let values = [vec![0; 1 << 17], vec![]];
                is_stored(self.cluster.write(COMPACTED, values.map(|value| ("key", value))));
                self.cluster.clean_topic(COMPACTED).unwrap();
            }
            Step::MoveLeader => self.cluster.move_leader(ORDERS, 0, 1).unwrap(),
            Step::Reset => {
                self.disk.set_capacity(None);
                self.cluster.reset().unwrap();
                self.writes.clear();
            }
            Step::OpenDamagedCopy(damage) => self.open_damaged_copy(damage),
        }
    }

    /// Says whether the write was acknowledged.
    fn write(&self, write: Write) -> bool {
        let value = self.writes.len().to_string();
        let records = [0, 1].map(|partition| NewRecord::new().value(&value).partition(partition));
        is_stored(match write {
            Write::Plain => self.cluster.write(ORDERS, records),
            Write::Committed => self.cluster.write_committed(ORDERS, records),
            Write::Aborted => self.cluster.write_aborted(ORDERS, records),
            Write::Open => self.cluster.write_open(ORDERS, records).map(drop),
        })
    }

    fn start(&mut self, disk: &MemoryDisk) -> ktrial::Result<Cluster> {
        // The seed names the transactions of fixtures, and a name must not come twice.
        self.starts += 1;
        let builder = builder().seed(self.starts).start_time(self.cluster.now());
        builder.memory_disk(disk.clone()).simulate()
    }

    fn restart(&mut self, journal: Vec<u8>) {
        let disk = MemoryDisk::holding(journal);
        (self.cluster, self.disk) = (self.start(&disk).unwrap(), disk);
        let copies = self.count_copies(&self.cluster);
        for (number, (&(write, acknowledged), copies)) in self.writes.iter().zip(copies).enumerate()
        {
            let possible: &[usize] = match write {
                Write::Aborted | Write::Open => &[0],
                Write::Plain | Write::Committed if acknowledged => &[2],
                Write::Plain | Write::Committed => &[0, 2],
            };
            assert!(possible.contains(&copies), "write {number}, {write:?}, has {copies} records");
        }
    }

    /// A damaged journal is refused and left alone, or else opens and makes nothing up.
    fn open_damaged_copy(&mut self, damage: Damage) {
        let damaged = damage.done_to(self.disk.journal());
        let disk = MemoryDisk::holding(damaged.clone());
        match self.start(&disk) {
            Ok(cluster) => {
                for (&(write, _), copies) in self.writes.iter().zip(self.count_copies(&cluster)) {
                    let most = if matches!(write, Write::Aborted | Write::Open) { 0 } else { 2 };
                    assert!(copies <= most, "{write:?} has {copies} records after {damage:?}");
                }
                check_aftermath(&cluster);
            }
            Err(refusal) => {
                assert!(matches!(refusal, Error::DataDir { .. }), "{refusal}");
                assert!(disk.journal() == damaged, "a refused journal was changed");
            }
        }
    }

    /// How many committed records each write has, once every open transaction has timed out.
    fn count_copies(&self, cluster: &Cluster) -> Vec<usize> {
        cluster.advance_clock(PAST_TRANSACTION_TIMEOUT);
        let mut copies = vec![0; self.writes.len()];
        for record in cluster.committed_records(ORDERS).unwrap() {
            copies[record.value_text().parse::<usize>().unwrap()] += 1;
        }
        copies
    }
}

impl Damage {
    fn done_to(self, mut journal: Vec<u8>) -> Vec<u8> {
        let whole = journal.len();
        let place = |at: u16| usize::from(at) % whole;
        match self {
            Self::Flip { at, bits } => journal[place(at)] ^= bits,
            Self::Cut { at } => journal.truncate(place(at)),
            Self::Zero { at, length } => {
                journal[place(at)..whole.min(place(at) + usize::from(length))].fill(0);
            }
            Self::Append(bytes) => journal.extend(bytes),
        }
        journal
    }
}

/// A full disk is the only good reason for a write to fail.
fn is_stored(result: ktrial::Result<()>) -> bool {
    match result {
        Ok(()) => true,
        Err(Error::DataDir { .. }) => false,
        Err(other) => panic!("{other}"),
    }
}
