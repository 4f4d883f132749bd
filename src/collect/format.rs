//! Which format a scraper wants, and how OpenMetrics differs from Prometheus's text.

use std::collections::HashMap;

use super::page::WithExemplars;
use super::{CONTENT_TYPE, Metrics};

/// The format of a metrics page. Both formats give every series the same name and labels.
///
/// ```
/// use goodput::collect::Format;
///
/// # let monitor = goodput::Monitor::new(goodput::Slo::preset(goodput::Preset::Chat).build()?)?;
/// let format = Format::for_accept("application/openmetrics-text;version=1.0.0,*/*;q=0.1");
/// assert!(format.content_type().starts_with("application/openmetrics-text"));
/// assert!(monitor.collect().render(format).ends_with("# EOF\n"));
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Prometheus's text format.
    #[default]
    Text,
    /// OpenMetrics 1.0, which alone has the [exemplars](super::Exemplar).
    OpenMetrics,
}

impl Format {
    /// The format that this value of an `Accept` header prefers. OpenMetrics must be asked for by name.
    pub fn for_accept(accept: &str) -> Self {
        let (mut open_metrics, mut text) = (0.0_f32, 0.0_f32);
        for range in accept.to_ascii_lowercase().split(',') {
            let parameter = |name| {
                let mut parts = range.split(';');
                parts.find_map(|part| Some(part.trim().strip_prefix(name)?.trim_matches('"')))
            };
            let weight = parameter("q=").map_or(1.0, |weight| weight.parse().unwrap_or(0.0));
            let is_known = matches!(parameter("version="), None | Some("1.0.0" | "0.0.1"));
            match range.split(';').next().unwrap_or_default().trim() {
                "application/openmetrics-text" if is_known => {
                    open_metrics = open_metrics.max(weight);
                }
                "text/plain" | "text/*" | "*/*" => text = text.max(weight),
                _ => {}
            }
        }
        match open_metrics > 0.0 && open_metrics >= text {
            true => Self::OpenMetrics,
            false => Self::Text,
        }
    }

    /// The `Content-Type` of a page in this format.
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

impl Metrics {
    /// A whole page in this format. To keep its name in OpenMetrics, a counter has the type `unknown`
    /// if its name does not end in `_total`, or if another metric has the rest of that name.
    pub fn render(&self, format: Format) -> String {
        self.render_after("", format)
    }

    /// The same, beginning with other metrics, which are given in the text format.
    pub(crate) fn render_after(&self, others: &str, format: Format) -> String {
        match format {
            Format::Text => format!("{others}{self}"),
            Format::OpenMetrics => open_metrics(&format!("{others}{}", WithExemplars(self))),
        }
    }
}

/// Rewrites the comments of a page. Its samples stay as they are, so that no series gets another
/// name, or another spelling of `le`, when a scraper changes its format.
fn open_metrics(text: &str) -> String {
    let comment = |line, opening| str::strip_prefix(line, opening)?.split_once(' ');
    let lines = || text.split('\n').filter(|line| !line.is_empty());
    let kinds: HashMap<_, _> = lines().filter_map(|it| comment(it, "# TYPE ")).collect();
    let family = |name| {
        // The family of a counter is its name without `_total`. If it has no such ending, or
        // another metric has the family's name, only the type `unknown` lets it keep its own.
        let stem = str::strip_suffix(name, "_total").filter(|stem| !kinds.contains_key(stem));
        match (kinds.get(name).copied(), stem) {
            (Some("counter"), Some(stem)) => (stem, "counter"),
            (Some("counter") | None, _) => (name, "unknown"),
            (Some(kind), _) => (name, kind),
        }
    };
    let mut page = String::with_capacity(text.len());
    for line in lines() {
        if let Some((name, help)) = comment(line, "# HELP ") {
            let help = help.replace('"', "\\\"");
            page.extend(["# HELP ", family(name).0, " ", &help, "\n"]);
        } else if let Some((name, _)) = comment(line, "# TYPE ") {
            let (name, kind) = family(name);
            page.extend(["# TYPE ", name, " ", kind, "\n"]);
        } else {
            page.extend([line, "\n"]);
        }
    }
    page + "# EOF\n"
}
