//! Goodput against load: one point for each run of a sweep or a search.

use serde::Serialize;

use super::Axis;
use super::point::Point;
use crate::render::format::{count, millis, number, or_dash, percent, percent_range};
use crate::render::{Chart, Section, Table, Tone};

/// Goodput within this share of the best counts as level with it.
const LEVEL: f64 = 0.95;

#[derive(Debug, Serialize)]
pub struct Curve {
    pub over: Axis,
    #[serde(skip)]
    pub unit: &'static str,
    pub target: f64,
    /// Past this value, more load buys no more goodput, or longer requests begin to cost some.
    pub knee: Option<f64>,
    /// By rising value.
    pub points: Vec<Point>,
}

impl Curve {
    pub fn new(over: Axis, unit: &'static str, target: f64, mut points: Vec<Point>) -> Self {
        points.sort_by(|a, b| a.value.total_cmp(&b.value));
        Self {
            over,
            unit,
            target,
            knee: knee(over, &points),
            points,
        }
    }

    pub fn section(&self) -> Section {
        let knee = match self.knee {
            Some(knee) => format!("The knee is at {knee} {}.", self.unit),
            None => "These runs show no knee: try a wider range.".into(),
        };
        let goodput = self
            .chart("Goodput and throughput", "requests a second")
            .line(
                "throughput",
                self.series(Point::sustained_throughput),
                Tone::Muted,
            )
            .line("goodput", self.series(Point::sustained_goodput), Tone::Good);
        let holds = |point: &Point| point.holds && point.doubt.is_none();
        let goodput = goodput
            .dots("holds the target", self.goodput_where(holds), Tone::Good)
            .dots(
                "too short to tell",
                self.goodput_where(|point| point.doubt.is_some()),
                Tone::Doubt,
            )
            .dots(
                "misses the target",
                self.goodput_where(|point| !point.may_hold()),
                Tone::Bad,
            );
        let ttft = self
            .chart("Time to first token", "TTFT, ms")
            .line("p50", self.series(|point| point.ttft_p50_ms), Tone::Muted)
            .line("p99", self.series(|point| point.ttft_p99_ms), Tone::Accent)
            .log_y();
        let section = Section::new("Goodput against load")
            .text(knee)
            .chart(goodput)
            .chart(ttft)
            .table(self.table());
        if self.points.iter().any(|point| point.cut_short) {
            section.text("Runs were stopped early once they were certain to miss the target.")
        } else {
            section
        }
    }

    fn chart(&self, title: &str, y_label: &str) -> Chart {
        let chart = Chart::new(title, format!("load: {}", self.unit), y_label);
        match self.knee {
            Some(knee) => chart.vertical("knee", knee),
            None => chart,
        }
    }

    fn series(&self, figure: impl Fn(&Point) -> Option<f64>) -> Vec<(f64, f64)> {
        self.points
            .iter()
            .filter_map(|point| Some((point.value, figure(point)?)))
            .collect()
    }

    fn goodput_where(&self, is_wanted: impl Fn(&Point) -> bool) -> Vec<(f64, f64)> {
        self.series(|point| point.sustained_goodput().filter(|_| is_wanted(point)))
    }

    /// Names the runs that met their targets but are too short to rely on.
    pub fn doubt(&self) -> Option<String> {
        let doubtful = (self.points.iter()).filter(|it| it.doubt.is_some() && !it.may_be_cached);
        let values: Vec<_> = doubtful.map(|point| point.value.to_string()).collect();
        (!values.is_empty()).then(|| {
            format!(
                "At {} {}, the target was met, but the run was too short to show that this lasts.",
                values.join(", "),
                self.unit
            )
        })
    }

    fn table(&self) -> Table {
        let mut table = Table::new([
            &self.over.to_string(),
            "requests",
            "attainment",
            "95% interval",
            "holds",
            "good/s",
            "done/s",
            "TTFT p99",
            "TPOT p99",
        ]);
        for point in &self.points {
            table.row([
                point.value.to_string(),
                count(point.requests),
                or_dash(point.attainment, percent),
                point.attainment_ci.map(percent_range).unwrap_or_default(),
                point.verdict().into(),
                or_dash(point.sustained_goodput(), number),
                or_dash(point.sustained_throughput(), number),
                or_dash(point.ttft_p99_ms, millis),
                or_dash(point.tpot_p99_ms, millis),
            ]);
        }
        table
    }
}

/// The lightest load, or the longest length, whose goodput is level with the best. At either end
/// of the range the bend has not been seen, so there is none.
fn knee(over: Axis, points: &[Point]) -> Option<f64> {
    let goodput = |point: &Point| point.sustained_goodput().unwrap_or(0.0);
    let best = points.iter().map(goodput).fold(0.0, f64::max);
    let is_level = |point: &Point| best > 0.0 && goodput(point) >= best * LEVEL;
    let first_level = points.iter().position(is_level);
    let index = match over {
        // While the target holds, goodput is the rate, however closely the runs are spaced.
        Axis::Rate | Axis::Speed => first_level
            .max(points.iter().rposition(Point::may_hold))
            .filter(|&at| at > 0),
        Axis::Concurrency => first_level.filter(|&at| at > 0),
        Axis::PromptTokens | Axis::OutputTokens => points.iter().rposition(is_level),
    };
    points
        .get(index?)
        .filter(|_| index < Some(points.len() - 1))
        .map(|point| point.value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knee_of(over: Axis, goodputs: &[f64]) -> Option<f64> {
        let point = |(n, &goodput)| Point {
            value: f64::from(n),
            goodput_rps: Some(goodput),
            ..Point::default()
        };
        Curve::new(over, "", 0.99, (1..).zip(goodputs).map(point).collect()).knee
    }

    #[test]
    fn the_knee_is_where_goodput_peaks_or_levels_off() {
        assert_eq!(knee_of(Axis::Rate, &[4.0, 8.0, 11.0, 3.0]), Some(3.0));
        assert_eq!(
            knee_of(Axis::Concurrency, &[4.0, 9.8, 10.0, 10.1]),
            Some(2.0)
        );
        assert_eq!(
            knee_of(Axis::PromptTokens, &[4.0, 4.0, 3.9, 1.0]),
            Some(3.0)
        );
    }

    #[test]
    fn the_knee_of_a_rate_is_never_below_a_run_that_held_the_target() {
        let points =
            [(4.0, true), (7.0, true), (7.2, true), (7.4, false)].map(|(value, holds)| Point {
                value,
                holds,
                goodput_rps: Some(value.min(7.2)),
                ..Point::default()
            });
        assert_eq!(
            Curve::new(Axis::Rate, "", 0.99, points.into()).knee,
            Some(7.2)
        );
    }

    #[test]
    fn one_slow_ending_does_not_move_the_knee() {
        let points =
            [(1.0, 4.0), (2.0, 8.0), (3.0, 11.0), (4.0, 3.0)].map(|(value, steady)| Point {
                value,
                goodput_rps: Some(if value == 3.0 { 5.0 } else { steady }),
                steady_goodput_rps: Some(steady),
                ..Point::default()
            });
        assert_eq!(knee(Axis::Rate, &points), Some(3.0));
    }

    #[test]
    fn a_curve_that_does_not_bend_has_no_knee() {
        assert_eq!(knee_of(Axis::Rate, &[2.0, 4.0, 8.0]), None);
        assert_eq!(knee_of(Axis::Rate, &[8.0, 4.0, 2.0]), None);
        assert_eq!(knee_of(Axis::OutputTokens, &[0.0, 0.0]), None);
        assert_eq!(knee_of(Axis::Rate, &[]), None);
    }
}
