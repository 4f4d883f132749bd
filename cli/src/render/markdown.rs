//! A document as GitHub's Markdown, for a pull request or a job summary.

use super::document::Block;
use super::{Document, Table, Tone, harmless};

/// Takes no room, but keeps `@name` from calling anyone and `#1` from becoming a link.
const WORD_JOINER: char = '\u{2060}';

pub fn render(document: &Document) -> String {
    let mut paragraphs = vec![format!("## {}", coloured(&document.title, document.tone))];
    for section in &document.sections {
        paragraphs.push(format!("### {}", escape(&section.title)));
        paragraphs.extend(section.blocks.iter().filter_map(block));
    }
    paragraphs.join("\n\n") + "\n"
}

fn block(block: &Block) -> Option<String> {
    Some(match block {
        Block::Heading(text) => format!("#### {}", escape(text)),
        Block::Text(text) => paragraph(text),
        Block::Warning(text) => format!("> **Warning:** {}", escape(text)),
        Block::Alarm(text) => coloured(text, Some(Tone::Bad)),
        Block::Code(text) => {
            let longest = text.split(|character| character != '`').map(str::len).max();
            let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
            let lines: Vec<_> = text.lines().map(harmless).collect();
            format!("{fence}\n{}\n{fence}", lines.join("\n"))
        }
        Block::Tiles(tiles) => {
            let items = tiles.iter().map(|tile| {
                let value = coloured(&tile.value, Some(tile.tone));
                format!("- **{}:** {value}, {}", tile.label, escape(&tile.remark))
            });
            items.collect::<Vec<_>>().join("\n")
        }
        Block::Table(rows) => table(rows),
        Block::Details(..) | Block::Charts(_) => return None,
    })
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let rule = |is_figure| if is_figure { "---:" } else { "---" }.to_owned();
    let mut lines = vec![
        line(table.header.iter().map(|text| escape(text)).collect()),
        line(table.figure_columns().into_iter().map(rule).collect()),
    ];
    for row in &table.rows {
        lines.push(line(
            row.iter()
                .map(|cell| coloured(&cell.text, cell.tone))
                .collect(),
        ));
    }
    lines.join("\n")
}

/// Markdown has no colour but that of its emoji.
fn coloured(text: &str, tone: Option<Tone>) -> String {
    let dot = match tone {
        Some(Tone::Good) => "🟢 ",
        Some(Tone::Bad) => "🔴 ",
        Some(Tone::Doubt) => "🟡 ",
        Some(Tone::Accent | Tone::Muted) | None => "",
    };
    format!("{dot}{}", escape(text))
}

/// At the start of a line, a dash, a plus or a number with a point would begin a list.
fn paragraph(text: &str) -> String {
    let mut text = escape(text.trim_start());
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    if text[digits..].starts_with(['-', '+', '.', ')']) {
        text.insert(digits, '\\');
    }
    text
}

/// Makes text stay text: no markup, link, image, formula, emoji or mention.
fn escape(text: &str) -> String {
    let text = harmless(text);
    let mut safe = String::new();
    for (place, character) in text.char_indices() {
        let (before, after) = (&text[..place], &text[place + character.len_utf8()..]);
        let is_in_word =
            before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        if r"\`*[]<>|~&$#".contains(character) || character == '_' && !is_in_word {
            safe.push('\\');
        }
        safe.push(character);
        let could_link = match character {
            '@' | '#' => true,
            ':' => after
                .starts_with(|next: char| next != ' ' && !(next.is_ascii_digit() && is_in_word)),
            'w' | 'W' => after.starts_with('.') && before.ends_with(['w', 'W']),
            _ => false,
        };
        safe.extend(could_link.then_some(WORD_JOINER));
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_and_plain_text_is_left_alone() {
        for plain in ["max_gap p99 at 09:30:15 (+5.0%)", "a.jsonl: 1,200 req/s"] {
            assert_eq!(escape(plain), plain);
        }
        let shown = |text| escape(text).replace(WORD_JOINER, "¦");
        assert_eq!(shown("a|b\n<img> _x_"), r"a\|b\\n\<img\> \_x\_");
        assert_eq!(shown("![x](http://a.b)"), r"!\[x\](http:¦//a.b)");
        assert_eq!(
            shown("@all #1 www.a.b :tada:"),
            r"@¦all \#¦1 www¦.a.b :¦tada:"
        );
        assert_eq!(
            ["1. a", "- b", "12 c"].map(paragraph),
            [r"1\. a", r"\- b", "12 c"]
        );
    }
}
