//! Reads files of requests into a [`Run`], telling their formats by content.

mod aiperf;
mod delimited;
mod derive;
mod exact;
mod fields;
mod json;
mod json_lines;
mod lines;
mod parallel;
mod small_files;
mod source;
mod values;
mod vllm;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use goodput::{Config, Record};

pub use small_files::load_config;

use self::source::Source;
use crate::analysis::{Facts, FileSummary, Format, Origin, Run, Selection};
use crate::render::harmless;

/// Judges the requests in `paths` as one run. `-` is standard input.
///
/// A bad line costs only itself. It is an error if a file has bad lines and no good one.
pub fn read(paths: &[PathBuf], config: &Config, selection: &Selection) -> anyhow::Result<Run> {
    let mut run = Run::new(config).selecting(selection);
    let mut seen = std::collections::HashSet::new();
    for path in paths {
        let name = if source::is_stdin(path) {
            "standard input".into()
        } else {
            path.to_string_lossy()
        };
        let name = harmless(&name);
        let is_new = seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()));
        ensure!(
            is_new,
            "{name} is given twice, and its requests would count twice"
        );
        read_file(path, &name, &mut run).with_context(|| name.to_string())?;
    }
    // The report says so too, but its reader may be a program that does not look.
    if !std::io::stdout().is_terminal() && run.input.bad_lines > 0 {
        for warning in run.input.warnings() {
            eprintln!("warning: {}", harmless(&warning));
        }
    }
    Ok(run)
}

fn read_file(path: &Path, name: &str, run: &mut Run) -> anyhow::Result<()> {
    let source = Source::open(path, name)?;
    let mut sink = Sink {
        run,
        name,
        records: 0,
        first_bad_line: None,
    };
    let head = source.head().trim_ascii_start();
    let has_objects = head
        .split(|&byte| byte == b'\n')
        .any(|line| line.trim_ascii_start().starts_with(b"{"));
    let layout = (!head.starts_with(b"{"))
        .then(|| delimited::Layout::find(source.head()))
        .flatten();
    let format = if vllm::recognises(head) {
        vllm::read(source, &mut sink)?
    } else if let Some(layout) = layout {
        delimited::read(source, &layout, &mut sink)?
    } else if head.starts_with(b"[") && head[1..].trim_ascii_start().starts_with(b"{") {
        bail!("this is one JSON array, not an object a line; convert it with jq -c '.[]'");
    } else if aiperf::is_summary(head) {
        bail!("this is AIPerf's summary; its requests are in profile_export.jsonl");
    } else if head.is_empty() || has_objects {
        json_lines::read(source, &mut sink)?
    } else {
        bail!(
            "this is neither JSON lines nor a table whose header names a time in milliseconds, \
             such as ttft_ms or e2e_ms"
        );
    };

    if let (0, Some(problem)) = (sink.records, &sink.first_bad_line) {
        bail!("no line holds a request; {problem}");
    }
    let records = sink.records;
    run.input.files.push(FileSummary {
        name: name.to_owned(),
        format,
        records,
    });
    if !source::is_stdin(path) {
        match Facts::load_beside(path) {
            Ok(facts) => run.facts.merge(&facts),
            Err(error) => run
                .input
                .notes
                .push(format!("The run's facts are left out: {error:#}")),
        }
    }
    Ok(())
}

/// Where the reader of one file puts what it finds.
struct Sink<'a> {
    run: &'a mut Run,
    name: &'a str,
    records: u64,
    first_bad_line: Option<String>,
}

impl Sink<'_> {
    fn record(&mut self, record: &Record, line: u64, format: Format) {
        let origin = Origin {
            file: self.name,
            line: Some(line),
            relative_clock: format == Format::Vllm,
            samples_successes_only: matches!(format, Format::Vllm | Format::Aiperf),
        };
        self.records += 1;
        self.run.add_from(record, origin);
    }

    fn bad_line(&mut self, line: u64, problem: &str) {
        self.first_bad_line
            .get_or_insert_with(|| format!("line {line}: {}", harmless(problem)));
        self.run.input.add_bad_line(self.name, line, problem);
    }

    fn note(&mut self, text: &str) {
        let note = format!("{}: {text}", self.name);
        if !self.run.input.notes.contains(&note) {
            self.run.input.notes.push(note);
        }
    }
}
