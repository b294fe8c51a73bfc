//! Run with: cargo test

use std::time::Duration;

use ktrial::{Api, Cluster, Rule};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};

const TIMEOUT: Duration = Duration::from_secs(60);

#[test]
fn an_order_is_stored_once_when_the_reply_to_its_commit_is_lost()
-> Result<(), Box<dyn std::error::Error>> {
    let cluster = Cluster::builder().topic("orders", 1).start()?;
    let lost_reply = cluster.add_fault(Rule::drop_response().api(Api::EndTxn))?;

    let producer: ThreadedProducer<DefaultProducerContext> = ClientConfig::new()
        .set("bootstrap.servers", cluster.bootstrap_servers())
        .set("transactional.id", "checkout")
        .create()?;
    producer.init_transactions(TIMEOUT)?;
    producer.begin_transaction()?;
    let order = BaseRecord::to("orders").key("17").payload("two teas");
    producer.send(order).map_err(|(error, _)| error)?;
    producer.commit_transaction(TIMEOUT)?;

    assert_eq!(lost_reply.hits(), 1);
    let orders = cluster.committed_records("orders")?;
    assert_eq!(orders.iter().map(|order| order.value_text()).collect::<Vec<_>>(), ["two teas"]);
    Ok(())
}
