//! The log's thread: it writes records in batches, and accounts for each one that it cannot.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use super::{Progress, Queued};
use crate::export::SeriesId;
use crate::support::lock::lock;

const MAX_BATCH: usize = 256;

pub(super) struct Writer<W> {
    output: W,
    progress: Arc<Progress>,
    /// Whether the output ends in part of a line.
    is_torn: bool,
    is_failing: bool,
    text: Vec<u8>,
    /// Each record in `text`, and where it ends, before its newline.
    records: Vec<(SeriesId, usize)>,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(output: W, is_torn: bool, progress: Arc<Progress>) -> Self {
        Self {
            output,
            progress,
            is_torn,
            is_failing: false,
            text: Vec::new(),
            records: Vec::new(),
        }
    }

    /// Runs until the monitor and all of its requests are gone.
    pub(super) fn run(mut self, queue: &Receiver<Queued>) {
        while let Ok(first) = queue.recv() {
            self.text.clear();
            self.records.clear();
            if self.is_torn {
                self.text.push(b'\n');
            }
            let batch = std::iter::once(first)
                .chain(queue.try_iter())
                .take(MAX_BATCH);
            let count = batch.map(|record| self.add(&record)).count();
            self.write();
            *lock(&self.progress.handled) += count as u64;
            self.progress.advanced.notify_all();
        }
    }

    fn add(&mut self, (series, settled): &Queued) {
        let start = self.text.len();
        if serde_json::to_writer(&mut self.text, settled).is_ok() {
            self.records.push((*series, self.text.len()));
            self.text.push(b'\n');
        } else {
            self.text.truncate(start);
            self.progress.count_dropped(*series);
        }
    }

    fn write(&mut self) {
        let (written, result) = write_counting(&mut self.output, &self.text);
        if let Some(&last) = written.checked_sub(1).and_then(|last| self.text.get(last)) {
            self.is_torn = last != b'\n';
        }
        // After a failed flush there is no telling what a buffer still holds.
        let flushed = self.output.flush();
        let safe = if flushed.is_ok() { written } else { 0 };
        for (series, _) in self.records.iter().filter(|(_, end)| *end > safe) {
            self.progress.count_dropped(*series);
        }

        let result = result.and(flushed);
        if let (Err(error), false) = (&result, self.is_failing) {
            tracing::warn!(target: "goodput", %error, "the record log cannot write, and drops records");
        }
        self.is_failing = result.is_err();
    }
}

/// Like `write_all`, but tells how far it got.
fn write_counting(output: &mut impl Write, text: &[u8]) -> (usize, io::Result<()>) {
    let mut written = 0;
    while let Some(rest) = text.get(written..).filter(|rest| !rest.is_empty()) {
        match output.write(rest) {
            Ok(0) => return (written, Err(ErrorKind::WriteZero.into())),
            Ok(more) => written += more,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return (written, Err(error)),
        }
    }
    (written, Ok(()))
}
