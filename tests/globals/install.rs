//! `prometheus::install`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::LazyLock;
use std::thread;
use std::time::Instant;

use goodput::prometheus::{Exporter, install};
use goodput::{Config, Monitor, Outcome};

use crate::page::{Page, hostile_model};
use crate::rig::{Rig, chat, ms, secs};

static INSTALLED: LazyLock<(Rig, Exporter)> = LazyLock::new(|| {
    let rig = Rig::new(config("first", "chat"));
    // An install that fails must leave the place of the other version free for the next.
    let theirs = exporter_0_18::PrometheusBuilder::new().build_recorder();
    metrics_0_24::with_local_recorder(&theirs, || install(&rig.monitor).unwrap_err());
    let exporter = install(&rig.monitor).unwrap();
    (rig, exporter)
});

fn config(prefix: &str, class: &str) -> Config {
    Config::builder()
        .class(class, chat())
        .prefix(prefix)
        .build()
        .unwrap()
}

fn rig(prefix: &str, class: &str) -> Rig {
    LazyLock::force(&INSTALLED);
    Rig::new(config(prefix, class))
}

fn page() -> Page {
    Page::parse(&INSTALLED.1.render())
}

#[test]
fn the_page_has_the_installed_monitors_gauges_as_of_the_scrape() {
    let rig = &INSTALLED.0;
    let tracker = rig.monitor.start();
    rig.wait(1500);
    let figures = || {
        let page = page();
        [
            "requests_in_flight",
            "longest_silence_seconds",
            "slo_requests_total",
        ]
        .map(|name| page.get(&format!("first_{name}")).unwrap())
    };
    assert_eq!(figures(), [1.0, 1.5, 1.0]);
    drop(tracker);
    assert_eq!(figures(), [0.0, 0.0, 1.0]);
}

#[test]
fn buckets_count_each_value_up_to_and_including_their_edge_from_every_thread() {
    let rig = rig("counted", "chat");
    for ttft in [1000, 1001, 700_000] {
        thread::scope(|scope| {
            scope
                .spawn(|| rig.complete(&[(1, ttft), (1, ttft + 3), (1, ttft + 7)]))
                .join()
                .unwrap()
        });
    }
    let page = page();
    let ttft = page.buckets("counted_ttft_seconds_bucket");
    let below = |edge| ttft.iter().find(|bucket| bucket.0 == edge).unwrap().1;
    assert_eq!(
        [0.905, 1.0, 1.1, 600.0, f64::INFINITY].map(below),
        [0.0, 1.0, 2.0, 2.0, 3.0]
    );
    assert_eq!(page.get("counted_ttft_seconds_sum"), Some(702.001));
    assert_eq!(
        page.buckets("counted_gap_seconds_bucket")[..3],
        [(0.003, 3.0), (0.00365, 3.0), (0.00445, 6.0)]
    );
    assert_eq!(page.get("counted_gap_seconds_count"), Some(6.0));
    assert_eq!(
        page.get("counted_output_tokens_total"),
        Some(9.0),
        "once, though there are two facades"
    );
    assert_eq!(page.kinds["counted_gap_seconds"], "histogram");
    assert!(page.described.contains("counted_gap_seconds"));
}

#[test]
fn the_applications_own_metrics_of_both_versions_share_the_page() {
    LazyLock::force(&INSTALLED);
    metrics_0_24::describe_counter!("own_total", metrics_0_24::Unit::Count, "Ours.");
    metrics_0_24::counter!("own_total", "route" => "a").increment(2);
    metrics_0_25::counter!("own_total", "route" => "a").increment(3);
    metrics_0_24::gauge!("own_level").set(7.0);
    metrics_0_24::gauge!("own_level").decrement(2.0);
    metrics_0_24::histogram!("own_seconds").record(0.5);
    let page = page();
    let values =
        [r#"own_total{route="a"}"#, "own_level", "own_seconds_sum"].map(|name| page.get(name));
    assert_eq!(values, [Some(5.0), Some(5.0), Some(0.5)]);
    assert!(page.described.contains("own_total"));
}

#[test]
fn monitors_share_a_metric_by_class_and_their_counts_outlive_them() {
    let hostile = "b \"x\" \\ .*";
    for class in ["a", hostile, "a"] {
        rig("shared", class).complete(&[(1, 10)]);
    }
    let page = page();
    assert_eq!(
        page.get(r#"shared_ttft_seconds_count{class="a"}"#),
        Some(2.0)
    );
    let classes = page.values_of("shared_requests_total", "class");
    assert!(classes.iter().eq(["a", hostile]));
    // Another test's scrape may have the monitors in hand for a moment.
    let since = Instant::now();
    while self::page().get("shared_requests_in_flight").is_some() {
        assert!(since.elapsed() < secs(120), "a gauge outlives its monitors");
        thread::yield_now();
    }
}

#[test]
fn thousands_of_hostile_model_names_give_a_valid_bounded_page() {
    let rig = rig("hostile", "chat");
    for number in 0..5000 {
        rig.monitor
            .start()
            .handle()
            .set_model(&hostile_model(number));
    }
    let page = page();
    let kept = (0..32)
        .map(hostile_model)
        .chain(["other".into(), "unknown".into()]);
    assert_eq!(
        page.values_of("hostile_requests_total", "model"),
        kept.collect()
    );
    assert_eq!(page.get("hostile_requests_total"), Some(5000.0));
}

#[test]
fn the_monitors_own_thread_finds_requests_that_nobody_polls() {
    // No scrape reaches this one, so only its thread can look at its requests.
    let builder = Monitor::builder(config("alone", "chat")).without_facade();
    let monitor = builder.build().unwrap();
    let arrival = Instant::now() - secs(6);
    let _open = [monitor.start_at(arrival), monitor.start_at(arrival)];
    while monitor.progress().is_ready() {
        assert!(arrival.elapsed() < secs(120));
        thread::park_timeout(ms(50));
    }
}

#[test]
fn the_page_counts_the_misses_of_requests_that_are_still_open() {
    LazyLock::force(&INSTALLED);
    let monitor = Monitor::new(config("hung", "chat")).unwrap();
    let arrival = Instant::now() - secs(1);
    let open: Vec<_> = (0..100).map(|_| monitor.start_at(arrival)).collect();
    let figures = || {
        let page = page();
        [
            "slo_requests_total",
            "slo_burn_rate{window=\"1m\"}",
            "requests_in_flight",
        ]
        .map(|name| page.get(&format!("hung_{name}")))
    };
    while figures() != [Some(100.0); 3] {
        assert!(arrival.elapsed() < secs(120), "{:?}", figures());
        thread::park_timeout(ms(50));
    }
    open.into_iter()
        .for_each(|tracker| drop(tracker.finish(Outcome::TimedOut)));
    assert_eq!(figures()[0], Some(100.0));
}

#[test]
fn the_page_is_served_past_a_client_that_sends_nothing() {
    let address = INSTALLED.1.serve("127.0.0.1:0").unwrap();
    let _idle = TcpStream::connect(address).unwrap();
    let get = |path: &str| {
        let (mut socket, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        write!(
            socket,
            "GET {path} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n"
        )
        .unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    let response = get("/metrics");
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert!(
        head.starts_with("HTTP/1.1 200") && head.contains("text/plain; version=0.0.4"),
        "{head}"
    );
    assert_eq!(Page::parse(body).get("first_slo_target_ratio"), Some(0.99));
    assert!(get("/other").starts_with("HTTP/1.1 404"));
    assert!(
        INSTALLED
            .1
            .serve(address)
            .unwrap_err()
            .to_string()
            .contains("in use")
    );
}

#[test]
fn a_second_install_says_what_to_do_instead() {
    let error = install(&INSTALLED.0.monitor).unwrap_err().to_string();
    assert!(
        error.contains("already installed") && error.contains("Monitor::buckets"),
        "{error}"
    );
}

#[test]
fn stuck_clients_are_ended_to_make_room_for_a_scrape() {
    let address = INSTALLED.1.serve("127.0.0.1:0").unwrap();
    let mut clients = Vec::from_iter((0..40).map(|_| TcpStream::connect(address).unwrap()));
    let (mut response, newest) = (String::new(), &mut clients[39]);
    write!(newest, "GET /metrics HTTP/1.1\r\nhost: test\r\n\r\n").unwrap();
    newest.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200"));
    for ended in &mut clients[..24] {
        // Well before their own time is up.
        ended.set_read_timeout(Some(secs(20))).unwrap();
        assert_eq!(ended.read(&mut [0]).unwrap(), 0);
    }
}
