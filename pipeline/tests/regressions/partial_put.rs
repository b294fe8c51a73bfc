//! Flume's Kafka channel commits a put by sending its records, with no Kafka transaction. If one
//! partition refuses its share, the commit fails although the other records are stored. The source
//! tries again, and stores those twice.
//!
//! `KafkaInlet::new` works in the same way, so it is the flawed part here.

use ktrial::{Api, Rule};
use ktrial_pipeline::{Event, Format, Inlet, KafkaInlet};

use crate::testing::{Kafka, TOPIC};

async fn a_failed_put_stores_nothing(inlet: impl AsyncFn(&Kafka) -> KafkaInlet) {
    let kafka = Kafka::new(2);
    let mut inlet = inlet(&kafka).await.format(Format::Body).partition_header("partition");
    kafka.cluster.add_fault(Rule::error("INVALID_RECORD").api(Api::Produce).partition(1)).unwrap();

    for succeeds in [false, true] {
        let mut put = inlet.begin();
        put.put(Event::new("a").header("partition", 0)).unwrap();
        put.put(Event::new("b").header("partition", 1)).unwrap();
        assert_eq!(put.commit().await.is_ok(), succeeds);
    }

    let stored = kafka.committed(TOPIC).join(" ");
    assert!(stored == "a b", "the channel holds {stored}");
}

async fn transactional(kafka: &Kafka) -> KafkaInlet {
    let producer = kafka.client.producer().connect_transactional("puts").await.unwrap();
    KafkaInlet::transactional(producer, TOPIC)
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_failed_put_stores_nothing(transactional).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the channel holds a a b")]
async fn flumes_fails() {
    a_failed_put_stores_nothing(Kafka::inlet).await;
}
