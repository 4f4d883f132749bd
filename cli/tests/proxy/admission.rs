//! `--admit`. The controller has its own tests; these are of its place in the proxy.

use std::time::Duration;

use crate::rig::{CHAT, Proxy, STREAM_HEAD, STREAMED, TOKEN, eventually, goodput};

fn await_permits(proxy: &Proxy, count: u32) {
    let line = format!("llm_admission_open_streams {count}\n");
    eventually(&line, || {
        proxy
            .admin("/metrics")
            .body
            .replace("{}", "")
            .contains(&line)
            .then_some(())
    });
}

#[test]
fn a_permit_lasts_as_long_as_its_stream_however_that_ends() {
    let proxy = Proxy::start("--admit --priority chat");
    let (_client, mut finishing) = proxy.open_stream("finishes");
    let (_client, breaking) = proxy.open_stream("breaks");
    let (leaving, _server) = proxy.open_stream("leaves");
    await_permits(&proxy, 3);
    finishing.finish();
    await_permits(&proxy, 2);
    drop(breaking);
    await_permits(&proxy, 1);
    drop(leaving);
    await_permits(&proxy, 0);
}

#[test]
fn requests_for_a_server_that_has_stalled_get_a_429_and_other_routes_pass() {
    let proxy = Proxy::with_config("class.chat.ttft = '1s'", "--admit");
    (0..30).for_each(|_| _ = proxy.complete(CHAT, "", STREAMED));
    let mut clients = Vec::new();
    let record = eventually("a refusal", || {
        let id = format!("x-request-id: {}\r\n", clients.len());
        clients.push(proxy.post(CHAT, &id, STREAMED));
        std::thread::sleep(Duration::from_millis(100));
        proxy
            .records()
            .into_iter()
            .find(|it| it["outcome"] == "rejected")
    });
    assert_eq!([&record["verdict"], &record["model"]], ["miss", "m"]);
    let number: usize = record["id"].as_str().unwrap().parse().unwrap();
    let response = clients[number].message();
    assert_eq!(
        (response.status(), response.header("retry-after")),
        (429, Some("1"))
    );
    proxy.await_message("admission has started to refuse requests: with more open streams, ");
    let top = goodput(&format!("top {}", proxy.admin)).output().unwrap();
    let top = String::from_utf8(top.stdout).unwrap();
    assert!(top.contains("refusing: limit "), "{top}");

    let _client = proxy.post("/tokenize", "", "");
    eventually("the other route", || {
        proxy
            .accept()
            .head()
            .head
            .contains("/tokenize")
            .then_some(())
    });
}

fn busy(headers: &str) -> String {
    format!("HTTP/1.1 503 Busy\r\nconnection: close\r\n{headers}content-length: 4\r\n\r\nfull")
}

#[test]
fn a_request_that_a_full_upstream_turned_away_is_sent_again_when_a_stream_has_ended() {
    let proxy = Proxy::start("--admit --include-usage=false");
    let (_client, mut running) = proxy.open_stream("first");
    let mut client = proxy.post(CHAT, "x-request-id: second\r\n", STREAMED);
    let mut server = proxy.accept();
    let first_try = server.message().body;
    drop(server.write(&busy("")).rest());
    await_permits(&proxy, 1);
    running.finish();
    drop(running);

    let mut server = proxy.accept();
    assert_eq!(server.message().body, first_try);
    server.write(STREAM_HEAD).chunk(TOKEN).finish();
    assert_eq!(client.message().status(), 200);
    assert_eq!(proxy.record("second")["retries"], 1);
}

#[test]
fn an_upstreams_refusal_is_passed_on_if_fewer_streams_would_not_help() {
    let proxy = Proxy::start("--admit --include-usage=false");
    let assert_passed_on = |headers| {
        let mut client = proxy.post(CHAT, "", STREAMED);
        let mut server = proxy.accept();
        server.message();
        server.write(&busy(headers));
        let response = client.message();
        assert_eq!((response.status(), &*response.body), (503, "full"));
    };
    assert_passed_on("");
    let _running = proxy.open_stream("runs");
    assert_passed_on("retry-after: 60\r\n");
}

#[test]
fn the_retries_that_an_sdk_declares_are_recorded_with_or_without_admission() {
    for options in ["", "--admit"] {
        let proxy = Proxy::start(options);
        for (count, retries) in [("0", 0), ("2", 2), ("99999", 10), ("many", 0)] {
            let header = format!("x-stainless-retry-count: {count}\r\n");
            assert_eq!(proxy.complete(CHAT, &header, STREAMED)["retries"], retries);
        }
    }
}

#[test]
fn fair_shares_need_no_config() {
    let proxy = Proxy::with_config("", "--admit --fair-by tenant --label tenant=x-tenant");
    let record = proxy.complete(CHAT, "x-tenant: blue\r\n", STREAMED);
    assert_eq!(record["labels"]["tenant"], "blue");
}

#[test]
fn a_request_whose_upload_has_made_it_late_is_served() {
    let proxy = Proxy::with_config("class.chat.ttft = '10ms'", "--admit");
    let (mut client, length) = (proxy.connect(), STREAMED.len());
    client.write(&format!(
        "POST {CHAT} HTTP/1.1\r\nhost: h\r\ncontent-length: {length}\r\n\r\n"
    ));
    std::thread::sleep(Duration::from_millis(100));
    client.write(STREAMED);
    let mut server = proxy.accept();
    server.message();
    server.write(STREAM_HEAD).chunk(TOKEN).finish();
    assert_eq!(client.message().status(), 200);
}
