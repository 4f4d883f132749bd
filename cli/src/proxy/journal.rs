//! Standard error, written so that a blocked terminal or pipe never holds up a stream.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, thread};

use goodput::RequestHandle;

use super::failure::Failure;

/// Lines past these are dropped.
const QUEUED_LINES: usize = 1024;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// How often one kind of failure is told. The records and the counters have them all.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Journal {
    queue: Queue,
    last_told: Mutex<HashMap<&'static str, Instant>>,
}

#[derive(Clone, Debug)]
struct Queue(SyncSender<Entry>);

enum Entry {
    Line(Vec<u8>),
    /// Dropped once the lines before it are written.
    Mark(SyncSender<()>),
}

impl Journal {
    /// Starts the writer, which also takes the library's warnings.
    pub fn start() -> io::Result<Self> {
        let (sender, entries) = sync_channel(QUEUED_LINES);
        thread::Builder::new().name("journal".into()).spawn(|| {
            for entry in entries {
                match entry {
                    Entry::Line(line) => drop(io::stderr().write_all(&line)),
                    Entry::Mark(mark) => drop(mark),
                }
            }
        })?;
        let queue = Queue(sender);
        let for_library = queue.clone();
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::WARN)
            .with_target(false)
            .with_ansi(false)
            .with_writer(move || for_library.clone())
            .try_init()
            .map_err(io::Error::other)?;
        Ok(Self {
            queue,
            last_told: Mutex::default(),
        })
    }

    /// Not through `tracing`, where the same level would bring the library's line for each request.
    pub fn info(&self, text: impl fmt::Display) {
        let now = humantime::format_rfc3339_micros(SystemTime::now());
        self.queue.push(format!("{now}  INFO {text}\n").into());
    }

    /// Gives a measured request the failure as its ending, and tells the operator.
    pub fn note(&self, failure: &Failure, request: Option<&RequestHandle>) {
        if let Some(request) = request {
            request
                .set_outcome(failure.outcome())
                .set_attribute("proxy_error", failure.code());
        }
        let is_clients_fault = matches!(
            failure,
            Failure::NotForwardable | Failure::UploadBroke | Failure::UploadStalled
        );
        if !is_clients_fault && self.is_due(failure.code()) {
            tracing::warn!("{failure} (at most one such warning a minute)");
        }
    }

    fn is_due(&self, kind: &'static str) -> bool {
        let Ok(mut last_told) = self.last_told.lock() else {
            return false;
        };
        let is_due = (last_told.get(kind)).is_none_or(|last| last.elapsed() >= REPEAT_AFTER);
        if is_due {
            last_told.insert(kind, Instant::now());
        }
        is_due
    }

    /// Waits briefly for the lines so far to be written.
    pub fn flush(&self) {
        let (mark, written) = sync_channel(0);
        let _ = self.queue.0.try_send(Entry::Mark(mark));
        let _ = written.recv_timeout(FLUSH_TIMEOUT);
    }
}

impl Queue {
    fn push(&self, line: Vec<u8>) {
        let _ = self.0.try_send(Entry::Line(line));
    }
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
