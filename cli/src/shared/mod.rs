//! What several subcommands share: options, and the way from figures to a terminal or a page.

mod chart;
mod config;
mod document;
mod facts;
pub mod format;
mod output;
mod page;
mod prices;
pub mod progress;
mod scale;
mod table;
mod terminal;

pub use chart::Chart;
pub use config::{SloArgs, load_config, parse_duration, parse_ratio};
pub use document::{Document, Section, Tile, Tone};
pub use facts::Facts;
pub use output::OutputArgs;
pub use prices::{PriceArgs, Prices};
pub use table::Table;
pub use terminal::harmless;
