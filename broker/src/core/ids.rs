//! Fresh identifiers, without randomness.

use uuid::Uuid;

/// As in Kafka, producer ids are set aside a block at a time, and a restart skips the rest of one.
const PRODUCER_ID_BLOCK: i64 = 1000;

/// Hands out ids that depend only on the seed and on how many came before.
#[derive(Clone, Debug)]
pub(crate) struct Ids {
    seed: u64,
    /// How many scrambled numbers have been given out.
    drawn: u64,
    next_producer_id: i64,
}

impl Ids {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed, drawn: 0, next_producer_id: 0 }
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

    /// The first producer id that is not in a block of which any has been given out.
    pub(crate) fn end_of_producer_id_block(&self) -> i64 {
        let end = self.next_producer_id.saturating_add(PRODUCER_ID_BLOCK - 1);
        end - end % PRODUCER_ID_BLOCK
    }

    pub(crate) fn drawn(&self) -> u64 {
        self.drawn
    }

    /// Keeps a cluster that resumes with the same seed from giving out the same ids again.
    pub(crate) fn skip_to_draw(&mut self, drawn: u64) {
        self.drawn = self.drawn.max(drawn);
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
        self.drawn += 1;
        let state = self.seed.wrapping_add(self.drawn.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }
}
