//! Where the reader of one file puts what it finds.

use anyhow::bail;
use goodput::Vocabulary;

use super::log_notes::{LogNotes, Note};
use super::records::Parsed;
use super::repeats::Repeats;
use super::text::remarks::Remarks;
use crate::analysis::{FileSummary, Format, Origin, Run};
use crate::render::format::{count, counted};
use crate::render::harmless;

pub struct Sink<'a> {
    pub run: &'a mut Run,
    pub vocabulary: &'a Vocabulary,
    pub remarks: Remarks,
    notes: &'a mut LogNotes,
    name: &'a str,
    repeats: &'a mut Repeats,
    records: u64,
    bad_lines: u64,
    first_bad_line: Option<String>,
    /// Why the file lacks requests that `bad_lines` does not count.
    incomplete_because: Option<String>,
}

impl<'a> Sink<'a> {
    pub fn new(
        run: &'a mut Run,
        name: &'a str,
        vocabulary: &'a Vocabulary,
        notes: &'a mut LogNotes,
        repeats: &'a mut Repeats,
    ) -> Self {
        repeats.begin_file(name);
        Self {
            run,
            vocabulary,
            remarks: Remarks::default(),
            notes,
            name,
            repeats,
            records: 0,
            bad_lines: 0,
            first_bad_line: None,
            incomplete_because: None,
        }
    }

    pub fn request(&mut self, parsed: &Parsed, line: u64, format: Format) {
        if parsed.is_another_step {
            let remark = "a step that is no call of a model is left out";
            return self.remarks.tally(remark, line);
        }
        // Each of their runs counts its time and its requests from zero.
        let is_of_a_run = matches!(format, Format::Vllm | Format::Sglang);
        let origin = Origin {
            file: self.name,
            line: Some(line),
            relative_clock: parsed.has_relative_clock || is_of_a_run,
            samples_successes_only: !matches!(format, Format::JsonLines | Format::Csv),
            is_open: false,
            was_miss: parsed.verdict == Some(goodput::Grade::Miss),
        };
        if !is_of_a_run {
            (self.repeats).add(parsed, self.records, line, !origin.relative_clock);
        }
        self.records += 1;
        self.run.add_from(&parsed.record, origin);
        if let Some(remark) = parsed.remark {
            self.remarks.tally(remark, line);
        }
    }

    /// Says whether the line holds nothing but the note.
    pub fn note(&mut self, note: &Note, line: u64) -> bool {
        self.notes.take(note, self.name, line, self.run)
    }

    /// Takes the last line, if it has no line break. If it breaks off too, it is being written.
    pub fn note_if_torn(&mut self, unclosed: Option<u64>) {
        let broken_off = self.notes.broken_off.take();
        self.run.input.torn_lines += u64::from(unclosed.is_some() && unclosed == broken_off);
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    /// One request that cannot be read.
    pub fn bad_line(&mut self, line: u64, problem: &str) {
        self.bad_lines += 1;
        self.first_bad_line
            .get_or_insert_with(|| format!("line {line}: {}", harmless(problem)));
        self.run.input.add_bad_line(self.name, line, problem);
    }

    /// Notes that an unknown number of requests is missing, which makes the run no evidence.
    pub fn lacks_requests(&mut self, why: String) {
        self.incomplete_because.get_or_insert(why);
    }

    /// Takes the line after which a gzip stream stopped, if it did.
    pub fn note_if_cut_short(&mut self, line: Option<u64>) {
        if let Some(line) = line {
            self.lacks_requests(format!("the gzip stream is cut short after line {line}."));
        }
    }

    pub fn close(self, format: Format) -> anyhow::Result<()> {
        if let (0, Some(problem)) = (
            self.records,
            self.first_bad_line
                .as_ref()
                .or(self.incomplete_because.as_ref()),
        ) {
            bail!("no line holds a request; {problem}");
        }
        if let Some(problem) = self
            .first_bad_line
            .filter(|_| self.bad_lines > self.records)
        {
            let (bad, all) = (self.bad_lines, self.bad_lines + self.records);
            let (bad, all) = (count(bad), counted(all, "request"));
            bail!("{bad} of {all} cannot be read, so the rest would mislead; {problem}");
        }
        self.repeats.check_file()?;
        let (input, name) = (&mut self.run.input, self.name);
        let named = |text: String| format!("{name}: {text}");
        input
            .incomplete_because
            .extend(self.incomplete_because.map(named));
        input.notes.extend(self.remarks.sentences().map(named));
        input.files.push(FileSummary {
            name: name.to_owned(),
            format,
            records: self.records,
        });
        Ok(())
    }
}
