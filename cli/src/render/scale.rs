//! One axis of a chart: from values to positions, with round ticks.

use super::format;

/// The least value on a logarithmic axis, where zero has no place.
const LOG_FLOOR: f64 = 1e-3;

/// Values that are all below this are drawn as zero, since smaller steps could round to none.
const SMALLEST_RANGE: f64 = 1e-12;

const DAY: f64 = 86_400.0;
const CLOCK_STEPS: [u32; 16] = [
    1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200,
];

#[derive(Debug)]
pub(super) struct Scale {
    logarithmic: bool,
    clock_origin: Option<f64>,
    /// Ascending, and at least two: the first and the last are the ends of the axis.
    pub ticks: Vec<f64>,
}

impl Scale {
    /// An axis that holds `values`. A linear one starts at zero.
    pub fn new(values: impl Iterator<Item = f64>, logarithmic: bool) -> Self {
        let (low, high) = values.fold((f64::MAX, 0.0_f64), |(low, high), value| {
            (low.min(value), high.max(value))
        });
        let high = if high > SMALLEST_RANGE { high } else { 1.0 };
        let ticks = if logarithmic {
            log_ticks(low.min(high).max(LOG_FLOOR), high.max(LOG_FLOOR))
        } else {
            linear_ticks(high)
        };
        Self {
            logarithmic,
            clock_origin: None,
            ticks,
        }
    }

    /// Seconds after the Unix time `origin`, up to `high`, with ticks at round clock times.
    pub fn of_clock(origin: f64, high: f64) -> Self {
        let mut steps = CLOCK_STEPS.into_iter().map(f64::from);
        let step = steps
            .find(|step| high / step <= 5.0)
            .unwrap_or((high / 5.0 / DAY).ceil() * DAY);
        let first = (origin / step).floor() * step - origin;
        let count = ((high - first) / step).ceil().max(1.0) as u32;
        Self {
            logarithmic: false,
            clock_origin: Some(origin),
            ticks: (0..=count)
                .map(|index| first + f64::from(index) * step)
                .collect(),
        }
    }

    /// Where `value` lies, from 0 to 1.
    pub fn position(&self, value: f64) -> f64 {
        let bend = |value: f64| {
            if self.logarithmic {
                value.max(LOG_FLOOR).ln()
            } else {
                value
            }
        };
        let (low, high) = (bend(self.ticks[0]), bend(self.ticks[self.ticks.len() - 1]));
        ((bend(value) - low) / (high - low)).clamp(0.0, 1.0)
    }

    pub fn label(&self, tick: f64) -> String {
        if let Some(origin) = self.clock_origin {
            let format = match self.ticks[1] - self.ticks[0] {
                ..59.0 => "%H:%M:%S",
                ..43_000.0 => "%H:%M",
                _ => "%m-%d %H:%M",
            };
            let time = jiff::Timestamp::from_second((origin + tick).round() as i64);
            return time
                .map(|time| time.strftime(format).to_string())
                .unwrap_or_default();
        }
        let text = format::number(tick);
        if text.contains('.') {
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        } else {
            text
        }
    }
}

fn linear_ticks(high: f64) -> Vec<f64> {
    let decade = 10_f64.powf((high / 6.0).log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * decade)
        .find(|step| high / step <= 6.0)
        .unwrap_or(10.0 * decade);
    let steps = (high / step - 1e-9).ceil().max(1.0) as u32;
    (0..=steps).map(|index| f64::from(index) * step).collect()
}

fn log_ticks(low: f64, high: f64) -> Vec<f64> {
    let factors: &[f64] = match high / low {
        ..200.0 => &[1.0, 2.0, 5.0],
        200.0..5000.0 => &[1.0, 3.0],
        _ => &[1.0],
    };
    let decades = low.log10().floor() as i32 - 1..=high.log10().ceil() as i32 + 1;
    let all: Vec<f64> = decades
        .flat_map(|decade| {
            factors
                .iter()
                .map(move |factor| factor * 10_f64.powi(decade))
        })
        .collect();
    let first = all.partition_point(|&tick| tick < low) - 1;
    let last = all.partition_point(|&tick| tick <= high).min(all.len() - 1);
    all[first..=last].to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_enclose_the_values() {
        let ticks = |values: &[f64], log| Scale::new(values.iter().copied(), log).ticks;
        assert_eq!(
            ticks(&[3.0, 97.0], false),
            [0.0, 20.0, 40.0, 60.0, 80.0, 100.0]
        );
        assert_eq!(ticks(&[12.0, 70.0], true), [10.0, 20.0, 50.0, 100.0]);
        assert_eq!(ticks(&[10.0], true), [5.0, 10.0, 20.0]);
        for log in [false, true] {
            for values in [&[][..], &[0.0], &[5e-324]] {
                assert!(
                    Scale::new(values.iter().copied(), log)
                        .position(0.0)
                        .is_finite()
                );
            }
        }
    }
}
