//! The files that are read whole: a configuration, and the facts beside a log.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use goodput::Config;

use crate::analysis::Facts;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads a configuration file. Every error names the file.
pub fn load_config(path: &Path) -> anyhow::Result<Config> {
    read_small_text(path)
        .and_then(|text| Ok(Config::from_toml(&text)?))
        .with_context(|| path.display().to_string())
}

/// Reads at most 1 MiB of UTF-8, or of UTF-16 with a byte order mark.
fn read_small_text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "the file is larger than the limit of 1 MiB"
    );
    let mut decoded = Vec::new();
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes.as_slice())
        .read_to_end(&mut decoded)?;
    String::from_utf8(decoded).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        anyhow!("line {line} is not UTF-8; save the file as UTF-8")
    })
}

impl Facts {
    pub fn path_beside(log: &Path) -> PathBuf {
        let mut path = log.as_os_str().to_owned();
        path.push(".meta.json");
        path.into()
    }

    pub fn save_beside(&self, log: &Path) -> anyhow::Result<()> {
        let path = Self::path_beside(log);
        std::fs::write(&path, serde_json::to_string_pretty(self)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// The facts saved with `log`, even if it has since been gzipped. None is no error.
    pub fn load_beside(log: &Path) -> anyhow::Result<Self> {
        let gzipped = log.extension().is_some_and(|extension| extension == "gz");
        let mut candidates = vec![Self::path_beside(log)];
        candidates.extend(gzipped.then(|| Self::path_beside(&log.with_extension(""))));
        let Some(path) = candidates.into_iter().find(|path| path.is_file()) else {
            return Ok(Self::default());
        };
        read_small_text(&path)
            .and_then(|text| Ok(serde_json::from_str(&text)?))
            .with_context(|| path.display().to_string())
    }
}
