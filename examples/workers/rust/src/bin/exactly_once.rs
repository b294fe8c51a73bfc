//! Bills each order exactly once. A `Processor` commits each poll's invoices and offsets together,
//! and rewinds after an abort.

use ktrial_client::{Client, OffsetReset, Processor, Record};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::new(std::env::var("KAFKA_BOOTSTRAP_SERVERS")?);
    let producer = client.producer().connect_transactional("billing-1").await?;
    let consumer = client.consumer().group("billing").offset_reset(OffsetReset::Earliest);
    let consumer = consumer.subscribe(["orders"]).await?;

    let Err(error) = Processor::new(consumer, producer)?
        .run(|order| async move {
            let key = order.key().cloned().ok_or("an order has no key")?;
            Ok::<_, &str>([Record::to("invoices").key(key).value("due")])
        })
        .await;
    Err(error.into())
}
