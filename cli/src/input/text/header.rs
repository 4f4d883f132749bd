//! The header of a table, and what the table's beginning shows about how it is written.

use std::collections::HashSet;
use std::io::Read;

use anyhow::ensure;
use csv::{Reader, ReaderBuilder, StringRecord};

use super::date_time;
use super::values::{self, Decimal, snake_case};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header may stand, below titles and empty rows.
const MAX_LINES_ABOVE_HEADER: usize = 50;
/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

/// What a column means to the reader of one kind of table.
pub trait Meaning: Sized {
    fn named(name: &str) -> Option<Self>;

    fn content(&self) -> Content;

    /// Whether these columns are enough to read a row by.
    fn are_enough(meanings: &[&Self]) -> bool;
}

/// What the cells of a column hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// A number that may have decimals.
    Measure,
    Count,
    /// A date and time, or a number that stands for one.
    DateTime,
    /// A name that the user chose, which may be any word.
    Name,
    Other,
}

#[derive(Debug)]
pub struct Column<M> {
    pub name: String,
    pub meaning: Option<M>,
}

impl<M: Meaning> Column<M> {
    /// `None` for a column that is not read.
    pub fn content(&self) -> Option<Content> {
        self.meaning.as_ref().map(M::content)
    }

    pub fn holds_numbers(&self) -> bool {
        matches!(self.content(), Some(Content::Measure | Content::Count))
    }
}

#[derive(Debug)]
pub struct Header<M>(pub Vec<Column<M>>);

impl<M: Meaning> Header<M> {
    pub fn of(row: &StringRecord) -> Self {
        let columns = row.iter().map(|cell| {
            let name = cell.trim().trim_matches('"');
            Column {
                name: name.to_owned(),
                meaning: M::named(name),
            }
        });
        Self(columns.collect())
    }

    pub fn meanings(&self) -> Vec<&M> {
        self.0
            .iter()
            .filter_map(|column| column.meaning.as_ref())
            .collect()
    }

    pub fn is_enough(&self) -> bool {
        M::are_enough(&self.meanings())
    }

    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.0.len() <= MAX_COLUMNS,
            "the header has more than the limit of 16,384 columns"
        );
        let mut names = HashSet::new();
        for Column { name, .. } in self.0.iter().filter(|column| column.meaning.is_some()) {
            ensure!(
                names.insert(snake_case(name)),
                "the header has {name:?} twice"
            );
        }
        Ok(())
    }

    /// How many cells a row must have. Spreadsheets add empty columns at the end.
    pub fn width(&self) -> usize {
        let last = self.0.iter().rposition(|column| !column.name.is_empty());
        last.map_or(0, |last| last + 1)
    }

    /// Whether this row of words is a header of the same kind as `other`.
    pub fn resembles(&self, other: &Self) -> bool {
        if self.0.len() < other.width() {
            return false;
        }
        let stem = |column: &Column<M>| {
            snake_case(&column.name)
                .split('_')
                .next()
                .map(str::to_owned)
        };
        let stems: HashSet<_> = other
            .0
            .iter()
            .filter(|column| column.holds_numbers())
            .map(stem)
            .collect();
        let mut pairs = self.0.iter().zip(&other.0);
        pairs.any(|(own, other)| {
            stems.contains(&stem(own)) || (other.meaning.is_some() && own.name == other.name)
        })
    }

    /// Whether `line`, taken by itself, would be a row with a number in it.
    pub fn fits(&self, line: &str, delimiter: u8) -> bool {
        self.numbers_in(line, delimiter) > Some(0)
    }

    /// How many numbers `line` has, if it would be a row with no regard to quotation marks.
    pub fn numbers_in(&self, line: &str, delimiter: u8) -> Option<usize> {
        let cells: Vec<_> = line.split(char::from(delimiter)).collect();
        if !(self.width()..=self.0.len()).contains(&cells.len()) {
            return None;
        }
        let mut numbers = 0;
        for (_, cell) in self
            .0
            .iter()
            .zip(cells)
            .filter(|(column, _)| column.holds_numbers())
        {
            let cell = cell.trim().trim_matches('"');
            if values::is_number(cell) {
                numbers += 1;
            } else if !values::is_missing(cell) {
                return None;
            }
        }
        Some(numbers)
    }
}

/// How a table is written.
#[derive(Debug)]
pub struct Layout<M> {
    pub delimiter: u8,
    /// From 1.
    pub header_line: u64,
    pub header: Header<M>,
    /// `None` if no number shows it.
    pub decimal: Option<Decimal>,
    pub is_day_first: Option<bool>,
}

impl<M: Meaning> Layout<M> {
    /// The header is the line above the rows that names the most columns, split in the way that
    /// finds the most. A title may name one too.
    pub fn find(head: &[u8]) -> Option<Self> {
        // The head may end inside a character. The table checks each line when it reads it.
        let head = String::from_utf8_lossy(head)
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        let (mut rest, mut best) = (head.as_str(), None::<(Self, &str)>);
        for (line, number) in head
            .split_inclusive('\n')
            .take(MAX_LINES_ABOVE_HEADER)
            .zip(1..)
        {
            rest = &rest[line.len()..];
            if let Some((layout, _)) = &best
                && layout.header.fits(line, layout.delimiter)
            {
                break;
            }
            for delimiter in DELIMITERS {
                let known = |layout: &Self| layout.header.meanings().len();
                if let Some(layout) = Self::with_header(line, number, delimiter)
                    && best
                        .as_ref()
                        .is_none_or(|(best, _)| known(&layout) > known(best))
                {
                    best = Some((layout, rest));
                }
            }
        }
        let (mut layout, rows) = best?;
        layout.learn_notation(rows);
        Some(layout)
    }

    fn with_header(line: &str, header_line: u64, delimiter: u8) -> Option<Self> {
        let row = reader(line.as_bytes(), delimiter)
            .into_records()
            .next()?
            .ok()?;
        let header = Header::of(&row);
        header.is_enough().then_some(Self {
            delimiter,
            header_line,
            header,
            decimal: None,
            is_day_first: None,
        })
    }

    /// By a vote, so that one bad cell cannot turn the whole file.
    fn learn_notation(&mut self, rows: &str) {
        let (mut for_point, mut for_day_first) = (Vote::default(), Vote::default());
        for row in reader(rows.as_bytes(), self.delimiter)
            .into_records()
            .flatten()
        {
            for (column, cell) in self.header.0.iter().zip(row.iter().map(str::trim)) {
                let is_point = |decimal| decimal == Decimal::Point;
                match column.content() {
                    Some(Content::Measure) => for_point.cast(Decimal::shown_by(cell).map(is_point)),
                    Some(Content::DateTime) => {
                        for_point.cast(Decimal::shown_by(cell).map(is_point));
                        for_day_first.cast(date_time::shows_day_first(cell));
                    }
                    // A count is whole, so a mark in it can only be read one way.
                    Some(Content::Count) => {
                        let [point, comma] = [Decimal::Point, Decimal::Comma]
                            .map(|decimal| decimal.parse_count(cell).is_some());
                        for_point.cast((point != comma).then_some(point));
                    }
                    Some(Content::Name | Content::Other) | None => {}
                }
            }
        }
        self.decimal = for_point.result().map(|is_point| {
            if is_point {
                Decimal::Point
            } else {
                Decimal::Comma
            }
        });
        self.is_day_first = for_day_first.result();
    }
}

/// The lead of yes over no.
#[derive(Default)]
struct Vote(i64);

impl Vote {
    fn cast(&mut self, is_yes: Option<bool>) {
        self.0 += is_yes.map_or(0, |is_yes| if is_yes { 1 } else { -1 });
    }

    fn result(&self) -> Option<bool> {
        (self.0 != 0).then_some(self.0 > 0)
    }
}

pub fn reader<R: Read>(text: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text)
}
