//! Numbers, times and flags as people and spreadsheets write them.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::DateTime;
use jiff::tz::Offset;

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

/// UTF-8, or else Latin-1, which older spreadsheets save.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => bytes
            .iter()
            .map(|&byte| char::from(byte))
            .collect::<String>()
            .into(),
    }
}

/// As `str::trim`, which is slow to find that there is nothing to do.
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => text.trim(),
    }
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

/// RFC 3339, the same without a zone (taken as UTC), or a Unix time in any usual unit.
pub fn timestamp(text: &str, decimal: Decimal) -> Option<SystemTime> {
    let since_1970 = |time: jiff::Timestamp| {
        Some(UNIX_EPOCH + Duration::from_micros(time.as_microsecond().try_into().ok()?))
    };
    if let Ok(time) = text.parse() {
        return since_1970(time);
    }
    if let Some(number) = decimal.parse(text) {
        // From 1973 on, the size of the number tells its unit.
        let per_second = [1.0, 1e3, 1e6, 1e9]
            .into_iter()
            .find(|unit| (1e8..1e11).contains(&(number / unit)))?;
        return Some(
            UNIX_EPOCH + Duration::from_micros((number / per_second * 1e6).round() as u64),
        );
    }
    let text = text.trim_end_matches("UTC").trim_end();
    // A date alone would put a day's requests at one instant.
    let civil: DateTime = text
        .parse()
        .ok()
        .filter(|_| text.contains(':'))
        .or_else(|| {
            let layouts = ["%d.%m.%Y %H:%M:%S%.f", "%Y/%m/%d %H:%M:%S%.f"];
            layouts
                .iter()
                .find_map(|layout| DateTime::strptime(layout, text).ok())
        })?;
    since_1970(Offset::UTC.to_timestamp(civil).ok()?)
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

    #[test]
    fn one_moment_in_many_spellings() {
        let moment = UNIX_EPOCH + Duration::from_millis(1_767_605_400_125);
        for text in [
            "2026-01-05T09:30:00.125Z",
            "2026-01-05T10:30:00.125+01:00",
            "2026-01-05 09:30:00.125",
            "2026-01-05 09:30:00.125 UTC",
            "05.01.2026 09:30:00.125",
            "1767605400.125",
            "1767605400125",
            "1767605400125000000",
        ] {
            assert_eq!(timestamp(text, Decimal::Point), Some(moment), "{text}");
        }
        for text in ["01/05/2026 09:30:00", "2026-01-05", "46027.39"] {
            assert_eq!(timestamp(text, Decimal::Point), None, "{text}");
        }
    }
}
