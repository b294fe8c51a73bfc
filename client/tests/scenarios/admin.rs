use std::time::Duration;

use ktrial_client::{Isolation, NewTopic, TransactionState};

use crate::stage::{Stage, soon};

#[tokio::test]
async fn topics_are_created_once_and_deleted_once() {
    let stage = Stage::new(2).await;
    let Stage { admin, name, .. } = &stage;
    assert_eq!(admin.partitions(name).await.unwrap(), [stage.partition(0), stage.partition(1)]);
    assert!(admin.list_topics().await.unwrap().contains(name));
    let again = admin.create_topic(NewTopic::new(&**name, 1)).await;
    assert_eq!(again.unwrap_err().code().unwrap(), "TOPIC_ALREADY_EXISTS");

    admin.delete_topic(name).await.unwrap();
    let again = admin.delete_topic(name).await;
    assert_eq!(again.unwrap_err().code().unwrap(), "UNKNOWN_TOPIC_OR_PARTITION");
    soon(async { while admin.partitions(name).await.is_ok() {} }).await;
}

#[tokio::test]
async fn offsets_of_logs_and_of_groups_are_listed() {
    let stage = Stage::new(2).await;
    let Stage { admin, name, .. } = &stage;
    stage.write(1, 0..3).await;
    let both = |first, second| [(stage.partition(0), first), (stage.partition(1), second)].into();
    assert_eq!(admin.start_offsets(name).await, Ok(both(0, 0)));
    assert_eq!(admin.end_offsets(name, Isolation::ReadCommitted).await, Ok(both(0, 3)));

    assert!(admin.group_offsets(name).await.unwrap().is_empty());
    assert_eq!(admin.describe_group(name).await.unwrap_err().code().unwrap(), "GROUP_ID_NOT_FOUND");
    admin.set_group_offsets(name, &both(0, 2)).await.unwrap();
    assert_eq!(admin.group_offsets(name).await, Ok(both(0, 2)));
    assert!(admin.list_groups().await.unwrap().contains(name));
    assert_eq!(admin.describe_group(name).await.unwrap().state, "Empty");
}

#[tokio::test]
async fn an_open_transaction_is_listed_and_described() {
    let stage = Stage::new(1).await;
    let Stage { admin, name, .. } = &stage;
    let unknown = admin.describe_transaction(name).await.unwrap_err();
    assert_eq!(unknown.code().unwrap(), "TRANSACTIONAL_ID_NOT_FOUND");

    let producer = stage.client.producer().transaction_timeout(Duration::from_secs(77));
    let mut producer = producer.connect_transactional(&**name).await.unwrap();
    let producer_id = producer.producer_id();
    let mut transaction = producer.begin().await.unwrap();
    transaction.send(stage.record("a")).await.unwrap().await.unwrap();

    let open = admin.describe_transaction(name).await.unwrap();
    assert_eq!(
        (open.state, open.producer_id, open.epoch),
        (TransactionState::Ongoing, producer_id, 0)
    );
    assert_eq!((open.timeout.as_secs(), open.partitions), (77, vec![stage.partition(0)]));
    let listed = admin.list_transactions().await.unwrap();
    let listed = listed.iter().find(|listed| listed.transactional_id == *name).unwrap();
    assert_eq!((listed.state, listed.producer_id), (TransactionState::Ongoing, producer_id));
    transaction.abort().await.unwrap();
}
