//! From figures to a terminal or a page.

mod chart;
mod document;
pub mod format;
pub mod markdown;
pub mod page;
pub mod progress;
mod scale;
mod table;
pub mod terminal;

pub use chart::Chart;
pub use document::{Document, Section, Tile, Tone};
pub use table::Table;
pub use terminal::harmless;
