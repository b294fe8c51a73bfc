//! Small files of state that a crash cannot leave half written.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(Error::io(path))?,
    };
    // An editor may have added a byte order mark.
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(json)
        .map_err(|error| Error::Unreadable { path: path.to_owned(), reason: error.to_string() })
}

pub(crate) fn save(path: &Path, state: &impl Serialize) -> Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".new");
    let replace = || {
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(state)?)?;
        file.sync_data()?;
        fs::rename(&draft, path)?;
        sync_folder_of(path)
    };
    replace().map_err(Error::io(path))
}

/// Makes a file's name as durable as its contents. Only Unix has the means.
pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    match path.parent().filter(|_| cfg!(unix)) {
        Some(folder) => File::open(Path::new(".").join(folder))?.sync_all(),
        None => Ok(()),
    }
}
