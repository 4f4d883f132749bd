//! The one screen.

use std::cmp::Reverse;

use goodput::Objective;
use ratatui::layout::Constraint::{self, Fill, Length, Min};
use ratatui::prelude::{Buffer, Color, Layout, Line, Rect, StatefulWidget, Style, Stylize, Widget};
use ratatui::widgets::{Block, Row, Table, TableState};

use super::charts::{self, time};
use super::fleet::{Class, Fleet};
use super::replicas;
use crate::render::format::{DASH, count, counted, exact_percent, number, or_dash, percent};
use crate::render::harmless;

const FIRST_TOKEN: [Objective; 2] = [Objective::Ttft, Objective::Ttfa];
// `max_gap` comes last, because nearly every class has one, if only by implication.
const AFTERWARDS: [Objective; 6] = [
    Objective::Tpot,
    Objective::P99Gap,
    Objective::ReaderWait,
    Objective::Ttlt,
    Objective::E2e,
    Objective::MaxGap,
];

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

    fn heading(&self) -> Line<'static> {
        let mut line = Line::from("goodput top".bold());
        line.extend(replicas::census(self.fleet));
        if self.fleet.log_dropped > 0 {
            let lost = counted(self.fleet.log_dropped, "record");
            line.push_span(format!("  {lost} lost").red());
        }
        if self.is_live {
            line.push_span("  ↑↓ class  q quit".dim());
        }
        line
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
        let is_whole = self.fleet.is_whole();
        let rows = self.fleet.classes.iter().map(|(name, class)| {
            let (present, minute) = (class.present.as_ref(), class.window("1m"));
            let [recent, hour] = ["5m", "1h"].map(|it| class.window(it).filter(|_| is_whole));
            let row = figures([
                harmless(name).into_owned(),
                present.map_or(DASH.into(), |it| count(it.in_flight)),
                or_dash(minute.map(|it| it.goodput_rps), number),
                or_dash(minute.map(|it| it.goodput_tps), number),
                or_dash(recent.and_then(|it| it.attainment), percent),
                exact_percent(class.known.main.target),
                or_dash(recent.and_then(|it| it.burn_rate), number),
                or_dash(hour.and_then(|it| it.burn_rate), number),
            ]);
            let known = class.known.main.window("5m");
            row.fg(match known.and_then(|it| it.burn_rate) {
                Some(burn) if burn > 1.0 => Color::Red,
                _ if !is_whole || class.has_too_many_unjudged() => Color::Yellow,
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

    fn open_requests(&self, most: u16) -> Table<'static> {
        let mut open = Vec::new();
        for replica in self.fleet.present() {
            let name = self.fleet.name_of(replica);
            open.extend(replica.open.iter().map(|request| (name, request)));
        }
        open.sort_by_key(|(_, request)| Reverse(request.age));
        let rows = open
            .into_iter()
            .take(most.into())
            .map(|(replica, request)| {
                let failed: Vec<_> = request.failed.iter().map(|it| it.as_str()).collect();
                let row = Row::new([
                    // Cut on the left, since ids often differ only at their ends.
                    Line::from(harmless(request.id.as_deref().unwrap_or(DASH)).into_owned())
                        .right_aligned(),
                    Line::from(harmless(replica).into_owned()).right_aligned(),
                    Line::from(harmless(&request.class).into_owned()),
                    Line::from(time(request.age)).right_aligned(),
                    Line::from(time(request.silence)).right_aligned(),
                    Line::from(failed.join(" ")),
                ]);
                if failed.is_empty() { row } else { row.red() }
            });
        let header = [
            Line::from("id").right_aligned(),
            Line::from("replica").right_aligned(),
            Line::from("class"),
            Line::from("age").right_aligned(),
            Line::from("silent").right_aligned(),
            Line::from("missed"),
        ];
        let widths = [Fill(1), Fill(1), Fill(1), Length(7), Length(7), Min(7)];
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
    let rows = class.failing.iter().map(|it| {
        let recently = if is_live {
            count(it.recently)
        } else {
            DASH.into()
        };
        let row = figures([it.what.to_owned(), recently, count(it.ever)]);
        if it.recently > 0 { row.red() } else { row }
    });
    let title = format!(" failing in {} ", harmless(name));
    let lately = match class.watched().as_secs() {
        seconds @ ..60 if is_live => format!("last {seconds}s"),
        _ => "last 1m".to_owned(),
    };
    Table::new(rows, [Fill(1), Length(8), Length(8)])
        .header(figures(["", &lately, "in all"].map(String::from)).bold())
        .block(Block::bordered().title(title.bold()))
}

impl Widget for View<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        // On a screen, a long list must leave room for the rest.
        let rows = |wanted: usize, share: u16| {
            let most = if self.is_live {
                area.height / share
            } else {
                area.height
            };
            Length(u16::try_from(wanted).unwrap_or(u16::MAX).min(most))
        };
        let heights: [Constraint; 5] = [
            Length(1),
            rows(self.fleet.replicas.len() + 3, 3),
            rows(self.fleet.classes.len() + 3, 3),
            if self.is_live { Fill(4) } else { Length(0) },
            Fill(3),
        ];
        let [top, replicas, classes, middle, bottom] = Layout::vertical(heights).areas(area);
        let [first_token, later] = Layout::horizontal([Fill(1), Fill(1)]).areas(middle);
        let [failures, open] = Layout::horizontal([Length(31), Fill(1)]).areas(bottom);

        self.heading().render(top, buffer);
        Widget::render(replicas::table(self.fleet), replicas, buffer);
        self.classes(classes, buffer);
        Widget::render(self.open_requests(open.height), open, buffer);
        if let Some((name, class)) = self.fleet.classes.iter().nth(self.selected) {
            charts::latency(class, class.most_telling(&FIRST_TOKEN), first_token, buffer);
            charts::latency(class, class.most_telling(&AFTERWARDS), later, buffer);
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

    fn words(fleet: &Fleet) -> String {
        let text = screen(fleet, 120, 40);
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn replicas_are_listed_worst_first_with_their_trouble() {
        let [well, slow, frozen] = [(); 3].map(|()| Service::new());
        let _waiting = frozen.hang(2, 40);
        let fleet = fleet_of(vec![
            well.serve(40, 10).read(),
            slow.serve(40, 2000).read(),
            frozen.read(),
        ]);
        let text = words(&fleet);
        let places = [
            "goodput top 1 stalled 2 idle",
            "p2 stalled 2 0 – no output; silent for 40.0 s",
            "p1 idle 0 0 0% below its target, mostly: ttft",
            "p0 idle",
            "hanging 40.0 s",
        ]
        .map(|wanted| {
            text.find(wanted)
                .unwrap_or_else(|| panic!("no {wanted:?} in {text}"))
        });
        assert!(places.is_sorted(), "{text}");
    }

    #[test]
    fn the_attainment_of_a_fleet_with_a_missing_replica_is_unknown() {
        let service = Service::new();
        service.serve(40, 10);
        assert!(words(&fleet_of(vec![service.read()])).contains("100% 99% 0 0"));
        let text = words(&fleet_of(vec![
            service.read(),
            Err(anyhow::anyhow!("refused")),
        ]));
        assert!(
            text.contains("p1 missing – – – cannot be read: refused"),
            "{text}"
        );
        assert!(text.contains("– 99% – –"), "{text}");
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
            "1 missing",
            "refused",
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
