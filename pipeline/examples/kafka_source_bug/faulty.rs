//! Flume's two mistakes, made with this crate's own parts.

use std::time::Duration;

use ktrial_client::Consumer;
use ktrial_pipeline::{
    BucketedFiles, ChannelProcessor, Event, MemoryOutlet, Outlet, Result, Stage, async_trait,
};

/// Keeps one list of events until the processor takes it, and lets the interceptors work on that.
pub(crate) struct FaultySource {
    pub(crate) consumer: Consumer,
    pub(crate) processor: ChannelProcessor,
    pub(crate) retained: Vec<Event>,
}

#[async_trait]
impl Stage for FaultySource {
    async fn step(&mut self) -> Result<usize> {
        while let Ok(polled) =
            tokio::time::timeout(Duration::from_secs(1), self.consumer.poll()).await
        {
            self.retained.extend(polled?.iter().map(Event::from));
        }
        self.processor.intercept(&mut self.retained)?;
        let mut batch = self.processor.route(&self.retained);
        self.processor.deliver(&mut batch).await?;
        let count = self.retained.drain(..).len();
        Ok(self.consumer.commit().await.map(|()| count)?)
    }
}

/// Treats an event that can never be written as a failure to roll back from and try again.
pub(crate) struct FaultySink {
    pub(crate) outlet: MemoryOutlet,
    pub(crate) files: BucketedFiles,
    pub(crate) batch_size: usize,
}

#[async_trait]
impl Stage for FaultySink {
    async fn step(&mut self) -> Result<usize> {
        let (mut take, mut count, mut appended) = (self.outlet.begin(), 0, Ok(()));
        while appended.is_ok()
            && count < self.batch_size
            && let Some(event) = take.take().await?
        {
            (appended, count) = (self.files.append(&event), count + 1);
        }
        self.files.flush().and(appended)?;
        take.commit().await.map(|()| count)
    }
}
