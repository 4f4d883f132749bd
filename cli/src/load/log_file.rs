//! The `--out` file. Unlike a service's log it waits for the disk rather than drop a record.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use goodput::Settled;

use crate::analysis::Facts;

#[derive(Debug)]
pub struct LogFile {
    path: PathBuf,
    writer: BufWriter<File>,
    /// The first failure, kept for [`Self::close`], since a record's callback cannot return one.
    written: io::Result<()>,
}

impl LogFile {
    pub fn create(path: &Path, facts: &Facts) -> anyhow::Result<Self> {
        let file =
            File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let log = Self {
            path: path.into(),
            writer: BufWriter::new(file),
            written: Ok(()),
        };
        log.save(facts)?;
        Ok(log)
    }

    /// Stores the facts beside the log, unless that is a pipe or a device.
    pub fn save(&self, facts: &Facts) -> anyhow::Result<()> {
        let is_plain = self
            .path
            .symlink_metadata()
            .is_ok_and(|found| found.is_file());
        if is_plain {
            facts.save_beside(&self.path)
        } else {
            Ok(())
        }
    }

    pub fn write(&mut self, settled: &Settled) {
        self.attempt(|writer| {
            serde_json::to_writer(&mut *writer, settled)?;
            writer.write_all(b"\n")
        });
    }

    pub fn flush(&mut self) {
        self.attempt(Write::flush);
    }

    pub fn close(mut self) -> anyhow::Result<()> {
        self.flush();
        self.written
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn attempt(&mut self, action: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if self.written.is_ok() {
            self.written = action(&mut self.writer);
        }
    }
}
