//! Numbers for people to read.

/// What stands for a figure that is not known.
pub const DASH: &str = "–";

pub fn or_dash(value: Option<f64>, format: impl Fn(f64) -> String) -> String {
    value.map_or_else(|| DASH.to_owned(), format)
}

/// A whole number with its thousands set apart.
pub fn count(value: u64) -> String {
    let digits = value.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 request`, `2 requests`.
pub fn counted(value: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(value),
        if value == 1 { "" } else { "s" }
    )
}

/// Three significant digits, or all the whole ones.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size @ 99.95.. => {
            let sign = if value < 0.0 { "-" } else { "" };
            format!("{sign}{}", count(size.round() as u64))
        }
        size => {
            let decimals = (2.0 - (size * 1.0005).log10().floor()).clamp(0.0, 6.0) as usize;
            format!("{value:.decimals$}")
        }
    }
}

/// Milliseconds, in the unit that suits their size.
pub fn millis(value: f64) -> String {
    match value.abs() {
        // No time is measured more finely than a microsecond.
        ..0.1 if value != 0.0 => format!("{value:.3} ms"),
        ..999.5 => format!("{} ms", number(value)),
        999.5..600e3 => format!("{} s", number(value / 1e3)),
        600e3..7200e3 => format!("{} min", number(value / 60e3)),
        _ => format!("{} h", number(value / 3600e3)),
    }
}

/// A time that someone chose, such as a limit, with no digits added or lost.
pub fn exact_millis(value: f64) -> String {
    match value {
        1e3.. => format!("{} s", (value * 1e3).round() / 1e6),
        _ => format!("{value} ms"),
    }
}

/// A ratio as a percentage. It shows as 0% or 100% only if it is exactly that.
pub fn percent(ratio: f64) -> String {
    percent_to(2.0, ratio)
}

/// With as many digits as show that it is not `bound`.
pub fn percent_beside(ratio: f64, bound: f64) -> String {
    let shown = [2.0, 3.0, 4.0, 5.0].map(|digits| [ratio, bound].map(|it| percent_to(digits, it)));
    let differing = shown.into_iter().find(|[ratio, bound]| ratio != bound);
    differing.map_or_else(|| percent(ratio), |[ratio, _]| ratio)
}

/// With this many `digits` of its distance from 0% or 100%, and at least one decimal.
fn percent_to(digits: f64, ratio: f64) -> String {
    let distance = ratio.abs().min((1.0 - ratio).abs()) * 100.0;
    let decimals = match distance {
        0.0 => 0,
        _ => (digits - 1.0 - (distance * 1.0005).log10().floor()).clamp(1.0, 6.0) as usize,
    };
    format!("{:.decimals$}%", ratio * 100.0)
}

/// A ratio that someone chose, such as a target, with no digits added.
pub fn exact_percent(ratio: f64) -> String {
    format!("{}%", (ratio * 1e8).round() / 1e6)
}

/// A range of ratios. In a wide one, decimals would mean nothing.
pub fn percent_range([low, high]: [f64; 2]) -> String {
    let end = |ratio: f64| match ratio {
        0.02..0.98 if high - low > 0.1 => format!("{:.0}%", ratio * 100.0),
        _ => percent_to(1.0, ratio),
    };
    format!("{} to {}", end(low), end(high))
}

pub fn dollars(value: f64) -> String {
    match value {
        0.1.. => format!("${value:.2}"),
        _ => format!("${}", number(value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.01234, 9.999, 18.391, 99.96, -1182.4].map(number);
        assert_eq!(shown, ["0", "0.0123", "10.0", "18.4", "100", "-1,182"]);
        assert_eq!(
            [0.0094, 999.6, 40.0, 9e6].map(millis),
            ["0.009 ms", "1.00 s", "40.0 ms", "2.50 h"]
        );
    }

    #[test]
    fn a_rare_miss_is_not_rounded_away() {
        let shown = [1.0, 0.99999, 0.995, 0.5, 0.00002, 0.0].map(percent);
        assert_eq!(
            shown,
            ["100%", "99.9990%", "99.50%", "50.0%", "0.0020%", "0%"]
        );
        assert_eq!(exact_percent(0.999), "99.9%");
        assert_eq!(percent_range([0.96, 0.99916]), "96.0% to 99.92%");
    }
}
