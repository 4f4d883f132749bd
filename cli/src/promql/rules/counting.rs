//! From each process's counters to the fleet's count of what is new.
//!
//! Prometheus takes every fall of a counter for a restart, and counts the whole value again. So the
//! rules keep a mark for each counter, which falls only at a restart, and count from the marks.
//!
//! A counter can dip without a restart, as behind a pair of Prometheus servers. The rules take a fall of
//! up to a tenth for a dip, or of up to half if the counter was that low two minutes before. If a
//! restart looks like that, they lose as many requests as the old process had counted. The dashboard's
//! rates show a dip as a spike.
//!
//! The counts stay correct through other restarts, skipped evaluations and 15 minutes of failed scrapes.

use std::time::Duration;

use goodput::metric::{self, label};

use super::yaml::Rule;
use crate::promql::literal::duration;
use crate::promql::subject::Subject;

/// How long a mark is remembered while its target cannot be scraped.
const MEMORY: &str = "15m";

/// Reads what the evaluation before this one wrote.
pub const PREVIOUS: &str = "offset 1ms";

/// The most by which one of a pair of Prometheus servers is taken to lag behind the other.
const LONGEST_LAG: &str = "2m";

fn previous_mark(subject: &Subject<'_>, counter: &str) -> String {
    let mark = subject.mark_of(counter, &[]);
    format!("last_over_time({mark}[{MEMORY}] {PREVIOUS})")
}

/// Notes how far each counter has been counted. A fixed offset in its place would lose requests to
/// a slow scrape, a skipped evaluation, or a ruler or `promtool` that keeps an interval of its own.
pub fn mark(subject: &Subject<'_>, counter: &str) -> Rule {
    let (before, raw) = (previous_mark(subject, counter), subject.raw(counter, &[]));
    // Unlike the plain counter, this still has the last scrape of a process that has just ended.
    let now = format!("last_over_time({raw}[5m])");
    let expression = format!(
        "\
{before}
  > {now}
and (
  {now}
    >= 0.9 * {before}
  or {now}
    >= {raw} offset {LONGEST_LAG}
    >= 0.5 * {before}
)
or {now}"
    );
    let comment = format!(
        "How far the counter has been counted. This stays put through a dip: a fall of up to a\n\
         tenth, or of up to half if the counter was that low {LONGEST_LAG} ago. Any other fall is a restart."
    );
    Rule::record(subject.name_of_mark(counter), expression).with_comment(&comment)
}

/// How much a counter grew in one step, by the label `split`. It must follow the counter's mark.
///
/// `increase` would extrapolate, and would lose the first value of a series that appears with the
/// first request of a model or a tenant. That value counts only if the process was being counted
/// already: otherwise it may be weeks of history, seen by a new Prometheus or under new labels.
pub fn step(subject: &Subject<'_>, counter: &str, split: &str, interval: Duration) -> String {
    let (now, before) = (
        subject.mark_of(counter, &[]),
        previous_mark(subject, counter),
    );
    let (counter, interval) = (subject.raw(counter, &[]), duration(interval));
    // On the smaller page, or in the implied class, a process has no counter until its first
    // request. But it has this gauge for some class.
    let alive = subject.scope.raw(metric::SLO_TARGET_RATIO, &[]);
    let (class, tier) = (label::CLASS, label::TIER);
    let identity = subject.identity();
    let of_requests = Vec::from_iter(subject.scope.request_labels()).join(", ");
    format!(
        "\
sum by ({identity}, {split}) (
  (
    {now}
      - {before} >= 0
  ) or (
    {now}
      + clamp_min(max_over_time({counter}[{interval}])
        - {before}, 0)
  ) or (
    {now}
      and ignoring ({of_requests}, {split}) {before}
  ) or (
    {now}
      - ({counter} offset {interval}
        or 0 * {now}
          and ignoring ({class}, {tier}, {of_requests}, {split}) {alive} offset {interval}
        or min_over_time({counter}[{interval}])) >= 0
  )
)"
    )
}

/// Each series' rate over five minutes: from its scrapes, or from its mark if it fell in that time.
pub fn rate(subject: &Subject<'_>, counter: &str, more: &[&str]) -> String {
    let (raw, mark) = (subject.raw(counter, more), subject.mark_of(counter, more));
    format!("\n  rate({raw}[5m])\n    unless resets({raw}[5m]) > 0\n  or rate({mark}[5m])\n")
}
