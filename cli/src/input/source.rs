//! A file or standard input as UTF-8 bytes, whatever its compression and byte order mark.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, IsTerminal, Read};
use std::path::Path;

use anyhow::{bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::render::progress;

/// How much of a file its format is told by.
const HEAD_BYTES: u64 = 256 << 10;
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
    rest: Box<dyn Read>,
    /// The size as stored, if it is a plain file.
    pub stored_bytes: Option<u64>,
    /// The gzip stream stopped before its end, as it does while it is being written.
    pub was_cut_short: bool,
}

impl Source {
    pub fn open(path: &Path, name: &str) -> anyhow::Result<Self> {
        let (stored, stored_bytes): (Box<dyn Read>, _) = if is_stdin(path) {
            ensure!(!io::stdin().is_terminal(), "name a file, or pipe one in");
            (Box::new(io::stdin()), None)
        } else {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            ensure!(!metadata.is_dir(), "this is a folder; name the files in it");
            (Box::new(file), metadata.is_file().then_some(metadata.len()))
        };
        let what = format!("Reading {name}");
        let progress = stored_bytes.map_or_else(
            || progress::spinner(&what),
            |bytes| progress::bar(bytes, &what),
        );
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
        let plain: Box<dyn Read> = if is_gzipped {
            Box::new(MultiGzDecoder::new(stored))
        } else {
            Box::new(stored)
        };
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(plain);

        let mut source = Self {
            head: Cursor::default(),
            rest: Box::new(text),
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
