//! Reads files of requests into a [`Run`], and traces to replay.

mod formats;
mod log_notes;
mod peers;
mod records;
mod repeats;
mod sink;
mod small_files;
mod text;
mod trace;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use goodput::Config;

pub use log_notes::{ENDED, LOG_NOTE, NOT_ENDED, RECORDS_WRITTEN, UNFINISHED};
pub use small_files::load_config;
pub use text::encoding::{decoded, read_text};
pub use text::json::describe as describe_json_error;
pub use trace::{PREFIX_BLOCK_TOKENS, Trace, TraceSurvey, TracedRequest, is_trace};

use self::log_notes::LogNotes;
use self::repeats::Repeats;
use self::sink::Sink;
use self::text::source::{self, Source};
use crate::analysis::{Facts, Run, Selection};
use crate::render::harmless;

/// Judges the requests in `paths` as one run. `-` is standard input.
///
/// A bad line costs only itself. It is an error if most lines of a file are bad.
pub fn read(paths: &[PathBuf], config: &Config, selection: &Selection) -> anyhow::Result<Run> {
    let mut run = Run::new(config).selecting(selection);
    let mut seen = std::collections::HashSet::new();
    let mut notes = LogNotes::default();
    let mut repeats = Repeats::default();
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
        read_file(path, &name, config, &mut run, &mut notes, &mut repeats)
            .with_context(|| name.to_string())?;
    }
    notes.close(&mut run);
    run.forget_stray_starts();
    // Load generators that ran side by side may all have loaded one server.
    let has_one_target = run.facts.get("url").is_some_and(|url| !url.contains("; "));
    let side_by_side = run.served_by.side_by_side();
    if side_by_side > run.replicas() && !has_one_target {
        run.facts.set("replicas", side_by_side);
    }
    // The report says so too, but its reader may be a program that does not look.
    if !std::io::stdout().is_terminal()
        && (run.input.bad_lines > 0 || !run.input.incomplete_because.is_empty())
    {
        for warning in run.input.warnings() {
            eprintln!("warning: {}", harmless(&warning));
        }
    }
    Ok(run)
}

fn read_file(
    path: &Path,
    name: &str,
    config: &Config,
    run: &mut Run,
    notes: &mut LogNotes,
    repeats: &mut Repeats,
) -> anyhow::Result<()> {
    let source = Source::open(path, Some(name))?;
    let lines_before = run.input.whole_lines();
    let mut sink = Sink::new(run, name, config.vocabulary(), notes, repeats);
    let format = formats::read(source, &mut sink)?;
    sink.close(format)?;
    if !source::is_stdin(path) {
        match Facts::load_beside(path) {
            Ok(facts) => {
                let lines = run.input.whole_lines() - lines_before;
                run.input.dropped_records += log_notes::taken_out(&facts, lines);
                run.facts.merge(&facts);
            }
            // They alone may show that the run was cut short, or that lines are missing.
            Err(error) => (run.input.incomplete_because)
                .push(format!("The run's facts cannot be read: {error:#}")),
        }
    }
    Ok(())
}
