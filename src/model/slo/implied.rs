//! The limits that follow from those that were written down.

use std::num::NonZeroU64;
use std::time::Duration;

use super::{Bounds, Slo};
use crate::support::micros::{self, MINUTE, SECOND};
use crate::{Objective, Record};

/// No mean sees a hang, so a stream may be silent for only this long unless its SLO says otherwise.
pub(crate) const SILENCE: u64 = 30 * SECOND;
/// When a call with no output yet is given up on, if nothing shows how long it may take.
const LONGEST_START: u64 = 10 * MINUTE;

impl Slo {
    /// Whether this [limit](Self::limit) was not given, but follows from the others. Only a
    /// `max_gap` can: an implied `ttft` or `e2e` is among the [objectives](Self::objectives), but has no
    /// limit of its own.
    pub fn is_implied(&self, objective: Objective) -> bool {
        objective == Objective::MaxGap && self.has_implied_gap
    }

    /// Whether a stream may take this long for each token: by the limit on `tpot`, or else by the
    /// reading pace if `reader_wait` is limited, or else by one second.
    pub fn allows_pace(&self, pace: Duration) -> bool {
        let (_, limit) = self.first_and_pace(|objective| self.limit_micros(objective));
        micros::round(pace) <= limit.unwrap_or(SECOND)
    }

    pub(super) fn imply_max_gap(&mut self) {
        let sees_a_hang = [Objective::MaxGap, Objective::E2e].map(|it| self.limited.contains(it));
        if !self.limited.is_empty() && sees_a_hang == [false; 2] {
            self.set_implied_gap(Some(self.implied_gap()));
        }
    }

    /// The silence that is a hang where no `max_gap` says.
    pub(crate) fn implied_gap(&self) -> u64 {
        let limits = self.limited.iter().filter_map(|it| self.limit_micros(it));
        limits.fold(SILENCE, u64::max)
    }

    /// A tier does not call a silence a hang while its class allows that silence.
    pub(super) fn relax_implied_gap(&mut self, main: &Self) {
        let own = self.limit_micros(Objective::MaxGap);
        if self.has_implied_gap && !main.limited.is_empty() {
            let allowed = main.limit_micros(Objective::MaxGap);
            self.set_implied_gap(allowed.and(own.max(allowed)));
        }
    }

    fn set_implied_gap(&mut self, limit: Option<u64>) {
        if let Some(slot) = self.limits.get_mut(Objective::MaxGap) {
            *slot = limit.and_then(NonZeroU64::new);
        }
        self.has_implied_gap = limit.is_some();
        self.limited = self.limits.that_are_set();
    }

    /// The wait for a first token that is a hang, in a class that minds a silence but has no limit
    /// which would see that one.
    #[inline]
    pub(crate) fn implied_ttft(&self) -> Option<u64> {
        use Objective::{E2e, MaxGap, Ttfa, Ttft, Ttlt};
        let sees_the_start = [Ttft, Ttfa, Ttlt, E2e].map(|it| self.limited.contains(it));
        let gap = self.limit_micros(MaxGap)?;
        (sees_the_start == [false; 4]).then_some(gap.max(LONGEST_START))
    }

    /// That limit, for a stream that has broken it. It asks nothing of any other record.
    pub(super) fn broken_start(&self, record: &Record) -> Option<Bounds> {
        let most = self.implied_ttft()?;
        let silent_to_the_end = record.e2e.filter(|_| record.chunks == Some(0));
        let waited = micros::round(record.ttft.or(silent_to_the_end)?);
        (waited > most).then_some(Bounds { least: most, most })
    }

    /// Whether a call that asks for no stream gets the time that a stream would get.
    pub(crate) fn implies_e2e(&self) -> bool {
        let totals = [Objective::E2e, Objective::Ttlt].map(|it| self.limited.contains(it));
        !self.limited.is_empty() && totals == [false; 2]
    }

    /// The time past which such a call has missed, however many tokens it turns out to have.
    pub(crate) fn unstreamed_deadline(&self, target_tokens: Option<u64>) -> u64 {
        let most = |objective| self.limit_micros(objective);
        let (first, pace) = self.first_and_pace(most);
        let unknown = || first.unwrap_or(0).max(LONGEST_START);
        stream_time(first, pace, target_tokens).unwrap_or_else(unknown)
    }

    /// The time that a stream would get for the tokens of this record.
    pub(super) fn unstreamed_bounds(&self, record: &Record) -> Bounds {
        let deadline = self.unstreamed_deadline(record.target_tokens);
        let per_choice = |tokens: u64| tokens.div_ceil(record.choices.unwrap_or(1).max(1));
        let (first, pace) = self.first_and_pace(|it| Some(self.stated_bounds(it, record)?.least));
        let tokens = per_choice(record.output_tokens.unwrap_or(0)).saturating_sub(1);
        let decoding = pace.unwrap_or(0).saturating_mul(tokens);
        let least = first.unwrap_or(0).saturating_add(decoding);

        let (first, pace) = self.first_and_pace(|it| Some(self.stated_bounds(it, record)?.most));
        let most = stream_time(first, pace, record.counted_output().map(per_choice));
        Bounds {
            least: least.min(deadline),
            most: most.map_or(deadline, |most| most.min(deadline)),
        }
    }

    fn first_and_pace(
        &self,
        limit: impl Fn(Objective) -> Option<u64>,
    ) -> (Option<u64>, Option<u64>) {
        let reading = || limit(Objective::ReaderWait).and(Some(micros::round(self.reading_pace())));
        (
            limit(Objective::Ttft).or_else(|| limit(Objective::Ttfa)),
            limit(Objective::Tpot).or_else(reading),
        )
    }
}

/// `None` if a term is unknown.
fn stream_time(first: Option<u64>, pace: Option<u64>, tokens: Option<u64>) -> Option<u64> {
    let decoding = match tokens? {
        0 | 1 => 0,
        tokens => pace?.saturating_mul(tokens - 1),
    };
    Some(first?.saturating_add(decoding))
}
