use crate::keyword::keyword_enum;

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
    }
}

/// How many objectives are times. They come first, so an objective indexes arrays of this length.
pub(crate) const TIMES: usize = 6;

impl Objective {
    /// The objectives that are times, and so can have a limit.
    pub const TIMED: &'static [Self] = Self::ALL.split_at(TIMES).0;
}

/// A set of objectives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Objectives(u16);

impl Objectives {
    pub(crate) fn from_bits(bits: u16) -> Self {
        Self(bits)
    }

    pub(crate) fn bits(self) -> u16 {
        self.0
    }

    pub(crate) fn insert_if(&mut self, objective: Objective, condition: bool) {
        self.0 |= u16::from(condition) << objective as u16;
    }

    pub(crate) fn contains(self, objective: Objective) -> bool {
        self.0 & (1 << objective as u16) != 0
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Objective> + Clone {
        let candidates = Objective::ALL.iter().copied();
        let up_to_highest = (u16::BITS - self.0.leading_zeros()) as usize;
        candidates
            .take(up_to_highest)
            .filter(move |&objective| self.contains(objective))
    }
}
