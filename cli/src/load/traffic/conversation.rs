//! What is planned to be said. `bench` turns it into text, and `sim` only counts its tokens.

use std::sync::Arc;

use super::prompt_file::Prompt;

#[derive(Debug)]
pub struct Conversation {
    /// If it has one of its own.
    pub class: Option<Arc<str>>,
    /// Whether the answers are streamed, if a trace says so.
    pub streamed: Option<bool>,
    pub system: Option<Passage>,
    /// At least one.
    pub questions: Vec<Question>,
}

/// What the user adds in one turn.
#[derive(Debug)]
pub struct Question {
    pub text: Text,
    /// How long the answer should be.
    pub answer_tokens: u32,
}

#[derive(Debug)]
pub enum Text {
    Synthetic(Vec<Passage>),
    Written(Arc<Prompt>),
}

/// Synthetic text. Passages with one id have the same words, as far as the shorter one goes.
#[derive(Debug, Clone, Copy)]
pub struct Passage {
    pub id: u64,
    pub tokens: u32,
}

/// One request: a conversation at one of its questions.
#[derive(Debug)]
pub struct Turn<H> {
    pub conversation: Conversation,
    /// That of the conversation in its run, from 1.
    pub number: u64,
    /// That of the question, from 0.
    pub index: usize,
    /// A conversation that begins in the warm-up belongs to it whole.
    pub is_warm_up: bool,
    /// What the earlier turns have said, in the form that the subject needs.
    pub history: H,
}

impl<H> Turn<H> {
    pub fn question(&self) -> &Question {
        &self.conversation.questions[self.index]
    }

    /// The shared system prompt, if this is the turn that adds it to the history.
    pub fn opening(&self) -> Option<Passage> {
        self.conversation.system.filter(|_| self.index == 0)
    }

    pub fn turns_left(&self) -> usize {
        self.conversation.questions.len() - self.index - 1
    }
}
