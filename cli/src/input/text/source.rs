//! A file or standard input as UTF-8 bytes, whatever its compression and byte order mark.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, IsTerminal, Read};
use std::path::Path;

use anyhow::{bail, ensure};
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;

use super::encoding::decoded;
use crate::render::progress;

/// How much of a file its format is told by.
const HEAD_BYTES: u64 = 256 << 10;
const MAX_WHOLE_BYTES: u64 = 1 << 30;
const GZIP: &[u8] = b"\x1f\x8b";
const UNREADABLE: [(&[u8], &str); 5] = [
    (
        b"\x28\xb5\x2f\xfd",
        "is compressed with zstd; pipe it through zstdcat",
    ),
    (b"\xfd7zXZ", "is compressed with xz; pipe it through xzcat"),
    (b"BZh", "is compressed with bzip2; pipe it through bzcat"),
    (
        b"PK\x03\x04",
        "is a zip archive or a spreadsheet; save it as CSV",
    ),
    (b"PAR1", "is a Parquet file; save it as CSV"),
];

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub struct Source {
    head: Cursor<Vec<u8>>,
    rest: Box<dyn Read + Send>,
    /// The size as stored, if it is a plain file.
    pub stored_bytes: Option<u64>,
    /// The gzip stream stopped before its end, as it does while it is being written.
    pub was_cut_short: bool,
}

impl Source {
    /// With a name, a terminal shows how far the reading has come.
    pub fn open(path: &Path, shown_as: Option<&str>) -> anyhow::Result<Self> {
        let (stored, stored_bytes): (Box<dyn Read + Send>, _) = if is_stdin(path) {
            ensure!(!io::stdin().is_terminal(), "name a file, or pipe one in");
            (Box::new(io::stdin()), None)
        } else {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            ensure!(!metadata.is_dir(), "this is a folder; name the files in it");
            (Box::new(file), metadata.is_file().then_some(metadata.len()))
        };
        let progress = match (shown_as.map(|name| format!("Reading {name}")), stored_bytes) {
            (None, _) => ProgressBar::hidden(),
            (Some(what), None) => progress::spinner(&what),
            (Some(what), Some(bytes)) => progress::bar(bytes, &what),
        };
        let mut stored = progress.wrap_read(stored);

        let mut magic = Vec::new();
        stored.by_ref().take(8).read_to_end(&mut magic)?;
        if let Some((_, advice)) = UNREADABLE
            .iter()
            .find(|(start, _)| magic.starts_with(start))
        {
            bail!("this {advice}");
        }
        let is_gzipped = magic.starts_with(GZIP);
        let stored = Cursor::new(magic).chain(stored);
        let plain: Box<dyn Read + Send> = if is_gzipped {
            Box::new(MultiGzDecoder::new(stored))
        } else {
            Box::new(stored)
        };
        let mut source = Self {
            head: Cursor::default(),
            rest: Box::new(decoded(plain)?),
            stored_bytes,
            was_cut_short: false,
        };
        let mut head = Vec::new();
        source.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        source.head = Cursor::new(head);
        // The first few bytes came slowly, and would promise hours.
        progress.reset_eta();
        Ok(source)
    }

    /// The beginning, which is also still to be read.
    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }

    /// All of it, for a format that cannot be read piece by piece.
    pub fn read_whole(mut self) -> anyhow::Result<Vec<u8>> {
        const TOO_LARGE: &str =
            "the file is larger than the limit of 1 GiB for a result of its kind";
        ensure!(
            self.stored_bytes
                .is_none_or(|bytes| bytes <= MAX_WHOLE_BYTES),
            TOO_LARGE
        );
        let mut bytes = Vec::new();
        self.by_ref()
            .take(MAX_WHOLE_BYTES + 1)
            .read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_WHOLE_BYTES, TOO_LARGE);
        ensure!(!self.was_cut_short, "the gzip stream is cut short");
        Ok(bytes)
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.head.read(buffer)? {
            0 if !self.was_cut_short => match self.rest.read(buffer) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.was_cut_short = true;
                    Ok(0)
                }
                result => result,
            },
            count => Ok(count),
        }
    }
}
