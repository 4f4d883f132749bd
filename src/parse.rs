//! Times, shares and names as this crate reads them, for a tool that takes them from elsewhere.
//!
//! An error is a sentence for the person who wrote the text.

use std::time::Duration;

pub use crate::support::text::bounded;

/// Reads a time with its unit: `1.5s`, `1500 ms`, `1h 30m`.
pub fn time(given: &str) -> Result<Duration, String> {
    let text = given.trim();
    let shown = bounded(text);
    if text.parse::<f64>().is_ok() {
        return Err(format!(
            "{shown} has no unit: write \"{shown}ms\" or \"{shown}s\""
        ));
    }
    let mut units = text.split(|c: char| !c.is_alphabetic());
    if units.any(|unit| unit == "M") {
        return Err(format!(
            "{shown:?} could be minutes or months: write `m` or `d`"
        ));
    }
    let text = with_decimal_point(text)?.to_lowercase().replace('μ', "µ");
    humantime::parse_duration(&text.replace('\u{a0}', " ")).map_err(|_| {
        format!("{shown:?} is not a time: write a number and one of us, ms, s, m, h or d")
    })
}

/// Reads a share: `99.9%` or `0.999`. The caller checks its range.
pub fn share(given: &str) -> Result<f64, String> {
    // No share is in the thousands, so a comma can only be a decimal one.
    let text = given.trim().replace(',', ".");
    // Shifting the exponent, where dividing would round, makes 99.9% the same number as 0.999.
    let number = match text.strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim_end()).parse(),
        None => text.parse(),
    };
    number.map_err(|_| format!("{:?} is not a share: write \"99%\" or 0.99", bounded(given)))
}

/// Reads `1,5` as `1.5`, and refuses `1,500`, which half the world reads another way.
fn with_decimal_point(text: &str) -> Result<String, String> {
    let digits_after = |part: &str| part.bytes().take_while(u8::is_ascii_digit).count();
    if text.split(',').skip(1).any(|part| digits_after(part) == 3) {
        let shown = bounded(text);
        return Err(format!(
            "the comma in {shown:?} is ambiguous: leave it out, or use a point"
        ));
    }
    Ok(text.replace(',', "."))
}
