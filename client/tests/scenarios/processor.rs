use std::cell::Cell;
use std::convert::Infallible;
use std::future::ready;

use ktrial_client::{GroupProtocol, Isolation, Message, ProcessError, Processor, Record, Step};

use crate::groups::under_every_protocol;
use crate::stage::{Stage, numbers, soon, value, values};

under_every_protocol!(a_second_worker_joins_without_loss_or_repeats);

async fn worker(stage: &Stage, protocol: GroupProtocol, number: u8) -> Processor {
    let consumer = stage.member().protocol(protocol).max_poll_records(5);
    let consumer = consumer.subscribe([&*stage.name]).await.unwrap();
    let producer =
        stage.client.producer().connect_transactional(format!("{}-{number}", stage.name));
    Processor::new(consumer, producer.await.unwrap()).unwrap()
}

fn copy(message: &Message, to: &str) -> [Record; 1] {
    [Record::to(to).value(value(message))]
}

async fn output(stage: &Stage, topic: &str) -> Vec<String> {
    let mut output = values(&stage.read_all(topic, Isolation::ReadCommitted).await);
    output.sort_by_key(|value| value.parse::<u32>().unwrap());
    output
}

async fn a_second_worker_joins_without_loss_or_repeats(protocol: GroupProtocol) {
    let stage = Stage::new(2).await;
    let out = stage.another_topic("out", 2).await;
    let transform = |message| ready(Ok::<_, Infallible>(copy(&message, &out)));
    let (mut first, mut second) =
        (worker(&stage, protocol, 1).await, worker(&stage, protocol, 2).await);
    stage.write(0, 0..5).await;
    assert_eq!(first.step(transform).await.unwrap(), Step::Committed(5));

    // Input keeps coming until the newcomer has had some.
    let (written, committed) = (Cell::new(5), [Cell::new(5), Cell::new(0)]);
    let work = async |worker: &mut Processor, count: &Cell<i32>| loop {
        if let Step::Committed(more) = worker.step(transform).await.unwrap() {
            count.set(count.get() + more as i32);
        }
    };
    let feed = async {
        while committed[1].get() == 0 {
            for partition in 0..2 {
                stage.write(partition, written.get()..written.get() + 5).await;
                written.set(written.get() + 5);
            }
            while committed[0].get() + committed[1].get() < written.get() {
                stage.admin.group_offsets(&stage.name).await.unwrap();
            }
        }
    };
    tokio::select! {
        () = work(&mut first, &committed[0]) => {}
        () = work(&mut second, &committed[1]) => {}
        () = feed => {}
    }
    assert_eq!(output(&stage, &out).await, numbers(0..written.get()));
}

#[tokio::test]
async fn a_failed_or_cancelled_step_is_done_again() {
    let stage = Stage::new(1).await;
    let out = stage.another_topic("out", 1).await;
    stage.write(0, 0..5).await;
    let mut worker = worker(&stage, GroupProtocol::Range, 1).await;

    let picky = |it: Message| ready(if it.offset() < 3 { Ok(copy(&it, &out)) } else { Err("no") });
    assert!(matches!(soon(worker.step(picky)).await, Err(ProcessError::Transform("no"))));

    let huge = |_| ready(Ok::<_, ()>([Record::to(&*out).value(vec![0; 2 << 20])]));
    assert!(matches!(soon(worker.step(huge)).await, Err(ProcessError::Refused(_))));

    let reached = tokio::sync::Notify::new();
    let stuck = |_| {
        reached.notify_one();
        std::future::pending::<Result<[Record; 0], ()>>()
    };
    tokio::select! {
        step = worker.step(stuck) => panic!("{step:?}"),
        () = soon(reached.notified()) => {}
    }

    let sound = |message| ready(Ok::<_, ()>(copy(&message, &out)));
    assert!(matches!(soon(worker.step(sound)).await, Ok(Step::Rewound(_))));
    assert_eq!(soon(worker.step(sound)).await.unwrap(), Step::Committed(5));
    worker.close().await.unwrap();
    assert_eq!(output(&stage, &out).await, numbers(0..5));
    assert_eq!(stage.committed_offset(0).await, 5);
}
