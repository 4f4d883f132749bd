//! The library when its surroundings misbehave.

use std::fs;
use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Instant;

use goodput::log::RecordLog;
use goodput::{Clock, Monitor, Record, Slo};

use crate::rig::{Rig, chat, failed, ms, secs};

fn lines(path: impl AsRef<std::path::Path>) -> usize {
    fs::read_to_string(path).unwrap().lines().count()
}

#[test]
fn streams_that_outlive_the_monitor_are_in_the_log_once_their_runtime_is_gone() {
    let path = tempfile::NamedTempFile::new().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let monitor = Monitor::builder(chat())
        .log(RecordLog::open(&path).unwrap())
        .build()
        .unwrap();
    for _ in 0..200 {
        let tracker = monitor.start();
        runtime.spawn(async move {
            let _held = tracker;
            std::future::pending::<()>().await;
        });
    }
    drop(monitor);
    drop(runtime);
    assert_eq!(lines(&path), 200);
}

#[test]
fn a_hang_is_counted_after_the_last_monitor_is_dropped() {
    let (tell, heard) = mpsc::channel();
    let slo = Slo::builder().ttft(ms(700)).build().unwrap();
    let monitor = Monitor::builder(slo).on_miss(move |_| tell.send(()).unwrap());
    let hung = monitor.build().unwrap().start();
    heard.recv_timeout(secs(120)).unwrap();

    // The callback goes with the thread, and that with the last request.
    drop(hung);
    assert_eq!(
        heard.recv_timeout(secs(120)),
        Err(mpsc::RecvTimeoutError::Disconnected)
    );
}

#[test]
fn a_log_that_is_deleted_or_renamed_goes_on_in_a_new_file() {
    let folder = tempfile::tempdir().unwrap();
    let (path, rotated) = (folder.path().join("log"), folder.path().join("log.1"));
    let rig = Rig::build(Monitor::builder(chat()).log(RecordLog::open(&path).unwrap()));
    let write = |records| {
        rig.instant(records, 0);
        rig.monitor.flush().unwrap();
    };
    write(1);
    fs::remove_file(&path).unwrap();
    write(2);
    fs::rename(&path, &rotated).unwrap();
    write(3);
    assert_eq!(
        (
            lines(&rotated),
            lines(&path),
            rig.monitor.snapshot().log_dropped
        ),
        (2, 3, 0)
    );

    drop(folder);
    write(4);
    assert_eq!(
        rig.monitor.snapshot().log_dropped,
        if cfg!(unix) { 4 } else { 0 }
    );
}

struct Panics;

impl Write for Panics {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        panic!("the writer broke")
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn records_that_a_panicking_writer_loses_are_counted() {
    let rig = Rig::build(Monitor::builder(chat()).log(RecordLog::new(Panics).unwrap()));
    for lost in [3, 6] {
        rig.instant(3, 0);
        rig.monitor.flush().unwrap();
        assert_eq!(rig.monitor.snapshot().log_dropped, lost);
    }
}

#[test]
fn a_window_of_one_second_holds_a_second_of_requests() {
    let rig = Rig::toml("class.c = { ttft = '1s', window = '1s' }");
    for request in 0..300 {
        rig.complete(&[(1, 10)]);
        if request > 100 && request % 37 == 0 {
            assert_eq!(rig.figures().main.window("1s").unwrap().good, 100);
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "an `Instant` cannot be that early")]
fn an_arrival_from_before_the_machine_started_has_its_true_age() {
    let ten_years = secs(3650 * 86_400);
    let arrival = Instant::now().checked_sub(ten_years).unwrap();
    for clock in [Clock::default(), Clock::monotonic()] {
        let monitor = Monitor::builder(chat()).clock(clock).build().unwrap();
        let age = monitor.start_at(arrival).handle().elapsed();
        assert!(age.abs_diff(ten_years) < secs(3600), "{age:?}");
    }
}

#[test]
fn a_token_counter_never_falls() {
    let rig = Rig::new(chat());
    rig.complete(&[(6, 0)]);
    rig.complete(&[(u64::MAX, 0), (u64::MAX, 0)]);
    assert_eq!(
        rig.page().get("llm_output_tokens_total"),
        Some(6.0 + f64::from(u32::MAX))
    );
}

#[test]
fn only_the_first_request_after_an_idle_second_asks_the_recorder_for_handles() {
    let rig = Rig::new(chat());
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    metrics_0_25::with_local_recorder(&recorder, || {
        rig.instant(200, 0);
        let request = || allocation_counter::measure(|| drop(rig.complete(&[(1, 0)]))).count_total;
        let before = request();
        rig.wait(1000);
        // The exporter copies a key whenever it is asked for a handle.
        let (first, second) = (request(), request());
        assert!(
            first > before && second <= before,
            "{before} {first} {second}"
        );
    });
}

#[test]
fn a_zero_for_the_first_token_of_no_tokens_is_a_miss() {
    let record: Record =
        serde_json::from_str(r#"{"ttft_ms":0,"e2e_ms":3,"output_tokens":0}"#).unwrap();
    assert_eq!(failed(&chat().judge(&record)), ["ttft"]);
}
