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
    Table,
}

#[derive(Debug)]
struct Query {
    id: char,
    legend: String,
    expression: String,
}

#[derive(Debug)]
pub struct Panel {
    kind: Kind,
    title: String,
    description: String,
    queries: Vec<Query>,
    shows_exemplars: bool,
    /// Grafana's `fieldConfig.defaults`.
    field: Value,
    /// Grafana's `fieldConfig.overrides`.
    overrides: Vec<Value>,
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
            shows_exemplars: false,
            overrides: Vec::new(),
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

    /// A row for each set of labels, sorted by the first column with the highest value on top.
    pub fn table(title: &str, description: &str) -> Self {
        Self {
            kind: Kind::Table,
            field: json!({ "noValue": "unknown" }),
            ..Self::graph(title, unit::COUNT, description)
        }
    }

    /// Adds a sentence to the description.
    pub fn noting(mut self, note: Option<String>) -> Self {
        self.description.extend(note.map(|note| format!(" {note}")));
        self
    }

    pub fn query(mut self, legend: &str, expression: String) -> Self {
        let id = char::from(b'A' + self.queries.len() as u8);
        let legend = legend.to_owned();
        self.queries.push(Query {
            id,
            legend,
            expression,
        });
        self
    }

    /// A dashed red line.
    pub fn limit(self, legend: &str, expression: String) -> Self {
        let mut panel = self.query(legend, expression);
        let id = panel.queries.last().map(|query| query.id);
        panel.overrides.push(json!({
            "matcher": { "id": "byFrameRefID", "options": id },
            "properties": [
                { "id": "custom.lineStyle", "value": { "fill": "dash", "dash": [10, 10] } },
                { "id": "color", "value": { "mode": "fixed", "fixedColor": "red" } },
            ],
        }));
        panel
    }

    pub fn column(self, name: &str, unit: &str, expression: String) -> Self {
        self.column_with(name, json!({ "id": "unit", "value": unit }), expression)
    }

    /// A column that shows the values 0, 1, 2 and so on as these words.
    pub fn column_of_states(self, name: &str, words: &[&str], expression: String) -> Self {
        let property = json!({ "id": "mappings", "value": mappings(words) });
        self.column_with(name, property, expression)
    }

    fn column_with(mut self, name: &str, property: Value, expression: String) -> Self {
        let matcher = json!({ "id": "byName", "options": name });
        self.overrides
            .push(json!({ "matcher": matcher, "properties": [property] }));
        self.query(name, expression)
    }

    /// Colours a figure: `lowest`, and then each colour from its value up.
    pub fn colours(mut self, lowest: &str, from: &[(f64, &str)]) -> Self {
        let mut steps = vec![json!({ "value": null, "color": lowest })];
        steps.extend(from.iter().map(|(v, c)| json!({ "value": v, "color": c })));
        self.field["color"] = json!({ "mode": "thresholds" });
        self.field["thresholds"] = json!({ "mode": "absolute", "steps": steps });
        self
    }

    pub fn with_exemplars(mut self) -> Self {
        self.shows_exemplars = true;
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
        self.field["mappings"] = mappings(names);
        self.field["custom"]["lineInterpolation"] = json!("stepAfter");
        self.field["max"] = json!(names.len() - 1);
        self.field["decimals"] = json!(0);
        self
    }

    pub fn height(&self) -> usize {
        match self.kind {
            Kind::Graph | Kind::Table => 8,
            Kind::Figure => 4,
        }
    }

    pub fn to_json(&self) -> Value {
        let (kind, format) = match self.kind {
            Kind::Graph => ("timeseries", "time_series"),
            Kind::Figure => ("stat", "time_series"),
            Kind::Table => ("table", "table"),
        };
        let targets = self.queries.iter().map(|query| {
            json!({
                "refId": query.id,
                "datasource": data_source(),
                "editorMode": "code",
                "expr": query.expression,
                "legendFormat": query.legend,
                "format": format,
                "exemplar": self.shows_exemplars,
                "instant": self.kind != Kind::Graph,
                "range": self.kind == Kind::Graph,
            })
        });
        let mut panel = json!({
            "type": kind,
            "title": self.title,
            "description": self.description,
            "datasource": data_source(),
            "targets": targets.collect::<Value>(),
            "fieldConfig": { "defaults": self.field, "overrides": self.overrides },
            "options": self.options(),
        });
        if self.kind == Kind::Table {
            panel["transformations"] = self.joined_columns();
        }
        panel
    }

    /// Each query gives a table of its own, whose values Grafana names after the query's id.
    fn joined_columns(&self) -> Value {
        let queries = self.queries.iter();
        let names: Value = queries
            .map(|query| (format!("Value #{}", query.id), query.legend.as_str()))
            .collect();
        json!([
            { "id": "merge", "options": {} },
            { "id": "organize", "options": { "excludeByName": { "Time": true }, "renameByName": names } },
        ])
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
            Kind::Table => json!({
                "frameIndex": 0,
                "showHeader": true,
                "sortBy": [{ "displayName": self.queries.first().map(|it| &it.legend), "desc": true }],
            }),
        }
    }
}

fn mappings(names: &[&str]) -> Value {
    let words = names.iter().enumerate();
    let words = words.map(|(value, name)| (value.to_string(), json!({ "text": name })));
    json!([{ "type": "value", "options": words.collect::<Value>() }])
}
