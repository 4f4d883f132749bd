//! How a dialect tells of finish reasons and errors, and when an answer is whole.

use super::Answer;
use crate::model::vocabulary::is_no_reason;
use crate::support::text::bounded;
use crate::wire::choices::severity;
use crate::wire::framing::Syntax;
use crate::wire::json::{Json, text_of};
use crate::{Ending, Finish, Outcome};

impl Answer {
    /// Notes a choice with its finish reason, and says whether it has one.
    #[inline]
    pub(in crate::wire) fn finish(&mut self, index: u64, reason: Json<'_>) -> bool {
        self.choices.open(index);
        reason.is_set() && self.finish_by(index, reason)
    }

    fn finish_by(&mut self, index: u64, reason: Json<'_>) -> bool {
        // SGLang's reason is an object.
        let word = match reason.word() {
            b"" => reason.get("type").word(),
            word => word,
        };
        let is_given = !is_no_reason(word);
        if is_given {
            self.finish_with(index, word, None);
        }
        is_given
    }

    /// Ends a choice with `word`. A meaning that the service has given to the word comes first, then
    /// the one that it has in this dialect, if that is special.
    pub(in crate::wire) fn finish_with(
        &mut self,
        index: u64,
        word: &[u8],
        in_dialect: Option<Ending>,
    ) {
        let word = text_of(word);
        let word = bounded(&word);
        let ending = self.vocabulary.own_ending(word).or(in_dialect);
        match ending.unwrap_or_else(|| self.vocabulary.ending_of(word)) {
            Ending::Finished(finish) => self.close(index, Some(finish), Some(word.to_owned())),
            // An error in the same event is not to be excluded.
            Ending::Broken(Outcome::Invalid | Outcome::Unreadable)
                if self.event.error.is_some() => {}
            Ending::Broken(outcome) => {
                self.event.broken.get_or_insert((outcome, word.to_owned()));
            }
        }
    }

    /// Ends a choice whose format says that it is done, with or without a reason.
    pub(in crate::wire) fn finish_anyway(&mut self, index: u64, reason: Json<'_>) {
        if !self.finish(index, reason) {
            self.close(index, None, None);
        }
    }

    pub(in crate::wire) fn close(
        &mut self,
        index: u64,
        finish: Option<Finish>,
        word: Option<String>,
    ) {
        self.choices.finish(index, finish);
        let has_worse = self.choices.seen() > 1
            && matches!(self.untold_finish, Some((other, _)) if severity(other) > severity(finish));
        if !has_worse {
            self.untold_finish = Some((finish, word));
        }
    }

    /// Whether `word` says that the answer broke.
    pub(in crate::wire) fn is_failure(&self, word: &[u8]) -> bool {
        matches!(self.vocabulary.ending_of(&text_of(word)), Ending::Broken(_))
    }

    /// Whether `word` says that the request was shed for load.
    pub(in crate::wire) fn is_refusal(&self, word: &[u8]) -> bool {
        self.vocabulary.ending_of(&text_of(word)) == Outcome::Rejected.into()
    }

    /// The event is an error. The first message that is given stands.
    pub(in crate::wire) fn fail(&mut self, message: String) {
        self.event.error.get_or_insert(message);
    }

    /// The event is an error of a kind that the server names.
    pub(in crate::wire) fn fail_as(&mut self, kind: &[u8], message: String) {
        self.fail(message);
        let is_callers_mistake =
            matches!(kind, b"validation" | b"validationException") && !self.has_output();
        let kind = text_of(kind);
        let kind = bounded(&kind);
        let outcome = match self.vocabulary.ending_of(kind) {
            _ if is_callers_mistake && self.vocabulary.own_ending(kind).is_none() => {
                Outcome::Invalid
            }
            Ending::Broken(outcome) if !self.has_output() => outcome,
            _ => Outcome::Failed,
        };
        if !kind.is_empty() {
            self.event.broken = Some((outcome, kind.to_owned()));
        }
    }

    /// The event's error has an HTTP status, which decides the outcome unless output came before.
    pub(in crate::wire) fn fail_with_status(&mut self, status: Option<u16>) {
        let status = status.filter(|_| !self.has_output());
        self.event.outcome = status.and_then(|status| self.vocabulary.outcome_of(status));
    }

    /// The event is the end marker of a format in which a whole answer has a finish reason.
    pub(in crate::wire) fn end_or_cut_off(&mut self) {
        self.end();
        if !self.choices.any_finished() && self.event.broken.is_none() && self.event.error.is_none()
        {
            self.event.outcome = Some(Outcome::CutOff);
        }
    }

    /// The event is the format's end marker.
    pub(in crate::wire) fn end(&mut self) {
        self.event.is_end = true;
    }

    pub(in crate::wire) fn end_if_whole(&mut self) {
        self.event.is_end |= self.is_whole();
    }

    pub(in crate::wire) fn is_whole(&self) -> bool {
        self.has_all_its_parts() && (self.is_streamed() || !self.is_in_open_array())
    }

    pub(super) fn has_all_its_parts(&self) -> bool {
        if self.is_streamed() {
            return self.choices.all_finished();
        }
        let has_answer = self.has_output() || self.has_silent_item || self.generates_nothing;
        has_answer || self.choices.any_finished()
    }

    fn is_in_open_array(&self) -> bool {
        self.syntax == Syntax::Array && !self.is_array_closed
    }
}
