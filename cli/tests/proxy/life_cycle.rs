//! Starting, signals, and what is written.

use std::fs;
use std::net::{TcpListener, TcpStream};

use crate::rig::{CHAT, CONFIG, ENDING, Proxy, STREAMED, TOKEN, eventually, goodput};

/// No request can meet it.
const STRICT: &str = "default_class = 'chat'\nclass.chat.e2e = '1us'\n";

#[test]
fn it_says_which_limits_apply() {
    let proxy = Proxy::with_config("", "--slo ttft=1s,target=99.5%");
    proxy.await_message("99.5% of class default must meet ttft ≤ 1");
    Proxy::with_config("", "").await_message("--slo or --config sets your own");
}

#[test]
fn a_reload_judges_new_requests_and_leaves_open_ones() {
    let proxy = Proxy::start("");
    let (mut client, mut server) = proxy.open_stream("before");
    fs::write(proxy.path("slo.toml"), STRICT).unwrap();
    proxy.signal("HUP");
    proxy.await_message("reloaded");
    server.finish();
    assert_eq!(client.chunks(), ENDING);
    drop(server);
    assert_eq!(proxy.record("before")["verdict"], "good");
    assert_eq!(proxy.complete(CHAT, "", STREAMED)["verdict"], "miss");
    let main = &proxy.admin("/snapshot").json()["classes"]["chat"]["main"];
    assert_eq!([&main["good"], &main["miss"]], [1, 1]);
}

#[test]
fn a_bad_file_is_told_and_the_old_config_stays() {
    let whole = "class.whole.completion_only = true\n";
    let proxy = Proxy::with_config(&format!("{CONFIG}{whole}"), "--non-streamed-class whole");
    for (text, cause) in [
        (format!("{STRICT}{whole}class.chat.tftt = '1s'"), "tftt"),
        (format!("prefix = 'new'\n{STRICT}{whole}"), "prefix"),
        (STRICT.to_owned(), "--non-streamed-class"),
    ] {
        fs::write(proxy.path("slo.toml"), text).unwrap();
        proxy.signal("HUP");
        proxy.await_message(cause);
        assert_eq!(proxy.complete(CHAT, "", STREAMED)["verdict"], "good");
    }
    assert_eq!(
        proxy.read("stderr").matches("the old config stays").count(),
        3
    );
}

#[test]
fn sigterm_lets_open_streams_finish() {
    let mut proxy = Proxy::start("--drain-timeout 1h");
    let mut idle = proxy.connect();
    let (mut client, mut server) = proxy.open_stream("r");
    proxy.signal("TERM");
    assert_eq!(idle.rest(), "");
    eventually("a refusal", || TcpStream::connect(&proxy.address).err());
    assert_eq!(proxy.admin("/health").status(), 503);
    assert_eq!(proxy.admin("/ready").status(), 503);
    assert_eq!(proxy.admin("/metrics").status(), 200);

    server.chunk(TOKEN).finish();
    assert_eq!(client.chunks(), format!("{TOKEN}{ENDING}"));
    proxy.await_exit();
    assert_eq!(proxy.records()[0]["outcome"], "completed");
}

#[test]
fn the_deadline_or_a_second_signal_cuts_off_what_is_left() {
    for deadline in ["100ms", "1h"] {
        let mut proxy = Proxy::start(&format!("--drain-timeout {deadline}"));
        let (mut client, _server) = proxy.open_stream("r");
        proxy.signal("TERM");
        if deadline == "1h" {
            proxy.await_message("draining 1 open request");
            proxy.signal("INT");
        }
        proxy.await_exit();
        assert_eq!(client.rest(), "");
        let records = proxy.records();
        assert_eq!(
            (records.len(), &records[0]["outcome"]),
            (1, &"cut_off".into())
        );
    }
}

#[test]
fn the_log_survives_rotation_by_rename() {
    let mut proxy = Proxy::start("");
    proxy.complete(CHAT, "", STREAMED);
    fs::rename(proxy.path("records.jsonl"), proxy.path("old.jsonl")).unwrap();
    let mut sent = 1;
    eventually("a new log", || {
        let (mut client, mut server) = proxy.open_stream("r");
        server.finish();
        client.chunks();
        sent += 1;
        proxy.records().pop()
    });
    proxy.stop();
    assert_eq!(
        proxy.read("old.jsonl").lines().count() + proxy.records().len(),
        sent
    );
}

#[test]
fn no_key_prompt_or_answer_is_written_anywhere() {
    let mut proxy = Proxy::to("http://UPSTREAM/SECRET/v1", CONFIG, "");
    let path = format!("{CHAT}?key=SECRET");
    let keys = "authorization: Bearer SECRET\r\nx-api-key: SECRET\r\n";
    let body = r#"{"stream":true,"stream_options":{"include_usage":true},"messages":[{"content":"SECRET"}]}"#;
    let token = TOKEN.replace("Hi", "SECRET");
    let mut seen = String::new();
    for answer in [
        format!("HTTP/1.1 200 OK\r\n\r\n{token}{ENDING}"),
        format!("HTTP/1.1 200 OK\r\n\r\n{token}data: {{\"error\":\"SECRET\"}}\n\n"),
        "HTTP/1.1 200 OK\r\n\r\n<p>SECRET</p>".into(),
        "HTTP/1.1 401 No\r\n\r\n{\"error\":\"bad key SECRET\"}".into(),
        "SECRET\r\n\r\n".into(),
    ] {
        let mut client = proxy.post(&path, keys, body);
        let mut server = proxy.accept();
        server.message();
        seen += &proxy.admin("/open-requests").body;
        server.write(&answer);
        drop(server);
        client.message();
    }
    seen += &(proxy.admin("/metrics").body + &proxy.admin("/snapshot").body);
    proxy.stop();
    assert_eq!(proxy.records().len(), 5);
    seen += &(proxy.read("records.jsonl") + &proxy.read("stderr"));
    assert!(
        seen.contains("unreadable") && !seen.contains("SECRET"),
        "{seen}"
    );
}

#[test]
fn bad_options_name_their_cause() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap();
    let up = format!("--upstream http://{taken}");
    for (options, cause) in [
        (format!("--upstream {taken}"), "http://"),
        (format!("--upstream http://me:SECRET@{taken}"), "password"),
        (format!("{up} --listen {taken}"), "--listen: cannot listen"),
        (format!("{up} --config absent.toml"), "absent.toml"),
        (format!("{up} --model-class m=fast"), "classes are: default"),
        (format!("{up} --label tenant=x-tenant"), "[label.tenant]"),
        (format!("{up} --label tenant=Authorization"), "holds keys"),
        (format!("{up} --path-class v1=default"), "starts with /"),
        (format!("{up} --admit --priority gold"), "gold"),
        (
            format!("{up} --admit --fair-by team"),
            "--label team=HEADER",
        ),
        (format!("{up} --silence-timeout 0s"), "zero"),
    ] {
        let output = goodput(&format!("proxy {options}")).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{options}: {message}");
        assert!(
            message.contains(cause) && !message.contains("SECRET"),
            "{message}"
        );
    }
}
