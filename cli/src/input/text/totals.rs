//! Tells a row of totals or averages, which would pass for one more request, from a request whose
//! class or model happens to be called `total`.

use csv::StringRecord;

use super::header::{Content, Header, Meaning};
use super::values::{self, Decimal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Request,
    Summary,
    /// It is labelled like a summary, and nothing else shows that it is one.
    Doubtful,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Label {
    /// Nobody names a class so.
    Certain,
    Sum,
    Average,
}

const LABELS: [(&str, Label); 10] = [
    ("totals", Label::Certain),
    ("grand total", Label::Certain),
    ("subtotal", Label::Certain),
    ("sub-total", Label::Certain),
    ("total", Label::Sum),
    ("sum", Label::Sum),
    ("average", Label::Average),
    ("avg", Label::Average),
    ("mean", Label::Average),
    ("median", Label::Average),
];

/// What the requests so far have shown.
#[derive(Debug, Default)]
pub struct Totals {
    requests: u64,
    /// A bit for each of the first 64 columns in which a request had nothing.
    ever_blank: u64,
    /// Of the first column of numbers: over all requests, and over those since the last summary.
    sums: [f64; 2],
}

impl Totals {
    pub fn read<M: Meaning>(
        &mut self,
        header: &Header<M>,
        row: &StringRecord,
        decimal: Decimal,
    ) -> Reading {
        let first_number = (header.0.iter().zip(row))
            .find(|(column, _)| column.holds_numbers())
            .and_then(|(_, cell)| decimal.parse(cell.trim_ascii()))
            .filter(|number| number.is_finite());
        let reading = self.classify(header, row, first_number);
        if reading == Reading::Summary {
            self.sums[1] = 0.0;
        } else {
            self.requests += 1;
            self.ever_blank |= blanks(row);
            self.sums = self.sums.map(|sum| sum + first_number.unwrap_or(0.0));
        }
        reading
    }

    fn classify<M: Meaning>(
        &self,
        header: &Header<M>,
        row: &StringRecord,
        number: Option<f64>,
    ) -> Reading {
        let mut filled =
            (row.iter().map(str::trim_ascii).enumerate()).filter(|(_, cell)| !cell.is_empty());
        let Some((index, label)) = filled
            .next()
            .and_then(|(index, cell)| Some((index, label(cell)?)))
        else {
            return Reading::Request;
        };
        // An outcome, a date or a model belongs to one request.
        let is_text = |cell: &str| !values::is_number(cell) && !values::is_missing(cell);
        if filled.any(|(_, cell)| is_text(cell)) {
            return Reading::Request;
        }

        let unlike_a_request = blanks(row) & !self.ever_blank;
        let lacks_what_all_have = (header.0.iter().zip(0..u64::BITS))
            .any(|(column, bit)| !column.holds_numbers() && unlike_a_request >> bit & 1 == 1);
        let is_near =
            |sum: &f64| number.is_some_and(|number| (number - sum).abs() <= 0.5 + sum * 1e-6);
        let adds_up = label == Label::Sum && self.sums.iter().any(is_near);
        let could_be_a_name = match header.0.get(index).and_then(|column| column.content()) {
            Some(content) => content == Content::Name && label != Label::Certain,
            None => label == Label::Sum,
        };
        if !could_be_a_name || (self.requests > 1 && (lacks_what_all_have || adds_up)) {
            Reading::Summary
        } else {
            Reading::Doubtful
        }
    }
}

fn label(cell: &str) -> Option<Label> {
    let word = cell.strip_suffix(':').unwrap_or(cell);
    let (_, label) = LABELS
        .iter()
        .find(|(known, _)| word.eq_ignore_ascii_case(known))?;
    Some(if word == cell { *label } else { Label::Certain })
}

fn blanks(row: &StringRecord) -> u64 {
    let cells = row.iter().zip(0..u64::BITS);
    cells.fold(0, |bits, (cell, bit)| {
        bits | u64::from(cell.trim_ascii().is_empty()) << bit
    })
}
