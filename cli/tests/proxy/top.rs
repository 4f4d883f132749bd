//! `goodput top` without a terminal.

use crate::rig::{CHAT, Proxy, goodput};

#[test]
fn it_adds_up_several_proxies_and_names_a_source_that_fails() {
    let (first, second) = (Proxy::start(""), Proxy::start(""));
    let _open = [first.open_stream("one"), second.open_stream("two")];
    let _client = first.post(CHAT, "x-request-id: r\r\n", "{}");
    first.accept().message();
    first.record("r");

    let (first, second) = (&first.admin, &second.admin);
    let output = goodput(&format!(
        "top {first} http://{first}/ {second} {second}/wrong"
    ))
    .output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for wanted in [
        "1 missing 2 flowing",
        "answered 404",
        "chat 2 ",
        "failed – 1",
        "│ one ",
        "│ two ",
    ] {
        assert!(words.contains(wanted), "no {wanted:?} in\n{text}");
    }

    let output = goodput(&format!("top {second}/wrong")).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
}
