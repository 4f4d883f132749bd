//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter, Write};
use std::time::UNIX_EPOCH;

use super::{Exemplar, Family, Histogram, Metrics, Series};

impl Display for Metrics {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_page(f, self, false)
    }
}

/// Metrics that print with their exemplars, which only OpenMetrics allows.
pub(super) struct WithExemplars<'a>(pub(super) &'a Metrics);

impl Display for WithExemplars<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_page(f, self.0, true)
    }
}

fn write_page(f: &mut Formatter<'_>, of: &Metrics, has_exemplars: bool) -> fmt::Result {
    write_all(f, "counter", &of.counters, |f, name, labels, series| {
        write!(f, "{name}{} {}", Braced(labels), series.value)?;
        match series.exemplar.as_ref().filter(|_| has_exemplars) {
            Some(Exemplar { trace_id, at }) => {
                let (id, at) = (Value(trace_id), at.duration_since(UNIX_EPOCH));
                let seconds = at.unwrap_or_default().as_secs_f64();
                writeln!(f, " # {{trace_id=\"{id}\"}} 1 {seconds:.3}")
            }
            None => writeln!(f),
        }
    })?;
    write_all(f, "gauge", &of.gauges, |f, name, labels, series| {
        let value = series.value.unwrap_or(f64::NAN);
        writeln!(f, "{name}{} {value}", Braced(labels))
    })?;
    write_all(f, "histogram", &of.histograms, |f, name, labels, series| {
        write_histogram(f, name, labels, &series.value)
    })
}

fn write_all<V>(
    f: &mut Formatter<'_>,
    kind: &str,
    families: &BTreeMap<String, Family<V>>,
    mut write_one: impl FnMut(&mut Formatter<'_>, &str, &str, &Series<V>) -> fmt::Result,
) -> fmt::Result {
    let mut labels = String::new();
    for (name, family) in families {
        let name = Name(name).to_string();
        let help = family.help.replace('\\', r"\\").replace('\n', r"\n");
        writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
        for series in &family.series {
            labels.clear();
            for (label, value) in &series.labels {
                let comma = if labels.is_empty() { "" } else { "," };
                write!(labels, "{comma}{}=\"{}\"", Name(label), Value(value))?;
            }
            write_one(f, &name, &labels, series)?;
        }
    }
    Ok(())
}

fn write_histogram(f: &mut Formatter<'_>, name: &str, labels: &str, of: &Histogram) -> fmt::Result {
    let comma = if labels.is_empty() { "" } else { "," };
    let opening = format!("{name}_bucket{{{labels}{comma}le=\"");
    for (edge, count) in &of.buckets {
        writeln!(f, "{opening}{edge}\"}} {count}")?;
    }
    writeln!(f, "{opening}+Inf\"}} {}", of.count)?;
    writeln!(f, "{name}_sum{} {}", Braced(labels), of.sum)?;
    writeln!(f, "{name}_count{} {}", Braced(labels), of.count)
}

/// The labels of a series. With none it has no braces, as a script that looks for its name expects.
struct Braced<'a>(&'a str);

impl Display for Braced<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            "" => Ok(()),
            labels => write!(f, "{{{labels}}}"),
        }
    }
}

/// The name of a metric or a label. One that was deserialised could hold anything.
struct Name<'a>(&'a str);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        self.0.chars().try_for_each(|c| f.write_char(plain(c)))
    }
}

/// A label's value, escaped.
struct Value<'a>(&'a str);

impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\\' => f.write_str(r"\\"),
            '"' => f.write_str("\\\""),
            '\n' => f.write_str(r"\n"),
            plain => f.write_char(plain),
        })
    }
}
