//! A log file that follows its path when it is rotated or deleted.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{self, Path, PathBuf};

use super::note::{Contents, DROPPED_BYTES, Line};
use super::writer::Output;

/// More than the longest line.
const TAIL_BYTES: u64 = 64 << 10;

pub(super) struct LogFile {
    /// Absolute, since the process may change its directory.
    path: PathBuf,
    file: File,
    opened: Metadata,
    /// Whether it ended in part of a line when it was opened, until the writer has been told.
    was_torn: Option<bool>,
    /// Its length at the last look.
    len: u64,
    /// How often it has been replaced or emptied.
    rotations: u64,
}

impl LogFile {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create(true).open(path)?;
        let opened = file.metadata()?;
        // A pipe or a device has no length, and nothing to read back. Where the end of a file
        // cannot be read, a blank line does less harm than two records on one.
        let is_torn = opened.len() > 0 && !ends_in_newline(path).unwrap_or(false);
        Ok(Self {
            path: path::absolute(path)?,
            file,
            len: opened.len(),
            rotations: 0,
            opened,
            was_torn: Some(is_torn),
        })
    }

    fn follow_path(&mut self) {
        let found = fs::metadata(&self.path).ok();
        if let Some(found) = found.filter(|it| is_same(it, &self.opened)) {
            self.rotations += u64::from(found.len() < self.len);
            self.len = found.len();
        // If no new file can be made, a renamed one is better than none.
        } else if let Ok(new) = Self::open(&self.path) {
            let rotations = self.rotations + 1;
            *self = Self { rotations, ..new };
        }
    }
}

impl Output for LogFile {
    fn rotations(&self) -> u64 {
        self.rotations
    }

    fn prepare(&mut self, is_torn: &mut bool) -> &mut dyn Write {
        if self.opened.is_file() {
            self.follow_path();
        }
        *is_torn = self.was_torn.take().unwrap_or(*is_torn);
        &mut self.file
    }

    /// The file keeps its length, or a program that follows it would read it again from the start.
    fn tell_in_place(&mut self, dropped: u64) -> io::Result<u64> {
        let no_place = || io::Error::from(io::ErrorKind::Unsupported);
        if !self.opened.is_file() {
            return Err(no_place());
        }
        let mut file = File::options().read(true).write(true).open(&self.path)?;
        let found = file.metadata()?;
        if !is_same(&found, &self.opened) {
            return Err(no_place());
        }
        let from = file.seek(SeekFrom::Start(found.len().saturating_sub(TAIL_BYTES)))?;
        let mut tail = Vec::new();
        file.read_to_end(&mut tail)?;

        let latest = tail.len().checked_sub(DROPPED_BYTES).ok_or_else(no_place)?;
        let line_break = tail.iter().take(latest).rposition(|&byte| byte == b'\n');
        let start = line_break.map_or(0, |at| at + 1);
        let replaced = tail.split_off(start);
        let Contents { records, noted } = Contents::of(&replaced);
        let mut note = serde_json::to_vec(&Line::dropped(dropped + records + noted))?;
        note.resize(replaced.len() - 1, b' ');
        note.push(b'\n');
        file.seek(SeekFrom::Start(from + start as u64))?;
        file.write_all(&note)?;
        Ok(records)
    }

    #[cfg(unix)]
    fn confirm(&mut self) -> io::Result<()> {
        use std::os::unix::fs::MetadataExt;
        if self.opened.is_file() && self.file.metadata()?.nlink() == 0 {
            return Err(io::Error::new(
                io::ErrorKind::NotFound,
                "the file was deleted",
            ));
        }
        Ok(())
    }
}

#[cfg(unix)]
fn is_same(one: &Metadata, other: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

#[cfg(not(unix))]
fn is_same(one: &Metadata, other: &Metadata) -> bool {
    one.created().ok() == other.created().ok()
}

fn ends_in_newline(path: &Path) -> io::Result<bool> {
    let (mut file, mut last) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last == *b"\n")
}
