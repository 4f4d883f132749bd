use crate::support::keyword::keyword_enum;

keyword_enum! {
    /// Whether a service's output is coming, from [`Monitor::progress`](crate::Monitor::progress).
    ///
    /// Attainment plays no part in it, or an overload would take out every replica at once. The
    /// states are in order, from the best to the worst.
    ///
    #[doc = include_str!("progress.md")]
    pub enum Progress ("a state of progress") {
        /// No request waits for output.
        Idle = "idle",
        /// Output is coming, however late. One stuck stream or one long prefill does not change that.
        Flowing = "flowing",
        /// At least two requests wait, and no request has had output for longer than `max_gap`. If
        /// they all wait for a first token, the time is their first-token limit, where that is longer.
        Stalled = "stalled",
        /// A connection was refused, or five requests in a row failed with no output meanwhile.
        Failing = "failing",
    }
}

impl Progress {
    /// Whether the service should be sent requests: it is idle or flowing.
    pub const fn is_ready(self) -> bool {
        matches!(self, Self::Idle | Self::Flowing)
    }
}
