//! Frames cross a stream whole, whatever their size and however the stream cuts them.

use bytes::{BufMut, Bytes};
use ktrial_wire::{FrameError, FrameReader, FrameWriter};
use tokio::io::AsyncWriteExt;

#[tokio::test]
async fn frames_of_every_size_arrive_whole() {
    let bodies = [0, 5, 8_192, 8_193, 3_000_000, 1].map(|size| Bytes::from(vec![9; size]));
    let (mut near, far) = tokio::io::duplex(5_000);
    let send = async {
        for body in &bodies {
            let mut frame = FrameWriter::new();
            frame.share(body);
            frame.buffer().put_u8(1);
            frame.share(body);
            near.write_all_buf(&mut frame.finish().unwrap()).await.unwrap();
        }
        near.shutdown().await.unwrap();
    };
    let receive = async {
        let mut frames = FrameReader::new(far, 1 << 24);
        for body in &bodies {
            let expected = [body, &[1][..], body].concat();
            assert!(frames.next().await.unwrap().unwrap() == expected);
        }
        assert_eq!(frames.next().await.unwrap(), None);
    };
    tokio::join!(send, receive);
}

#[tokio::test]
async fn impossible_sizes_are_refused() {
    for claimed in [-1_i32, 101] {
        let prefix = claimed.to_be_bytes();
        let result = FrameReader::new(&prefix[..], 100).next().await;
        assert!(matches!(result, Err(FrameError::BadSize { .. })));
    }
}

#[tokio::test]
async fn a_stream_that_ends_inside_a_frame_is_an_error() {
    for stream in [&[0, 0][..], &[0, 0, 0, 9, 1], &[0, 9, 0, 0, 1]] {
        let result = FrameReader::new(stream, 1 << 20).next().await;
        assert!(matches!(result, Err(FrameError::Io(_))));
    }
}
