//! Both pipelines under generated crashes and broker faults. `PROPTEST_CASES` sets how many.
#![cfg(test)]
#![cfg(unix)]

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use ktrial::{Api, Cluster, Promise, Rule};
use ktrial_client::{Client, Message, OffsetReset, Record};
use ktrial_pipeline::{
    BucketedFiles, ChannelProcessor, CheckpointedJob, Error, FileSink, KafkaInlet, KafkaOutlet,
    Result, Runner, Taildir, TwoPhaseSettings,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

/// One life of the pipeline: it starts, gets more input, meets faults, and is killed.
#[derive(Clone, Debug)]
struct Life {
    input: usize,
    faults: Vec<Fault>,
    lasts_ms: u64,
    /// Picks the life's settings.
    variant: usize,
}

#[derive(Clone, Debug)]
enum Fault {
    Rule(Rule),
    /// After so many milliseconds, the broker is down for a second.
    Outage(u64, i32),
}

fn lives() -> impl Strategy<Value = Vec<Life>> {
    use Api::*;
    let apis = &[
        Produce,
        Produce,
        EndTxn,
        EndTxn,
        OffsetCommit,
        JoinGroup,
        InitProducerId,
        ListTransactions,
    ];
    let late = Rule::delay(Duration::from_millis(1500));
    let actions = vec![
        Rule::drop_request(),
        Rule::drop_response(),
        Rule::error("NOT_COORDINATOR"),
        late.clone(),
    ];
    let rule = (prop::sample::select(actions), prop::sample::select(&apis[..]), 1..4u64)
        // Kafka cannot tell a late InitProducerId from a successor's. docs/pipeline.md has the limit.
        .prop_filter("unsurvivable", move |(action, api, _)| {
            (action, *api) != (&late, InitProducerId)
        })
        .prop_map(|(action, api, nth)| match (api, &action) {
            (Produce, error) if *error == Rule::error("NOT_COORDINATOR") => {
                Rule::error("NOT_LEADER_OR_FOLLOWER").api(api).nth(nth)
            }
            _ => action.api(api).nth(nth),
        });
    let fault = prop_oneof![
        5 => rule.prop_map(Fault::Rule),
        1 => (0..200u64, 1..=3).prop_map(|(after, broker)| Fault::Outage(after, broker)),
    ];
    let lasts_ms = prop_oneof![3 => 0..300u64, 1 => 0..6000u64];
    let life = (0..12usize, vec(fault, 0..3), lasts_ms, 0..6usize)
        .prop_map(|(input, faults, lasts_ms, variant)| Life { input, faults, lasts_ms, variant });
    vec(life, 1..6)
}

fn config() -> Config {
    let given = Config::default();
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { given.cases } else { 48 },
        rng_seed: if given.rng_seed == RngSeed::Random {
            RngSeed::Fixed(1)
        } else {
            given.rng_seed
        },
        failure_persistence: None,
        ..given
    }
}

fn simulate(seed: u64, test: impl AsyncFnOnce(&Cluster, Client, &Path)) {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let plan = Cluster::builder().brokers(3).topic("in", 3).topic("out", 2).seed(seed);
        let cluster = plan.set("transaction.version", 1 + seed % 2).simulate().unwrap();
        let client = Client::simulated(cluster.network()).request_timeout(Duration::from_secs(1));
        test(&cluster, client, TempDir::new().unwrap().path()).await;
    });
}

impl Life {
    /// Gives the error if the pipeline ended before it was killed.
    async fn live(
        &self,
        cluster: &Cluster,
        pipeline: impl Future<Output = Result<()>>,
    ) -> Option<Error> {
        let faults = async {
            for fault in &self.faults {
                match fault {
                    Fault::Rule(rule) => _ = cluster.add_fault(rule.clone()).unwrap(),
                    &Fault::Outage(after, broker) => {
                        sleep(Duration::from_millis(after)).await;
                        cluster.stop_broker(broker).unwrap();
                        sleep(Duration::from_secs(1)).await;
                        cluster.start_broker(broker).unwrap();
                    }
                }
            }
        };
        let (_, ended) =
            tokio::join!(biased; faults, timeout(Duration::from_millis(self.lasts_ms), pipeline));
        cluster.faults().iter().for_each(|rule| cluster.fault(rule.id).unwrap().remove().unwrap());
        // A request that was on its way when its sender died has arrived before the next life.
        sleep(Duration::from_millis(5)).await;
        ended.ok()?.err()
    }

    fn calm() -> Self {
        Self { input: 1, faults: Vec::new(), lasts_ms: 30_000, variant: 0 }
    }
}

async fn logs_to_files(client: &Client, folder: &Path, variant: usize) -> Result<()> {
    let inlet = match variant % 2 {
        0 => KafkaInlet::new(client.producer().connect().await?, "in"),
        _ => {
            let producer = client.producer().transaction_timeout(Duration::from_secs(10));
            KafkaInlet::transactional(producer.connect_transactional("tail").await?, "in")
        }
    };
    let source =
        Taildir::open(folder.join("positions.json"), ChannelProcessor::new("kafka", inlet))?;
    let member = client.consumer().group("files").offset_reset(OffsetReset::Earliest);
    let member =
        member.session_timeout(Duration::from_secs(6)).heartbeat_interval(Duration::from_secs(1));
    let outlet = KafkaOutlet::new(member.subscribe(["in"]).await?)?;
    let mut runner = Runner::new();
    runner.source("tail", source.batch_size(3).follow(folder, r"app.*\.log")?);
    runner.sink(
        "files",
        FileSink::new(outlet, BucketedFiles::new(folder, "out/lines")?).batch_size(4),
    );
    Err(runner.halted().await)
}

async fn copy(client: &Client, folder: &Path, variant: usize) -> Result<()> {
    let settings = TwoPhaseSettings::new(client.clone(), "copy").parallelism(1 + variant % 3);
    let mut job = CheckpointedJob::restore(&settings, "in", folder).await?;
    let copy = |message: &Message| message.key().map(|key| Record::to("out").key(key.clone()));
    loop {
        job.step(Duration::from_millis(40), copy).await?;
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn taildir_to_kafka_channel_to_files_is_at_least_once(seed in 0..1000u64, lives in lives()) {
        simulate(seed, async |cluster, client, folder| {
            let mut written = 0;
            for (number, life) in lives.iter().chain([&Life::calm()]).enumerate() {
                let mut log = File::options().create(true).append(true).open(folder.join("app.log")).unwrap();
                for _ in 0..life.input {
                    written += 1;
                    writeln!(log, "{written}").unwrap();
                }
                if life.variant % 3 == 1 {
                    fs::rename(folder.join("app.log"), folder.join(format!("app.{number}.log"))).unwrap();
                }
                life.live(cluster, logs_to_files(&client, folder, life.variant)).await;
                if life.variant % 3 != 2 {
                    _ = cluster.evict_group("files");
                }
            }

            let files = fs::read_dir(folder.join("out")).unwrap();
            let text: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
            let delivered: BTreeSet<u32> = text.lines().map(|line| line.parse().unwrap()).collect();
            assert_eq!(delivered, (1..=written).collect());
        });
    }

    #[test]
    fn kafka_to_two_phase_sink_is_exactly_once(seed in 0..1000u64, lives in lives()) {
        simulate(seed, async |cluster, client, folder| {
            cluster.promise(Promise::exactly_once("in", "out")).unwrap();
            for (number, life) in lives.iter().chain([&Life::calm()]).enumerate() {
                let input = (0..life.input).map(|line| (format!("{number}-{line}"), ""));
                cluster.write("in", input).unwrap();
                cluster.write_aborted("in", [("aborted", "")]).unwrap();
                let error = life.live(cluster, copy(&client, folder, life.variant)).await;
                assert!(!matches!(error, Some(Error::DataLoss { .. })), "{error:?}\n{}", cluster.history());
            }

            let keys = |topic| {
                let records = cluster.committed_records(topic).unwrap();
                let mut keys: Vec<_> = records.into_iter().map(|record| record.key).collect();
                keys.sort();
                keys
            };
            let verdict = cluster.verdict();
            assert!(keys("in") == keys("out") && verdict.held(), "{verdict}\n{}", cluster.state());
        });
    }
}
