//! One panel, and how Grafana's JSON spells it.

use serde_json::{Value, json};

/// Grafana's names for units.
pub mod unit {
    pub const COUNT: &str = "short";
    pub const PER_SECOND: &str = "reqps";
    pub const SECONDS: &str = "s";
    pub const SHARE: &str = "percentunit";
}

pub fn data_source() -> Value {
    json!({ "type": "prometheus", "uid": "${datasource}" })
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Graph,
    Figure,
}

#[derive(Debug)]
struct Query {
    legend: String,
    expression: String,
    is_limit: bool,
}

#[derive(Debug)]
pub struct Panel {
    kind: Kind,
    title: String,
    description: String,
    queries: Vec<Query>,
    /// Grafana's `fieldConfig.defaults`.
    field: Value,
}

impl Panel {
    /// Lines over time, on an axis that starts at zero.
    pub fn graph(title: &str, unit: &str, description: &str) -> Self {
        let custom = json!({ "drawStyle": "line", "lineWidth": 1, "axisSoftMin": 0 });
        let color = json!({ "mode": "palette-classic" });
        Self {
            kind: Kind::Graph,
            title: title.to_owned(),
            description: description.to_owned(),
            queries: Vec::new(),
            field: json!({ "unit": unit, "color": color, "custom": custom }),
        }
    }

    /// The latest value, as a large number.
    pub fn figure(title: &str, unit: &str, description: &str) -> Self {
        Self {
            kind: Kind::Figure,
            field: json!({ "unit": unit, "noValue": "unknown" }),
            ..Self::graph(title, unit, description)
        }
        .colours("text", &[])
    }

    /// Adds a sentence to the description.
    pub fn noting(mut self, note: Option<String>) -> Self {
        self.description.extend(note.map(|note| format!(" {note}")));
        self
    }

    pub fn query(self, legend: &str, expression: String) -> Self {
        self.with_query(legend, expression, false)
    }

    /// A dashed red line.
    pub fn limit(self, legend: &str, expression: String) -> Self {
        self.with_query(legend, expression, true)
    }

    fn with_query(mut self, legend: &str, expression: String, is_limit: bool) -> Self {
        self.queries.push(Query {
            legend: legend.to_owned(),
            expression,
            is_limit,
        });
        self
    }

    /// Colours a figure: `lowest`, and then each colour from its value up.
    pub fn colours(mut self, lowest: &str, from: &[(f64, &str)]) -> Self {
        let mut steps = vec![json!({ "value": null, "color": lowest })];
        steps.extend(from.iter().map(|(v, c)| json!({ "value": v, "color": c })));
        self.field["color"] = json!({ "mode": "thresholds" });
        self.field["thresholds"] = json!({ "mode": "absolute", "steps": steps });
        self
    }

    pub fn stacked(mut self) -> Self {
        self.field["custom"]["stacking"] = json!({ "mode": "normal", "group": "A" });
        self.field["custom"]["fillOpacity"] = json!(30);
        self
    }

    /// Lets the axis start near the data, which lie close to 100%.
    pub fn near_one(mut self) -> Self {
        self.field["custom"]["axisSoftMin"] = json!(0.99);
        self.field["max"] = json!(1);
        self
    }

    /// Shows the values 0, 1, 2 and so on as these words.
    pub fn states(mut self, names: &[&str]) -> Self {
        let words = names.iter().enumerate();
        let words = words.map(|(value, name)| (value.to_string(), json!({ "text": name })));
        self.field["mappings"] = json!([{ "type": "value", "options": words.collect::<Value>() }]);
        self.field["custom"]["lineInterpolation"] = json!("stepAfter");
        self.field["max"] = json!(names.len() - 1);
        self.field["decimals"] = json!(0);
        self
    }

    pub fn height(&self) -> usize {
        match self.kind {
            Kind::Graph => 8,
            Kind::Figure => 4,
        }
    }

    pub fn to_json(&self) -> Value {
        let is_figure = self.kind == Kind::Figure;
        let (mut targets, mut overrides) = (Vec::new(), Vec::new());
        for (id, query) in ('A'..='Z').zip(&self.queries) {
            targets.push(json!({
                "refId": id,
                "datasource": data_source(),
                "editorMode": "code",
                "expr": query.expression,
                "legendFormat": query.legend,
                "instant": is_figure,
                "range": !is_figure,
            }));
            overrides.extend(query.is_limit.then(|| dashed(id)));
        }
        json!({
            "type": if is_figure { "stat" } else { "timeseries" },
            "title": self.title,
            "description": self.description,
            "datasource": data_source(),
            "targets": targets,
            "fieldConfig": { "defaults": self.field, "overrides": overrides },
            "options": self.options(),
        })
    }

    fn options(&self) -> Value {
        match self.kind {
            Kind::Graph => json!({
                "legend": { "showLegend": true, "displayMode": "list", "placement": "bottom", "calcs": [] },
                "tooltip": { "mode": "multi", "sort": "desc" },
            }),
            Kind::Figure => json!({
                "reduceOptions": { "calcs": ["lastNotNull"], "values": false },
                "colorMode": "value",
                "graphMode": "none",
                "justifyMode": "auto",
                "orientation": "auto",
                "textMode": "auto",
                "wideLayout": true,
                "showPercentChange": false,
                "percentChangeColorMode": "standard",
            }),
        }
    }
}

fn dashed(query: char) -> Value {
    json!({
        "matcher": { "id": "byFrameRefID", "options": query },
        "properties": [
            { "id": "custom.lineStyle", "value": { "fill": "dash", "dash": [10, 10] } },
            { "id": "color", "value": { "mode": "fixed", "fixedColor": "red" } },
        ],
    })
}
