//! A cluster with a data folder.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use ktrial::{Cluster, Error, MemoryDisk, NewRecord, Rule, Topic};
use ktrial_wire::ErrorCode;
use ktrial_wire::Outcome::{Abort, Commit};
use tempfile::TempDir;

use crate::support::Protocol::{V1, V2};
use crate::support::*;

fn start(folder: impl AsRef<Path>) -> ktrial::Result<Cluster> {
    // The sample's transaction is still within its timeout at this time.
    let time = UNIX_EPOCH + Duration::from_millis(TIMESTAMP as u64);
    Cluster::builder().topic("orders", 2).start_time(time).data_dir(folder.as_ref()).start()
}

fn sample(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/protocol/samples").join(name))
        .unwrap()
}

fn journal_len(folder: &TempDir) -> u64 {
    folder.path().join("journal").metadata().unwrap().len()
}

/// Changes the payload of the frame at `start`, and gives it the checksums to match.
fn forge(journal: &mut [u8], start: usize, change: impl FnOnce(&mut [u8])) {
    let (prefix, rest) = journal[start..].split_at_mut(12);
    let payload = &mut rest[..u32::from_be_bytes(*prefix.first_chunk().unwrap()) as usize];
    change(payload);
    prefix[4..8].copy_from_slice(&crc32c::crc32c(payload).to_be_bytes());
    let seal = crc32c::crc32c(&prefix[..8]);
    prefix[8..].copy_from_slice(&seal.to_be_bytes());
}

/// Leaves every kind of entry in the journal, before a rewrite and after it.
fn fill(cluster: &Cluster) {
    cluster.create_topic_with(Topic::new("brief", 1).set("retention.bytes", 0)).unwrap();
    let mut producer = Connection::open(cluster);
    producer.produce("brief", 0, &idempotent_batch((7, 0), 0, &[&"x".repeat(50_000)])).unwrap();
    let (member, mut writer) = (Member::join(cluster), Writer::start(cluster, "t", V1));
    for (value, offset, outcome) in [("committed", 1, Commit), ("aborted", 2, Abort)] {
        writer.append(ORDERS, &[value]).unwrap();
        writer.send_offset(&member, offset).unwrap();
        writer.end(outcome).unwrap();
        cluster.clean_topic("brief").unwrap();
    }
    cluster.move_leader("orders", 0, 1).unwrap();
    cluster.create_topic("doomed", 1).unwrap();
    let request = ktrial_wire::messages::DeleteTopicsRequest::default()
        .with_topic_names(vec![text("doomed")]);
    producer.call(&request, 5);
    writer.append(ORDERS, &["open"]).unwrap();
    writer.send_offset(&member, 3).unwrap();
}

fn assert_filled(cluster: &Cluster) {
    let state = cluster.state();
    assert!(state.topics.iter().map(|topic| &topic.name).eq(["brief", "orders"]), "{state}");
    assert_eq!(state.topics[1].partitions[0].leader_epoch, 1);
    assert_eq!(committed(cluster, "orders"), ["committed"]);
    assert_eq!(Member::outsider(cluster).stable_offset(), Err(ErrorCode::UnstableOffsetCommit));

    let mut writer = Writer::start(cluster, "other", V1);
    assert!(writer.id > 0, "no producer id is given out twice");
    (writer.transactional_id, writer.id) = (Some(text("t")), 0);
    assert_eq!(writer.produce(ORDERS, 2, &["open"]), Ok(4), "a retry is recognised");
    writer.end(Commit).unwrap();
    assert_eq!(committed(cluster, "orders"), ["committed", "open"]);
    assert_eq!(Member::outsider(cluster).stable_offset(), Ok(3));

    let mut send = |sequence| {
        writer.connection.produce("brief", 0, &idempotent_batch((7, 0), sequence, &["a"]))
    };
    assert_eq!([send(5), send(1)], [Err(ErrorCode::OutOfOrderSequenceNumber), Ok(1)]);
    cluster.clean_topic("brief").unwrap();
    assert!(committed(cluster, "brief").is_empty(), "its setting is back");
    findings(cluster, []);
}

#[test]
fn everything_comes_back_and_retention_frees_the_disk() {
    let folder = TempDir::new().unwrap();
    fill(&start(&folder).unwrap());

    assert!(journal_len(&folder) < 10_000);
    assert_filled(&start(&folder).unwrap());
}

#[test]
fn a_journal_of_each_format_opens_and_is_whole_after_its_migration() {
    for (format, acls) in [(1, 0), (2, 1), (3, 0)] {
        let sample = sample(&format!("journal-format-{format}"));
        assert_eq!(sample[11], format);
        for starts_before in [0, 1] {
            let folder = TempDir::new().unwrap();
            fs::write(folder.path().join("journal"), &sample).unwrap();
            (0..starts_before).for_each(|_| drop(start(&folder).unwrap()));

            let cluster = start(&folder).unwrap();

            assert_eq!(cluster.state().acls.len(), acls);
            assert_filled(&cluster);
        }
    }
}

/// Leaves the kinds of entry that need several brokers or a moved clock.
fn fill_replicated(cluster: &Cluster) {
    let compacted = |name| Topic::new(name, 1).set("cleanup.policy", "compact");
    cluster.create_topic_with(compacted("table")).unwrap();
    cluster.create_topic_with(compacted("bulky")).unwrap();
    cluster.move_leader("table", 0, 1).unwrap();
    cluster.write_aborted("table", [("key", "aborted")]).unwrap();
    cluster.write_committed("table", [("key", "old")]).unwrap();
    cluster.hold_follower(2, "table").unwrap();
    // This has the journal rewritten, with a follower that lags.
    cluster.write("bulky", [("key", "x".repeat(100_000)), ("key", String::new())]).unwrap();
    cluster.clean_topic("bulky").unwrap();
    cluster.write("table", [("key", "truncated")]).unwrap();
    cluster.lose_tail("table", 0).unwrap();
    cluster.write("table", [("key", "new")]).unwrap();
    cluster.expire_producer(0).unwrap();
    cluster.clean_topic("table").unwrap();
    cluster.advance_clock(Duration::from_secs(3600));
    cluster.hold_follower(3, "table").unwrap();
    cluster.write("table", [("key", "unreplicated")]).unwrap();
}

#[test]
fn a_journal_of_format_3_with_lagging_replicas_opens() {
    let builder =
        Cluster::builder().brokers(3).start_time(UNIX_EPOCH + Duration::from_secs(1 << 30));
    let disk = MemoryDisk::default();
    let old = builder.clone().memory_disk(disk.clone()).start().unwrap();
    fill_replicated(&old);

    for journal in [disk.journal(), sample("journal-format-3-replicated")] {
        let cluster = builder.clone().memory_disk(MemoryDisk::holding(journal)).start().unwrap();

        assert_eq!(cluster.state().topics, old.state().topics);
        assert_eq!(committed(&cluster, "table"), ["new"]);
    }
}

#[test]
fn damage_to_an_old_format_is_refused_unless_it_is_in_the_last_frame() {
    let folder = TempDir::new().unwrap();
    let (path, sample) = (folder.path().join("journal"), sample("journal-format-1"));
    let mut damaged = sample.clone();
    damaged[sample.len() / 2] ^= 1;
    fs::write(&path, &damaged).unwrap();
    assert!(start(&folder).unwrap_err().to_string().contains("is damaged at byte"));
    assert_eq!(fs::read(&path).unwrap(), damaged);

    let torn = &sample[..sample.len() - 1];
    fs::write(&path, torn).unwrap();
    assert_eq!(committed(&start(&folder).unwrap(), "orders"), ["committed"]);
    assert!(torn.ends_with(&fs::read(folder.path().join("journal.cut-1")).unwrap()));
}

#[test]
fn a_commit_whose_markers_were_not_written_is_finished() {
    let folder = TempDir::new().unwrap();
    let cluster = start(&folder).unwrap();
    let _handle_that_outlives_it = cluster.add_fault(Rule::hold_markers_after(1)).unwrap();
    let mut writer = Writer::start(&cluster, "t", V2);
    (0..2).for_each(|partition| _ = writer.append(("orders", partition), &["a"]).unwrap());
    writer.end(Commit).unwrap();
    drop(cluster);

    assert_eq!(committed(&start(&folder).unwrap(), "orders"), ["a", "a"]);
}

#[test]
fn compaction_frees_the_disk_and_a_reset_empties_it() {
    let folder = TempDir::new().unwrap();
    let cluster = start(&folder).unwrap();
    cluster.create_topic_with(Topic::new("table", 1).set("cleanup.policy", "compact")).unwrap();
    cluster.write("table", (0..2000).map(|value| ("key", value.to_string()))).unwrap();
    cluster.clean_topic("table").unwrap();
    assert!(journal_len(&folder) < 1000);
    drop(cluster);

    let cluster = start(&folder).unwrap();
    assert_eq!(cluster.committed_records("table").unwrap()[0].offset, 1999);
    cluster.reset().unwrap();
    drop(cluster);
    assert!(start(&folder).unwrap().committed_records("table").is_err());
}

#[test]
fn a_torn_tail_is_cut_and_any_other_damage_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    let (cluster, path) = (start(&folder).unwrap(), folder.path().join("journal"));
    let order = |value| [NewRecord::new().value(value).partition(0)];
    cluster.write("orders", order("first")).unwrap();
    let before_last = journal_len(&folder) as usize;
    cluster.write("orders", order("last")).unwrap();
    let after_last = journal_len(&folder) as usize;
    drop(cluster);
    let whole = fs::read(&path).unwrap();

    let torn = (before_last..after_last).step_by(7).map(|cut| whole[..cut].to_vec());
    for bytes in torn.chain([[&whole[..before_last], &[0; 4096]].concat()]) {
        fs::write(&path, bytes).unwrap();
        start(&folder).unwrap().write("orders", order("next")).unwrap();
        assert_eq!(committed(&start(&folder).unwrap(), "orders"), ["first", "next"]);
    }
    for at in 0..after_last {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x40;
        fs::write(&path, &damaged).unwrap();
        let refusal = start(&folder).unwrap_err().to_string();
        let advice = [
            (8, "choose an empty folder"),
            (12, "upgrade ktrial"),
            (usize::MAX, "is damaged at byte"),
        ];
        assert!(refusal.contains(advice.iter().find(|(end, _)| at < *end).unwrap().1), "{refusal}");
        assert_eq!(fs::read(&path).unwrap(), damaged);
    }
}

#[test]
fn a_batch_that_cannot_be_decoded_is_refused_even_with_a_good_checksum() {
    let folder = TempDir::new().unwrap();
    let (cluster, path) = (start(&folder).unwrap(), folder.path().join("journal"));
    let frame_start = journal_len(&folder) as usize;
    cluster.write("orders", [NewRecord::new().value("only").partition(0)]).unwrap();
    drop(cluster);

    // The frame's last byte is the record's count of headers. Now it claims one that is not there.
    let mut journal = fs::read(&path).unwrap();
    forge(&mut journal, frame_start, |payload| *payload.last_mut().unwrap() = 2);
    fs::write(&path, &journal).unwrap();

    let refusal = start(&folder).unwrap_err().to_string();
    assert!(refusal.contains(&format!("is damaged at byte {frame_start}")), "{refusal}");
}

#[test]
fn a_topic_with_no_replicas_is_refused_even_with_a_good_checksum() {
    let folder = TempDir::new().unwrap();
    let (cluster, path) = (start(&folder).unwrap(), folder.path().join("journal"));
    let frame_start = journal_len(&folder) as usize;
    cluster.create_topic("last", 1).unwrap();
    drop(cluster);

    // The frame ends with the topic's number of replicas, and an empty list of settings.
    let mut journal = fs::read(&path).unwrap();
    forge(&mut journal, frame_start, |payload| {
        assert_eq!(std::mem::replace(&mut payload[payload.len() - 2], 0), 1);
    });
    fs::write(&path, &journal).unwrap();

    let refusal = start(&folder).unwrap_err().to_string();
    assert!(refusal.contains(&format!("is damaged at byte {frame_start}")), "{refusal}");
}

#[test]
fn a_folder_is_refused_to_a_second_cluster_and_to_other_shards() {
    let folder = TempDir::new().unwrap();
    let first = start(&folder).unwrap();

    assert!(start(&folder).unwrap_err().to_string().contains("another ktrial is using it"));
    drop(first);
    let resharded =
        Cluster::builder().set("offsets.topic.num.partitions", 3).data_dir(folder.path());
    assert!(matches!(resharded.start(), Err(Error::DataDir { .. })));
}
