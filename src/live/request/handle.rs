use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::details::Details;
use super::handoff::Open;
use super::state::Request;
use crate::live::plan::Warning;
use crate::model::record::TraceId;
use crate::model::vocabulary::is_no_reason;
use crate::support::text::bounded;
use crate::{Config, Outcome, Record, Settled, Slo, Usage};

/// Adds what is learnt of a request, from anywhere, and fetches its verdict once there is one.
///
/// It comes from [`Tracker::handle`](crate::Tracker::handle), is cheap to clone, and does not keep
/// the request open. Each call takes a short lock, so it is not for every token. Once the request
/// is settled, the setters do nothing. Text is cut to 128 bytes.
///
/// ```
/// use goodput::{Monitor, Outcome, Preset, Slo, Usage};
///
/// let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
/// let mut tracker = monitor.start();
/// let request = tracker.handle().clone();
/// request.set_id("r-17").set_model("smollm2");
///
/// let queued = request.stage("queue");
/// drop(queued);
/// tracker.tokens(1);
/// request.set_usage(Usage::new().input(812).output(1));
/// tracker.end(Outcome::Completed);
///
/// assert_eq!(request.settled().unwrap().record().input_tokens, Some(812));
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Clone)]
pub struct RequestHandle(pub(super) Arc<Request>);

impl RequestHandle {
    /// Moves the request to another class, until its first chunk or until a miss has been counted.
    /// Where the class is known from the start, use [`Monitor::in_class`](crate::Monitor::in_class).
    ///
    /// An unknown name means the default class. The monitor logs one warning of that, and one of a
    /// call that comes too late.
    pub fn set_class(&self, name: &str) -> &Self {
        let class = self.0.plan.class_id(name).unwrap_or_default();
        let is_late = self.0.handoff.with_open(|open| {
            let has_begun = open.marks.first.is_some() || open.has_missed();
            let suits = !open.details.generates_nothing || self.0.plan.suits_no_output(class);
            if !has_begun && suits {
                self.0.set_class(open, class);
            }
            has_begun
        });
        if is_late == Some(true) && self.class() != name {
            self.0.plan.warn::<()>(Warning::LateClass, name);
        }
        self
    }

    /// Says that the call generates nothing, as an embedding or a reranking does, so that only
    /// `completion` and `e2e` apply to it.
    ///
    /// The request moves to `class` and stays there. If `class` is `None` or unknown, it moves to
    /// [`Config::EMBEDDING_CLASS`], so that it cannot raise the attainment of chat. But it stays in a
    /// class that was chosen for it and limits nothing but `e2e`. The call has no effect once a miss
    /// has been counted.
    pub fn set_generates_nothing(&self, class: Option<&str>) -> &Self {
        let named = class.and_then(|name| self.0.plan.class_id(name));
        let chosen = Some(self.0.class_id()).filter(|&it| self.0.plan.suits_no_output(it));
        let implied = || self.config().id_of(Config::EMBEDDING_CLASS);
        let class = named.or(chosen).or_else(implied);
        self.0.handoff.with_open(|open| {
            if !open.has_missed() && (named.is_some() || !open.details.generates_nothing) {
                self.0.set_class(open, class.unwrap_or_default());
                open.details.generates_nothing = true;
            }
        });
        self
    }

    /// Gives one of the service's own [labels](crate::Label) its value, in the record and the metrics.
    ///
    /// Once a miss has been counted, the metrics keep the value that it was counted under. A name
    /// that the config does not declare is ignored, and the monitor logs one warning.
    pub fn set_label(&self, name: &str, value: &str) -> &Self {
        let Some(name) = self.0.plan.label_name(name) else {
            return self;
        };
        self.update(|details| {
            details.set_label(name, value);
            details.is_newly_named = true;
        })
    }

    /// Names the model: in the record, and as the `model` label of the request's metrics.
    ///
    /// Once a miss has been counted the label stays, so that each model's counters add up.
    pub fn set_model(&self, name: &str) -> &Self {
        self.name_model(name, true)
    }

    /// Names the model unless someone has, so that the application's word beats a body's.
    #[cfg(feature = "http")]
    pub(crate) fn suggest_model(&self, name: &str) -> &Self {
        self.name_model(name, false)
    }

    /// Gives the record the application's id for the request.
    pub fn set_id(&self, id: &str) -> &Self {
        self.update(|details| details.id = Some(bounded(id).into()))
    }

    /// Names the request's trace: in its record, and in the exemplar of a miss.
    ///
    /// It takes a W3C trace id, which is 32 hexadecimal digits in lower case, or the whole value of
    /// a `traceparent` header. Anything else is ignored, as is an id of all zeros.
    pub fn set_trace_id(&self, id: &str) -> &Self {
        match TraceId::new(id).or_else(|| TraceId::of_traceparent(id)) {
            Some(id) => self.update(|details| details.trace_id = Some(id)),
            None => self,
        }
    }

    /// Takes the trace from a request's `traceparent` headers, unless it is known or they are several.
    #[cfg(any(feature = "http", feature = "tonic-0_14"))]
    pub(crate) fn suggest_trace(&self, headers: impl IntoIterator<Item: AsRef<[u8]>>) {
        let mut headers = headers.into_iter();
        let only = headers.next().filter(|_| headers.next().is_none());
        let read = |value: &[u8]| TraceId::of_traceparent(str::from_utf8(value).ok()?);
        if let Some(id) = only.and_then(|value| read(value.as_ref())) {
            self.update(|details| _ = details.trace_id.get_or_insert(id));
        }
    }

    /// Notes the length of the request's body, which tells roughly how long its prompt is.
    #[cfg(feature = "http")]
    pub(crate) fn note_body(&self, bytes: usize) {
        let tokens = bytes / crate::model::record::USUAL_TOKEN;
        self.update(|details| details.guessed_input_tokens = tokens.try_into().ok());
    }

    /// Gives the record the path that was called. It never becomes a label.
    pub fn set_route(&self, route: &str) -> &Self {
        self.update(|details| details.route = Some(bounded(route).into()))
    }

    /// Gives the record the replica that served the request, where that is not
    /// [the monitor's own](crate::MonitorBuilder::replica), as in a gateway.
    pub fn set_replica(&self, name: &str) -> &Self {
        self.update(|details| details.extras().replica = Some(bounded(name).into()))
    }

    /// Says that the server refused a connection for this request. The monitor, and the values that
    /// the request's labels have now, are then [failing](crate::Progress::Failing). The client
    /// layer calls this itself.
    pub fn note_refused_connection(&self) -> &Self {
        let shared = &self.0.plan.shared;
        let now = shared.age_now();
        self.update(|details| shared.watches.note_refusal(&details.labels, now))
    }

    /// Says whether the request's body is what it waits for.
    #[cfg(feature = "http")]
    pub(crate) fn set_awaits_client(&self, awaits: bool) {
        self.0.handoff.set_awaits_client(awaits);
    }

    /// Gives the record the response's HTTP status. A request with an error status has not
    /// completed, however its tracker ends.
    pub fn set_status(&self, status: u16) -> &Self {
        self.update(|details| details.status = Some(status))
    }

    /// Gives the record the server's own word for why it stopped. At the end, the word
    /// [decides](crate::Vocabulary::decide) the finish reason, or the outcome if it is one such as `abort`.
    /// An empty word, `null` or `none` is no word.
    pub fn set_finish_word(&self, word: &str) -> &Self {
        if is_no_reason(word.as_bytes()) {
            return self;
        }
        self.update(|details| {
            details.finish_word = Some(bounded(word).into());
            details.chunks_at_word = Some(self.0.handoff.chunks());
        })
    }

    /// Says whether the caller asked for a stream, as it is taken to have. The call has no effect
    /// once a miss has been counted.
    ///
    /// An answer in one piece is judged on its total time, and stays out of the TTFT, TPOT and gap
    /// histograms.
    pub fn set_streamed(&self, streamed: bool) -> &Self {
        self.update_terms(|details| details.streamed = Some(streamed))
    }

    #[cfg(feature = "http")]
    pub(crate) fn was_said_to_stream(&self) -> bool {
        self.0.handoff.with_open(|open| open.details.streamed) == Some(Some(true))
    }

    /// Gives the record the most tokens that the caller asked for.
    pub fn set_target_tokens(&self, tokens: u64) -> &Self {
        let tokens = u32::try_from(tokens).unwrap_or(u32::MAX);
        self.update_terms(|details| details.target_tokens = Some(tokens))
    }

    /// Reports the engine's own counts. Where one event has both, call this after `tokens`.
    ///
    /// An output count that is reported after the last chunk is used as it is. An earlier count is
    /// used only if it is at least the sum of the chunks.
    pub fn set_usage(&self, usage: Usage) -> &Self {
        self.update(|details| details.reports.update(&usage, self.0.handoff.chunks()))
    }

    /// Gives the record a key and value of the application's own, up to 16. Never a label.
    pub fn set_attribute(&self, key: &str, value: &str) -> &Self {
        self.update(|details| details.extras().set_attribute(key, value))
    }

    /// Decides the outcome that the request will have, however its tracker comes to end it.
    ///
    /// It is for code that knows better than the stream: a deadline that cuts an answer short says
    /// [`Outcome::TimedOut`], then ends or drops the stream. The first call wins.
    pub fn set_outcome(&self, outcome: Outcome) -> &Self {
        self.update(|details| details.outcome = details.outcome.or(Some(outcome)))
    }

    /// Counts one more try of the request. Its times still run from its arrival.
    pub fn add_retry(&self) -> &Self {
        self.update(|details| increment(&mut details.extras().retries))
    }

    /// Says that a fallback took the request.
    pub fn set_fallback(&self) -> &Self {
        self.update(|details| details.extras().fallback = true)
    }

    /// Counts one more attempt raced against the first.
    pub fn add_hedge(&self) -> &Self {
        self.update(|details| increment(&mut details.extras().hedges))
    }

    /// Says that such an attempt gave the answer.
    pub fn set_hedge_won(&self) -> &Self {
        self.update(|details| details.extras().hedge_won = true)
    }

    /// Times a named stage, such as `queue` or `retrieval`, until the guard drops or the request ends.
    ///
    /// A stage that runs again adds up, and guards that overlap count their time once. A request
    /// keeps its first 16 stages.
    pub fn stage(&self, name: &str) -> StageGuard {
        StageGuard::enter(self, name, false)
    }

    /// Times a [stage](Self::stage) during which no output is due, such as a tool that an agent runs.
    ///
    /// Its time counts in `ttft`, `ttfa`, `ttlt` and `e2e`, and is taken out of the gaps and
    /// `reader_wait`. So only those four limits can see a tool that hangs. `tpot` leaves out the
    /// whole gap that has the pause, because the wait for the next call's first token is no decode.
    pub fn pause(&self, name: &str) -> StageGuard {
        StageGuard::enter(self, name, true)
    }

    /// Adds time that was measured elsewhere to a [stage](Self::stage).
    pub fn add_stage(&self, name: &str, took: Duration) -> &Self {
        let trace = self.0.handoff.with_open(|open| {
            open.details.extras().stages.add(name, took);
            open.details.trace.clone()
        });
        if let Some(trace) = trace.flatten() {
            trace.report_stage(name, took);
        }
        self
    }

    /// The name of the request's class.
    pub fn class(&self) -> &str {
        &self.0.class().name
    }

    /// The config that judges the request: the one in force when it began.
    pub fn config(&self) -> &Config {
        &self.0.plan.config
    }

    /// The time since the request arrived, by the monitor's clock.
    pub fn elapsed(&self) -> Duration {
        let clock = &self.0.plan.clock;
        Duration::from_micros(clock.scale().micros(self.0.handoff.arrival, clock.now()))
    }

    /// The longest wait that any limit of the request's class allows it, as far as the request is
    /// known. A timeout that is shorter could end a request that was good.
    pub fn longest_wait(&self) -> Duration {
        let terms = |open: &mut Open<Details>| (open.details.streamed, open.details.target_tokens);
        let (streamed, tokens) = self.0.handoff.with_open(terms).unwrap_or_default();
        let of_tier = |(_, slo): (_, &Slo)| {
            let whole = (streamed == Some(false) && slo.implies_e2e())
                .then(|| Duration::from_micros(slo.unstreamed_deadline(tokens.map(u64::from))));
            let implied = whole.or(slo.implied_ttft().map(Duration::from_micros));
            slo.limits().map(|(_, limit)| limit).chain(implied).max()
        };
        let tiers = self.0.class().class.tiers();
        tiers.filter_map(of_tier).max().unwrap_or_default()
    }

    /// The record and the verdict, once the request is settled.
    pub fn settled(&self) -> Option<&Settled> {
        self.0.settled.get().map(|settled| &**settled)
    }

    /// Has the tracker ignore every later chunk, such as a notice that is added to an answer which a
    /// deadline has cut short.
    pub fn end_output(&self) {
        self.update(|details| {
            details.extras().has_ended_output = true;
            self.0.handoff.set_needs_lock(true);
        });
    }

    /// What its status or its finish word says of an ending that an adapter could only guess at.
    pub(crate) fn told_outcome(&self) -> Option<Outcome> {
        let (mut told, chunks) = (Record::default(), self.0.handoff.chunks());
        let is_word_last = self.0.handoff.with_open(|open| {
            let details = &open.details;
            (told.status, told.finish_word) = (details.status, details.finish_word.clone());
            // A caller may note the word of an event before its tokens.
            details.chunks_at_word.is_some_and(|at| chunks <= at + 1)
        })?;
        self.config().vocabulary().decide(&mut told);
        match told.outcome {
            Outcome::Completed if !is_word_last => None,
            Outcome::Invalid if chunks > 0 => Some(Outcome::Failed),
            outcome => Some(outcome),
        }
    }

    fn name_model(&self, name: &str, replace: bool) -> &Self {
        self.update(|details| {
            if replace || details.model.is_none() {
                details.model = (!name.is_empty()).then(|| bounded(name).into());
                details.is_newly_named = true;
            }
        })
    }

    /// Changes what the request is judged by, unless a miss has been counted by that.
    fn update_terms(&self, change: impl FnOnce(&mut Details)) -> &Self {
        self.0.handoff.with_open(|open| {
            if !open.has_missed() {
                change(&mut open.details);
            }
        });
        self
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Details)) -> &Self {
        self.0.handoff.with_open(|open| change(&mut open.details));
        self
    }
}

/// A running stage of a request, from [`RequestHandle::stage`] or [`RequestHandle::pause`].
/// Dropping it stops the stage.
///
/// It is `Send` and `'static`, so it can wait in a queue with its job.
#[derive(Debug)]
#[must_use = "the stage stops when this is dropped"]
pub struct StageGuard {
    request: RequestHandle,
    index: Option<usize>,
    is_pause: bool,
    span: Option<tracing::Id>,
}

impl StageGuard {
    fn enter(request: &RequestHandle, name: &str, is_pause: bool) -> Self {
        let (now, mut index, mut trace) = (request.0.plan.clock.now(), None, None);
        request.update(|details| {
            index = details.extras().stages.enter(name, is_pause, now);
            trace = details.trace.clone();
            if is_pause {
                request.0.handoff.set_needs_lock(true);
                details.chunks_at_word = None;
            }
        });
        Self {
            request: request.clone(),
            index,
            is_pause,
            span: trace.and_then(|trace| trace.enter_stage(name, is_pause)),
        }
    }
}

impl Drop for StageGuard {
    fn drop(&mut self) {
        let now = self.request.0.plan.clock.now();
        let trace = self.request.0.handoff.with_open(|open| {
            let stages = &mut open.details.extras().stages;
            stages.leave(self.index, self.is_pause, now);
            if self.is_pause {
                // A turn that is dropped in a tool drops this guard just before its tracker.
                open.marks.chunks_when_whole = None;
            }
            open.details.trace.clone()
        });
        if let Some((trace, span)) = trace.flatten().zip(self.span.as_ref()) {
            trace.leave_stage(span);
        }
    }
}

fn increment(count: &mut u32) {
    *count = count.saturating_add(1);
}

impl fmt::Debug for RequestHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestHandle")
            .field("class", &self.class())
            .field("chunks", &self.0.handoff.chunks())
            .field("verdict", &self.settled().map(Settled::verdict))
            .finish_non_exhaustive()
    }
}
