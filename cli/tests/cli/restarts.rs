//! `ktrial serve --data-dir`, killed and short of room.

use std::cell::Cell;
use std::error::Error;
use std::time::Duration;

use ktrial_client::{Client, GroupMetadata, Offsets, Record, TopicPartition};
use serde_json::json;

use crate::server::Server;

const KILLS: usize = 200;
const PARTITIONS: usize = 3;

/// Commits transaction after transaction. Each has its number in every partition, and as an offset.
async fn load(
    address: &str,
    begun: &Cell<i64>,
    acknowledged: &mut Vec<i64>,
) -> Result<(), Box<dyn Error>> {
    let producer = Client::new(address).producer().linger(Duration::ZERO);
    let mut producer = producer.connect_transactional("load").await?;
    loop {
        let number = begun.replace(begun.get() + 1);
        let mut transaction = producer.begin().await?;
        for partition in 0..PARTITIONS as i32 {
            transaction
                .send(Record::to("orders").partition(partition).value(number.to_string()))
                .await?;
        }
        let offsets = Offsets::from([(TopicPartition::new("orders", 0), number)]);
        transaction.send_offsets(&offsets, &GroupMetadata::outsider("load")).await?;
        transaction.commit().await?;
        acknowledged.push(number);
    }
}

#[tokio::test]
async fn two_hundred_kills_lose_nothing_acknowledged_and_tear_no_transaction() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--topic", "orders:3", "--data-dir", folder.path().to_str().unwrap()];
    let (begun, mut acknowledged, mut random) =
        (Cell::new(0), Vec::new(), fastrand::Rng::with_seed(1));

    for _ in 0..=KILLS {
        let server = Server::start(&flags);
        let records = server.get("/topics/orders/records")["records"].take();
        let mut stored = vec![Vec::<i64>::new(); PARTITIONS];
        for record in records.as_array().unwrap() {
            let number = record["value"].as_str().unwrap().parse().unwrap();
            stored[record["partition"].as_u64().unwrap() as usize].push(number);
        }
        assert!(stored.iter().all(|numbers| *numbers == stored[0]), "torn: {stored:?}");
        assert!(acknowledged.iter().all(|number| stored[0].binary_search(number).is_ok()));
        assert_eq!(
            server.get("/groups/load/offsets")["offsets"][0]["offset"],
            json!(stored[0].last())
        );

        // The kill comes a random few microseconds to milliseconds after some request has arrived.
        let apis = ["InitProducerId", "Produce", "Produce", "TxnOffsetCommit", "EndTxn", "EndTxn"];
        let api = random.choice(apis).unwrap();
        let nth = if api == "InitProducerId" { 1 } else { random.u32(1..4) };
        let cue = match random.bool() && api == "EndTxn" {
            true => {
                json!({"action": "hold_markers", "after": random.usize(..=PARTITIONS), "nth": nth})
            }
            false => json!({"api": api, "action": "delay", "ms": 0, "nth": nth}),
        };
        let cue = json!({"until": "fault_hit", "id": server.post("/faults", cue)["id"]});
        let (address, spins) = (server.bootstrap.clone(), random.u32(..100_000));
        let kill = tokio::task::spawn_blocking(move || {
            server.post("/wait", cue);
            (0..spins).for_each(|_| std::hint::spin_loop());
        });
        tokio::select! {
            killed = kill => killed.unwrap(),
            ended = load(&address, &begun, &mut acknowledged) => panic!("{ended:?}"),
        }
    }
    assert!(acknowledged.len() > KILLS / 4, "only {} were acknowledged", acknowledged.len());
}

#[tokio::test]
async fn a_full_disk_gives_the_storage_error_and_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--topic", "orders", "--data-dir", folder.path().to_str().unwrap()];
    let server = Server::start_after("trap '' XFSZ; ulimit -f 64", &flags);
    let producer =
        Client::new(&server.bootstrap).producer().delivery_timeout(Duration::from_secs(2));
    let producer = producer.connect().await.unwrap();

    let mut acknowledged = 0;
    let failure = loop {
        match producer.send(Record::to("orders").value(vec![b'x'; 5000])).await.unwrap().await {
            Ok(_) => acknowledged += 1,
            Err(failure) => break failure,
        }
    };

    assert!(failure.cause().code().is_some_and(|code| code == "KAFKA_STORAGE_ERROR"), "{failure}");
    drop(server);
    let records = Server::start(&flags).get("/topics/orders/records");
    assert!(acknowledged > 0 && records["records"].as_array().unwrap().len() == acknowledged);
}
