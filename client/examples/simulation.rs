//! Puts a billing worker through lost replies and a transaction timeout, under five seeds.
//!
//! Run it with `cargo run -p ktrial-client --example simulation`.

use std::convert::Infallible;
use std::error::Error;
use std::time::Duration;

use ktrial::{Api, Cluster, Rule, Until};
use ktrial_client::{Client, Message, OffsetReset, Processor, Record};

/// The application. It knows nothing of the simulation: in production it gets `Client::new`.
async fn billing(client: &Client) -> Result<Infallible, Box<dyn Error>> {
    let orders = client.consumer().group("billing").offset_reset(OffsetReset::Earliest);
    let orders = orders.max_poll_records(3).subscribe(["orders"]).await?;
    let invoices = client.producer().connect_transactional("billing-1").await?;
    let invoice = async |order: Message| {
        let number = order.key().cloned().ok_or("an order has no number")?;
        Ok::<_, &str>([Record::to("invoices").key(number)])
    };
    Ok(Processor::new(orders, invoices)?.run(invoice).await?)
}

async fn trial(seed: u64) -> Result<(), Box<dyn Error>> {
    let plan = Cluster::builder().brokers(3).topic("orders", 2).topic("invoices", 2);
    let cluster = plan.seed(seed).simulate()?;
    let client = Client::simulated(cluster.network());
    cluster.write("orders", (0..10).map(|number| (number.to_string(), "one tea")))?;

    cluster.add_fault(Rule::drop_response().api(Api::Produce).times(2))?;
    // The commit arrives after the transaction has timed out. Those minutes take no real time.
    cluster.add_fault(Rule::delay(Duration::from_secs(90)).api(Api::EndTxn).nth(2).times(3))?;

    let restarts = async {
        loop {
            let Err(error) = billing(&client).await;
            println!("seed {seed}: restarting because {error}");
        }
    };
    let done = Until::records_committed("invoices", 10).timeout(Duration::from_secs(600));
    tokio::select! {
        biased; // Without this, tokio would make a random choice that the seed does not fix.
        done = cluster.wait_async(done) => done?,
        () = restarts => {}
    }

    let invoices = cluster.committed_records("invoices")?;
    let mut numbers: Vec<_> = invoices.iter().map(|invoice| invoice.key_text()).collect();
    numbers.sort();
    assert_eq!(numbers.concat(), "0123456789", "seed {seed}");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    for seed in 0..5 {
        // A runtime for each seed, so that no task outlives its cluster.
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build()?.block_on(trial(seed))?;
    }
    Ok(())
}

#[test]
fn every_order_is_billed_once() -> Result<(), Box<dyn Error>> {
    main()
}
