//! The client at work, while the broker's responses are damaged. It may fail, but not panic or spin.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use arbitrary::{Arbitrary, Unstructured};
use bytes::Bytes;

use crate::stage::simulate;
use crate::workload::{Workload, relayed_client};

/// More than any workload gets from a sound broker.
const RESPONSES: u8 = 48;
const CORRELATION_ID_LEN: usize = 4;

#[derive(Arbitrary, Debug)]
struct Damage {
    /// Which response, counted over all connections.
    response: u8,
    at: u16,
    change: Change,
}

#[derive(Arbitrary, Debug)]
enum Change {
    Byte(u8),
    Short([u8; 2]),
    /// The greatest or least number of this many bytes.
    Extreme {
        width: u8,
        negative: bool,
    },
    Insert(Vec<u8>),
    Remove(u8),
    ReplaceRest(Vec<u8>),
}

pub fn check(input: &[u8]) {
    let Ok((workload, damages)) =
        <(Workload, Vec<Damage>)>::arbitrary_take_rest(Unstructured::new(input))
    else {
        return;
    };
    let seen = AtomicU8::new(0);
    let damage = move |response: Bytes| {
        let number = seen.fetch_add(1, Ordering::Relaxed);
        let due = damages.iter().filter(|damage| damage.response % RESPONSES == number);
        due.fold(response, |response, damage| damage.apply(response.into()).into())
    };
    simulate(async |cluster| {
        let client = relayed_client(cluster, Arc::new(|request| request), Arc::new(damage));
        if let Err(error) = workload.run(cluster, &client).await {
            assert!(!error.to_string().is_empty());
        }
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::noise(24)
}

impl Damage {
    fn apply(&self, mut frame: Vec<u8>) -> Vec<u8> {
        let at = CORRELATION_ID_LEN + usize::from(self.at) % (frame.len() + 1 - CORRELATION_ID_LEN);
        let (removed, inserted) = match &self.change {
            Change::Byte(byte) => (1, vec![*byte]),
            Change::Short(bytes) => (2, bytes.to_vec()),
            Change::Extreme { width, negative } => {
                let (width, extreme) =
                    (2 << (width % 3), if *negative { i64::MIN } else { i64::MAX });
                (width, extreme.to_be_bytes()[..width].to_vec())
            }
            Change::Insert(bytes) => (0, bytes.clone()),
            Change::Remove(count) => (usize::from(*count), Vec::new()),
            Change::ReplaceRest(bytes) => (frame.len(), bytes.clone()),
        };
        frame.splice(at..frame.len().min(at + removed), inserted);
        crate::mend_checksums(&mut frame);
        frame
    }
}
