//! Rows of text under a header.

use super::format::DASH;

#[derive(Clone, Debug)]
pub struct Table {
    pub(super) header: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        let mut row: Vec<String> = cells.into_iter().map(Into::into).collect();
        row.resize(self.header.len(), String::new());
        self.rows.push(row);
    }

    /// Leaves out the columns in which no row has anything to say.
    pub fn without_empty_columns(mut self) -> Self {
        for column in (1..self.header.len()).rev() {
            if self.rows.iter().all(|row| is_empty(&row[column])) {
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
        };
        (0..self.header.len())
            .map(|column| {
                let mut cells = self.rows.iter().map(|row| &row[column]);
                column > 0 && cells.all(|cell| is_empty(cell) || is_figure(cell))
            })
            .collect()
    }
}

fn is_empty(cell: &str) -> bool {
    cell.is_empty() || cell == DASH
}
