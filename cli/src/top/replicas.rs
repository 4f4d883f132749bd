//! The table of replicas, which says which one is in trouble and why.

use goodput::Progress;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::prelude::{Line, Span, Stylize};
use ratatui::widgets::{Block, Row, Table};
use unicode_width::UnicodeWidthStr;

use super::charts::time;
use super::fleet::{Fleet, Replica, State};
use crate::render::format::{DASH, count, number, or_dash, percent};
use crate::render::harmless;

/// How many replicas are in each state, the worst first.
pub fn census(fleet: &Fleet) -> Vec<Span<'static>> {
    let mut states: Vec<_> = fleet.replicas.iter().map(Replica::state).collect();
    states.sort();
    let counts = states.chunk_by(State::eq).rev().map(|alike| {
        let text = Span::from(format!("  {} {}", alike.len(), alike[0]));
        if alike[0].is_out() { text.red() } else { text }
    });
    counts.collect()
}

/// Enough for the longest name, within reason.
fn name_width(fleet: &Fleet) -> u16 {
    let widths = fleet.replicas.iter().map(|it| fleet.name_of(it).width());
    widths.max().unwrap_or(0).clamp(8, 32) as u16
}

pub fn table(fleet: &Fleet) -> Table<'static> {
    let rows = fleet.worst_first().into_iter().map(|replica| {
        let state = replica.state();
        let present = (state != State::Missing).then_some(replica);
        let attainment = present.and_then(Replica::attainment);
        let row = row([
            fleet.name_of(replica).to_owned(),
            state.to_string(),
            present.map_or(DASH.into(), |it| count(it.in_flight())),
            or_dash(present.map(Replica::goodput), number),
            or_dash(attainment, percent),
            remarks(replica),
        ]);
        match (state.is_out(), replica.is_burning()) {
            (true, _) => row.red().bold(),
            (false, true) => row.red(),
            (false, false) => row,
        }
    });
    let header = ["replica", "state", "open", "good/s", "attain 5m", "remarks"];
    let widths = [name_width(fleet), 7, 5, 6, 9].map(Length);
    Table::new(rows, widths.into_iter().chain([Fill(1)]))
        .header(row(header.map(String::from)).bold())
        .block(Block::bordered())
}

fn row([name, state, open, goodput, attainment, trouble]: [String; 6]) -> Row<'static> {
    let text = |text: String| Line::from(harmless(&text).into_owned());
    Row::new([
        text(name),
        text(state),
        text(open).right_aligned(),
        text(goodput).right_aligned(),
        text(attainment).right_aligned(),
        text(format!(" {trouble}")),
    ])
}

/// What is wrong, and then the state of admission control.
fn remarks(replica: &Replica) -> String {
    let admission = replica.admission.filter(|_| replica.problem.is_none());
    let admission = admission.map(|it| {
        let state = if it.is_refusing {
            "refusing"
        } else {
            "admitting"
        };
        match it.limit {
            Some(limit) => format!(
                "{state}: limit {}, {} queued",
                count(limit),
                count(it.queued)
            ),
            None => format!("{state}: no limit"),
        }
    });
    let trouble = Some(trouble(replica)).filter(|trouble| !trouble.is_empty());
    let remarks: Vec<_> = trouble.into_iter().chain(admission).collect();
    remarks.join("; ")
}

fn trouble(replica: &Replica) -> String {
    match replica.state() {
        State::Missing => {
            let problem = replica.problem.as_deref().unwrap_or_default();
            format!("cannot be read: {problem}")
        }
        State::Told(Progress::Failing) => "requests fail before any output".into(),
        State::Told(Progress::Stalled) => match replica.longest_silence() {
            Some(silence) => format!("no output; silent for {}", time(silence)),
            None => "no output".into(),
        },
        _ if replica.is_burning() => {
            let worst = replica.failing().first().map_or(DASH, |it| it.what);
            format!("below its target, mostly: {worst}")
        }
        _ => String::new(),
    }
}
