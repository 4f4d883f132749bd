//! What serving costs.

use anyhow::bail;

/// Prices for one run. `compare` takes a list in each, with a price for each run.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Prices, for the cost of 1,000 good requests")]
pub struct PriceArgs {
    /// Dollars for one replica for an hour
    #[arg(long, value_name = "DOLLARS", value_delimiter = ',', value_parser = parse_price)]
    price_per_hour: Vec<f64>,

    /// Dollars for a million input tokens
    #[arg(long, value_name = "DOLLARS", value_delimiter = ',', value_parser = parse_price)]
    price_input: Vec<f64>,

    /// Dollars for a million output tokens
    #[arg(long, value_name = "DOLLARS", value_delimiter = ',', value_parser = parse_price)]
    price_output: Vec<f64>,
}

/// What a run costs, in dollars. The parts add up.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    /// For all replicas together.
    pub per_second: Option<f64>,
    pub per_input_token: Option<f64>,
    pub per_output_token: Option<f64>,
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

fn parse_price(text: &str) -> Result<f64, String> {
    text.trim()
        .trim_start_matches('$')
        .parse()
        .ok()
        .filter(|price: &f64| price.is_finite() && *price >= 0.0)
        .ok_or_else(|| "a price is a number of zero or more, such as 2.50".to_owned())
}
