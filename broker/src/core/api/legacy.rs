//! The versions that Kafka 4.0 dropped and that clients in use still send. `kafka-protocol` has no
//! schemas for them.
//!
//! A request is rewritten in the oldest layout that has a schema, so it is decoded under the same
//! limits as any other. None of these versions is flexible.

use bytes::{Bytes, BytesMut};
use ktrial_wire::messages::{
    CreateTopicsResponse, DeleteTopicsResponse, DescribeConfigsResponse, ListOffsetsResponse,
};
use ktrial_wire::{DecodeError, EncodeError, FieldReader, FieldWriter, Frame, FrameWriter};

use super::{Api, Response};

type Copied = Result<(), DecodeError>;

/// `None` if no version of the request is handled here.
pub(super) fn oldest_version(api: Api) -> Option<i16> {
    match api {
        Api::CreateTopics
        | Api::DeleteTopics
        | Api::DescribeConfigs
        | Api::DescribeLogDirs
        | Api::ListOffsets => Some(0),
        Api::OffsetCommit => Some(1),
        _ => None,
    }
}

/// The same request in the oldest version that has a schema.
pub(super) fn upgrade(api: Api, version: i16, body: Bytes) -> Result<Bytes, DecodeError> {
    let mut buffer = BytesMut::new();
    let (old, new) =
        (&mut FieldReader::new(body.clone(), false), &mut FieldWriter::new(&mut buffer, false));
    match (api, version) {
        (Api::ListOffsets, _) => {
            new.i32(old.i32()?);
            copy_partitions(old, new, |old, new| {
                let (timestamp, _most_offsets) = (old.i64()?, old.i32()?);
                new.i64(timestamp);
                Ok(())
            })?;
        }
        (Api::OffsetCommit, _) => {
            let default_retention = -1;
            new.string(&old.string()?)
                .i32(old.i32()?)
                .string(&old.string()?)
                .i64(default_retention);
            copy_partitions(old, new, |old, new| {
                let (offset, _committed_at, metadata) =
                    (old.i64()?, old.i64()?, old.nullable_string()?);
                new.i64(offset).nullable_string(metadata.as_deref());
                Ok(())
            })?;
        }
        // The next version of each ends in a flag, which is off.
        (Api::CreateTopics | Api::DescribeConfigs, 0) => {
            return Ok([&body[..], &[0]].concat().into());
        }
        _ => return Ok(body),
    }
    Ok(buffer.freeze())
}

/// Copies an array of topics, with `rest` copying what follows each partition's number.
fn copy_partitions(
    old: &mut FieldReader,
    new: &mut FieldWriter<'_>,
    rest: impl Fn(&mut FieldReader, &mut FieldWriter<'_>) -> Copied,
) -> Copied {
    let topics = old.i32()?;
    new.i32(topics);
    for _ in 0..topics {
        let (name, partitions) = (old.string()?, old.i32()?);
        new.string(&name).i32(partitions);
        for _ in 0..partitions {
            new.i32(old.i32()?);
            rest(old, new)?;
        }
    }
    Ok(())
}

/// `None` if the response has the layout of the oldest version that has a schema.
pub(super) fn encode(
    response: &Response,
    version: i16,
    correlation_id: i32,
) -> Option<Result<Frame, EncodeError>> {
    let mut frame = FrameWriter::new();
    let out = &mut FieldWriter::new(frame.buffer(), false);
    out.i32(correlation_id);
    match response {
        Response::CreateTopics(response) => write_created(response, version, out),
        Response::DeleteTopics(response) => write_deleted(response, out),
        Response::DescribeConfigs(response) => write_settings(response, out),
        Response::ListOffsets(response) => write_offsets(response, out),
        _ => return None,
    }
    Some(frame.finish())
}

fn write_created(response: &CreateTopicsResponse, version: i16, out: &mut FieldWriter<'_>) {
    out.array(&response.topics, |out, topic| {
        out.string(&topic.name).i16(topic.error_code);
        if version >= 1 {
            out.nullable_string(topic.error_message.as_deref());
        }
    });
}

fn write_deleted(response: &DeleteTopicsResponse, out: &mut FieldWriter<'_>) {
    out.array(&response.responses, |out, topic| {
        out.string(topic.name.as_ref().map_or("", |name| name)).i16(topic.error_code);
    });
}

fn write_settings(response: &DescribeConfigsResponse, out: &mut FieldWriter<'_>) {
    out.i32(response.throttle_time_ms).array(&response.results, |out, result| {
        out.i16(result.error_code).nullable_string(result.error_message.as_deref());
        out.i8(result.resource_type).string(&result.resource_name);
        out.array(&result.configs, |out, setting| {
            // Kafka never fills this in.
            let is_default = false;
            out.string(&setting.name).nullable_string(setting.value.as_deref());
            out.i8(setting.read_only.into()).i8(is_default.into()).i8(setting.is_sensitive.into());
        });
    });
}

fn write_offsets(response: &ListOffsetsResponse, out: &mut FieldWriter<'_>) {
    out.array(&response.topics, |out, topic| {
        out.string(&topic.name).array(&topic.partitions, |out, partition| {
            let found = Some(partition.offset).filter(|&offset| offset >= 0);
            out.i32(partition.partition_index).i16(partition.error_code);
            out.array(found, |out, offset| _ = out.i64(offset));
        });
    });
}
