//! How one bad event clogs a channel, wedges Flume's Kafka source and floods a healthy channel.
//!
//! Run it with `cargo run -p ktrial-pipeline --example kafka_source_bug`.

mod faulty;
mod plant;

use ktrial_pipeline::{BoxError, Stage};

use crate::plant::{BATCH, Parts, Plant, RECORD, WRITABLE};

async fn attempt(name: &str, stage: &mut dyn Stage) {
    match stage.step().await {
        Ok(count) => println!("    {name}: done with {count}"),
        Err(error) => println!("    {name}: {error}"),
    }
}

async fn tell(parts: Parts) -> Result<(), BoxError> {
    println!("  The sink takes {BATCH} events at a time, and can write only the first {WRITABLE}.");
    let plant = Plant::new().await?;
    let mut sink = plant.sink(parts)?;
    for _ in 0..3 {
        if !plant.clogged.is_empty() {
            attempt("sink", &mut *sink).await;
        }
    }
    let (written, left, dead) =
        (plant.lines_written()?, plant.clogged.len(), plant.dead_letters.len());
    println!("    => lines written: {written}, events left: {left}, dead letters: {dead}");

    println!("  While that channel is full, the source intercepts {RECORD}.");
    let plant = Plant::new().await?;
    let mut source = plant.source(parts, true).await?;
    attempt("source", &mut *source).await;
    plant.sink(Parts::Ours)?.step().await?;
    attempt("source, once there is room", &mut *source).await;
    println!("    => committed offset: {}", plant.committed_offset()?);

    println!("  With no interceptor, the source is refused three times before there is room.");
    let plant = Plant::new().await?;
    let mut source = plant.source(parts, false).await?;
    for _ in 0..3 {
        source.step().await.err().ok_or("the channel should be full")?;
    }
    plant.sink(Parts::Ours)?.step().await?;
    source.step().await?;
    println!("    => copies in the healthy channel beside it: {}", plant.healthy.len());
    Ok(())
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), BoxError> {
    println!("As Flume does it");
    tell(Parts::Flume).await?;
    println!("\nAs ktrial-pipeline does it");
    tell(Parts::Ours).await
}

#[test]
fn the_story_runs() -> Result<(), BoxError> {
    main()
}
