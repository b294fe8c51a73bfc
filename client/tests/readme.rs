//! The README's test in Rust.

use ktrial::{Api, Cluster, Rule};
use ktrial_client::{Client, Record};

#[tokio::test]
async fn a_lost_reply_does_not_repeat_an_order() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = Cluster::builder().topic("orders", 3).start()?;
    cluster.add_fault(Rule::drop_response().api(Api::Produce))?;

    let client = Client::new(cluster.bootstrap_servers()); // or any other Kafka client
    let mut producer = client.producer().connect_transactional("checkout").await?;
    let mut transaction = producer.begin().await?;
    transaction.send(Record::to("orders").value("two coffees")).await?;
    transaction.commit().await?;

    cluster.check_faults_fired()?;
    assert_eq!(cluster.committed_records("orders")?.len(), 1);
    Ok(())
}

#[test]
fn the_readme_shows_that_test() -> std::io::Result<()> {
    let readme = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../README.md"))?;
    let shown = readme.split("```").find_map(|block| block.strip_prefix("rust\n"));

    assert!(shown.is_some_and(|shown| include_str!("readme.rs").contains(shown)));
    Ok(())
}
