//! Where the Java client puts a record with a key.

/// The partition, out of `count`, for a record with this key.
pub fn partition_for_key(key: &[u8], count: i32) -> i32 {
    (murmur2(key) as i32 & i32::MAX) % count.max(1)
}

/// MurmurHash2, with the seed that Kafka uses.
fn murmur2(data: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let scramble = |word: u32, shift: u32| (word ^ (word >> shift)).wrapping_mul(MULTIPLIER);

    let (words, tail) = data.as_chunks();
    let mut hash = words.iter().fold(SEED ^ data.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash.wrapping_mul(MULTIPLIER) ^ scramble(word, 24)
    });
    if !tail.is_empty() {
        let word = tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = scramble(hash, 13);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_are_those_of_the_java_client() {
        let hash = |key: &str| murmur2(key.as_bytes()) as i32;
        assert_eq!(hash("21"), -973_932_308);
        assert_eq!(hash("abc"), 479_470_107);
        assert_eq!(hash("foobar"), -790_332_482);
        assert_eq!(hash("a-little-bit-long-string"), -985_981_536);
    }
}
