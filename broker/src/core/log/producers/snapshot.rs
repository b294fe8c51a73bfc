//! Producer state as the journal stores it.

use ktrial_wire::{DecodeError, FieldReader, FieldWriter};

use super::{ProducerState, Producers, REMEMBERED_BATCHES, Receipt};

impl Producers {
    /// Whether this state, which has been read back, can be that of a log that ends at `end_offset`.
    pub(in crate::core::log) fn could_precede(&self, end_offset: i64) -> bool {
        let open = self.states.values().filter_map(|state| state.open_since);
        open.count() == self.open.len()
            && self.open.iter().all(|(&first_offset, id)| {
                let open_since = self.states.get(id).and_then(|state| state.open_since);
                first_offset < end_offset && open_since == Some(first_offset)
            })
            && self.states.values().all(|state| state.recent.len() <= REMEMBERED_BATCHES)
    }

    pub(crate) fn write(&self, fields: &mut FieldWriter<'_>) {
        fields.array(self.states.iter(), |fields, (&id, state)| {
            fields.i64(id).i16(state.epoch).i32(state.coordinator_epoch);
            fields.i64(state.last_timestamp).i64(state.open_since.unwrap_or(-1));
            fields.array(state.recent.iter(), |fields, receipt| {
                fields.i32(receipt.first_sequence).i32(receipt.last_sequence);
                fields.i64(receipt.base_offset).i64(receipt.timestamp);
            });
        });
    }

    pub(crate) fn read(fields: &mut FieldReader) -> Result<Self, DecodeError> {
        let receipt = |fields: &mut FieldReader| {
            let (first_sequence, last_sequence) = (fields.i32()?, fields.i32()?);
            Ok(Receipt {
                first_sequence,
                last_sequence,
                base_offset: fields.i64()?,
                timestamp: fields.i64()?,
            })
        };
        let states = fields.array(|fields| {
            let id = fields.i64()?;
            let state = ProducerState {
                epoch: fields.i16()?,
                coordinator_epoch: fields.i32()?,
                last_timestamp: fields.i64()?,
                open_since: Some(fields.i64()?).filter(|&offset| offset >= 0),
                recent: fields.array(receipt)?.into(),
            };
            Ok((id, state))
        })?;
        let open = states.iter().filter_map(|(id, state)| Some((state.open_since?, *id))).collect();
        Ok(Self { open, states: states.into_iter().collect(), ..Self::default() })
    }
}
