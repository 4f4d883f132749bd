//! Adding up the metrics of several monitors.

use std::collections::{BTreeMap, HashMap};

use super::{Family, Histogram, Metrics};
use crate::metric;

/// How the values of a gauge in two replicas make one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Combine {
    Sum,
    Largest,
    /// A setting, which is unknown if the replicas differ.
    Same,
    /// A ratio or a percentile, which needs the counts that it came from.
    LeaveOut,
}

impl Combine {
    /// The rule for a gauge, by its full name.
    pub(crate) fn of(name: &str) -> Self {
        let rules = [
            (metric::LONGEST_SILENCE_SECONDS, Self::Largest),
            (metric::BREAKER_STATE, Self::Largest),
            (metric::ADMISSION_REFUSING, Self::Largest),
            // The cautious ratio's name ends so too.
            (metric::DEMAND_RATIO, Self::Largest),
            // The name of a label's progress ends so too.
            (metric::PROGRESS_STATE, Self::Largest),
            (metric::SLO_TARGET_RATIO, Self::Same),
            (metric::SLO_LIMIT_SECONDS, Self::Same),
            (metric::SLO_ATTAINMENT_RATIO, Self::LeaveOut),
            (metric::SLO_BURN_RATE, Self::LeaveOut),
            (metric::SLO_BUDGET_REMAINING_RATIO, Self::LeaveOut),
            (metric::RECENT_PERCENTILE_SECONDS, Self::LeaveOut),
            (metric::RECENT_PERCENTILE_TOKENS, Self::LeaveOut),
        ];
        let rule = rules.into_iter().find(|(end, _)| name.ends_with(end));
        rule.map_or(Self::Sum, |(_, rule)| rule)
    }

    pub(crate) fn apply(self, own: f64, other: f64) -> Option<f64> {
        match self {
            Self::Sum => Some(own + other),
            Self::Largest => Some(own.max(other)),
            Self::Same => (own == other).then_some(own),
            Self::LeaveOut => None,
        }
    }
}

impl Metrics {
    /// Adds another replica's metrics to these.
    ///
    /// Counters, open requests and goodput add up. The longest silence, progress, demand and a
    /// breaker's state take the larger value. Histograms keep the bucket edges that both have. A target or a limit
    /// becomes unknown if the two replicas differ on it. Attainment, burn rate and the budget are
    /// left out, so work them out from the counters.
    pub fn merge(&mut self, other: &Self) {
        *self = Self::sum([std::mem::take(self), other.clone()]);
        self.gauges
            .retain(|name, _| Combine::of(name) != Combine::LeaveOut);
    }

    /// All of `parts` on one page. A ratio that two of them have is unknown.
    pub(crate) fn sum(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            append(&mut all.counters, part.counters);
            append(&mut all.gauges, part.gauges);
            append(&mut all.histograms, part.histograms);
        }
        add_up(&mut all.counters, |_, own, other| {
            *own = own.saturating_add(other);
        });
        add_up(&mut all.gauges, |name, own, other| {
            let both = own.zip(other);
            *own = both.and_then(|(own, other)| Combine::of(name).apply(own, other));
        });
        all.add_up_histograms();
        all
    }

    pub(crate) fn add_up_histograms(&mut self) {
        add_up(&mut self.histograms, |_, own, other| own.add(&other));
    }
}

fn append<V>(own: &mut BTreeMap<String, Family<V>>, others: BTreeMap<String, Family<V>>) {
    for (name, mut other) in others {
        match own.get_mut(&name) {
            Some(family) => family.series.append(&mut other.series),
            None => drop(own.insert(name, other)),
        }
    }
}

/// Makes one series of all that have the same labels.
fn add_up<V>(families: &mut BTreeMap<String, Family<V>>, add: impl Fn(&str, &mut V, V)) {
    for (name, family) in families {
        let mut places = HashMap::new();
        for series in std::mem::take(&mut family.series) {
            // A page from elsewhere may list the same labels in another order.
            let mut labels = series.labels.clone();
            labels.sort_unstable();
            let place = *places.entry(labels).or_insert(family.series.len());
            match family.series.get_mut(place) {
                Some(known) => {
                    add(name, &mut known.value, series.value);
                    let both = known.exemplar.take().into_iter().chain(series.exemplar);
                    known.exemplar = both.max_by_key(|exemplar| exemplar.at);
                }
                None => family.series.push(series),
            }
        }
    }
}

impl Histogram {
    fn add(&mut self, other: &Self) {
        self.buckets.retain_mut(|(edge, count)| {
            let found = other
                .buckets
                .binary_search_by(|(theirs, _)| theirs.total_cmp(edge));
            let shared = found.ok().and_then(|index| other.buckets.get(index));
            shared.is_some_and(|(_, more)| {
                *count = count.saturating_add(*more);
                true
            })
        });
        self.count = self.count.saturating_add(other.count);
        self.sum += other.sum;
    }
}
