//! Each way in which a request can go wrong, with its status and outcome.

use std::io::ErrorKind;

use crate::rig::{
    CHAT, CONFIG, Proxy, STREAM_HEAD, STREAMED, TOKEN, chunked, closed_port, eventually,
};

const ID: &str = "x-request-id: r\r\n";

#[test]
fn an_upstream_that_is_down_is_a_502_in_the_right_class() {
    let (_bound, address) = closed_port();
    let url = format!("http://{address}");
    let config = format!("{CONFIG}class.whole.completion_only = true");
    let proxy = Proxy::to(&url, &config, "--non-streamed-class whole");
    let response = proxy.post(CHAT, ID, r#"{"model":"m"}"#).message();
    assert_eq!(response.json()["error"]["code"], "upstream_unreachable");
    proxy.assert_ended("r", "failed", 502, "upstream_unreachable");
    let record = proxy.record("r");
    assert_eq!([&record["class"], &record["model"]], ["whole", "m"]);
    proxy.await_message("cannot reach the upstream");
}

#[test]
fn a_handshake_that_hangs_is_a_connect_timeout() {
    let proxy = Proxy::to("https://UPSTREAM", CONFIG, "--connect-timeout 100ms");
    assert_eq!(proxy.post(CHAT, ID, STREAMED).message().status(), 504);
    proxy.assert_ended("r", "timed_out", 504, "connect_timeout");
}

#[test]
fn no_head_in_time_is_a_504() {
    let proxy = Proxy::start("--first-byte-timeout 100ms --include-usage=false");
    assert_eq!(proxy.post(CHAT, ID, STREAMED).message().status(), 504);
    proxy.assert_ended("r", "timed_out", 504, "first_byte_timeout");
    assert!(proxy.accept().rest().ends_with(STREAMED));
}

#[test]
fn a_head_alone_is_not_the_first_byte() {
    let proxy = Proxy::start("--first-byte-timeout 2s");
    let mut client = proxy.post(CHAT, ID, STREAMED);
    let mut server = proxy.accept();
    server.message();
    server.write(STREAM_HEAD);
    assert_eq!(client.head().status(), 200);
    assert_eq!((client.rest(), server.rest()), Default::default());
    proxy.assert_ended("r", "timed_out", 200, "first_byte_timeout");
}

#[test]
fn silence_breaks_the_stream_visibly() {
    let proxy = Proxy::start("--silence-timeout 100ms");
    let (mut client, mut server) = proxy.open_stream("r");
    assert_eq!((client.rest(), server.rest()), Default::default());
    proxy.assert_ended("r", "timed_out", 200, "silence_timeout");
    proxy.await_message("--silence-timeout sets the limit");
}

#[test]
fn an_upstream_that_breaks_off_loses_no_token_and_fakes_no_end() {
    let proxy = Proxy::start("");
    let (mut client, mut server) = proxy.open_stream("r");
    server.write(&(chunked(TOKEN).repeat(3) + "no chunk\r\n"));
    assert_eq!(client.rest(), chunked(TOKEN).repeat(3));
    proxy.assert_ended("r", "failed", 200, "upstream_failed");

    let mut client = proxy.post(CHAT, "x-request-id: headless\r\n", "{}");
    proxy.accept().message();
    assert_eq!(client.message().status(), 502);
    proxy.assert_ended("headless", "failed", 502, "upstream_failed");
}

#[test]
fn a_client_that_leaves_ends_a_silent_upstreams_request() {
    let proxy = Proxy::start("");
    let (client, mut server) = proxy.open_stream("in-stream");
    drop(client);
    assert_eq!(server.rest(), "");

    let client = proxy.post(CHAT, "x-request-id: before-head\r\n", STREAMED);
    let mut server = proxy.accept();
    server.message();
    drop(client);
    assert_eq!(server.rest(), "");

    let mut client = proxy.connect();
    client.write(&format!(
        "POST {CHAT} HTTP/1.1\r\nx-request-id: in-upload\r\n"
    ));
    client.write("content-length: 99\r\n\r\n{");
    drop(client);

    for id in ["in-stream", "before-head", "in-upload"] {
        assert_eq!(proxy.record(id)["outcome"], "cancelled", "{id}");
    }
}

#[test]
fn a_client_that_sent_more_than_its_request_is_seen_to_leave() {
    let proxy = Proxy::start("");
    for (id, more) in [("crlf", "\r\n"), ("next", "GET /health HTTP/1.1\r\n\r\n")] {
        let mut client = proxy.connect();
        client.write(&format!(
            "POST {CHAT} HTTP/1.1\r\nx-request-id: {id}\r\ncontent-length: 2\r\n\r\n{{}}{more}"
        ));
        let mut server = proxy.accept();
        server.message();
        drop(client);
        assert_eq!(server.rest(), "");
        assert_eq!(proxy.record(id)["outcome"], "cancelled", "{id}");
    }
}

#[test]
fn an_http_10_client_can_tell_a_broken_answer_from_a_whole_one() {
    let mut proxy = Proxy::start("--drain-timeout 0s");
    let open = || {
        let mut client = proxy.connect();
        client.write(&format!(
            "POST {CHAT} HTTP/1.0\r\ncontent-length: 2\r\n\r\n{{}}"
        ));
        let mut server = proxy.accept();
        server.message();
        server.write(STREAM_HEAD).chunk(TOKEN);
        client.head();
        (client, server)
    };
    let (mut whole, mut server) = open();
    server.finish();
    assert!(!whole.is_reset());
    drop(server);

    let (mut broken, server) = open();
    drop(server);
    assert!(broken.is_reset());

    let (mut cut_off, _server) = open();
    proxy.stop();
    assert!(cut_off.is_reset());
}

#[test]
fn an_upload_that_stalls_is_not_blamed_on_the_upstream() {
    let proxy = Proxy::start("--client-timeout 300ms --first-byte-timeout 100ms");
    for path in [CHAT, "/not-held"] {
        let mut client = proxy.connect();
        client.write(&format!(
            "POST {path} HTTP/1.1\r\n{ID}content-length: 99\r\n\r\n{{"
        ));
        assert_eq!(client.message().status(), 408);
        assert_eq!(client.rest(), "");
        proxy.assert_ended("r", "timed_out", 408, "client_timeout");
    }
}

#[test]
fn a_client_that_never_reads_holds_back_the_upstream_and_is_timed_out() {
    let proxy = Proxy::start("--client-timeout 1s");
    let (_client, mut server) = proxy.open_stream("r");
    let large = chunked(&TOKEN.replace("Hi", &"a".repeat(1 << 16)));
    // The kernel's buffers take a few megabytes. A proxy that read on would take all 256.
    let error = (0..4096).find_map(|_| server.try_write(&large).err());
    let kind = error.expect("the proxy took everything").kind();
    assert!(
        matches!(kind, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe),
        "{kind}"
    );
    proxy.assert_ended("r", "timed_out", 200, "client_timeout");
}

#[test]
fn headers_that_never_end_are_timed_out_or_refused() {
    let proxy = Proxy::start("--header-timeout 1s");
    let (mut idle, mut trickling) = (proxy.connect(), proxy.connect());
    let mut unfinished = proxy.connect();
    unfinished.write("POST / HTTP/1.1\r\nhost: p\r\n");
    trickling.write("POST / HTTP/1.1\r\nx-long: ");
    eventually("the timeout", || trickling.try_write("a").err());
    assert_eq!(unfinished.message().status(), 408);
    assert_eq!((idle.rest(), unfinished.rest()), Default::default());

    let proxy = Proxy::start("");
    let mut huge = proxy.connect();
    huge.write(&format!(
        "POST / HTTP/1.1\r\nx-long: {}",
        "a".repeat(32 << 10)
    ));
    assert_eq!(huge.head().status(), 431);
}

#[test]
fn a_client_over_the_cap_is_rejected_until_there_is_room() {
    let proxy = Proxy::start("--max-connections 1");
    let (client, mut server) = proxy.open_stream("first");
    let mut refused = proxy.post(CHAT, ID, STREAMED);
    let response = refused.message();
    assert_eq!(
        (response.status(), response.header("retry-after")),
        (503, Some("1"))
    );
    assert_eq!(refused.rest(), "");
    proxy.assert_ended("r", "rejected", 503, "too_many_connections");
    assert_eq!(proxy.admin("/health").status(), 200);

    drop(client);
    server.rest();
    assert_eq!(proxy.complete(CHAT, "", STREAMED)["outcome"], "completed");
}

#[test]
fn only_a_path_is_forwarded() {
    let proxy = Proxy::start("");
    let connect = format!("CONNECT {}", proxy.upstream_address());
    for target in [&connect, "OPTIONS *"] {
        let mut client = proxy.connect();
        client.write(&format!("{target} HTTP/1.1\r\nhost: p\r\n\r\n"));
        assert_eq!(client.message().status(), 400, "{target}");
    }
}
