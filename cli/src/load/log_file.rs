//! The `--out` file. Unlike a service's log it waits for the disk rather than drop a record.
//!
//! The process may be killed at any moment. So the first record and the facts both say that the run has
//! not ended, until it has. A pipe cannot be amended, so there the last record takes that back.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use goodput::Settled;

use super::csv_log;
use super::overwrite::open_for_new_run;
use crate::analysis::{CUT_SHORT, Facts, INTERRUPTED};
use crate::input::{ENDED, LOG_NOTE, NOT_ENDED, RECORDS_WRITTEN, UNFINISHED};

#[derive(Debug)]
pub struct LogFile {
    path: PathBuf,
    writer: Writer,
    /// Whether it is neither a pipe nor a device, and so has facts beside it and can be amended.
    is_plain: bool,
    records: u64,
    /// The bytes of the first record that say that the run has not ended.
    mark: Option<Range<usize>>,
    /// In a pipe, the latest record, until it is known whether it is the last.
    held: Option<Settled>,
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
            is_plain: path.symlink_metadata().is_ok_and(|found| found.is_file()),
            records: 0,
            mark: None,
            held: None,
            written: Ok(()),
        };
        log.save(facts.clone().set(CUT_SHORT, NOT_ENDED))?;
        Ok(log)
    }

    fn save(&self, facts: &Facts) -> anyhow::Result<()> {
        match self.is_plain {
            true => facts.save_beside(&self.path),
            false => Ok(()),
        }
    }

    pub fn write(&mut self, settled: &Settled) {
        if self.is_plain {
            self.write_noted(settled, None);
        } else if let Some(earlier) = self.held.replace(settled.clone()) {
            self.write_noted(&earlier, None);
        }
    }

    fn write_noted(&mut self, settled: &Settled, ending: Option<&str>) {
        let note = match (self.records, ending) {
            (0, None) => Some(UNFINISHED),
            (0, Some(_)) => None,
            _ => ending,
        };
        let (is_amended, mut mark) = (self.is_plain && note.is_some(), None);
        self.records += 1;
        self.attempt(|writer| match (writer, note) {
            (Writer::Table(table), _) => {
                csv_log::write_row(table, settled, note.unwrap_or_default())?;
                if is_amended {
                    table.flush()?;
                    let end = table.get_ref().stream_position()? as usize - "\n".len();
                    mark = Some(end - UNFINISHED.len()..end);
                }
                Ok(())
            }
            (Writer::JsonLines(lines), Some(note)) => {
                let record = serde_json::to_string(settled)?;
                let keys = record.strip_suffix('}').unwrap_or(&record);
                let note = format!(r#","{LOG_NOTE}":"{note}""#);
                mark = is_amended.then(|| keys.len()..keys.len() + note.len());
                writeln!(lines, "{keys}{note}}}")
            }
            (Writer::JsonLines(lines), None) => {
                serde_json::to_writer(&mut *lines, settled)?;
                lines.write_all(b"\n")
            }
        });
        self.mark = self.mark.take().or(mark);
    }

    pub fn flush(&mut self) {
        self.attempt(|writer| match writer {
            Writer::Table(table) => table.flush(),
            Writer::JsonLines(lines) => lines.flush(),
        });
    }

    /// Ends the run with its final facts.
    pub fn close(mut self, mut facts: Facts) -> anyhow::Result<()> {
        let is_whole = facts.get(CUT_SHORT).or(facts.get(INTERRUPTED)).is_none();
        if let Some(last) = self.held.take() {
            self.write_noted(&last, is_whole.then_some(ENDED));
        }
        self.flush();
        if let Some(mark) = self.mark.take().filter(|_| is_whole) {
            let path = self.path.clone();
            self.attempt(|_| blank(&path, mark));
        }
        let written = std::mem::replace(&mut self.written, Ok(()));
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        self.save(facts.set(RECORDS_WRITTEN, self.records))
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Writer) -> io::Result<()>) {
        if self.written.is_ok() {
            self.written = action(&mut self.writer);
        }
    }
}

/// Writes spaces over some bytes of a file, which JSON and a table pass over.
fn blank(path: &Path, bytes: Range<usize>) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    file.seek(SeekFrom::Start(bytes.start as u64))?;
    file.write_all(&vec![b' '; bytes.len()])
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
