//! How true the estimate of capacity is, and how an autoscaler fares on it. All is in virtual time.
//!
//! `cargo bench -p goodput-cli --bench headroom -- PART...` runs the named parts, or all.

mod curves;
mod day;
mod fleet;
mod server;
mod shapes;

use anyhow::Result;

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without the flag.
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|arg| arg.starts_with('-'));
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let parts = [
        ("shapes", shapes::run as fn() -> Result<()>),
        ("curves", curves::run),
        ("day", day::run),
    ];
    for (name, part) in parts {
        if names.is_empty() || names.iter().any(|asked| asked == name) {
            println!("{name}");
            part()?;
        }
    }
    Ok(())
}

/// The highest value in the range that `holds`, after this many halvings.
fn highest([mut held, mut broke]: [f64; 2], steps: u32, mut holds: impl FnMut(f64) -> bool) -> f64 {
    for _ in 0..steps {
        let middle = (held * broke).sqrt();
        match holds(middle) {
            true => held = middle,
            false => broke = middle,
        }
    }
    held
}

/// The least and the greatest error of estimates, and how many were called a ceiling.
fn errors(estimates: &[(f64, bool)], capacity: f64) -> String {
    let errors = || estimates.iter().map(|it| 100.0 * (it.0 / capacity - 1.0));
    format!(
        "{:+.0}% to {:+.0}%, a ceiling in {} of {}",
        errors().fold(f64::NAN, f64::min),
        errors().fold(f64::NAN, f64::max),
        estimates.iter().filter(|it| it.1).count(),
        estimates.len(),
    )
}
