//! Whether the server did the work that was planned: read each prompt, and wrote what was asked for.

use goodput::{Finish, Record};

use crate::analysis::is_short_of_target;
use crate::render::format::{count, counted, percent};

/// What a chat template may add to a prompt.
const TEMPLATE_TOKENS: u64 = 300;
/// What a server may count beyond a limit, such as an end marker.
const SPARE_TOKENS: u64 = 4;
/// One token, and the one that ends an answer.
const BAREST: u64 = 2;
/// If more of the answers are cut, the server did less than its load asked for.
const MOST_CUT: f64 = 0.05;

/// What a request's record does not say about its body.
#[derive(Clone, Copy, Debug)]
pub struct Asked {
    pub words: u64,
    /// Each word is then one token, and the limit stands for a planned length.
    pub is_synthetic: bool,
    pub is_first_turn: bool,
    pub ignores_eos: bool,
}

/// Of the requests that completed.
#[derive(Debug, Default)]
pub struct Lengths {
    /// The answers that were forced to their full length, and the others to synthetic prompts.
    forced: Sums,
    synthetic: Sums,
    overlong_answers: Sums,
    shrunken_prompts: Sums,
    swollen_prompts: Sums,
    /// The answers that were allowed more than the barest, and those of them that had no more.
    allowed_more: u64,
    bare: u64,
    /// Those that the server says that it cut, or that it was told not to end.
    cut: u64,
    is_cut_guessed: bool,
}

#[derive(Debug, Default)]
struct Sums {
    requests: u64,
    planned: u64,
    counted: u64,
}

impl Lengths {
    pub fn add(&mut self, asked: Asked, record: &Record) {
        if let Some(tokens @ 1..) = record.input_tokens {
            // A later turn holds the model's own text, whose words may be many tokens each.
            let is_exact = asked.is_synthetic && asked.is_first_turn;
            if tokens < asked.words * 4 / 5 {
                self.shrunken_prompts.add(asked.words, tokens);
            } else if is_exact && tokens > asked.words * 3 / 2 + TEMPLATE_TOKENS {
                self.swollen_prompts.add(asked.words, tokens);
            }
        }

        // Without the server's count, a long body in one piece would look like one token.
        let is_known =
            record.chunks != Some(1) || record.likely_output_tokens() == record.output_tokens;
        let lengths = record.target_tokens.zip(record.output_tokens);
        let Some((limit, written)) = lengths.filter(|_| is_known) else {
            return;
        };
        let allowed = limit.saturating_mul(record.choices.unwrap_or(1));
        if written.saturating_sub(allowed) > allowed / 10 + SPARE_TOKENS {
            self.overlong_answers.add(allowed, written);
        }
        if limit > BAREST {
            self.allowed_more += 1;
            self.bare += u64::from(written <= BAREST);
            let is_stopped = asked.ignores_eos
                || matches!(record.finish, Some(Finish::Length | Finish::Filtered));
            let is_cut = is_stopped && is_short_of_target(record) == Some(true);
            self.cut += u64::from(is_cut);
            self.is_cut_guessed |= is_cut && record.tokens_reported != Some(true);
        }
        if asked.ignores_eos {
            self.forced.add(allowed, written.min(allowed));
        } else if asked.is_synthetic {
            self.synthetic.add(allowed, written.min(allowed));
        }
    }

    /// Why the run says nothing of the load that was planned, if so.
    pub fn unanswered(&self) -> Option<String> {
        if 2 * self.bare > self.allowed_more {
            return Some("most answers had at most two tokens, where bench asked for more".into());
        }
        let cut = self.cut as f64 / self.allowed_more as f64;
        (cut > MOST_CUT).then(|| {
            let cut = percent(cut);
            let verb = match self.is_cut_guessed {
                true => "gave no token count, so it may have cut",
                false => "cut",
            };
            format!(
                "the server {verb} {cut} of the answers short of the tokens that bench asked for"
            )
        })
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let warnings = [
            self.shrunken_prompts.mismatch(
                "prompt",
                "sent",
                "The server may cut prompts to fit its context, so the load was lighter than planned.",
            ),
            self.swollen_prompts.mismatch(
                "prompt",
                "sent",
                "Its tokenizer splits the words, or it adds text, so the load was heavier than planned.",
            ),
            self.overlong_answers.mismatch(
                "answer",
                "asked for",
                "The server may take its limit from another field: see --max-tokens-field.",
            ),
            self.forced.shortfall(
                0.95,
                "The server does not honour ignore_eos, or its context is too small.",
            ),
            self.synthetic.shortfall(
                0.5,
                "With --ignore-eos, vLLM, SGLang and llama.cpp write the full length.",
            ),
        ];
        warnings.into_iter().flatten()
    }
}

impl Sums {
    fn add(&mut self, planned: u64, counted: u64) {
        self.requests += 1;
        self.planned = self.planned.saturating_add(planned);
        self.counted = self.counted.saturating_add(counted);
    }

    fn mismatch(&self, noun: &str, planned_as: &str, advice: &str) -> Option<String> {
        let mean = |sum: u64| sum.checked_div(self.requests).map(count);
        Some(format!(
            "{} had {} tokens on average, where {} were {planned_as}. {advice}",
            counted(self.requests, noun),
            mean(self.counted)?,
            mean(self.planned)?
        ))
    }

    /// In words, if the answers had less than `share` of what they were allowed.
    fn shortfall(&self, share: f64, advice: &str) -> Option<String> {
        let filled = self.counted as f64 / self.planned as f64;
        (filled < share).then(|| {
            format!(
                "Answers had only {} of the tokens asked for ({} of {}), so the load was lighter \
                 than planned. {advice}",
                percent(filled),
                count(self.counted),
                count(self.planned)
            )
        })
    }
}
