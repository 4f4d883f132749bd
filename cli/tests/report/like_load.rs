//! Whether two runs had the same load on each replica, without which they are not compared.

use crate::evidence::{START, first_line};
use crate::support::{Folder, SLO, assert_has, traffic};

#[test]
fn requests_that_where_leaves_out_still_load_their_replica() {
    let with = |key: &'static str| {
        let other = traffic(1000, |index, record| {
            record["id"] = format!("other{index}").into();
            record[key] = "other".into();
        });
        traffic(1000, |_, _| {}) + &other
    };
    let folder = Folder::with("alone", traffic(1000, |_, _| {}))
        .and("model", with("model"))
        .and("replica", with("replica"));
    let gate = |key| {
        folder.run(&format!(
            "gate alone --baseline {key} --where {key}!=other {SLO}"
        ))
    };
    assert_eq!([gate("model").status, gate("replica").status], [3, 0]);
    assert_has(
        gate("model").stdout,
        "counting those that --where leaves out",
    );
}

#[test]
fn a_standby_does_not_halve_the_load_of_the_replica_that_serves() {
    let standby = traffic(2000, |index, record| {
        record["started_at"] = (1_767_605_400_000 + index * 50).into();
        record["replica"] = if index % 499 == 0 { "standby" } else { "main" }.into();
    });
    let folder = Folder::with("half", traffic(1000, |_, _| {})).and("standby", standby);
    let gate = folder.run(&format!("gate half --baseline standby {SLO}"));
    assert_has(gate.stdout, "10.0 against 19.9 arrivals");
}

#[test]
fn the_lengths_of_left_out_requests_count_and_other_replicas_do_not() {
    let log = |tokens: u64, replica: &'static str| {
        let chat = traffic(1000, |_, record| record["replica"] = "a".into());
        chat + &traffic(1000, move |index, record| {
            record["id"] = format!("other{index}").into();
            (record["model"], record["replica"]) = ("batch".into(), replica.into());
            record["output_tokens"] = tokens.into();
        })
    };
    for (replica, expected) in [("a", "output tokens a second"), ("b", "PASS")] {
        let folder = Folder::with("log", log(700, replica)).and("old", log(350, replica));
        let options = format!("{SLO} --baseline old --where model!=batch");
        assert_has(first_line(&folder, &options), expected);
    }
}

#[test]
fn a_log_of_bursts_is_unlike_one_of_even_traffic() {
    let bursts = traffic(1000, |index, record| {
        record["started_at"] = (START + index / 10 * 1000 + index % 10).into();
    });
    let folder = Folder::with("log", traffic(1000, |_, _| {})).and("old", bursts);
    let line = first_line(&folder, &format!("{SLO} --baseline old"));
    assert_has(line, "of arrivals close behind another");
}

#[test]
fn a_run_that_found_its_files_prompts_cached_is_not_better() {
    let log = |cached: u64, ttft: u64| {
        traffic(1000, move |_, record| {
            (record["cached_tokens"], record["ttft_ms"]) = (cached.into(), ttft.into());
        })
    };
    for (facts, verdict) in [
        (r#"{"prompts":"9 from a file"}"#, "inconclusive"),
        ("{}", "better"),
    ] {
        let folder = Folder::with("log", log(992, 20)).and("old", log(0, 200));
        let folder = folder
            .and("log.meta.json", facts)
            .and("old.meta.json", facts);
        let comparison = folder.json(&format!("compare old log {SLO}"));
        assert_eq!(comparison["runs"][1]["verdict"], verdict);
    }
}

#[test]
fn a_canary_is_not_worse_for_having_less_goodput_than_its_fleet() {
    let fleet = traffic(3000, |index, record| {
        record["started_at"] = (START + index * 100 / 3).into();
        record["replica"] = format!("r{}", index % 3).into();
    });
    let folder = Folder::with("log", traffic(1000, |_, _| {})).and("fleet", fleet);
    let comparison = folder.json(&format!("compare fleet log {SLO}"));
    assert_eq!(comparison["runs"][1]["verdict"], "same");
}

#[test]
fn starts_in_whole_seconds_are_no_bursts() {
    let coarse = traffic(1000, |index, record| {
        record["started_at"] = (START + index / 10 * 1000).into();
    });
    let folder = Folder::with("log", traffic(1000, |_, _| {})).and("old", coarse);
    assert_has(
        first_line(&folder, &format!("{SLO} --baseline old")),
        "PASS",
    );
}
