//! Reading the batches that the logs hold.
//!
//! A batch is decoded before it is stored, whether a client sent it or the journal held it, and the
//! broker builds all others itself. One that cannot be decoded afterwards is a bug in ktrial. To
//! read it as "no records" would hide a loss or a duplicate from the verdict.

use ktrial_wire::{Batch, BatchError, Record};

/// The limit on decompression for a batch that was within the cluster's limit when it came.
pub(crate) const ALREADY_CHECKED: usize = usize::MAX;

/// The records of a batch that a log has accepted.
///
/// # Panics
///
/// In every build, if they cannot be decoded.
pub(crate) fn stored_records(batch: &Batch) -> Vec<Record> {
    batch.records(ALREADY_CHECKED).unwrap_or_else(|error| undecodable(batch, &error))
}

/// Whether [`stored_records`] can read a batch.
pub(super) fn is_decodable(batch: &Batch) -> bool {
    batch.payload(ALREADY_CHECKED).is_ok_and(|payload| payload.iter().all(|record| record.is_ok()))
}

#[expect(clippy::panic, reason = "no input leads here, and no verdict may follow")]
fn undecodable(batch: &Batch, error: &BatchError) -> ! {
    let offset = batch.header().base_offset;
    panic!("the stored batch at offset {offset} cannot be decoded: {error}")
}
