//! Giving the sinks each count, and from time to time the gauges and the counters that stand still.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::histograms::GAPS;
use super::{ClassStore, Count, LabelSet, Store, at_or_added};
use crate::collect::{Family, borrowed};
use crate::push::{CounterHandle, HistogramHandle, Sink, Title};
use crate::support::lock::lock;
use crate::support::micros;
use crate::support::users_code::contained;

/// An exporter with an idle timeout forgets a series that does not change, and its handle is then
/// dead for good. So a handle that has been idle for this long is asked for again.
const IDLE_HANDLE: u64 = micros::SECOND;
/// In how many renewals every label set has its turn, and the most sets that one renewal takes.
const TURNS: usize = 10;
const MAX_RENEWED_SETS: usize = 128;

type Gauges = BTreeMap<String, Family<Option<f64>>>;
type Levels<'a> = BTreeMap<(Title<'a>, &'a [(String, String)]), Option<Option<f64>>>;

/// One recorder's handles for one label set, each at its place and with its last use. A thread
/// takes them out of the set while it uses them, so that the recorder runs under no lock.
pub(super) struct Handles {
    sink: usize,
    recorder: usize,
    counters: Vec<Option<(u64, CounterHandle)>>,
    histograms: Vec<Option<(u64, HistogramHandle)>>,
}

/// What the sinks have been given.
#[derive(Default)]
pub(super) struct Pushed {
    recorders: Vec<Option<usize>>,
    gauges: Arc<Gauges>,
    /// How many label sets have had their counters shown, and whose turn is next.
    shown_sets: usize,
    next_set: usize,
}

impl Store {
    /// Says whether any sink has a recorder.
    pub(crate) fn push(&self, count: Count<'_>) -> bool {
        let mut is_taken = false;
        for (index, sink) in self.sinks.iter().enumerate() {
            contained(|| {
                let Some(recorder) = sink.recorder() else {
                    return;
                };
                is_taken = true;
                let idle = {
                    let mut idle = lock(&count.set.handles);
                    let place = idle.iter().position(|handles| handles.sink == index);
                    place.map(|place| idle.swap_remove(place))
                };
                let usable = idle.filter(|handles| handles.recorder == recorder);
                let mut handles = usable.unwrap_or_else(|| {
                    // So that the other counters are at zero beside the first that is not.
                    show_counters(&**sink, count.class, &count.set);
                    Handles {
                        sink: index,
                        recorder,
                        counters: Vec::new(),
                        histograms: Vec::new(),
                    }
                });
                self.push_with(&mut handles, &**sink, &count);
                lock(&count.set.handles).push(handles);
            });
        }
        is_taken
    }

    fn push_with(&self, handles: &mut Handles, sink: &dyn Sink, count: &Count<'_>) {
        let now = count.at;
        for &(place, amount) in &count.amounts {
            if let Some(name) = count.class.counters.names.get(place) {
                let register = || sink.counter(name.title(), &name.labels(&count.set.labels()));
                alive(at_or_added(&mut handles.counters, place), now, register)(amount);
            }
        }
        let mut record = |place, values: &mut dyn Iterator<Item = u64>| {
            let Some(of) = self.histograms.family(place) else {
                return;
            };
            let register = || {
                let stages = lock(&self.catalog).stage_labels.clone();
                let labels = count.set.of_histograms().labels();
                let labels = self.histograms.labels(place, &labels, &stages);
                sink.histogram(of.title(), &labels, of.ladder.bounds())
            };
            let handle = alive(at_or_added(&mut handles.histograms, place), now, register);
            values.for_each(|value| handle(of.ladder.exported(value)));
        };
        for (place, value) in count.exported_samples() {
            record(place, &mut [value].into_iter());
        }
        if let Some(gaps) = count.exported_gaps() {
            record(GAPS, &mut gaps.iter().map(|&gap| gap.into()));
        }
    }

    /// Gives the sinks what no request has. That includes what has not changed, which
    /// an exporter with an idle timeout would forget.
    pub(crate) fn push_the_rest(&self, gauges: impl FnOnce() -> Gauges) {
        let recorders: Vec<_> = self.sinks.iter().map(|sink| sink.recorder()).collect();
        let listening = self.sinks.iter().zip(&recorders);
        let sinks: Vec<_> = listening
            .filter_map(|(sink, recorder)| Some((&**sink, (*recorder)?)))
            .collect();
        if sinks.is_empty() {
            return;
        }
        let gauges = Arc::new(gauges());
        let mut pushed = lock(&self.pushed);
        if pushed.recorders != recorders {
            (pushed.recorders, pushed.shown_sets) = (recorders, 0);
        }
        let earlier = std::mem::replace(&mut pushed.gauges, Arc::clone(&gauges));
        let sets = self.sets_to_show(&mut pushed);
        drop(pushed);

        let extras = self.take_extra_counts();
        for (sink, recorder) in sinks {
            contained(|| {
                for (class, set) in &sets {
                    show_counters(sink, class, set);
                }
                for ((title, labels), own) in levels(&gauges, &earlier) {
                    let gauge = (recorder, title.0.into(), labels.into());
                    sink.set_gauge(title, &borrowed(labels), self.twin.level(gauge, own));
                }
                for (extra, more) in &extras {
                    sink.counter(extra.title(), &extra.labels())(*more);
                }
            });
        }
    }

    /// Each new label set, and the older ones whose turn it is.
    fn sets_to_show(&self, pushed: &mut Pushed) -> Vec<(Arc<ClassStore>, Arc<LabelSet>)> {
        let catalog = lock(&self.catalog);
        let old = std::mem::replace(&mut pushed.shown_sets, catalog.sets.len());
        let turns = old.div_ceil(TURNS).min(MAX_RENEWED_SETS);
        let again = (0..old).cycle().skip(pushed.next_set).take(turns);
        pushed.next_set = (pushed.next_set + turns) % old.max(1);
        let due = again.chain(old..catalog.sets.len()).filter_map(|index| {
            let set = catalog.sets.get(index)?;
            Some((Arc::clone(catalog.classes.get(set.class)?), Arc::clone(set)))
        });
        due.collect()
    }
}

fn alive<H>(held: &mut Option<(u64, H)>, now: u64, register: impl FnOnce() -> H) -> &H {
    let recent = held.take().filter(|(used, _)| now < *used + IDLE_HANDLE);
    let handle = recent.map_or_else(register, |(_, handle)| handle);
    &held.insert((now, handle)).1
}

/// Puts on the page each counter that the config can add to, or keeps it there.
fn show_counters(sink: &dyn Sink, class: &ClassStore, set: &LabelSet) {
    let (names, labels) = (class.counters.names.iter(), set.labels());
    for name in names.filter(|name| name.is_shown_at_zero && set.has_counters) {
        sink.counter(name.title(), &name.labels(&labels))(0);
    }
}

/// Every gauge of `now` with its level, and with `None` each one of `earlier` that is gone.
fn levels<'a>(now: &'a Gauges, earlier: &'a Gauges) -> Levels<'a> {
    let mut levels = Levels::new();
    for (gauges, is_there) in [(earlier, false), (now, true)] {
        for (name, family) in gauges {
            for series in &family.series {
                let gauge = ((&**name, &*family.help), &*series.labels);
                levels.insert(gauge, is_there.then_some(series.value));
            }
        }
    }
    levels
}
