//! A Grafana dashboard from the service's own configuration.
//!
//! It has rows for goodput and replicas, objectives, each of the service's labels, latency, stages,
//! requests, tail control and admission.

mod panel;
mod queries;
mod rows;
mod variables;

use goodput::Config;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::promql::scope::Scope;
use queries::Queries;
use rows::Row;

/// The width of Grafana's grid.
const COLUMNS: usize = 24;

/// Grafana migrates an older version when it loads it, so this one suits Grafana 10 and later.
const SCHEMA_VERSION: u32 = 38;

pub fn dashboard(config: &Config, scope: &Scope, title: &str) -> Value {
    let queries = Queries::new(config, scope);
    json!({
        "uid": uid(title, &queries),
        "title": title,
        "description": "Written by `goodput dashboard`. Budget and burn need the rules of `goodput rules`.",
        "tags": ["goodput"],
        "schemaVersion": SCHEMA_VERSION,
        "editable": true,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": { "from": "now-6h", "to": "now" },
        "templating": { "list": variables::all(config, &queries) },
        "panels": lay_out(rows::all(config, &queries)),
    })
}

/// Importing again replaces the dashboard, but never that of another service.
fn uid(title: &str, queries: &Queries<'_>) -> String {
    let digest = Sha256::digest(format!("{title}\n{}", queries.anchor()));
    format!("goodput-{}", &format!("{digest:x}")[..12])
}

/// Places each line of panels under the last, sharing the width equally.
fn lay_out(rows: Vec<Row>) -> Vec<Value> {
    let mut placed = Vec::new();
    let mut place = |mut panel: Value, [x, y, w, h]: [usize; 4]| {
        panel["id"] = json!(placed.len() + 1);
        panel["gridPos"] = json!({ "x": x, "y": y, "w": w, "h": h });
        placed.push(panel);
    };
    let mut top = 0;
    for Row { title, lines } in rows {
        let heading = json!({ "type": "row", "title": title, "collapsed": false, "panels": [] });
        place(heading, [0, top, COLUMNS, 1]);
        top += 1;
        for line in lines {
            let width = COLUMNS / line.len();
            let height = line.iter().map(panel::Panel::height).max().unwrap_or(0);
            for (index, panel) in line.iter().enumerate() {
                place(panel.to_json(), [index * width, top, width, height]);
            }
            top += height;
        }
    }
    placed
}
