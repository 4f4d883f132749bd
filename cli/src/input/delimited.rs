//! CSV and its kin, with the record's keys as column names.

use anyhow::{bail, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder};
use goodput::Record;

use super::Sink;
use super::fields::{Draft, Field, snake_case};
use super::lines::Lines;
use super::source::Source;
use super::values::{Decimal, decode};
use crate::analysis::Format;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down the header may stand, below titles and empty rows.
const MAX_LINES_ABOVE_HEADER: usize = 50;

/// How a table is written, as its beginning shows.
#[derive(Debug)]
pub struct Layout {
    delimiter: u8,
    lines_above_header: u64,
    columns: Vec<Column>,
    /// `None` if no number shows it.
    decimal: Option<Decimal>,
}

#[derive(Debug)]
struct Column {
    name: String,
    field: Option<Field>,
}

impl Layout {
    /// The header is the first line that names a time, split in the way that finds most names.
    pub fn find(head: &[u8]) -> Option<Self> {
        let head = decode(head).replace("\r\n", "\n").replace('\r', "\n");
        let mut offset = 0;
        for (index, line) in head
            .split_inclusive('\n')
            .take(MAX_LINES_ABOVE_HEADER)
            .enumerate()
        {
            let rest = &head.as_bytes()[offset..];
            offset += line.len();
            let layouts = DELIMITERS
                .iter()
                .rev()
                .filter_map(|&delimiter| Self::with_header(line, delimiter, index));
            let known = |layout: &Self| {
                layout
                    .columns
                    .iter()
                    .filter(|column| column.field.is_some())
                    .count()
            };
            if let Some(mut layout) = layouts.max_by_key(known) {
                layout.decimal = layout.decimal_shown_in(rest);
                return Some(layout);
            }
        }
        None
    }

    fn with_header(line: &str, delimiter: u8, lines_above_header: usize) -> Option<Self> {
        let header = reader(line.as_bytes(), delimiter)
            .into_records()
            .next()?
            .ok()?;
        let columns: Vec<_> = header
            .iter()
            .map(|name| Column {
                name: name.trim().to_owned(),
                field: Field::named(name.trim()),
            })
            .collect();
        columns
            .iter()
            .any(|column| matches!(column.field, Some(Field::Time(_))))
            .then_some(Self {
                delimiter,
                lines_above_header: lines_above_header as u64,
                columns,
                decimal: None,
            })
    }

    /// By a vote, so that one bad cell cannot turn the whole file.
    fn decimal_shown_in(&self, rows: &[u8]) -> Option<Decimal> {
        let mut lead_of_point = 0_i64;
        for row in reader(rows, self.delimiter)
            .into_records()
            .skip(1)
            .flatten()
        {
            for (column, cell) in self.columns.iter().zip(&row) {
                let cell = cell.trim();
                let shown = match &column.field {
                    Some(field) if field.is_time() => Decimal::shown_by(cell),
                    // A count is whole, so a mark in it can only be read one way.
                    Some(Field::Count(_)) => {
                        let is_whole = |decimal: Decimal| {
                            decimal
                                .parse(cell)
                                .is_some_and(|count| count.fract() == 0.0)
                        };
                        match (is_whole(Decimal::Point), is_whole(Decimal::Comma)) {
                            (true, false) => Some(Decimal::Point),
                            (false, true) => Some(Decimal::Comma),
                            _ => None,
                        }
                    }
                    _ => None,
                };
                lead_of_point +=
                    shown.map_or(0, |decimal| if decimal == Decimal::Point { 1 } else { -1 });
            }
        }
        match lead_of_point {
            0 => None,
            1.. => Some(Decimal::Point),
            _ => Some(Decimal::Comma),
        }
    }

    /// The mark to go by. Where no number showed it, the delimiter's custom decides, unless the
    /// row holds a number that goes against that custom and can be read in two ways.
    fn decimal_for(&self, row: &ByteRecord, line: u64) -> anyhow::Result<Decimal> {
        if let Some(decimal) = self.decimal {
            return Ok(decimal);
        }
        let (customary, other_mark) = match self.delimiter {
            b';' => (Decimal::Comma, '.'),
            _ => (Decimal::Point, ','),
        };
        for (column, cell) in self
            .columns
            .iter()
            .zip(row)
            .filter(|(column, _)| column.field.as_ref().is_some_and(Field::is_time))
        {
            let cell = decode(cell.trim_ascii());
            if let Some(decimal) = Decimal::shown_by(&cell) {
                return Ok(decimal);
            }
            if cell.contains(other_mark) && customary.parse(&cell).is_some() {
                bail!(
                    "line {line}: {} is {cell:?}, which may have decimals or thousands; save the \
                     file with commas between cells, points for decimals and no thousands separator",
                    column.name
                );
            }
        }
        Ok(customary)
    }

    fn is_header(&self, row: &ByteRecord) -> bool {
        let matches =
            |(column, cell): (&Column, &[u8])| cell.trim_ascii().ends_with(column.name.as_bytes());
        row.len() == self.columns.len() && self.columns.iter().zip(row).all(matches)
    }

    fn parse(&self, row: &ByteRecord, decimal: Decimal) -> Result<Record, String> {
        let named = self
            .columns
            .iter()
            .rposition(|column| !column.name.is_empty())
            .map_or(0, |last| last + 1);
        if row.len() < named || !row.iter().skip(self.columns.len()).all(is_blank) {
            return Err(format!(
                "it has {} cells, and the header {named}",
                row.len()
            ));
        }
        let mut draft = Draft::default();
        for (column, cell) in self.columns.iter().zip(row) {
            if let Some(field) = &column.field {
                draft.set(&column.name, field, &decode(cell), decimal)?;
            }
        }
        draft.finish()
    }

    fn check_columns(&self, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        let mut names = std::collections::HashSet::new();
        for column in self.columns.iter().filter(|column| column.field.is_some()) {
            let name = snake_case(&column.name);
            ensure!(names.insert(name), "the header has {:?} twice", column.name);
        }
        let ignored = self
            .columns
            .iter()
            .filter(|column| column.field.is_none() && !column.name.is_empty());
        let ignored: Vec<_> = ignored
            .map(|column| &*column.name)
            .filter(|&name| name != "failed")
            .take(20)
            .collect();
        if !ignored.is_empty() {
            sink.note(&format!(
                "these columns are not read: {}.",
                ignored.join(", ")
            ));
        }
        Ok(())
    }
}

pub fn read(source: Source, layout: &Layout, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    layout.check_columns(sink)?;
    let mut lines = Lines::new(source);
    lines.skip(layout.lines_above_header + 1)?;
    let mut rows = reader(lines, layout.delimiter);
    let mut row = ByteRecord::new();
    while rows.read_byte_record(&mut row)? {
        // Files that were joined with `cat` repeat their header.
        if row.iter().all(is_blank) || layout.is_header(&row) {
            continue;
        }
        // The reader is fed a line at a time, so the latest line is the row's last.
        let last_line = rows.get_ref().number;
        let breaks = memchr::memchr_iter(b'\n', row.as_slice().trim_ascii_end()).count() as u64;
        let line = last_line - breaks;
        if is_summary(&row) {
            sink.note(&format!("line {line} sums up the others, and is left out."));
            continue;
        }
        match layout.parse(&row, layout.decimal_for(&row, line)?) {
            Ok(record) => sink.record(&record, line, Format::Csv),
            Err(_) if breaks > 0 => {
                bail!(
                    "line {line}: a quotation mark is not closed until line {last_line}, if at all"
                );
            }
            Err(problem) => sink.bad_line(line, &problem),
        }
    }
    rows.get_ref().note_if_cut_short(sink);
    Ok(Format::Csv)
}

fn reader<R: std::io::Read>(text: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text)
}

/// Whether this is a row of totals or averages, which would pass for one more request.
fn is_summary(row: &ByteRecord) -> bool {
    let label = row
        .iter()
        .find(|cell| !is_blank(cell))
        .unwrap_or_default()
        .trim_ascii();
    let label = label.strip_suffix(b":").unwrap_or(label);
    let words = [
        "total",
        "totals",
        "grand total",
        "subtotal",
        "sum",
        "average",
        "avg",
        "mean",
        "median",
    ];
    words
        .iter()
        .any(|word| label.eq_ignore_ascii_case(word.as_bytes()))
}

fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}
