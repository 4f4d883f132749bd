//! The one monotonic clock that a monitor reads.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

/// A source of time for [`MonitorBuilder::clock`](crate::MonitorBuilder::clock).
///
/// The default reads the processor's counter where the kernel trusts it, and otherwise
/// [`Instant::now`]. Both ignore tokio's paused time. Tests use a [`ManualClock`] or [`Clock::from_fn`].
#[derive(Clone)]
pub struct Clock {
    source: Source,
    scale: Scale,
    /// Equal for two clocks only if their readings can be compared.
    id: u32,
    ticks_a_nanosecond: f32,
}

#[derive(Clone)]
enum Source {
    Counter(quanta::Clock),
    /// [`Instant::now`], with an instant to count from.
    Monotonic(Instant),
    Function(Arc<Function>),
}

struct Function {
    now: Box<dyn Fn() -> Instant + Send + Sync>,
    origin: Instant,
    /// A whole millisecond, so that the same times give the same `started_at` spacing in every run.
    wall_at_origin: SystemTime,
}

/// Where every clock's readings begin, high enough to leave room for instants before it.
const ORIGIN: u64 = 1 << 62;

/// There is one counter, so every clock that reads it has this id.
const COUNTER_ID: u32 = 0;

impl Function {
    fn wall(&self, at: Tick) -> Option<SystemTime> {
        let distance = Duration::from_nanos(at.0.abs_diff(ORIGIN));
        if at.0 >= ORIGIN {
            self.wall_at_origin.checked_add(distance)
        } else {
            self.wall_at_origin.checked_sub(distance)
        }
    }
}

impl Clock {
    /// A clock that asks `now` for the time.
    ///
    /// ```
    /// // Follows tokio's paused time.
    /// let clock = goodput::Clock::from_fn(|| tokio::time::Instant::now().into_std());
    /// ```
    pub fn from_fn(now: impl Fn() -> Instant + Send + Sync + 'static) -> Self {
        let function = Function {
            origin: now(),
            wall_at_origin: SystemTime::UNIX_EPOCH
                + Duration::from_millis(unix_millis(SystemTime::now())),
            now: Box::new(now),
        };
        Self::of_instants(Source::Function(Arc::new(function)))
    }

    /// The system's monotonic clock, [`Instant::now`], for a machine where you do not trust the
    /// processor's counter.
    ///
    /// It is slower to read than the counter. Unlike with [`from_fn`](Self::from_fn), the monitor
    /// still runs its own upkeep.
    pub fn monotonic() -> Self {
        Self::of_instants(Source::Monotonic(Instant::now()))
    }

    fn of_instants(source: Source) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(COUNTER_ID + 1);
        Self {
            source,
            scale: Scale::NANOSECONDS,
            ticks_a_nanosecond: 1.0,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        }
    }

    pub(crate) fn is_system(&self) -> bool {
        !matches!(self.source, Source::Function(_))
    }

    #[inline]
    pub(crate) fn now(&self) -> Tick {
        match &self.source {
            Source::Counter(clock) => Tick(clock.raw().wrapping_add(ORIGIN)),
            _ => self.now_from_instant(),
        }
    }

    #[inline(never)]
    fn now_from_instant(&self) -> Tick {
        let (origin, now) = match &self.source {
            Source::Function(function) => (function.origin, (function.now)()),
            Source::Monotonic(origin) => (*origin, Instant::now()),
            Source::Counter(_) => return self.now(),
        };
        let after = nanos(now.saturating_duration_since(origin));
        let before = nanos(origin.saturating_duration_since(now));
        Tick(ORIGIN.saturating_add(after).saturating_sub(before))
    }

    #[inline]
    pub(crate) fn moment(&self) -> Moment {
        Moment {
            tick: self.now(),
            clock: self.id,
            ticks_a_nanosecond: self.ticks_a_nanosecond,
        }
    }

    /// `None` for a moment of another clock.
    #[inline]
    pub(crate) fn tick_of(&self, moment: Moment) -> Option<Tick> {
        (moment.clock == self.id).then_some(moment.tick)
    }

    #[inline]
    pub(crate) fn scale(&self) -> Scale {
        self.scale
    }

    /// How long ago `instant` was. The counter drifts from `Instant`, so no fixed offset would do.
    pub(crate) fn age_of(&self, instant: Instant) -> Duration {
        let now = match &self.source {
            Source::Function(function) => (function.now)(),
            _ => Instant::now(),
        };
        now.saturating_duration_since(instant)
    }

    /// The reading `age` ago, and the wall-clock time then in milliseconds since 1970.
    #[inline]
    pub(crate) fn ago(&self, age: Duration) -> (Tick, u64) {
        let mut tick = self.now();
        if !age.is_zero() {
            tick.0 = tick.0.saturating_sub(self.scale.ticks(age));
        }
        let wall = match &self.source {
            Source::Function(function) => function.wall(tick),
            _ => SystemTime::now().checked_sub(age),
        };
        (tick, wall.map_or(0, unix_millis))
    }
}

/// Linux takes the counter off this list when it finds that the cores disagree on it. `quanta` asks
/// only the processor, which does not know.
const CLOCK_SOURCES: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";

fn lists_tsc(sources: &str) -> bool {
    sources.split_whitespace().any(|source| source == "tsc")
}

impl Default for Clock {
    fn default() -> Self {
        let is_linux_tsc = cfg!(all(target_os = "linux", target_arch = "x86_64"));
        if is_linux_tsc && !std::fs::read_to_string(CLOCK_SOURCES).is_ok_and(|all| lists_tsc(&all))
        {
            return Self::monotonic();
        }
        let clock = quanta::Clock::new();
        let scale = Scale::new(clock.delta_as_nanos(0, 1 << Scale::SAMPLE_BITS));
        Self {
            source: Source::Counter(clock),
            scale,
            ticks_a_nanosecond: scale.ticks(Duration::from_secs(1)) as f32 / 1e9,
            id: COUNTER_ID,
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = match self.source {
            Source::Counter(_) => "counter",
            Source::Monotonic(_) => "monotonic",
            Source::Function(_) => "function",
        };
        f.debug_tuple("Clock").field(&source).finish()
    }
}

/// A clock that moves only when told, for testing instrumentation. Its clones share one time.
///
/// ```
/// use goodput::{ManualClock, Monitor, Outcome, Slo};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let slo = Slo::builder().ttft(Duration::from_secs(1)).build()?;
/// let monitor = Monitor::builder(slo).clock(clock.clone()).build()?;
///
/// let mut tracker = monitor.start();
/// clock.advance(Duration::from_millis(1200));
/// tracker.tokens(1);
/// let done = tracker.finish(Outcome::Completed);
/// assert_eq!(done.verdict().to_string(), "miss: ttft 1.2s > 1s");
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct ManualClock {
    origin: Instant,
    elapsed_nanos: Arc<AtomicU64>,
}

impl ManualClock {
    /// A clock that stands at the present instant.
    pub fn new() -> Self {
        Self {
            origin: Instant::now(),
            elapsed_nanos: Arc::default(),
        }
    }

    /// Moves the clock forward. It does not run [upkeep](crate::Monitor::upkeep).
    pub fn advance(&self, by: Duration) {
        let add = |elapsed: u64| Some(elapsed.saturating_add(nanos(by)));
        // `add` never declines, so the update cannot fail.
        let _ = self
            .elapsed_nanos
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, add);
    }

    /// The clock's time, which [`Monitor::start_at`](crate::Monitor::start_at) accepts later.
    pub fn now(&self) -> Instant {
        self.origin + Duration::from_nanos(self.elapsed_nanos.load(Ordering::Acquire))
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self::from_fn(move || clock.now())
    }
}

/// One reading of a monitor's clock, to give to many trackers.
///
/// It comes from [`Monitor::now`](crate::Monitor::now), and goes to
/// [`Tracker::tokens_at`](crate::Tracker::tokens_at).
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub(crate) tick: Tick,
    clock: u32,
    ticks_a_nanosecond: f32,
}

impl Moment {
    /// The moment this much earlier, for a step that had ended before the engine looked at the clock.
    #[inline]
    #[must_use]
    pub fn earlier(mut self, by: Duration) -> Self {
        let nanos = by.as_secs() as f64 * 1e9 + f64::from(by.subsec_nanos());
        let ticks = nanos * f64::from(self.ticks_a_nanosecond);
        self.tick.0 = self.tick.0.saturating_sub(ticks as u64);
        self
    }
}

/// A raw clock reading, which means something only beside another of the same clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tick(pub(crate) u64);

/// Microseconds per tick, as a fraction of 2⁶⁴, so that converting is one multiplication.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scale(u64);

impl Scale {
    const SAMPLE_BITS: u32 = 40;
    pub(crate) const NANOSECONDS: Self = Self::new(1 << Self::SAMPLE_BITS);

    /// From the nanoseconds that 2^[`Self::SAMPLE_BITS`] ticks take.
    const fn new(sample_nanos: u64) -> Self {
        let scale = ((sample_nanos as u128) << (64 - Self::SAMPLE_BITS)).div_ceil(1000);
        Self(if scale > u64::MAX as u128 {
            u64::MAX
        } else {
            scale as u64
        })
    }

    /// The nearest whole microseconds between two readings; zero if the clock stepped back.
    #[inline]
    pub(crate) fn micros(self, from: Tick, to: Tick) -> u64 {
        self.wrapping_micros(from, to.max(from))
    }

    /// The same in fewer steps, but many years if the clock stepped back.
    #[inline]
    pub(crate) fn wrapping_micros(self, from: Tick, to: Tick) -> u64 {
        let ticks = u128::from(to.0.wrapping_sub(from.0));
        ((ticks * u128::from(self.0) + (1 << 63)) >> 64) as u64
    }

    /// The microseconds between two readings, before rounding.
    pub(crate) fn exact_micros(self, from: Tick, to: Tick) -> f64 {
        to.0.saturating_sub(from.0) as f64 * self.per_tick()
    }

    fn ticks(self, duration: Duration) -> u64 {
        (nanos(duration) as f64 / (1000.0 * self.per_tick())).round() as u64
    }

    fn per_tick(self) -> f64 {
        self.0 as f64 / u64::MAX as f64
    }
}

fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

#[inline]
fn unix_millis(wall: SystemTime) -> u64 {
    let since = wall
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    since
        .as_secs()
        .saturating_mul(1000)
        .saturating_add(since.subsec_millis().into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_counter_is_trusted_only_if_the_kernel_lists_it() {
        assert!(super::lists_tsc("kvm-clock tsc acpi_pm \n"));
        assert!(!super::lists_tsc("hpet acpi_pm \n"));
        assert!(!super::lists_tsc(
            "hyperv_clocksource_tsc_page tsc-early \n"
        ));
    }
}
