//! The one way from saved bytes to text: UTF-8, or UTF-16 with a byte order mark.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memmem;

use crate::render::format::count;

pub const NOT_UTF8: &str = "is not UTF-8; save the file as UTF-8";

/// Drops a byte order mark, and turns UTF-16 into UTF-8. Other bytes pass as they are.
pub fn decoded(mut saved: impl Read) -> io::Result<impl Read> {
    let mut mark = Vec::new();
    saved.by_ref().take(2).read_to_end(&mut mark)?;
    let is_utf16 = matches!(mark[..], [0xff, 0xfe] | [0xfe, 0xff]);
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Cursor::new(mark).chain(saved));
    Ok(Strict {
        text: BufReader::new(text),
        is_utf16,
    })
}

/// The decoder puts U+FFFD for broken UTF-16, and has no way to fail instead.
struct Strict<R> {
    text: BufReader<R>,
    is_utf16: bool,
}

impl<R: Read> Read for Strict<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_utf16 && memmem::find(self.text.fill_buf()?, "\u{fffd}".as_bytes()).is_some() {
            let problem = "this UTF-16 text has a broken character; save the file as UTF-8";
            return Err(io::Error::other(problem));
        }
        self.text.read(buffer)
    }
}

/// A whole file that has been [`decoded`], as text.
pub fn into_text(bytes: Vec<u8>) -> anyhow::Result<String> {
    // UTF-16 with no mark can pass for UTF-8, but for its zeros.
    ensure!(
        !bytes.contains(&0),
        "this has a zero byte, so it is no text or {NOT_UTF8}"
    );
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        anyhow!("line {line} {NOT_UTF8}")
    })
}

/// Reads a whole file of at most `max_mib` MiB.
pub fn read_text(path: &Path, max_mib: u64) -> anyhow::Result<String> {
    let too_large = || {
        anyhow!(
            "the file is larger than the limit of {} MiB",
            count(max_mib)
        )
    };
    let (file, max_bytes) = (File::open(path)?, max_mib << 20);
    ensure!(file.metadata()?.len() <= max_bytes, too_large());
    let mut bytes = Vec::new();
    decoded(file)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_bytes, too_large());
    into_text(bytes)
}
