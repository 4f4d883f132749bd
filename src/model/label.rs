use crate::metric::label;
use crate::support::error::{Error, Kind};
use crate::support::text;

/// The most labels in a configuration.
pub(crate) const MAX_LABELS: usize = 8;
const MAX_VALUES: usize = 100_000;
const DEFAULT_VALUES: usize = 32;

/// The names that our own series, Prometheus or its alerts already use.
const RESERVED: &[&str] = &[
    label::CLASS,
    label::MODEL,
    label::OUTCOME,
    label::TIER,
    label::VERDICT,
    label::OBJECTIVE,
    label::FINISH,
    label::STAGE,
    label::WINDOW,
    "le",
    "quantile",
    "job",
    "instance",
    "alertname",
    "alertstate",
    "severity",
];

/// A label of the service's own, such as `tenant` or `backend`, with a bound on its values.
///
/// The label is on the counters and in the record. In the metrics, a value past the bound becomes
/// `other`, and a request that gives no value gets `unknown`.
///
/// ```
/// use goodput::{Config, Label, Monitor, Outcome, Preset, Slo};
///
/// let config = Config::builder()
///     .class("chat", Slo::preset(Preset::Chat).build()?)
///     .label("tenant", Label::new().max_values(1000))
///     .label("backend", Label::new().values(["a", "b"]).histograms())
///     .build()?;
/// let tracker = Monitor::new(config)?.start();
/// tracker.handle().set_label("tenant", "blue");
/// assert_eq!(tracker.finish(Outcome::Failed).record().label("tenant"), Some("blue"));
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Label {
    values: Vec<String>,
    pub(super) max_values: Option<usize>,
    histograms: bool,
    windows: bool,
}

impl Label {
    /// A label on the counters, whose first 32 values keep their names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lists the values that always keep their names, so that junk cannot crowd them out.
    pub fn values(mut self, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.values = values.into_iter().map(Into::into).collect();
        self
    }

    /// Sets how many unlisted values keep their names. Those that are seen first get the places.
    ///
    /// The default is 32, or 0 when [`values`](Self::values) are listed.
    ///
    /// A value that no served request has had is probably junk, so it keeps no real value out. A
    /// request is served if it completes or has output. A label can therefore have twice
    /// `max_values` series.
    pub fn max_values(mut self, count: usize) -> Self {
        self.max_values = Some(count);
        self
    }

    /// Puts the label on the histograms too.
    pub fn histograms(mut self) -> Self {
        self.histograms = true;
        self
    }

    /// Keeps the recent attainment and TTFT of each value, for a router or a dashboard. Read them
    /// with [`Monitor::recent_by`](crate::Monitor::recent_by) or from a snapshot.
    pub fn windows(mut self) -> Self {
        self.windows = true;
        self
    }

    /// Whether the label is [on the histograms](Self::histograms).
    pub fn has_histograms(&self) -> bool {
        self.histograms
    }

    pub(crate) fn has_windows(&self) -> bool {
        self.windows
    }

    pub(crate) fn listed(&self) -> &[String] {
        &self.values
    }

    /// How many values that are not listed keep their names.
    pub(crate) fn room(&self) -> usize {
        let default = usize::from(self.values.is_empty()) * DEFAULT_VALUES;
        self.max_values.unwrap_or(default)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.check_values("label value", MAX_VALUES)
    }

    pub(crate) fn check_values(&self, what: &'static str, most: usize) -> Result<(), Error> {
        if self.room() > most {
            return Err(Kind::TooMany { what, most }.into());
        }
        let values: Vec<_> = self.values.iter().map(String::as_str).collect();
        text::check_names(what, &values, most)
    }
}

pub(crate) fn check_label_name(name: &str) -> Result<(), Error> {
    let shown = || text::bounded(name).to_owned();
    let is_reserved = |reserved: &&str| reserved.eq_ignore_ascii_case(name);
    if !text::is_identifier(name) || name.len() > text::MAX_BYTES {
        let (what, name) = ("label name", shown());
        Err(Kind::Identifier { what, name }.into())
    } else if name.starts_with("__") || RESERVED.iter().any(is_reserved) {
        Err(Kind::ReservedLabel(shown()).into())
    } else {
        Ok(())
    }
}
