//! The log's thread: it writes records in batches, and accounts for each one that it cannot.

use std::io::{self, ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;

use super::note::Line;
use super::{Progress, Queued, SetId};
use crate::support::lock::lock;
use crate::support::users_code::contained;

const MAX_BATCH: usize = 256;

/// Where the lines go.
pub(super) trait Output {
    /// What to write the next batch to. If that is new, it sets whether it ends in part of a line.
    fn prepare(&mut self, is_torn: &mut bool) -> &mut dyn Write;

    /// How often it has begun anew, without its earlier lines.
    fn rotations(&self) -> u64 {
        0
    }

    /// Fails if what has just been written cannot be read by anybody.
    fn confirm(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Tells of dropped records in the place of the last line, where there is no room for another.
    /// Gives how many whole records that cost.
    fn tell_in_place(&mut self, _dropped: u64) -> io::Result<u64> {
        Err(ErrorKind::Unsupported.into())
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
    /// Each line of the queue in `text`, and where it ends, before its newline.
    lines: Vec<(Option<SetId>, usize)>,
    /// That of the latest record, under which a record that is written over is counted.
    latest_series: SetId,
}

impl<W: Output> Writer<W> {
    pub(super) fn new(output: W, progress: Arc<Progress>) -> Self {
        Self {
            output,
            progress,
            is_torn: false,
            is_failing: false,
            text: Vec::new(),
            lines: Vec::new(),
            latest_series: 0,
        }
    }

    /// Runs until the monitor and all of its requests are gone.
    pub(super) fn run(mut self, queue: &Receiver<Queued>) {
        while let Ok(first) = queue.recv() {
            let batch = std::iter::once(first).chain(queue.try_iter());
            let count = self.write(batch.take(MAX_BATCH));
            *lock(&self.progress.handled) += count as u64;
            self.progress.advanced.notify_all();
        }
        // The output may have recovered since its last batch.
        if self.progress.untold.load(Relaxed) > 0 {
            self.write(std::iter::empty());
        }
    }

    /// Gives where the line ends, unless it cannot be written.
    fn add(&mut self, line: &Line<'_>) -> Option<usize> {
        let start = self.text.len();
        if serde_json::to_writer(&mut self.text, line).is_err() {
            self.text.truncate(start);
            return None;
        }
        self.text.push(b'\n');
        Some(self.text.len() - 1)
    }

    /// Gives how many lines the batch had.
    fn write(&mut self, batch: impl Iterator<Item = Queued>) -> usize {
        self.text.clear();
        self.lines.clear();
        // First, so that no reader sees later records without it.
        let dropped = self.progress.untold.swap(0, Relaxed);
        let note = (dropped > 0).then(|| self.add(&Line::dropped(dropped)));
        for queued in batch {
            if let Queued::Record(_, settled, _) = &queued {
                lock(&self.progress.usual).learn(settled);
            }
            let end = self.add(&match &queued {
                Queued::Record(_, settled, key) => Line::record(settled, *key),
                Queued::Open(key, so_far, standing) => Line::open(*key, so_far, *standing),
            });
            self.lines
                .push((queued.series(), end.unwrap_or(usize::MAX)));
            self.latest_series = queued.series().unwrap_or(self.latest_series);
        }

        let panicked = |_| (0, Err(io::Error::other("the writer panicked")));
        let attempt = catch_unwind(AssertUnwindSafe(|| self.try_write()));
        self.is_torn |= attempt.is_err();
        (self.progress.rotations).store(self.output.rotations(), Relaxed);
        let (safe, result) = attempt.unwrap_or_else(panicked);
        if note.flatten().is_none_or(|end| end > safe) {
            self.progress.untold.fetch_add(dropped, Relaxed);
        }
        for (series, _) in self.lines.iter().filter(|(_, end)| *end > safe) {
            self.progress.count_dropped(*series);
        }
        if result.is_err() {
            self.tell_in_place();
        }

        if let (Err(error), false) = (&result, self.is_failing) {
            contained(|| {
                tracing::warn!(target: "goodput", %error, "the record log cannot write, and drops records");
            });
        }
        self.is_failing = result.is_err();
        self.lines.len()
    }

    /// The process may be killed before the disk has room again.
    fn tell_in_place(&mut self) {
        let dropped = self.progress.untold.load(Relaxed);
        if let Ok(written_over) = self.output.tell_in_place(dropped) {
            self.is_torn = false;
            self.progress.untold.fetch_sub(dropped, Relaxed);
            let mut counts = lock(&self.progress.dropped);
            *counts.entry(self.latest_series).or_default() += written_over;
        }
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
