//! The gaps between the chunks of one request, reduced to what a record keeps of them.

use goodput::Record;
use goodput::snapshot::nearest_rank;

use super::list::List;
use crate::input::text::values::duration;

#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(from = "List<f64>")]
pub struct Gaps {
    pub count: u64,
    pub sum: f64,
    max: f64,
    /// By nearest rank, as the library takes it.
    p99: f64,
}

impl From<List<f64>> for Gaps {
    fn from(List(gaps): List<f64>) -> Self {
        Self::of(gaps)
    }
}

impl Gaps {
    pub fn of(mut gaps: Vec<f64>) -> Self {
        if gaps.is_empty() {
            return Self::default();
        }
        let index = nearest_rank(gaps.len(), 0.99);
        Self {
            count: gaps.len() as u64,
            sum: gaps.iter().sum(),
            max: gaps.iter().copied().fold(0.0, f64::max),
            p99: *gaps.select_nth_unstable_by(index, f64::total_cmp).1,
        }
    }

    /// Gives them to a record that has a first chunk. `unit` is theirs, in milliseconds.
    pub fn fill_in(self, record: &mut Record, unit: f64) {
        let time = |gap: f64| duration(gap * unit).filter(|_| self.count > 0);
        record.chunks = Some(self.count + 1);
        record.max_gap = time(self.max);
        record.p99_gap = time(self.p99);
    }
}
