//! The page and the terminal.

use crate::support::{Folder, SLO, assert_has, traffic};

#[test]
fn text_from_a_log_stays_text() {
    let hostile = "</svg><script>x</script>\u{1b}[2J";
    let log = traffic(40, |index, record| {
        record["id"] = hostile.into();
        record["model"] = format!("{hostile}{}", index % 2).into();
        record["stages_ms"] = serde_json::json!({hostile: 5});
    });
    let folder = Folder::with("log", log + hostile).and(
        "log.meta.json",
        serde_json::json!({hostile: hostile}).to_string(),
    );
    let output = folder.run(&format!("report log {SLO} --full --html page.html"));
    let page = folder.read("page.html");
    assert_has(&page, "&lt;script&gt;");
    assert!(!page.contains("<script"));
    assert_has(&output.stdout, r"</script>\u{1b}[2J");
    assert!(
        [page, output.stdout, output.stderr]
            .iter()
            .all(|text| !text.contains('\u{1b}'))
    );
}

#[test]
fn the_page_stands_alone_with_the_scatter_and_the_runs_facts() {
    let folder = Folder::with("log", traffic(200, |_, _| {}))
        .and("log.meta.json", r#"{"seed":7,"hardware":"2 × H100"}"#);
    assert_eq!(
        folder
            .run(&format!("report log {SLO} --html page.html"))
            .status,
        0
    );
    let page = folder.read("page.html");
    for part in [
        "TTFT against TPOT",
        r#"<rect class="box""#,
        "limit 40 ms",
        "2 × H100",
        "[class.default]",
    ] {
        assert_has(&page, part);
    }
    assert!(
        ["src=", "http://", "https://", "url(", "NaN"]
            .iter()
            .all(|part| !page.contains(part))
    );
}

#[test]
fn the_first_screen_is_the_verdict_the_cause_and_what_changed_when() {
    let log = traffic(1000, |index, record| {
        if (600..700).contains(&index) {
            record["tpot_ms"] = 90.into();
        }
    });
    let folder = Folder::with("log", log);
    let printed = |options: &str| folder.run(&format!("report log {SLO} {options}")).stdout;
    for options in ["", "--markdown"] {
        let first = printed(options);
        let places = ["under the target", "slow decode", "09:31:00", "--full"];
        let places = places.map(|part| first.find(part).expect(part));
        assert!(places.is_sorted() && first.lines().count() <= 35, "{first}");
        for figure in ["90.0%", "1,000", "900 good", "100 missed", "req/s", "tok/s"] {
            assert_eq!(first.matches(figure).count(), 1, "{figure} in {first}");
        }
        assert!(!first.contains("The worst requests"));
        assert_has(printed(&format!("{options} --full")), "The worst requests");
    }
    assert_has(printed("--by model"), "By model");
    assert_has(printed("--suggest-for 90%"), "Suggested limits");
}

#[test]
fn every_figure_of_the_first_screen_stands_once() {
    // No two figures of this log agree by chance. Its slow spell is not all of its slow requests.
    let log = traffic(2345, |index, record| {
        if (600..900).contains(&index) || index % 401 == 7 {
            record["tpot_ms"] = (60.0 + (index % 97) as f64 * 0.37 + index as f64 / 50.0).into();
        }
        if index % 211 == 5 {
            record["ttft_ms"] = (1500 + index).into();
        }
    });
    let first = Folder::with("log", log)
        .run(&format!("report log {SLO}"))
        .stdout;
    // A row of the timeline has counts of its own, and ends when the next begins.
    let lines = first.lines().filter(|line| !line.contains("09:3"));
    let words = lines.flat_map(|line| line.split([' ', '(', ')', ';']));
    let figures = words.filter(|it| it.len() > 2 && it.starts_with(char::is_numeric));
    let figures = Vec::from_iter(figures.map(|it| it.trim_end_matches([',', '.'])));
    let distinct = std::collections::BTreeSet::from_iter(&figures);
    assert!(
        figures.len() > 25 && distinct.len() == figures.len(),
        "{first}"
    );
}

#[test]
fn the_page_never_replaces_a_log() {
    let log = traffic(5, |_, _| {});
    let folder = Folder::with("log", &log).and("a.jsonl", &log);
    assert_has(folder.error("report log --html log"), "overwrite");
    assert_has(folder.error("report --html a.jsonl log"), "overwrite");
    assert_eq!(
        [folder.read("log"), folder.read("a.jsonl")],
        [log.clone(), log]
    );
}

#[test]
fn an_error_cannot_steer_the_terminal() {
    for args in ["report log --config \u{1b}[2J", "inspect \u{1b}[2J"] {
        assert_has(Folder::new().error(args), r"\u{1b}[2J");
    }
}
