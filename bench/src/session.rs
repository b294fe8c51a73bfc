//! The client that every broker gets: one connection, one request at a time, and no pauses.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use ktrial_raw_client::{Partition, checked, text};
use ktrial_wire::messages::create_topics_request::CreatableTopic;
use ktrial_wire::messages::metadata_request::MetadataRequestTopic;
use ktrial_wire::messages::{
    ApiVersionsRequest, ApiVersionsResponse, CreateTopicsRequest, FetchRequest, MetadataRequest,
};
use ktrial_wire::protocol::Request;
use ktrial_wire::{
    Attributes, Batch, ErrorCode, FrameReader, StrBytes, decode_response, encode_request,
    error_name,
};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

pub(crate) const FETCH_BYTES: i32 = 1 << 20;
pub(crate) const FETCH_VERSION: i16 = 11;
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Session {
    reader: FrameReader<OwnedReadHalf>,
    writer: OwnedWriteHalf,
    /// `None` for the bare server, which gets the same requests and gives empty answers.
    offered: Option<ApiVersionsResponse>,
}

pub(crate) fn fetch_request(topic: &str, partition: i32, offset: i64, bytes: i32) -> FetchRequest {
    Partition::new(topic, partition).fetch_request(offset, bytes).with_max_wait_ms(500)
}

impl Session {
    /// Returns once the broker has given its first reply.
    pub(crate) async fn open(address: &str, is_bare: bool) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (reader, writer) = stream.into_split();
        let reader = FrameReader::new(reader, usize::MAX);
        let mut session = Self { reader, writer, offered: (!is_bare).then(Default::default) };
        let offered =
            session.call(&ApiVersionsRequest::default(), 0, |it| checked(it.error_code)).await?;
        session.offered = session.offered.and(Some(offered));
        Ok(session)
    }

    pub(crate) fn serves<R: Request>(&self, version: i16) -> bool {
        self.offered.as_ref().is_none_or(|offered| {
            let mut apis = offered.api_keys.iter().filter(|api| api.api_key == R::KEY);
            apis.any(|api| (api.min_version..=api.max_version).contains(&version))
        })
    }

    pub(crate) async fn send<R: Request>(&mut self, request: &R, version: i16) -> Result<()> {
        let mut frame = encode_request(request, version, 0, Some(StrBytes::from_static_str("b")))?;
        Ok(self.writer.write_all_buf(&mut frame).await?)
    }

    pub(crate) async fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        let frame = self.reader.next().await?.context("hangs up")?;
        Ok(decode_response::<R>(frame, version, 1 << 24)?.1)
    }

    /// Asks again at once for as long as the `result` in the response is an error that passes.
    pub(crate) async fn call<R: Request<Response: Default>, T>(
        &mut self,
        request: &R,
        version: i16,
        result: impl Fn(&R::Response) -> Result<T, ErrorCode>,
    ) -> Result<R::Response> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let frame = self.exchange(request, version).await?;
            if self.offered.is_none() {
                return Ok(Default::default());
            }
            let (_, response) = decode_response::<R>(frame, version, 1 << 24)?;
            let Err(error) = result(&response) else {
                return Ok(response);
            };
            let passes = error.is_retriable() || error == ErrorCode::ConcurrentTransactions;
            ensure!(passes && Instant::now() < deadline, "answers {}", error_name(error));
        }
    }

    /// The mock cluster may lack CreateTopics, and creates any topic that it is asked about.
    pub(crate) async fn create_topic(&mut self, name: &str, partitions: i32) -> Result<()> {
        if self.serves::<CreateTopicsRequest>(4) {
            let topic = CreatableTopic::default()
                .with_name(text(name))
                .with_num_partitions(partitions)
                .with_replication_factor(1);
            let request = CreateTopicsRequest::default().with_topics(vec![topic]);
            self.call(&request, 4, |it| checked(it.topics[0].error_code)).await?;
        }
        let topic = MetadataRequestTopic::default().with_name(Some(text(name)));
        let request = MetadataRequest::default().with_topics(Some(vec![topic]));
        self.call(&request, 4, |it| checked(it.topics[0].error_code)).await.map(drop)
    }

    /// Fetches partition 0 from its start until it has had this many batches of records.
    pub(crate) async fn read_back(&mut self, topic: &str, mut batches: usize) -> Result<()> {
        let (deadline, mut offset) = (Instant::now() + PATIENCE, 0);
        while batches > 0 {
            let request = fetch_request(topic, 0, offset, FETCH_BYTES);
            if self.offered.is_none() {
                if self.exchange(&request, FETCH_VERSION).await?.is_empty() {
                    break;
                }
                continue;
            }
            let mut bytes = self.fetch(&request).await?;
            while let Some(batch) = Batch::take(&mut bytes)? {
                offset = batch.header().last_offset() + 1;
                batches -= usize::from(!batch.header().attributes.has(Attributes::CONTROL));
            }
            if Instant::now() > deadline {
                bail!("lost records");
            }
        }
        Ok(())
    }

    pub(crate) async fn fetch(&mut self, request: &FetchRequest) -> Result<Bytes> {
        let response = self
            .call(request, FETCH_VERSION, |it| checked(it.responses[0].partitions[0].error_code));
        Ok(response.await?.responses.remove(0).partitions.remove(0).records.unwrap_or_default())
    }

    async fn exchange<R: Request>(&mut self, request: &R, version: i16) -> Result<Bytes> {
        self.send(request, version).await?;
        self.reader.next().await?.context("hangs up")
    }
}
