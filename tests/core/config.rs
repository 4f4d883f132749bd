//! Configuration, in code and from files.

use std::fs;
use std::time::Duration;

use goodput::{
    Cancelled, Class, Config, Finish, Growing, MissOn, Monitor, Objective, Outcome, Preset, Slo,
    Vocabulary,
};

use crate::rig::{chat, ms, secs};

const VERSION_1: &str = include_str!("../fixtures/config-v1.toml");

fn read(text: &str) -> Config {
    Config::from_toml(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn refusal(text: &str) -> String {
    Config::from_toml(text).unwrap_err().to_string()
}

#[test]
fn a_version_1_file_means_what_the_same_code_does() {
    let main = Slo::preset(Preset::Chat)
        .ttlt(secs(90))
        .e2e(secs(120))
        .p99_gap(ms(150));
    let main = main
        .window(secs(30 * 86_400))
        .min_samples(50)
        .cancelled(Cancelled::MissIfLate);
    let main = [MissOn::Length, MissOn::Filtered, MissOn::Fallback]
        .iter()
        .fold(main, |slo, &event| slo.miss_on(event));
    let tail = Slo::builder().ttft(secs(5)).target(0.999).build().unwrap();
    let expected = Config::builder()
        .class(
            "chat",
            Class::new(main.build().unwrap())
                .tier("tail", tail)
                .stage("retrieval", ms(200)),
        )
        .class(
            "voice",
            Slo::preset(Preset::Voice).ttft(ms(250)).build().unwrap(),
        )
        .class("batch", Slo::preset(Preset::Batch).build().unwrap())
        .default_class("chat")
        .prefix("acme")
        .models(["smollm2", "qwen3"])
        .max_models(4);
    let config = read(VERSION_1);
    assert_eq!(config, expected.build().unwrap());
    assert!(
        config
            .classes()
            .map(|(name, _)| name)
            .eq(["chat", "batch", "voice"])
    );
}

#[test]
fn a_config_that_is_written_out_reads_back_the_same() {
    let every_key = r#"
        default_class = 'a "b".c \ é'
        models = ["z", "a"]
        max_models = 0
        max_combinations = 7
        histograms = { keep = [], ladder = "coarse" }
        label.plain = {}
        label.backend = { values = ["b", "a"], max_values = 0, histograms = true, windows = true }
        statuses.404 = "failed"
        finish_words = { "out of budget" = "length", preempted = "cut_off" }

        [class.'a "b".c \ é']
        ttft = { base = "1500ms", per_1k_input = "100ms", per_output_token = "250ns", max = "1h" }
        reading_pace = "50ms"
        max_gap = "none"
        target = "99.95%"
        window = "90d"
        miss_on = ["length", "unknown"]
        tier.lenient = { tpot = "18391us", miss_on = [], cancelled = "miss_if_late" }
        tier.up = { completion_only = true, window = "36h", min_samples = 0 }

        [class.implied]
        ttft = "1s"
        tier.any_gap = { ttft = "2s", max_gap = "none" }
        tier.slow.ttft = "2m"

        [class.embedding]
        e2e = "1s"
    "#;
    let more_keys = include_str!("../fixtures/config-v1-more-keys.toml");
    let endless = Growing::new(ms(1), Duration::MAX).per_1k_input(ms(1));
    let endless = Slo::builder().growing(Objective::Ttft, endless);
    let in_code = [chat(), endless.build().unwrap()].map(Config::from);
    let files = [VERSION_1, more_keys, every_key].map(read);
    for config in files.into_iter().chain(in_code) {
        assert_eq!(read(&config.to_toml()), config);
    }
}

#[test]
fn a_config_is_written_out_without_what_is_implied() {
    let slo = Slo::builder().ttft(secs(1)).tpot(ms(40)).build().unwrap();
    let expected = r#"default_class = "default"

[class.default]
target = 0.99
tpot = "40ms"
ttft = "1s"
"#;
    assert_eq!(Config::from(slo).to_toml(), expected);
}

#[test]
fn a_tier_inherits_the_policy_but_no_limit_and_may_have_its_own() {
    let own = "[class.chat.tier.own]\ne2e = '9s'\nwindow = '7d'\nmin_samples = 1\ncancelled = 'miss'\nmiss_on = []";
    let config = read(&format!("{VERSION_1}\n{own}"));
    let policy = |name| {
        let (_, slo) = config
            .class("chat")
            .unwrap()
            .tiers()
            .find(|tier| tier.0 == name)
            .unwrap();
        let days = slo.window().as_secs() / 86_400;
        (
            slo.limits().count(),
            days,
            slo.min_samples(),
            slo.cancelled(),
            slo.misses_on(MissOn::Length),
        )
    };
    assert_eq!(policy("tail"), (2, 30, 50, Cancelled::MissIfLate, true));
    assert_eq!(policy("own"), (1, 7, 1, Cancelled::Miss, false));
}

#[test]
fn a_file_reads_the_same_however_it_was_written_or_saved() {
    let clean = "[class.chat]\nttft = \"1500ms\"\nmax_gap = \"90s\"\ntarget = 0.999\n";
    for (from, to) in [
        ("1500ms", "1.5s"),
        ("1500ms", " 1500 ms "),
        ("1500ms", "1500\u{a0}MS"),
        ("1500ms", "1,5 seconds"),
        ("1500ms", "1500000μs"),
        ("90s", "1m 30s"),
        ("90s", "1.5min"),
        ("0.999", "\"99.9%\""),
        ("0.999", "\"99,9 %\""),
        ("0.999", "\"0.999\""),
        ("ttft", "TTFT"),
        ("max_gap", "Max-Gap"),
        ("\n", "\r\n"),
        ("\n", "\n\n  "),
        ("[class", "\u{feff}[Class"),
    ] {
        assert_eq!(read(&clean.replace(from, to)), read(clean), "{to:?}");
    }
}

#[test]
fn a_mistake_gets_its_line_and_cause() {
    for (third_line, cause) in [
        (
            "max_gpa = '5s'",
            "\"max_gpa\" is not a key of a class; did you mean `max_gap`?",
        ),
        ("zzz = 1", "expected one of `ttft`, `ttlt`"),
        ("TTFT = '2s'", "twice"),
        ("tpot = 40", "40 has no unit: write \"40ms\" or \"40s\""),
        ("tpot = '0.04'", "0.04 has no unit"),
        ("tpot = '0ms'", "the `tpot` limit is zero"),
        ("tpot = '-1s'", "\"-1s\" is not a time"),
        ("tpot = '1,500ms'", "ambiguous"),
        ("window = '1M'", "minutes or months"),
        ("window = '5ms'", "shorter than a second"),
        ("target = 99", "the target 99 is not above 0 and below 1"),
        ("target = '100%'", "the target 1 is not"),
        ("target = 'high'", "is not a target"),
        ("cancelled = 'miss_if_lat'", "did you mean `miss_if_late`?"),
        ("miss_on = ['lenght']", "did you mean `length`?"),
        ("preset = 'chatt'", "did you mean `chat`?"),
        ("stages = { queue = '0s' }", "stage \"queue\" is zero"),
        ("[class.chat.tier.main]\nttft = '1s'", "\"main\" is taken"),
        ("[class.chat.tier.tail]\ntarget = 0.9", "no limit"),
        ("[class.batch]", "no limit"),
        ("[class.'']\nttft = '1s'", "class name"),
        ("tpot = 40ms", ""),
    ] {
        let refusal = refusal(&format!("[class.chat]\r\nttft = '1s'\r\n{third_line}"));
        let is_located = refusal.starts_with("line 3: ") || third_line == "TTFT = '2s'";
        assert!(
            is_located && refusal.contains(cause),
            "{third_line}: {refusal}"
        );
    }
}

#[test]
fn a_mistake_at_the_top_level_is_named() {
    let classes = "\n[class.chat]\nttft = '1s'\n[class.batch]\ne2e = '1m'";
    for (top, cause) in [
        (
            "\ndefault_class = 'caht'",
            "line 2: `default_class` is \"caht\", which is not a class; did you mean `chat`?",
        ),
        (
            "\ndefault_clas = 'chat'",
            "line 2: \"default_clas\" is not a top-level key; did you mean `default_class`?",
        ),
        ("\nprefix = '9 lives'", "line 2: the prefix \"9 lives\""),
        (
            "\nmodels = ['a', 'a']",
            "line 2: the model \"a\" is defined twice",
        ),
        (
            "\nmax_models = 99999",
            "line 2: there may be at most 1024 model names",
        ),
        ("", "there are several classes, so `default_class` must"),
    ] {
        let refusal = refusal(&format!("{top}{classes}"));
        assert!(refusal.starts_with(cause), "{refusal}");
    }
    assert_eq!(refusal(""), "no class is defined");
    assert!(refusal(&"#".repeat((1 << 20) + 1)).contains("over the limit of 1 MiB"));
}

#[test]
fn it_deserialises_as_part_of_the_applications_own_configuration() {
    #[derive(serde::Deserialize)]
    struct Settings {
        slo: Config,
    }
    let text =
        r#"{"port": 80, "slo": {"class": {"default": {"preset": "chat", "target": "99%"}}}}"#;
    assert_eq!(
        serde_json::from_str::<Settings>(text).unwrap().slo,
        Config::from(chat())
    );
}

#[test]
fn every_sample_in_the_manual_is_read() {
    let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap();
    let manual: String = pages
        .filter_map(|page| fs::read_to_string(page.unwrap().path()).ok())
        .collect();
    let samples = manual
        .split("```")
        .filter_map(|block| block.strip_prefix("toml\n"));
    assert!(
        samples
            .filter(|sample| sample.contains("[class."))
            .map(read)
            .count()
            > 0
    );
}

#[test]
fn code_is_checked_as_a_file_is() {
    let refusal = |class: Class| Monitor::new(class).unwrap_err().to_string();
    let class = || Class::new(chat());
    assert!(refusal(class().tier("main", chat())).contains("taken"));
    assert!(refusal(class().tier("a", chat()).tier("a", chat())).contains("twice"));
    assert!(refusal(class().stage("queue", ms(0))).contains("zero"));
    let with_tiers =
        |count: u8| (0..count).fold(class(), |class, tier| class.tier(tier.to_string(), chat()));
    assert!(Monitor::new(with_tiers(7)).is_ok());
    assert!(refusal(with_tiers(8)).contains("at most 8 tier"));
    let twice = Config::builder()
        .class("a", chat())
        .class("a", chat())
        .default_class("a");
    assert!(
        twice
            .build()
            .unwrap_err()
            .to_string()
            .contains("the class \"a\" is defined twice")
    );
}

#[test]
fn every_config_in_the_manual_is_valid() {
    let pages = [
        include_str!("../../docs/configuration.md"),
        include_str!("../../docs/metrics.md"),
        include_str!("../../docs/objectives.md"),
        include_str!("../../docs/services.md"),
    ];
    let blocks = pages.iter().flat_map(|page| page.split("```toml").skip(1));
    let configs = blocks.map(|block| read(block.split("```").next().unwrap()));
    assert_eq!(configs.count(), 7);
}

#[test]
fn a_service_gives_statuses_and_finish_words_its_own_meanings() {
    let config =
        read("class.c.ttft = '1s'\nstatuses.404 = 'failed'\nfinish_words.Budget = 'length'");
    let own = Vocabulary::new().status(404, Outcome::Failed);
    assert_eq!(
        config.vocabulary(),
        &own.finish_word("budget", Finish::Length)
    );
    for (line, cause) in [
        ("statuses.4o4 = 'failed'", "not an HTTP status"),
        ("statuses.500 = 'completed'", "cannot mean `completed`"),
        ("finish_words.x = 'lenght'", "did you mean `length`?"),
    ] {
        let error = refusal(&format!("class.c.ttft = '1s'\n{line}"));
        assert!(
            error.starts_with("line 2") && error.contains(cause),
            "{error}"
        );
    }
}
