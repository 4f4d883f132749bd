//! What the operator chooses.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use goodput::{Class, Config, ConfigBuilder, Label, Monitor};
use goodput_tail::{Admission, AdmissionLayer};

use super::limits::Limits;
use super::measuring::{Measuring, require_class};
use crate::args::{SloArgs, parse};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The server, such as http://127.0.0.1:8000; each request's path is appended
    #[arg(long, value_name = "URL")]
    pub(super) upstream: String,

    /// Where clients connect
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000", value_parser = parse::address)]
    pub(super) listen: SocketAddr,

    /// Where /metrics, /health, /ready, /snapshot and /open-requests are served
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9464", value_parser = parse::address)]
    pub(super) admin_listen: SocketAddr,

    /// Show the ids and labels in /open-requests to every peer [default: only to loopback]
    #[arg(long)]
    pub(super) share_request_ids: bool,

    #[command(flatten)]
    pub(super) slo: SloArgs,

    /// Append one JSON line a request to this file
    #[arg(long, value_name = "FILE")]
    pub(super) records: Option<PathBuf>,

    /// The server's name in the records and in `top` [default: its host and port]
    #[arg(long, value_name = "NAME")]
    pub(super) replica: Option<String>,

    /// Ask OpenAI streams for their token counts; a client that did not ask does not see them
    #[arg(
        long,
        value_name = "BOOL",
        default_value = "true",
        default_missing_value = "true",
        num_args = 0..=1,
        require_equals = true,
        action = clap::ArgAction::Set
    )]
    pub(super) include_usage: bool,

    /// Under overload, queue briefly and answer 429 to requests that could not be on time
    #[arg(long)]
    admit: bool,

    /// With --admit, classes in order of priority, such as chat,batch [default: all are equal]
    #[arg(
        long,
        value_name = "CLASSES",
        value_delimiter = ',',
        requires = "admit"
    )]
    priority: Vec<String>,

    /// With --admit, equal shares among the values of a label that --label takes from a header
    #[arg(long, value_name = "LABEL", requires = "admit")]
    fair_by: Option<String>,

    /// Record how long each stream waited for its client to read
    #[arg(long)]
    pub(super) time_consumers: bool,

    /// How many threads carry the streams
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(super) threads: u16,

    #[command(flatten)]
    pub(super) measuring: Measuring,

    #[command(flatten)]
    pub(super) limits: Limits,
}

impl Options {
    pub(super) fn gate(&self, monitor: &Monitor) -> anyhow::Result<Option<AdmissionLayer>> {
        if !self.admit {
            return Ok(None);
        }
        let order = self.priority.iter().map(|class| class.trim());
        let header_of = |label: &str| {
            self.measuring.header_of(label).cloned().with_context(|| {
                format!("--fair-by names {label:?}, but no --label {label}=HEADER gives its values")
            })
        };
        let admission = Admission::new(monitor).priority(order);
        let layer = AdmissionLayer::new(admission.context("--priority")?);
        Ok(Some(match &self.fair_by {
            Some(label) => layer.fair_by(header_of(label)?),
            None => layer,
        }))
    }

    /// The config as its file now is, if it fits the other options.
    pub(super) fn read_config(&self) -> anyhow::Result<Config> {
        let mut config = self.slo.or("preset=chat")?;
        if let Some(label) = self.fair_by.as_ref().filter(|_| self.slo.file().is_none()) {
            let builder = Config::builder().label(label, Label::new());
            let with_class =
                |it: ConfigBuilder, (name, class): (&str, &Class)| it.class(name, class.clone());
            config = config
                .classes()
                .fold(builder, with_class)
                .build()
                .context("--fair-by")?;
        }
        let file = || match self.slo.file() {
            Some(path) => path.display().to_string(),
            None => "no --config is given".to_owned(),
        };
        self.check(&config).with_context(file)?;
        Ok(config)
    }

    fn check(&self, config: &Config) -> anyhow::Result<()> {
        for class in &self.priority {
            require_class(config, "--priority", class.trim())?;
        }
        self.measuring.check(config)
    }
}
