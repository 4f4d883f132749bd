//! Turns, shared prefixes and the cache that they warm.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::command::{Folder, arrivals, column, number};
use crate::mock::{Mock, Reply, answer, document, stream};

const ALONE: &str = "--model m --concurrency 1 --slo e2e=1m";

/// Answers each request with its number.
fn numbering() -> Mock {
    Mock::start(|number| {
        let token = |text| {
            format!(
                "data: {}\n\n",
                json!({ "choices": [{ "delta": { "content": text } }] })
            )
        };
        let tokens = ["answer ".into(), number.to_string()].map(token).concat();
        Reply::Close(stream(&format!("{tokens}data: [DONE]\n\n")))
    })
}

fn contents(body: &Value) -> Vec<&str> {
    let messages = body["messages"].as_array().unwrap().iter();
    messages.map(|m| m["content"].as_str().unwrap()).collect()
}

#[test]
fn a_later_turn_repeats_the_history_with_the_servers_own_answers() {
    let server = numbering();
    let words = "--turns 3 --requests 4 --system-tokens 5 --prompt-tokens 9";
    let records = Folder::new().run(&format!("bench --url {} {ALONE} {words}", server.url));
    let turns = records.iter().map(|record| &record["attributes"]["turn"]);
    assert_eq!(json!(Vec::from_iter(turns)), json!(["1", "2", "3", "1"]));
    let bodies = server.bodies();
    let [first, _, third, other] = [0, 1, 2, 3].map(|index| contents(&bodies[index]));
    assert_eq!(third[..2], first);
    assert_eq!([third[2], third[4]], ["answer 1", "answer 2"]);
    assert_eq!(bodies[2]["messages"][0]["role"], "system");
    assert!(other[0] == first[0] && other[1] != first[1] && third.len() == 6);
}

#[test]
fn system_prompts_have_the_number_and_the_length_asked_for() {
    let server = Mock::start(|_| answer());
    let words = "--system-prompts 3 --system-tokens 40 --prompt-tokens 5 --requests 30";
    Folder::new().text(&format!("bench --url {} {ALONE} {words}", server.url));
    let bodies = server.bodies();
    let systems: HashSet<_> = bodies.iter().map(|body| contents(body)[0]).collect();
    assert_eq!(systems.len(), 3);
    assert!(systems.iter().all(|text| text.split(' ').count() == 40));
}

#[test]
fn sharegpt_gives_the_questions_and_the_lengths_but_not_the_answers() {
    let turn = |from, value| json!({ "from": from, "value": value });
    let turns = [
        turn("system", "Be brief."),
        turn("human", "Why?"),
        turn("gpt", "Twenty bytes of text"),
        turn("human", "And?"),
        turn("gpt", "So."),
    ];
    let file = json!([{ "id": "a", "conversations": turns }, { "id": "b", "conversations": [] }]);
    let (folder, server) = (Folder::new(), numbering());
    folder.write("s.json", format!("{file:#}"));
    let run = format!("bench --url {} {ALONE} --prompts s.json", server.url);
    let report = folder.json(&format!("{run} --requests 2"));
    assert!(report["warnings"].to_string().contains("1 conversation in"));
    folder.text(&format!("{run} --requests 2 --turns 1 --output-tokens 7"));
    let bodies = server.bodies();
    assert_eq!(
        contents(&bodies[1]),
        ["Be brief.", "Why?", "answer 1", "And?"]
    );
    assert_eq!(contents(&bodies[4]), ["Be brief.", "Why?"]);
    assert_eq!(column(&bodies, "max_tokens"), [5.0, 1.0, 16.0, 7.0, 7.0]);
    assert!(bodies[0].get("id").is_none());
}

#[test]
fn a_conversation_ends_at_a_turn_that_fails_and_the_report_says_so() {
    let server = Mock::start(|number| match number {
        2 => document("500 x", "down"),
        _ => answer(),
    });
    let run = format!("bench --url {} {ALONE} --turns 4 --requests 4", server.url);
    let warnings = Folder::new().json(&run)["warnings"].to_string();
    assert!(warnings.contains("2 later turns"), "{warnings}");
    assert_eq!(server.bodies().len(), 2);
}

#[test]
fn the_duration_says_when_conversations_begin_and_each_runs_to_its_end() {
    // An answer takes 100 ms.
    let server = "--decode-base 10ms --decode-per-sequence 0ms --output-tokens 10";
    let traffic = "--rate 1 --arrivals constant --duration 2s --prompt-tokens 20";
    let records = Folder::new().run(&format!("sim {server} {traffic} --turns 3 --turn-pause 5s"));
    assert_eq!(arrivals(&records), [0, 1000, 5100, 6100, 10_200, 11_200]);
    assert_eq!(
        column(&records, "input_tokens"),
        [20.0, 20.0, 50.0, 50.0, 80.0, 80.0]
    );
}

#[test]
fn the_cache_finds_the_same_tokens_in_virtual_time_and_through_a_socket() {
    let folder = Folder::new();
    let traffic = "--concurrency 1 --requests 4 --turns 2 --system-tokens 100 \
                   --prompt-tokens 60 --output-tokens 20";
    let (_server, url) = folder.listen("--prefix-cache");
    for run in [
        format!("sim {traffic} --prefix-cache"),
        format!("bench --url {url} {traffic}"),
    ] {
        let cached = column(&folder.run(&run), "cached_tokens");
        assert_eq!(cached, [0.0, 176.0, 96.0, 176.0], "{run}");
    }
    let without = folder.run(&format!("sim {traffic}"));
    assert!(without.iter().all(|r| r["cached_tokens"].is_null()));
}

#[test]
fn a_cached_prefix_is_not_read_again() {
    let run = "sim --concurrency 1 --requests 2 --system-tokens 1600 --prompt-tokens 400";
    let ttft = |cache| column(&Folder::new().run(&format!("{run} {cache}")), "ttft_ms");
    assert_eq!(ttft(""), [42.0, 42.0]);
    assert_eq!(ttft("--prefix-cache"), [42.0, 10.0]);
}

#[test]
fn a_request_that_the_kv_memory_could_never_hold_is_refused() {
    let run = "sim --concurrency 1 --duration 1s --prompt-tokens 90 --output-tokens 20";
    let report = Folder::new().json(&format!("{run} --kv-tokens 100"));
    assert_eq!(
        number(&report["classes"]["default"]["outcomes"]["invalid"]),
        10.0
    );
    assert!(
        report["warnings"]
            .to_string()
            .contains("KV memory holds 100")
    );
}
