//! A connection to either broker.

use anyhow::{Context, Result};
use bytes::{BufMut, Bytes};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::codec::{decode, encode, is_flexible};
use crate::{schema, variant};

/// The answer to a request on which the broker hangs up.
pub(crate) const CLOSED: &str = "closed";

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) enum Broker {
    Ktrial(Box<ktrial::Cluster>),
    Kafka(String),
}

pub(crate) struct Link(Box<dyn Stream>);

impl Broker {
    pub(crate) async fn connect(&self) -> Result<Link> {
        self.connect_as(variant::ADMIN).await
    }

    /// Without ACLs there are no logins, and the user makes no difference.
    pub(crate) async fn connect_as(&self, user: &str) -> Result<Link> {
        let mut link = self.connect_to(1).await?;
        if variant::has_acls() {
            link.log_in(user).await?;
        }
        Ok(link)
    }

    /// Connects to one broker of a cluster, by its id.
    pub(crate) async fn connect_to(&self, id: usize) -> Result<Link> {
        let among = |addresses: &str| {
            addresses.split(',').nth(id - 1).map(str::to_owned).context("there is no such broker")
        };
        Ok(Link(match self {
            Self::Ktrial(cluster) => {
                Box::new(cluster.network().connect(&among(&cluster.bootstrap_servers())?)?)
            }
            Self::Kafka(addresses) => {
                let socket = TcpStream::connect(among(addresses)?).await?;
                socket.set_nodelay(true)?;
                Box::new(socket)
            }
        }))
    }
}

impl Link {
    pub(crate) async fn call(
        &mut self,
        client_id: &str,
        api: &str,
        version: i16,
        request: &Value,
    ) -> Result<Value> {
        let (asking, answering) = (format!("{api}Request"), format!("{api}Response"));
        let tags = is_flexible(&asking, version)?.then_some(0);
        let mut frame = vec![0; 4];
        frame.put_i16(schema::named(&asking)?.key.unwrap_or_default());
        frame.put_i16(version);
        frame.put_i32(0);
        frame.put_i16(client_id.len() as i16);
        frame.extend(client_id.bytes().chain(tags));
        encode(&asking, version, request, &mut frame)?;
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        self.0.write_all(&frame).await?;

        let Ok(length) = self.0.read_u32().await else { return Ok(CLOSED.into()) };
        let mut answer = vec![0; length as usize];
        self.0.read_exact(&mut answer).await?;
        let header = 4 + usize::from(tags.is_some() && api != "ApiVersions");
        decode(&answering, version, Bytes::from(answer).split_off(header))
    }
}
