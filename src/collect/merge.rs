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
    /// A ratio, which needs its numerator and denominator.
    LeaveOut,
}

impl Combine {
    /// The rule for a gauge, by its full name.
    pub(crate) fn of(name: &str) -> Self {
        let rules = [
            (metric::LONGEST_SILENCE_SECONDS, Self::Largest),
            (metric::BREAKER_STATE, Self::Largest),
            (metric::SLO_TARGET_RATIO, Self::Same),
            (metric::SLO_LIMIT_SECONDS, Self::Same),
            (metric::SLO_ATTAINMENT_RATIO, Self::LeaveOut),
            (metric::SLO_BURN_RATE, Self::LeaveOut),
            (metric::SLO_BUDGET_REMAINING_RATIO, Self::LeaveOut),
        ];
        let rule = rules.into_iter().find(|(end, _)| name.ends_with(end));
        rule.map_or(Self::Sum, |(_, rule)| rule)
    }

    fn apply(self, own: f64, other: f64) -> Option<f64> {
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
    /// Counters, open requests and goodput add up. The longest silence and a breaker's state take
    /// the larger value. Histograms keep the bucket edges that both have. A target or a limit
    /// becomes unknown if the two replicas differ on it. Attainment, burn rate and the budget are
    /// left out, so work them out from the counters.
    pub fn merge(&mut self, other: &Self) {
        merge(&mut self.counters, &other.counters, |_, own, other| {
            *own = own.saturating_add(*other);
        });
        merge(&mut self.histograms, &other.histograms, |_, own, other| {
            own.add(other)
        });
        merge(&mut self.gauges, &other.gauges, |name, own, other| {
            *own = own
                .zip(*other)
                .and_then(|(own, other)| Combine::of(name).apply(own, other));
        });
        self.gauges
            .retain(|name, _| Combine::of(name) != Combine::LeaveOut);
    }
}

fn merge<V: Clone>(
    own: &mut BTreeMap<String, Family<V>>,
    others: &BTreeMap<String, Family<V>>,
    add: impl Fn(&str, &mut V, &V),
) {
    // A page from elsewhere may list the same labels in another order.
    let key = |labels: &[(String, String)]| BTreeMap::from_iter(labels.iter().cloned());
    for (name, other) in others {
        let Some(family) = own.get_mut(name) else {
            own.insert(name.clone(), other.clone());
            continue;
        };
        let keys = family.series.iter().map(|series| key(&series.labels));
        let places: HashMap<_, _> = keys.zip(0..).collect();
        for series in &other.series {
            let place: Option<&usize> = places.get(&key(&series.labels));
            match place.and_then(|&place| family.series.get_mut(place)) {
                Some(known) => add(name, &mut known.value, &series.value),
                None => family.series.push(series.clone()),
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
