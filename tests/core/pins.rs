//! The keys and names of labels, reasoning, readers and pauses, which every later release must keep.

use std::collections::BTreeSet;
use std::time::SystemTime;

use goodput::collect::Metrics;
use goodput::snapshot::{OpenRequest, RecentSnapshot};
use goodput::{Class, Config, Finish, Grade, Growing, Label, MissOn, Objective, Outcome};
use goodput::{Preset, Record, Slo, Vocabulary};
use serde_json::json;

use crate::rig::{Rig, ms, secs};

const CONFIG: &str = include_str!("../fixtures/config-v1-more-keys.toml");
const LOG: &str = include_str!("../fixtures/records-v1-more-keys.jsonl");

#[test]
fn the_config_means_what_the_same_code_does() {
    let ttft = Growing::new(ms(500), secs(10)).per_1k_input(ms(100));
    let e2e = Growing::new(secs(2), secs(300)).per_output_token(ms(50));
    let main = Slo::builder()
        .growing(Objective::Ttft, ttft)
        .growing(Objective::E2e, e2e)
        .ttfa(secs(20))
        .reader_wait(secs(1))
        .reading_pace(ms(40))
        .min_samples(1)
        .miss_on(MissOn::Other)
        .miss_on(MissOn::Unknown)
        .miss_on(MissOn::Unreadable);
    let ttfa = Growing::new(secs(30), secs(60))
        .per_1k_input(secs(1))
        .per_output_token(ms(1));
    let tail = Slo::builder()
        .growing(Objective::Ttfa, ttfa)
        .reader_wait(secs(5));
    let chat = Class::new(main.build().unwrap()).tier("tail", tail.build().unwrap());
    let backend = Label::new().values(["a", "b"]).histograms().windows();
    let vocabulary = Vocabulary::new()
        .status(404, Outcome::Failed)
        .finish_word("budget", Finish::Length)
        .finish_word("preempted", Outcome::CutOff);
    let expected = Config::builder()
        .class("chat", chat)
        .class("thinking", Slo::preset(Preset::Reasoning).build().unwrap())
        .class("search", Slo::builder().e2e(ms(300)).build().unwrap())
        .default_class("chat")
        .label("tenant", Label::new().max_values(1000))
        .label("backend", backend)
        .max_combinations(500)
        .keep_histograms(["reader_wait", "ttfa", goodput::metric::TTFT_SECONDS])
        .coarse_ladder()
        .vocabulary(vocabulary);
    assert_eq!(
        Config::from_toml(CONFIG).unwrap(),
        expected.build().unwrap()
    );
}

#[test]
fn the_preset_for_reasoning_keeps_its_limits() {
    let slo = Slo::preset(Preset::Reasoning).build().unwrap();
    let limits = [
        (Objective::Ttft, secs(2)),
        (Objective::MaxGap, secs(30)),
        (Objective::Ttfa, secs(30)),
        (Objective::ReaderWait, secs(2)),
    ];
    assert_eq!(Vec::from_iter(slo.limits()), limits);
}

#[test]
fn the_log_opens_whole() {
    let read = Vec::from_iter(
        LOG.lines()
            .map(|line| serde_json::from_str::<Record>(line).unwrap()),
    );
    let common = |index: usize, class: &str, e2e| {
        let mut record = Record::default();
        let start = 1_798_216_872_163 + [0, 4000, 4030][index];
        record.started_at = Some(SystemTime::UNIX_EPOCH + ms(start));
        (record.class, record.e2e) = (Some(class.into()), Some(ms(e2e)));
        (record.streamed, record.tokens_reported) = (Some(index == 0), Some(false));
        record
    };

    let mut turn = common(0, "chat", 4000);
    (turn.finish, turn.finish_word) = (Some(Finish::Stop), Some("end_turn".into()));
    (turn.ttft, turn.ttfa, turn.ttlt) = (Some(ms(100)), Some(ms(300)), Some(ms(3990)));
    (turn.tpot, turn.max_gap, turn.p99_gap) = (Some(ms(630)), Some(ms(1600)), Some(ms(1600)));
    (turn.output_tokens, turn.chunks, turn.answer_chunks) = (Some(4), Some(4), Some(3));
    (turn.reader_wait, turn.reading_pace) = (Some(ms(1610)), Some(ms(40)));
    turn.consumer_wait = Some(ms(0));
    turn.stages = vec![("tool".into(), secs(2))];
    turn.pauses = vec!["tool".into()];
    turn.labels = vec![
        ("backend".into(), "a".into()),
        ("tenant".into(), "blue".into()),
    ];

    let embedding = |index, class| {
        let mut record = common(index, class, 30);
        (record.output_tokens, record.chunks, record.answer_chunks) = (Some(0), Some(0), Some(0));
        (record.input_tokens, record.generates) = (Some(9), Some(false));
        record
    };
    let mut unclassed = embedding(2, "chat");
    unclassed.unclassed = true;
    assert_eq!(read, [turn, embedding(1, "search"), unclassed]);
}

#[test]
fn the_log_is_written_back_the_same_and_keeps_its_verdicts() {
    let config = Config::from_toml(CONFIG).unwrap();
    let grades = LOG.lines().map(|line| {
        let record: Record = serde_json::from_str(line).unwrap();
        let (kept, verdict) = line.split_once(r#","verdict":"#).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), format!("{kept}}}"));
        let grade = config.class_of(&record).1.slo().judge(&record).grade();
        // An embedding with no class was excluded when this log was written.
        let is_same = verdict.starts_with(&format!("\"{grade}\""));
        assert!(is_same || record.unclassed, "{line}");
        grade
    });
    assert!(grades.eq([Grade::Miss, Grade::Good, Grade::Good]));
}

/// One good request, whose answer comes at 200 ms and keeps its reader waiting for 60 ms.
fn after_one_request() -> Rig {
    let rig = Rig::toml(CONFIG);
    let mut tracker = rig.play(&[(1, 200), (1, 300)]);
    let request = tracker.handle();
    request
        .set_label("tenant", "blue")
        .set_label("backend", "a");
    tracker.finish_reason(Finish::Stop);
    assert!(tracker.finish(Outcome::Completed).verdict().is_good());
    rig
}

#[test]
fn histograms_and_counters_keep_their_names_and_labels() {
    let page = after_one_request().monitor.collect().to_string();
    let lines = BTreeSet::from_iter(page.lines());
    for line in [
        "# TYPE llm_ttfa_seconds histogram",
        "# TYPE llm_reader_wait_seconds histogram",
        r#"llm_ttfa_seconds_sum{class="chat",model="unknown",backend="a"} 0.2"#,
        r#"llm_reader_wait_seconds_sum{class="chat",model="unknown",backend="a"} 0.06"#,
        r#"llm_output_tokens_total{class="chat",model="unknown",backend="a",tenant="blue"} 2"#,
        r#"llm_slo_limit_seconds{class="chat",tier="main",objective="ttfa"} 20"#,
        r#"llm_slo_limit_seconds{class="chat",tier="main",objective="reader_wait"} 1"#,
    ] {
        assert!(lines.contains(line), "no {line} in\n{page}");
    }
}

#[test]
fn the_coarse_ladders_keep_their_edges() {
    let rig = Rig::toml("histograms.ladder = 'coarse'\nclass.batch.completion_only = true");
    let edges = |name| rig.monitor.buckets().find(|it| it.0 == name).unwrap().1;
    let ladders = [edges("llm_e2e_seconds"), edges("llm_request_input_tokens")];
    insta::assert_snapshot!(
        "coarse_ladders",
        format!("{:?}\n{:?}", ladders[0], ladders[1])
    );
}

#[test]
fn collected_metrics_keep_their_json() {
    let mut metrics = after_one_request().monitor.collect();
    metrics
        .counters
        .retain(|name, _| name == "llm_good_tokens_total");
    metrics
        .gauges
        .retain(|name, _| name == "llm_slo_budget_remaining_ratio");
    metrics
        .histograms
        .retain(|name, _| name == "llm_ttfa_seconds");
    for family in metrics.counters.values_mut() {
        family.series.retain(|series| series.value > 0);
    }
    for family in metrics.gauges.values_mut() {
        family
            .series
            .retain(|series| series.label("class") == Some("search"));
    }
    for family in metrics.histograms.values_mut() {
        let buckets = &mut family.series[0].value.buckets;
        buckets.retain(|(edge, _)| (0.1..0.3).contains(edge));
    }
    let (class, model) = (["class", "chat"], ["model", "unknown"]);
    let pinned = json!({
        "counters": {"llm_good_tokens_total": {
            "help": metrics.counters["llm_good_tokens_total"].help,
            "series": [{"labels": [class, model, ["backend", "a"], ["tenant", "blue"]], "value": 2}],
        }},
        "gauges": {"llm_slo_budget_remaining_ratio": {
            "help": metrics.gauges["llm_slo_budget_remaining_ratio"].help,
            "series": [{"labels": [["class", "search"], ["tier", "main"]], "value": null}],
        }},
        "histograms": {"llm_ttfa_seconds": {
            "help": metrics.histograms["llm_ttfa_seconds"].help,
            "series": [{
                "labels": [class, model, ["backend", "a"]],
                "value": {"buckets": [[0.104, 0], [0.228, 1]], "count": 1, "sum": 0.2},
            }],
        }},
    });
    assert_eq!(serde_json::to_value(&metrics).unwrap(), pinned);
    assert_eq!(serde_json::from_value::<Metrics>(pinned).unwrap(), metrics);
}

#[test]
fn the_recent_figures_of_a_label_keep_their_json() {
    let rig = after_one_request();
    rig.wait(700);
    let class = rig.figures();
    let pinned = json!({
        "window": {"name": "1m", "length_s": 60.0, "covered": 1.0 / 60.0, "good": 1, "miss": 0,
            "attainment": 1.0, "burn_rate": 0.0, "goodput_rps": 1.0, "goodput_tps": 2.0},
        "ttft": {"count": 1, "p50_ms": 200.0, "p95_ms": 200.0, "p99_ms": 200.0},
    });
    let written = serde_json::to_value(&class).unwrap();
    assert_eq!(written["labels"]["backend"]["a"], pinned);
    let read: RecentSnapshot = serde_json::from_value(pinned).unwrap();
    assert_eq!(read, class.labels["backend"]["a"]);
}

#[test]
fn an_open_request_keeps_its_json() {
    let rig = Rig::toml(CONFIG);
    let tracker = rig.play(&[(1, 11_000)]);
    let request = tracker.handle();
    request
        .set_id("r-1")
        .set_model("m")
        .set_label("tenant", "blue");
    rig.wait(250);
    rig.monitor.upkeep();
    let open = rig.monitor.open_requests().remove(0);
    let pinned = json!({"id": "r-1", "class": "chat", "model": "m", "age_ms": 11_250.0,
        "silence_ms": 250.0, "chunks": 1, "failed": ["ttft"], "labels": {"tenant": "blue"}});
    assert_eq!(serde_json::to_value(&open).unwrap(), pinned);
    assert_eq!(serde_json::from_value::<OpenRequest>(pinned).unwrap(), open);
}
