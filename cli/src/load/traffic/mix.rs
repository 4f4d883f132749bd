//! `--mix`: several classes of request in one run.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::ensure;
use rand::{Rng, RngExt};

use super::content::parse_turns;
use super::lengths::Lengths;
use crate::args::parse;

const EXAMPLE: &str = "batch=20%,prompt-tokens=8000,output-tokens=mean=900";
/// Lets three classes have 33% each.
const PERCENT_TOLERANCE: f64 = 1.5;

/// One class of a mix. What it leaves open is as for the whole run.
#[derive(Debug, Clone, PartialEq)]
pub struct Part {
    pub class: Arc<str>,
    pub(super) weight: f64,
    is_percent: bool,
    pub prompt_tokens: Option<Lengths>,
    pub output_tokens: Option<Lengths>,
    pub(super) turns: Option<u32>,
}

impl FromStr for Part {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut pairs: Vec<(String, String)> = Vec::new();
        for piece in text.split(',') {
            let (key, value) = parse::pair(piece).map_err(|_| format!("write it as {EXAMPLE}"))?;
            match pairs.last_mut() {
                // The comma belongs to the lengths before it.
                Some((_, lengths)) if key == "sigma" => *lengths += &format!(",sigma={value}"),
                _ => pairs.push((key, value.trim().into())),
            }
        }
        let (class, weight) = pairs.remove(0);
        let mut part = Self {
            class: class.into(),
            weight: parse::positive(weight.trim_end_matches('%'))?,
            is_percent: weight.ends_with('%'),
            prompt_tokens: None,
            output_tokens: None,
            turns: None,
        };
        for (key, value) in pairs {
            let was_set = match key.to_lowercase().replace('_', "-").as_str() {
                "prompt-tokens" => part.prompt_tokens.replace(value.parse()?).is_some(),
                "output-tokens" => part.output_tokens.replace(value.parse()?).is_some(),
                "turns" => part.turns.replace(parse_turns(&value)?).is_some(),
                _ => {
                    return Err(format!(
                        "a class can set prompt-tokens, output-tokens and turns, but not `{key}`; \
                         give each class a --mix of its own"
                    ));
                }
            };
            if was_set {
                return Err(format!("{key} is given twice"));
            }
        }
        Ok(part)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.is_percent { "%" } else { "" };
        write!(f, "{}={}{unit}", self.class, self.weight)?;
        if let Some(lengths) = self.prompt_tokens {
            write!(f, ",prompt-tokens={lengths}")?;
        }
        if let Some(lengths) = self.output_tokens {
            write!(f, ",output-tokens={lengths}")?;
        }
        self.turns
            .map_or(Ok(()), |turns| write!(f, ",turns={turns}"))
    }
}

pub fn total_weight(mix: &[Part]) -> f64 {
    mix.iter().map(|part| part.weight).sum()
}

pub fn check(mix: &[Part]) -> anyhow::Result<()> {
    let percents = mix.iter().filter(|part| part.is_percent).count();
    if percents == 0 {
        return Ok(());
    }
    ensure!(
        percents == mix.len(),
        "give every class of --mix a percentage, or every class a plain weight"
    );
    let total = total_weight(mix);
    ensure!(
        (total - 100.0).abs() <= PERCENT_TOLERANCE,
        "the shares of --mix add up to {total}%, not 100%"
    );
    Ok(())
}

/// One part, by its weight. There is none without a mix.
pub fn choose<'a>(mix: &'a [Part], random: &mut impl Rng) -> Option<&'a Part> {
    let mut left = random.random::<f64>() * total_weight(mix);
    let chosen = mix.iter().find(|part| {
        left -= part.weight;
        left < 0.0
    });
    chosen.or(mix.last())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_reads_back_as_it_is_shown() {
        let text = "batch=20%,prompt-tokens=mean=800,sigma=1,output-tokens=5..9,turns=2";
        assert_eq!(text.parse::<Part>().unwrap().to_string(), text);
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("chat", "write it as"),
            ("chat=0", "above zero"),
            ("chat=80%,batch=20%", "a --mix of its own"),
            ("chat=1,turns=2,turns=3", "twice"),
            ("chat=1,prompt-tokens=9..3", "backwards"),
        ] {
            let message = text.parse::<Part>().unwrap_err();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
