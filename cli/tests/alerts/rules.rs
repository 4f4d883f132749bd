use std::collections::BTreeSet;

use crate::{CONFIG, LABELS, REASONING, printed, refusal};

fn document(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn values<'a>(rules: &'a str, key: &str) -> Vec<&'a str> {
    let lines = rules.lines().map(str::trim);
    lines.filter_map(|line| line.strip_prefix(key)).collect()
}

/// The group of this name, up to the next.
fn group<'a>(rules: &'a str, name: &str) -> &'a str {
    let heading = format!("\"goodput/llm/{name}\"");
    let mut groups = rules.split("  - name: ");
    groups.find(|group| group.starts_with(&heading)).unwrap()
}

#[test]
fn every_alert_has_a_severity_and_an_entry_in_the_runbook() {
    let page = "https://wiki.example/llm";
    let rules = printed("rules", CONFIG, &["--runbook-url", &format!("{page}#top")]);
    let runbook = document("runbook.md");
    let alerts = values(&rules, "- alert: ");
    let (severities, links) = (
        values(&rules, "severity: "),
        values(&rules, "runbook_url: "),
    );
    assert_eq!([alerts.len(), severities.len(), links.len()], [34; 3]);
    for ((alert, severity), link) in alerts.into_iter().zip(severities).zip(links) {
        assert!([r#""page""#, r#""ticket""#].contains(&severity));
        assert_eq!(link, format!("\"{page}#{}\"", alert.to_lowercase()));
        assert!(runbook.contains(&format!("### {alert}\n")), "{alert}");
    }
    for objective in goodput::Objective::ALL {
        assert!(runbook.contains(&format!("`{objective}`")), "{objective}");
    }
}

#[test]
fn the_manual_lists_every_recorded_series() {
    let (rules, manual) = (printed("rules", CONFIG, &[]), document("alerts.md"));
    let names = BTreeSet::from_iter(values(&rules, "- record: "));
    assert_eq!(names.len(), 13);
    for name in names {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn each_tier_has_its_own_target_and_window() {
    let rules = printed("rules", CONFIG, &[]);
    for (name, budget, factors) in [
        ("chat/main", "0.01", ["13.44", "5.6", "2.8", "0.933"]),
        ("chat/tail", "0.001", ["13.44", "5.6", "2.8", "0.933"]),
        ("batch/main", "0.01", ["14.4", "6", "3", "1"]),
    ] {
        let group = group(&rules, name);
        assert!(values(group, "expr: ").len() <= 20);
        assert!(group.contains(&format!(") / {budget}\n")), "{name}");
        for (short, factor) in ["5m", "30m", "2h", "6h"].into_iter().zip(factors) {
            let condition = format!("window=\"{short}\"}}) > {factor}\n");
            assert!(group.contains(&condition), "{name}: {condition}");
        }
    }
}

#[test]
fn silence_is_judged_by_the_loosest_tier_unless_given() {
    let rules = printed("rules", CONFIG, &[]);
    assert!(group(&rules, "chat").contains("silent for over 90s"));
    assert!(group(&rules, "batch").contains("silent for over 20m"));
    let rules = printed("rules", CONFIG, &["--max-silence", "3m"]);
    assert!(group(&rules, "batch").contains("}) > 180\n"));
}

#[test]
fn the_class_of_embeddings_can_be_absent_only_if_it_is_defined() {
    let defined = format!("{CONFIG}[class.embedding]\ne2e = '1s'");
    for (config, can_be_absent) in [(CONFIG, false), (&defined, true)] {
        let rules = printed("rules", config, &[]);
        assert_eq!(rules.matches("\"goodput/llm/embedding/main\"").count(), 1);
        assert!(group(&rules, "embedding/main").contains("GoodputFastBurn"));
        let alerts = values(group(&rules, "embedding"), "- alert: ");
        assert_eq!(alerts.contains(&"GoodputMetricsAbsent"), can_be_absent);
    }
}

#[test]
fn a_slash_in_a_name_does_not_give_two_groups_one_name() {
    let config = format!("{CONFIG}[class.'chat/tail']\nttft = '1s'");
    let rules = printed("rules", &config, &[]);
    let names = values(&rules, "- name: ");
    assert_eq!(BTreeSet::from_iter(&names).len(), 10);
    assert_eq!(names.len(), 10);
}

#[test]
fn a_prometheus_rule_has_its_metadata_above_the_groups() {
    let options = "--kubernetes chat-slo --kubernetes-namespace no --kubernetes-label release=prom";
    let rules = printed("rules", CONFIG, &Vec::from_iter(options.split(' ')));
    let expected = r#"
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: "chat-slo"
  namespace: "no"
  labels:
    "release": "prom"
spec:
  groups:
"#;
    assert!(rules.contains(expected), "{rules}");
}

#[test]
fn a_bad_option_is_refused_with_its_cause() {
    for (option, value, cause) in [
        ("--interval", "5m", "from 1s to 2m"),
        ("--interval", "1500ms", "whole seconds"),
        ("--max-excluded", "20", "such as 20% or 0.2"),
        ("--max-excluded", "NaN", "such as 20% or 0.2"),
        ("--runbook-url", "#top", "the address of a page"),
        ("--kubernetes", "My_Rules", "lower-case"),
        ("--kubernetes-label", "release", "KEY=VALUE"),
        ("--kubernetes-namespace", "prod", "--kubernetes"),
    ] {
        let error = refusal("rules", CONFIG, &[option, value]);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn metadata_that_kubernetes_would_refuse_is_refused() {
    let long = "a".repeat(64);
    for (option, value, cause) in [
        ("--kubernetes-namespace", "a.b", "only `-` between"),
        ("--kubernetes-namespace", &long, "at most 63"),
        ("--kubernetes-label", "my team=a", "a key of"),
        ("--kubernetes-label", "Example.com/team=a", "a key of"),
        ("--kubernetes-label", "a/b/c=a", "a key of"),
        ("--kubernetes-label", "team=a/b", "a label's value"),
        ("--kubernetes-label", &format!("team={long}"), "at most 63"),
        ("--runbook-url", &"&".repeat(20_000), "shorten"),
    ] {
        let error = refusal("rules", CONFIG, &["--kubernetes=a", option, value]);
        assert!(error.contains(cause), "{error}");
    }
    let options = ["--kubernetes=a.b", "--kubernetes-label=app.io/Part_of="];
    assert!(printed("rules", CONFIG, &options).contains(r#""app.io/Part_of": """#));
}

#[test]
fn rules_too_large_for_one_object_are_shared_among_several() {
    let classes = (0..40).map(|number| format!("[class.c{number}]\nttft = '1s'\n"));
    let config = format!("default_class = 'c0'\n{}", String::from_iter(classes));
    let wrapped = printed("rules", &config, &["--kubernetes"]);
    let objects = Vec::from_iter(wrapped.split("\n---\n"));
    assert!(objects.iter().all(|object| object.len() < 240 * 1024));
    let names = values(&wrapped, "name: ");
    assert_eq!(names[..2], [r#""goodput""#, r#""goodput-2""#]);
    let plain = printed("rules", &config, &[]);
    assert_eq!(values(&wrapped, "- name: "), values(&plain, "- name: "));

    let error = refusal("rules", &config, &["--kubernetes", &"a".repeat(253)]);
    assert!(error.contains("no room for their numbers"), "{error}");
}

#[test]
fn a_window_that_prometheus_cannot_read_is_refused_in_any_tier() {
    for table in ["class.batch.tier.ever", "class.ever"] {
        let config = format!("{CONFIG}[{table}]\nttft = '1s'\nwindow = '1000y'");
        let error = refusal("rules", &config, &[]);
        assert!(
            error.contains("\"ever\"") && error.contains("292 years"),
            "{error}"
        );
    }
}

#[test]
fn a_label_adds_groups_and_leaves_those_of_the_whole_class_as_they_were() {
    let config = format!("{CONFIG}{LABELS}");
    let whole = printed("rules", &config, &[]);
    let split = printed("rules", &config, &["--by=tenant,model", "--by=tenant"]);
    for group in whole.split("  - name: ") {
        assert!(split.contains(group), "{group}");
    }
    let names = values(&split, "- name: ");
    assert_eq!([names.len(), BTreeSet::from_iter(&names).len()], [22; 2]);
    for group in split.split("  - name: ") {
        assert!(values(group, "expr: ").len() <= 20);
    }
}

#[test]
fn silence_before_an_answer_is_judged_by_the_most_that_its_limit_grows_to() {
    let rules = printed("rules", REASONING, &[]);
    assert!(group(&rules, "chat").contains("silent for over 4m"));
}
