//! Loads a real server, and measures it through the library's client reader.

mod api;
mod body;
mod endpoint;
mod exchange;
mod fields;
mod headers;
mod lengths;
mod pacer;
mod preflight;
mod resend;
mod secrets;
mod tally;
mod transcript;
mod words;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use goodput::wire::ReadOptions;
use serde_json::Value;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::watch;

use self::body::{BodyArgs, Template};
use self::endpoint::{Endpoint, EndpointArgs};
use self::exchange::Requester;
use self::pacer::Pacer;
use crate::args::parse;
use crate::load::traffic::PromptFile;
use crate::load::{self, LoadTestArgs, Recorder, RunNotes, Subject, Traffic};
use crate::render::{harmless, progress};

/// How many of the prompts' unsent fields a warning names.
const FIELDS_NAMED: usize = 16;
/// Files that the process needs besides its connections.
const SPARE_FILES: u64 = 64;

#[derive(clap::Args)]
pub struct BenchArgs {
    #[command(flatten)]
    endpoint: EndpointArgs,

    /// Give a request up this long after it was due; it is then a miss [default: 2m, or as long as
    /// its limits allow]
    #[arg(long, value_name = "TIME", value_parser = parse::positive_time)]
    timeout: Option<Duration>,

    /// The most open requests; an arrival past it is not sent, and the run is then no evidence
    #[arg(long, value_name = "N", default_value = "4096", value_parser = parse::count)]
    max_open: u32,

    /// The chat template writes the opening think tag, so the text is reasoning until the closing one
    #[arg(long)]
    starts_in_reasoning: bool,

    /// How many replicas serve the URL, for costs and for --peak
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse::count)]
    replicas: u32,

    #[command(flatten)]
    body: BodyArgs,

    #[command(flatten)]
    load_test: LoadTestArgs,
}

/// Says nothing, since a URL may hold a secret.
impl std::fmt::Debug for BenchArgs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BenchArgs").finish_non_exhaustive()
    }
}

pub fn run(args: BenchArgs) -> anyhow::Result<ExitCode> {
    let endpoint = Endpoint::new(&args.endpoint)?;
    let files = load::allow_files(u64::from(args.max_open) + SPARE_FILES);
    let max_open = files
        .saturating_sub(SPARE_FILES)
        .clamp(1, args.max_open.into()) as u32;
    if max_open < args.max_open {
        eprintln!("warning: the limit on open files (ulimit -n) lowers --max-open to {max_open}");
    }
    let runtime = Runtime::new()?;
    let status = args.load_test.run(max_open, |traffic| {
        Target::connect(&args, runtime.handle().clone(), endpoint, traffic, max_open)
    });
    // Dropping it would wait for any lookup of the server's name that hangs.
    runtime.shutdown_background();
    status
}

/// The server under load.
struct Target {
    runtime: Handle,
    requester: Arc<Requester>,
    template: Template,
    max_open: u32,
    replicas: u32,
    has_served: bool,
    /// Of the prompt file, in the earlier runs of a sweep or a search.
    entries_used: usize,
}

impl Target {
    fn connect(
        args: &BenchArgs,
        runtime: Handle,
        mut endpoint: Endpoint,
        traffic: &Traffic,
        max_open: u32,
    ) -> anyhow::Result<Self> {
        let file = traffic.content.file.as_deref();
        let mut template = Template::new(&args.body, endpoint.api, file)?;
        for text in template.private_texts() {
            endpoint.secrets.add_possible(text);
        }
        if !template.unsent_fields.is_empty() {
            let names = template.unsent_fields.iter().take(FIELDS_NAMED);
            let names = names.map(|name| harmless(name)).collect::<Vec<_>>();
            eprintln!(
                "warning: these fields of --prompts are not sent, since no known server takes \
                 them: {}. To send one, name it with --send-field.",
                names.join(", ")
            );
        }
        let (stop, stopped) = watch::channel(false);
        let signal = runtime.block_on(async { load::stop_signal() })?;
        runtime.spawn(async move {
            signal.await;
            stop.send_replace(true);
        });
        let reuses = endpoint.reuses_connections();
        let requester = Requester {
            client: endpoint.client(reuses)?,
            fresh_client: reuses.then(|| endpoint.client(false)).transpose()?,
            endpoint,
            timeout: args.timeout,
            reading: ReadOptions::new().starts_in_reasoning(args.starts_in_reasoning),
            stopped,
        };
        if !template.has_model() {
            template.set_default_model(match file.and_then(model_if_all_name_one) {
                Some(model) => model,
                None => runtime.block_on(preflight::only_model(&requester))?.into(),
            });
        }
        Ok(Self {
            runtime,
            requester: Arc::new(requester),
            template,
            max_open,
            replicas: args.replicas,
            has_served: false,
            entries_used: 0,
        })
    }
}

/// The first prompt's model, for the trial request, if no prompt needs a default.
fn model_if_all_name_one(file: &PromptFile) -> Option<Value> {
    let mut models = file.prompts().map(|prompt| prompt.fields.get("model"));
    let first = models.next()??;
    models.all(|model| model.is_some()).then(|| first.clone())
}

impl Subject for Target {
    const TITLE: &str = "goodput bench";
    const IS_VIRTUAL: bool = false;

    fn replicas(&self) -> u32 {
        self.replicas
    }

    /// Between runs, the probe also waits behind whatever the last one left queueing.
    fn get_ready(&mut self) -> anyhow::Result<bool> {
        let _spinner = progress::spinner("Trying the server");
        let probe = preflight::probe(&self.requester, &self.template, self.has_served);
        self.runtime.block_on(probe)?;
        Ok(!self.requester.is_stopped())
    }

    fn facts(&self, traffic: &Traffic) -> Vec<(&'static str, String)> {
        let endpoint = &self.requester.endpoint;
        let fields = Value::Object(self.template.facts());
        let text_of = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let timeout = humantime::format_duration(self.requester.timeout());
        let mut facts = vec![
            ("url", endpoint.shown_url()),
            ("model", text_of(&fields["model"])),
            ("stream", text_of(&fields["stream"])),
            ("parameters", endpoint.secrets.hide_in(&fields.to_string())),
            ("replicas", self.replicas.to_string()),
            ("timeout", timeout.to_string()),
            ("max_open", self.max_open.to_string()),
            ("prompt_set", words::set_hash(traffic).unwrap_or_default()),
        ];
        let names = Vec::from_iter(endpoint.headers.keys().map(|name| name.as_str()));
        facts.extend((!names.is_empty()).then(|| ("headers", names.join(", "))));
        facts
    }

    fn run(
        &mut self,
        traffic: &Traffic,
        recorder: &Recorder,
        name: &str,
    ) -> anyhow::Result<RunNotes> {
        let bar = progress::bar(1000, name);
        let notes = Pacer::new(self, traffic, recorder, bar)?.run()?;
        (self.has_served, self.entries_used) = (true, notes.sent.entries_used);
        Ok(notes)
    }
}
