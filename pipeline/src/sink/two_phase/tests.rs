use tempfile::TempDir;

use super::checkpoint::Store;
use super::*;
use crate::testing::{Kafka, TOPIC};

const TIMEOUT: Duration = Duration::from_secs(900);

async fn start() -> (Kafka, TwoPhaseSettings, TwoPhaseSink) {
    let kafka = Kafka::new(1);
    let settings = TwoPhaseSettings::new(kafka.client.clone(), "job");
    let sink = TwoPhaseSink::restore(&settings, 0, &[]).await.unwrap();
    (kafka, settings, sink)
}

async fn checkpoint(sink: &mut TwoPhaseSink, value: &'static str) -> SinkState {
    sink.write(Record::to(TOPIC).value(value)).await.unwrap();
    sink.pre_commit().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn scenario_15_resume() {
    // Faulty: the saved id is initialised again, which aborts its transaction.
    let (kafka, settings, mut sink) = start().await;
    let saved = [checkpoint(&mut sink, "a").await];
    settings.initialise(0, saved[0].checkpoint()).await.unwrap();
    TwoPhaseSink::restore(&settings, 0, &saved).await.unwrap_err();
    assert!(kafka.committed(TOPIC).is_empty());

    let (kafka, settings, mut sink) = start().await;
    let saved = [checkpoint(&mut sink, "a").await];
    for _crash in 0..2 {
        TwoPhaseSink::restore(&settings, 0, &saved).await.unwrap();
        assert_eq!(kafka.committed(TOPIC), ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn scenario_16_missed_notification() {
    async fn visible_after_notifying_only_the_second(only_that_one: bool) -> Vec<String> {
        let (kafka, _, mut sink) = start().await;
        for value in ["a", "b", "c"] {
            checkpoint(&mut sink, value).await;
        }
        sink.state.pending.retain(|(checkpoint, _)| !only_that_one || *checkpoint == 2);
        sink.commit(2).await.unwrap();
        kafka.committed(TOPIC)
    }

    // The first stays open, and hides the second behind it.
    assert!(visible_after_notifying_only_the_second(true).await.is_empty());
    assert_eq!(visible_after_notifying_only_the_second(false).await, ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn scenario_17_lingering() {
    async fn crash_two_checkpoints_ahead() -> (Kafka, TwoPhaseSettings) {
        let (kafka, settings, mut sink) = start().await;
        checkpoint(&mut sink, "unsaved").await;
        checkpoint(&mut sink, "unsaved").await;
        (kafka, settings)
    }

    let (kafka, settings) = crash_two_checkpoints_ahead().await;
    let mut sink = TwoPhaseSink::inherit(&settings, 0, &[]).unwrap();
    sink.begin().await.unwrap();
    sink.write(Record::to(TOPIC).value("a")).await.unwrap();
    sink.current.take().unwrap().commit().await.unwrap();
    assert!(kafka.committed(TOPIC).is_empty());
    kafka.cluster.advance_clock(TIMEOUT);
    assert_eq!(kafka.committed(TOPIC), ["a"]);

    let (kafka, settings) = crash_two_checkpoints_ahead().await;
    let mut sink = TwoPhaseSink::restore(&settings, 0, &[]).await.unwrap();
    sink.write(Record::to(TOPIC).value("a")).await.unwrap();
    sink.current.take().unwrap().commit().await.unwrap();
    assert_eq!(kafka.committed(TOPIC), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn scenario_18_timeout() {
    let (kafka, settings, mut sink) = start().await;
    let saved = [checkpoint(&mut sink, "a").await];
    kafka.cluster.advance_clock(TIMEOUT + Duration::from_secs(1));

    let refused = TwoPhaseSink::restore(&settings, 0, &saved).await.unwrap_err();
    assert!(matches!(&refused, Error::DataLoss { transactional_id: id, .. } if id == "job-0-1"));
    assert!(!refused.is_retriable());

    // Faulty: the failure is logged, and the job goes on without the record.
    let mut sink = TwoPhaseSink::inherit(&settings, 0, &saved).unwrap();
    sink.commit(1).await.unwrap_or_else(|_| sink.state.pending.clear());
    sink.begin().await.unwrap();
    checkpoint(&mut sink, "b").await;
    sink.commit(2).await.unwrap();
    assert_eq!(kafka.committed(TOPIC), ["b"]);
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
    let (store, path) =
        (Store::open(folder.path()).unwrap(), folder.path().join("checkpoint.json"));

    std::fs::write(&path, SAMPLE).unwrap();
    store.save(&store.load().unwrap()).unwrap();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), SAMPLE);

    std::fs::write(&path, r#"{"format": 2}"#).unwrap();
    assert!(store.load().unwrap_err().to_string().contains("needs a newer release"));
}
