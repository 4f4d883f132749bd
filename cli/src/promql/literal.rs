//! PromQL's literals.

use std::time::Duration;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3_600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Prometheus holds a duration in 63 bits of nanoseconds, which is 292 years.
pub const LONGEST_DURATION: Duration = Duration::from_nanos(i64::MAX as u64);

/// A string literal on one line. PromQL and YAML agree on these escapes, so it serves both.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            _ if needs_code(c) => quoted += &format!("\\u{:04x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// What YAML takes for a line break or refuses, and U+FFFD, which PromQL takes for bad UTF-8.
fn needs_code(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffd}'..='\u{ffff}'
        )
}

/// A duration in the largest unit that holds it exactly, rounded up to milliseconds.
pub fn duration(duration: Duration) -> String {
    let millis = duration.as_nanos().div_ceil(1_000_000);
    let units = [
        ("d", DAY),
        ("h", HOUR),
        ("m", MINUTE),
        ("s", Duration::from_secs(1)),
    ];
    let exact = units
        .iter()
        .find(|(_, unit)| millis.is_multiple_of(unit.as_millis()));
    match exact {
        Some((name, unit)) => format!("{}{name}", millis / unit.as_millis()),
        None => format!("{millis}ms"),
    }
}

/// A number with at most this many significant digits: 1 − 0.99 reads 0.01.
pub fn number(value: f64, digits: usize) -> String {
    let rounded = format!("{value:.*e}", digits.saturating_sub(1));
    rounded.parse().unwrap_or(value).to_string()
}

/// A share as a percentage, for people.
pub fn percent(share: f64) -> String {
    number(share * 100.0, 8) + "%"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_stays_on_its_line_and_in_its_quotes() {
        assert_eq!(quote(r#"a "b" \d é"#), r#""a \"b\" \\d é""#);
        assert_eq!(quote("\n\u{85}\u{2028}"), r#""\u000a\u0085\u2028""#);
    }

    #[test]
    fn durations_take_one_exact_unit() {
        let written = [28 * DAY, 36 * HOUR, 90 * MINUTE, MINUTE / 4, MINUTE / 40].map(duration);
        assert_eq!(written, ["28d", "36h", "90m", "15s", "1500ms"]);
        assert_eq!(duration(Duration::from_micros(1)), "1ms");
    }

    #[test]
    fn numbers_lose_binary_noise_and_keep_small_values() {
        assert_eq!(number(1.0 - 0.99, 8), "0.01");
        assert_eq!(number(1.0 - 0.999_999, 8), "0.000001");
        assert_eq!(percent(0.999), "99.9%");
    }
}
