use std::borrow::Cow;
use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::HttpHandle;
use crate::wire::request::{RequestScanner, Setting};

pin_project! {
    /// The body of a request inside a [`MonitorService`](super::MonitorService): the outer one's
    /// frames, unchanged. The model, `stream` and the token cap are read as the handler polls it.
    #[derive(Debug)]
    pub struct RequestBody<B> {
        watch: Option<Box<Watch>>,
        #[pin]
        inner: B,
    }
}

impl<B> RequestBody<B> {
    pub(super) fn new(inner: B, watch: Option<Watch>) -> Self {
        Self {
            watch: watch.map(Box::new),
            inner,
        }
    }
}

impl<B> Body for RequestBody<B>
where
    B: Body<Data: AsRef<[u8]>>,
{
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let poll = this.inner.poll_frame(cx);
        match (this.watch.as_deref_mut(), &poll) {
            (Some(watch), Poll::Ready(Some(Ok(frame)))) => {
                let bytes = frame.data_ref().map_or(&[][..], AsRef::as_ref);
                watch
                    .scanner
                    .read(bytes, &mut |setting| watch.call.apply(setting));
            }
            (Some(watch), Poll::Ready(Some(Err(_)))) => watch.call.handle.set_upload_broke(),
            _ => {}
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

/// Tells a request's handle what the body says.
#[derive(Debug)]
pub(super) struct Watch {
    scanner: RequestScanner,
    call: Call,
}

#[derive(Debug)]
struct Call {
    handle: HttpHandle,
    /// What the path implies, until the body says otherwise.
    is_streamed: bool,
    /// The class that the layer gave, and the one for a call that is not streamed.
    classes: Option<(Box<str>, Cow<'static, str>)>,
}

impl Watch {
    pub(super) fn new(
        handle: HttpHandle,
        path: &str,
        non_streamed_class: Option<Cow<'static, str>>,
    ) -> Self {
        const STREAM_BY_DEFAULT: [&str; 4] = [
            "/api/chat",
            "/api/generate",
            "/generate_stream",
            ":streamGenerateContent",
        ];
        let call = Call {
            is_streamed: STREAM_BY_DEFAULT
                .iter()
                .any(|ending| path.ends_with(ending)),
            classes: non_streamed_class.map(|class| (handle.class().into(), class)),
            handle,
        };
        Self {
            scanner: RequestScanner::default(),
            call,
        }
    }
}

impl Call {
    fn apply(&mut self, setting: Setting) {
        match setting {
            Setting::Model(model) => {
                self.handle.suggest_model(&model);
            }
            Setting::Stream(is_streamed) => {
                self.is_streamed = is_streamed;
                self.handle.set_streamed(is_streamed);
            }
            Setting::TokenCap(tokens) => {
                self.handle.set_target_tokens(tokens);
            }
            Setting::Choices(choices) => self.handle.set_requested_choices(choices),
            Setting::End => {
                if let Some((given, non_streamed)) = &self.classes
                    && !self.is_streamed
                    && self.handle.class() == &**given
                {
                    self.handle.set_class(non_streamed);
                }
            }
        }
    }
}

/// Gemini names the model in the path: `…/models/NAME:generateContent`.
pub(super) fn model_in_path(path: &str) -> Option<&str> {
    let resource = path
        .strip_suffix(":generateContent")
        .or_else(|| path.strip_suffix(":streamGenerateContent"))?;
    resource.rsplit_once("/models/").map(|(_, model)| model)
}
