//! Distributions of prompt and answer lengths.

use std::fmt;
use std::str::FromStr;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

/// The longest prompt or answer, in tokens.
pub const MAX_TOKENS: u32 = 1_000_000;

/// Puts the 99th percentile at about 3.4 times the mean.
const DEFAULT_SIGMA: f64 = 0.6;

/// How many tokens a prompt or an answer has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lengths {
    Fixed(u32),
    Uniform { least: u32, most: u32 },
    LogNormal { mean: u32, sigma: f64 },
}

impl Lengths {
    /// What `mean=N` gives.
    pub const fn around(mean: u32) -> Self {
        Self::LogNormal {
            mean,
            sigma: DEFAULT_SIGMA,
        }
    }

    pub fn sample(self, random: &mut impl Rng) -> u32 {
        match self {
            Self::Fixed(tokens) => tokens,
            Self::Uniform { least, most } => random.random_range(least..=most),
            Self::LogNormal { mean, sigma } => {
                let z: f64 = random.sample(StandardNormal);
                let tokens = f64::from(mean) * (sigma * z - sigma * sigma / 2.0).exp();
                (tokens.round() as u32).clamp(1, MAX_TOKENS)
            }
        }
    }
}

/// Reads a number of tokens.
pub fn parse_tokens(text: &str) -> Result<u32, String> {
    let text = text.trim();
    match text.parse() {
        Ok(tokens @ 1..=MAX_TOKENS) => Ok(tokens),
        _ => Err(format!(
            "`{text}` is not a whole number of tokens from 1 to {MAX_TOKENS}"
        )),
    }
}

impl FromStr for Lengths {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(rest) = text.strip_prefix("mean=") {
            let (mean, sigma) = match rest.split_once(",sigma=") {
                Some((mean, sigma)) => (mean, sigma.parse().unwrap_or(f64::NAN)),
                None => (rest, DEFAULT_SIGMA),
            };
            if !(0.0..=3.0).contains(&sigma) {
                return Err("sigma must be a number from 0 to 3".into());
            }
            return Ok(Self::LogNormal {
                mean: parse_tokens(mean)?,
                sigma,
            });
        }
        if let Some((least, most)) = text.split_once("..") {
            let (least, most) = (parse_tokens(least)?, parse_tokens(most)?);
            if least > most {
                return Err(format!("the range runs backwards: write {most}..{least}"));
            }
            return Ok(Self::Uniform { least, most });
        }
        parse_tokens(text)
            .map(Self::Fixed)
            .map_err(|cause| format!("{cause}; write 512, 300..1700 or mean=220"))
    }
}

impl fmt::Display for Lengths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(tokens) => write!(f, "{tokens}"),
            Self::Uniform { least, most } => write!(f, "{least}..{most}"),
            Self::LogNormal { mean, sigma } => write!(f, "mean={mean},sigma={sigma}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;

    fn draw(spec: &str) -> Vec<u32> {
        let lengths: Lengths = spec.parse().unwrap();
        assert_eq!(lengths.to_string().parse(), Ok(lengths));
        let mut random = ChaCha8Rng::seed_from_u64(1);
        (0..50_000).map(|_| lengths.sample(&mut random)).collect()
    }

    #[test]
    fn a_range_includes_both_ends() {
        let drawn = draw("300..1700");
        assert_eq!(drawn.iter().min(), Some(&300));
        assert_eq!(drawn.iter().max(), Some(&1700));
    }

    #[test]
    fn the_mean_holds_whatever_the_spread() {
        for spec in ["220", "mean=220", "mean=220,sigma=1"] {
            let mean = f64::from(draw(spec).iter().sum::<u32>()) / 50_000.0;
            assert!((mean - 220.0).abs() < 4.0, "{spec}: {mean}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for spec in [
            "",
            "0",
            "-1",
            "9..3",
            "1..",
            "2000000",
            "mean=",
            "mean=5,sigma=nan",
        ] {
            assert!(spec.parse::<Lengths>().is_err(), "{spec}");
        }
    }
}
