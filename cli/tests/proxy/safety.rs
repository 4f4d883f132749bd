//! Nothing leaks, nothing is lost, and no caller harms another.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use flate2::write::GzEncoder;

use crate::rig::{CHAT, ENDING, Proxy, STREAM_HEAD, STREAMED, TOKEN, eventually, goodput};

#[test]
fn every_request_is_counted_wherever_its_client_leaves() {
    let mut proxy = Proxy::start("");
    let head = format!(
        "POST {CHAT} HTTP/1.1\r\ncontent-length: {}\r\n\r\n",
        STREAMED.len()
    );
    let mut sent = 0;
    for resets in [false, true] {
        for body_bytes in 0..=STREAMED.len() {
            let mut client = proxy.connect();
            client.write(&format!("{head}{}", &STREAMED[..body_bytes]));
            let linger = resets.then_some(Duration::ZERO);
            socket2::SockRef::from(&*client.socket())
                .set_linger(linger)
                .unwrap();
            sent += 1;
        }
    }
    eventually("every record", || {
        (proxy.records().len() == sent).then_some(())
    });
    proxy.stop();
    let outcomes: Vec<_> = proxy
        .records()
        .iter()
        .map(|it| it["outcome"].clone())
        .collect();
    assert_eq!(outcomes, vec!["cancelled"; sent]);
}

#[test]
fn a_key_or_prompt_that_the_server_echoes_is_not_recorded() {
    let proxy = Proxy::start("");
    for (id, echo) in [
        ("1", "sk-planted-1"),
        ("2", "key:plantedquery"),
        ("3", "a planted prompt"),
    ] {
        let headers = format!("x-request-id: {id}\r\nauthorization: Bearer sk-planted-1\r\n");
        let path = format!("{CHAT}?api-key=plantedquery");
        let mut client = proxy.post(&path, &headers, r#"{"stream":true}"#);
        let mut server = proxy.accept();
        server.message();
        let choices =
            format!(r#""choices":[{{"delta":{{"content":"a"}},"finish_reason":"{echo}"}}]"#);
        server
            .write(&STREAM_HEAD.replace("OK\r\n", &format!("OK\r\nx-request-id: {echo}\r\n")))
            .chunk(&format!(
                "data: {{\"model\":\"{echo}\",{choices}}}\n\ndata: [DONE]\n\n"
            ))
            .chunk("");
        assert!(client.message().body.contains(echo));
        assert_eq!(proxy.record(id)["outcome"], "completed");
    }
    let saved = proxy.read("records.jsonl") + &proxy.read("stderr") + &proxy.admin("/metrics").body;
    assert!(!saved.contains("planted"), "{saved}");
}

#[test]
fn a_load_test_does_not_take_a_running_proxys_log() {
    let proxy = Proxy::start("");
    for requests in 0..2 {
        let mut sim = goodput("sim --rate 1 --duration 2s --out");
        let output = sim.arg(proxy.path("records.jsonl")).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_eq!(proxy.records().len(), requests);
        proxy.complete(CHAT, "", STREAMED);
    }
}

#[test]
fn past_the_limit_on_a_files_size_records_are_dropped_and_counted() {
    let proxy = Proxy::with_ulimit("-f 2");
    for id in 0..20 {
        let (mut client, mut server) = proxy.open_stream(&id.to_string());
        server.finish();
        assert_eq!(client.chunks(), ENDING);
    }
    eventually("every record to be written or counted", || {
        let dropped = proxy.admin("/snapshot").json()["log_dropped"].as_u64()? as usize;
        let whole = proxy.read("records.jsonl").matches("\"good\"}").count();
        (dropped > 0 && dropped + whole == 20).then_some(())
    });
    let gate = eventually("the log to tell of them", || {
        let gate = proxy.gate("--slo e2e=1h,min_samples=1");
        let counts = &gate["classes"]["default"]["evidence"];
        (counts["good"].as_u64()? + counts["lost"].as_u64()? == 20).then_some(gate)
    });
    assert_eq!(gate["result"], "inconclusive");
}

#[test]
fn a_canary_whose_requests_hang_fails_the_gate_while_it_runs_and_once_it_is_killed() {
    let proxy = Proxy::with_config("class.chat = { max_gap = '50ms', min_samples = 2 }", "");
    let mut hanging = Vec::new();
    for id in 0..3 {
        proxy.complete(CHAT, "", STREAMED);
        hanging.push(proxy.open_stream(&id.to_string()));
    }
    let has_failed = || {
        let gate = proxy.gate("--config slo.toml");
        let counts = &gate["classes"]["chat"]["evidence"];
        (gate["result"] == "fail" && counts["requests"] == 6).then_some(())
    };
    eventually("the log to tell of the hangs", has_failed);
    proxy.signal("KILL");
    assert_eq!(has_failed(), Some(()));
    assert_eq!(proxy.records().len(), 3);
}

#[cfg(unix)]
#[test]
fn a_blocked_standard_error_holds_up_neither_a_stream_nor_the_exit() {
    let (mut proxy, _unread) = Proxy::with_blocked_stderr();
    let (mut client, mut server) = proxy.open_stream("open");
    // An upstream that hangs up earns a warning.
    let mut failed = proxy.post(CHAT, "", "{}");
    proxy.accept().message();
    assert_eq!(failed.message().status(), 502);
    server.finish();
    assert_eq!(client.chunks(), ENDING);
    proxy.stop();
}

#[test]
fn silent_connections_do_not_keep_a_health_check_out() {
    let proxy = Proxy::start("--header-timeout 1h");
    let silent: Vec<_> = (0..160)
        .map(|_| TcpStream::connect(&proxy.admin).unwrap())
        .collect();
    assert_eq!(proxy.admin("/health").body, "ok\n");
    drop(silent);
}

#[test]
fn at_the_cap_an_idle_connection_makes_room_and_a_stream_does_not() {
    let proxy = Proxy::start("--max-connections 2 --header-timeout 1h");
    let (mut client, mut server) = proxy.open_stream("open");
    let mut idle = proxy.connect();
    eventually("a connection that is not refused", || {
        // A target that cannot be forwarded gets a 400 from the proxy itself.
        let mut next = proxy.connect();
        (next.write("OPTIONS * HTTP/1.1\r\n\r\n").message().status() == 400).then_some(())
    });
    assert_eq!(idle.rest(), "");
    server.finish();
    assert_eq!(client.chunks(), ENDING);
}

#[test]
fn huge_bodies_pass_untouched_and_are_measured() {
    let proxy = Proxy::start("");
    let padding = "[],".repeat(1 << 20);
    let request = format!(r#"{{"stream_options":{{"x":[{padding}0]}},"stream":true}}"#);
    let answer = TOKEN.repeat(20_000) + ENDING;
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(answer.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();

    let mut client = proxy.post(CHAT, "x-request-id: big\r\nconnection: close\r\n", &request);
    let mut server = proxy.accept();
    let asking = request.replace(r#""x""#, r#""include_usage":true,"x""#);
    assert!(server.message().body == asking);
    let length = gzip.len();
    server.write(&format!(
        "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: {length}\r\n\r\n"
    ));
    server.socket().write_all(&gzip).unwrap();
    client.head();
    assert!(client.rest_as_bytes() == gzip);
    assert_eq!(proxy.record("big")["chunks"], 20_000);
}

#[test]
fn a_body_that_has_been_sent_holds_none_of_the_budget_while_its_answer_is_awaited() {
    let proxy = Proxy::start("");
    let image = "a".repeat(12 << 20);
    let send = |is_streamed: bool| {
        let body = format!(r#"{{"stream":{is_streamed},"image":"{image}"}}"#);
        let (client, mut server) = (proxy.post(CHAT, "", &body), proxy.accept());
        (server.message().body.len() - body.len(), client, server)
    };
    let _waiting = [false; 8].map(send);
    assert!(
        send(true).0 > 0,
        "it was not held, so it could not ask for usage"
    );
}
