//! Recorded traffic to replay: when each request arrived, and how long its prompt and answer were.
//!
//! Failed requests, and rows that lack a length, get the mean length so far.
//!
//! Rows are sorted by arrival within a window of 250,000. A trace is refused if over 1% of its rows
//! are further out of order or are bad, if it pauses for over 30 days, or if a spreadsheet has
//! removed the seconds or the date.

mod fields;
mod file;
mod order;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use goodput::Outcome;

pub use self::file::is_trace;

use self::fields::Entry;
use self::file::File;
use self::order::{Waiting, Window};
use super::text::remarks::Remarks;
use crate::render::format::{count, counted};
use crate::render::harmless;

/// How many prompt tokens one prefix id stands for.
pub const PREFIX_BLOCK_TOKENS: u64 = 512;
/// A longer silence is a wrong timestamp, such as one of 1970.
const LONGEST_PAUSE: Duration = Duration::from_secs(30 * 86_400);

/// One request of a trace. Both lengths are at least 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TracedRequest {
    /// From the first arrival. It never falls from one row to the next.
    pub at: Duration,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// An id for each block of the prompt, if the trace has them. Equal ids mean equal text.
    pub prefix_ids: Vec<u64>,
    pub class: Option<Arc<str>>,
    pub streamed: Option<bool>,
}

/// What one pass over a whole trace finds.
#[derive(Clone, Debug, Default)]
pub struct TraceSurvey {
    pub requests: u64,
    /// From the first arrival to the last.
    pub span: Duration,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub warnings: Vec<String>,
}

/// The requests of a trace in order of arrival, read as they are asked for. An error is the last item.
pub struct Trace {
    name: String,
    /// `None` once the file has been read to its end.
    file: Option<File>,
    window: Window,
    /// The first arrival and the latest one given out, on the file's clock.
    given: Option<(u64, u64)>,
    rows: u64,
    bad_lines: u64,
    first_bad_line: String,
    late_rows: u64,
    means: [Mean; 2],
    remarks: Remarks,
}

impl Trace {
    /// Every error names the file. A trace that opens has at least one request.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::with_window(path, order::MAX_ROWS)
    }

    /// Reads the whole trace once, so that a fault in it shows before any request is sent.
    pub fn survey(path: &Path) -> anyhow::Result<TraceSurvey> {
        let (mut trace, mut survey) = (Self::open(path)?, TraceSurvey::default());
        for row in trace.by_ref() {
            let row = row?;
            survey.requests += 1;
            survey.span = row.at;
            survey.input_tokens += row.input_tokens;
            survey.output_tokens += row.output_tokens;
        }
        survey.warnings = trace.warnings();
        Ok(survey)
    }

    /// What has been left out or filled in so far.
    pub fn warnings(&self) -> Vec<String> {
        let bad_lines = (self.bad_lines > 0).then(|| {
            format!(
                "{} left out; {}",
                counted(self.bad_lines, "bad line"),
                self.first_bad_line
            )
        });
        let warnings = bad_lines.into_iter().chain(self.remarks.sentences());
        warnings
            .map(|note| format!("{}: {note}", self.name))
            .collect()
    }

    fn with_window(path: &Path, max_rows: usize) -> anyhow::Result<Self> {
        let name = harmless(&path.to_string_lossy()).into_owned();
        let mut trace = Self {
            file: Some(File::open(path).with_context(|| name.clone())?),
            name,
            window: Window::new(max_rows),
            given: None,
            rows: 0,
            bad_lines: 0,
            first_bad_line: String::new(),
            late_rows: 0,
            means: Default::default(),
            remarks: Remarks::default(),
        };
        trace.fill().with_context(|| trace.name.clone())?;
        ensure!(
            !trace.window.is_empty(),
            "{}: it holds no request to replay",
            trace.name
        );
        Ok(trace)
    }

    fn fill(&mut self) -> anyhow::Result<()> {
        while !self.window.is_full()
            && let Some(file) = &mut self.file
        {
            match file.next(&mut self.remarks)? {
                Some((line, Ok(entry))) => self.admit(entry, line),
                Some((line, Err(problem))) => {
                    if self.bad_lines == 0 {
                        self.first_bad_line = format!("line {line}: {}", harmless(&problem));
                    }
                    self.bad_lines += 1;
                    // The share is not known yet, but this many need not be read to their end.
                    self.check_bad_lines(1000)?;
                }
                None => {
                    self.file = None;
                    self.check_bad_lines(self.rows.min(1))?;
                }
            }
        }
        Ok(())
    }

    /// One bad line is to be expected of a log that is being written. Many change the load.
    fn check_bad_lines(&self, always_allowed: u64) -> anyhow::Result<()> {
        ensure!(
            self.bad_lines <= always_allowed.max(self.rows / 100),
            "{} of {} cannot be read as a trace; {}",
            count(self.bad_lines),
            counted(self.bad_lines + self.rows, "line"),
            self.first_bad_line
        );
        Ok(())
    }

    fn admit(&mut self, entry: Entry, line: u64) {
        self.rows += 1;
        if entry.is_warm_up {
            self.remarks.tally("a warm-up request is left out", line);
        } else if entry.generates_nothing {
            self.remarks
                .tally("a call that generates nothing is left out", line);
        } else if entry.outcome == Some(Outcome::Invalid) {
            self.remarks
                .tally("a request that was refused as invalid is left out", line);
        } else {
            self.means[0].add(entry.input_tokens.filter(|&tokens| tokens > 0));
            self.means[1].add(whole_answer(&entry));
            self.window.push(entry, line);
        }
    }

    fn next_row(&mut self) -> anyhow::Result<Option<TracedRequest>> {
        self.fill()?;
        let Some(Waiting { entry, line, .. }) = self.window.pop_earliest() else {
            return Ok(None);
        };
        let at = self.arrival(entry.time, line)?;
        let (input_tokens, output_tokens) = self.lengths(&entry, line)?;
        Ok(Some(TracedRequest {
            at,
            input_tokens,
            output_tokens,
            prefix_ids: entry.prefix_ids,
            class: entry.class,
            streamed: entry.streamed,
        }))
    }

    fn arrival(&mut self, time: u64, line: u64) -> anyhow::Result<Duration> {
        let (first, latest) = self.given.get_or_insert((time, time));
        let pause = Duration::from_micros(time.abs_diff(*latest));
        ensure!(
            pause <= LONGEST_PAUSE,
            "line {line} is {} away from the request that arrived before it; one of the two times must be wrong",
            counted(pause.as_secs() / 86_400, "day")
        );
        if time < *latest {
            self.late_rows += 1;
            self.remarks
                .tally("a row that is far out of order is replayed late", line);
            ensure!(
                self.late_rows <= self.rows / 100,
                "line {line}: the rows are too far out of order; sort them by time"
            );
        }
        *latest = time.max(*latest);
        Ok(Duration::from_micros(*latest - *first))
    }

    /// A request that failed asked for a whole answer, so it is replayed with a typical one.
    fn lengths(&mut self, entry: &Entry, line: u64) -> anyhow::Result<(u64, u64)> {
        let (input, output) = (
            entry.input_tokens.filter(|&tokens| tokens > 0),
            whole_answer(entry),
        );
        if let Some(lengths) = input.zip(output) {
            return Ok(lengths);
        }
        self.remarks.tally(
            "a request that failed or lacks a length is given the mean length",
            line,
        );
        let [mean_input, mean_output] = self.means.map(Mean::get);
        let typical = mean_output.into_iter().chain(entry.target_tokens).min();
        let output = output.or(typical.max(entry.output_tokens));
        let (input, output) = input.or(mean_input).zip(output).with_context(|| {
            format!("line {line} lacks input_tokens or output_tokens, and so do the other lines")
        })?;
        Ok((input, output.max(1)))
    }
}

/// The length of the answer, unless the request failed. BurstGPT writes 0 for one that did.
fn whole_answer(entry: &Entry) -> Option<u64> {
    let is_whole = entry
        .outcome
        .is_none_or(|outcome| outcome == Outcome::Completed);
    entry.output_tokens.filter(|&tokens| is_whole && tokens > 0)
}

impl Iterator for Trace {
    type Item = anyhow::Result<TracedRequest>;

    fn next(&mut self) -> Option<Self::Item> {
        let row = self.next_row().with_context(|| self.name.clone());
        if row.is_err() {
            (self.file, self.window) = (None, Window::new(0));
        }
        row.transpose()
    }
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: u64,
    count: u64,
}

impl Mean {
    fn add(&mut self, value: Option<u64>) {
        self.sum += value.unwrap_or(0);
        self.count += u64::from(value.is_some());
    }

    fn get(self) -> Option<u64> {
        self.sum.checked_div(self.count)
    }
}
