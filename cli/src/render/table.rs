//! Rows of text under a header.

use super::Tone;
use super::format::DASH;

#[derive(Clone, Debug)]
pub struct Table {
    pub(super) header: Vec<String>,
    pub(super) rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Cell {
    pub text: String,
    pub tone: Option<Tone>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        let cell = |text: String| Cell { text, tone: None };
        let mut row: Vec<_> = cells.into_iter().map(|text| cell(text.into())).collect();
        row.resize(self.header.len(), Cell::default());
        self.rows.push(row);
    }

    /// Colours a cell of the latest row. Its text must say the same to whoever sees no colour.
    pub fn colour(&mut self, column: usize, tone: Tone) {
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.get_mut(column)) {
            cell.tone = Some(tone);
        }
    }

    /// Leaves out the columns in which no row has anything to say.
    pub fn without_empty_columns(mut self) -> Self {
        for column in (1..self.header.len()).rev() {
            if self.rows.iter().all(|row| is_empty(&row[column].text)) {
                self.header.remove(column);
                for row in &mut self.rows {
                    row.remove(column);
                }
            }
        }
        self
    }

    /// For each column, whether it holds figures, which line up on the right.
    pub(super) fn figure_columns(&self) -> Vec<bool> {
        let is_figure = |cell: &str| {
            cell.trim_start_matches(['+', '-', '$', '×'])
                .starts_with(|first: char| first.is_ascii_digit())
                && !cell.contains(" × ")
        };
        (0..self.header.len())
            .map(|column| {
                let mut cells = self.rows.iter().map(|row| &row[column].text);
                column > 0 && cells.all(|cell| is_empty(cell) || is_figure(cell))
            })
            .collect()
    }
}

fn is_empty(cell: &str) -> bool {
    cell.is_empty() || cell == DASH
}
