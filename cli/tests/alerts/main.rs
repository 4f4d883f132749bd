//! `goodput rules` and `goodput dashboard`, as far as they can be tested without Prometheus.
//! What the rules and queries do is tested by `.ci/checks/rules.sh` and `.ci/checks/fleet.sh`.

mod dashboard;
mod rules;

use std::process::{Command, Output};
use std::time::Duration;

use goodput::{Config, Slo};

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
fn nothing_matches_only_one_spelling_of_a_bucket_edge() {
    for command in ["rules", "dashboard"] {
        let text = printed(command, CONFIG, &[]);
        let words = text.split(['{', '}', ',', ' ']);
        for matcher in words.filter(|word| word.starts_with("le=") || word.starts_with("le!")) {
            assert!(matcher.ends_with(r#")([.]0)?\""#), "{matcher}");
        }
    }
}

#[test]
fn limits_on_the_command_line_give_what_the_same_slo_in_code_does() {
    let slo = Slo::builder().ttft(Duration::from_secs(1)).target(0.999);
    let written = Config::from(slo.build().unwrap()).to_toml();
    for command in ["rules", "dashboard"] {
        let goodput = || Command::new(env!("CARGO_BIN_EXE_goodput"));
        let given = goodput()
            .args([command, "--slo=ttft=1s,target=99.9%"])
            .output();
        let given = String::from_utf8(given.unwrap().stdout).unwrap();
        assert_eq!(given, printed(command, &written, &[]));

        let neither = goodput().arg(command).output().unwrap();
        assert_eq!(neither.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&neither.stderr).contains("--config FILE or --slo"));
        assert!(refusal(command, CONFIG, &["--slo=ttft=1s"]).contains("cannot be used with"));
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
