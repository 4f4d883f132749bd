//! The agent's one tool.

use std::io;
use std::path::PathBuf;

use rig_core::tool::PortableTool;
use serde::Deserialize;
use serde_json::{Value, json};

/// Looks a city up in a file of lines such as `Paris: sunny`.
pub struct Weather {
    pub reports: PathBuf,
}

#[derive(Deserialize)]
pub struct Place {
    city: String,
}

impl PortableTool for Weather {
    const NAME: &'static str = "weather";
    type Args = Place;
    type Output = String;
    type Error = io::Error;

    fn description(&self) -> String {
        "Gives the weather in a city.".to_owned()
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]})
    }

    async fn call(&self, place: Place) -> io::Result<String> {
        let reports = tokio::fs::read_to_string(&self.reports).await?;
        let report = reports
            .lines()
            .filter_map(|line| line.split_once(": "))
            .find(|(city, _)| *city == place.city);
        Ok(report.map_or("unknown", |(_, sky)| sky).to_owned())
    }
}
