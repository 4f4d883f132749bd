//! Classes, labels, and the admin address.

use crate::rig::{CHAT, CONFIG, ENDING, Proxy, STREAM_HEAD, STREAMED, TOKEN};

fn with_classes(names: &[&str]) -> String {
    let class = |name| format!("class.{name}.completion_only = true\n");
    CONFIG.to_owned() + &names.iter().map(class).collect::<String>()
}

#[test]
fn a_class_comes_from_the_header_then_the_body_then_the_path() {
    let proxy = Proxy::with_config(
        &with_classes(&["gold", "whole", "large", "team", "code"]),
        "--class-header x-class --non-streamed-class whole --model-class big=large \
         --path-class /team=team --path-class /team/v1/completions=code --also-measure /own/",
    );
    let (big, big_whole) = (
        r#"{"stream":true,"model":"big"}"#,
        r#"{"stream":false,"model":"big"}"#,
    );
    let team = "/team/v1/chat/completions";
    for (path, header, body, class) in [
        (CHAT, "", STREAMED, "chat"),
        ("/own", "", STREAMED, "chat"),
        ("/teams/v1/completions", "", STREAMED, "chat"),
        (team, "", STREAMED, "team"),
        ("/team/v1/completions", "", STREAMED, "code"),
        (team, "", big, "large"),
        (team, "", big_whole, "whole"),
        (team, "x-class: gold\r\n", big_whole, "gold"),
        (team, "x-class: unknown\r\n", big, "large"),
        (CHAT, "x-class: embedding\r\n", STREAMED, "chat"),
    ] {
        let record = proxy.complete(path, header, body);
        assert_eq!(record["class"], class, "{path} {header} {body}");
    }
}

#[test]
fn embeddings_count_only_in_a_class_of_their_own() {
    for (option, class, verdict) in [
        ("", "embedding", "good"),
        ("--embedding-class embed", "embed", "good"),
    ] {
        let options = format!("--class-header x-class --path-class /v1=chat {option}");
        let proxy = Proxy::with_config(&with_classes(&["embed"]), &options);
        let headers = "x-request-id: r\r\nx-class: chat\r\n";
        let _client = proxy.post("/v1/embeddings", headers, r#"{"model":"m","input":"a"}"#);
        let mut server = proxy.accept();
        server.message();
        server.write("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n");
        server.write(r#"{"object":"list","data":[{"object":"embedding","embedding":[0.5]}]}"#);
        drop(server);
        let record = proxy.record("r");
        assert_eq!([&record["class"], &record["verdict"]], [class, verdict]);
        assert_eq!(record["generates"], false);
    }
}

#[test]
fn limits_come_from_the_command_line_or_else_from_the_chat_preset() {
    for (options, limit_ms) in [("--slo ttft=7s", 7000.0), ("", 1000.0)] {
        let snapshot = Proxy::with_config("", options).admin("/snapshot").json();
        let limits = &snapshot["classes"]["default"]["main"]["limits_ms"];
        assert_eq!(limits["ttft"], limit_ms, "{snapshot}");
    }
}

#[test]
fn a_label_comes_from_its_header() {
    let proxy = Proxy::with_config(
        &format!("{CONFIG}[label.tenant]"),
        "--label tenant=X-Tenant",
    );
    let record = proxy.complete(CHAT, "x-tenant: b\"lue\r\n", STREAMED);
    assert_eq!(record["labels"]["tenant"], "b\"lue");
    assert!(proxy.admin("/metrics").body.contains(r#"tenant="b\"lue""#));
}

#[test]
fn the_config_says_what_the_upstreams_words_mean_but_not_the_proxys() {
    let words = "[statuses]\n502 = 'rejected'\n[finish_words]\nstop = 'failed'";
    let proxy = Proxy::with_config(&format!("{CONFIG}{words}"), "");
    assert_eq!(proxy.complete(CHAT, "", STREAMED)["outcome"], "failed");
    for (outcome, answer) in [("rejected", "HTTP/1.1 502 X\r\n\r\n"), ("failed", "")] {
        let _client = proxy.post(CHAT, &format!("x-request-id: {outcome}\r\n"), "{}");
        let mut server = proxy.accept();
        server.message();
        server.write(answer);
        drop(server);
        assert_eq!(proxy.record(outcome)["outcome"], outcome);
    }
}

#[test]
fn reasoning_and_consumers_are_timed_on_request() {
    for (options, answer_chunks) in [("", 3), ("--starts-in-reasoning --time-consumers", 0)] {
        let proxy = Proxy::start(options);
        let _client = proxy.post(CHAT, "x-request-id: r\r\n", STREAMED);
        let mut server = proxy.accept();
        server.message();
        server
            .write(STREAM_HEAD)
            .chunk(TOKEN)
            .chunk(TOKEN)
            .chunk(TOKEN)
            .chunk(ENDING);
        let record = proxy.record("r");
        assert_eq!(record["answer_chunks"], answer_chunks, "{record}");
        assert_eq!(record["consumer_wait_ms"].is_number(), !options.is_empty());
    }
}

#[test]
fn the_admin_address_shows_the_open_requests_oldest_first() {
    let proxy = Proxy::start("");
    let (mut client, mut server) = proxy.open_stream("old");
    let _young = proxy.open_stream("young");
    server.chunk(TOKEN);
    client.next_chunk();
    assert_eq!(proxy.admin("/open-requests").json()[1]["id"], "young");
    let oldest = proxy.admin("/open-requests?limit=1").json();
    assert_eq!((&oldest[0]["id"], oldest.get(1)), (&"old".into(), None));
    assert_eq!(
        proxy.admin("/snapshot").json()["classes"]["chat"]["in_flight"],
        2
    );
    assert_eq!(proxy.admin("/open-requests?limit=x").status(), 400);
    assert_eq!(proxy.admin("/v1/models").status(), 404);
}

#[test]
fn a_record_has_the_trace_of_a_valid_traceparent() {
    const ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let proxy = Proxy::start("");
    for (value, expected) in [
        (format!("00-{ID}-00f067aa0ba902b7-01"), Some(ID)),
        (format!("00-{ID}-0000000000000000-01"), None),
        (ID.to_owned(), None),
    ] {
        let record = proxy.complete(CHAT, &format!("traceparent: {value}\r\n"), STREAMED);
        assert_eq!(record["trace_id"].as_str(), expected, "{value}");
    }
}
