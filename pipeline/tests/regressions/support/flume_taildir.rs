//! Flume's Taildir source with its default settings, and a folder of logs to try it on.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ktrial_pipeline::{
    ChannelProcessor, Event, MemoryChannel, Result, Stage, Taildir, async_trait,
};
use tempfile::TempDir;

use crate::testing::drain;

pub(crate) const BATCH_SIZE: usize = 100;

/// Makes a source that follows every file in a folder.
pub(crate) type Follow = fn(&Path, ChannelProcessor) -> Box<dyn Stage>;

pub(crate) fn our_taildir(folder: &Path, processor: ChannelProcessor) -> Box<dyn Stage> {
    let source = Taildir::open(folder.with_file_name("positions.json"), processor).unwrap();
    Box::new(source.follow(folder, ".*").unwrap())
}

pub(crate) fn flumes_taildir(folder: &Path, processor: ChannelProcessor) -> Box<dyn Stage> {
    Box::new(FlumeTaildir { folder: folder.to_owned(), processor, positions: BTreeMap::new() })
}

struct FlumeTaildir {
    folder: PathBuf,
    processor: ChannelProcessor,
    /// A file is known by its inode and its path together.
    positions: BTreeMap<(u64, PathBuf), usize>,
}

impl FlumeTaildir {
    async fn deliver_batch(&mut self, path: &Path) -> Result<usize> {
        let text = fs::read_to_string(path).unwrap();
        let inode = path.metadata().unwrap().ino();
        let position = self.positions.entry((inode, path.to_owned())).or_default();
        if text.len() < *position {
            *position = 0;
        }
        let lines: Vec<_> = text[*position..].lines().take(BATCH_SIZE).collect();
        let events = lines.iter().map(|&line| Event::new(line.to_owned())).collect();
        let mut batch = self.processor.prepare(events)?;
        self.processor.deliver(&mut batch).await?;
        *position += lines.iter().map(|line| line.len() + 1).sum::<usize>();
        Ok(lines.len())
    }
}

#[async_trait]
impl Stage for FlumeTaildir {
    async fn step(&mut self) -> Result<usize> {
        let entries = fs::read_dir(&self.folder).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort_by_key(|path| path.metadata().unwrap().modified().unwrap());
        let mut delivered = 0;
        for path in paths {
            loop {
                let count = self.deliver_batch(&path).await?;
                delivered += count;
                if count < BATCH_SIZE {
                    break;
                }
            }
        }
        Ok(delivered)
    }
}

/// An empty folder, and a channel for its lines.
pub(crate) struct Logs {
    pub(crate) folder: PathBuf,
    pub(crate) channel: MemoryChannel,
    _parent: TempDir,
}

impl Logs {
    pub(crate) fn new(channel_capacity: usize) -> Self {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join("logs");
        fs::create_dir(&folder).unwrap();
        let channel = MemoryChannel::new(channel_capacity, channel_capacity).unwrap();
        Self { folder, channel, _parent: parent }
    }

    pub(crate) fn processor(&self) -> ChannelProcessor {
        ChannelProcessor::new("lines", self.channel.inlet())
    }

    pub(crate) async fn lines(&self) -> Vec<String> {
        drain(&mut self.channel.outlet()).await
    }
}

pub(crate) fn append(path: &Path, text: &str) {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}
