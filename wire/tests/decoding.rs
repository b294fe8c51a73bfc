//! Guarded decoding gives what plain decoding gives, and survives lies about length.

use bytes::{Bytes, BytesMut};
use ktrial_wire::messages::metadata_request::MetadataRequestTopic;
use ktrial_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ktrial_wire::messages::{
    ConsumerProtocolSubscription, FetchRequest, MetadataRequest, ProduceRequest,
};
use ktrial_wire::protocol::{Decodable, Encodable};
use ktrial_wire::{DecodeError, StrBytes, decode, decode_request_header, encode};
use proptest::prelude::*;

const MAX_FIELDS: usize = 100_000;

fn round_trip<T: Encodable + Decodable>(message: &T, version: i16) -> Result<T, DecodeError> {
    let mut buffer = BytesMut::new();
    assert_eq!(encode(message, version, &mut buffer), Ok(()));
    decode(&mut buffer.freeze(), version, MAX_FIELDS)
}

#[test]
fn huge_counts_are_refused_without_being_allocated() {
    let mut frame = Bytes::from_static(b"\0\x03\0\0\0\0\0\0\xff\xff\x7f\xff\xff\xff");
    decode_request_header(&mut frame).unwrap();
    assert!(decode::<MetadataRequest>(&mut frame, 0, MAX_FIELDS).is_err());

    let mut compact = Bytes::from_static(b"\xff\xff\xff\xff\x0f");
    assert!(decode::<MetadataRequest>(&mut compact, 12, MAX_FIELDS).is_err());

    let mut subscription = Bytes::from_static(b"\x7f\xff\xff\xff");
    assert!(decode::<ConsumerProtocolSubscription>(&mut subscription, 0, MAX_FIELDS).is_err());
}

#[test]
fn a_frame_shorter_than_a_header_is_truncated() {
    let result = decode_request_header(&mut Bytes::from_static(b"\0\x03\0"));
    assert_eq!(result, Err(DecodeError::Truncated));
}

#[test]
fn large_numbers_keep_their_value() {
    let request = FetchRequest::default().with_max_bytes(i32::MAX);
    for version in [4, 12] {
        assert_eq!(round_trip(&request, version), Ok(request.clone()));
    }
}

#[test]
fn byte_strings_may_be_longer_than_any_array() {
    for length in [16_383, 200_000, (1 << 21) - 1, 3_000_000] {
        let data = PartitionProduceData::default().with_records(Some(vec![7; length].into()));
        let topic = TopicProduceData::default().with_partition_data(vec![data]);
        let request = ProduceRequest::default().with_topic_data(vec![topic]);
        for version in [3, 9] {
            assert!(round_trip(&request, version).unwrap() == request);
        }
    }
}

#[test]
fn a_valid_message_with_too_many_fields_is_refused() {
    let topic = MetadataRequestTopic::default().with_name(Some(StrBytes::new().into()));
    let request = MetadataRequest::default().with_topics(Some(vec![topic; 60_000]));
    for version in [1, 9] {
        let refusal = round_trip(&request, version).unwrap_err();
        assert_eq!(refusal, DecodeError::TooManyFields(MAX_FIELDS));
    }
}

proptest! {
    #[test]
    fn what_the_guard_accepts_is_what_plain_decoding_gives(
        bytes in prop::collection::vec(prop::sample::select(&[0, 0, 0, 0, 1, 2, 0x7f, 0xff][..]), 0..96),
        version in 4..=18_i16,
    ) {
        let mut bytes = Bytes::from(bytes);
        if let Ok(guarded) = decode::<FetchRequest>(&mut bytes.clone(), version, MAX_FIELDS) {
            prop_assert_eq!(guarded, FetchRequest::decode(&mut bytes, version).unwrap());
        }
    }
}
