use toml::de::{DeTable, Deserializer};

use super::table::Table;
use super::{Config, ConfigBuilder};
use crate::support::error::{Error, Kind};
use crate::support::text;

const MAX_BYTES: usize = 1 << 20;

impl Config {
    /// Reads a configuration file's text.
    ///
    /// ```
    /// let config = goodput::Config::from_toml(
    ///     r#"
    ///     [class.chat]
    ///     ttft = "1s"
    ///     tpot = "40ms"
    ///     max_gap = "5s"
    ///     target = "99.9%"
    ///     "#,
    /// )?;
    /// assert_eq!(config.default_class(), "chat");
    /// # Ok::<(), goodput::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the text is over 1 MiB, is not TOML, or has an unknown key or an impossible value. The
    /// message gives the line and the cause.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Kind::ConfigSize(text.len()).into());
        }
        let text = text.trim_start_matches('\u{feff}');
        let located = |error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            at(text, offset, error.message().to_owned())
        };
        let document = DeTable::parse(text).map_err(located)?;
        let mut keys = document.get_ref().keys();
        let default_class = keys.find(|key| text::is_keyword(key.get_ref(), "default_class"));
        let default_class = default_class.map(|key| key.span().start);

        let Table::<ConfigBuilder>(builder) =
            serde::Deserialize::deserialize(Deserializer::from(document)).map_err(located)?;
        builder
            .build()
            .map_err(|error| match (error.kind(), default_class) {
                (Kind::UnknownDefaultClass { .. }, Some(offset)) => {
                    at(text, offset, error.to_string())
                }
                _ => error,
            })
    }
}

fn at(text: &str, offset: usize, message: String) -> Error {
    let line = 1 + text
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count();
    Kind::Toml { line, message }.into()
}
