//! A document as one HTML page that needs nothing else: no script, no font, no request.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::document::Block;
use super::{Document, Table, Tone, harmless};

const SIGNATURE: &str = "Written by goodput ";

/// Whether a file that ends in these bytes is a page that [`render`] made.
pub fn is_end_of_one(ending: &[u8]) -> bool {
    let ending = String::from_utf8_lossy(ending);
    ending.contains(&format!("<footer>{SIGNATURE}")) && ending.trim_end().ends_with("</html>")
}

pub fn render(document: &Document) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (harmless(&document.title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { (coloured(&document.title, document.tone)) }
                    nav {
                        @for (index, section) in document.sections.iter().enumerate() {
                            a href={ "#section-" (index) } { (harmless(&section.title)) }
                        }
                    }
                }
                main {
                    @for (index, section) in document.sections.iter().enumerate() {
                        section id={ "section-" (index) } {
                            h2 { (harmless(&section.title)) }
                            @for part in &section.blocks { (block(part)) }
                        }
                    }
                }
                footer { (SIGNATURE) (env!("CARGO_PKG_VERSION")) }
            }
        }
    };
    page.into_string()
}

fn block(block: &Block) -> Markup {
    html! {
        @match block {
            Block::Heading(text) => h3 { (harmless(text)) },
            Block::Text(text) => p { (harmless(text)) },
            Block::Warning(text) => p.warning { (harmless(text)) },
            Block::Alarm(text) => p.alarm { (harmless(text)) },
            Block::Code(text) => pre { @for line in text.lines() { (harmless(line)) "\n" } },
            Block::Table(rows) => (table(rows)),
            Block::Details(label, rows) => details { summary { (harmless(label)) } (table(rows)) },
            Block::Charts(charts) => .charts { @for chart in charts { (chart.render()) } },
            Block::Tiles(tiles) => dl.tiles {
                @for tile in tiles {
                    div {
                        dt { (tile.label) }
                        dd class={ "value " (tile.tone.css_class()) } { (harmless(&tile.value)) }
                        dd { (harmless(&tile.remark)) }
                    }
                }
            },
        }
    }
}

fn coloured(text: &str, tone: Option<Tone>) -> Markup {
    html! {
        @match tone {
            Some(tone) => span class=(tone.css_class()) { (harmless(text)) },
            None => (harmless(text)),
        }
    }
}

fn table(table: &Table) -> Markup {
    let figures = table.figure_columns();
    html! {
        .scroll {
            table {
                thead {
                    tr { @for (cell, &figure) in table.header.iter().zip(&figures) { th.figure[figure] { (harmless(cell)) } } }
                }
                tbody {
                    @for row in &table.rows {
                        tr { @for (cell, &figure) in row.iter().zip(&figures) {
                            td.figure[figure] { (coloured(&cell.text, cell.tone)) }
                        } }
                    }
                }
            }
        }
    }
}
