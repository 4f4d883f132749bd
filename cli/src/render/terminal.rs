//! A document as plain text.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use super::document::Block;
use super::{Document, Table, Tile, Tone};

const PROSE_WIDTH: usize = 98;

/// Spells out the characters that would steer a terminal, break a line or reorder the text.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let steers = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::new();
    for character in text.chars() {
        if steers(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe.into()
}

pub fn render(document: &Document) -> String {
    let mut paragraphs = vec![paint(&harmless(&document.title), document.tone)];
    for section in &document.sections {
        let title = harmless(&section.title);
        paragraphs.push(format!("{title}\n{}", "═".repeat(title.width())));
        let mut heading = String::new();
        for block in &section.blocks {
            let lines = match block {
                Block::Heading(text) => {
                    heading = format!("{}\n", harmless(text));
                    continue;
                }
                Block::Text(text) => wrap(text),
                Block::Warning(text) => wrap(&format!("Warning: {text}")),
                Block::Alarm(text) => wrap(text)
                    .iter()
                    .map(|line| paint(line, Some(Tone::Bad)))
                    .collect(),
                Block::Code(text) => text.lines().map(|line| harmless(line).into()).collect(),
                Block::Tiles(tiles) => tile_lines(tiles),
                Block::Table(table) => table_lines(table),
                Block::Details(..) | Block::Charts(_) => continue,
            };
            let lines: Vec<_> = lines
                .iter()
                .map(|line| format!("  {line}").trim_end().to_owned())
                .collect();
            paragraphs.push(std::mem::take(&mut heading) + &lines.join("\n"));
        }
    }
    paragraphs.join("\n\n") + "\n"
}

fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in harmless(text).split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= PROSE_WIDTH => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// In colour only on a terminal, and not if `NO_COLOR` is set.
fn paint(text: &str, tone: Option<Tone>) -> String {
    let style = console::style(text);
    match tone {
        Some(Tone::Good) => style.green(),
        Some(Tone::Bad) => style.red(),
        Some(Tone::Doubt) => style.yellow(),
        Some(Tone::Accent | Tone::Muted) | None => style,
    }
    .to_string()
}

type Cells<'a> = Vec<(Cow<'a, str>, Option<Tone>)>;

fn tile_lines(tiles: &[Tile]) -> Vec<String> {
    let rows = tiles.iter().map(|tile| {
        vec![
            (tile.label.into(), None),
            (harmless(&tile.value), Some(tile.tone)),
            (harmless(&tile.remark), None),
        ]
    });
    align(&rows.collect::<Vec<_>>(), &[false; 3])
}

fn table_lines(table: &Table) -> Vec<String> {
    let header = table.header.iter().map(|text| (harmless(text), None));
    let mut rows: Vec<Cells<'_>> = vec![header.collect()];
    rows.extend(table.rows.iter().map(|row| {
        let cells = row.iter().map(|cell| (harmless(&cell.text), cell.tone));
        cells.collect()
    }));
    let mut lines = align(&rows, &table.figure_columns());
    lines.insert(1, "─".repeat(lines[0].width()));
    lines
}

fn align(rows: &[Cells<'_>], on_the_right: &[bool]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].0.width()).max();
    let widths: Vec<_> = (0..on_the_right.len()).filter_map(width).collect();
    let line = |row: &Cells<'_>| {
        let cells = row.iter().enumerate().map(|(column, (text, tone))| {
            let padding = " ".repeat(widths[column] - text.width());
            match on_the_right[column] {
                true => padding + &paint(text, *tone),
                false => paint(text, *tone) + &padding,
            }
        });
        cells.collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_line_up_by_their_width_on_screen_and_cannot_steer_it() {
        let mut table = Table::new(["model", "good"]);
        table.row(["模型", "7"]);
        table.row(["\u{1b}[2J\n", "1,200"]);
        assert_eq!(
            table_lines(&table),
            [
                "model         good",
                "──────────────────",
                "模型             7",
                r"\u{1b}[2J\n  1,200",
            ]
        );
    }
}
