//! Dates with a time of day, as programs and spreadsheets write them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::values::Notation;

/// A date and time, or a Unix time in any usual unit.
pub fn parse(text: &str, notation: Notation) -> Option<SystemTime> {
    if text.contains(':') {
        date_and_time(text, notation)
    } else {
        // A date alone is refused. It would put a day's requests at one instant.
        unix_time(notation.decimal.parse(text)?)
    }
}

/// What `text` should have been, if its only fault is that the day and the month could swap.
pub fn unambiguous_form(text: &str, notation: Notation) -> Option<&'static str> {
    let day_first = Notation {
        is_day_first: Some(true),
        ..notation
    };
    parse(text, day_first).map(|_| "a date that shows which part is the month, as 2026-01-05 does")
}

/// From 1973 on, the size of the number tells its unit.
pub fn unix_time(number: f64) -> Option<SystemTime> {
    let per_second = [1.0, 1e3, 1e6, 1e9]
        .into_iter()
        .find(|unit| (1e8..1e11).contains(&(number / unit)))?;
    Some(UNIX_EPOCH + Duration::from_micros((number / per_second * 1e6).round() as u64))
}

/// A time with no zone is taken as UTC.
fn date_and_time(text: &str, notation: Notation) -> Option<SystemTime> {
    let (_, clock) = text.split_once(':')?;
    let zoned = || {
        let has_zone = clock.contains(['Z', 'z', '+', '-']);
        has_zone.then(|| text.parse::<Timestamp>().ok())?
    };
    let local = || {
        let text = text.trim_end_matches("UTC").trim_end();
        let local = text.parse().ok().or_else(|| customary(text, notation))?;
        Offset::UTC.to_timestamp(local).ok()
    };
    let micros = zoned().or_else(local)?.as_microsecond();
    Some(UNIX_EPOCH + Duration::from_micros(micros.try_into().ok()?))
}

/// `2026/1/5 9:30:00`, `05.01.2026 09:30:00` or `1/5/26 9:30 AM`.
fn customary(text: &str, notation: Notation) -> Option<DateTime> {
    let (date, _) = text[..text.find(':')?].rsplit_once(' ')?;
    let date = date.trim_end();
    let mark = date
        .chars()
        .find(|mark| ['/', '.', '-', ' '].contains(mark))?;
    let year = if date.rsplit(mark).next()?.len() == 2 {
        "%y"
    } else {
        "%Y"
    };
    let order = if date.find(mark) == Some(4) {
        ["%Y", "%m", "%d"]
    } else if date.contains(char::is_alphabetic) {
        ["%d", "%b", year]
    } else if mark == '.' || notation.is_day_first.or(shows_day_first(text))? {
        ["%d", "%m", year]
    } else {
        ["%m", "%d", year]
    };
    let date = order.join(&mark.to_string());
    ["%H:%M:%S%.f", "%I:%M:%S%.f %p", "%H:%M", "%I:%M %p"]
        .iter()
        .find_map(|time| DateTime::strptime(format!("{date} {time}"), text).ok())
}

/// What a date such as `16/11/2023` proves about its file. `01/02/2026` proves nothing.
pub fn shows_day_first(text: &str) -> Option<bool> {
    let mut parts = text.split(['/', '-']).map(|part| part.parse::<u8>().ok());
    match (parts.next()??, parts.next()??) {
        (13.., ..=12) => Some(true),
        (..=12, 13..) => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_moment_in_many_spellings() {
        let moment = UNIX_EPOCH + Duration::from_millis(1_768_469_400_125);
        for text in [
            "2026-01-15T09:30:00.125Z",
            "2026-01-15T10:30:00.125+01:00",
            "2026-01-15 09:30:00.1250000",
            "2026-01-15 09:30:00.125 UTC",
            "2026/1/15 9:30:00.125",
            "15.01.2026 09:30:00.125",
            "15/01/2026 09:30:00.125",
            "15 Jan 2026 09:30:00.125",
            "15-Jan-26 09:30:00.125",
            "1/15/2026 9:30:00.125 AM",
            "1768469400.125",
            "1768469400125",
            "1768469400125000000",
        ] {
            assert_eq!(parse(text, Notation::JSON), Some(moment), "{text}");
        }
        for text in ["01/05/2026 09:30:00", "2026-01-05", "46027.39", "17:04.0"] {
            assert_eq!(parse(text, Notation::JSON), None, "{text}");
        }
    }

    #[test]
    fn a_date_that_reads_two_ways_follows_its_file() {
        let read = |is_day_first| {
            parse(
                "01/05/2026 09:30",
                Notation {
                    is_day_first,
                    ..Notation::JSON
                },
            )
        };
        assert_eq!(
            read(Some(true)),
            parse("2026-05-01T09:30:00Z", Notation::JSON)
        );
        assert_eq!(
            read(Some(false)),
            parse("2026-01-05T09:30:00Z", Notation::JSON)
        );
    }
}
