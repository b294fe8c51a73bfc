//! How much of a record the promises need, once Kafka has removed it.

use std::fmt::Debug;
use std::sync::Arc;

use ktrial_wire::Batch;
use ktrial_wire::sorted::SortedMap;

/// A way to reduce records to what a promise compares them by.
pub(crate) trait Digest: Debug + Send + Sync {
    /// Two that have the same name give the same result.
    fn name(&self) -> Arc<str>;

    fn of(&self, batch: &Batch) -> Batch;
}

/// By topic.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs(SortedMap<String, Need>);

#[derive(Clone, Debug, Default)]
struct Need {
    is_whole: bool,
    digests: SortedMap<Arc<str>, Arc<dyn Digest>>,
}

impl Needs {
    pub(crate) fn whole_records(&mut self, topic: &str) {
        self.0.entry(topic.to_owned()).or_default().is_whole = true;
    }

    pub(crate) fn digest(&mut self, topic: &str, digest: Arc<dyn Digest>) {
        self.0.entry(topic.to_owned()).or_default().digests.insert(digest.name(), digest);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, more: &Self) {
        for (topic, more) in &more.0 {
            let need = self.0.entry(topic.clone()).or_default();
            need.is_whole |= more.is_whole;
            need.digests.extend(more.digests.clone());
        }
    }

    /// What can be kept in the place of a batch, by name. `None` if nothing less will do.
    pub(super) fn digests_of(&self, topic: &str, batch: &Batch) -> Option<Vec<(Arc<str>, Batch)>> {
        let Some(need) = self.0.get(topic) else { return Some(Vec::new()) };
        let digests = need.digests.iter().map(|(name, digest)| (name.clone(), digest.of(batch)));
        (!need.is_whole).then(|| digests.collect())
    }
}
