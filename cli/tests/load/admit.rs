//! `sim --admit`.

use crate::command::{Folder, number};

/// The requests with this value under `key`.
fn count(records: &[serde_json::Value], key: &str, value: &str) -> usize {
    records.iter().filter(|record| record[key] == value).count()
}

#[test]
fn an_overload_is_refused_in_part_and_the_rest_is_good() {
    let sim = "sim --slo ttft=1s,tpot=40ms --cap 32 --duration 30s";
    for load in ["--rate 20", "--concurrency 100"] {
        let plain = Folder::new().run(&format!("{sim} {load}"));
        let records = Folder::new().run(&format!("{sim} {load} --admit"));
        let (good, refused) = (
            count(&records, "verdict", "good"),
            count(&records, "outcome", "rejected"),
        );
        assert!(
            good > 220 && good > 3 * count(&plain, "verdict", "good"),
            "{load}: {good}"
        );
        assert!(refused > 200, "{load}: {refused}");
        for record in records
            .iter()
            .filter(|record| record["outcome"] == "rejected")
        {
            assert_eq!(record["verdict"], "miss");
            assert!(number(&record["stages_ms"]["queue"]) <= 1000.0, "{record}");
        }
    }
}

#[test]
fn a_server_with_a_growing_queue_answers_with_429s() {
    let folder = Folder::new();
    let (_server, url) = folder.listen("--admit --slo ttft=500ms --decode-base 100ms --cap 1");
    let traffic = "--rate 40 --duration 3s --output-tokens 1";
    let records = folder.run(&format!("bench --url {url} {traffic}"));
    assert!(records.iter().any(|record| record["status"] == 429));
}
