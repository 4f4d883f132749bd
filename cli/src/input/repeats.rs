//! Finds requests that would count twice: in a copy of a log, or as the tries of one request.
//!
//! Rows are taken for tries only if they have one `id`, and look like tries of one request.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use goodput::Outcome;

use super::records::Parsed;
use super::text::values::is_missing;

/// With more rows than this, a sample of them is compared, so that memory does not grow.
const MAX_KEPT: usize = 100_000;

#[derive(Debug, Default)]
pub struct Repeats {
    requests: Sample,
    ids: Sample,
    files: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    file: usize,
    line: u64,
    /// Whether a match with this row is a sign of anything.
    is_suspect: bool,
}

impl Repeats {
    pub fn begin_file(&mut self, name: &str) {
        self.files.push(name.to_owned());
        self.requests.findings = Findings::default();
        self.ids = Sample::default();
    }

    /// `index` counts the records of the file.
    pub fn add(&mut self, parsed: &Parsed, index: u64, line: u64, is_on_wall_clock: bool) {
        let (record, file) = (&parsed.record, self.files.len() - 1);
        let place = |is_suspect| Place {
            file,
            line,
            is_suspect,
        };
        if let Some(start) = record.started_at.filter(|_| is_on_wall_clock) {
            let name = record.id.as_ref().ok_or(index);
            let request = (name, &record.replica, start, record.ttft, record.e2e);
            self.requests.add(request, place(true));
        }
        // In our own log, a client's second try is a request of its own, as it was live.
        let id = record.id.as_ref().filter(|id| !is_missing(id));
        if let Some(id) = id.filter(|_| parsed.verdict.is_none()) {
            let is_a_try = record.outcome != Outcome::Completed || record.retries > 0;
            self.ids.add(id, place(is_a_try));
        }
    }

    /// Refuses the file that has just been read, if it repeats more rows than chance would.
    pub fn check_file(&self) -> anyhow::Result<()> {
        if let Some((first, again)) = self.requests.findings.example() {
            anyhow::bail!(
                "line {} repeats line {} of {}, as a copy does, so requests would count twice",
                again.line,
                first.line,
                self.files[first.file]
            );
        }
        if let Some((first, again)) = self.ids.findings.example() {
            anyhow::bail!(
                "lines {} and {} have the same id, and look like tries of one request. Give one \
                 row for each request, timed from its first try, or rename id to judge each try",
                first.line,
                again.line
            );
        }
        Ok(())
    }
}

/// The keys whose hashes end in enough zeros. Equal keys are all in the sample, or all out of it.
#[derive(Debug, Default)]
struct Sample {
    kept: HashMap<u64, Place>,
    zeros: u32,
    findings: Findings,
}

impl Sample {
    fn add(&mut self, key: impl Hash, place: Place) {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
        if hash.trailing_zeros() < self.zeros {
            return;
        }
        let (findings, weight) = (&mut self.findings, 1 << self.zeros);
        findings.rows += weight;
        if let Some(first) = self.kept.insert(hash, place)
            && (first.is_suspect || place.is_suspect)
        {
            findings.repeats += weight;
            findings.first.get_or_insert((first, place));
        }
        if self.kept.len() > MAX_KEPT {
            self.zeros += 1;
            self.kept
                .retain(|hash, _| hash.trailing_zeros() >= self.zeros);
        }
    }
}

#[derive(Debug, Default)]
struct Findings {
    rows: u64,
    repeats: u64,
    first: Option<(Place, Place)>,
}

impl Findings {
    fn example(&self) -> Option<(Place, Place)> {
        self.first.filter(|_| self.repeats > self.rows / 100)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlap_is_found_at_the_end_of_a_log_that_is_too_long_to_keep() {
        let mut sample = Sample::default();
        let place = |line| Place {
            file: 0,
            line,
            is_suspect: true,
        };
        (0..250_000).for_each(|line| sample.add(line, place(line)));
        assert!(sample.kept.len() <= MAX_KEPT && sample.findings.example().is_none());
        (245_000..260_000).for_each(|line| sample.add(line, place(line)));
        assert!(sample.findings.example().is_some());
    }
}
