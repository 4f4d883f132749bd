//! Standard error, written so that a blocked terminal or pipe never holds up a stream.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use goodput::RequestHandle;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};

use super::failure::Failure;

/// Lines past these are dropped.
const QUEUED_LINES: usize = 1024;
/// How often one kind of failure is told. The records and the counters have them all.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Journal {
    stderr: NonBlocking,
    last_told: Mutex<HashMap<&'static str, Instant>>,
}

impl Journal {
    /// Starts the writer, which also takes the library's warnings. Dropping the guard flushes it.
    pub fn start() -> io::Result<(Self, WorkerGuard)> {
        let (stderr, guard) = NonBlockingBuilder::default()
            .lossy(true)
            .buffered_lines_limit(QUEUED_LINES)
            .finish(io::stderr());
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::WARN)
            .with_target(false)
            .with_ansi(false)
            .with_writer(stderr.clone())
            .try_init()
            .map_err(io::Error::other)?;
        let last_told = Mutex::default();
        Ok((Self { stderr, last_told }, guard))
    }

    /// Not through `tracing`, where the same level would bring the library's line for each request.
    pub fn info(&self, text: impl fmt::Display) {
        let now = humantime::format_rfc3339_micros(SystemTime::now());
        let line = format!("{now}  INFO {text}\n");
        let _ = self.stderr.clone().write_all(line.as_bytes());
    }

    /// Gives a measured request the failure as its ending, and tells the operator.
    pub fn note(&self, failure: &Failure, request: Option<&RequestHandle>) {
        if let Some(request) = request {
            request
                .set_outcome(failure.outcome())
                .set_attribute("proxy_error", failure.code());
            if matches!(failure, Failure::Unreachable(_)) {
                request.note_refused_connection();
            }
        }
        let is_clients_fault = matches!(
            failure,
            Failure::NotForwardable | Failure::UploadBroke | Failure::UploadStalled
        );
        if !is_clients_fault && self.is_due(failure.code()) {
            let option = failure.option().map(|it| format!("; {it} sets the limit"));
            let option = option.unwrap_or_default();
            tracing::warn!("{failure}{option} (at most one such warning a minute)");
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
}
