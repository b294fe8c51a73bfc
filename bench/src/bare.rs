//! The least that a broker could do: keep each Produce frame unread, and hand it back on a Fetch.

use anyhow::Result;
use bytes::{Buf, Bytes};
use ktrial_wire::messages::ApiKey;
use ktrial_wire::{FrameReader, FrameWriter};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use crate::session::FETCH_BYTES;

pub(crate) async fn serve() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    loop {
        tokio::spawn(converse(listener.accept().await?.0));
    }
}

async fn converse(mut stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let (reader, mut writer) = stream.split();
    let mut frames = FrameReader::new(reader, usize::MAX);
    let (mut stored, mut next) = (Vec::<Bytes>::new(), 0);
    while let Some(frame) = frames.next().await? {
        let mut reply = FrameWriter::new();
        match ApiKey::try_from((&frame[..]).try_get_i16()?) {
            Ok(ApiKey::Produce) => stored.push(frame),
            Ok(ApiKey::Fetch) => {
                let mut size = 0;
                while let Some(frame) = stored.get(next)
                    && size + frame.len() <= FETCH_BYTES as usize
                {
                    reply.share(frame);
                    (size, next) = (size + frame.len(), next + 1);
                }
            }
            _ => {}
        }
        writer.write_all_buf(&mut reply.finish()?).await?;
    }
    Ok(())
}
