//! The rows of CSV and its kin. No line that could be a row is passed over unseen.
//!
//! A table may be as a spreadsheet saves it: split by commas, semicolons, tabs or bars, with decimal
//! commas, titles and repeated headers. Rows of totals are left out with a warning. `01/02/2026`, or
//! `1.234` between semicolons, is read only if other cells show what it means.

use std::io::{self, Read};

use anyhow::{Context, bail, ensure};
use csv::{ErrorKind, Reader, StringRecord};
use goodput::parse::bounded;

use super::encoding::NOT_UTF8;
use super::header::{Column, Content, Header, Layout, Meaning, reader};
use super::lines::{Lines, MAX_LINE_BYTES, is_comment};
use super::remarks::Remarks;
use super::source::Source;
use super::totals::{Reading, Totals};
use super::values::{self, Decimal, Notation};

/// How many of the names that are not read are told.
pub const MAX_UNREAD: usize = 20;

pub struct Table<M> {
    layout: Layout<M>,
    rows: Reader<Feed>,
    row: StringRecord,
    totals: Totals,
    /// Lines above the header that look like rows, the last one first.
    unheaded: Vec<u64>,
    /// The columns of any header so far that are not read.
    pub unread: Vec<String>,
}

pub struct Row<'a, M> {
    pub header: &'a Header<M>,
    cells: &'a StringRecord,
    pub notation: Notation,
}

impl<'a, M> Row<'a, M> {
    /// The name, meaning and text of each cell that is read.
    pub fn cells(&self) -> impl Iterator<Item = (&'a str, &'a M, &'a str)> {
        let cells = self.header.0.iter().zip(self.cells);
        cells.filter_map(|(column, cell)| Some((&*column.name, column.meaning.as_ref()?, cell)))
    }
}

/// The line on which a row starts, and the row or what is wrong with it.
pub type NumberedRow<'a, M> = (u64, Result<Row<'a, M>, String>);

impl<M: Meaning> Table<M> {
    pub fn new(source: Source, layout: Layout<M>) -> anyhow::Result<Self> {
        let (mut lines, mut unheaded) = (Lines::new(source), Vec::new());
        while lines.number < layout.header_line && lines.advance()? {
            let Ok(line) = str::from_utf8(lines.line()) else {
                bail!("line {} {NOT_UTF8}", lines.number);
            };
            if layout.header.fits(line, layout.delimiter) {
                unheaded.insert(0, lines.number);
            }
        }
        let feed = Feed {
            lines,
            row: Vec::new(),
            taken: 0,
            first_line: 0,
        };
        let mut table = Self {
            rows: reader(feed, layout.delimiter),
            layout,
            row: StringRecord::new(),
            totals: Totals::default(),
            unheaded,
            unread: Vec::new(),
        };
        table.take_up_header()?;
        Ok(table)
    }

    pub fn next(&mut self, remarks: &mut Remarks) -> anyhow::Result<Option<NumberedRow<'_, M>>> {
        let bad = |line, problem: &str| Ok(Some((line, Err(problem.to_owned()))));
        if let Some(line) = self.unheaded.pop() {
            return bad(line, "it looks like a row, and stands above the header");
        }
        loop {
            self.rows.get_mut().begin_row();
            let is_utf8 = match self.rows.read_record(&mut self.row) {
                Ok(false) => return Ok(None),
                Ok(true) => true,
                Err(error) if matches!(error.kind(), ErrorKind::Utf8 { .. }) => false,
                Err(error) => return Err(error.into()),
            };
            let feed = self.rows.get_ref();
            let line = feed.first_line;
            if feed.lines.is_line_cut_short() {
                return bad(line, "the file breaks off in this row");
            }
            if !is_utf8 {
                // A file that is still being written may end inside a character.
                ensure!(!feed.lines.is_closed, "line {line} {NOT_UTF8}");
                return bad(line, &format!("it {NOT_UTF8}"));
            }
            if self.row.as_slice().contains('\n') {
                match feed.lines.number {
                    last if last == line => return bad(line, "a quotation mark is not closed"),
                    last if self.has_swallowed_rows() => bail!(
                        "line {line}: a quotation mark is not closed until line {last}, if at all"
                    ),
                    _ => {}
                }
            }
            // With more cells it may be a row whose id begins so.
            let is_remark = self.row.len() == 1
                && self.layout.header.width() > 1
                && is_comment(self.row[0].as_bytes());
            if is_remark || self.row.iter().all(is_blank) || self.take_if_header(line)? {
                continue;
            }
            let decimal = self.decimal(line)?;
            match self.totals.read(&self.layout.header, &self.row, decimal) {
                Reading::Request => {}
                Reading::Doubtful => remarks.tally(
                    "a row that begins with a word such as \"total\" is read as a request",
                    line,
                ),
                Reading::Summary => {
                    remarks.tally("a row that sums up the others is left out", line);
                    continue;
                }
            }

            let header = &self.layout.header;
            let (cells, width) = (self.row.len(), header.width());
            if cells < width || !self.row.iter().skip(header.0.len()).all(is_blank) {
                return bad(
                    line,
                    &format!("it has {cells} cells, and the header {width}"),
                );
            }
            let notation = Notation {
                decimal,
                is_day_first: self.layout.is_day_first,
            };
            return Ok(Some((
                line,
                Ok(Row {
                    header,
                    cells: &self.row,
                    notation,
                }),
            )));
        }
    }

    /// Whether the file ends in the latest row, before the row has all its cells.
    pub fn is_row_torn(&self) -> bool {
        !self.rows.get_ref().lines.is_closed && self.row.len() < self.layout.header.width()
    }

    /// The last line, if the file is a gzip stream that stopped before its end.
    pub fn cut_short_at(&self) -> Option<u64> {
        let lines = &self.rows.get_ref().lines;
        lines.was_cut_short().then_some(lines.number)
    }

    /// Whether a row that runs over several lines does so because of a stray quotation mark.
    fn has_swallowed_rows(&self) -> bool {
        let Layout {
            header, delimiter, ..
        } = &self.layout;
        let written = str::from_utf8(&self.rows.get_ref().row).unwrap_or_default();
        let mut rest = written;
        let mut is_well_quoted = |cell: &str| {
            let quoted = format!("\"{}\"", cell.replace('"', "\"\""));
            let found = rest.split_once(&quoted);
            found.inspect(|(_, after)| rest = after).is_some()
        };
        let lines = written.split('\n');
        self.row.len() < header.width()
            || !self
                .row
                .iter()
                .filter(|cell| cell.contains('\n'))
                .all(&mut is_well_quoted)
            || lines
                .filter(|line| header.numbers_in(line, *delimiter).is_some())
                .count()
                > 1
    }

    /// Files that were joined with `cat` have a header each, and their columns may differ.
    fn take_if_header(&mut self, line: u64) -> anyhow::Result<bool> {
        let numbers = || {
            let cells = self.layout.header.0.iter().zip(&self.row);
            cells
                .filter(|(column, _)| column.holds_numbers())
                .map(|(_, cell)| cell.trim_ascii())
        };
        if numbers().any(values::is_number) {
            return Ok(false);
        }
        let header = Header::of(&self.row);
        if header.is_enough() {
            self.layout.header = header;
            self.take_up_header()
                .with_context(|| format!("line {line}"))?;
            return Ok(true);
        }
        // The rows below a header with `ttft_s` for `ttft_ms` would be read by the wrong names.
        let has_words_for_numbers = numbers().all(|cell| !values::is_missing(cell));
        ensure!(
            !(has_words_for_numbers && header.resembles(&self.layout.header)),
            "line {line} is another header, which lacks the columns that are needed"
        );
        Ok(false)
    }

    fn take_up_header(&mut self) -> anyhow::Result<()> {
        self.layout.header.check()?;
        self.totals = Totals::default();
        for Column { name, meaning } in &self.layout.header.0 {
            let name = bounded(name);
            let is_new = meaning.is_none()
                && !name.is_empty()
                && self.unread.iter().all(|seen| seen != name);
            if is_new && self.unread.len() < MAX_UNREAD {
                self.unread.push(name.to_owned());
            }
        }
        Ok(())
    }

    /// The mark to go by. Where no number showed it, the delimiter's custom decides, unless the
    /// row holds a number that goes against that custom and can be read in two ways.
    fn decimal(&self, line: u64) -> anyhow::Result<Decimal> {
        if let Some(decimal) = self.layout.decimal {
            return Ok(decimal);
        }
        let (customary, other_mark) = match self.layout.delimiter {
            b';' => (Decimal::Comma, '.'),
            _ => (Decimal::Point, ','),
        };
        for (column, cell) in self.layout.header.0.iter().zip(&self.row) {
            let may_have_decimals =
                matches!(column.content(), Some(Content::Measure | Content::DateTime));
            if !may_have_decimals || !cell.contains(other_mark) || cell.contains(':') {
                continue;
            }
            let cell = cell.trim_ascii();
            if let Some(decimal) = Decimal::shown_by(cell) {
                return Ok(decimal);
            }
            if customary.parse(cell).is_some() {
                bail!(
                    "line {line}: {} is {cell:?}, which may have decimals or thousands; save the \
                     file with commas between cells, points for decimals and no thousands separator",
                    column.name
                );
            }
        }
        Ok(customary)
    }
}

fn is_blank(cell: &str) -> bool {
    cell.trim_ascii().is_empty()
}

/// Gives the CSV reader one line at a time, and keeps the row as it was written.
struct Feed {
    lines: Lines,
    /// Each line is closed by `\n`.
    row: Vec<u8>,
    /// How much of `row` the reader has been given.
    taken: usize,
    first_line: u64,
}

impl Feed {
    fn begin_row(&mut self) {
        self.row.clear();
        self.taken = 0;
    }
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.row.len() {
            if !self.lines.advance()? {
                return Ok(0);
            }
            if self.row.is_empty() {
                if self.lines.line().is_empty() {
                    continue;
                }
                self.first_line = self.lines.number;
            }
            if self.row.len() + self.lines.line().len() > MAX_LINE_BYTES {
                return Err(io::Error::other(format!(
                    "line {}: a quotation mark is not closed within the limit of 1 MiB for a row",
                    self.first_line
                )));
            }
            self.row.extend_from_slice(self.lines.line());
            self.row.push(b'\n');
        }
        let count = (&self.row[self.taken..]).read(buffer)?;
        self.taken += count;
        Ok(count)
    }
}
