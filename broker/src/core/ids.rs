//! Fresh identifiers, without randomness.

use uuid::Uuid;

/// Hands out ids that depend only on the seed and on how many came before.
#[derive(Clone, Debug)]
pub(crate) struct Ids {
    state: u64,
    next_producer_id: i64,
}

impl Ids {
    pub(crate) fn new(seed: u64) -> Self {
        Self { state: seed, next_producer_id: 0 }
    }

    pub(crate) fn producer_id(&mut self) -> i64 {
        self.next_producer_id += 1;
        self.next_producer_id - 1
    }

    pub(crate) fn next_producer_id(&self) -> i64 {
        self.next_producer_id
    }

    pub(crate) fn skip_to_producer_id(&mut self, next: i64) {
        self.next_producer_id = self.next_producer_id.max(next);
    }

    /// A version 4 UUID, as Kafka uses for topics and group members.
    pub(crate) fn uuid(&mut self) -> Uuid {
        // Kafka never lets the base64 form start with a dash, which tools would take for a flag.
        let (high, low) = (self.scrambled() >> 1, self.scrambled());
        let bytes = Uuid::from_u64_pair(high, low).into_bytes();
        uuid::Builder::from_random_bytes(bytes).into_uuid()
    }

    /// The SplitMix64 generator.
    pub(crate) fn scrambled(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }
}
