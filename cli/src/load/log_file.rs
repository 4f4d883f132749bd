//! The `--out` file. Unlike a service's log it waits for the disk rather than drop a record.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use goodput::Settled;

use super::csv_log;
use super::overwrite::open_for_new_run;
use crate::analysis::Facts;

#[derive(Debug)]
pub struct LogFile {
    path: PathBuf,
    writer: Writer,
    /// The first failure, kept for [`Self::close`], since a record's callback cannot return one.
    written: io::Result<()>,
}

#[derive(Debug)]
enum Writer {
    JsonLines(BufWriter<File>),
    Table(Box<csv::Writer<File>>),
}

#[derive(Debug, Clone, Copy)]
pub enum Format {
    JsonLines,
    Table { separator: u8 },
}

impl Format {
    /// Refuses a name that promises a format which the file would not have.
    pub fn of(path: &Path) -> anyhow::Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        Ok(match extension.to_ascii_lowercase().as_str() {
            "csv" => Self::Table { separator: b',' },
            "tsv" => Self::Table { separator: b'\t' },
            "gz" | "zst" | "zip" | "xz" | "bz2" | "parquet" | "xls" | "xlsx" | "ods" | "html"
            | "toml" => {
                bail!("--out writes .jsonl, .csv or .tsv, and not .{extension}")
            }
            _ => Self::JsonLines,
        })
    }
}

impl LogFile {
    pub fn create(path: &Path, facts: &Facts) -> anyhow::Result<Self> {
        let format = Format::of(path)?;
        let file =
            open_for_new_run(path).with_context(|| format!("cannot write {}", path.display()))?;
        let writer = match format {
            Format::JsonLines => Writer::JsonLines(BufWriter::new(file)),
            Format::Table { separator } => {
                Writer::Table(Box::new(csv_log::start(file, separator)?))
            }
        };
        let log = Self {
            path: path.into(),
            writer,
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
        self.attempt(|writer| match writer {
            Writer::Table(table) => csv_log::write_row(table, settled),
            Writer::JsonLines(lines) => {
                serde_json::to_writer(&mut *lines, settled)?;
                lines.write_all(b"\n")
            }
        });
    }

    pub fn flush(&mut self) {
        self.attempt(|writer| match writer {
            Writer::Table(table) => table.flush(),
            Writer::JsonLines(lines) => lines.flush(),
        });
    }

    pub fn close(mut self) -> anyhow::Result<()> {
        self.flush();
        self.written
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Writer) -> io::Result<()>) {
        if self.written.is_ok() {
            self.written = action(&mut self.writer);
        }
    }
}

/// Refuses to write the records over a file that the run reads.
pub fn protect(input: &Path, out: &Path) -> anyhow::Result<()> {
    match (input.canonicalize(), out.canonicalize()) {
        (Ok(read), Ok(written)) if read == written => {
            bail!("--out would overwrite the input {}", input.display())
        }
        _ => Ok(()),
    }
}

/// `run.jsonl` for the run named `rate 8` is `run.rate-8.jsonl`.
pub fn file_of_run(out: &Path, name: Option<&str>) -> PathBuf {
    // A pipe or a device takes every run.
    let is_special = out.metadata().is_ok_and(|found| !found.is_file());
    let Some(name) = name.filter(|_| !is_special) else {
        return out.into();
    };
    let extension = out
        .extension()
        .map_or("jsonl".into(), |extension| extension.to_string_lossy());
    out.with_extension(format!("{}.{extension}", name.replace(' ', "-")))
}
