use std::borrow::Cow;

/// How to measure one request: the answer of the closure given to
/// [`MonitorLayer::classify`](super::MonitorLayer::classify).
///
/// The default measures it in the monitor's default class.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Measure {
    pub(super) skip: bool,
    pub(super) class: Option<Cow<'static, str>>,
    pub(super) non_streamed_class: Option<Cow<'static, str>>,
}

impl Measure {
    /// Leaves the request alone, as for a health check.
    pub fn skip() -> Self {
        Self {
            skip: true,
            ..Self::default()
        }
    }

    /// Measures the request in this class.
    pub fn class(name: impl Into<Cow<'static, str>>) -> Self {
        Self {
            class: Some(name.into()),
            ..Self::default()
        }
    }

    /// Moves the request to this class if its body turns out to ask for no stream. Such a call has
    /// its only chunk at its end, so a TTFT limit seldom suits it.
    pub fn non_streamed_class(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.non_streamed_class = Some(name.into());
        self
    }
}
