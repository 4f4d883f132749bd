//! Line and scatter charts, as SVG inside the page.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::scale::Scale;
use super::{Tone, harmless};

const WIDTH: f64 = 530.0;
const HEIGHT: f64 = 320.0;
const LEFT: f64 = 66.0;
const RIGHT: f64 = WIDTH - 32.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = HEIGHT - 44.0;

type Point = (f64, f64);

#[derive(Clone, Debug, Default)]
pub struct Chart {
    title: String,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
    shades_within_marks: bool,
    /// Labelled ranges of x.
    bands: Vec<(String, [f64; 2])>,
}

#[derive(Clone, Debug, Default)]
struct Axis {
    label: String,
    logarithmic: bool,
    /// If the values are seconds after a moment, that moment as a Unix time.
    clock_origin: Option<f64>,
    /// Labelled lines across the chart, such as a limit.
    marks: Vec<(String, f64)>,
}

#[derive(Clone, Debug)]
struct Series {
    name: String,
    points: Vec<Point>,
    tone: Tone,
    joined: bool,
}

impl Chart {
    pub fn new(
        title: impl Into<String>,
        x_label: impl Into<String>,
        y_label: impl Into<String>,
    ) -> Self {
        let mut chart = Self::default();
        (chart.title, chart.x.label, chart.y.label) =
            (title.into(), x_label.into(), y_label.into());
        chart
    }

    pub fn line(self, name: impl Into<String>, points: Vec<Point>, tone: Tone) -> Self {
        self.with_series(name.into(), points, tone, true)
    }

    pub fn dots(self, name: impl Into<String>, points: Vec<Point>, tone: Tone) -> Self {
        self.with_series(name.into(), points, tone, false)
    }

    pub fn vertical(mut self, label: impl Into<String>, x: f64) -> Self {
        self.x
            .marks
            .extend(x.is_finite().then(|| (label.into(), x)));
        self
    }

    pub fn horizontal(mut self, label: impl Into<String>, y: f64) -> Self {
        self.y
            .marks
            .extend(y.is_finite().then(|| (label.into(), y)));
        self
    }

    /// Shades what lies left of the first vertical line and below the first horizontal one.
    pub fn shade_within_marks(mut self) -> Self {
        self.shades_within_marks = !(self.x.marks.is_empty() && self.y.marks.is_empty());
        self
    }

    pub fn band(mut self, label: impl Into<String>, range: [f64; 2]) -> Self {
        self.bands.push((label.into(), range));
        self
    }

    /// Takes x as seconds after this Unix time, and labels it as a clock would.
    pub fn clock_x(mut self, origin: f64) -> Self {
        self.x.clock_origin = Some(origin);
        self
    }

    pub fn log_x(mut self) -> Self {
        self.x.logarithmic = true;
        self
    }

    pub fn log_y(mut self) -> Self {
        self.y.logarithmic = true;
        self
    }

    fn with_series(
        mut self,
        name: String,
        mut points: Vec<Point>,
        tone: Tone,
        joined: bool,
    ) -> Self {
        points.retain(|(x, y)| x.is_finite() && y.is_finite());
        if !points.is_empty() {
            self.series.push(Series {
                name,
                points,
                tone,
                joined,
            });
        }
        self
    }

    pub(super) fn render(&self) -> Markup {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let plot = Plot {
            x: self.x.scale(
                points()
                    .map(|point| point.0)
                    .chain(self.bands.iter().flat_map(|band| band.1)),
            ),
            y: self.y.scale(points().map(|point| point.1)),
        };
        html! {
            figure {
                figcaption { (harmless(&self.title)) }
                .legend {
                    @for series in &self.series {
                        span { span class=(series.tone.css_class()) { "● " } (harmless(&series.name)) }
                    }
                }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(harmless(&self.title)) {
                    (self.axes(&plot))
                    @if self.shades_within_marks { (self.shade(&plot)) }
                    (self.bands(&plot))
                    @for series in &self.series { (series.render(&plot)) }
                    (self.marks(&plot))
                }
            }
        }
    }

    fn axes(&self, plot: &Plot) -> Markup {
        html! {
            @for &tick in &plot.x.ticks {
                @let x = plot.x(tick);
                line.grid x1=(x) x2=(x) y1=(TOP) y2=(BOTTOM) {}
                text x=(x) y=(BOTTOM + 17.0) text-anchor="middle" { (plot.x.label(tick)) }
            }
            @for &tick in &plot.y.ticks {
                @let y = plot.y(tick);
                line.grid x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                text x=(LEFT - 7.0) y=(y + 4.0) text-anchor="end" { (plot.y.label(tick)) }
            }
            text x=((LEFT + RIGHT) / 2.0) y=(HEIGHT - 6.0) text-anchor="middle" { (harmless(&self.x.label)) }
            text transform="rotate(-90)" x=(-(TOP + BOTTOM) / 2.0) y="12" text-anchor="middle" {
                (harmless(&self.y.label))
            }
        }
    }

    fn shade(&self, plot: &Plot) -> Markup {
        let right = self.x.marks.first().map_or(RIGHT, |mark| plot.x(mark.1));
        let top = self.y.marks.first().map_or(TOP, |mark| plot.y(mark.1));
        html! { rect.box x=(LEFT) y=(top) width=(right - LEFT) height=(BOTTOM - top) {} }
    }

    fn bands(&self, plot: &Plot) -> Markup {
        html! {
            @for (label, range) in &self.bands {
                @let [left, right] = range.map(|x| plot.x(x));
                rect.band x=(left) y=(TOP) width=((right - left).max(2.0)) height=(BOTTOM - TOP) {}
                text.mark-label x=(left.midpoint(right)) y=(TOP + 14.0) text-anchor="middle" { (harmless(label)) }
            }
        }
    }

    fn marks(&self, plot: &Plot) -> Markup {
        html! {
            @for (index, (label, value)) in self.x.marks.iter().enumerate() {
                @let x = plot.x(*value);
                @let (offset, anchor) = if x > RIGHT - 110.0 { (-5.0, "end") } else { (5.0, "start") };
                line.mark x1=(x) x2=(x) y1=(TOP) y2=(BOTTOM) {}
                text.mark-label x=(x + offset) y=(BOTTOM - 7.0 - 15.0 * index as f64) text-anchor=(anchor) {
                    (harmless(label))
                }
            }
            @for (label, value) in &self.y.marks {
                @let y = plot.y(*value);
                line.mark x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                text.mark-label x=(LEFT + 6.0) y=(y - 5.0) { (harmless(label)) }
            }
        }
    }
}

impl Axis {
    fn scale(&self, values: impl Iterator<Item = f64>) -> Scale {
        if let Some(origin) = self.clock_origin {
            return Scale::of_clock(origin, values.fold(0.0, f64::max));
        }
        Scale::new(
            values.chain(self.marks.iter().map(|mark| mark.1)),
            self.logarithmic,
        )
    }
}

impl Series {
    fn render(&self, plot: &Plot) -> Markup {
        let pixels = || self.points.iter().map(|&(x, y)| (plot.x(x), plot.y(y)));
        // Dots that would cover each other are drawn once, which bounds the size of the page.
        let distinct: BTreeSet<_> = pixels().map(|(x, y)| (x as u32, y as u32)).collect();
        let dots: String = distinct
            .iter()
            .map(|(x, y)| format!("M{x} {y}h0"))
            .collect();
        html! {
            g class=(self.tone.css_class()) {
                @if self.joined {
                    polyline.line points=(pixels().map(|(x, y)| format!("{x},{y} ")).collect::<String>()) {}
                }
                path.dots.cloud[distinct.len() > 200] d=(dots) {}
            }
        }
    }
}

/// From values to whole pixels.
struct Plot {
    x: Scale,
    y: Scale,
}

impl Plot {
    fn x(&self, value: f64) -> f64 {
        (LEFT + self.x.position(value) * (RIGHT - LEFT)).round()
    }

    fn y(&self, value: f64) -> f64 {
        (BOTTOM - self.y.position(value) * (BOTTOM - TOP)).round()
    }
}
