//! Joins a reader to a tracker. Every way in which a response can end comes through here.

use std::sync::Arc;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, StatusCode};

use super::HttpHandle;
use super::handle::is_one_word;
use super::warnings::Warnings;
use crate::model::content::Content;
use crate::model::record::CALL_FRAMING;
use crate::support::clock::Tick;
use crate::wire::{ReadOptions, Reader, Reading};
use crate::{Outcome, RequestHandle, Tracker};

const AWS_ERROR_TYPE: HeaderName = HeaderName::from_static("x-amzn-errortype");

const STREAM_TYPES: [&str; 3] = [
    "text/event-stream",
    "application/x-ndjson",
    "application/vnd.amazon.eventstream",
];

// What an ordinary chunk touches comes first and together: among many streams, each cache line is a miss.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Tap {
    /// Stays set if the source panics, which may be caught before the tap is dropped.
    is_polling: bool,
    is_empty: bool,
    /// Whether an empty body would be an answer that never came, rather than no answer at all.
    promises_answer: bool,
    /// Whether a model was called, and the status says that it has answered.
    is_for_answer: bool,
    is_labelled_page: bool,
    pub(super) meter: Meter,
    warnings: Arc<Warnings>,
    pub(super) reader: Reader,
}

#[derive(Debug)]
#[repr(C)]
pub(super) struct Meter {
    has_chunk: bool,
    /// Whoever asked for a stream waited for one, whatever came. And Ollama's stream of a single
    /// line looks like a document, but for its label.
    is_judged_as_stream: bool,
    pub(super) tracker: Tracker,
    /// Absent where only the response is seen.
    request: Option<HttpHandle>,
}

impl Tap {
    /// Settles the request at once if the response's head already decides it.
    pub(super) fn new(
        tracker: Tracker,
        status: StatusCode,
        headers: &HeaderMap,
        options: ReadOptions,
        request: Option<HttpHandle>,
        warnings: Arc<Warnings>,
    ) -> Self {
        let header = |name| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let media_type = header(CONTENT_TYPE)
            .split(';')
            .next()
            .unwrap_or_default()
            .trim();
        let is_labelled_stream = is_one_of(media_type, &STREAM_TYPES);
        let expects_answer = request.as_ref().map(|it| it.intent().expects_answer());
        let promises_answer = is_labelled_stream
            || is_one_of(media_type, &["application/json"])
            || expects_answer == Some(true);
        let calls_model = request.as_ref().is_none_or(|it| it.intent().calls_model());
        tracker.handle().set_status(status.as_u16());
        let asked_for_stream = tracker.handle().was_said_to_stream()
            || request
                .as_ref()
                .is_some_and(|it| it.intent().asked_for_stream());
        let meter = Meter {
            tracker,
            request,
            has_chunk: false,
            is_judged_as_stream: is_labelled_stream || asked_for_stream,
        };
        if is_labelled_stream && status.is_success() {
            meter.note_streamed(true);
        }
        let mut tap = Self {
            reader: meter.reader(options),
            meter,
            promises_answer,
            is_for_answer: calls_model && status.is_success(),
            is_labelled_page: is_one_of(media_type, &["text/html"]),
            is_empty: true,
            is_polling: false,
            warnings,
        };
        let encoding = header(CONTENT_ENCODING).trim();
        let (request, error_type) = (tap.meter.tracker.handle(), header(AWS_ERROR_TYPE));
        if let Some(outcome) = outcome_of_status(request, status) {
            // Bedrock answers 400 when a quota is used up.
            let is_shed = outcome == Outcome::Invalid
                && request.config().vocabulary().ending_of(error_type) == Outcome::Rejected.into();
            tap.meter
                .tracker
                .end(if is_shed { Outcome::Rejected } else { outcome });
        } else if calls_model && status.is_redirection() && !matches!(status.as_u16(), 307 | 308) {
            // The call is not sent again, as when a login page takes its place.
            tap.meter.tracker.end(Outcome::Failed);
        } else if !status.is_success() || status == StatusCode::NO_CONTENT {
            tap.give_up(&format!(
                "a response with status {} holds no answer",
                status.as_u16()
            ));
        } else if !is_one_of(encoding, &["", "identity", "gzip", "x-gzip"]) {
            tap.give_up(&format!(
                "the content encoding is {encoding:.32}, and only gzip is read"
            ));
        }
        // A consumer that has the head and does not begin to read is slow too.
        tap.hand_over();
        tap
    }

    pub(super) fn set_options(&mut self, options: ReadOptions) {
        self.reader = self.meter.reader(options);
    }

    #[inline]
    pub(super) fn begin_poll(&mut self) {
        self.is_polling = true;
        self.meter.tracker.asked();
    }

    #[inline]
    pub(super) fn end_poll(&mut self) {
        self.is_polling = false;
    }

    /// The consumer has its item, and the time until it polls again is its own.
    #[inline]
    pub(super) fn hand_over(&mut self) {
        self.meter.tracker.handed_over();
    }

    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        self.meter.tracker.is_settled()
    }

    /// All events in `bytes` get the same time, taken before any is parsed.
    pub(super) fn read(&mut self, bytes: &[u8]) {
        let now = self.meter.tracker.now();
        self.is_empty &= bytes.is_empty();
        self.reader
            .read(bytes, |_, reading| self.meter.apply(now, reading));
        if self.reader.outcome().is_some() {
            self.end_of_body();
        }
    }

    pub(super) fn end_of_body(&mut self) {
        if self.is_settled() {
            return;
        }
        if self.is_empty && !self.promises_answer {
            return self.give_up("the body is empty");
        }
        match self.last_event() {
            Outcome::Unreadable => {
                let reason = self.reader.error().unwrap_or_default().to_owned();
                self.give_up(&reason);
            }
            outcome => self.meter.tracker.end_as_read(outcome),
        }
    }

    /// The source has failed. That is an error for the consumer even if the answer was whole.
    pub(super) fn fail(&mut self, outcome: Outcome) {
        self.meter.tracker.end(outcome);
    }

    pub(super) fn give_up(&mut self, reason: &str) {
        if (self.is_labelled_page || self.reader.is_page()) && self.is_for_answer {
            self.meter.tracker.end(Outcome::Failed);
        } else if !self.is_settled() {
            self.warnings
                .unreadable(self.meter.tracker.handle().class(), reason);
            self.meter.tracker.end(Outcome::Unreadable);
        }
    }

    fn last_event(&mut self) -> Outcome {
        let now = self.meter.tracker.now();
        let has_ended = self.reader.outcome().is_some();
        match self.reader.end(|_, reading| self.meter.apply(now, reading)) {
            // The finish reason was only that of one call in an agent's turn.
            Outcome::Completed if !has_ended && self.meter.tracker.has_paused_since_whole() => {
                Outcome::CutOff
            }
            outcome => outcome,
        }
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        if self.is_settled() {
            return;
        }
        if self.is_polling || std::thread::panicking() {
            return self.meter.tracker.end(Outcome::Dropped);
        }
        // The reader, not the tracker, knows if the answer is whole: another choice may have begun.
        match self.last_event() {
            Outcome::CutOff | Outcome::Unreadable => self.meter.tracker.end(Outcome::Cancelled),
            outcome => self.meter.tracker.end_as_read(outcome),
        }
    }
}

impl Meter {
    fn reader(&self, options: ReadOptions) -> Reader {
        let vocabulary = self.tracker.handle().config().vocabulary();
        let mut reader = Reader::with_options(options.vocabulary(vocabulary));
        if let Some(request) = &self.request {
            reader.expect_choices(request.intent().choices());
        }
        reader
    }

    fn note_streamed(&self, is_streamed: bool) {
        self.tracker.handle().set_streamed(is_streamed);
        if let Some(request) = self.request.as_ref().filter(|_| is_streamed) {
            request.intent().proves_streamed(request);
        }
    }

    fn may_record(&self, name: &str) -> bool {
        let request = self.request.as_ref();
        request.map_or_else(|| is_one_word(name), |request| request.may_record(name))
    }

    fn note_embedding(&self) {
        match &self.request {
            Some(request) => request.intent().generates_nothing(request),
            None => _ = self.tracker.handle().set_generates_nothing(None),
        }
    }

    #[inline]
    fn apply(&mut self, now: Tick, reading: &Reading) {
        if let Some(streamed) = reading.streamed {
            self.note_streamed(streamed || self.is_judged_as_stream);
        }
        if reading.generates_nothing {
            self.note_embedding();
        }
        if let Some(model) = reading.model.as_ref().filter(|it| self.may_record(it)) {
            self.tracker.handle().suggest_model(model);
        }
        if reading.all_was_reasoning {
            self.tracker.take_all_for_reasoning();
        }
        if reading.tokens > 0 {
            let tokens = if self.has_chunk {
                reading.tokens
            } else {
                tokens_of_first_chunk(reading)
            };
            self.has_chunk = true;
            if let Some(bytes) = reading.text {
                self.tracker.note_text(bytes);
                if reading.content == Content::Item && bytes.all >= CALL_FRAMING {
                    self.tracker.note_call(now);
                }
            }
            self.tracker.chunk_at(now, tokens, reading.content);
        }
        if let Some(usage) = reading.usage {
            self.tracker.handle().set_usage(usage);
        }
        for &(stage, took) in &reading.stages {
            self.tracker.handle().add_stage(stage, took);
        }
        if let Some(word) = &reading.finish_word
            && self.tracker.handle().config().vocabulary().knows(word)
            && self.may_record(word)
        {
            self.tracker.handle().set_finish_word(word);
        }
        if let Some(finish) = reading.finish {
            self.tracker.finish_reason(finish);
        } else if reading.streamed == Some(false) {
            self.tracker.mark_whole();
        }
    }
}

/// What a status means to the config that the request began with. `None` where the body decides.
pub(super) fn outcome_of_status(request: &RequestHandle, status: StatusCode) -> Option<Outcome> {
    request.config().vocabulary().outcome_of(status.as_u16())
}

/// TPOT leaves out all of the first chunk's tokens, and a running total tells how many they are.
fn tokens_of_first_chunk(reading: &Reading) -> u64 {
    let usage = reading.usage.unwrap_or_default();
    // A count at the record's cap leaves no room for the chunks that follow.
    let streamed = usage
        .output_tokens
        .filter(|&tokens| tokens < u32::MAX.into())
        .unwrap_or(0)
        .saturating_sub(usage.unstreamed_tokens.unwrap_or(0));
    (streamed / usage.choices.unwrap_or(1).max(1)).max(reading.tokens)
}

fn is_one_of(value: &str, names: &[&str]) -> bool {
    names.iter().any(|name| value.eq_ignore_ascii_case(name))
}
