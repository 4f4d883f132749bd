//! What a load balancer learns from the proxy.

use crate::rig::{CHAT, CONFIG, ENDING, Proxy, STREAMED, TOKEN, closed_port, eventually};

fn readiness(proxy: &Proxy) -> (u16, String) {
    let page = proxy.admin("/ready");
    (page.status(), page.body.trim().to_owned())
}

#[test]
fn a_frozen_upstream_is_alive_but_not_ready_until_its_next_token() {
    let proxy = Proxy::with_config("class.chat.max_gap = '1s'", "");
    assert_eq!(readiness(&proxy), (200, "idle".into()));
    let [(mut client, mut server), (_other, _its_server)] =
        ["a", "b"].map(|id| proxy.open_stream(id));
    eventually("a stall", || {
        (readiness(&proxy) == (503, "stalled".into())).then_some(())
    });
    assert_eq!(proxy.admin("/health").status(), 200);

    server.chunk(TOKEN).finish();
    assert_eq!(client.chunks(), format!("{TOKEN}{ENDING}"));
    assert_eq!(readiness(&proxy), (200, "flowing".into()));
}

#[test]
fn a_balancer_gets_no_answer_for_a_dead_upstream_and_the_miss_is_counted() {
    let (_bound, address) = closed_port();
    let proxy = Proxy::to(&format!("http://{address}"), CONFIG, "");
    let mut nginx = proxy.connect();
    nginx.write(&format!(
        "POST {CHAT} HTTP/1.1\r\nhost: llm\r\nx-request-id: a\r\ncontent-length: 2\r\n\r\n{{}}"
    ));
    let mut other = proxy.post(
        CHAT,
        "x-request-id: b\r\nx-forwarded-for: 10.0.0.1\r\n",
        STREAMED,
    );
    assert_eq!((nginx.rest(), other.rest()), Default::default());
    for id in ["a", "b"] {
        proxy.assert_ended(id, "failed", 502, "upstream_unreachable");
    }
    assert_eq!(readiness(&proxy), (503, "failing".into()));
}

#[test]
fn each_record_names_its_replica() {
    let proxy = Proxy::start("");
    let record = proxy.complete(CHAT, "", STREAMED);
    let port = proxy.upstream_address().replace("127.0.0.1", "");
    assert!(
        record["replica"].as_str().unwrap().ends_with(&port),
        "{record}"
    );
    assert_eq!(
        proxy.admin("/snapshot").json()["replica"],
        record["replica"]
    );
    assert_eq!(
        Proxy::start("--replica blue").complete(CHAT, "", STREAMED)["replica"],
        "blue"
    );
}
