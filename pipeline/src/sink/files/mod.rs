//! A sink that writes lines to files.

mod buckets;
mod template;
#[cfg(test)]
mod tests;

use async_trait::async_trait;

pub use self::buckets::BucketedFiles;
use self::template::Template;
use crate::offload::Offloaded;
use crate::{Error, Inlet, Outlet, Put, Result, Stage, Take};

/// Takes batches from a channel into [`BucketedFiles`], and commits each once it is on the disk.
///
/// An event that does not fit the template halts the sink, unless it has a dead-letter channel.
pub struct FileSink {
    outlet: Box<dyn Outlet>,
    template: Template,
    files: Offloaded<BucketedFiles>,
    batch_size: usize,
    dead_letters: Option<Box<dyn Inlet>>,
}

impl FileSink {
    /// Joins a channel to files.
    pub fn new(outlet: impl Outlet + 'static, files: BucketedFiles) -> Self {
        let (template, files) = (files.template.clone(), Offloaded::new(files));
        Self { outlet: Box::new(outlet), template, files, batch_size: 100, dead_letters: None }
    }

    /// The most events in a transaction. The default is 100.
    #[must_use]
    pub fn batch_size(self, events: usize) -> Self {
        Self { batch_size: events.max(1), ..self }
    }

    /// Puts each event that does not fit the template here, with the reason in header `error`.
    #[must_use]
    pub fn dead_letters(self, inlet: impl Inlet + 'static) -> Self {
        Self { dead_letters: Some(Box::new(inlet)), ..self }
    }
}

#[async_trait]
impl Stage for FileSink {
    async fn step(&mut self) -> Result<usize> {
        let mut take = Take::new(&mut *self.outlet);
        let (mut lines, mut count) = (Vec::new(), 0);
        let gathered = async {
            while count < self.batch_size
                && let Some(event) = take.take().await?
            {
                match (self.template.expand(&event), &mut self.dead_letters) {
                    (Err(Error::BadEvent(reason)), Some(inlet)) => {
                        let mut put = Put::new(&mut **inlet);
                        put.put(event.header("error", reason))?;
                        put.commit().await?;
                    }
                    (bucket, _) => lines.push((bucket?, event.body)),
                }
                count += 1;
            }
            Ok(())
        };
        let gathered: Result<()> = gathered.await;
        // What came before a failure is written too, so that moving the group's offset past a bad
        // record skips nothing else.
        let written = self.files.call(move |files| {
            lines.iter().try_for_each(|(bucket, body)| files.append_to(bucket, body))?;
            files.flush()
        });
        written.await.and(gathered)?;
        take.commit().await.map(|()| count)
    }

    async fn stop(&mut self) -> Result<()> {
        self.files.call(BucketedFiles::close).await
    }
}
