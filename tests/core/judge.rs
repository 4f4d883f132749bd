//! The judge alone, on records from elsewhere.

use goodput::{Cancelled, Cause, Class, Grade, MissOn, Objective, Outcome, Preset, Record, Slo};
use goodput::{SloBuilder, Verdict};
use serde_json::{Value, json};

use crate::rig::{chat, failed, ms, secs};

fn record(fields: Value) -> Record {
    serde_json::from_value(fields).unwrap()
}

fn every_limit() -> SloBuilder {
    Slo::preset(Preset::Chat)
        .ttlt(secs(10))
        .e2e(secs(11))
        .p99_gap(ms(150))
}

/// Judges a record that is exactly at every limit, but for `changes`.
fn judge(slo: SloBuilder, changes: Value) -> Verdict {
    let mut fields = json!({"ttft_ms": 1000, "ttlt_ms": 10_000, "e2e_ms": 11_000, "tpot_ms": 40,
        "max_gap_ms": 5000, "p99_gap_ms": 150, "outcome": "completed"});
    fields
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    slo.build().unwrap().judge(&record(fields))
}

#[test]
fn a_time_equal_to_its_limit_passes_and_a_microsecond_more_fails() {
    assert_eq!(judge(every_limit(), json!({})).to_string(), "good");
    for (objective, limit) in every_limit().build().unwrap().limits() {
        let over = limit.as_millis() as f64 + 0.001;
        let verdict = judge(every_limit(), json!({format!("{objective}_ms"): over}));
        assert_eq!(failed(&verdict), [objective.as_str()]);
        let [violation] = verdict.violations().collect::<Vec<_>>()[..] else {
            panic!()
        };
        assert_eq!((violation.objective, violation.limit), (objective, limit));
        assert_eq!(violation.measured, Some(limit + ms(1) / 1000));
    }
}

#[test]
fn the_verdict_names_every_failure_in_one_line() {
    let slo = every_limit()
        .miss_on(MissOn::Length)
        .miss_on(MissOn::Fallback);
    let changes = json!({"ttft_ms": 1182.4, "tpot_ms": 41.5, "max_gap_ms": 120_000,
        "p99_gap_ms": null, "outcome": "cut_off", "finish": "length", "fallback": true});
    assert_eq!(
        judge(slo, changes).to_string(),
        "miss: ttft 1.182s > 1s, tpot 41.5ms > 40ms, max_gap 2m > 5s, completion (cut_off), \
         finish (length), fallback; unjudged: p99_gap"
    );
}

#[test]
fn a_time_is_shortened_unless_it_would_look_like_its_limit() {
    let shown = |ttft| judge(every_limit(), json!({"ttft_ms": ttft})).to_string();
    assert_eq!(shown(10_027.826), "miss: ttft 10.03s > 1s");
    assert_eq!(shown(1_000.001), "miss: ttft 1.000001s > 1s");
}

#[test]
fn each_outcome_has_its_grade() {
    for &outcome in Outcome::ALL {
        let expected = match outcome {
            Outcome::Completed => (Grade::Good, vec![]),
            Outcome::Invalid | Outcome::Unreadable => (Grade::Excluded, vec![]),
            _ => (Grade::Miss, vec!["completion"]),
        };
        let verdict = judge(every_limit(), json!({"outcome": outcome}));
        assert_eq!((verdict.grade(), failed(&verdict)), expected, "{outcome}");
        assert_eq!(verdict.is_good(), expected.0 == Grade::Good);
        assert_eq!(verdict.is_miss(), expected.0 == Grade::Miss);
    }
}

#[test]
fn what_would_be_excluded_is_a_miss_once_it_has_broken_a_limit() {
    let slo = || every_limit().cancelled(Cancelled::MissIfLate);
    for outcome in ["invalid", "unreadable", "cancelled"] {
        assert_eq!(
            judge(slo(), json!({"outcome": outcome})).to_string(),
            format!("excluded: {outcome}")
        );
        let late = judge(slo(), json!({"outcome": outcome, "ttft_ms": 1001}));
        assert_eq!(failed(&late), ["ttft", "completion"]);
    }
}

#[test]
fn a_finish_or_a_fallback_is_a_miss_only_where_asked() {
    for &event in MissOn::ALL {
        let slo = || every_limit().miss_on(event);
        for finish in ["stop", "length", "filtered", "other"] {
            assert_eq!(
                judge(slo(), json!({"finish": finish})).is_miss(),
                event.as_str() == finish
            );
        }
        for (changes, missed_on) in [
            (
                json!({"finish": "stop", "fallback": true}),
                MissOn::Fallback,
            ),
            (json!({}), MissOn::Unknown),
            (json!({"outcome": "unreadable"}), MissOn::Unreadable),
        ] {
            assert_eq!(judge(slo(), changes).is_miss(), event == missed_on);
        }
        let own = match event {
            MissOn::Fallback => Some(Objective::Fallback),
            MissOn::Unreadable => None,
            _ => Some(Objective::Finish),
        };
        let slo = slo().build().unwrap();
        let untimed = slo.objectives().skip(slo.limits().count());
        assert!(untimed.eq([Objective::Completion].into_iter().chain(own)));
    }
}

#[test]
fn no_output_fails_the_first_and_last_token_if_it_completed_or_ended_late() {
    let slo = Slo::builder()
        .ttft(secs(1))
        .ttlt(secs(2))
        .tpot(ms(1))
        .max_gap(ms(1))
        .build()
        .unwrap();
    for none in ["chunks", "output_tokens"] {
        let verdict = |outcome, e2e: Option<u64>| {
            slo.judge(&record(json!({none: 0, "outcome": outcome, "e2e_ms": e2e})))
        };
        assert_eq!(failed(&verdict("completed", Some(5))), ["ttft", "ttlt"]);
        assert_eq!(failed(&verdict("completed", None)), ["ttft", "ttlt"]);
        assert_eq!(failed(&verdict("failed", Some(1000))), ["completion"]);
        assert_eq!(
            failed(&verdict("failed", Some(1001))),
            ["ttft", "completion"]
        );
        assert_eq!(
            failed(&verdict("invalid", Some(2001))),
            ["ttft", "ttlt", "completion"]
        );
        assert_eq!(verdict("invalid", Some(5)).to_string(), "excluded: invalid");
        assert!(
            verdict("failed", None)
                .unjudged()
                .eq([Objective::Ttft, Objective::Ttlt])
        );
        assert!(
            verdict("completed", Some(5))
                .violations()
                .all(|broken| broken.measured.is_none())
        );
    }
}

#[test]
fn a_missing_time_is_unjudged_unless_the_counts_explain_it() {
    let unjudged = |fields| {
        let verdict = chat().judge(&record(fields));
        assert!(!verdict.is_miss());
        assert_eq!(verdict.is_good(), verdict.unjudged().count() == 0);
        verdict
            .unjudged()
            .map(Objective::as_str)
            .collect::<Vec<_>>()
    };
    assert_eq!(unjudged(json!({"e2e_ms": 9})), ["ttft", "tpot", "max_gap"]);
    assert_eq!(unjudged(json!({"e2e_ms": 9, "chunks": 1})), ["ttft"]);
    assert_eq!(
        unjudged(json!({"ttft_ms": 9, "chunks": 2})),
        ["tpot", "max_gap"]
    );
    assert_eq!(
        unjudged(json!({"ttft_ms": 9, "chunks": 2, "output_tokens": 1})),
        ["max_gap"]
    );
    assert_eq!(unjudged(json!({"ttft_ms": 9, "output_tokens": 1})), [""; 0]);
    assert_eq!(
        unjudged(json!({"ttft_ms": 9, "output_tokens": 80, "streamed": false})),
        [""; 0]
    );
}

#[test]
fn only_a_monitors_own_record_may_leave_tpot_out() {
    for (p99_gap, tokens_reported, is_unjudged) in [
        (Some(5), Some(true), false),
        (Some(5), None, true),
        (None, Some(true), true),
    ] {
        let fields = json!({"ttft_ms": 9, "max_gap_ms": 5, "chunks": 9,
            "p99_gap_ms": p99_gap, "tokens_reported": tokens_reported});
        let verdict = chat().judge(&record(fields));
        let expected = is_unjudged.then_some(Objective::Tpot);
        assert!(verdict.unjudged().eq(expected), "{verdict}");
    }
}

#[test]
fn a_call_that_generates_nothing_is_unjudged_without_its_end_to_end_time() {
    let verdict = judge(every_limit(), json!({"generates": false, "e2e_ms": null}));
    assert!(verdict.unjudged().eq([Objective::E2e]), "{verdict}");
}

#[test]
fn the_failed_objectives_point_at_a_cause() {
    for (changes, cause) in [
        (json!({}), None),
        (json!({"outcome": "invalid"}), None),
        (
            json!({"ttft_ms": 2000, "e2e_ms": 99_000}),
            Some(Cause::Waiting),
        ),
        (json!({"tpot_ms": 50}), Some(Cause::Decoding)),
        (json!({"max_gap_ms": 6000}), Some(Cause::Decoding)),
        (json!({"p99_gap_ms": 200}), Some(Cause::Decoding)),
        (
            json!({"ttft_ms": 2000, "tpot_ms": 50}),
            Some(Cause::Overload),
        ),
        (json!({"ttlt_ms": 99_000}), Some(Cause::Length)),
        (json!({"e2e_ms": 99_000}), Some(Cause::Length)),
        (json!({"outcome": "failed"}), Some(Cause::Ending)),
        (
            json!({"ttft_ms": null, "chunks": 0, "e2e_ms": 5}),
            Some(Cause::Ending),
        ),
        (
            json!({"ttft_ms": null, "chunks": 0, "e2e_ms": 5000}),
            Some(Cause::Waiting),
        ),
    ] {
        assert_eq!(
            judge(every_limit(), changes.clone()).cause(),
            cause,
            "{changes}"
        );
    }
}

#[test]
fn a_diagnosis_names_the_stages_that_overran() {
    let class = Class::new(chat())
        .stage("queue", ms(200))
        .stage("retrieval", ms(200));
    let stages = json!({"queue": 950.1, "retrieval": 200, "guardrail": 999});
    let late = class.diagnose(&record(json!({"ttft_ms": 1182, "stages_ms": stages})));
    assert_eq!(
        late.unwrap().to_string(),
        "late first token: look at queueing or prefill; stage queue took 950.1ms > 200ms"
    );
    assert_eq!(
        class.diagnose(&record(json!({"ttft_ms": 999, "stages_ms": stages}))),
        None
    );
}

#[test]
fn an_impossible_slo_is_refused_with_its_cause() {
    let refusal = |slo: SloBuilder| slo.build().unwrap_err().to_string();
    assert!(refusal(every_limit().tpot(ms(0))).contains("`tpot` limit is zero"));
    assert!(refusal(Slo::builder()).contains("no limit"));
    assert!(refusal(every_limit().completion_only()).contains("contradicts the `ttft` limit"));
    assert!(refusal(every_limit().window(ms(999))).contains("window"));
    for target in [0.0, 1.0, -0.5, 99.0, f64::NAN] {
        assert!(
            refusal(every_limit().target(target)).contains(&format!("the target {target} is not"))
        );
    }
    assert_eq!(
        Slo::builder()
            .completion_only()
            .window(secs(1))
            .build()
            .unwrap()
            .limits()
            .count(),
        0
    );
}

#[test]
fn the_presets_keep_their_figures() {
    let figures = Preset::ALL.iter().map(|&preset| {
        let slo = Slo::preset(preset).build().unwrap();
        assert_eq!(
            (slo.target(), slo.window(), slo.min_samples()),
            (0.99, secs(28 * 86_400), 20)
        );
        format!("{preset} {:?}", slo.limits().collect::<Vec<_>>())
    });
    assert_eq!(
        figures.collect::<Vec<_>>(),
        [
            "chat [(Ttft, 1s), (Tpot, 40ms), (MaxGap, 5s)]",
            "voice [(Ttft, 300ms), (Tpot, 30ms), (MaxGap, 500ms)]",
            "code_completion [(Ttft, 100ms), (Tpot, 25ms), (MaxGap, 1s)]",
            "copilot [(Ttft, 150ms), (Tpot, 30ms), (MaxGap, 2s)]",
            "agent [(E2e, 60s)]",
            "batch []",
            "reasoning [(Ttft, 2s), (MaxGap, 30s), (Ttfa, 30s), (ReaderWait, 2s)]",
        ]
    );
}
