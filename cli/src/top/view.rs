//! The one screen.

use goodput::Objective;
use ratatui::layout::Constraint::{self, Fill, Length};
use ratatui::prelude::{Buffer, Color, Layout, Line, Rect, StatefulWidget, Style, Stylize, Widget};
use ratatui::widgets::{Block, Paragraph, Row, Table, TableState};

use super::charts::{self, time};
use super::fleet::{Class, Fleet};
use crate::render::format::{DASH, count, counted, exact_percent, number, or_dash, percent};
use crate::render::harmless;

const FIRST_TOKEN: [Objective; 2] = [Objective::Ttft, Objective::Ttfa];
// `max_gap` comes last, because nearly every class has one, if only by implication.
const PACE: [Objective; 3] = [Objective::Tpot, Objective::P99Gap, Objective::MaxGap];

pub struct View<'a> {
    fleet: &'a Fleet,
    selected: usize,
    is_live: bool,
}

impl<'a> View<'a> {
    pub fn live(fleet: &'a Fleet, selected: usize) -> Self {
        Self {
            fleet,
            selected,
            is_live: true,
        }
    }

    /// Without the charts, which would have one point.
    pub fn printed(fleet: &'a Fleet) -> Self {
        Self {
            fleet,
            selected: fleet.busiest_class(),
            is_live: false,
        }
    }

    fn heading(&self) -> Vec<Line<'static>> {
        let problems: Vec<_> = self.fleet.problems().collect();
        let sources = self.fleet.source_count();
        let answering = format!("  {} of {sources} answering", sources - problems.len());
        let mut first = Line::from(vec!["goodput top".bold(), answering.into()]);
        if self.fleet.log_dropped > 0 {
            let lost = counted(self.fleet.log_dropped, "record");
            first.push_span(format!("  {lost} lost").red());
        }
        if self.is_live {
            first.push_span("  ↑↓ class  q quit".dim());
        }
        let problems = (problems.iter()).map(|it| Line::from(harmless(it).into_owned()).red());
        [first].into_iter().chain(problems).collect()
    }

    fn classes(&self, area: Rect, buffer: &mut Buffer) {
        let header = [
            "class",
            "open",
            "good/s",
            "tokens/s",
            "attain 5m",
            "target",
            "burn 5m",
            "burn 1h",
        ];
        let rows = self.fleet.classes.iter().map(|(name, class)| {
            let goodput = class.goodput("1m");
            let [recent, hour] = ["5m", "1h"].map(|window| class.attainment_and_burn(window));
            let row = figures([
                harmless(name).into_owned(),
                class.in_flight().map_or(DASH.into(), count),
                or_dash(goodput.map(|it| it.0), number),
                or_dash(goodput.map(|it| it.1), number),
                or_dash(recent.map(|it| it.0), percent),
                or_dash(class.target(), exact_percent),
                or_dash(recent.map(|it| it.1), number),
                or_dash(hour.map(|it| it.1), number),
            ]);
            row.fg(match recent {
                Some((_, burn)) if burn > 1.0 => Color::Red,
                _ if class.has_too_many_unjudged() => Color::Yellow,
                None => Color::Reset,
                Some(_) => Color::Green,
            })
        });
        let names = self.fleet.classes.keys().map(|name| name.len());
        let widths = [
            names.max().unwrap_or(0).clamp(8, 32) as u16,
            6,
            7,
            9,
            10,
            7,
            8,
            8,
        ];
        let table = Table::new(rows, widths.map(Length))
            .header(figures(header.map(String::from)).bold())
            .block(Block::bordered())
            .highlight_symbol("> ")
            .row_highlight_style(Style::new().bold());
        let mut state = TableState::new().with_selected(self.selected);
        StatefulWidget::render(table, area, buffer, &mut state);
    }

    fn open_requests(&self) -> Table<'static> {
        let rows = self.fleet.open.iter().map(|request| {
            let failed: Vec<_> = request.failed.iter().map(|it| it.as_str()).collect();
            let row = Row::new([
                // Cut on the left, since ids often differ only at their ends.
                Line::from(harmless(request.id.as_deref().unwrap_or(DASH)).into_owned())
                    .right_aligned(),
                Line::from(harmless(&request.class).into_owned()),
                Line::from(time(request.age)).right_aligned(),
                Line::from(time(request.silence)).right_aligned(),
                Line::from(count(request.chunks)).right_aligned(),
                Line::from(failed.join(" ")),
            ]);
            if failed.is_empty() { row } else { row.red() }
        });
        let header = [
            Line::from("id").right_aligned(),
            Line::from("class"),
            Line::from("age").right_aligned(),
            Line::from("silent").right_aligned(),
            Line::from("chunks"),
            Line::from("missed"),
        ];
        let widths = [Fill(3), Fill(2), Length(8), Length(8), Length(6), Fill(3)];
        Table::new(rows, widths)
            .header(Row::new(header).bold())
            .block(Block::bordered().title(" oldest open requests ".bold()))
    }
}

/// A name, and then figures aligned on the right.
fn figures<const N: usize>(cells: [String; N]) -> Row<'static> {
    Row::new(
        cells
            .into_iter()
            .enumerate()
            .map(|(place, text)| match place {
                0 => Line::from(text),
                _ => Line::from(text).right_aligned(),
            }),
    )
}

fn failing(name: &str, class: &Class, is_live: bool) -> Table<'static> {
    let rows = class.failing().into_iter().map(|it| {
        let recently = if is_live {
            count(it.recently)
        } else {
            DASH.into()
        };
        let row = figures([it.what.to_owned(), recently, count(it.ever)]);
        if it.recently > 0 { row.red() } else { row }
    });
    let title = format!(" failing in {} ", harmless(name));
    Table::new(rows, [Fill(1), Length(7), Length(8)])
        .header(figures(["", "last 1m", "in all"].map(String::from)).bold())
        .block(Block::bordered().title(title.bold()))
}

impl Widget for View<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let heading = self.heading();
        // On a screen, a long list must leave room for the rest.
        let rows = |wanted: usize, share: u16| {
            let most = if self.is_live {
                area.height / share
            } else {
                area.height
            };
            Length(u16::try_from(wanted).unwrap_or(u16::MAX).min(most))
        };
        let heights: [Constraint; 4] = [
            rows(heading.len(), 5),
            rows(self.fleet.classes.len() + 3, 3),
            if self.is_live { Fill(4) } else { Length(0) },
            Fill(3),
        ];
        let [top, classes, middle, bottom] = Layout::vertical(heights).areas(area);
        let [first_token, gaps] = Layout::horizontal([Fill(1), Fill(1)]).areas(middle);
        let [failures, open] = Layout::horizontal([Length(30), Fill(1)]).areas(bottom);

        Paragraph::new(heading).render(top, buffer);
        self.classes(classes, buffer);
        Widget::render(self.open_requests(), open, buffer);
        if let Some((name, class)) = self.fleet.classes.iter().nth(self.selected) {
            charts::latency(class, &FIRST_TOKEN, first_token, buffer);
            charts::latency(class, &PACE, gaps, buffer);
            Widget::render(failing(name, class, self.is_live), failures, buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::fleet::tests::{Service, fleet_of};
    use super::*;

    fn screen(fleet: &Fleet, width: u16, height: u16) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        View::live(fleet, 0).render(buffer.area, &mut buffer);
        buffer.content().iter().map(|cell| cell.symbol()).collect()
    }

    #[test]
    fn a_class_is_not_green_if_too_much_of_it_could_not_be_judged() {
        for (invalid, colour) in [(10, Color::Green), (11, Color::Yellow)] {
            let service = Service::new();
            service.serve(40, 10).refuse(invalid);
            let mut buffer = Buffer::empty(Rect::new(0, 0, 80, 5));
            View::printed(&fleet_of(vec![service.read()])).classes(buffer.area, &mut buffer);
            assert_eq!(buffer[(3, 2)].fg, colour);
        }
    }

    #[test]
    fn a_small_terminal_shows_everything_and_a_tiny_one_breaks_nothing() {
        let service = Service::new();
        let open = service.0.start();
        open.handle().set_id("\x1bc");
        service.serve(38, 100).serve(2, 2000);
        let fleet = fleet_of(vec![service.read(), Err(anyhow::anyhow!("refused"))]);

        let text = screen(&fleet, 80, 24);
        for wanted in [
            "1 of 2 answering",
            "p1: refused",
            "burn 1h",
            "limit 1.00 s",
            "limit 40.0 ms",
            "failing in default",
            "\\u{1b}",
        ] {
            assert!(text.contains(wanted), "no {wanted:?} in {text}");
        }
        for (width, height) in [(0, 0), (1, 1), (10, 40), (200, 3), (31, 9)] {
            let cells = screen(&fleet, width, height).chars().count();
            assert_eq!(cells, usize::from(width * height));
        }
    }
}
