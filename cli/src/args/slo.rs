//! The SLO, from a file or from the command line.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use goodput::Config;

use crate::input::load_config;

/// What is judged where no SLO is given.
pub const NO_LIMITS: &str = "completion_only=true";

const EXAMPLE: &str = "ttft=1s,tpot=40ms";

/// `--config FILE` or `--slo LIMITS`.
#[derive(Debug, clap::Args)]
#[group(multiple = false)]
pub struct SloArgs {
    /// The service's TOML file of classes and limits
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Limits for all requests, such as ttft=1s,tpot=40ms,max_gap=5s,target=99%; a limit that
    /// grows is ttft.base=500ms,ttft.per_1k_input=100ms,ttft.max=10s
    #[arg(long, value_name = "LIMITS")]
    slo: Option<String>,
}

impl SloArgs {
    /// The configuration that was given, or else the limits in `default`, written as for `--slo`.
    pub fn or(&self, default: &str) -> anyhow::Result<Config> {
        match (&self.config, &self.slo) {
            (Some(path), _) => load_config(path),
            (None, Some(limits)) => parse_limits(limits).context("--slo"),
            (None, None) => parse_limits(default),
        }
    }

    /// The configuration that was given.
    pub fn required(&self) -> anyhow::Result<Config> {
        ensure!(
            self.is_given(),
            "there is nothing to judge by: give --config FILE or --slo {EXAMPLE}"
        );
        self.or("")
    }

    /// What to tell the reader of a result that judged completion alone, for want of an SLO.
    pub fn absence_warning(&self) -> Option<String> {
        (!self.is_given()).then(|| {
            format!("Only completion is judged. Give limits with --config FILE or --slo {EXAMPLE}.")
        })
    }

    /// The file of `--config`.
    pub fn file(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    pub fn is_given(&self) -> bool {
        self.config.is_some() || self.slo.is_some()
    }
}

/// Makes the one class `default` of `key=value` pairs. The keys are those of a class in a file,
/// and the library checks them, so the two ways cannot drift apart.
fn parse_limits(limits: &str) -> anyhow::Result<Config> {
    let mut class = toml::Table::new();
    for pair in limits.split(',').filter(|pair| !pair.trim().is_empty()) {
        let Some((key, value)) = pair.split_once('=') else {
            bail!("{pair:?} is not KEY=VALUE, as in {EXAMPLE}");
        };
        let key = key.trim().to_ascii_lowercase().replace('-', "_");
        let value = toml_value(&key, value.trim());
        // As in TOML, `ttft.base` is the key `base` of the table `ttft`.
        let (table, last_key) = match key.split_once('.') {
            Some((outer, inner)) => {
                let outer = class.entry(outer).or_insert(toml::Table::new().into());
                (outer.as_table_mut(), inner)
            }
            None => (Some(&mut class), &*key),
        };
        let is_new = table.is_some_and(|table| table.insert(last_key.to_owned(), value).is_none());
        ensure!(
            is_new,
            "{} is given twice",
            key.split('.').next().unwrap_or(&key)
        );
    }
    ensure!(!class.is_empty(), "give a limit, as in {EXAMPLE}");
    let nest =
        |key: &str, table| toml::Table::from_iter([(key.to_owned(), toml::Value::Table(table))]);
    nest("class", nest("default", class))
        .try_into()
        .map_err(|error: toml::de::Error| anyhow!("{}", error.message()))
}

fn toml_value(key: &str, text: &str) -> toml::Value {
    if key == "miss_on" {
        return text.split('+').collect::<Vec<_>>().into();
    }
    text.parse().unwrap_or_else(|_| text.into())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use goodput::Objective;

    use super::*;

    #[test]
    fn limits_make_the_one_class_default() {
        let config = parse_limits("TTFT=1s, max-gap=1.5s,target=95%,min_samples=5").unwrap();
        let slo = config.class("default").unwrap().slo();
        assert_eq!(slo.limit(Objective::Ttft), Some(Duration::from_secs(1)));
        assert_eq!(
            slo.limit(Objective::MaxGap),
            Some(Duration::from_millis(1500))
        );
        assert_eq!((slo.target(), slo.min_samples()), (0.95, 5));
    }

    #[test]
    fn bad_limits_name_their_cause() {
        for (limits, cause) in [
            ("ttft:200", "KEY=VALUE"),
            ("ttft=200", "unit"),
            ("tftt=1s", "tftt"),
            ("ttft=1s,ttft=2s", "twice"),
            ("", "give a limit"),
        ] {
            let message = parse_limits(limits).unwrap_err().to_string();
            assert!(message.contains(cause), "{limits}: {message}");
        }
    }
}
