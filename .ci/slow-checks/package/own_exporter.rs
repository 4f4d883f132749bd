//! A service that has an exporter already, of either `metrics` version. It prints its page.

use std::error::Error;
use std::time::Duration;

use goodput::{ManualClock, Monitor, Outcome, Slo};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};

fn main() -> Result<(), Box<dyn Error>> {
    // No ladder has an edge at this limit, so finding one shows that the monitor's buckets arrived.
    let slo = Slo::builder().ttft(Duration::from_millis(777)).build()?;
    let clock = ManualClock::new();
    let monitor = Monitor::builder(slo).clock(clock.clone()).build()?;

    let mut builder = PrometheusBuilder::new();
    for (name, edges) in monitor.buckets() {
        builder = builder.set_buckets_for_metric(Matcher::Full(name.into()), edges)?;
    }
    let exporter = builder.install_recorder()?;
    metrics::counter!("own_total").increment(1);

    for ttft in [Duration::from_millis(500), Duration::from_secs(2)] {
        let mut tracker = monitor.start();
        clock.advance(ttft);
        tracker.tokens(1);
        tracker.finish(Outcome::Completed);
    }
    print!("{}", exporter.render());
    Ok(())
}
