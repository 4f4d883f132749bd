//! What serving costs.

use anyhow::bail;

use super::parse;
use crate::analysis::Prices;

/// Prices for one run. `compare` takes a list in each, with a price for each run.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Prices, for the cost of 1,000 good requests")]
pub struct PriceArgs {
    /// Dollars for one replica for an hour
    #[arg(long, value_name = "DOLLARS", value_delimiter = ',', value_parser = parse::price)]
    price_per_hour: Vec<f64>,

    /// Dollars for a million input tokens
    #[arg(long, value_name = "DOLLARS", value_delimiter = ',', value_parser = parse::price)]
    price_input: Vec<f64>,

    /// Dollars for a million output tokens
    #[arg(long, value_name = "DOLLARS", value_delimiter = ',', value_parser = parse::price)]
    price_output: Vec<f64>,
}

impl PriceArgs {
    pub fn prices(&self, replicas: u32) -> anyhow::Result<Prices> {
        self.prices_of_run(0, 1, replicas)
    }

    /// The prices of the run at `index` among `runs`.
    pub fn prices_of_run(
        &self,
        index: usize,
        runs: usize,
        replicas: u32,
    ) -> anyhow::Result<Prices> {
        let pick = |flag, values| Self::one_or_each(flag, values, index, runs);
        Ok(Prices {
            per_second: pick("--price-per-hour", &self.price_per_hour)?
                .map(|price| price * f64::from(replicas) / 3600.0),
            per_input_token: pick("--price-input", &self.price_input)?.map(|price| price / 1e6),
            per_output_token: pick("--price-output", &self.price_output)?.map(|price| price / 1e6),
        })
    }

    /// The value for one run of an option that has one value for all runs, or one for each.
    pub fn one_or_each<T: Copy>(
        flag: &str,
        values: &[T],
        index: usize,
        runs: usize,
    ) -> anyhow::Result<Option<T>> {
        match values {
            [] => Ok(None),
            [value] => Ok(Some(*value)),
            _ if values.len() == runs => Ok(values.get(index).copied()),
            _ if runs == 1 => bail!("{flag} takes one number, with a point for decimals"),
            _ => bail!("{flag} takes one number, or one for each of the {runs} runs"),
        }
    }
}
