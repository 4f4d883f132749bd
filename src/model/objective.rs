//! The one table of objectives.
//!
//! To add a time, give it a variant and a row here, a field and a key in the record, and its
//! measurement in the timeline. Config keys, limits, the judge, histograms and the command follow.

use crate::metric;
use crate::support::keyword::keyword_enum;

keyword_enum! {
    /// One thing that a request is judged on.
    ///
    /// A *chunk* is one event that carries generated output; it may hold several tokens.
    #[non_exhaustive]
    pub enum Objective ("an objective") {
        /// Time to first token: arrival to the first chunk.
        Ttft = "ttft",
        /// Time to last token: arrival to the last chunk.
        Ttlt = "ttlt",
        /// Arrival to the request's logical end.
        E2e = "e2e",
        /// Time per output token: first chunk to last, over the tokens after the first chunk.
        Tpot = "tpot",
        /// The longest silence after the first chunk, the one after the last chunk included.
        MaxGap = "max_gap",
        /// The request's own 99th percentile of gaps between chunks, by nearest rank.
        P99Gap = "p99_gap",
        /// The outcome is [`Completed`](crate::Outcome::Completed). Always judged.
        Completion = "completion",
        /// The finish reason is not one that the SLO [misses on](crate::SloBuilder::miss_on).
        Finish = "finish",
        /// No fallback answered, where the SLO [misses on](crate::SloBuilder::miss_on) one.
        Fallback = "fallback",
        /// Time to first answer: arrival to the first chunk that is not reasoning.
        Ttfa = "ttfa",
        /// How long someone who reads the answer at the [reading pace](crate::Slo::reading_pace)
        /// had nothing to read.
        ReaderWait = "reader_wait",
    }
}

/// An objective that is a time.
pub(crate) struct TimeRow {
    pub(crate) objective: Objective,
    pub(crate) part: Part,
    /// The name of its histogram, after the prefix.
    pub(crate) histogram: Option<&'static str>,
    /// Whether it has a histogram and percentiles only where a config limits it.
    pub(crate) is_opt_in: bool,
}

/// The part of a request that a time describes, which decides the diagnosis of a miss.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    /// The wait for output to begin.
    Start,
    /// The flow of output once it has begun.
    Pace,
    /// The request from end to end.
    Total,
}

const fn row(objective: Objective, part: Part, histogram: Option<&'static str>) -> TimeRow {
    TimeRow {
        objective,
        part,
        histogram,
        is_opt_in: false,
    }
}

const fn opt_in(objective: Objective, part: Part, histogram: &'static str) -> TimeRow {
    TimeRow {
        is_opt_in: true,
        ..row(objective, part, Some(histogram))
    }
}

pub(crate) const TIME_TABLE: &[TimeRow] = &[
    row(Objective::Ttft, Part::Start, Some(metric::TTFT_SECONDS)),
    row(Objective::Ttlt, Part::Total, Some(metric::TTLT_SECONDS)),
    row(Objective::E2e, Part::Total, Some(metric::E2E_SECONDS)),
    row(Objective::Tpot, Part::Pace, Some(metric::TPOT_SECONDS)),
    row(Objective::MaxGap, Part::Pace, Some(metric::MAX_GAP_SECONDS)),
    row(Objective::P99Gap, Part::Pace, None),
    opt_in(Objective::Ttfa, Part::Start, metric::TTFA_SECONDS),
    opt_in(
        Objective::ReaderWait,
        Part::Pace,
        metric::READER_WAIT_SECONDS,
    ),
];

/// How many objectives are times.
pub(crate) const TIMES: usize = TIME_TABLE.len();
const COUNT: usize = Objective::ALL.len();

/// The times in the table's order, and then the rest. Discriminants are released, so a new time
/// cannot take its place among the others by those.
const ORDER: [Objective; COUNT] = {
    let mut order = [Objective::Ttft; COUNT];
    let (mut index, mut next) = (0, TIMES);
    while index < COUNT {
        let (objective, mut place) = (Objective::ALL[index], 0);
        while place < TIMES && TIME_TABLE[place].objective as usize != index {
            place += 1;
        }
        if place == TIMES {
            (place, next) = (next, next + 1);
        }
        order[place] = objective;
        index += 1;
    }
    order
};

/// Each objective's place in [`ORDER`], by discriminant.
const PLACES: [usize; COUNT] = {
    let (mut places, mut place) = ([0; COUNT], 0);
    while place < COUNT {
        places[ORDER[place] as usize] = place;
        place += 1;
    }
    places
};

impl Objective {
    /// The objectives that are times, and so can have a limit.
    pub const TIMED: &'static [Self] = ORDER.split_at(TIMES).0;

    /// An index that is below [`TIMES`] for the times, and only for them.
    #[inline]
    pub(crate) const fn place(self) -> usize {
        PLACES[self as usize]
    }

    #[inline]
    pub(crate) fn part(self) -> Option<Part> {
        TIME_TABLE.get(self.place()).map(|row| row.part)
    }
}

/// One value for each objective that is a time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct PerTime<T>([T; TIMES]);

impl<T> PerTime<T> {
    /// The value, unless the objective is not a time.
    #[inline]
    pub(crate) fn get(&self, objective: Objective) -> Option<&T> {
        self.0.get(objective.place())
    }

    /// The same, to change.
    #[inline]
    pub(crate) fn get_mut(&mut self, objective: Objective) -> Option<&mut T> {
        self.0.get_mut(objective.place())
    }

    /// Each time with its value.
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Objective, &T)> {
        ORDER.into_iter().zip(&self.0)
    }

    /// The same, to change.
    #[inline]
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (Objective, &mut T)> {
        ORDER.into_iter().zip(&mut self.0)
    }
}

impl<T> PerTime<Option<T>> {
    pub(crate) fn that_are_set(&self) -> ObjectiveSet {
        let set = self.iter().filter(|(_, value)| value.is_some());
        set.map(|(objective, _)| objective).collect()
    }
}

/// A set of objectives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectiveSet(u16);

impl ObjectiveSet {
    pub(crate) const EMPTY: Self = Self(0);

    /// Adds an objective.
    #[inline]
    pub(crate) fn insert(&mut self, objective: Objective) {
        self.insert_if(objective, true);
    }

    /// Adds an objective if `condition` holds.
    #[inline]
    pub(crate) fn insert_if(&mut self, objective: Objective, condition: bool) {
        const { assert!(COUNT <= u16::BITS as usize) };
        self.0 |= u16::from(condition) << objective.place();
    }

    /// Whether the objective is in the set.
    #[inline]
    pub(crate) fn contains(self, objective: Objective) -> bool {
        self.0 & (1 << objective.place()) != 0
    }

    /// Whether nothing is in the set.
    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The objectives in the set, the times first.
    #[inline]
    pub(crate) fn iter(self) -> impl Iterator<Item = Objective> + Clone {
        let mut left = self.0;
        std::iter::from_fn(move || {
            let lowest = ORDER.get(left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(*lowest)
        })
    }
}

impl FromIterator<Objective> for ObjectiveSet {
    fn from_iter<I: IntoIterator<Item = Objective>>(objectives: I) -> Self {
        let mut set = Self::default();
        objectives.into_iter().for_each(|one| set.insert(one));
        set
    }
}
