//! After any history and any crash, the resumed cluster answers as the old one would have.
//!
//! One cluster after another takes random steps on a disk in memory, and crashes. Then a twin with
//! no disk takes the steps that reached the disk whole, and must give the same answer to each.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "helpers of tests")]

mod admin;
mod client;
mod crash;
mod look;
mod step;

use std::env;
use std::panic::catch_unwind;

use fastrand::Rng;
use ktrial::{Builder, Cluster, MemoryDisk, Topic};

use crate::client::{Client, Heard};
use crate::crash::{Cause, Crash};
use crate::step::{Kind, Step};

#[test]
fn a_resumed_cluster_answers_as_the_old_one_would_have() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("KTRIAL_FIRST_HISTORY").unwrap_or(0);
    for seed in (first..).take(number("KTRIAL_HISTORIES").unwrap_or(80) as usize) {
        let passed = catch_unwind(|| {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_time().start_paused(true).build().unwrap().block_on(check(seed));
        });
        assert!(passed.is_ok(), "replay it with KTRIAL_FIRST_HISTORY={seed}");
    }
}

async fn check(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let builder = builder(if random.u8(..4) == 0 { 1 } else { 3 });
    let mut run = Run::default();
    for _ in 0..random.u8(1..=2) {
        let cluster = run.start(&builder);
        for _ in 0..random.u8(..30) {
            run.take(&cluster, Step::random(&mut random)).await;
            if random.u8(..20) == 0 {
                // Together these leave so much waste that the journal is rewritten.
                for kind in [Kind::WriteBulk, Kind::DropBulk] {
                    run.take(&cluster, Step::new(kind, &mut random)).await;
                }
            }
        }
        drop(cluster);
        run.crash(&mut random);
    }
    // What a restart has lost may show only in what the cluster does next.
    let cluster = run.start(&builder);
    run.take(&cluster, Step::new(Kind::Look, &mut random)).await;
    for _ in 0..5 {
        run.take(&cluster, Step::random(&mut random)).await;
    }
    run.take(&cluster, Step::new(Kind::AdvanceClock, &mut random)).await;
    if random.u8(..4) == 0 {
        run.take(&cluster, Step::new(Kind::Look, &mut random)).await;
    }
    compare_with_twin(&builder, &run.history).await;
}

fn builder(brokers: u16) -> Builder {
    let table = Topic::new("table", 1).set("cleanup.policy", "compact");
    Cluster::builder()
        .brokers(brokers)
        .topic("orders", 1)
        .topic_with(table.set("delete.retention.ms", 60_000))
        .topic_with(Topic::new("bulk", 1).set("retention.bytes", 0))
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:ANONYMOUS")
        .set("group.coordinator.append.linger.ms", 0)
        .set("group.initial.rebalance.delay.ms", 0)
        .set("log.index.interval.bytes", 100)
        .set("log.roll.ms", 10_000)
        .set("offsets.topic.num.partitions", 1)
        .set("transaction.state.log.num.partitions", 1)
}

/// The clusters that crash, and what is left of their steps.
#[derive(Default)]
struct Run {
    disk: MemoryDisk,
    client: Client,
    history: Vec<Taken>,
    /// The journal that the last crash left, if it was a power cut.
    journal_after_power_cut: Option<Vec<u8>>,
    /// How many operations the disk had seen before the last start.
    operations_before_start: usize,
    /// The move of the clock that the last crash interrupted.
    interrupted_move_ms: u64,
    /// No crash takes this back, because the producer may live on.
    newest_id_before_crash: Option<i64>,
}

struct Taken {
    step: Step,
    /// `None` for a step that a crash cut short.
    heard: Option<Heard>,
    /// A step can reach the disk whole and yet be killed before it syncs, and then promised nothing.
    has_returned: bool,
    /// The client, the clock and the count of the disk's operations when the step had been taken.
    client: Client,
    now_ms: i64,
    operations: usize,
}

impl Run {
    fn start(&mut self, builder: &Builder) -> Cluster {
        self.operations_before_start = self.disk.operation_count();
        let cluster = builder.clone().memory_disk(self.disk.clone()).simulate().unwrap();
        let operations = self.disk.operation_count();
        let heard = Heard::only_state(&cluster);
        let now_ms = heard.state.now_ms;
        // Each timer is a commit of its own, so a move of the clock can be left half done.
        if let Some(last) = self.history.last().filter(|last| last.now_ms != now_ms) {
            let ms = u64::try_from(now_ms - last.now_ms).expect("the clock went back");
            assert!(ms <= self.interrupted_move_ms, "the clock jumped by {ms} ms");
            let (step, operations) = (Step::advance_clock(ms), self.operations_before_start);
            self.record(step, None, now_ms, operations);
        }
        self.record(Step::START, Some(heard), now_ms, operations);
        cluster
    }

    async fn take(&mut self, cluster: &Cluster, step: Step) {
        let known_id = self.client.newest_producer_id;
        let answers = self.client.take(cluster, step).await;
        let operations = self.disk.operation_count();
        if let Some(id) = self.client.newest_producer_id.filter(|&id| Some(id) != known_id) {
            assert!(self.newest_id_before_crash < Some(id), "producer id {id} came twice");
        }
        let heard = Heard { answers, ..Heard::only_state(cluster) };
        let now_ms = heard.state.now_ms;
        self.record(step, Some(heard), now_ms, operations);
    }

    fn record(&mut self, step: Step, heard: Option<Heard>, now_ms: i64, operations: usize) {
        let client = self.client.clone();
        self.history.push(Taken { step, heard, has_returned: true, client, now_ms, operations });
    }

    /// Goes back to some moment of the last cluster's life, or to its end, and has it crash there.
    fn crash(&mut self, random: &mut Rng) {
        let operations = self.disk.operations();
        let crash = Crash::random(&operations, self.operations_before_start, random);
        let kept = self.history.partition_point(|taken| taken.operations <= crash.intact);
        let done = self.history.partition_point(|taken| taken.operations <= crash.done);
        let promised = match crash.cause {
            Cause::PowerCut if crash.done < operations.len() => {
                let synced = |(at, taken): (usize, &Taken)| match taken.step.kind {
                    _ if !taken.has_returned => None,
                    Kind::Start => Some(at),
                    Kind::Reset => Some(at + 1),
                    _ => None,
                };
                self.history[..done].iter().enumerate().rev().find_map(synced).unwrap_or(0)
            }
            _ => done,
        };
        assert!(kept >= promised, "{:?} kept {kept} steps of {promised}", crash.cause);
        if let Some(old) = &self.journal_after_power_cut {
            crash.assert_nothing_discarded_of(old, &operations);
        }

        let given = self.history[..done].last().and_then(|last| last.client.newest_producer_id);
        self.newest_id_before_crash = self.newest_id_before_crash.max(given);
        self.interrupted_move_ms = self.history.get(kept).map_or(0, |lost| lost.step.move_ms());
        self.history.truncate(kept);
        self.history.iter_mut().skip(done).for_each(|taken| taken.has_returned = false);
        self.client = self.history.last().map(|last| last.client.clone()).unwrap_or_default();
        // The disk keeps its operations through a kill, since a power cut may yet undo them.
        let is_power_cut = crash.cause == Cause::PowerCut;
        let most = if is_power_cut { 0 } else { crash.disk.operation_count() };
        self.history.iter_mut().for_each(|taken| taken.operations = taken.operations.min(most));
        self.journal_after_power_cut = is_power_cut.then(|| crash.disk.journal());
        self.disk = crash.disk;
    }
}

async fn compare_with_twin(builder: &Builder, history: &[Taken]) {
    let (twin, mut client) = (builder.clone().simulate().unwrap(), Client::default());
    for (number, taken) in history.iter().enumerate() {
        let answers = client.take(&twin, taken.step).await;
        let expected = Heard { answers, ..Heard::only_state(&twin) };
        if let Some(difference) = taken.heard.as_ref().and_then(|it| it.difference(&expected)) {
            for Taken { step, heard, .. } in &history[..=number] {
                eprintln!("{:?} {}", step.kind, heard.as_ref().map_or("".into(), Heard::summary));
            }
            panic!("{difference}");
        }
    }
}
