//! `--admit`. The controller has its own tests; these are of its place in the proxy.

use std::time::Duration;

use crate::rig::{CHAT, Proxy, STREAMED, eventually};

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
    let proxy = Proxy::with_config("class.chat.ttft = '200ms'", "--admit");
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
