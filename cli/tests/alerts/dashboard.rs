use std::collections::BTreeSet;

use serde_json::Value;

use crate::{CONFIG, printed, run};

fn dashboard(options: &[&str]) -> Value {
    serde_json::from_str(&printed("dashboard", CONFIG, options)).unwrap()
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
    let dashboard = dashboard(&[]);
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
        for matcher in [
            "{class=~`${class:regex}`",
            "`${namespace:regex}`",
            "job=\"api\"",
        ] {
            assert_eq!(query.matches(matcher).count(), selectors, "{query}");
        }
    }
}

#[test]
fn a_latency_has_its_limit_drawn_if_any_class_has_one() {
    let dashboard = dashboard(&[]);
    for (title, has_limit) in [
        ("Time to first token", true),
        ("End to end", true),
        ("Time per output token", false),
    ] {
        let mut panels = items(&dashboard["panels"]).iter();
        let panel = panels.find(|panel| panel["title"] == title).unwrap();
        let legends = ["p50", "p95", "p99", "{{tier}} limit"];
        let expected = &legends[..3 + usize::from(has_limit)];
        assert_eq!(texts(&panel["targets"], "legendFormat"), expected);
        let dashed = &panel["fieldConfig"]["overrides"][0]["matcher"]["options"];
        assert_eq!(dashed == "D", has_limit);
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
