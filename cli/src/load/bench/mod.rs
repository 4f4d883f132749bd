//! Loads a real server, and measures it through the library's client reader.

mod body;
mod endpoint;
mod exchange;
mod pacer;
mod preflight;
mod prompt_file;
mod prompts;
mod tally;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use self::body::{BodyArgs, Template};
use self::endpoint::{Endpoint, EndpointArgs};
use self::exchange::Requester;
use self::pacer::Pacer;
use self::prompt_file::Prompt;
use self::prompts::Used;
use crate::args::parse;
use crate::load::{self, Axis, LoadTestArgs, Recorder, RunNotes, Subject, Traffic};
use crate::render::progress;

/// Files that the process needs besides its connections.
const SPARE_FILES: u64 = 64;

const PROMPTS_REPEATED: &str = "The file's prompts ran out and were sent again. A server with a \
    prefix cache answers those faster than new ones.";

#[derive(clap::Args)]
pub struct BenchArgs {
    #[command(flatten)]
    endpoint: EndpointArgs,

    /// Give a request up this long after it was due; it is then a miss
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse::positive_time)]
    timeout: Duration,

    /// The most open requests; an arrival past it is a miss, not delayed
    #[arg(long, value_name = "N", default_value = "4096", value_parser = parse::count)]
    max_open: u32,

    /// How many replicas serve the URL, for costs and for --peak
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse::count)]
    replicas: u32,

    #[command(flatten)]
    body: BodyArgs,

    /// Send these in place of synthetic prompts: a line of text or of JSON for each
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt_tokens", "long_share", "long_tokens"])]
    prompts: Option<PathBuf>,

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
    let prompts = read_prompts(&args)?;
    let files = load::allow_files(u64::from(args.max_open) + SPARE_FILES);
    let max_open = files
        .saturating_sub(SPARE_FILES)
        .clamp(1, args.max_open.into()) as u32;
    if max_open < args.max_open {
        eprintln!("warning: the limit on open files (ulimit -n) lowers --max-open to {max_open}");
    }
    args.load_test.run(max_open, || {
        Target::connect(&args, endpoint, prompts, max_open)
    })
}

fn read_prompts(args: &BenchArgs) -> anyhow::Result<Vec<Prompt>> {
    let Some(path) = &args.prompts else {
        return Ok(Vec::new());
    };
    args.load_test.protect(path)?;
    let swept = args.load_test.swept();
    ensure!(
        swept != Some(Axis::PromptTokens),
        "the lengths of --prompts cannot be swept"
    );
    let mut prompts = prompt_file::read(path)?;
    if swept == Some(Axis::OutputTokens) {
        prompts
            .iter_mut()
            .for_each(|prompt| prompt.max_tokens = None);
    }
    Ok(prompts)
}

/// The server under load.
struct Target {
    runtime: Runtime,
    requester: Arc<Requester>,
    model: String,
    template: Template,
    /// Empty when the prompts are synthetic.
    prompts: Vec<Prompt>,
    max_open: u32,
    replicas: u32,
    used: Used,
}

impl Target {
    fn connect(
        args: &BenchArgs,
        endpoint: Endpoint,
        prompts: Vec<Prompt>,
        max_open: u32,
    ) -> anyhow::Result<Self> {
        let runtime = Runtime::new()?;
        let (stop, stopped) = watch::channel(false);
        let signal = runtime.block_on(async { load::stop_signal() })?;
        runtime.spawn(async move {
            signal.await;
            stop.send_replace(true);
        });
        let requester = Requester {
            client: endpoint.client()?,
            endpoint,
            timeout: args.timeout,
            stopped,
        };
        let model = match &args.body.model {
            Some(model) => model.clone(),
            None => runtime.block_on(preflight::only_model(&requester))?,
        };
        Ok(Self {
            template: Template::new(&args.body, requester.endpoint.api, &model),
            requester: Arc::new(requester),
            runtime,
            model,
            prompts,
            max_open,
            replicas: args.replicas,
            used: Used::default(),
        })
    }
}

impl Subject for Target {
    const TITLE: &str = "goodput bench";

    fn replicas(&self) -> u32 {
        self.replicas
    }

    /// Between runs, the probe also waits behind whatever the last one left queueing.
    fn get_ready(&mut self) -> anyhow::Result<bool> {
        let _spinner = progress::spinner("Trying the server");
        self.runtime
            .block_on(preflight::probe(&self.requester, &self.template))?;
        Ok(!*self.requester.stopped.borrow())
    }

    fn facts(&self, traffic: &Traffic) -> Vec<(&'static str, String)> {
        let fields = &self.template.fields;
        let mut facts = vec![
            ("url", self.requester.endpoint.shown_url()),
            ("model", self.model.clone()),
            (
                "stream",
                fields
                    .get("stream")
                    .is_some_and(|on| on == true)
                    .to_string(),
            ),
            (
                "parameters",
                self.requester
                    .endpoint
                    .quote(&serde_json::json!(fields).to_string()),
            ),
            ("replicas", self.replicas.to_string()),
            (
                "timeout",
                humantime::format_duration(self.requester.timeout).to_string(),
            ),
            ("max_open", self.max_open.to_string()),
            ("prompt_set", prompts::set_hash(traffic, &self.prompts)),
        ];
        match self.prompts.len() {
            0 => facts.extend(traffic.prompt_facts()),
            count => facts.push(("prompts", format!("{count} from a file"))),
        }
        facts
    }

    fn run(
        &mut self,
        traffic: &Traffic,
        recorder: &Recorder,
        name: &str,
    ) -> anyhow::Result<RunNotes> {
        let bar = progress::bar(traffic.end().as_millis() as u64, name);
        let (mut notes, sent) = Pacer::new(self, traffic, recorder, bar)?.run();
        let used = self.used.prompts..self.used.prompts + sent;
        if !self.prompts.is_empty() && used.contains(&self.prompts.len()) {
            notes.warnings.push(PROMPTS_REPEATED.into());
        }
        self.used = Used {
            runs: self.used.runs + 1,
            prompts: used.end,
        };
        Ok(notes)
    }
}
