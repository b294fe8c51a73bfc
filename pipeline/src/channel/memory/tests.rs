use tokio::time::Instant;

use super::*;
use crate::testing::{channel_of, drain, put_all, take_some};

#[tokio::test(start_paused = true)]
async fn a_take_that_is_dropped_while_open_rolls_back() {
    let channel = channel_of(1..=2).await;
    let mut outlet = channel.outlet();
    let mut take = outlet.begin();
    take.take().await.unwrap();

    drop(take);

    assert_eq!(drain(&mut channel.outlet()).await, ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn taken_events_keep_their_room_until_the_commit() {
    let channel = MemoryChannel::new(3, 3).unwrap();
    let (mut inlet, mut outlet) = (channel.inlet(), channel.outlet());
    put_all(&mut inlet, 1..=2).await.unwrap();
    let mut take = outlet.begin();
    take_some(&mut take, 2).await;

    let start = Instant::now();
    assert!(matches!(put_all(&mut inlet, 3..=4).await, Err(Error::ChannelFull)));
    assert_eq!((start.elapsed(), channel.len()), (Duration::from_secs(3), 2));

    let (put, committed) = tokio::join!(biased; put_all(&mut inlet, 3..=4), take.commit());
    put.and(committed).unwrap();
    assert_eq!(start.elapsed(), Duration::from_secs(3), "the commit wakes the put");
    assert_eq!(drain(&mut outlet).await, ["3", "4"]);
}

#[tokio::test(start_paused = true)]
async fn a_transaction_is_bounded_and_unseen_until_its_commit() {
    assert!(matches!(MemoryChannel::new(1, 2), Err(Error::Usage(_))));
    let channel = MemoryChannel::new(10, 1).unwrap();
    let (mut inlet, mut outlet) = (channel.inlet(), channel.outlet());

    let mut put = inlet.begin();
    put.put(Event::new("1")).unwrap();
    assert!(matches!(put.put(Event::new("2")), Err(Error::TransactionTooLarge(1))));
    assert_eq!(outlet.begin().take().await.unwrap(), None);
    put.commit().await.unwrap();

    let mut take = outlet.begin();
    assert_eq!(take_some(&mut take, 1).await, ["1"]);
    assert!(matches!(take.take().await, Err(Error::TransactionTooLarge(1))));
}
