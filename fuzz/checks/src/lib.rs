//! Each target has a `check`, which panics if ktrial mishandles the input, and `seeds` to start from.

pub mod acls;
pub mod batches;
pub mod certificates;
pub mod frames;
pub mod internal_records;
pub mod journals;
pub mod logins;
pub mod old_versions;
pub mod patterns;
pub mod requests;
pub mod responses;
pub mod rules;

mod link;
mod stage;
mod workload;

/// A fuzz target.
pub struct Target {
    /// The name of its binary, and of its folders.
    pub name: &'static str,
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        [$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*]
    };
}

pub const TARGETS: [Target; 12] = targets![
    acls,
    batches,
    certificates,
    frames,
    internal_records,
    journals,
    logins,
    old_versions,
    patterns,
    requests,
    responses,
    rules
];

/// Seeds for a target whose input is a series of choices, so that any bytes will do.
fn noise(length: usize) -> Vec<Vec<u8>> {
    let bytes = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        // An odd byte tells `arbitrary` that a list goes on.
        (0..length).map(|_| random.u8(..) | u8::from(random.u8(..) > 8)).collect()
    };
    (0..32).map(bytes).collect()
}

/// Gives the right checksum to whatever looks like a batch, which a fuzzer cannot do by trial.
fn mend_checksums(bytes: &mut [u8]) {
    const LENGTH: usize = 8;
    const MAGIC: usize = 16;
    const CHECKED: usize = 21;

    for start in 0..bytes.len().saturating_sub(ktrial_wire::Batch::HEADER_LEN - 1) {
        let batch = &mut bytes[start..];
        let end =
            LENGTH + 4 + u32::from_be_bytes(batch[LENGTH..][..4].try_into().unwrap()) as usize;
        if batch[MAGIC] == 2 && (ktrial_wire::Batch::HEADER_LEN..=batch.len()).contains(&end) {
            let checksum = crc32c::crc32c(&batch[CHECKED..end]);
            batch[MAGIC + 1..CHECKED].copy_from_slice(&checksum.to_be_bytes());
        }
    }
}
