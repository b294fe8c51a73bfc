//! What keeps a promise that nothing has broken from being known to hold.

use super::Delivery;
use super::contents::Pairing;
use super::findings::Affected;
use crate::text::{counted, listed, preview};
use crate::verdict::promise::Promise;

impl Delivery<'_, '_> {
    pub(super) fn doubts(&self, inputs: usize) -> Vec<String> {
        let (output, identity) = (self.promise.output_names(), &self.promise.identity);
        let matching = &self.evidence.matching;
        let input = self.promise.input_names();
        let mut doubts = Vec::new();
        if let open @ 1.. =
            matching.sum(|same| same.open_outputs) + matching.unidentified.open_outputs
        {
            doubts
                .push(format!("an open transaction holds {} of {output}", counted(open, "record")));
        }
        if let awaited @ 1.. = self.sum(|balance| balance.awaited) {
            let readers = self.promise.inputs.iter().map(|it| self.evidence.offsets.readers_of(it));
            let groups = readers.map(|groups| groups.map(|group| format!("{group:?}")).collect());
            let groups: Vec<_> = groups.max_by_key(Vec::len).unwrap_or_default();
            let reason = match self.pending {
                Some(topic) => format!("committed offsets have not reached the end of {topic}"),
                None if groups.len() > 1 => format!(
                    "not all of the groups {} have passed them; name the one that the promise is about",
                    listed(groups),
                ),
                None => "committed offsets have not passed them".to_owned(),
            };
            doubts.push(format!(
                "{output} still lacks {awaited} of {}, and {reason}",
                counted(inputs, "record")
            ));
        }
        if let removed @ 1.. = self.sum(|balance| balance.removed) {
            doubts.push(format!(
                "{output} lacks {}, which Kafka removed from {input} before committed offsets had \
                 passed them",
                counted(removed, "record"),
            ));
        }
        if let deleted @ 1.. = self.sum(|balance| balance.deleted_outputs) {
            doubts.push(format!(
                "{output} was deleted, and with it the only output of {}",
                counted(deleted, "record")
            ));
        }
        if let Some(Affected { identity: shared, count, .. }) =
            self.with_pairing(Pairing::Suspect).first()
        {
            doubts.push(format!(
                "{count} inputs have the {identity} \"{}\", and their outputs are more alike than \
                 they are, so a loss and a duplicate may have cancelled out; match by something \
                 that tells records apart",
                preview(shared),
            ));
        }
        let strays = self.affected(|same, balance| {
            if self.promise.is_listed() { 0 } else { balance.unexpected.min(same.rows.len()) }
        });
        if let Some(Affected { identity: stray, .. }) = strays.first() {
            // It is likelier to be a heading, or left over from another run, than the application's.
            doubts.push(format!(
                "{output} has {} that no input accounts for, such as \"{}\"; list only the \
                 application's output",
                counted(strays.iter().map(|it| it.count).sum(), "row"),
                preview(stray),
            ));
        }
        doubts
    }
}

pub(in crate::verdict) fn no_input(promise: &Promise) -> String {
    match promise.is_listed() {
        true => "the promise lists no record".to_owned(),
        false => format!("{} has no committed record", promise.inputs.join(" or ")),
    }
}
