//! The files that are read whole: a configuration, and the facts beside a log.

use std::path::{Path, PathBuf};

use anyhow::Context;
use goodput::Config;

use super::text::encoding::read_text;
use crate::analysis::Facts;

const MAX_FILE_MIB: u64 = 1;

/// Reads a configuration file. Every error names the file.
pub fn load_config(path: &Path) -> anyhow::Result<Config> {
    read_text(path, MAX_FILE_MIB)
        .and_then(|text| Ok(Config::from_toml(&text)?))
        .with_context(|| path.display().to_string())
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
        read_text(&path, MAX_FILE_MIB)
            .and_then(|text| Ok(serde_json::from_str(&text)?))
            .with_context(|| path.display().to_string())
    }
}
