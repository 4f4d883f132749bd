//! `goodput rules` and `goodput dashboard`, as far as they can be tested without Prometheus.
//! What the rules and queries do is tested by `.ci/checks/rules.sh` and `.ci/checks/fleet.sh`.

mod dashboard;
mod rules;

use std::process::{Command, Output};

const CONFIG: &str = r#"
default_class = "chat"

[class.chat]
ttft = "1s"
max_gap = "5s"

[class.chat.tier.tail]
ttft = "45s"
target = "99.9%"

[class.batch]
e2e = "10m"
window = "30d"
"#;

const LABELS: &str = "[label.backend]\nhistograms = true\n[label.tenant]\n";

const REASONING: &str = r#"
[class.chat]
ttfa = { base = "20s", per_1k_input = "1s", max = "2m" }
max_gap = "5s"
reader_wait = "1s"
"#;

fn run(command: &str, config: &str, options: &[&str]) -> Output {
    let file = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
    std::fs::write(&file, config).unwrap();
    let mut goodput = Command::new(env!("CARGO_BIN_EXE_goodput"));
    goodput.args([command, "--config"]).arg(file.path());
    goodput.args(options).output().unwrap()
}

fn printed(command: &str, config: &str, options: &[&str]) -> String {
    let output = run(command, config, options);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn refusal(command: &str, config: &str, options: &[&str]) -> String {
    let output = run(command, config, options);
    assert_eq!(output.status.code(), Some(2), "{options:?}");
    assert!(output.stdout.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn nothing_matches_a_bucket_edge_as_text() {
    for command in ["rules", "dashboard"] {
        let text = printed(command, CONFIG, &[]);
        let words = text.split(['{', ',', ' ']);
        let matchers = words.filter(|word| word.starts_with("le=") || word.starts_with("le!"));
        assert_eq!(matchers.count(), 0, "{command}");
    }
}

#[test]
fn every_series_takes_the_prefix() {
    for command in ["rules", "dashboard"] {
        let text = printed(command, &format!("prefix = 'app'\n{CONFIG}"), &[]);
        assert!(text.contains("app_slo_requests_total{"), "{command}");
        assert!(text.contains("class:app_slo_burn_rate:ratio{"), "{command}");
        assert!(!text.contains("llm_"), "{command}");
    }
}

#[test]
fn a_file_saved_on_windows_gives_the_same() {
    let saved = format!("\u{feff}{}", CONFIG.replace('\n', "\r\n"));
    for command in ["rules", "dashboard"] {
        assert_eq!(printed(command, &saved, &[]), printed(command, CONFIG, &[]));
    }
}

#[test]
fn a_bad_scope_is_refused_with_its_cause() {
    let cases = [
        ("--selector", "job", "expected a label, one of"),
        ("--selector", "job==api", "expected a label, one of"),
        ("--selector", r#"job="api"#, "`job` is incomplete"),
        ("--selector", "job=api env=prod", "lacks its quotes"),
        ("--selector", r#"job="a"} or up{a="b""#, "expected a comma"),
        ("--selector", "model=large", "goodput uses `model` itself"),
        ("--group-by", "job,class", "goodput uses `class` itself"),
        ("--group-by", "job) or (up", "is not the name of a label"),
        ("--group-by", "NaN", "PromQL cannot group by"),
        ("--selector", "job=~'(a|b'", "unclosed group"),
        ("--selector", "job!~'*api'", "the pattern of `job`"),
        ("--selector", "job=~'(?!dev).*'", "look-around"),
        ("--selector", "tenant=blue", "use --by tenant"),
        ("--group-by", "tenant", "use --by tenant"),
        ("--by", "tennant", "Choose from model, backend, tenant"),
    ];
    for command in ["rules", "dashboard"] {
        for (option, value, cause) in cases {
            let error = refusal(command, &format!("{CONFIG}{LABELS}"), &[option, value]);
            assert!(error.contains(cause), "{error}");
        }
        let error = refusal(command, "[class.chat]\ntfft = '1s'", &[]);
        assert!(error.contains("tfft"), "{error}");
    }
}
