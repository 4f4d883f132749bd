//! Asking the upstream for token counts.

use crate::rig::{CHAT, ENDING, End, Proxy, STREAM_HEAD, STREAMED, TOKEN};

const ASKING: &str = r#"{"model":"m","stream":true,"stream_options":{"include_usage":true}}"#;

fn refuse(server: &mut End, status: u16, why: &str) {
    let length = why.len();
    server.write(&format!(
        "HTTP/1.1 {status} No\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{why}"
    ));
}

/// The next request's body, and the connection that it came on.
fn next(proxy: &Proxy) -> (String, End) {
    let mut server = proxy.accept();
    (server.message().body, server)
}

#[test]
fn usage_is_asked_for_and_shown_only_to_a_client_that_asked() {
    let proxy = Proxy::start("");
    let usage =
        "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":9,\"completion_tokens\":4}}\n\n";
    let ending = ENDING.replace("data: [DONE]", &format!("{usage}data: [DONE]"));
    let as_json = STREAM_HEAD.replace("text/event-stream", "application/json");
    for (id, body, head, seen) in [
        ("quiet", STREAMED, STREAM_HEAD, ENDING),
        ("mislabelled", STREAMED, &as_json, ENDING),
        ("asks", ASKING, STREAM_HEAD, &ending),
    ] {
        let mut client = proxy.post(CHAT, &format!("x-request-id: {id}\r\n"), body);
        let (sent, mut server) = next(&proxy);
        assert_eq!(sent, ASKING);
        let head = head.replace("OK\r\n", "OK\r\nconnection: close\r\n");
        server.write(&head).chunk(TOKEN);
        server.chunk(&ending).chunk("");
        assert_eq!(client.message().body, format!("{TOKEN}{seen}"));
        assert_eq!(proxy.record(id)["output_tokens"], 4);
    }
}

#[test]
fn a_body_is_left_alone_on_request_or_if_it_is_signed() {
    for (options, headers, wanted) in [
        ("--include-usage", "", ASKING),
        ("--include-usage=false", "", STREAMED),
        (
            "",
            "authorization: AWS4-HMAC-SHA256 Credential=a\r\n",
            STREAMED,
        ),
        ("", "authorization: HMAC-SHA256 id=a\r\n", STREAMED),
        ("", "authorization: Bearer hmac-md5\r\n", ASKING),
        ("", "x-hub-signature-256: a\r\n", STREAMED),
        ("", "idempotency-key: a\r\n", STREAMED),
        ("", "content-digest: sha-256=:YQ==:\r\n", STREAMED),
    ] {
        let proxy = Proxy::start(options);
        let _client = proxy.post(CHAT, headers, STREAMED);
        assert_eq!(next(&proxy).0, wanted, "{options}{headers}");
    }
}

#[test]
fn a_refused_change_is_taken_back_and_not_made_again() {
    for (status, why, afterwards) in [
        (400, "no", STREAMED),
        (422, "no", STREAMED),
        (413, "no", ASKING),
        (500, "unexpected keyword 'stream_options'", STREAMED),
        (429, "no deployment takes stream_options", STREAMED),
        (403, "include_usage is not allowed", STREAMED),
    ] {
        let proxy = Proxy::start("");
        let mut client = proxy.post(CHAT, "x-request-id: r\r\n", STREAMED);
        refuse(&mut next(&proxy).1, status, why);
        let (sent, mut server) = next(&proxy);
        assert_eq!(sent, STREAMED);
        server.write(STREAM_HEAD).chunk(TOKEN).finish();
        assert_eq!(client.message().body, format!("{TOKEN}{ENDING}"));
        assert_eq!(proxy.record("r")["verdict"], "good");

        let _client = proxy.post(CHAT, "", STREAMED);
        assert_eq!(server.message().body, afterwards, "{status}");
    }
}

#[test]
fn a_callers_own_mistake_does_not_stop_the_asking() {
    let proxy = Proxy::start("");
    for (id, statuses) in [
        ("first", [403; 2]),
        ("second", [422, 400]),
        ("third", [400; 2]),
    ] {
        let mut client = proxy.post(CHAT, &format!("x-request-id: {id}\r\n"), STREAMED);
        for (wanted, status) in [ASKING, STREAMED].into_iter().zip(statuses) {
            let (sent, mut server) = next(&proxy);
            assert_eq!(sent, wanted);
            refuse(&mut server, status, "no");
        }
        assert_eq!(client.message().status(), statuses[1]);
        assert_eq!(proxy.record(id)["status"], statuses[1]);
    }
    assert_eq!(proxy.record("second")["outcome"], "invalid");
    assert_eq!(proxy.records().len(), 3);
}

#[test]
fn a_call_whose_turn_under_a_rate_limit_went_to_the_question_gets_the_next() {
    let proxy = Proxy::start("");
    let mut client = proxy.post(CHAT, "", STREAMED);
    for status in [400, 429] {
        refuse(&mut next(&proxy).1, status, "no");
    }
    let (sent, server) = next(&proxy);
    answer_and_close(server);
    assert_eq!((&*sent, client.message().status()), (STREAMED, 200));
    let _client = proxy.post(CHAT, "", STREAMED);
    assert_eq!(next(&proxy).0, STREAMED);
}

#[test]
fn an_answer_that_was_filtered_is_not_asked_for_again() {
    let proxy = Proxy::start("");
    let filtered = ENDING.replace("stop", "content_filter");
    assert_eq!(fail(&proxy, 200, &filtered), ASKING);
}

/// Plays a call that the upstream fails with no word of why, and gives the body that it was sent.
fn fail(proxy: &Proxy, status: u16, error: &str) -> String {
    let mut client = proxy.post(CHAT, "connection: close\r\n", STREAMED);
    let (sent, mut server) = next(proxy);
    refuse(&mut server, status, error);
    let answer = client.message();
    assert_eq!((answer.status(), &*answer.body), (status, error));
    proxy.record(answer.header("x-request-id").unwrap());
    sent
}

const IN_STREAM: &str = ": ping\n\ndata: {\"error\":{\"message\":\"no\"}}\n\n";
const FAILURES: [(u16, &str); 5] = [
    (500, "no"),
    (503, "no"),
    (403, "no"),
    (200, IN_STREAM),
    (200, ""),
];

#[test]
fn no_call_is_lost_however_the_question_is_refused() {
    for failure in FAILURES.map(Some).into_iter().chain([None]) {
        let proxy = Proxy::start("");
        // That another model takes the question says nothing of this one.
        take_the_question(&proxy, &STREAMED.replace("\"m\"", "\"n\""));

        let asked = [0, 1, 2, 3, 4, 5].map(|id| {
            let mut client = proxy.post(CHAT, &format!("x-request-id: {id}\r\n"), STREAMED);
            let (sent, mut server) = next(&proxy);
            if sent == ASKING {
                if let Some((status, why)) = failure {
                    refuse(&mut server, status, why);
                }
                drop(server);
                let resent;
                (resent, server) = next(&proxy);
                assert_eq!(resent, STREAMED);
            }
            answer_and_close(server);
            assert_eq!(client.message().body, format!("{TOKEN}{ENDING}"));
            let record = proxy.record(&id.to_string());
            assert_eq!(record["verdict"], "good");
            assert_eq!(record["retries"] == 1, sent == ASKING);
            sent == ASKING
        });
        assert_eq!(
            asked,
            [true, false, true, false, false, false],
            "{failure:?}"
        );
    }
}

fn take_the_question(proxy: &Proxy, body: &str) {
    for call in 0..16 {
        let mut client = proxy.post(CHAT, &format!("x-request-id: early{call}\r\n"), body);
        answer_and_close(next(proxy).1);
        client.message();
    }
    proxy.record("early15");
}

#[test]
fn a_stream_that_fails_after_its_role_is_sent_again_and_one_that_goes_on_is_whole() {
    let role = "data: {\"choices\":[{\"index\":0,\"delta\":{\"role\":\"assistant\"}}]}\n\n";
    let proxy = Proxy::start("");
    let mut client = proxy.post(CHAT, "", STREAMED);
    let (_, mut server) = next(&proxy);
    server.write(STREAM_HEAD).chunk(role).chunk(IN_STREAM);
    answer_and_close(next(&proxy).1);
    assert_eq!(client.message().body, format!("{TOKEN}{ENDING}"));

    let proxy = Proxy::start("");
    let mut client = proxy.post(CHAT, "", STREAMED);
    let (sent, mut server) = next(&proxy);
    server.write(STREAM_HEAD).chunk(role).chunk(TOKEN).finish();
    let whole = format!("{role}{TOKEN}{ENDING}");
    assert_eq!([sent, client.message().body], [ASKING, &whole]);
}

fn answer_and_close(mut server: End) {
    let head = STREAM_HEAD.replace("OK\r\n", "OK\r\nconnection: close\r\n");
    server.write(&head).chunk(TOKEN).finish();
}

#[test]
fn a_model_that_has_taken_the_question_gets_no_failed_call_twice() {
    for (status, error) in FAILURES {
        let proxy = Proxy::start("");
        take_the_question(&proxy, STREAMED);
        let sent = [(); 3].map(|()| fail(&proxy, status, error));
        assert_eq!(sent, [ASKING; 3], "{status}");
        if status != 503 {
            assert_eq!(fail(&proxy, status, error), STREAMED, "{status}");
        }
    }
}

#[test]
fn in_an_outage_only_the_first_call_is_sent_twice_however_many_keys_there_are() {
    let proxy = Proxy::start("");
    for (key, sent) in [
        ("a", &[ASKING, STREAMED][..]),
        ("a", &[STREAMED]),
        ("b", &[STREAMED]),
    ] {
        let mut client = proxy.post(CHAT, &format!("authorization: Bearer {key}\r\n"), STREAMED);
        for wanted in sent {
            let (sent, mut server) = next(&proxy);
            assert_eq!(sent, *wanted);
            refuse(&mut server, 503, "loading");
        }
        assert_eq!(client.message().status(), 503);
    }
}

#[test]
fn that_one_key_or_path_takes_the_question_says_nothing_of_another() {
    for (path, headers) in [
        (CHAT, "authorization: Bearer other\r\n"),
        (CHAT, "authorization: Basic YTpi\r\n"),
        (CHAT, "api-key: other\r\n"),
        ("/v1/chat/completions?api-version=1", ""),
        ("/v1/completions", ""),
    ] {
        let proxy = Proxy::start("");
        take_the_question(&proxy, STREAMED);
        let mut client = proxy.post(path, headers, STREAMED);
        refuse(&mut next(&proxy).1, 403, "no");
        let (sent, server) = next(&proxy);
        answer_and_close(server);
        assert_eq!((&*sent, client.message().status()), (STREAMED, 200));
    }
}

#[test]
fn a_client_that_is_told_to_retry_is_then_spared_a_question_that_is_in_doubt() {
    let proxy = Proxy::start("");
    assert_eq!(
        [(); 2].map(|()| fail(&proxy, 429, "no")),
        [ASKING, STREAMED]
    );
}

#[test]
fn a_busy_upstream_is_neither_sent_a_call_again_nor_spared_the_question() {
    let proxy = Proxy::start("");
    take_the_question(&proxy, STREAMED);
    assert_eq!([(); 5].map(|()| fail(&proxy, 429, "no")), [ASKING; 5]);
}
