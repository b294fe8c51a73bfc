//! Why a data folder cannot be used, and what to do about it.

use std::io::{self, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("another ktrial is using it; stop that one, or choose another folder")]
    InUse,
    #[error("its journal is not ktrial's; choose an empty folder")]
    Foreign,
    #[error("its journal has format {stored}, and this release reads {known}; upgrade ktrial")]
    Newer { stored: u32, known: u32 },
    #[error(
        "its journal is damaged at byte {0}; restore it, or cut it there to keep what came before"
    )]
    DamagedAt(u64),
    #[error("its {topic} has {stored} partitions; set that number, not {wanted}")]
    PartitionCount { topic: &'static str, stored: usize, wanted: usize },
    #[error("{0}{advice}", advice = advice(.0))]
    Io(#[from] io::Error),
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; make room on its disk",
        ErrorKind::FileTooLarge => "; raise the limit on the size of a file",
        ErrorKind::PermissionDenied => "; let this user write to the folder and its files",
        ErrorKind::ReadOnlyFilesystem => "; choose a folder on a disk that can be written",
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => "; name a folder, not a file",
        _ => "",
    }
}
