//! How many of the same requests would miss at another rate.

use super::bursts::Bursts;
use super::pace::Pace;
use super::prompts::Prompts;
use super::stream::Stream;
use super::window::{Window, quantile};

/// With more streams than this, the server is taken to be overloaded.
const MOST_STREAMS: f64 = 20_000.0;
/// A chance that no target can tell from zero.
const NEGLIGIBLE: f64 = 1e-9;
/// A wait of more than this many times the usual has a cause of its own, which load does not grow.
const UNUSUAL_WAIT: f64 = 4.0;
/// Prompts also queue behind each other, so their waits grow faster than the time for a token.
const WAITS_OUTGROW_PACE: f64 = 1.5;
/// Answers differ in length, so only this share of a burst of arrivals shows in the open streams.
const BURSTS_THAT_LAST: f64 = 0.7;
const SMALLEST_GROUP: f64 = 0.5;
/// Two readings of the traffic that differ by more than this leave the capacity unknown.
const MOST_DOUBT: f64 = 1.5;

struct Forecast {
    pace: Pace,
    cap: f64,
    /// For how many tokens' time a mean request stays.
    tokens: f64,
    /// For how long a mean prompt holds up all streams.
    prompt_time: f64,
    prompts: Prompts,
    /// Bursty traffic is modelled as groups of this many requests that come at random.
    group: f64,
    surge: f64,
    classes: Vec<Tolerance>,
}

/// What the requests of one class can bear.
struct Tolerance {
    budget: f64,
    /// The time for a token at which each would miss, rising.
    paces: Vec<f64>,
    /// How long a usual one may queue.
    wait: f64,
}

/// The highest rate at which every class keeps its target, unless that hangs on what the waits are.
pub(super) fn capacity(window: &Window, pace: Pace, cap: Option<f64>) -> Option<f64> {
    let loaded = LoadedPace::of(window, pace);
    let with =
        |waits_are_their_own| Forecast::new(window, loaded, cap, waits_are_their_own).capacity();
    let [likely, possibly] = window.waits_do_not_follow(|it| loaded.of_stream(window, it));
    let rate = with(likely)?;
    (likely == possibly || with(possibly)? <= MOST_DOUBT * rate).then_some(rate)
}

/// The pace of a server that also reads the window's prompts.
#[derive(Clone, Copy)]
struct LoadedPace {
    pace: Pace,
    prompt_time: f64,
    decoding_share: f64,
}

impl LoadedPace {
    fn of(window: &Window, pace: Pace) -> Self {
        let prompt_time = pace.per_prompt_token * window.mean(|it| it.prompt.into());
        Self {
            pace,
            prompt_time,
            decoding_share: (1.0 - window.rate() * prompt_time).max(0.05),
        }
    }

    /// The time for a token that a stream's load explains.
    fn of_stream(self, window: &Window, stream: &Stream) -> f64 {
        let [first, last] = stream.span();
        self.pace.among(window.open.mean([first, last + 1e-3])) / self.decoding_share
    }
}

impl Forecast {
    fn new(
        window: &Window,
        loaded: LoadedPace,
        cap: Option<f64>,
        waits_are_their_own: bool,
    ) -> Self {
        let (pace, prompt_time) = (loaded.pace, loaded.prompt_time);
        let pace_of = |stream: &Stream| loaded.of_stream(window, stream);
        let [quickest, usual] = [0.0, 0.5].map(|at| window.wait_quantile(|it| it.wait.into(), at));
        let bearable = |stream: &Stream| {
            // What even the quickest waited, as for the network, does not grow with load.
            let mut delay = f64::from(stream.wait).min(UNUSUAL_WAIT * usual) - quickest;
            // Nor does a retrieval, however many have one. A late start may have queued, though.
            if waits_are_their_own && stream.spare_wait >= 0.0 {
                delay = delay.min(UNUSUAL_WAIT * (pace_of(stream) + prompt_time));
            }
            // The queue behind a cap is forecast apart.
            let is_queued = cap.is_some_and(|cap| window.open.level(stream.arrival) >= 0.75 * cap);
            let by_wait = 1.0 + f64::from(stream.spare_wait) / (WAITS_OUTGROW_PACE * delay);
            let by_wait = if is_queued { f64::INFINITY } else { by_wait };
            // It is not slowed until the server is as slow as it is.
            let own_pace = stream.pace().filter(|_| stream.is_slow_by_itself());
            let by_pace = own_pace.unwrap_or(pace_of(stream)) * f64::from(stream.spare_pace);
            by_pace.min(pace_of(stream) * by_wait)
        };
        let tolerance = |streams: &[Stream]| {
            // A request that would miss on an idle server says nothing about load.
            let paces = streams.iter().map(bearable).filter(|&it| it > pace.alone);
            let mut paces: Vec<_> = paces.collect();
            paces.sort_unstable_by(f64::total_cmp);
            let waits = streams.iter().map(|it| f64::from(it.wait + it.spare_wait));
            let wait = quantile(waits, 0.5)?;
            Some(Tolerance {
                budget: streams.first()?.budget.into(),
                // In a long overload even the quickest has queued.
                wait: (wait - quickest).max(wait / 2.0).max(0.0),
                paces,
            })
        };
        let mut streams = window.streams.clone();
        streams.sort_unstable_by_key(|it| it.class);
        let classes = streams.chunk_by(|one, other| one.class == other.class);
        let Bursts { dispersion, surge } = Bursts::of(window);
        Self {
            pace,
            cap: cap.unwrap_or(f64::INFINITY),
            tokens: window.mean(|it| f64::from(it.length) / pace_of(it)),
            prompt_time,
            prompts: Prompts::of(window, pace),
            group: (1.0 + BURSTS_THAT_LAST * (dispersion - 1.0)).max(SMALLEST_GROUP),
            surge,
            classes: classes.filter_map(tolerance).collect(),
        }
    }

    fn capacity(&self) -> Option<f64> {
        let (mut held, mut broke) = (0.0, self.throughput(MOST_STREAMS, 0.0));
        for _ in 0..16 {
            let rate = (held + broke) / 2.0;
            let holds = |class: &Tolerance| {
                self.prompts.late_share(rate, class.wait) <= class.budget && self.holds(class, rate)
            };
            match self.classes.iter().all(holds) {
                true => held = rate,
                false => broke = rate,
            }
        }
        (held > 0.0 && held.is_finite()).then_some(held / self.surge)
    }

    fn token_time(&self, streams: f64, rate: f64) -> f64 {
        self.pace.among(streams.min(self.cap)) / (1.0 - rate * self.prompt_time).max(0.0)
    }

    /// The requests that end in a second while this many are open.
    fn throughput(&self, streams: f64, rate: f64) -> f64 {
        streams.min(self.cap) / (self.tokens * self.token_time(streams, rate))
    }

    /// The open requests are a birth-death process. In its steady state, each number of them is
    /// `rate ÷ throughput` times as likely as the one before.
    fn holds(&self, class: &Tolerance, rate: f64) -> bool {
        let (mut streams, mut chance, mut missed) = (0.0, 1.0, 0.0);
        while streams < MOST_STREAMS {
            // The state that an arrival makes, and in which it is served.
            streams += self.group;
            let (pace, served) = (
                self.token_time(streams, rate),
                self.throughput(streams, rate),
            );
            let too_slow = class.paces.partition_point(|&it| it < pace) as f64;
            let too_slow = too_slow / class.paces.len().max(1) as f64;
            if streams > self.cap {
                // From here on the chances fall by one ratio, and the wait is exponential.
                let queued = chance / (1.0 - rate / served);
                let too_late = ((rate - served) * class.wait / self.group).exp();
                let missed = missed + queued * too_slow.max(too_late);
                return rate < served && missed <= class.budget * (1.0 - chance + queued);
            }
            missed += chance * too_slow;
            // Both are kept as shares of all the states so far.
            let next = chance * rate / served;
            (chance, missed) = (next / (1.0 + next), missed / (1.0 + next));
            if chance < NEGLIGIBLE {
                return missed <= class.budget;
            }
        }
        false
    }
}
