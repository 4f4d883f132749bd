//! The log's thread: it writes records in batches, and accounts for each one that it cannot.

use std::io::{self, ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use super::{Progress, Queued, SetId};
use crate::support::lock::lock;

const MAX_BATCH: usize = 256;

/// Where the lines go.
pub(super) trait Output {
    /// What to write the next batch to. If that is new, it sets whether it ends in part of a line.
    fn prepare(&mut self, is_torn: &mut bool) -> &mut dyn Write;

    /// Fails if what has just been written cannot be read by anybody.
    fn confirm(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A writer of the user's.
pub(super) struct Plain<W>(pub(super) W);

impl<W: Write> Output for Plain<W> {
    fn prepare(&mut self, _: &mut bool) -> &mut dyn Write {
        &mut self.0
    }
}

pub(super) struct Writer<W> {
    output: W,
    progress: Arc<Progress>,
    /// Whether the output ends in part of a line.
    is_torn: bool,
    is_failing: bool,
    text: Vec<u8>,
    /// Each record in `text`, and where it ends, before its newline.
    records: Vec<(SetId, usize)>,
}

impl<W: Output> Writer<W> {
    pub(super) fn new(output: W, progress: Arc<Progress>) -> Self {
        Self {
            output,
            progress,
            is_torn: false,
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
        let panicked = |_| (0, Err(io::Error::other("the writer panicked")));
        let attempt = catch_unwind(AssertUnwindSafe(|| self.try_write()));
        self.is_torn |= attempt.is_err();
        let (safe, result) = attempt.unwrap_or_else(panicked);
        for (series, _) in self.records.iter().filter(|(_, end)| *end > safe) {
            self.progress.count_dropped(*series);
        }

        if let (Err(error), false) = (&result, self.is_failing) {
            tracing::warn!(target: "goodput", %error, "the record log cannot write, and drops records");
        }
        self.is_failing = result.is_err();
    }

    /// Gives how much of the text is safely written.
    fn try_write(&mut self) -> (usize, io::Result<()>) {
        let output = self.output.prepare(&mut self.is_torn);
        if self.is_torn
            && let Err(error) = output.write_all(b"\n")
        {
            return (0, Err(error));
        }
        let (written, result) = write_counting(output, &self.text);
        let last = written.checked_sub(1).and_then(|last| self.text.get(last));
        self.is_torn = last.is_some_and(|&last| last != b'\n');
        // After a failed flush there is no telling what a buffer still holds.
        match output.flush().and_then(|()| self.output.confirm()) {
            Ok(()) => (written, result),
            Err(error) => (0, Err(error)),
        }
    }
}

/// Like `write_all`, but tells how far it got.
fn write_counting(output: &mut dyn Write, text: &[u8]) -> (usize, io::Result<()>) {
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
