//! One latency over time, against its limit.

use std::time::Duration;

use goodput::Objective;
use ratatui::prelude::{Buffer, Color, Line, Rect, Span, Stylize, Widget};
use ratatui::symbols::Marker;
use ratatui::widgets::{Axis, Block, Chart, Dataset, GraphType};

use super::fleet::{Class, HISTORY, Latency};
use crate::render::format::{DASH, millis};

const P50: Color = Color::Cyan;
const P99: Color = Color::Yellow;
const HANGING: Color = Color::Magenta;
const LIMIT: Color = Color::Red;

pub fn time(time: Duration) -> String {
    match as_millis(time) {
        ..1.0 => "<1 ms".into(),
        time => millis(time),
    }
}

fn as_millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn latency(class: &Class, objective: Objective, area: Rect, buffer: &mut Buffer) {
    let history = class.latency_history(objective);
    let limit = class.known.main.limits.get(&objective).copied();
    let points = |pick: fn(&Latency) -> Option<Duration>| -> Vec<_> {
        let point =
            |(age, it): &(Duration, Latency)| Some((-age.as_secs_f64(), as_millis(pick(it)?)));
        history.iter().filter_map(point).collect()
    };
    let (p50, p99) = (points(|it| it.p50), points(|it| it.p99));
    let hanging = points(|it| it.hanging);
    // A minute at first, so that the first points do not crowd into a corner.
    let watched = history.last().map_or(0.0, |(age, _)| age.as_secs_f64());
    let minutes = (watched / 60.0)
        .ceil()
        .clamp(1.0, HISTORY.as_secs_f64() / 60.0);
    let span = minutes * 60.0;
    let limit_line: Vec<_> = (limit.iter())
        .flat_map(|&limit| [(-span, as_millis(limit)), (0.0, as_millis(limit))])
        .collect();
    let highest = p99.iter().chain(&hanging).chain(&limit_line).map(|it| it.1);
    let top = highest.reduce(f64::max).unwrap_or(1e3).max(1.0) * 1.2;

    let now = history.first().map(|(_, it)| *it).unwrap_or_default();
    let key = |name, value: Option<Duration>, color| {
        Span::from(format!("{name} {} ", value.map_or(DASH.into(), time))).fg(color)
    };
    let title = Line::from(vec![
        format!(" {objective} ").bold(),
        key("p50", now.p50, P50),
        key("p99", now.p99, P99),
    ]);
    let lines = [(&limit_line, LIMIT), (&p50, P50), (&p99, P99)].map(|(points, color)| {
        let line = Dataset::default().data(points).graph_type(GraphType::Line);
        line.marker(Marker::Braille).fg(color)
    });
    // Dots, since a line would join two hangs across the good time between them.
    let dots = Dataset::default().data(&hanging).marker(Marker::Dot);
    let mut foot = Line::from(key(" limit", limit, LIMIT));
    if now.hanging.is_some() {
        foot.push_span(key("hanging", now.hanging, HANGING).bold());
    }
    let block = Block::bordered().title(title).title_bottom(foot);
    let ages = [format!("-{minutes} min"), "now".into()];
    let times = ["0".into(), millis(top / 2.0), millis(top)];
    Chart::new(lines.into_iter().chain([dots.fg(HANGING)]).collect())
        .block(block)
        .x_axis(Axis::default().bounds([-span, 0.0]).labels(ages))
        .y_axis(Axis::default().bounds([0.0, top]).labels(times))
        .render(area, buffer);
}
