//! The text of an answer, which the next turn of its conversation sends back.

use goodput::wire::{Event, Reader};

use super::api::Api;

/// The most of an answer that is kept: eight bytes for each token of the longest.
const MAX_ANSWER_BYTES: usize = 8 << 20;

pub struct Transcript {
    api: Api,
    reader: Reader,
    text: String,
}

impl Transcript {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            reader: Reader::new(),
            text: String::new(),
        }
    }

    pub fn read(&mut self, bytes: &[u8]) {
        (self.reader).read(bytes, |event, _| append(self.api, event, &mut self.text));
    }

    pub fn into_text(mut self) -> String {
        (self.reader).end(|event, _| append(self.api, event, &mut self.text));
        self.text
    }
}

fn append(api: Api, event: Event<'_>, text: &mut String) {
    if text.len() < MAX_ANSWER_BYTES
        && let Ok(event) = serde_json::from_slice(event.data())
    {
        *text += &api.answer_in(&event);
    }
}
