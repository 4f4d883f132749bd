//! A result for people to read, in a form that suits a terminal, a page and Markdown.
//!
//! Everything here is plain text. The renderers make it harmless, so no caller has to.

use super::{Chart, Table};

#[derive(Clone, Debug)]
pub struct Document {
    pub title: String,
    /// The colour of a title that is a verdict.
    pub tone: Option<Tone>,
    pub sections: Vec<Section>,
}

impl Document {
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            tone: None,
            sections: Vec::new(),
        }
    }

    /// A document whose title is its answer.
    pub fn answering(verdict: impl Into<String>, tone: Tone) -> Self {
        Self {
            tone: Some(tone),
            ..Self::new(verdict)
        }
    }

    /// Without the sections that are shown on request. `hint` says how to see those.
    pub fn first_screen(&self, hint: &str) -> Self {
        let mut short = self.clone();
        short.sections.retain(|section| !section.is_on_request);
        if short.sections.len() < self.sections.len()
            && let Some(last) = short.sections.last_mut()
        {
            last.blocks.push(Block::Text(hint.to_owned()));
        }
        short
    }
}

#[derive(Clone, Debug)]
pub struct Section {
    pub(super) title: String,
    pub(super) blocks: Vec<Block>,
    is_on_request: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Block {
    Heading(String),
    Text(String),
    Warning(String),
    /// Something grave that happened.
    Alarm(String),
    Code(String),
    Tiles(Vec<Tile>),
    Table(Table),
    /// A table that only the page shows, folded away under a label.
    Details(String, Table),
    /// Charts that only the page shows, side by side.
    Charts(Vec<Chart>),
}

/// A headline figure.
#[derive(Clone, Debug)]
pub struct Tile {
    pub label: &'static str,
    pub value: String,
    pub remark: String,
    pub tone: Tone,
}

/// What a colour means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Good,
    Bad,
    Doubt,
    Accent,
    Muted,
}

impl Tone {
    pub(super) fn css_class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Doubt => "doubt",
            Self::Accent => "accent",
            Self::Muted => "muted",
        }
    }
}

impl Section {
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            blocks: Vec::new(),
            is_on_request: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Leaves it out of the document's [first screen](Document::first_screen).
    pub fn on_request(self) -> Self {
        Self {
            is_on_request: true,
            ..self
        }
    }

    /// The section that goes beside the verdict if there is anything to warn of.
    pub fn of_warnings(warnings: &[String]) -> Option<Self> {
        (!warnings.is_empty()).then(|| warnings.iter().fold(Self::new("Warnings"), Self::warning))
    }

    pub fn heading(self, text: impl Into<String>) -> Self {
        self.with(Block::Heading(text.into()))
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.with(Block::Text(text.into()))
    }

    pub fn warning(self, text: impl Into<String>) -> Self {
        self.with(Block::Warning(text.into()))
    }

    pub fn alarm(self, text: impl Into<String>) -> Self {
        self.with(Block::Alarm(text.into()))
    }

    /// Lines to be copied as they stand.
    pub fn code(self, text: impl Into<String>) -> Self {
        self.with(Block::Code(text.into()))
    }

    pub fn tiles(self, tiles: Vec<Tile>) -> Self {
        self.with(Block::Tiles(tiles))
    }

    pub fn table(self, table: Table) -> Self {
        self.with(Block::Table(table))
    }

    /// A table for the page only, folded away under `label`.
    pub fn details(self, label: impl Into<String>, table: Table) -> Self {
        self.with(Block::Details(label.into(), table))
    }

    /// A chart for the page only. Charts in a row stand side by side.
    pub fn chart(mut self, chart: Chart) -> Self {
        if let Some(Block::Charts(charts)) = self.blocks.last_mut() {
            charts.push(chart);
            return self;
        }
        self.with(Block::Charts(vec![chart]))
    }

    fn with(mut self, block: Block) -> Self {
        self.blocks.push(block);
        self
    }
}
