use crate::support::keyword::keyword_enum;

keyword_enum! {
    /// How a request ended.
    ///
    /// Only `Completed` can be good. `Invalid` and `Unreadable` are excluded from attainment
    /// unless a limit was already broken. The rest are misses.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Outcome ("an outcome") {
        /// The answer reached its logical end.
        #[default]
        Completed = "completed",
        /// An error item, an error event inside a 200 response, a finish reason such as `abort`,
        /// no response, 424, 444 or any other 5xx.
        Failed = "failed",
        /// The source ended before the answer's logical end.
        CutOff = "cut_off",
        /// A deadline ended it; 408, 504 or 524.
        TimedOut = "timed_out",
        /// It was shed for load; 429, 498, 503 or 529.
        Rejected = "rejected",
        /// The consumer left before the answer was whole; 460 or 499.
        Cancelled = "cancelled",
        /// The tracker was dropped with no stream and no finish, or in a panic.
        Dropped = "dropped",
        /// The caller's own mistake; any other 4xx.
        Invalid = "invalid",
        /// A successful response in a format that could not be read.
        Unreadable = "unreadable",
    }
}

impl Outcome {
    /// The outcome of a response with this HTTP status. It is `None` from 100 to 399, where the
    /// body decides the outcome.
    ///
    /// A [`Vocabulary`](crate::Vocabulary) can give a status another meaning.
    pub fn from_status(status: u16) -> Option<Self> {
        match status {
            // 524 is Cloudflare's timeout.
            408 | 504 | 524 => Some(Self::TimedOut),
            // Groq sends 498 and Anthropic 529 for a lack of capacity.
            429 | 498 | 503 | 529 => Some(Self::Rejected),
            // What nginx and AWS's load balancer log when the client has left.
            460 | 499 => Some(Self::Cancelled),
            // TGI and Bedrock send 424 when the model fails. Load tools log 0 and nginx 444 when
            // no response was sent.
            ..100 | 424 | 444 | 500.. => Some(Self::Failed),
            400..500 => Some(Self::Invalid),
            _ => None,
        }
    }
}

keyword_enum! {
    /// Why the model stopped generating.
    #[non_exhaustive]
    pub enum Finish ("a finish reason") {
        /// It was done: an end token, a stop sequence or a tool call.
        Stop = "stop",
        /// It reached the token cap or the end of its context.
        Length = "length",
        /// A content filter stopped it.
        Filtered = "filtered",
        /// Any other reason.
        Other = "other",
    }
}
