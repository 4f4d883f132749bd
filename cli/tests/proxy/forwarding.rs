//! What reaches the upstream, and what comes back.

use crate::rig::{CHAT, CONFIG, ENDING, Proxy, STREAM_HEAD, STREAMED, TOKEN, eventually};

const EMPTY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

#[test]
fn a_stream_passes_token_by_token_and_both_connections_serve_again() {
    let proxy = Proxy::start("");
    let (mut client, mut server) = proxy.open_stream("r");
    server.chunk(TOKEN);
    assert_eq!(client.next_chunk(), TOKEN);
    server.finish();
    assert_eq!(client.chunks(), ENDING);
    let record = proxy.record("r");
    assert_eq!(record["outcome"], "completed");
    assert_eq!(record["chunks"], 2);

    client.write("GET /v1/models HTTP/1.1\r\nhost: proxy\r\n\r\n");
    assert_eq!(server.head().first_line(), "GET /v1/models HTTP/1.1");
    server.write(EMPTY);
    assert_eq!(client.message().status(), 200);
}

#[test]
fn other_routes_are_the_upstreams_and_are_not_measured() {
    let mut proxy = Proxy::to("http://UPSTREAM/base/", CONFIG, "");
    for target in [
        "GET /metrics",
        "GET /health",
        "GET /v1/chat/completions",
        "POST /tokenize?a=%2F&b",
        "POST /v1/messages/count_tokens",
    ] {
        let mut client = proxy.connect();
        client.write(&format!(
            "{target} HTTP/1.1\r\nhost: proxy\r\naccept-encoding: br\r\n"
        ));
        client
            .write("transfer-encoding: chunked\r\n\r\n")
            .chunk("in")
            .chunk("");
        let mut server = proxy.accept();
        let request = server.message();
        let expected = target.replacen(" /", " /base/", 1) + " HTTP/1.1";
        assert_eq!((request.first_line(), &*request.body), (&*expected, "in"));
        assert_eq!(request.header("accept-encoding"), Some("br"));
        assert_eq!(request.header("x-request-id"), None);
        server.write("HTTP/1.0 418 Teapot\r\n\r\nout");
        drop(server);
        let response = client.message();
        assert_eq!(
            (response.first_line(), &*response.body),
            ("HTTP/1.1 418 Teapot", "out")
        );
    }
    proxy.stop();
    assert_eq!(proxy.read("records.jsonl"), "");
}

#[test]
fn headers_of_one_hop_stay_on_it() {
    let proxy = Proxy::start("--include-usage=false");
    let hop = "connection: X-One\r\nconnection: keep-alive, x-two\r\nx-one: 1\r\nx-two: 2\r\n\
               keep-alive: timeout=5\r\nproxy-connection: keep-alive\r\nx-kept: a\r\nx-kept: b\r\n";
    let more = "proxy-authorization: p\r\nauthorization: Bearer k\r\nx-forwarded-for: 10.0.0.1\r\n\
                accept-encoding: br, GZIP;q=0.5\r\nconnection: upgrade\r\nupgrade: h2c\r\n";
    let mut client = proxy.post(CHAT, &format!("{hop}{more}"), STREAMED);
    let mut server = proxy.accept();
    let request = server.message();
    let location = format!("location: http://{}/there", proxy.upstream_address());
    server.write(&format!(
        "HTTP/1.1 307 X\r\n{hop}{location}\r\ncontent-length: 0\r\n\r\n"
    ));
    let response = client.message();

    for message in [&request, &response] {
        for name in ["x-one", "x-two", "keep-alive", "proxy-", "upgrade"] {
            assert!(!message.head.contains(name), "{name} in {message:?}");
        }
        assert!(message.head.contains("x-kept: a\r\nx-kept: b\r\n"));
    }
    assert_eq!(request.header("host"), Some(&*proxy.upstream_address()));
    assert_eq!(request.header("authorization"), Some("Bearer k"));
    assert_eq!(
        request.header("x-forwarded-for"),
        Some("10.0.0.1, 127.0.0.1")
    );
    assert_eq!(request.header("accept-encoding"), Some("GZIP;q=0.5"));
    assert_eq!(response.header("location"), Some("/there"));
}

#[test]
fn a_length_beside_chunks_is_not_passed_on() {
    let proxy = Proxy::start("");
    let mut client = proxy.connect();
    client.write(
        "POST /x HTTP/1.1\r\nhost: p\r\ncontent-length: 1\r\ntransfer-encoding: chunked\r\n\r\n",
    );
    client.chunk("whole").chunk("");
    let request = proxy.accept().message();
    assert_eq!(
        (request.header("content-length"), &*request.body),
        (None, "whole")
    );
}

#[test]
fn continue_head_and_trailers_work() {
    let proxy = Proxy::start("");
    let mut client = proxy.connect();
    client.write("PUT /x HTTP/1.1\r\nhost: p\r\nexpect: 100-continue\r\nte: trailers\r\n");
    assert_eq!(
        client.write("content-length: 2\r\n\r\n").head().status(),
        100
    );
    client.write("in");
    let mut server = proxy.accept();
    assert_eq!(server.message().header("te"), Some("trailers"));
    server.write("HTTP/1.1 200 OK\r\ntrailer: x-sum\r\ntransfer-encoding: chunked\r\n\r\n");
    server.chunk("out;").write("0\r\nx-sum: 7\r\n\r\n");
    assert_eq!(client.message().body, "out;x-sum: 7\r\n");

    client.write("HEAD /x HTTP/1.1\r\nhost: p\r\n\r\n");
    let mut server = proxy.accept();
    server.head();
    server.write("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n");
    assert_eq!(client.head().header("content-length"), Some("99"));
}

#[test]
fn an_upgrade_becomes_a_tunnel_that_keeps_its_place() {
    let proxy = Proxy::start("--max-connections 1");
    let upgrade = "connection: Upgrade\r\nupgrade: websocket\r\n\r\n";
    let mut client = proxy.connect();
    client.write(&format!(
        "GET /v1/realtime HTTP/1.1\r\nhost: p\r\n{upgrade}"
    ));
    let mut server = proxy.accept();
    let request = server.head();
    assert_eq!(request.header("upgrade"), Some("websocket"));
    assert_eq!(request.header("connection"), Some("upgrade"));
    server.write(&format!(
        "HTTP/1.1 101 Switching Protocols\r\n{upgrade}early\n"
    ));
    assert_eq!(client.head().header("upgrade"), Some("websocket"));
    assert_eq!(client.line(), "early\n");
    client.write("ping\n");
    assert_eq!(server.line(), "ping\n");

    assert_eq!(proxy.post("/x", "", "").message().status(), 503);
    drop(client);
    assert_eq!(server.rest(), "");
}

#[test]
fn a_request_id_is_kept_or_made() {
    let proxy = Proxy::start("--include-usage=false");
    let mut client = proxy.post(CHAT, "", STREAMED);
    let mut server = proxy.accept();
    let made = server.message().header("x-request-id").unwrap().to_owned();
    server.write(STREAM_HEAD).chunk(TOKEN).finish();
    assert_eq!(client.message().header("x-request-id"), Some(&*made));
    drop(server);
    assert_ne!(
        proxy.record(&made)["id"],
        proxy.complete(CHAT, "", STREAMED)["id"]
    );

    let mut client = proxy.post(CHAT, "x-request-id: mine\r\n", STREAMED);
    let mut server = proxy.accept();
    assert_eq!(server.message().header("x-request-id"), Some("mine"));
    server.write("HTTP/1.1 500 X\r\nx-request-id: theirs\r\ncontent-length: 0\r\n\r\n");
    assert_eq!(client.message().header("x-request-id"), Some("theirs"));
    assert_eq!(proxy.record("mine")["attributes"]["upstream_id"], "theirs");
}

#[test]
fn an_id_that_repeats_the_callers_key_is_not_recorded() {
    let (proxy, key) = (Proxy::start("--include-usage=false"), "sk-0123456789abcdef");
    let headers = format!("authorization: Bearer {key}\r\nx-request-id: {key}\r\n");
    let mut client = proxy.post(CHAT, &headers, STREAMED);
    let mut server = proxy.accept();
    server.message();
    server.write(STREAM_HEAD).chunk(TOKEN).finish();
    assert_eq!(client.message().header("x-request-id"), Some(key));
    let record = eventually("the record", || proxy.records().pop());
    assert_eq!(record["outcome"], "completed");
    assert!(!record.to_string().contains(key), "{record}");
}

#[test]
fn a_coding_of_the_transfer_keeps_a_label() {
    let proxy = Proxy::start("");
    let mut client = proxy.post("/x", "", "");
    let mut server = proxy.accept();
    server.message();
    server.write("HTTP/1.1 200 OK\r\ntransfer-encoding: gzip, chunked\r\n\r\n");
    server.chunk("packed").chunk("");
    let response = client.message();
    assert_eq!(response.header("content-encoding"), Some("gzip"));
    assert_eq!(response.body, "packed");
}

#[test]
fn a_body_too_large_to_hold_goes_on_unchanged() {
    let proxy = Proxy::start("");
    let body = format!(r#"{{"stream":true,"image":"{}"}}"#, "a".repeat(17 << 20));
    std::thread::scope(|scope| {
        let client = scope.spawn(|| proxy.post(CHAT, "", &body));
        assert!(proxy.accept().message().body == body);
        drop(client.join());
    });
}
