//! `goodput inspect`: shows how a saved response body is read.

mod summary;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use goodput::Outcome;
use goodput::wire::{Content, Event, ReadOptions, Reader, Reading};

use self::summary::Summary;
use crate::input::{decoded, load_config};
use crate::render::harmless;

const PAYLOAD_CHARS: usize = 60;

const EXAMPLES: &str = "\
Examples:
  Which event ends TTFT, and how did the answer end?
    goodput inspect body.sse
  Only the result, for a program:
    goodput inspect body.sse --json
  Straight from a server:
    curl --silent --no-buffer localhost:8000/v1/chat/completions --json @request.json \\
        | goodput inspect -";

/// Shows, event by event, how a saved response body is read
///
/// Save the body alone, as `curl --no-buffer --output FILE` does. It may be streamed or not, plain
/// or gzip. The exit status is 0 whatever the response's outcome.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The body, or - for standard input
    file: PathBuf,

    /// Print only the result, as one JSON object
    #[arg(long)]
    json: bool,

    /// Show each event's payload in full
    #[arg(long, conflicts_with = "json")]
    full: bool,

    /// The service's TOML file, for the meanings that it gives to finish words
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The chat template writes the opening think tag, so the text is reasoning until the closing one
    #[arg(long)]
    starts_in_reasoning: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let cannot_read = || format!("cannot read {}", args.file.display());
    let mut input = open(&args.file).with_context(cannot_read)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let mut options = ReadOptions::new().starts_in_reasoning(args.starts_in_reasoning);
    if let Some(path) = &args.config {
        options = options.vocabulary(load_config(path)?.vocabulary());
    }
    let mut reader = Reader::with_options(options);
    let mut summary = Summary::default();
    let mut buffer = vec![0; 64 << 10];

    let outcome = loop {
        // Each row is written at once, since a few bytes of gzip can hold very many events.
        let mut written = Ok(());
        let mut on_event = |event: Event<'_>, reading: &Reading| {
            let is_broken = is_broken_json(event, reading);
            summary.broken_events += u64::from(is_broken);
            if !args.json && written.is_ok() {
                let (number, payload) = (summary.events, payload(event, args.full));
                let read_as = if is_broken {
                    "not valid JSON".to_owned()
                } else {
                    describe(reading, summary.chunks)
                };
                written = write_row(&mut out, number, &read_as, &payload);
            }
            summary.add(reading);
        };
        let len = input.read(&mut buffer).with_context(cannot_read)?;
        reader.read(&buffer[..len], &mut on_event);
        let outcome = (len == 0 || reader.outcome().is_some()).then(|| reader.end(&mut on_event));
        written?;
        out.flush()?;
        if let Some(outcome) = outcome {
            break outcome;
        }
    };

    summary.conclude(&reader, outcome);
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&summary)?)?;
    } else {
        summary.write(&mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn write_row(out: &mut impl Write, number: u64, read_as: &str, payload: &str) -> io::Result<()> {
    if number == 0 {
        writeln!(out, "{:>5}  {:<36}  payload", "event", "read as")?;
    }
    writeln!(out, "{number:>5}  {read_as:<36}  {}", harmless(payload))
}

fn open(path: &Path) -> io::Result<impl Read> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    // PowerShell's `>` saves as UTF-16.
    decoded(source)
}

fn is_broken_json(event: Event<'_>, reading: &Reading) -> bool {
    // The reader takes `NaN`, which serde does not.
    (*reading == Reading::default() || reading.error.is_some())
        && event.data().starts_with(b"{")
        && serde_json::from_slice::<serde::de::IgnoredAny>(event.data()).is_err()
}

fn describe(reading: &Reading, chunks_before: u64) -> String {
    let usage = reading.usage.unwrap_or_default();
    let failure = (reading.outcome).or(reading.error.as_ref().map(|_| Outcome::Failed));
    let parts = [
        (reading.tokens > 0).then(|| format!("chunk {}", chunks_before + 1)),
        (reading.content == Content::Reasoning).then(|| "reasoning".to_owned()),
        usage.input_tokens.map(|tokens| format!("{tokens} in")),
        usage.output_tokens.map(|tokens| format!("{tokens} out")),
        reading.finish.map(|finish| format!("finish {finish}")),
        failure.map(|outcome| outcome.to_string()),
        (reading.end && failure.is_none()).then(|| "end".to_owned()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() {
        "no output".to_owned()
    } else {
        parts.join(", ")
    }
}

/// The event on one line. A long one loses the ids that open it, which are alike in every event.
fn payload(event: Event<'_>, full: bool) -> String {
    let data = String::from_utf8_lossy(event.data());
    let data = data.split_whitespace().collect::<Vec<_>>().join(" ");
    if full || data.chars().count() <= PAYLOAD_CHARS {
        return data;
    }
    let landmarks = [
        "\"error\":{",
        "\"usage\":{",
        "\"delta\":",
        "\"choices\":",
        "\"parts\":",
        "\"message\":",
        "\"response\":\"",
        "\"text\":",
    ];
    let is_typed = data.starts_with("{\"type\":") && !data.contains("\"delta\":");
    let start = landmarks
        .iter()
        .find_map(|landmark| data.find(landmark))
        .filter(|_| !is_typed)
        .unwrap_or(0);
    let shown: String = data[start..].chars().take(PAYLOAD_CHARS).collect();
    let ellipsis = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{shown}{}",
        ellipsis(start > 0),
        ellipsis(start + shown.len() < data.len())
    )
}
