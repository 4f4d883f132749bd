//! What the caller asked for, as the path and the body tell it, and the class that follows.

use super::Route;
use super::measure::ClassRules;
use super::route::{model_in_path, streams_by_default};
use crate::RequestHandle;
use crate::wire::request::Setting;

#[derive(Debug)]
pub(super) struct Intent {
    rules: ClassRules,
    /// The class of the call if it streams. `None` where no rule can move it.
    streamed_class: Option<Box<str>>,
    streaming: Streaming,
    choices: u64,
    is_known_route: bool,
    /// The body is that of a call to a model. The path alone could be a browser's preflight.
    expects_answer: bool,
    generates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Streaming {
    /// By the path or by the `stream` key.
    Known(bool),
    /// The body may yet say.
    Unsaid,
    /// The body has not said. Most APIs then do not stream, but the response may prove that wrong.
    PresumedNot,
}

impl Intent {
    pub(super) fn new(request: &RequestHandle, path: &str, rules: ClassRules) -> Self {
        let route = Route::of(path);
        let can_move = rules.non_streamed.is_some() || rules.by_model.is_some();
        let mut intent = Self {
            rules,
            streamed_class: can_move.then(|| request.class().into()),
            streaming: if streams_by_default(path) {
                Streaming::Known(true)
            } else {
                Streaming::Unsaid
            },
            choices: 1,
            is_known_route: route != Route::Other,
            expects_answer: false,
            generates: true,
        };
        if route == Route::Embedding {
            intent.generates_nothing(request);
        }
        if let Some(model) = model_in_path(path) {
            intent.name_model(request, &model);
        }
        intent
    }

    /// `is_ours` says that no handler has taken the tracker, which would know better than a guess.
    pub(super) fn apply(&mut self, request: &RequestHandle, setting: Setting, is_ours: bool) {
        self.expects_answer |=
            self.is_known_route || matches!(setting, Setting::Model(_) | Setting::Stream(_));
        match setting {
            Setting::Model(model) => self.name_model(request, &model),
            Setting::Stream(is_streamed) => {
                self.streaming = Streaming::Known(is_streamed);
                request.set_streamed(is_streamed);
            }
            Setting::TokenCap(tokens) => {
                request.set_target_tokens(tokens);
            }
            Setting::Choices(choices) => self.choices = choices,
            // A long upload may say only at its end, and no first token is late until it has.
            Setting::Start if self.streaming == Streaming::Unsaid && is_ours => {
                self.streaming = Streaming::PresumedNot;
                request.set_streamed(false);
            }
            Setting::Start => {}
            Setting::End if self.asked_for_stream() => {}
            Setting::End => {
                if let Some(class) = &self.rules.non_streamed
                    && self.streamed_class.as_deref() == Some(request.class())
                {
                    request.set_class(class);
                }
            }
        }
    }

    /// Leaves it to the tracker's new owner to say that the answer is not streamed.
    pub(super) fn hand_over(&self, request: &RequestHandle) {
        if self.streaming == Streaming::PresumedNot {
            request.set_streamed(true);
        }
    }

    /// The response is a stream. A wrong guess must not earn it the looser limits of a whole body.
    pub(super) fn proves_streamed(&mut self, request: &RequestHandle) {
        if self.streaming == Streaming::PresumedNot {
            request.set_streamed(true);
            self.leave_non_streamed_class(request);
        }
        if !matches!(self.streaming, Streaming::Known(_)) {
            self.streaming = Streaming::Known(true);
        }
    }

    pub(super) fn generates_nothing(&mut self, request: &RequestHandle) {
        if self.generates {
            self.leave_non_streamed_class(request);
            (self.generates, self.streamed_class) = (false, None);
            self.streaming = Streaming::Known(false);
            request.set_streamed(false);
            request.set_generates_nothing(self.rules.embedding.as_deref());
        }
    }

    pub(super) fn asked_for_stream(&self) -> bool {
        self.streaming == Streaming::Known(true)
    }

    pub(super) fn choices(&self) -> u64 {
        self.choices
    }

    pub(super) fn calls_model(&self) -> bool {
        self.is_known_route || self.expects_answer
    }

    pub(super) fn expects_answer(&self) -> bool {
        self.expects_answer
    }

    fn leave_non_streamed_class(&self, request: &RequestHandle) {
        if let Some(class) = &self.streamed_class
            && self.rules.non_streamed.as_deref() == Some(request.class())
        {
            request.set_class(class);
        }
    }

    fn name_model(&mut self, request: &RequestHandle, model: &str) {
        // The class first, or the model's series would be made in a class that it never uses.
        if let Some(class) = self.rules.by_model.as_ref().and_then(|all| all.get(model))
            && self.streamed_class.as_deref() == Some(request.class())
        {
            self.streamed_class = Some(request.set_class(class).class().into());
        }
        request.suggest_model(model);
    }
}
