//! Which requests are measured, in which class, and with which labels.

use anyhow::ensure;
use goodput::http::{Measure, MonitorLayer, Route, holds_a_key};
use goodput::wire::{MemoryBudget, ReadOptions};
use goodput::{Config, Monitor};
use http::request::Parts;
use http::{HeaderName, Method};

use crate::args::parse;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "What is measured, and in which class")]
pub struct Measuring {
    /// Also measure POST requests to this path; may be repeated
    #[arg(long = "also-measure", value_name = "PATH", value_parser = path)]
    further_paths: Vec<String>,

    /// Take the class from this request header, before any other option; not for embeddings
    #[arg(long, value_name = "HEADER", value_parser = header)]
    class_header: Option<HeaderName>,

    /// A class apart for calls that ask for no stream [default: they get the time of a stream]
    #[arg(long, value_name = "NAME")]
    non_streamed_class: Option<String>,

    /// The class of requests for this model; may be repeated
    #[arg(long, value_name = "MODEL=CLASS", value_parser = parse::pair)]
    model_class: Vec<(String, String)>,

    /// The class of requests at or below this path; may be repeated, and the longest wins
    #[arg(long, value_name = "PATH=CLASS", value_parser = path_and_class)]
    path_class: Vec<(String, String)>,

    /// The class of embeddings and reranks [default: embedding]
    #[arg(long, value_name = "NAME")]
    embedding_class: Option<String>,

    /// Take a label that the config or --fair-by declares from a request header; may be repeated
    #[arg(long = "label", value_name = "NAME=HEADER", value_parser = label_and_header)]
    labels: Vec<(String, HeaderName)>,

    /// The chat template writes the opening think tag, so the text is reasoning until the closing one
    #[arg(long)]
    starts_in_reasoning: bool,
}

impl Measuring {
    /// Refuses a config that lacks a class or a label that an option names.
    pub fn check(&self, config: &Config) -> anyhow::Result<()> {
        for (_, class) in &self.model_class {
            require_class(config, "--model-class", class)?;
        }
        for (_, class) in &self.path_class {
            require_class(config, "--path-class", class)?;
        }
        if let Some(class) = &self.non_streamed_class {
            require_class(config, "--non-streamed-class", class)?;
        }
        if let Some(class) = &self.embedding_class {
            require_class(config, "--embedding-class", class)?;
        }
        for (name, _) in &self.labels {
            ensure!(
                config.labels().any(|(declared, _)| declared == name),
                "--label names {name:?}, but the config has no [label.{name}]"
            );
        }
        Ok(())
    }

    /// The header from which `--label` takes this label.
    pub fn header_of(&self, label: &str) -> Option<&HeaderName> {
        let named = self.labels.iter().rev().find(|(name, _)| name == label);
        named.map(|(_, header)| header)
    }

    pub fn layer(self, monitor: &Monitor, budget: MemoryBudget) -> MonitorLayer {
        let options = ReadOptions::new()
            .memory_budget(budget)
            .starts_in_reasoning(self.starts_in_reasoning);
        let layer = MonitorLayer::new(monitor.clone()).read_options(options);
        let classifier = Classifier::new(self, monitor.clone());
        layer.classify(move |request| classifier.measure(request))
    }
}

pub fn require_class(config: &Config, option: &str, class: &str) -> anyhow::Result<()> {
    let known: Vec<_> = config.classes().map(|(name, _)| name).collect();
    ensure!(
        known.contains(&class),
        "{option} names {class:?}, but the config's classes are: {}",
        known.join(", ")
    );
    Ok(())
}

struct Classifier {
    monitor: Monitor,
    further_paths: Vec<String>,
    class_header: Option<HeaderName>,
    labels: Vec<(String, HeaderName)>,
    /// The longest path first.
    by_path: Vec<(String, Measure)>,
    otherwise: Measure,
}

impl Classifier {
    fn new(options: Measuring, monitor: Monitor) -> Self {
        let refined = |mut measure: Measure| {
            for (model, class) in &options.model_class {
                measure = measure.model_class(model.clone(), class.clone());
            }
            if let Some(class) = &options.non_streamed_class {
                measure = measure.non_streamed_class(class.clone());
            }
            if let Some(class) = &options.embedding_class {
                measure = measure.embedding_class(class.clone());
            }
            measure
        };
        let mut by_path: Vec<_> = (options.path_class.iter())
            .map(|(path, class)| (path.clone(), refined(Measure::class(class.clone()))))
            .collect();
        by_path.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        Self {
            monitor,
            by_path,
            otherwise: refined(Measure::default()),
            further_paths: options.further_paths,
            class_header: options.class_header,
            labels: options.labels,
        }
    }

    fn measure(&self, request: &Parts) -> Measure {
        let mut measure = self.classify(request);
        for (name, header) in &self.labels {
            if let Some(value) = request.headers.get(header) {
                let value = String::from_utf8_lossy(value.as_bytes());
                measure = measure.label(name.clone(), value.into_owned());
            }
        }
        measure
    }

    fn classify(&self, request: &Parts) -> Measure {
        let path = request.uri.path();
        let route = Route::of(path);
        let is_listed = || (self.further_paths.iter()).any(|it| it == path.trim_end_matches('/'));
        if request.method != Method::POST || (route == Route::Other && !is_listed()) {
            return Measure::skip();
        }
        // A gateway may set the header on every call, and embeddings must not flatter its class.
        if route == Route::Embedding {
            return self.otherwise.clone();
        }
        if let Some(class) = self.class_in_header(request) {
            return Measure::class(class.to_owned());
        }
        let is_below = |above: &str| {
            (path.strip_prefix(above)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let by_path = self.by_path.iter().find(|(above, _)| is_below(above));
        by_path.map_or(&self.otherwise, |(_, it)| it).clone()
    }

    fn class_in_header<'a>(&self, request: &'a Parts) -> Option<&'a str> {
        let value = request.headers.get(self.class_header.as_ref()?)?;
        let class = str::from_utf8(value.as_bytes()).ok()?;
        // The implied class of embeddings has no limits, so a header must not name it.
        let config = self.monitor.config();
        let is_defined = config.classes().any(|(name, _)| name == class);
        is_defined.then_some(class)
    }
}

fn path(text: &str) -> Result<String, String> {
    (text.starts_with('/') && !text.contains('?'))
        .then(|| text.trim_end_matches('/').to_owned())
        .ok_or_else(|| "a path starts with / and has no query".into())
}

fn header(text: &str) -> Result<HeaderName, String> {
    let name = HeaderName::try_from(text.trim()).map_err(|_| "that is no header's name")?;
    // A label's values go on the metrics page and into the records.
    if holds_a_key(name.as_str()) {
        return Err(format!("{name} holds keys, which must not be recorded"));
    }
    Ok(name)
}

fn path_and_class(text: &str) -> Result<(String, String), String> {
    let (above, class) = parse::pair(text)?;
    Ok((path(&above)?, class))
}

fn label_and_header(text: &str) -> Result<(String, HeaderName), String> {
    let (label, name) = parse::pair(text)?;
    Ok((label, header(&name)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_with_keys_are_known_by_their_endings() {
        for name in [
            "Proxy-Authorization",
            "cookie",
            "apikey",
            "x-goog-api-key",
            "x-litellm-api-key",
            "Ocp-Apim-Subscription-Key",
            "x-amz-security-token",
            "helicone-auth",
            "cf-access-client-secret",
        ] {
            assert!(header(name).unwrap_err().contains("holds keys"), "{name}");
        }
        for name in ["x-tenant", "x-api-key-alias", "x-auth-user"] {
            assert_eq!(header(name).unwrap(), name);
        }
    }
}
