//! Finding the files to read, and keeping their positions.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use tokio::time::Instant;

use super::cursor::{Cursor, FileId, Position, id_of};
use crate::{Error, Result, disk};

/// The files of a folder whose names match a pattern.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub(super) folder: PathBuf,
    pub(super) pattern: Regex,
}

#[derive(Debug, Default)]
pub(super) struct Files {
    pub(super) cursors: BTreeMap<FileId, Cursor>,
    pub(super) awaiting_turn: VecDeque<FileId>,
    /// From the position file, until a scan has looked for their files.
    saved: Vec<Position>,
    position_file: PathBuf,
    /// What the position file holds now.
    written: Vec<Position>,
}

impl Files {
    pub(super) fn load(position_file: PathBuf) -> Result<Self> {
        let saved: Vec<Position> = disk::load(&position_file)?.unwrap_or_default();
        Ok(Self { written: saved.clone(), saved, position_file, ..Self::default() })
    }

    pub(super) fn save(&mut self) -> Result<()> {
        let positions = self.cursors.values().map(|cursor| &cursor.position).chain(&self.saved);
        let positions: Vec<_> = positions.cloned().collect();
        if positions != self.written {
            disk::save(&self.position_file, &positions)?;
            self.written = positions;
        }
        Ok(())
    }

    /// Brings the cursors up to date, and lines the open files up, the least recently changed first.
    pub(super) fn scan(&mut self, groups: &[Group]) -> Result<()> {
        let mut present = BTreeSet::new();
        for (path, metadata, wanted) in list(groups)? {
            present.insert(id_of(&metadata));
            match self.notice(&path, &metadata, wanted) {
                // It was removed since the listing.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                // One file that cannot be read must not hold up the others.
                Err(error) => tracing::warn!(path = %path.display(), %error, "a file is skipped"),
                Ok(()) => {}
            }
        }
        self.saved.retain(|position| {
            let is_skipped = |id: &FileId| id.1 == position.inode && !self.cursors.contains_key(id);
            position.head.is_some() && present.iter().any(is_skipped)
        });
        self.cursors.retain(|id, cursor| cursor.file.is_some() || present.contains(id));
        let mut open: Vec<_> = self.cursors.iter().filter(|(_, at)| at.file.is_some()).collect();
        open.sort_by_key(|(_, cursor)| (cursor.seen.1, &cursor.path));
        self.awaiting_turn = open.into_iter().map(|(&id, _)| id).collect();
        Ok(())
    }

    fn notice(&mut self, path: &Path, metadata: &Metadata, wanted: bool) -> io::Result<()> {
        let (id, name) = (id_of(metadata), path.to_string_lossy().into_owned());
        let seen = (metadata.len(), metadata.modified().ok());
        let known = self.cursors.get_mut(&id);
        if let Some(cursor) = known.filter(|cursor| cursor.file.is_some() || cursor.seen == seen) {
            (cursor.path, cursor.position.file) = (path.to_owned(), name);
            return Ok(());
        }
        let mut earlier =
            self.cursors.get(&id).map(|cursor| &cursor.position).into_iter().chain(&self.saved);
        let earlier = earlier.find(|at| at.inode == id.1 && (at.head.is_some() || at.file == name));
        if !wanted && earlier.is_none() {
            return Ok(());
        }
        let file = File::open(path)?;
        if id_of(&file.metadata()?) != id {
            return Err(ErrorKind::NotFound.into());
        }
        let pos = match earlier {
            // Nothing was read of it, so nothing shows that an unwanted file is the same one.
            Some(position) if position.fits(&file)? && (wanted || position.pos > 0) => position.pos,
            _ if wanted => 0,
            _ => {
                self.cursors.remove(&id);
                self.saved.retain(|position| position.inode != id.1);
                return Ok(());
            }
        };
        let position =
            Position { inode: id.1, pos, file: name, head: None }.moved_to(pos, &file)?;
        let (path, file) = (path.to_owned(), Some(file));
        self.cursors.insert(id, Cursor { path, position, file, seen, changed_at: Instant::now() });
        Ok(())
    }
}

/// Every file in the groups' folders, and whether its name is wanted.
fn list(groups: &[Group]) -> Result<Vec<(PathBuf, Metadata, bool)>> {
    let mut found = Vec::new();
    for Group { folder, pattern } in groups {
        for entry in fs::read_dir(folder).map_err(Error::io(folder))? {
            let entry = entry.map_err(Error::io(folder))?;
            if let Some(metadata) = fs::metadata(entry.path()).ok().filter(Metadata::is_file) {
                let wanted = pattern.is_match(&entry.file_name().to_string_lossy());
                found.push((entry.path(), metadata, wanted));
            }
        }
    }
    Ok(found)
}
