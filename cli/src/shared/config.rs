//! The SLO, from a file or from the command line.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use goodput::Config;

const MAX_FILE_BYTES: u64 = 1 << 20;
const EXAMPLE: &str = "ttft=1s,tpot=40ms";

/// `--config FILE` or `--slo LIMITS`.
#[derive(Debug, clap::Args)]
#[group(multiple = false)]
pub struct SloArgs {
    /// The service's TOML file of classes and limits
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Limits for all requests, such as ttft=1s,tpot=40ms,max_gap=5s,target=99%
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

    fn is_given(&self) -> bool {
        self.config.is_some() || self.slo.is_some()
    }
}

/// Reads a configuration file. Every error names the file.
pub fn load_config(path: &Path) -> anyhow::Result<Config> {
    read_small_text(path)
        .and_then(|text| Ok(Config::from_toml(&text)?))
        .with_context(|| path.display().to_string())
}

/// Reads at most 1 MiB of UTF-8, or of UTF-16 with a byte order mark.
pub(super) fn read_small_text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "the file is larger than the limit of 1 MiB"
    );
    let mut decoded = Vec::new();
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes.as_slice())
        .read_to_end(&mut decoded)?;
    String::from_utf8(decoded).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        anyhow!("line {line} is not UTF-8; save the file as UTF-8")
    })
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
        ensure!(
            class.insert(key.clone(), value).is_none(),
            "{key} is given twice"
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

/// Parses a positive duration with a unit, such as `90s` or `1m30s`, for clap.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.trim().parse::<f64>().is_ok_and(|number| number > 0.0) {
        return Err(format!("give a unit, as in {0}s or {0}ms", text.trim()));
    }
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("must be more than zero".to_owned()),
        Ok(duration) => Ok(duration),
        Err(error) => Err(format!("{error}; write it like 500ms, 60s or 5m")),
    }
}

/// Parses `5%` or `0.05`, for clap.
pub fn parse_ratio(text: &str) -> Result<f64, String> {
    let ratio = match text.trim().strip_suffix('%') {
        // Parsing with an exponent gives the same number as 0.999 would; dividing does not.
        Some(percent) => format!("{}e-2", percent.trim()).parse().ok(),
        None => text.trim().parse().ok().filter(|&ratio: &f64| ratio < 1.0),
    };
    ratio
        .filter(|ratio| ratio.is_finite() && *ratio >= 0.0)
        .ok_or_else(|| "write a percentage such as 5%, or a ratio below 1 such as 0.05".to_owned())
}

#[cfg(test)]
mod tests {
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

    #[test]
    fn a_duration_has_a_unit_and_is_positive() {
        assert_eq!(parse_duration("1m30s"), Ok(Duration::from_secs(90)));
        assert!(parse_duration("60").unwrap_err().contains("60s"));
        assert!(parse_duration("0s").unwrap_err().contains("zero"));
    }
}
