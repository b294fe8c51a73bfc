//! What a restart must not undo, and what a disk that fails must not hide.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ktrial::{Builder, Cluster, Error, MemoryDisk, Topic};
use ktrial_wire::messages::DeleteRecordsRequest;
use ktrial_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use tempfile::TempDir;
use tracing::{Event, Level, Metadata, Subscriber, field, span};

use crate::support::Protocol::V1;
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn in_folder(folder: &TempDir) -> Builder {
    Cluster::builder().topic("orders", 1).data_dir(folder.path())
}

#[test]
fn compaction_outlasts_a_restart() {
    let folder = TempDir::new().unwrap();
    let table = Topic::new("table", 1).set("cleanup.policy", "compact");
    let start = || in_folder(&folder).topic_with(table.clone()).start().unwrap();
    let cluster = start();
    cluster.write("table", [("kept", "old"), ("deleted", "old"), ("kept", "new")]).unwrap();
    cluster.write("table", [ktrial::NewRecord::new().key("deleted")]).unwrap();
    cluster.clean_topic("table").unwrap();
    cluster.advance_clock(25 * HOUR);
    cluster.clean_topic("table").unwrap();
    assert_eq!(committed(&cluster, "table"), ["new"]);
    drop(cluster);

    assert_eq!(committed(&start(), "table"), ["new"]);
}

#[test]
fn the_moved_clock_outlasts_a_restart_but_not_a_reset() {
    let folder = TempDir::new().unwrap();
    let cluster = in_folder(&folder).start().unwrap();
    cluster.advance_clock(24 * HOUR);
    Writer::start(&cluster, "t", V1).append(ORDERS, &["open"]).unwrap();
    let stopped_at = cluster.now();
    drop(cluster);

    let cluster = in_folder(&folder).start().unwrap();
    cluster.advance_clock(HOUR);
    assert_eq!(cluster.state().transactions[0].state, "CompleteAbort");

    cluster.reset().unwrap();
    drop(cluster);
    assert!(in_folder(&folder).start().unwrap().now() < stopped_at);
}

#[test]
fn a_start_time_is_not_moved_again() {
    let folder = TempDir::new().unwrap();
    let cluster = in_folder(&folder).start().unwrap();
    cluster.advance_clock(24 * HOUR);
    let stopped_at = cluster.now();
    drop(cluster);

    let cluster = in_folder(&folder).start_time(stopped_at).start().unwrap();

    assert!(cluster.now() < stopped_at + 24 * HOUR);
}

#[cfg(unix)]
#[test]
fn a_second_cluster_stays_out_when_the_lock_is_deleted() {
    let folder = TempDir::new().unwrap();
    let _first = in_folder(&folder).start().unwrap();
    fs::remove_file(folder.path().join("lock")).unwrap();

    let refusal = in_folder(&folder).start().unwrap_err().to_string();

    assert!(refusal.contains("another ktrial is using it"), "{refusal}");
}

#[cfg(unix)]
#[test]
fn a_cluster_whose_folder_was_deleted_leaves_the_next_one_alone() {
    let folder = TempDir::new().unwrap();
    let first = in_folder(&folder).start().unwrap();
    fs::remove_dir_all(&folder).unwrap();
    let second = in_folder(&folder).start().unwrap();
    second.write("orders", [("key", "kept")]).unwrap();

    let refusal = first.reset().unwrap_err().to_string();

    assert!(refusal.contains("has been deleted or moved"), "{refusal}");
    drop((first, second));
    assert_eq!(committed(&in_folder(&folder).start().unwrap(), "orders"), ["kept"]);
}

#[test]
fn the_journal_is_rewritten_in_proportion_to_what_was_removed() {
    const RECORDS: i64 = 2000;
    let (disk, name) = (MemoryDisk::default(), "n".repeat(200));
    let cluster = Cluster::builder().topic(&name, 1).memory_disk(disk.clone()).start().unwrap();
    cluster.write(&name, (0..RECORDS).map(|_| ("k", "v"))).unwrap();
    let (full, mut connection) = (disk.journal(), Connection::open(&cluster));
    let mut delete_before = |offset| {
        let partition = DeleteRecordsPartition::default().with_offset(offset);
        let topic =
            DeleteRecordsTopic::default().with_name(text(&name)).with_partitions(vec![partition]);
        let request = DeleteRecordsRequest::default().with_topics(vec![topic]);
        assert_eq!(connection.call(&request, 2).topics[0].partitions[0].low_watermark, offset);
    };

    (1..=50).for_each(&mut delete_before);
    assert!(disk.journal().starts_with(&full), "it has only been appended to");

    delete_before(RECORDS);
    assert!(disk.journal().len() < full.len() / 100);
}

#[test]
fn what_is_cut_from_the_journal_is_kept_beside_it() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("journal");
    for copy in ["journal.cut-1", "journal.cut-2"] {
        let cluster = in_folder(&folder).start().unwrap();
        let kept = fs::read(&path).unwrap().len();
        cluster.write("orders", (0..100).map(|_| ("key", "value"))).unwrap();
        drop(cluster);
        let mut journal = fs::read(&path).unwrap();
        journal[kept + 50..].fill(0);
        fs::write(&path, &journal).unwrap();

        assert!(committed(&in_folder(&folder).start().unwrap(), "orders").is_empty());

        let copy = fs::read(folder.path().join(copy)).unwrap();
        assert!(journal.ends_with(&copy) && copy.len() >= journal.len() - kept - 50);
    }
}

#[test]
fn a_change_that_a_full_disk_refuses_has_no_effect() {
    let changes: [fn(&Cluster) -> ktrial::Result<()>; 4] = [
        |cluster| cluster.write("orders", [("key", "x".repeat(9000))]),
        |cluster| cluster.write_committed("orders", (0..40).map(|key| (key.to_string(), "x"))),
        |cluster| cluster.write_open("orders", [("key", "x")]).map(drop),
        |cluster| cluster.create_topic("invoices", 200),
    ];
    for change in changes {
        let disk = MemoryDisk::default();
        let builder = Cluster::builder().brokers(3).topic("orders", 20).memory_disk(disk.clone());
        let cluster = builder.start().unwrap();
        let before = cluster.state();

        // The room grows until the change fits, so the disk fills up at each of its stages.
        for room in (0..).step_by(500) {
            disk.set_capacity(Some(disk.journal().len() + room));
            let Err(refusal) = change(&cluster) else { break };
            let after = cluster.state();
            assert!(matches!(refusal, Error::DataDir { .. }), "{refusal}");
            assert_eq!((&after.topics, &after.transactions), (&before.topics, &vec![]));
            assert!(after.to_string().contains("make room on its disk"), "{after}");
        }
        assert!(!cluster.state().to_string().contains("make room"));
    }
}

#[test]
fn a_reset_that_a_full_disk_refuses_has_no_effect() {
    let disk = MemoryDisk::default();
    let builder = Cluster::builder().topic("orders", 1).memory_disk(disk.clone());
    let cluster = builder.clone().start().unwrap();
    cluster.write("orders", [("key", "kept")]).unwrap();
    cluster.advance_clock(HOUR);
    let moved = cluster.now();

    disk.set_capacity(Some(10));
    assert!(matches!(cluster.reset(), Err(Error::DataDir { .. })));

    assert_eq!(committed(&cluster, "orders"), ["kept"]);
    assert!(cluster.now() >= moved);
    disk.set_capacity(None);
    drop(cluster);
    assert_eq!(committed(&builder.start().unwrap(), "orders"), ["kept"]);
}

#[test]
fn only_a_full_disk_gets_the_advice_to_make_room() {
    let folder = TempDir::new().unwrap();
    let cluster = in_folder(&folder).start().unwrap();
    // Permissions would not stop a test that runs as root, but a folder in the draft's place does.
    fs::create_dir(folder.path().join("journal.new")).unwrap();

    let refusal = cluster.reset().unwrap_err().to_string();

    assert!(!refusal.contains("make room"), "{refusal}");
}

#[test]
fn followers_lag_as_they_did_and_stopped_brokers_start() {
    let folder = TempDir::new().unwrap();
    let builder = in_folder(&folder).brokers(3).set("replica.lag.time.max.ms", 3_600_000);
    let cluster = builder.clone().start().unwrap();
    cluster.move_leader("orders", 0, 2).unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    cluster.write("orders", [("key", "not on broker 3")]).unwrap();
    let before = cluster.state();
    cluster.stop_broker(1).unwrap();
    drop(cluster);

    let cluster = builder.start().unwrap();

    assert_eq!(cluster.state().topics, before.topics);
    cluster.lose_tail("orders", 0).unwrap();
    assert_eq!(cluster.state().topics[0].partitions[0].end_offset, 0);
}

#[test]
fn partitions_move_off_brokers_that_the_cluster_no_longer_has() {
    let folder = TempDir::new().unwrap();
    let cluster = in_folder(&folder).brokers(3).start().unwrap();
    cluster.move_leader("orders", 0, 3).unwrap();
    cluster.hold_follower(1, "orders").unwrap();
    cluster.write("orders", [("key", "kept")]).unwrap();
    drop(cluster);

    for brokers in [1, 2] {
        let cluster = in_folder(&folder).brokers(brokers).start().unwrap();
        assert_eq!(cluster.state().topics[0].partitions[0].leader, Some(1));
        assert_eq!(committed(&cluster, "orders"), ["kept"]);
    }
}

#[test]
fn a_stored_topic_that_differs_from_the_one_given_is_named() {
    let folder = TempDir::new().unwrap();
    let warnings_at_start = |topic: Topic| {
        let warnings = Arc::new(Warnings::default());
        let start = || in_folder(&folder).brokers(2).topic_with(topic).start().unwrap();
        let cluster = tracing::subscriber::with_default(warnings.clone(), start);
        assert_eq!(cluster.state().topics[1].partitions.len(), 3);
        warnings.0.lock().unwrap().clone()
    };
    let stored = Topic::new("t", 3).set("retention.ms", 1000);
    assert_eq!(warnings_at_start(stored.clone()), "");
    assert_eq!(warnings_at_start(stored), "");

    let warnings = warnings_at_start(Topic::new("t", 5).replicas(1).set("retention.ms", 9));

    for difference in [
        "topic t keeps its partition count of 3, not the 5 given",
        "topic t keeps its replication factor of 2, not the 1 given",
        "topic t keeps its retention.ms of 1000, not the 9 given",
    ] {
        assert!(warnings.contains(difference), "{warnings}");
    }
}

/// Keeps the text of every warning.
#[derive(Default)]
struct Warnings(Mutex<String>);

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &field::Field, text: &dyn std::fmt::Debug| {
            self.0.lock().unwrap().push_str(&format!("{text:?}\n"));
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
