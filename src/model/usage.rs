/// Token counts as an engine reports them, for [`RequestHandle::set_usage`].
///
/// They are running totals: a later report replaces an earlier one, field by field.
///
/// ```
/// let usage = goodput::Usage::new().input(812).cached(512).output(220);
/// assert_eq!(usage.output_tokens, Some(220));
/// ```
///
/// [`RequestHandle::set_usage`]: crate::RequestHandle::set_usage
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Usage {
    /// The prompt's tokens, cached ones included.
    pub input_tokens: Option<u64>,
    /// How many of the prompt's tokens came from a cache.
    pub cached_tokens: Option<u64>,
    /// The generated tokens of all choices, reasoning included.
    pub output_tokens: Option<u64>,
    /// How many of the generated tokens were never streamed, such as hidden reasoning.
    /// TPOT leaves them out.
    pub unstreamed_tokens: Option<u64>,
    /// How many of the generated tokens were reasoning, streamed or not. `reader_wait` leaves them
    /// out.
    pub reasoning_tokens: Option<u64>,
    /// How many answers were generated side by side. TPOT uses the tokens per choice.
    pub choices: Option<u64>,
}

impl Usage {
    /// A report with no counts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`input_tokens`](Self::input_tokens).
    pub fn input(mut self, tokens: u64) -> Self {
        self.input_tokens = Some(tokens);
        self
    }

    /// Sets [`cached_tokens`](Self::cached_tokens).
    pub fn cached(mut self, tokens: u64) -> Self {
        self.cached_tokens = Some(tokens);
        self
    }

    /// Sets [`output_tokens`](Self::output_tokens).
    pub fn output(mut self, tokens: u64) -> Self {
        self.output_tokens = Some(tokens);
        self
    }

    /// Sets [`unstreamed_tokens`](Self::unstreamed_tokens).
    pub fn unstreamed(mut self, tokens: u64) -> Self {
        self.unstreamed_tokens = Some(tokens);
        self
    }

    /// Sets [`reasoning_tokens`](Self::reasoning_tokens).
    pub fn reasoning(mut self, tokens: u64) -> Self {
        self.reasoning_tokens = Some(tokens);
        self
    }

    /// Sets [`choices`](field@Self::choices).
    pub fn choices(mut self, choices: u64) -> Self {
        self.choices = Some(choices);
        self
    }
}
