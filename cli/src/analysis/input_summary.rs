//! What was read, and what could not be.

use std::fmt;

use serde::Serialize;

use crate::render::format::{count, counted};
use crate::render::harmless;

const MAX_LISTED: usize = 1000;
const MAX_SHOWN: usize = 10;
const MAX_PROBLEM_CHARACTERS: usize = 200;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Input {
    pub files: Vec<FileSummary>,
    pub bad_lines: u64,
    /// Those of the bad lines in which a file breaks off, as a log that is being written may.
    pub torn_lines: u64,
    /// The records that a log's writer dropped, or that were taken out of a run's file.
    pub dropped_records: u64,
    /// The first thousand bad lines.
    pub problems: Vec<Problem>,
    /// Why files lack requests that `bad_lines` does not count.
    pub incomplete_because: Vec<String>,
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FileSummary {
    pub name: String,
    pub format: Format,
    pub records: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    file: String,
    line: u64,
    problem: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    JsonLines,
    Csv,
    Vllm,
    Aiperf,
    Sglang,
    Guidellm,
    Llmperf,
}

impl Input {
    pub fn records(&self) -> u64 {
        self.files.iter().map(|file| file.records).sum()
    }

    /// The records, and the bad lines that are not torn.
    pub fn whole_lines(&self) -> u64 {
        self.records() + self.bad_lines - self.torn_lines
    }

    /// The requests of which only the number is known.
    pub fn lost_requests(&self) -> u64 {
        self.dropped_records + self.bad_lines - self.torn_lines
    }

    pub fn is_empty(&self) -> bool {
        self.records() == 0
    }

    /// The files, in a few words.
    pub fn names(&self) -> String {
        match self.files.as_slice() {
            [] => "no file".to_owned(),
            [file] => file.name.clone(),
            [file, rest @ ..] => format!(
                "{} and {}",
                file.name,
                counted(rest.len() as u64, "other file")
            ),
        }
    }

    /// A warning about this input, for a reader who sees those of other inputs too.
    pub fn attributed(&self, warning: &str) -> String {
        let names = self.names();
        if warning.starts_with(&names) {
            warning.to_owned()
        } else {
            format!("{names}: {warning}")
        }
    }

    pub fn add_bad_line(&mut self, file: &str, line: u64, problem: &str) {
        self.bad_lines += 1;
        if self.problems.len() < MAX_LISTED {
            let problem = Problem {
                file: file.to_owned(),
                line,
                problem: (without_prose(problem).chars().take(MAX_PROBLEM_CHARACTERS)).collect(),
            };
            self.problems.push(problem);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.bad_lines > 0 {
            let shown = match self.bad_lines > MAX_SHOWN as u64 {
                true => format!(
                    " The first {MAX_SHOWN} follow; --json lists up to {}.",
                    count(MAX_LISTED as u64)
                ),
                false => String::new(),
            };
            warnings.push(format!(
                "{} left out of every figure.{shown}",
                counted(self.bad_lines, "bad line")
            ));
            warnings.extend(self.problems.iter().take(MAX_SHOWN).map(Problem::to_string));
        }
        if self.dropped_records > 0 {
            let records = counted(self.dropped_records, "record");
            warnings.push(format!("{records} dropped from the log, and in no figure."));
        }
        warnings.extend(self.incomplete_because.iter().chain(&self.notes).cloned());
        warnings
    }
}

/// Leaves out a quoted value that is too wordy for a number, a date or a keyword. In a row whose
/// cells have slipped, it may be a prompt or a key, and a report is made to be shared.
fn without_prose(problem: &str) -> String {
    const MOST_LETTERS: usize = 16;
    let is_wordy = |text: &str| text.chars().filter(|c| c.is_alphabetic()).count() > MOST_LETTERS;
    let problem = problem.replace("\\\\", "/").replace("\\\"", "'");
    let pieces = problem.split('"').enumerate();
    let pieces = pieces.map(|(index, piece)| match index % 2 == 1 && is_wordy(piece) {
        true => "…",
        false => piece,
    });
    pieces.collect::<Vec<_>>().join("\"")
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}, line {}: {}",
            self.file,
            self.line,
            harmless(&self.problem)
        )
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::JsonLines => "JSON lines",
            Self::Csv => "CSV",
            Self::Vllm => "vLLM result",
            Self::Aiperf => "AIPerf export",
            Self::Sglang => "SGLang result",
            Self::Guidellm => "GuideLLM report",
            Self::Llmperf => "llmperf result",
        })
    }
}
