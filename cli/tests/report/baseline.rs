//! The rule of evidence against a baseline: only like runs are compared, and only real changes count.

use serde_json::{Value, json};

use crate::evidence::{START, every, first_line, healthy};
use crate::support::{Folder, SLO, assert_has, traffic};

#[test]
fn a_run_that_is_unlike_its_baseline_neither_passes_nor_fails_on_the_comparison() {
    let at_every = |millis: u64, tpot: u64| {
        traffic(1000, move |index, record| {
            record["started_at"] = (START + index * millis).into();
            record["tpot_ms"] = tpot.into();
        })
    };
    for (log, reason) in [
        (at_every(1000, 36), "1.00 against 10.0 arrivals a second"),
        (at_every(83, 24), "12.0 against 10.0 arrivals a second"),
        (every(1, json!({"output_tokens": 20})), "output tokens"),
        (every(1, json!({"input_tokens": 100})), "prompt tokens"),
        (every(2, json!({"finish": "filtered"})), "`filtered`"),
        (every(2, json!({"finish_word": "tool_calls"})), "tool call"),
    ] {
        let old = every(1, json!({"finish": "stop", "finish_word": "stop"}));
        let folder = Folder::with("log", log).and("old", old);
        let line = first_line(&folder, &format!("{SLO} --baseline old"));
        assert_has(&line, "INCONCLUSIVE");
        assert_has(&line, reason);
        let comparison = folder.json(&format!("compare old log {SLO}"));
        assert_eq!(comparison["runs"][1]["verdict"], "inconclusive");
        assert_has(&comparison["summary"], reason);
    }
    let folder = Folder::with("log", at_every(1000, 50)).and("old", healthy(1000));
    assert_has(
        first_line(&folder, &format!("{SLO} --baseline old")),
        "FAIL",
    );
}

#[test]
fn answers_that_shrank_show_in_their_chunks_where_nobody_counted_tokens() {
    let [before, now] =
        [100, 20].map(|chunks| every(1, json!({"output_tokens": null, "chunks": chunks})));
    let folder = Folder::with("log", now).and("before", before);
    assert_has(
        first_line(&folder, &format!("{SLO} --baseline before")),
        "20.0 against 100",
    );
}

#[test]
fn an_answer_is_only_as_long_as_what_its_user_was_shown() {
    // Of 100 counted tokens, the baseline reasons for 60.
    let log = |nth: u64, change: Value| {
        traffic(1000, |index, record| {
            (record["tpot_ms"], record["output_tokens"]) = (20.into(), 100.into());
            (record["chunks"], record["answer_chunks"]) = (100.into(), 40.into());
            if index % nth == 0 {
                let keys = change.as_object().unwrap().clone();
                record.as_object_mut().unwrap().extend(keys);
            }
        })
    };
    let only_counted = json!({"chunks": 3, "answer_chunks": 3, "answer_bytes": 12});
    for (nth, change, wanted) in [
        (1, json!({"answer_chunks": 0}), "100% of its requests ended"),
        (
            20,
            json!({"answer_chunks": 0}),
            "5.0% of its requests ended",
        ),
        (1, json!({"answer_chunks": 4}), "at most 4.00 tokens"),
        (1, only_counted, "the baseline has no answer_bytes"),
        (1, json!({"answer_chunks": 42}), "PASS"),
        // The same answer in one chunk, and then everything in chunks of four tokens.
        (1, json!({"chunks": 61, "answer_chunks": 1}), "PASS"),
        (1, json!({"chunks": 25, "answer_chunks": 10}), "PASS"),
        (1, json!({"answer_chunks": 4, "tpot_ms": 30}), "FAIL"),
    ] {
        let folder = Folder::with("log", log(nth, change)).and("old", log(1, json!({})));
        let said = folder.run(&format!("gate log {SLO} --baseline old")).stdout;
        assert_has(
            said.split_whitespace().collect::<Vec<_>>().join(" "),
            wanted,
        );
    }
}

#[test]
fn answers_that_lose_or_gain_bytes_at_an_equal_count_do_not_pass() {
    // The lengths vary so much that their mean alone would hide a fifth.
    let log = |bytes_a_token: f64, is_reported: bool| {
        traffic(100, |index, record| {
            let tokens = 20 + (index % 10).pow(3);
            (record["output_tokens"], record["tpot_ms"]) = (tokens.into(), 20.into());
            record["tokens_reported"] = is_reported.into();
            record["answer_bytes"] = ((tokens as f64 * bytes_a_token) as u64).into();
        })
    };
    for (bytes_a_token, is_reported, wanted) in [
        (1.0, false, "bytes of answer on average"),
        (3.0, true, "300 against 400 bytes of answer in 100 output"),
        (5.0, true, "500 against 400 bytes of answer in 100 output"),
        (3.8, true, "PASS"),
    ] {
        let folder = Folder::with("log", log(bytes_a_token, is_reported));
        let folder = folder.and("old", log(4.0, is_reported));
        assert_has(
            first_line(&folder, &format!("{SLO} --baseline old")),
            wanted,
        );
    }
}

#[test]
fn a_log_without_the_bytes_of_its_answers_is_compared_only_with_its_like() {
    let folder = Folder::with("log", every(1, json!({"answer_bytes": 400})));
    let folder = folder.and("old", every(1, json!({"answer_chunks": 100})));
    let folder = folder.and("peer", every(1, json!({})));
    let result = |files: &str| folder.json(&format!("gate {files} {SLO}"))["result"].clone();
    assert_eq!(result("log --baseline old"), "inconclusive");
    assert_eq!(result("old --baseline log"), "inconclusive");
    assert_eq!(result("old --baseline old"), "pass");
    assert_eq!(result("log --baseline peer"), "pass");
    let comparison = folder.json(&format!("compare old log {SLO}"));
    assert_eq!(comparison["runs"][1]["verdict"], "inconclusive");
    assert_has(&comparison["summary"], "the baseline has no answer_bytes");
}

#[test]
fn goodput_that_fell_by_under_a_hundredth_is_not_worse() {
    for (micros, verdict) in [(100_100, "same"), (105_000, "worse")] {
        let log = |micros: u64| {
            traffic(1000, |index, record| {
                record["started_at"] = (START + index * micros / 1000).into();
            })
        };
        let folder = Folder::with("log", log(micros)).and("old", log(100_000));
        let comparison = folder.json(&format!("compare old log {SLO}"));
        assert_eq!(comparison["runs"][1]["verdict"], verdict, "{micros}");
    }
}

#[test]
fn a_few_empty_answers_keep_even_a_short_run_from_passing() {
    let log = |empty: u64| {
        traffic(100, |index, record| {
            record["answer_chunks"] = u64::from(index >= empty).into();
        })
    };
    let folder = Folder::with("log", log(5)).and("old", log(0));
    let line = first_line(&folder, &format!("{SLO} --baseline old"));
    assert_has(line, "5.0% of its requests ended with no answer");
}

#[test]
fn a_few_answers_that_are_cut_short_or_a_stream_that_is_held_back_do_not_pass() {
    let log = |nth: u64, change: &Value| {
        traffic(1000, |index, record| {
            (record["output_tokens"], record["answer_bytes"]) = (100.into(), 400.into());
            (record["max_gap_ms"], record["target_tokens"]) = (25.into(), 100.into());
            record["finish"] = "stop".into();
            if index % nth == 0 {
                let keys = change.as_object().unwrap().clone();
                record.as_object_mut().unwrap().extend(keys);
            }
        })
    };
    for (nth, change, wanted) in [
        (
            20,
            json!({"output_tokens": 3}),
            "5.0% of its answers were far shorter",
        ),
        (
            20,
            json!({"answer_bytes": 3}),
            "5.0% of its answers were far shorter",
        ),
        (200, json!({"answer_bytes": 3}), "PASS"),
        (
            1,
            json!({"max_gap_ms": 2000}),
            "100% of its answers had a gap of over 300 ms",
        ),
        (1, json!({"max_gap_ms": 200}), "PASS"),
        (20, json!({"max_gap_ms": 2000}), "had a gap of over"),
        (20, json!({"output_tokens": 60}), "were far shorter"),
        (20, json!({"output_tokens": 85}), "fell short of the tokens"),
        (5, json!({"item_chunks": 3}), "with a tool call"),
        (20, json!({"finish": null}), "had no finish reason"),
        (
            30,
            json!({"outcome": "invalid"}),
            "of its requests as invalid",
        ),
        (20, json!({"finish": "other"}), "finished with `other`"),
        (20, json!({"choice_count": 2}), "fell short of the tokens"),
        (20, json!({"finish": "length"}), "finished with `length`"),
        (
            20,
            json!({"finish": "filtered"}),
            "finished with `filtered`",
        ),
    ] {
        let folder = Folder::with("log", log(nth, &change)).and("old", log(1, &json!({})));
        assert_has(
            first_line(&folder, &format!("{SLO} --baseline old")),
            wanted,
        );
    }
}

/// Answers of 400 bytes whose tokens nobody counted.
fn uncounted(tpot: f64, chunks: u64, least: Option<f64>) -> String {
    traffic(1000, |_, record| {
        (record["text_bytes"], record["answer_bytes"]) = (400.into(), 404.into());
        (record["chunks"], record["output_tokens"]) = (chunks.into(), chunks.into());
        (record["tokens_reported"], record["tpot_ms"]) = (false.into(), tpot.into());
        (record["tpot_least_ms"], record["e2e_ms"]) = (least.into(), 2000.into());
    })
}

#[test]
fn with_no_count_a_pace_that_is_slower_only_by_its_larger_chunks_is_no_regression() {
    let log = |tpot, chunks| uncounted(tpot, chunks, None);
    for (tpot, chunks, wanted) in [
        (20.0, 101, "PASS"),
        (25.0, 81, "INCONCLUSIVE"),
        (25.0, 101, "FAIL"),
        (35.0, 81, "FAIL"),
    ] {
        let folder = Folder::with("log", log(tpot, chunks)).and("old", log(20.0, 101));
        assert_has(
            first_line(&folder, &format!("{SLO} --baseline old")),
            wanted,
        );
    }
}

#[test]
fn smaller_chunks_with_no_count_do_not_look_quicker_than_a_counted_run() {
    let counted = traffic(1000, |_, record| {
        (record["answer_bytes"], record["output_tokens"]) = (404.into(), 101.into());
        (record["tokens_reported"], record["tpot_ms"]) = (true.into(), 20.into());
        record["e2e_ms"] = 2000.into();
    });
    let folder = Folder::with("counted", counted)
        .and("sliced", uncounted(10.0, 201, None))
        .and("slower", uncounted(15.0, 201, None));
    let status = |log, old| {
        let gate = format!("gate {log} --baseline {old} {SLO}");
        folder.run(&gate).status
    };
    assert_eq!(status("counted", "sliced"), 3);
    assert_eq!(status("slower", "counted"), 3);
}

#[test]
fn with_no_count_a_baselines_larger_chunks_do_not_hide_a_slower_pace() {
    let log = |tpot, chunks| uncounted(tpot, chunks, Some(tpot * chunks as f64 / 200.0));
    for (tpot, wanted) in [(10.0, "PASS"), (12.0, "text took 300 ms, against 250 ms")] {
        let folder = Folder::with("log", log(tpot, 101)).and("old", log(20.0, 51));
        assert_has(
            first_line(&folder, &format!("{SLO} --baseline old")),
            wanted,
        );
    }
}

#[test]
fn a_few_misses_by_chunks_do_not_fail_a_server_that_plainly_packs_them() {
    for (every, tpot, wanted) in [
        (10, 60, "100 slow answers may have been in time"),
        (10, 90, "FAIL"),
        (1, 60, "FAIL"),
    ] {
        let log = traffic(1000, |index, record| {
            record["text_bytes"] = if index % every == 0 { 400 } else { 1200 }.into();
            (record["chunks"], record["output_tokens"]) = (101.into(), 101.into());
            (record["tokens_reported"], record["tpot_ms"]) = (false.into(), tpot.into());
        });
        assert_has(first_line(&Folder::with("log", log), SLO), wanted);
    }
}

#[test]
fn a_service_whose_users_got_only_reasoning_does_not_pass() {
    for (nth, wanted) in [(20, "50 answers had nothing but reasoning"), (500, "PASS")] {
        let log = traffic(1000, |index, record| {
            record["chunks"] = 100.into();
            record["answer_chunks"] = if index % nth == 0 { 0 } else { 60 }.into();
        });
        assert_has(first_line(&Folder::with("log", log), SLO), wanted);
    }
}

#[test]
fn with_no_limits_a_quicker_run_with_rare_hangs_is_not_better() {
    let log = |ttft: u64, hang: u64| {
        traffic(2400, |index, record| {
            let wait = if index % 120 == 0 { hang } else { 0 };
            record["ttft_ms"] = ttft.into();
            record["max_gap_ms"] = (30 + wait).into();
        })
    };
    for (hang, wanted) in [(0, "better"), (60_000, "inconclusive")] {
        let folder = Folder::with("old", log(300, 0)).and("new", log(200, hang));
        let said = folder.json("compare old new").to_string();
        assert_has(said, &format!(r#""verdict":"{wanted}""#));
    }
}

#[test]
fn responses_with_no_finish_reason_pass_only_if_their_server_never_gives_one() {
    let doubt = "50 answers ended with no finish reason";
    for (nth, model, wanted) in [
        (20, "a", doubt),
        (20, "b", doubt),
        (500, "a", "PASS"),
        (1, "a", "PASS"),
    ] {
        let log = traffic(1000, |index, record| {
            let is_bare = index % nth == 0;
            (record["status"], record["answer_bytes"]) = (200.into(), 400.into());
            record["finish"] = json!((!is_bare).then_some("stop"));
            record["model"] = if is_bare { model } else { "a" }.into();
        });
        assert_has(first_line(&Folder::with("log", log), SLO), wanted);
    }
}

#[test]
fn tool_calls_that_were_rare_and_are_gone_do_not_pass() {
    let log = |nth: u64| {
        traffic(1000, |index, record| {
            record["answer_bytes"] = 400.into();
            record["item_chunks"] = u64::from(index % nth == 1).into();
        })
    };
    for (nth, wanted) in [(1, "0% of its answers had a tool call"), (25, "PASS")] {
        let folder = Folder::with("log", log(nth)).and("old", log(20));
        assert_has(
            first_line(&folder, &format!("{SLO} --baseline old")),
            wanted,
        );
    }
}

#[test]
fn one_pause_of_the_server_is_not_a_release_that_holds_streams_back() {
    let log = |gap: u64| {
        traffic(1000, move |index, record| {
            record["max_gap_ms"] = if (500..560).contains(&index) { gap } else { 25 }.into();
        })
    };
    let folder = Folder::with("log", log(400)).and("old", log(25));
    assert_has(
        first_line(&folder, &format!("{SLO} --baseline old")),
        "PASS",
    );
}

#[test]
fn a_quicker_pace_is_not_better_if_a_later_start_may_have_paid_for_it() {
    // Starts differ widely from one stretch to the next. An answer streams for 2 s at first.
    let log = |later: u64, tpot: u64, phase: u64| {
        traffic(1000, move |index, record| {
            let ttft = 1000 + 200 * ((index / 100 + phase) % 5) + later;
            (record["ttft_ms"], record["tpot_ms"]) = (ttft.into(), tpot.into());
            record["e2e_ms"] = (ttft + 100 * tpot).into();
        })
    };
    // Where they differ as the baseline's do, the later start shows.
    for (new, verdict) in [
        (log(100, 19, 2), "same"),
        (log(100, 19, 0), "worse"),
        (log(0, 5, 2), "better"),
    ] {
        let folder = Folder::with("log", new).and("old", log(0, 20, 0));
        let comparison = folder.json("compare old log --slo ttft=10s,tpot=40ms");
        assert_eq!(comparison["runs"][1]["verdict"], verdict, "{comparison}");
    }
}

#[test]
fn an_earlier_end_is_not_better_unless_the_start_or_the_pace_is() {
    let log = |most: u64| {
        traffic(1000, move |index, record| {
            let tokens = most.min(30 + index * 7 % 60);
            (record["ttft_ms"], record["tpot_ms"]) = (100.into(), 20.into());
            (record["output_tokens"], record["e2e_ms"]) =
                (tokens.into(), (80 + 20 * tokens).into());
        })
    };
    let folder = Folder::with("log", log(68)).and("old", log(90));
    let comparison = folder.json(&format!("compare old log {SLO}"));
    assert_eq!(comparison["runs"][1]["verdict"], "same", "{comparison}");
}

#[test]
fn an_estimated_pace_is_worse_or_better_only_beyond_its_bounds() {
    let log = |[least, tpot, most]: [u64; 3]| {
        let record = json!({"ttlt_ms": 2000, "e2e_ms": 2000, "tpot_ms": tpot,
            "tpot_least_ms": least, "tpot_most_ms": most});
        every(1, record)
    };
    for (old, new, ruling, verdict) in [
        ([20; 3], [19, 28, 28], "INCONCLUSIVE", "inconclusive"),
        ([20, 20, 30], [28; 3], "INCONCLUSIVE", "inconclusive"),
        ([19, 28, 28], [20; 3], "PASS", "same"),
        ([20; 3], [10, 15, 24], "INCONCLUSIVE", "inconclusive"),
        ([30; 3], [10, 20, 29], "PASS", "same"),
        ([18, 20, 22], [26, 28, 30], "FAIL", "worse"),
        ([26, 28, 30], [18, 20, 22], "PASS", "better"),
    ] {
        let folder = Folder::with("log", log(new)).and("old", log(old));
        let line = first_line(&folder, &format!("{SLO} --baseline old"));
        assert_has(line, ruling);
        let comparison = folder.json(&format!("compare old log {SLO}"));
        assert_eq!(comparison["runs"][1]["verdict"], verdict, "{old:?} {new:?}");
    }
}

#[test]
fn a_tail_that_differs_only_for_a_while_is_neither_worse_nor_better() {
    let log = |slow_until: u64| {
        traffic(1000, |index, record| {
            let is_slow = index < slow_until && index % 10 == 0;
            record["ttft_ms"] = if is_slow { 900 } else { 100 }.into();
        })
    };
    for (old, new, verdict) in [
        (0, 600, "inconclusive"),
        (600, 0, "same"),
        (0, 1000, "worse"),
        (1000, 0, "better"),
    ] {
        let folder = Folder::with("log", log(new)).and("old", log(old));
        let comparison = folder.json(&format!("compare old log {SLO}"));
        assert_eq!(comparison["runs"][1]["verdict"], verdict, "{old} {new}");
    }
}

#[test]
fn a_tail_that_grew_manyfold_at_the_end_of_a_run_is_inconclusive() {
    let log = |last: u64| {
        traffic(1000, |index, record| {
            record["ttft_ms"] = if index < 900 { 50 } else { last }.into();
        })
    };
    for (last, result, verdict) in [(450, "inconclusive", "inconclusive"), (200, "pass", "same")] {
        let folder = Folder::with("log", log(last)).and("old", log(50));
        let gate = folder.json(&format!("gate log --baseline old {SLO}"));
        assert_eq!(gate["result"], result);
        let comparison = folder.json(&format!("compare old log {SLO}"));
        assert_eq!(comparison["runs"][1]["verdict"], verdict);
    }
}

#[test]
fn load_is_what_was_offered_to_each_replica() {
    let ruling = |millis: u64, facts: Value, old_facts: Value| {
        let log = traffic(1000, |index, record| {
            record["started_at"] = (START + index * millis).into()
        });
        let folder = Folder::with("log", log)
            .and("old", healthy(1000))
            .and("log.meta.json", facts.to_string())
            .and("old.meta.json", old_facts.to_string());
        folder.json(&format!("gate log --baseline old {SLO}"))["result"].take()
    };
    let users = |count: u32| json!({"concurrency": count});
    assert_eq!(ruling(400, json!({}), json!({"replicas": 4})), "pass");
    assert_eq!(ruling(200, users(8), users(8)), "pass");
    assert_eq!(ruling(100, users(4), users(8)), "inconclusive");
}

#[test]
fn a_change_of_under_a_hundredth_of_the_limit_is_no_regression() {
    for (ttft, result, verdict) in [(39, "pass", "same"), (41, "fail", "worse")] {
        let folder = Folder::with("log", every(1, json!({"ttft_ms": ttft})))
            .and("old", every(1, json!({"ttft_ms": 30})));
        let gate = folder.json(&format!("gate log --baseline old {SLO}"));
        assert_eq!(gate["result"], result);
        let comparison = folder.json(&format!("compare old log {SLO}"));
        assert_eq!(comparison["runs"][1]["verdict"], verdict);
    }
}

#[test]
fn an_attainment_just_under_its_target_is_not_shown_as_the_target() {
    let log = traffic(2500, |index, record| {
        if index % 97 == 0 {
            record["ttft_ms"] = 5000.into();
        }
    });
    let gate = Folder::with("log", log).run(&format!("gate log {SLO}"));
    assert_has(gate.stdout, "attainment is 98.96%, under the target of 99%");
}

#[test]
fn a_loose_limit_does_not_triple_what_may_pass_within_chance() {
    let log = |factor: f64, phase: u64| {
        traffic(1000, move |index, record| {
            record["tpot_ms"] = (factor * (6.0 + 0.5 * ((index / 100 + phase) % 5) as f64)).into();
        })
    };
    let folder = Folder::with("log", log(1.2, 2)).and("old", log(1.0, 0));
    let gate = folder.json("gate log --slo ttft=1s,tpot=100ms --baseline old");
    assert_has(
        &gate["reasons"],
        "tpot p50 went from 7.00 ms to 8.40 ms, which is too much to pass",
    );
}

#[test]
fn a_baseline_whose_pace_swings_widely_cannot_vouch_for_a_steady_run() {
    let swings = traffic(1000, |index, record| {
        record["tpot_ms"] = (15.0 + index as f64 / 70.0).into();
    });
    let folder = Folder::with("log", traffic(1000, |_, it| it["tpot_ms"] = 24.into()));
    let gate = folder
        .and("old", swings)
        .json(&format!("gate log {SLO} --baseline old"));
    assert_has(&gate["reasons"], "these runs cannot rule out +");
}
