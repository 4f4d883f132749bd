//! Numbers, names and flags as people and spreadsheets write them.

use std::borrow::Cow;
use std::time::Duration;

/// How one file writes its numbers and dates.
#[derive(Clone, Copy, Debug)]
pub struct Notation {
    pub decimal: Decimal,
    /// Whether `01/02/2026` is in February. `None` if no date shows it.
    pub is_day_first: Option<bool>,
}

impl Notation {
    pub const JSON: Self = Self {
        decimal: Decimal::Plain,
        is_day_first: None,
    };
}

/// What sets the decimals of a number apart in one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// A point, and nothing between the thousands, as in JSON.
    Plain,
    Point,
    Comma,
}

impl Decimal {
    /// What `text` proves. `1,234` and `1.234` prove nothing.
    pub fn shown_by(text: &str) -> Option<Self> {
        match (Self::Point.parse(text), Self::Comma.parse(text)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    pub fn parse_count(self, text: &str) -> Option<u64> {
        count(self.parse(text)?)
    }

    pub fn parse(self, text: &str) -> Option<f64> {
        let (mark, grouping) = match self {
            Self::Plain => return text.parse().ok(),
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        if (self == Self::Point || !text.contains('.'))
            && let Ok(number) = text.parse()
        {
            return Some(number);
        }
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
        let groups: Vec<_> = whole
            .split([grouping, ' ', '\u{a0}', '\u{202f}', '\'', '’'])
            .collect();
        let leads = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
        if groups.len() > 1 && !(leads && groups[1..].iter().all(|group| group.len() == 3)) {
            return None;
        }
        format!("{}.{fraction}", groups.concat()).parse().ok()
    }
}

/// A whole number of zero or more.
pub fn count(number: f64) -> Option<u64> {
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

pub fn is_number(text: &str) -> bool {
    text.contains(|character: char| character.is_ascii_digit())
        && (Decimal::Point.parse(text).is_some() || Decimal::Comma.parse(text).is_some())
}

pub fn is_missing(text: &str) -> bool {
    let words = [
        "", "-", "–", "—", "null", "none", "nan", "na", "n/a", "#n/a", "\\N",
    ];
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

pub fn flag(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["true", "1", "1.0", "yes", "y", "t"]) {
        return Some(true);
    }
    is_among(["false", "0", "0.0", "no", "n", "f"]).then_some(false)
}

/// A time this long is a timestamp or a marker for "none", not a latency.
pub const YEAR: Duration = Duration::from_secs(366 * 86_400);

/// Rounded to whole microseconds, as in a record.
pub fn duration(millis: f64) -> Option<Duration> {
    (0.0..YEAR.as_secs_f64() * 1e3)
        .contains(&millis)
        .then(|| Duration::from_micros((millis * 1e3).round() as u64))
}

pub fn seconds(seconds: f64) -> Option<Duration> {
    duration(seconds * 1e3)
}

/// The words of a name in lower case, joined by `_`.
pub fn snake_case(name: &str) -> String {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    let words = spaced.split(|character: char| !character.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
        .to_lowercase()
}

/// The same, at no cost for a name that is written so already.
pub fn plain_name(name: &str) -> Cow<'_, str> {
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    if name.bytes().all(is_plain) {
        name.into()
    } else {
        snake_case(name).into()
    }
}

/// The items of a list in one cell: `["a", "b"]`, Python's `['a', 'b']`, or `a; b`.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.trim_matches(['[', ']'])
        .split([',', ';', '|'])
        .map(|item| item.trim().trim_matches(['"', '\'']))
        .filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_follow_the_files_decimal_mark() {
        for text in ["1182.4", "1,182.4", "1 182.4", "1'182.4", "1.1824e3"] {
            assert_eq!(Decimal::Point.parse(text), Some(1182.4), "{text}");
            assert_eq!(Decimal::shown_by(text), Some(Decimal::Point), "{text}");
        }
        for text in ["1182,4", "1.182,4", "1\u{a0}182,4", "1,1824E+03"] {
            assert_eq!(Decimal::Comma.parse(text), Some(1182.4), "{text}");
            assert_eq!(Decimal::shown_by(text), Some(Decimal::Comma), "{text}");
        }
        assert_eq!(["1,234", "1.234", "12"].map(Decimal::shown_by), [None; 3]);
        assert_eq!(Decimal::shown_by("0,234"), Some(Decimal::Comma));
    }
}
