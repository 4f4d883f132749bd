use std::collections::BTreeSet;

use serde_json::Value;

use crate::{CONFIG, LABELS, REASONING, printed, run};

const SMALL_PAGE: &str = "histograms = { keep = ['ttft', 'e2e'], ladder = 'coarse' }";
const HANG: &str = "hanging on a stalled replica";
const P50: &str = "p50 ({{measured_on}})";
const P95: &str = "p95 ({{measured_on}})";
const P99: &str = "p99 ({{measured_on}})";

fn dashboard(options: &[&str]) -> Value {
    dashboard_of(CONFIG, options)
}

fn dashboard_of(config: &str, options: &[&str]) -> Value {
    serde_json::from_str(&printed("dashboard", config, options)).unwrap()
}

fn panel<'a>(dashboard: &'a Value, title: &str) -> Option<&'a Value> {
    let mut panels = items(&dashboard["panels"]).iter();
    panels.find(|panel| panel["title"] == title)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn texts<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    let items = items(list).iter();
    items.map(|item| item[key].as_str().unwrap()).collect()
}

fn queries(dashboard: &Value) -> Vec<&str> {
    let panels = items(&dashboard["panels"]).iter();
    panels.flat_map(|p| texts(&p["targets"], "expr")).collect()
}

#[test]
fn the_panels_tile_the_grid_without_overlap() {
    tiles(&dashboard(&[]));
    tiles(&dashboard_of(
        &format!("{CONFIG}{LABELS}"),
        &["--by=backend"],
    ));
    tiles(&dashboard_of(&format!("{SMALL_PAGE}{CONFIG}"), &[]));
    tiles(&dashboard_of(REASONING, &[]));
}

fn tiles(dashboard: &Value) {
    let (mut cells, mut ids) = (BTreeSet::new(), BTreeSet::new());
    for panel in items(&dashboard["panels"]) {
        assert!(ids.insert(panel["id"].as_u64().unwrap()));
        let [x, y, w, h] = ["x", "y", "w", "h"].map(|key| panel["gridPos"][key].as_u64().unwrap());
        assert!(w > 0 && h > 0 && x + w <= 24, "{}", panel["title"]);
        for cell in (y..y + h).flat_map(|row| (x..x + w).map(move |column| (row, column))) {
            assert!(cells.insert(cell), "{} overlaps", panel["title"]);
        }
    }
    let (last_row, _) = cells.last().unwrap();
    assert_eq!(cells.len() as u64, (last_row + 1) * 24);
}

#[test]
fn a_label_gets_a_menu_unless_the_selector_leaves_no_choice() {
    let dashboard = dashboard(&["--selector", "job=api", "--group-by", "job,namespace"]);
    let variables = &dashboard["templating"]["list"];
    let names = texts(variables, "name");
    assert_eq!(names, ["datasource", "namespace", "class", "model"]);
    assert_eq!(variables[2]["current"]["value"], "chat");

    let queries = queries(&dashboard);
    assert!(queries.len() > 50);
    for query in queries.iter().filter(|q| !q.starts_with("vector(")) {
        let selectors = query.matches("llm_").count();
        let classless = ["admission_limit", "admission_open", "progress_state"];
        let classless: usize = classless.map(|it| query.matches(it).count()).iter().sum();
        assert_eq!(
            query.matches("{class=~`${class:regex}`").count(),
            selectors - classless
        );
        for matcher in ["`${namespace:regex}`", "job=\"api\""] {
            assert_eq!(query.matches(matcher).count(), selectors, "{query}");
        }
    }
}

#[test]
fn a_latency_has_its_limit_drawn_if_any_class_has_one() {
    let dashboard = dashboard(&[]);
    for (title, more, dashed) in [
        (
            "Time to first token",
            &[HANG, "{{tier}} limit"][..],
            Some("E"),
        ),
        ("End to end", &["{{tier}} limit"], Some("D")),
        ("Time per output token", &[], None),
    ] {
        let panel = panel(&dashboard, title).unwrap();
        let expected = [&[P50, P95, P99], more].concat();
        assert_eq!(texts(&panel["targets"], "legendFormat"), expected);
        let matcher = &panel["fieldConfig"]["overrides"][0]["matcher"];
        assert_eq!(matcher["options"].as_str(), dashed);
    }
}

#[test]
fn a_selector_holds_no_grafana_variable() {
    let text = printed(
        "dashboard",
        CONFIG,
        &["--selector", "job='$model [[class]]'"],
    );
    assert!(text.contains(r"\\x24model [\\x5bclass]]"));
    assert!(!text.contains("$model") && !text.contains("[[class"));
}

#[test]
fn each_service_has_a_lasting_uid_of_its_own() {
    let uid = |selector| dashboard(&["--selector", selector])["uid"].clone();
    assert_eq!(uid("job=a"), uid("{job='a'}"));
    assert_ne!(uid("job=a"), uid("job=b"));
}

#[test]
fn a_class_that_grafana_cannot_quote_is_reported() {
    let output = run("dashboard", "[class.'a`b']\nttft = '1s'", &[]);
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("the class a`b is left out"));
    assert!(!String::from_utf8_lossy(&output.stdout).contains("a`b"));
}

#[test]
fn a_label_filters_only_the_series_that_have_it() {
    let dashboard = dashboard_of(&format!("{CONFIG}{LABELS}"), &[]);
    let names = texts(&dashboard["templating"]["list"], "name");
    assert_eq!(names, ["datasource", "class", "model", "backend", "tenant"]);
    for (title, by_backend, by_tenant) in [
        ("Outcomes", true, true),
        ("End to end", true, false),
        ("Open requests", false, false),
    ] {
        let query = texts(&panel(&dashboard, title).unwrap()["targets"], "expr")[0];
        assert_eq!(query.contains("${backend:regex}"), by_backend, "{title}");
        assert_eq!(query.contains("${tenant:regex}"), by_tenant, "{title}");
    }
    let about = panel(&dashboard, "End to end").unwrap()["description"].to_string();
    assert!(about.contains("For every tenant"), "{about}");
}

#[test]
fn a_label_has_the_panels_that_its_series_can_fill() {
    let dashboard = dashboard_of(&format!("{CONFIG}{LABELS}"), &["--by", "tenant"]);
    for (title, is_there) in [
        ("Attainment by backend", true),
        ("Attainment by tenant", true),
        ("Attainment by model", false),
        ("Time to first token by backend", true),
        ("Time to first token by tenant", false),
        ("Error budget left by backend", false),
        ("Error budget left by tenant", true),
    ] {
        assert_eq!(panel(&dashboard, title).is_some(), is_there, "{title}");
    }
}

#[test]
fn the_smaller_page_has_no_panel_for_a_histogram_that_it_lacks() {
    let dashboard = dashboard_of(&format!("{SMALL_PAGE}{CONFIG}"), &[]);
    let all = queries(&dashboard).concat();
    let read = all
        .split('(')
        .filter_map(|text| text.split_once("_bucket{"));
    let read: BTreeSet<_> = read.map(|(name, _)| name).collect();
    assert_eq!(read, ["llm_e2e_seconds", "llm_ttft_seconds"].into());
}

#[test]
fn the_objectives_of_reasoning_have_panels_only_where_they_are_limited() {
    let (plain, reasoning) = (dashboard(&[]), dashboard_of(REASONING, &[]));
    for (title, more) in [
        (
            "Time to first answer",
            &[HANG, "{{tier}} limit, at most"][..],
        ),
        ("Reader's wait", &["{{tier}} limit"]),
    ] {
        assert!(panel(&plain, title).is_none());
        let legends = texts(
            &panel(&reasoning, title).unwrap()["targets"],
            "legendFormat",
        );
        assert_eq!(legends, [&[P50, P95, P99], more].concat());
    }
}
