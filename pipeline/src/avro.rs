//! Flume's event format: bare Avro for a map of strings, and then bytes.
//!
//! The schema is fixed and tiny, so this is shorter than the glue for an Avro library would be.

use bytes::{Buf, Bytes};

use crate::Event;

pub(crate) fn encode(event: &Event) -> Bytes {
    let mut bytes = Vec::with_capacity(event.body.len() + 16);
    if !event.headers.is_empty() {
        put_length(&mut bytes, event.headers.len());
    }
    for text in event.headers.iter().flat_map(|(name, value)| [name, value]) {
        put_length(&mut bytes, text.len());
        bytes.extend(text.as_bytes());
    }
    put_length(&mut bytes, 0);
    put_length(&mut bytes, event.body.len());
    bytes.extend(&event.body);
    bytes.into()
}

pub(crate) fn decode(mut bytes: Bytes) -> Option<Event> {
    let mut event = Event::default();
    while let Some(count) = Some(take_long(&mut bytes)?).filter(|&count| count != 0) {
        if count < 0 {
            let _block_size = take_long(&mut bytes)?;
        }
        for _ in 0..count.unsigned_abs() {
            let mut text = || String::from_utf8(take_bytes(&mut bytes)?.into()).ok();
            event.headers.insert(text()?, text()?);
        }
    }
    event.body = take_bytes(&mut bytes)?;
    bytes.is_empty().then_some(event)
}

fn put_length(bytes: &mut Vec<u8>, length: usize) {
    let mut zigzag = (length as u64) << 1;
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
}

fn take_long(bytes: &mut Bytes) -> Option<i64> {
    let mut zigzag = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = bytes.try_get_u8().ok()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}

fn take_bytes(bytes: &mut Bytes) -> Option<Bytes> {
    let length = usize::try_from(take_long(bytes)?).ok()?;
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn blocks_may_be_several_and_carry_their_size() {
        let blocks = b"\x02\x02a\x02b\x01\x08\x02c\x02d\x00\x04hi";

        let event = decode(Bytes::from_static(blocks));

        assert_eq!(event, Some(Event::new("hi").header("a", "b").header("c", "d")));
        assert_eq!(encode(&Event::new("hi").header("a", "b")), b"\x02\x02a\x02b\x00\x04hi"[..]);
    }

    proptest! {
        #[test]
        fn an_event_survives_and_no_part_of_it_passes_for_one(
            headers in prop::collection::btree_map(".*", ".*", 0..4),
            body in prop::collection::vec(any::<u8>(), 0..200),
            cut in any::<prop::sample::Index>(),
        ) {
            let event = Event { headers, body: body.into() };
            let bytes = encode(&event);

            prop_assert_eq!(decode(bytes.slice(..cut.index(bytes.len()))), None);
            prop_assert_eq!(decode(bytes), Some(event));
        }
    }
}
