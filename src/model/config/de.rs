//! Deserialising a [`Config`].

use serde::de::{self, Deserialize, Deserializer, MapAccess};

use super::table::{FromTable, Keys, Table, checked, next_named};
use super::{Config, ConfigBuilder, check_combinations, check_models, check_prefix, histograms};
use crate::model::label::check_label_name;
use crate::model::vocabulary::check_status;
use crate::support::error::{Error, Kind};
use crate::support::text;
use crate::{Class, Ending, Label, Outcome};

const CONFIG_KEYS: [&str; 10] = [
    "default_class",
    "class",
    "prefix",
    "models",
    "max_models",
    "label",
    "max_combinations",
    "histograms",
    "statuses",
    "finish_words",
];

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Table(builder) = Table::<ConfigBuilder>::deserialize(deserializer)?;
        builder.build().map_err(de::Error::custom)
    }
}

impl FromTable for ConfigBuilder {
    fn read<'de, M: MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
        let mut config = Config::builder();
        let mut keys = Keys::new("a top-level key", CONFIG_KEYS);
        let with_models = |config: Self| check_models(&config.naming.models).map(|()| config);
        while let Some(key) = keys.next(&mut map)? {
            match key {
                "default_class" => config = config.default_class(map.next_value::<String>()?),
                "prefix" => {
                    let check = |prefix: String| check_prefix(&prefix).map(|()| prefix);
                    config = config.prefix(map.next_value_seed(checked(check))?);
                }
                "models" => {
                    let add = |models: Vec<String>| with_models(config.models(models));
                    config = map.next_value_seed(checked(add))?;
                }
                "max_models" => {
                    let add = |count| with_models(config.max_models(count));
                    config = map.next_value_seed(checked(add))?;
                }
                "max_combinations" => {
                    let check = |count| check_combinations(count).map(|()| count);
                    config = config.max_combinations(map.next_value_seed(checked(check))?);
                }
                "histograms" => Table(config.naming.histograms) = map.next_value()?,
                "label" => {
                    let check = |name: &str, Table(label)| check_label_name(name).map(|()| label);
                    for (name, label) in next_named(&mut map, "label", check)? {
                        config = config.label(name, label);
                    }
                }
                "statuses" => {
                    for (_, (status, outcome)) in next_named(&mut map, "status", status)? {
                        config.vocabulary = config.vocabulary.status(status, outcome);
                    }
                }
                "finish_words" => {
                    let ending = |_: &str, meaning: String| Ending::named(&meaning);
                    for (word, ending) in next_named(&mut map, "finish word", ending)? {
                        config.vocabulary = config.vocabulary.finish_word(&word, ending);
                    }
                }
                _ => {
                    let class = |_: &str, Table::<Class>(class)| Ok(class);
                    for (name, class) in next_named(&mut map, "class", class)? {
                        config = config.class(name, class);
                    }
                }
            }
        }
        Ok(config)
    }
}

impl FromTable for Label {
    fn read<'de, M: MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
        let mut label = Self::new();
        let mut keys = Keys::new(
            "a key of a label",
            ["values", "max_values", "histograms", "windows"],
        );
        while let Some(key) = keys.next(&mut map)? {
            label = match key {
                "values" => label.values(map.next_value::<Vec<String>>()?),
                "max_values" => label.max_values(map.next_value()?),
                _ => match (key, map.next_value()?) {
                    (_, false) => label,
                    ("histograms", true) => label.histograms(),
                    (_, true) => label.windows(),
                },
            };
        }
        label.check().map_err(de::Error::custom)?;
        Ok(label)
    }
}

impl FromTable for histograms::Histograms {
    fn read<'de, M: MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
        let names = |names: Vec<String>| {
            let known = |name: &String| histograms::named(name).map(str::to_owned);
            names.iter().map(known).collect()
        };
        let is_coarse = |name: String| match name {
            _ if text::is_keyword(&name, "coarse") => Ok(true),
            _ if text::is_keyword(&name, "fine") => Ok(false),
            _ => Err(text::unknown("a ladder", &name, &["fine", "coarse"])),
        };
        let mut histograms = Self::default();
        let mut keys = Keys::new("a key of `histograms`", ["keep", "ladder"]);
        while let Some(key) = keys.next(&mut map)? {
            match key {
                "keep" => histograms.keep = Some(map.next_value_seed(checked(names))?),
                _ => histograms.is_coarse = map.next_value_seed(checked(is_coarse))?,
            }
        }
        Ok(histograms)
    }
}

fn status(key: &str, outcome: Outcome) -> Result<(u16, Outcome), Error> {
    let status = key.trim().parse();
    let status = status.map_err(|_| Error::from(Kind::Status(key.to_owned())))?;
    check_status(status, outcome).map(|()| (status, outcome))
}
