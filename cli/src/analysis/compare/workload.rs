//! Whether two runs were given the same work, without which they cannot be compared.

use statrs::statistics::Statistics;

use crate::analysis::row::timed;
use crate::analysis::{Row, Run};
use crate::render::format::number;

/// The facts that describe a run's load, not the system under it.
const WORKLOAD_FACTS: [&str; 5] = ["prompt_set", "load", "rate", "concurrency", "stream"];
/// A measured difference counts from this share of the smaller value on…
const NOTABLE: f64 = 0.1;
/// …if it is also this many standard errors.
const BEYOND_CHANCE: f64 = 3.5;

/// A warning that lists the ways in which the workloads differ, if they do.
pub fn warning(baseline: &Run, other: &Run) -> Option<String> {
    let mut differences = Vec::new();
    for key in WORKLOAD_FACTS {
        if let (Some(a), Some(b)) = (baseline.facts.get(key), other.facts.get(key))
            && a != b
        {
            differences.push(format!("{key} {a} against {b}"));
        }
    }
    // In a closed loop the arrival rate is a result.
    let is_closed = [baseline, other]
        .iter()
        .any(|run| run.facts.get("concurrency").is_some());
    for ((name, a), b) in baseline.classes().iter().zip(other.classes().values()) {
        let class = if a.is_implied || baseline.config.classes().count() > 1 {
            format!(" in class {name}")
        } else {
            String::new()
        };
        if a.rows.is_empty() != b.rows.is_empty() {
            differences.push(format!(
                "{} against {} requests{class}",
                a.rows.len(),
                b.rows.len()
            ));
        }
        let mut compare = |what: &str, measure: &dyn Fn(&[Row]) -> Option<Mean>| {
            if let Some((a, b)) = measure(&a.rows).zip(measure(&b.rows))
                && a.differs_from(&b)
            {
                differences.push(format!(
                    "{} against {} {what}{class}",
                    number(a.value),
                    number(b.value)
                ));
            }
        };
        compare("prompt tokens on average", &|rows| {
            Mean::of(rows, |row| row.input_tokens())
        });
        compare("output tokens on average", &|rows| {
            Mean::of(rows, |row| {
                row.output_tokens()
                    .filter(|_| row.kind.outcome == goodput::Outcome::Completed)
            })
        });
        if !is_closed {
            compare("arrivals a second", &Mean::arrival_rate);
        }
    }
    (!differences.is_empty()).then(|| {
        format!(
            "The workloads of {} and {} differ: {}.",
            baseline.input.names(),
            other.input.names(),
            differences.join("; ")
        )
    })
}

struct Mean {
    value: f64,
    error: f64,
}

impl Mean {
    fn of(rows: &[Row], value: impl Fn(&Row) -> Option<u64>) -> Option<Self> {
        let values: Vec<_> = rows
            .iter()
            .filter_map(value)
            .map(|value| value as f64)
            .collect();
        (values.len() > 1).then(|| Self {
            value: values.iter().mean(),
            error: (values.iter().variance() / values.len() as f64).sqrt(),
        })
    }

    /// With the error that Poisson arrivals have.
    fn arrival_rate(rows: &[Row]) -> Option<Self> {
        let timed = timed(rows);
        let span = timed.last()?.start()? - timed.first()?.start()?;
        let gaps = (timed.len() - 1) as f64;
        let value = gaps / (span as f64 / 1e6);
        (span > 0).then(|| Self {
            value,
            error: value / gaps.sqrt(),
        })
    }

    fn differs_from(&self, other: &Self) -> bool {
        let distance = (self.value - other.value).abs();
        distance > NOTABLE * self.value.min(other.value)
            && distance > BEYOND_CHANCE * self.error.hypot(other.error)
    }
}
