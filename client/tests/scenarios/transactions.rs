use ktrial_client::{
    Error, GroupMetadata, Isolation, PreparedTransaction, TransactionError, TransactionVersion,
    TransactionalProducer,
};

use crate::stage::{Stage, soon, take, values};

/// Makes a test for each transaction version from each of the functions named.
macro_rules! under_both_versions {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            async fn v1() {
                super::soon(super::$scenario(super::TransactionVersion::V1)).await;
            }

            #[tokio::test]
            async fn v2() {
                super::soon(super::$scenario(super::TransactionVersion::V2)).await;
            }
        }
    )*};
}

under_both_versions!(
    only_committed_records_are_read_as_committed,
    an_empty_transaction_commits_and_aborts,
    an_open_transaction_holds_back_later_records,
    a_dropped_transaction_is_aborted_by_the_next,
    a_failed_record_aborts_the_commit,
    a_successor_fences_its_predecessor,
    offsets_share_the_fate_of_their_transaction,
    a_member_that_has_left_cannot_send_offsets,
    a_prepared_transaction_is_committed_from_elsewhere,
    a_prepared_transaction_is_committed_by_its_producer,
    a_prepared_transaction_that_was_aborted_says_so,
);

async fn connect(stage: &Stage, version: TransactionVersion) -> TransactionalProducer {
    let producer = stage.client.producer().transaction_version(version);
    producer.connect_transactional(&*stage.name).await.unwrap()
}

async fn commit_one(stage: &Stage, producer: &mut TransactionalProducer, value: &str) {
    let mut transaction = producer.begin().await.unwrap();
    transaction.send(stage.record(value)).await.unwrap();
    transaction.commit().await.unwrap();
}

async fn prepare_one(stage: &Stage, version: TransactionVersion) -> PreparedTransaction {
    let mut transaction = connect(stage, version).await.into_transaction().await.unwrap();
    transaction.send(stage.record("prepared")).await.unwrap();
    transaction.prepare().await.unwrap()
}

#[tokio::test]
async fn the_version_follows_the_cluster_and_decides_whether_epochs_rise() {
    let stage = Stage::new(1).await;
    let mut producer = stage.client.producer().connect_transactional(&*stage.name).await.unwrap();
    assert_eq!((producer.version(), producer.epoch()), (TransactionVersion::V2, 0));
    commit_one(&stage, &mut producer, "a").await;
    assert_eq!(producer.epoch(), 1);

    let mut producer = connect(&stage, TransactionVersion::V1).await;
    commit_one(&stage, &mut producer, "b").await;
    commit_one(&stage, &mut producer, "c").await;
    assert_eq!(producer.epoch(), 2);
}

#[tokio::test]
async fn a_timeout_over_the_brokers_limit_is_fatal() {
    let stage = Stage::new(1).await;
    let producer = stage.client.producer().transaction_timeout(std::time::Duration::MAX);
    let error = producer.connect_transactional(&*stage.name).await.unwrap_err();
    assert!(matches!(error, TransactionError::Fatal(_)));
    assert_eq!(error.cause().code().unwrap(), "INVALID_TRANSACTION_TIMEOUT");
}

async fn only_committed_records_are_read_as_committed(version: TransactionVersion) {
    let stage = Stage::new(2).await;
    let mut producer = connect(&stage, version).await;
    for (value, commits) in [("a", true), ("b", false), ("c", true), ("d", false)] {
        let mut transaction = producer.begin().await.unwrap();
        for partition in 0..2 {
            transaction.send(stage.record(value).partition(partition)).await.unwrap();
        }
        transaction.flush().await.unwrap();
        if commits { transaction.commit().await } else { transaction.abort().await }.unwrap();
    }
    assert_eq!(stage.committed_values().await.concat(), "acac");
    let everything = stage.read_all(&stage.name, Isolation::ReadUncommitted).await;
    assert_eq!(values(&everything).concat(), "abcdabcd");
}

async fn an_empty_transaction_commits_and_aborts(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    let mut producer = connect(&stage, version).await;
    producer.begin().await.unwrap().commit().await.unwrap();
    producer.begin().await.unwrap().abort().await.unwrap();
    let prepared = producer.begin().await.unwrap().prepare().await.unwrap();
    assert!(prepared.is_empty());
    stage.admin.commit_prepared(&prepared).await.unwrap();
}

async fn an_open_transaction_holds_back_later_records(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    let mut producer = connect(&stage, version).await;
    let mut transaction = producer.begin().await.unwrap();
    transaction.send(stage.record("open")).await.unwrap().await.unwrap();
    stage.write(0, ["later"]).await;
    let stable = stage.admin.end_offsets(&stage.name, Isolation::ReadCommitted).await.unwrap();
    assert_eq!(stable[&stage.partition(0)], 0);

    let mut reader = stage.reader().assign([stage.partition(0)]).await.unwrap();
    assert_eq!(reader.position(&stage.partition(0)).await, Ok(0));
    transaction.abort().await.unwrap();
    assert_eq!(take(&mut reader, 1).await, ["later"]);
}

async fn a_dropped_transaction_is_aborted_by_the_next(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    let mut producer = connect(&stage, version).await;
    let mut dropped = producer.begin().await.unwrap();
    dropped.send(stage.record("written")).await.unwrap().await.unwrap();
    let unsent = dropped.send(stage.record("unsent")).await.unwrap();
    drop(dropped);
    commit_one(&stage, &mut producer, "kept").await;
    assert_eq!(unsent.await.unwrap_err().cause(), &Error::Aborted);
    assert_eq!(stage.committed_values().await, ["kept"]);
}

async fn a_failed_record_aborts_the_commit(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    let producer = stage.client.producer().transaction_version(version).max_request_size(4 << 20);
    let mut producer = producer.connect_transactional(&*stage.name).await.unwrap();
    let mut transaction = producer.begin().await.unwrap();
    transaction.send(stage.record("small")).await.unwrap();
    transaction.send(stage.record("x".repeat(2 << 20))).await.unwrap();
    let Err(TransactionError::Abort(cause)) = transaction.commit().await else { panic!() };
    assert_eq!(cause.code().unwrap(), "MESSAGE_TOO_LARGE");
    commit_one(&stage, &mut producer, "kept").await;
    assert_eq!(stage.committed_values().await, ["kept"]);
}

async fn a_successor_fences_its_predecessor(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    let mut zombie = connect(&stage, version).await;
    let mut transaction = zombie.begin().await.unwrap();
    transaction.send(stage.record("zombie")).await.unwrap().await.unwrap();
    let mut successor = connect(&stage, version).await;

    transaction.send(stage.record("zombie again")).await.unwrap();
    let Err(TransactionError::Fatal(cause)) = transaction.commit().await else { panic!() };
    assert_eq!(cause.code().unwrap(), "PRODUCER_FENCED");
    assert_eq!(zombie.begin().await.unwrap_err(), TransactionError::Fatal(cause));
    commit_one(&stage, &mut successor, "successor").await;
    assert_eq!(stage.committed_values().await, ["successor"]);
}

async fn offsets_share_the_fate_of_their_transaction(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    let mut producer = connect(&stage, version).await;
    let outsider = GroupMetadata::outsider(&*stage.name);
    for (offset, commits) in [(3, true), (7, false)] {
        let mut transaction = producer.begin().await.unwrap();
        transaction.send_offsets(&[(stage.partition(0), offset)].into(), &outsider).await.unwrap();
        if commits { transaction.commit().await } else { transaction.abort().await }.unwrap();
    }
    let mut reader = stage.member().assign([stage.partition(0)]).await.unwrap();
    reader.pause(&stage.partition(0)).unwrap();
    assert_eq!(reader.position(&stage.partition(0)).await, Ok(3));
}

async fn a_member_that_has_left_cannot_send_offsets(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    stage.write(0, ["input"]).await;
    let mut consumer = stage.member().subscribe([&*stage.name]).await.unwrap();
    take(&mut consumer, 1).await;
    let (offsets, member) = (consumer.positions(), consumer.group_metadata().unwrap());
    consumer.close().await.unwrap();

    let mut producer = connect(&stage, version).await;
    let mut transaction = producer.begin().await.unwrap();
    let error = transaction.send_offsets(&offsets, &member).await.unwrap_err();
    assert_eq!(error.cause().code().unwrap(), "UNKNOWN_MEMBER_ID");
    assert!(matches!(error, TransactionError::Abort(_)));
    assert_eq!(transaction.commit().await, Err(error));
    assert_eq!(stage.committed_offset(0).await, 0);
}

async fn a_prepared_transaction_is_committed_from_elsewhere(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    let stored = serde_json::to_string(&prepare_one(&stage, version).await).unwrap();
    let restored = serde_json::from_str(&stored).unwrap();
    stage.admin.commit_prepared(&restored).await.unwrap();
    stage.admin.commit_prepared(&restored).await.unwrap();
    assert_eq!(stage.committed_values().await, ["prepared"]);
}

async fn a_prepared_transaction_is_committed_by_its_producer(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    let mut producer = connect(&stage, version).await;
    let mut transaction = producer.begin().await.unwrap();
    transaction.send(stage.record("prepared")).await.unwrap();
    transaction.prepare().await.unwrap();
    assert!(matches!(producer.begin().await, Err(TransactionError::OutcomeUnknown(_))));
    producer.complete_commit().await.unwrap();
    commit_one(&stage, &mut producer, "next").await;
    assert_eq!(stage.committed_values().await, ["prepared", "next"]);
}

async fn a_prepared_transaction_that_was_aborted_says_so(version: TransactionVersion) {
    let stage = Stage::new(1).await;
    let prepared = prepare_one(&stage, version).await;
    stage.admin.abort_prepared(&prepared).await.unwrap();
    let commit = async || stage.admin.commit_prepared(&prepared).await;
    assert!(matches!(commit().await, Err(TransactionError::Abort(_))));
    connect(&stage, version).await;
    assert!(matches!(commit().await, Err(TransactionError::Fatal(_))));
    assert!(stage.committed_values().await.is_empty());
}
