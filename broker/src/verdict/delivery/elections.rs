//! Tracing a loss or a duplicate to an election that truncated a log.

use super::cause::{Cause, Evidence};
use super::matching::SameIdentity;
use crate::core::log::InternalTopic;
use crate::core::types::TopicPartition;
use crate::verdict::advice;
use crate::verdict::finding::Blame;
use crate::verdict::lost_writes::LostWrite;

/// The outputs that were acknowledged and then lost, the latest first.
pub(super) fn lost_outputs<'a>(same: &SameIdentity<'_, 'a>) -> impl Iterator<Item = Cause<'a>> {
    let lost = same.failed_outputs.iter().rev().filter_map(|(write, _)| LostWrite::of(write));
    lost.map(|lost| {
        let (blame, advice) = lost.cause();
        Cause { blame, advice, events: lost.events }
    })
}

/// An unclean election that may have removed the input of an output which now has none.
pub(super) fn lost_input<'a>(evidence: &Evidence<'_, 'a>) -> Option<Cause<'a>> {
    first_unclean(evidence, |partition| {
        InternalTopic::named(&partition.topic).is_none()
            && !evidence.reader.is_output_topic(&partition.topic)
    })
}

/// An unclean election that can make a correct application skip or repeat these records. It took
/// back what a coordinator had logged, or gave offsets of their input to other records.
pub(super) fn unclean_election<'a>(
    evidence: &Evidence<'_, 'a>,
    same: &SameIdentity<'_, 'a>,
) -> Option<Cause<'a>> {
    first_unclean(evidence, |partition| {
        let mut inputs = same.inputs.iter().filter_map(|input| input.batch);
        InternalTopic::named(&partition.topic).is_some()
            || inputs.any(|batch| batch.partition == partition)
    })
}

fn first_unclean<'a>(
    evidence: &Evidence<'_, 'a>,
    matters: impl Fn(&TopicPartition) -> bool,
) -> Option<Cause<'a>> {
    let mut tails = evidence.ledger.lost_tails.iter();
    let tail =
        tails.find(|tail| tail.truncation.is_unclean() && matters(&tail.truncation.partition))?;
    Some(Cause { blame: Blame::Fault, advice: advice::UNCLEAN_ELECTION, events: vec![tail.event] })
}
