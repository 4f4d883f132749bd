//! Connections that are kept, and those that end in mid-request.

use crate::rig::{CHAT, ENDING, End, Proxy, STREAM_HEAD, STREAMED, TOKEN};

const ID: &str = "x-request-id: r\r\n";

/// The upstream's end of a connection that the proxy now keeps.
fn kept(proxy: &Proxy) -> End {
    let (mut client, mut server) = proxy.open_stream("before");
    server.finish();
    assert_eq!(client.chunks(), ENDING);
    server
}

#[test]
fn a_request_is_not_lost_to_a_connection_that_closes_as_it_is_sent() {
    for last_words in ["", "HTTP/1.1 408 Idle\r\ncontent-length: 0\r\n\r\n"] {
        let proxy = Proxy::start("");
        let mut closing = kept(&proxy);
        let mut client = proxy.post(CHAT, ID, STREAMED);
        let sent = closing.message().body;
        closing.write(last_words);
        drop(closing);

        let mut server = proxy.accept();
        assert_eq!(server.message().body, sent);
        server.write(STREAM_HEAD).chunk(TOKEN).finish();
        assert_eq!(client.message().status(), 200);
        assert_eq!(proxy.record("r")["verdict"], "good");
    }
}

#[test]
fn a_request_that_breaks_a_new_connection_too_has_failed() {
    let proxy = Proxy::start("--include-usage=false");
    let mut closing = kept(&proxy);
    let mut client = proxy.post(CHAT, ID, STREAMED);
    closing.message();
    drop(closing);
    proxy.accept().message();
    assert_eq!(client.message().status(), 502);
    proxy.assert_ended("r", "failed", 502, "upstream_failed");
}

#[test]
fn a_post_that_may_change_something_is_never_sent_twice() {
    let proxy = Proxy::start("");
    for path in ["/v1/batches", "/v1/threads/t/messages"] {
        let mut idle = kept(&proxy);
        let mut client = proxy.post(path, "", "{}");
        assert_eq!(idle.rest(), "");
        proxy.accept().message();
        assert_eq!(client.message().status(), 502);
    }
}

#[test]
fn a_connection_that_nobody_needs_is_closed() {
    let proxy = Proxy::start("");
    assert_eq!(kept(&proxy).rest(), "");
}

#[test]
fn a_refusal_in_mid_upload_reaches_a_client_that_writes_everything_first() {
    let proxy = Proxy::start("");
    // The proxy holds the first body, and passes the others on as they come.
    for (path, megabytes, status) in [(CHAT, 12, 401), (CHAT, 40, 413), ("/v1/files", 40, 413)] {
        let body = format!(r#"{{"image":"{}"}}"#, "a".repeat(megabytes << 20));
        std::thread::scope(|scope| {
            let client = scope.spawn(|| proxy.post(path, ID, &body).message());
            let mut server = proxy.accept();
            server.head();
            server.write(&format!(
                "HTTP/1.1 {status} No\r\ncontent-length: 2\r\n\r\nno"
            ));
            drop(server);
            let response = client.join().unwrap();
            assert_eq!((response.status(), &*response.body), (status, "no"));
        });
    }
    assert_eq!(proxy.record("r")["outcome"], "invalid");
}
