//! The menus at the top of the dashboard.

use goodput::Config;
use goodput::metric::{self, label};
use serde_json::{Value, json};

use super::panel::data_source;
use super::queries::Queries;

const ON_TIME_RANGE_CHANGE: u8 = 2;
const ALPHABETICAL: u8 = 1;

pub fn all(config: &Config, queries: &Queries<'_>) -> Vec<Value> {
    let mut variables = vec![json!({
        "type": "datasource",
        "name": "datasource",
        "label": "Data source",
        "query": "prometheus",
    })];
    let anchor = queries.anchor();
    variables.extend(queries.fleet_labels().map(|name| any_of(name, &anchor)));

    let mut class = one_of(label::CLASS, &anchor);
    let default = config.default_class();
    if !default.contains('`') {
        class["current"] = json!({ "text": default, "value": default });
    }
    variables.push(class);
    let requests = queries.unfiltered(metric::REQUESTS_TOTAL);
    variables.extend(queries.request_labels().map(|name| any_of(name, &requests)));
    variables
}

fn one_of(label: &str, series: &str) -> Value {
    json!({
        "type": "query",
        "name": label,
        "datasource": data_source(),
        "query": format!("label_values({series}, {label})"),
        // A backtick would end the string that holds the choice, and callers name the models.
        "regex": "/^[^`]*$/",
        "refresh": ON_TIME_RANGE_CHANGE,
        "sort": ALPHABETICAL,
        "multi": false,
        "includeAll": false,
    })
}

fn any_of(label: &str, series: &str) -> Value {
    let mut variable = one_of(label, series);
    variable["multi"] = json!(true);
    variable["includeAll"] = json!(true);
    variable["allValue"] = json!(".*");
    variable["current"] = json!({ "text": ["All"], "value": ["$__all"] });
    variable
}
