//! Bills each order in three instalments, exactly once: all three commit with the order's offset.
//!
//! Any error ends the process, and the next start resumes from what was committed.

use ktrial_client::{Client, OffsetReset, Offsets, Record};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::new(std::env::var("KAFKA_BOOTSTRAP_SERVERS")?);
    let mut producer = client.producer().connect_transactional("billing-1").await?;
    let consumer = client.consumer().group("billing").offset_reset(OffsetReset::Earliest);
    let mut consumer = consumer.subscribe(["orders"]).await?;

    loop {
        let order = consumer.recv().await?;
        let key = order.key().ok_or("an order has no key")?;
        let mut transaction = producer.begin().await?;
        for month in ["April", "May", "June"] {
            transaction.send(Record::to("invoices").key(key.clone()).value(month)).await?;
        }
        let offsets = Offsets::from([(order.partition().clone(), order.offset() + 1)]);
        transaction.send_offsets(&offsets, &consumer.group_metadata()?).await?;
        transaction.commit().await?;
    }
}
