//! Loses orders: to be safe from duplicates, it skips each order that it has seen before.
//!
//! An abort undoes the invoice but not the memory, so the order's second delivery is skipped.

use std::collections::HashSet;

use ktrial_client::{Client, OffsetReset, Processor, Record};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::new(std::env::var("KAFKA_BOOTSTRAP_SERVERS")?);
    let producer = client.producer().connect_transactional("billing-1").await?;
    let consumer = client.consumer().group("billing").offset_reset(OffsetReset::Earliest);
    let consumer = consumer.subscribe(["orders"]).await?;

    let mut seen = HashSet::new(); // The flaw: this is no part of the transaction.
    let Err(error) = Processor::new(consumer, producer)?
        .run(|order| {
            let unseen = order.key().cloned().filter(|key| seen.insert(key.clone()));
            let invoice = unseen.map(|key| Record::to("invoices").key(key).value("due"));
            async { Ok::<_, &str>(invoice) }
        })
        .await;
    Err(error.into())
}
