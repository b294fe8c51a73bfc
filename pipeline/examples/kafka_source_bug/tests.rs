use ktrial_pipeline::{Error, Outlet};

use super::*;

#[tokio::test(start_paused = true)]
async fn scenario_12_mutation() {
    async fn after_a_full_channel(parts: Parts) -> (Plant, Result<usize, Error>) {
        let plant = Plant::new().await.unwrap();
        let mut source = plant.source(parts, true).await.unwrap();
        assert!(matches!(source.step().await, Err(Error::ChannelFull)));
        plant.sink(Parts::Ours).unwrap().step().await.unwrap();
        let result = source.step().await;
        (plant, result)
    }

    let (plant, result) = after_a_full_channel(Parts::Flume).await;
    assert!(matches!(result, Err(Error::Interceptor(_))));
    assert_eq!(plant.committed_offset().unwrap(), 0);

    let (plant, result) = after_a_full_channel(Parts::Ours).await;
    assert_eq!((result.unwrap(), plant.committed_offset().unwrap()), (1, 1));
    let event = plant.clogged.outlet().begin().take().await.unwrap().unwrap();
    assert_eq!(event.body, r#"[{"language":"c","name":"ada"},{"language":"go","name":"ada"}]"#);
}

#[tokio::test(start_paused = true)]
async fn scenario_13_five_thousand_and_four_thousand() {
    async fn after_three_attempts(parts: Parts) -> (usize, usize, usize) {
        let plant = Plant::new().await.unwrap();
        let mut sink = plant.sink(parts).unwrap();
        for _ in 0..3 {
            assert_eq!(sink.step().await.is_ok(), parts == Parts::Ours);
        }
        (plant.lines_written().unwrap(), plant.clogged.len(), plant.dead_letters.len())
    }

    assert_eq!(after_three_attempts(Parts::Flume).await, (12_000, 5000, 0));
    assert_eq!(after_three_attempts(Parts::Ours).await, (4999, 0, 1));
}

#[tokio::test(start_paused = true)]
async fn scenario_14_contamination() {
    async fn copies_after_three_refusals(parts: Parts) -> (usize, usize) {
        let plant = Plant::new().await.unwrap();
        let mut source = plant.source(parts, false).await.unwrap();
        for _ in 0..3 {
            assert!(matches!(source.step().await, Err(Error::ChannelFull)));
            assert_eq!(plant.committed_offset().unwrap(), 0);
        }
        plant.sink(Parts::Ours).unwrap().step().await.unwrap();
        source.step().await.unwrap();
        (plant.healthy.len(), plant.clogged.len())
    }

    assert_eq!(copies_after_three_refusals(Parts::Flume).await, (4, 1));
    assert_eq!(copies_after_three_refusals(Parts::Ours).await, (1, 1));
}

#[test]
fn the_story_runs() {
    main().unwrap();
}
