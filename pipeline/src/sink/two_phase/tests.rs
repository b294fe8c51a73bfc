use tempfile::TempDir;

use super::checkpoint::Store;
use super::*;
use crate::testing::{Kafka, TOPIC};

async fn checkpoint(sink: &mut TwoPhaseSink, value: &'static str) -> SinkState {
    sink.write(Record::to(TOPIC).value(value)).await.unwrap();
    sink.pre_commit().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn one_subtask_finishes_the_work_of_three() {
    let kafka = Kafka::new(1);
    let settings = TwoPhaseSettings::new(kafka.client.clone(), "job").parallelism(3);
    let mut saved = Vec::new();
    for (subtask, value) in ["a", "b", "c"].into_iter().enumerate() {
        let mut sink = TwoPhaseSink::restore(&settings, subtask, &[]).await.unwrap();
        saved.push(checkpoint(&mut sink, value).await);
        checkpoint(&mut sink, "unsaved").await;
    }
    let neighbour = TwoPhaseSettings::new(kafka.client.clone(), "job-0");
    checkpoint(&mut TwoPhaseSink::restore(&neighbour, 0, &[]).await.unwrap(), "not ours").await;

    TwoPhaseSink::restore(&settings.parallelism(1), 0, &saved).await.unwrap();

    assert_eq!(kafka.committed(TOPIC), ["a", "b", "c"]);
    let open = kafka.cluster.state().transactions.into_iter().filter(|txn| txn.open);
    assert!(open.map(|txn| txn.transactional_id).eq(["job-0-0-1"]));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_was_closed_can_be_restored_after_its_ids_have_expired() {
    let (kafka, folder) = (Kafka::new(1), TempDir::new().unwrap());
    let settings = TwoPhaseSettings::new(kafka.client.clone(), "job");
    let copy = |message: &ktrial_client::Message| {
        [Record::to("copy").value(message.value().unwrap().clone())]
    };

    for value in ["a", "b"] {
        kafka.cluster.write(TOPIC, [("key", value)]).unwrap();
        let mut job = CheckpointedJob::restore(&settings, TOPIC, folder.path()).await.unwrap();
        let rival = CheckpointedJob::restore(&settings, TOPIC, folder.path()).await;
        assert!(matches!(rival, Err(Error::Usage(_))));
        assert_eq!(job.step(Duration::from_secs(1), copy).await.unwrap(), 1);
        job.close().await.unwrap();
        assert_eq!(kafka.committed("copy"), [value]);
        kafka.cluster.advance_clock(Duration::from_secs(8 * 24 * 3600));
    }
    assert_eq!(
        kafka.cluster.state().topics.iter().find(|it| it.name == "copy").unwrap().partitions[0]
            .end_offset,
        4
    );
}

#[test]
fn a_checkpoint_of_format_1_opens_and_a_newer_one_is_refused() {
    const SAMPLE: &str = r#"{"format":1,"offsets":[["orders",2,17]],"sinks":[{"checkpoint":3,"pending":[[3,{"transactional_id":"job-0-3","producer_id":5,"epoch":1,"version":"V2","empty":false}]]}]}"#;
    let folder = TempDir::new().unwrap();
    let (store, path) = (Store::new(folder.path()), folder.path().join("checkpoint.json"));

    std::fs::write(&path, SAMPLE).unwrap();
    store.save(&store.load().unwrap()).unwrap();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), SAMPLE);

    std::fs::write(&path, r#"{"format": 2}"#).unwrap();
    assert!(store.load().unwrap_err().to_string().contains("needs a newer release"));
}
