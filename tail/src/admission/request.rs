//! Turns a request's limits and progress into the controller's terms.

use goodput::{Objective, Outcome, Record, RequestHandle, RequestProgress, Settled, Slo};

use super::control::{Average, Progress, Tenant, Terms, Watched};

/// The objectives that a request fails if its first chunk comes after their limit.
const FIRST: [Objective; 4] = [
    Objective::Ttft,
    Objective::Ttfa,
    Objective::Ttlt,
    Objective::E2e,
];

const WHOLE: [Objective; 2] = [Objective::Ttlt, Objective::E2e];

/// Gaps vary, and so does the length of reasoning. A limit must be this many times the mean to leave
/// room for the longer ones.
const ROOM_TO_VARY: f64 = 2.0;

/// A long gap need not grow with the mean, as when a step reads a bounded part of a prompt. So room is
/// left for `p99_gap` only until this many answers have kept it since one last did not.
const P99_REMEMBERED_FOR: u32 = 4096;

/// A neighbour's prompt can stall a stream for this many mean gaps. One that is longer counts as no more.
const LONGEST_STALL: f64 = 8.0;

/// What the answers of one class have been like. Some limits mean little without it.
#[derive(Debug, Default)]
pub(super) struct Experience {
    tokens_per_chunk: Average,
    input_tokens: Average,
    output_tokens: Average,
    reasoning_chunks: Average,
    p99_in_mean_gaps: Average,
    minds_p99_for: u32,
}

impl Experience {
    pub(super) fn learn(&mut self, settled: &Settled) {
        let record = settled.record();
        if record.outcome != Outcome::Completed {
            return;
        }
        self.input_tokens
            .add(record.input_tokens.unwrap_or(0) as f64);
        self.output_tokens
            .add(record.output_tokens.unwrap_or(0) as f64);
        if let Some(tokens) = tokens_per_chunk(record) {
            self.tokens_per_chunk.add(tokens);
        }
        if let Some((p99, mean)) = record.p99_gap.zip(mean_gap(record)) {
            let ratio = p99.as_secs_f64() / mean;
            self.p99_in_mean_gaps.add(ratio.clamp(1.0, LONGEST_STALL));
        }
        self.minds_p99_for = match settled.verdict().failed().any(|it| it == Objective::P99Gap) {
            true => P99_REMEMBERED_FOR,
            false => self.minds_p99_for.saturating_sub(1),
        };
        if let (Some(all), Some(answer)) = (record.chunks, record.answer_chunks) {
            self.reasoning_chunks.add(all.saturating_sub(answer) as f64);
        }
    }

    pub(super) fn typical(&self) -> Typical {
        let p99_in_mean_gaps = self.p99_in_mean_gaps.mean();
        Typical {
            tokens_per_chunk: self.tokens_per_chunk.mean().unwrap_or(1.0),
            input_tokens: self.input_tokens.mean().map(|tokens| tokens as u64),
            output_tokens: self.output_tokens.mean().map(|tokens| tokens as u64),
            reasoning_chunks: self.reasoning_chunks.mean().unwrap_or(0.0),
            p99_in_mean_gaps: p99_in_mean_gaps
                .filter(|_| self.minds_p99_for > 0)
                .unwrap_or(1.0),
        }
    }
}

/// The mean gap between chunks ÷ TPOT, which counts tokens just as the judge does.
fn tokens_per_chunk(record: &Record) -> Option<f64> {
    Some(mean_gap(record)? / record.tpot?.as_secs_f64()).filter(|it| it.is_normal())
}

fn mean_gap(record: &Record) -> Option<f64> {
    let gaps = record.chunks?.checked_sub(1)? as f64;
    let mean = record.ttlt?.checked_sub(record.ttft?)?.as_secs_f64() / gaps;
    (record.pauses.is_empty() && mean.is_normal()).then_some(mean)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Typical {
    tokens_per_chunk: f64,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    reasoning_chunks: f64,
    p99_in_mean_gaps: f64,
}

#[derive(Debug)]
pub(super) struct Request {
    pub(super) handle: RequestHandle,
    pub(super) typical: Typical,
    pub(super) tenant: Tenant,
    pub(super) is_retry: bool,
}

impl Request {
    fn slo(&self) -> Option<&Slo> {
        Some(self.handle.config().class(self.handle.class())?.slo())
    }

    /// The least limit of some objectives, for an answer of `output` tokens or else the longest.
    ///
    /// A limit that grows with the prompt is taken at this prompt's length, or else a typical one.
    fn least_limit(
        &self,
        objectives: &[Objective],
        input: Option<u64>,
        output: Option<u64>,
    ) -> Option<f64> {
        let (slo, input) = (self.slo()?, input.or(self.typical.input_tokens));
        let limit = |&objective| {
            if slo.growing(objective).is_some() && input.is_some() {
                slo.limit_for(objective, &sized(input, output.unwrap_or(u32::MAX.into())))
            } else {
                slo.limit(objective)
            }
        };
        let least = objectives.iter().filter_map(limit).min()?;
        Some(least.as_secs_f64())
    }

    /// The limit on its end. An answer that is not streamed gets the time that a stream would get.
    fn whole(&self, progress: &RequestProgress, output: Option<u64>) -> Option<f64> {
        let limit = |objectives| self.least_limit(objectives, progress.input_tokens, output);
        let stated = limit(&WHOLE);
        if stated.is_some() || progress.streamed {
            return stated;
        }
        let later_tokens = output?.saturating_sub(1) as f64;
        Some(limit(&FIRST)? + token_pace(self.slo()?)? * later_tokens)
    }

    fn pace(&self, slo: &Slo) -> Option<f64> {
        let limit = |objective| slo.limit(objective).map(|limit| limit.as_secs_f64());
        let growth = |objective| {
            let with = |output| slo.limit_for(objective, &sized(Some(0), output));
            let growth = with(1)?.checked_sub(with(0)?)?;
            (!growth.is_zero()).then_some(growth.as_secs_f64())
        };
        let per_token = least(WHOLE.map(growth).into_iter().chain([token_pace(slo)]));
        let reasoning = self.typical.reasoning_chunks.max(1.0);
        let per_chunk = least([
            limit(Objective::MaxGap),
            limit(Objective::Ttfa).map(|limit| limit / reasoning),
        ]);
        least([
            per_token.map(|time| time * self.typical.tokens_per_chunk),
            per_chunk.map(|time| time / ROOM_TO_VARY),
            limit(Objective::P99Gap).map(|time| time / self.typical.p99_in_mean_gaps),
        ])
    }
}

impl Watched for Request {
    fn terms(&self) -> Terms {
        let Some(slo) = self.slo() else {
            return Terms::default();
        };
        let progress = self.handle.progress();
        let output = self.typical.output_tokens;
        Terms {
            first: self.least_limit(&FIRST, progress.input_tokens, output),
            pace: self.pace(slo).filter(|_| progress.streamed),
            whole: self.whole(&progress, output),
        }
    }

    fn final_whole(&self) -> Option<f64> {
        // One that has not settled yet may have been long, and must not be taken for late.
        let output = (self.handle.settled()).and_then(|settled| settled.record().output_tokens);
        self.whole(&self.handle.progress(), output)
    }

    fn final_chunk_size(&self) -> Option<f64> {
        Some(tokens_per_chunk(self.handle.settled()?.record())? / self.typical.tokens_per_chunk)
    }

    fn tenant(&self) -> Tenant {
        self.tenant
    }

    fn is_retry(&self) -> bool {
        self.is_retry
    }

    fn progress(&self) -> Progress {
        let progress = self.handle.progress();
        // Its bytes go on flowing, unread.
        let is_unreadable = (self.handle.settled())
            .is_some_and(|settled| settled.record().outcome == Outcome::Unreadable);
        Progress {
            chunks: progress.chunks,
            first: progress.first.as_secs_f64(),
            last: progress.last.as_secs_f64(),
            // While a tool runs, the wait for a first chunk says nothing about the server.
            is_opaque: !progress.streamed
                || (progress.chunks == 0 && (progress.is_paused || is_unreadable)),
        }
    }
}

fn token_pace(slo: &Slo) -> Option<f64> {
    let reading = slo.limit(Objective::ReaderWait).map(|_| slo.reading_pace());
    least([slo.limit(Objective::Tpot), reading].map(|pace| pace.map(|it| it.as_secs_f64())))
}

fn sized(input_tokens: Option<u64>, output_tokens: u64) -> Record {
    let mut record = Record::default();
    record.input_tokens = input_tokens;
    record.output_tokens = Some(output_tokens);
    record
}

fn least(limits: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    limits.into_iter().flatten().reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use goodput::{Config, ManualClock, Monitor, Tracker, Usage};

    use super::*;

    const GROWING: &str =
        "{ base = '2s', per_1k_input = '1s', per_output_token = '50ms', max = '60s' }";

    struct Service {
        clock: ManualClock,
        monitor: Monitor,
        experience: Experience,
    }

    impl Service {
        fn new(limits: &str) -> Self {
            let config = Config::from_toml(&format!("[class.c]\n{limits}")).unwrap();
            let clock = ManualClock::new();
            let monitor = Monitor::builder(config).clock(clock.clone());
            Self {
                clock,
                monitor: monitor.build().unwrap(),
                experience: Experience::default(),
            }
        }

        fn start(&self) -> (Tracker, Request) {
            let tracker = self.monitor.start();
            let request = Request {
                handle: tracker.handle().clone(),
                typical: self.experience.typical(),
                tenant: Tenant::default(),
                is_retry: false,
            };
            (tracker, request)
        }

        fn terms(&self) -> Terms {
            self.start().1.terms()
        }

        /// A prompt of 3,000 tokens gets ten chunks of reasoning and ten of answer, of two tokens each.
        fn serve(&mut self, outcome: Outcome, pause: Option<&str>) {
            let mut tracker = self.monitor.start();
            tracker.handle().set_usage(Usage::new().input(3000));
            for note in [Tracker::reasoning, Tracker::tokens] {
                for _ in 0..10 {
                    self.clock.advance(Duration::from_micros(15_626));
                    note(&mut tracker, 2);
                }
                let _paused = pause.map(|name| tracker.handle().pause(name));
                self.clock
                    .advance(Duration::from_secs(pause.is_some().into()));
            }
            self.experience.learn(&tracker.finish(outcome));
        }
    }

    fn pace_in_millis(service: &Service) -> Option<f64> {
        (service.terms().pace).map(|pace| (pace * 1000.0).round())
    }

    #[test]
    fn the_allowed_gap_is_from_tpot_the_reading_pace_growth_or_a_share_of_a_limit_on_gaps() {
        for (limits, at_first, later) in [
            ("e2e = '9s'", None, None),
            (
                "e2e = { base = '2s', per_1k_input = '1s', max = '9s' }",
                None,
                None,
            ),
            (&format!("ttlt = {GROWING}"), Some(50.0), Some(100.0)),
            ("tpot = '40ms'", Some(40.0), Some(80.0)),
            ("reader_wait = '1s'", Some(50.0), Some(100.0)),
            ("p99_gap = '300ms'", Some(300.0), Some(300.0)),
            ("tpot = '40ms'\nmax_gap = '100ms'", Some(40.0), Some(50.0)),
            ("ttfa = '6s'", Some(3000.0), Some(300.0)),
        ] {
            let mut service = Service::new(limits);
            assert_eq!(pace_in_millis(&service), at_first, "{limits}");
            service.serve(Outcome::Completed, None);
            assert_eq!(pace_in_millis(&service), later, "{limits}");
        }
    }

    #[test]
    fn room_is_left_for_long_gaps_only_for_a_while_after_they_have_broken_their_limit() {
        let mut service = Service::new("p99_gap = '300ms'");
        let mut pace_after = |answers, longest| {
            for _ in 0..answers {
                let mut tracker = service.monitor.start();
                for gap in [0, 0, 0, 0, longest] {
                    service.clock.advance(Duration::from_millis(gap));
                    tracker.tokens(1);
                }
                (service.experience).learn(&tracker.finish(Outcome::Completed));
            }
            pace_in_millis(&service)
        };
        assert_eq!(pace_after(1, 290), Some(300.0));
        assert_eq!(pace_after(1, 310), Some(75.0));
        assert_eq!(pace_after(P99_REMEMBERED_FOR - 1, 290), Some(75.0));
        assert_eq!(pace_after(1, 290), Some(300.0));
    }

    #[test]
    fn a_stream_with_smaller_chunks_than_most_says_so_at_its_end() {
        let mut service = Service::new("tpot = '40ms'");
        service.serve(Outcome::Completed, None);
        let (mut tracker, request) = service.start();
        for _ in 0..10 {
            service.clock.advance(Duration::from_millis(30));
            tracker.tokens(1);
        }
        assert_eq!(request.final_chunk_size(), None);
        tracker.end(Outcome::Completed);
        assert!((request.final_chunk_size().unwrap() - 0.5).abs() < 0.001);
    }

    #[test]
    fn the_size_of_a_chunk_is_not_learnt_from_a_failure_or_across_a_pause() {
        let mut service = Service::new("tpot = '40ms'");
        service.serve(Outcome::Failed, None);
        service.serve(Outcome::Completed, Some("tool"));
        assert_eq!(pace_in_millis(&service), Some(40.0));
    }

    #[test]
    fn an_answer_that_is_not_streamed_has_its_stated_limit_or_the_time_of_a_stream() {
        for (e2e, at_first, later) in [("e2e = '9s'", Some(9.0), 9.0), ("", None, 20.5)] {
            let mut service = Service::new(&format!("ttft = '1s'\ntpot = '500ms'\n{e2e}"));
            let terms = |service: &Service| {
                let (tracker, request) = service.start();
                tracker.handle().set_streamed(false);
                (request.terms().pace, request.terms().whole)
            };
            assert_eq!(terms(&service), (None, at_first));
            service.serve(Outcome::Completed, None);
            assert_eq!(terms(&service), (None, Some(later)));
        }
    }

    #[test]
    fn a_growing_limit_is_taken_at_the_counts_that_are_known_and_else_at_typical_ones() {
        let by_prompt = Service::new("ttft = { base = '2s', per_1k_input = '1s', max = '9s' }");
        assert_eq!(by_prompt.terms().first, Some(9.0));

        let mut service = Service::new(&format!("e2e = {GROWING}"));
        assert_eq!(service.terms().whole, Some(60.0));
        service.serve(Outcome::Completed, None);
        let (mut tracker, request) = service.start();
        assert_eq!(request.terms().whole, Some(2.0 + 3.0 + 2.0));
        tracker.handle().set_usage(Usage::new().input(10_000));
        assert_eq!(request.terms().whole, Some(2.0 + 10.0 + 2.0));

        tracker.tokens(200);
        assert_eq!(request.final_whole(), Some(60.0));
        tracker.end(Outcome::Completed);
        assert_eq!(request.final_whole(), Some(2.0 + 10.0 + 10.0));
    }

    #[test]
    fn a_missing_first_chunk_says_nothing_if_it_could_not_have_been_seen() {
        let service = Service::new("ttft = '1s'");
        let is_opaque = |change: fn(&mut Tracker)| {
            let (mut tracker, request) = service.start();
            change(&mut tracker);
            request.progress().is_opaque
        };
        assert!(!is_opaque(|_| {}));
        assert!(!is_opaque(|tracker| tracker.end(Outcome::Failed)));
        assert!(is_opaque(|tracker| tracker.end(Outcome::Unreadable)));
        assert!(is_opaque(|tracker| _ = tracker.handle().set_streamed(false)));

        let (mut tracker, request) = service.start();
        let _tool = tracker.handle().pause("tool");
        assert!(request.progress().is_opaque);
        tracker.tokens(1);
        assert!(!request.progress().is_opaque);
    }
}
