//! Trace ids, the exemplars that they give, and the page that shows those.

use goodput::collect::{Format, Metrics};
use goodput::{Outcome, Record, Tracker};

use crate::rig::{Rig, chat};

const ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const OTHER: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "00f067aa0ba902b7";

fn start(rig: &Rig, id: &str) -> Tracker {
    let tracker = rig.monitor.start();
    tracker.handle().set_trace_id(id);
    tracker
}

/// The last label of each series that has an exemplar, and the exemplar's id.
fn exemplars(metrics: &Metrics) -> Vec<(&str, &str)> {
    let series = metrics.counters.values().flat_map(|family| &family.series);
    series
        .filter_map(|it| Some((&*it.labels.last()?.1, &*it.exemplar.as_ref()?.trace_id)))
        .collect()
}

#[test]
fn a_traceparent_is_read_as_the_w3c_says() {
    let rig = Rig::new(chat());
    let read = |value: &str| {
        let done = start(&rig, value).finish(Outcome::Failed);
        let record: Record = serde_json::from_value(serde_json::to_value(&done).unwrap()).unwrap();
        assert_eq!(record.trace_id.as_deref().unwrap_or(ID), ID);
        record.trace_id.map(|_| record.trace_sampled)
    };
    for (value, sampled) in [
        (ID.to_owned(), None),
        (format!("00-{ID}-{PARENT}-01"), None),
        (format!(" 00-{ID}-{PARENT}-09\t"), None),
        (format!("00-{ID}-{PARENT}-02"), Some(false)),
        (format!("cc-{ID}-{PARENT}-01-what-comes-later"), None),
    ] {
        assert_eq!(read(&value), Some(sampled), "{value}");
    }
    for value in [
        String::new(),
        "0".repeat(32),
        ID.to_uppercase(),
        format!("00-{}-{PARENT}-01", "0".repeat(32)),
        format!("00-{ID}-{}-01", "0".repeat(16)),
        format!("00-{ID}0-{PARENT}-01"),
        format!("00-{ID}-{PARENT}"),
        format!("00-{ID}-{PARENT}-+1"),
        format!("00-{ID}-{PARENT}-01-"),
        format!("cc-{ID}-{PARENT}-01.later"),
        format!("ff-{ID}-{PARENT}-01"),
        format!("0-{ID}-{PARENT}-01"),
        format!("00-{}-{PARENT}-01", "é".repeat(16)),
    ] {
        assert_eq!(read(&value), None, "{value}");
    }
}

#[test]
fn a_miss_has_its_exemplar_while_it_is_open() {
    let rig = Rig::new(chat());
    let hung = start(&rig, ID);
    assert_eq!(exemplars(&rig.monitor.collect()), []);
    rig.wait(1001);
    assert_eq!(
        exemplars(&rig.monitor.collect()),
        [("miss", ID), ("ttft", ID)]
    );

    start(&rig, OTHER).finish(Outcome::Failed);
    hung.finish(Outcome::TimedOut);
    let latest = [("miss", OTHER), ("ttft", ID), ("completion", ID)];
    assert_eq!(exemplars(&rig.monitor.collect()), latest);
}

#[test]
fn no_exemplar_leads_to_a_good_request_or_to_no_trace() {
    let rig = Rig::toml("class.chat = { ttft = '1s', tier.quick.ttft = '10ms' }");
    let mut good = start(&rig, ID);
    rig.wait(500);
    rig.monitor.upkeep();
    good.tokens(1);
    assert!(good.finish(Outcome::Completed).verdict().is_good());

    let unsampled = start(&rig, &format!("00-{ID}-{PARENT}-00"));
    rig.wait(2000);
    rig.monitor.upkeep();
    unsampled.finish(Outcome::Failed);

    let mut record = Record::default();
    (record.outcome, record.trace_id) = (Outcome::Failed, Some("any text".into()));
    rig.monitor.submit(record).unwrap();
    assert_eq!(exemplars(&rig.monitor.collect()), []);
}

#[test]
fn a_merge_keeps_the_later_exemplar() {
    let [mut earlier, later] = [ID, OTHER].map(|id| {
        let rig = Rig::new(chat());
        start(&rig, id).finish(Outcome::Failed);
        let json = serde_json::to_value(rig.monitor.collect()).unwrap();
        serde_json::from_value::<Metrics>(json).unwrap()
    });
    let series = earlier.counters.values_mut().flat_map(|it| &mut it.series);
    for exemplar in series.filter_map(|it| it.exemplar.as_mut()) {
        exemplar.at = std::time::UNIX_EPOCH;
    }
    for (mut one, other) in [(earlier.clone(), &later), (later.clone(), &earlier)] {
        one.merge(other);
        assert_eq!(exemplars(&one), [("miss", OTHER), ("completion", OTHER)]);
    }
}

#[test]
fn a_gauge_leaves_a_counter_of_the_same_name_alone() {
    let rig = Rig::new(chat());
    rig.monitor.counter("jobs_total", "", &[]).add(3);
    rig.monitor.gauge("jobs_total", "", &[]).set(0.5);
    assert_eq!(rig.page().get("llm_jobs_total"), Some(3.0));
}

#[test]
fn open_metrics_has_the_samples_of_the_text_and_the_exemplars() {
    let rig = Rig::new(chat());
    start(&rig, ID).finish(Outcome::Failed);
    let _gauge = rig.monitor.gauge("jobs", "", &[]);
    rig.monitor.counter("jobs_total", "", &[]).add(1);
    rig.monitor.counter("logins", "Of \"users\".", &[]).add(1);
    let metrics = rig.monitor.collect();
    let [text, open] = [Format::Text, Format::OpenMetrics].map(|it| metrics.render(it));

    let samples = open.lines().filter(|line| !line.starts_with('#'));
    let samples = samples.map(|line| line.split(" # ").next().unwrap());
    assert!(samples.eq(text.lines().filter(|line| !line.starts_with('#'))));
    for part in [
        "# TYPE llm_slo_requests counter\n",
        &format!("verdict=\"miss\"}} 1 # {{trace_id=\"{ID}\"}} 1 1"),
        "# HELP llm_logins Of \\\"users\\\".\n# TYPE llm_logins unknown\n",
        "# TYPE llm_jobs_total unknown\n",
        "# TYPE llm_jobs gauge\n",
    ] {
        assert!(open.contains(part), "{part}");
    }
    assert!(open.ends_with("\n# EOF\n"));
}

#[test]
fn open_metrics_is_only_for_those_who_prefer_it() {
    for accept in [
        "application/openmetrics-text;version=1.0.0,application/openmetrics-text;version=0.0.1;q=0.75,\
         text/plain;version=0.0.4;q=0.5,*/*;q=0.1",
        "text/plain; q=0.4, Application/OpenMetrics-Text; version=\"1.0.0\"; q=0.5",
        "application/openmetrics-text, */*",
    ] {
        assert_eq!(Format::for_accept(accept), Format::OpenMetrics, "{accept}");
    }
    for accept in [
        "",
        "*/*",
        "application/openmetrics-text;q=0",
        "application/openmetrics-text;q=NaN",
        "application/openmetrics-text;version=2.0.0",
        "application/openmetrics-text;q=0.3,text/plain;version=0.0.4;q=0.5",
    ] {
        assert_eq!(Format::for_accept(accept), Format::Text, "{accept}");
    }
}
