use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::HttpHandle;
use super::compressed::Compressed;
use crate::wire::request::{RequestScanner, Setting};

pin_project! {
    /// The body of a request inside a [`MonitorService`](super::MonitorService): the outer one's
    /// frames, unchanged. The model, `stream` and the token cap are read as the handler polls it.
    ///
    /// The cap is `max_tokens`, `max_completion_tokens`, `max_output_tokens` or `n_predict`, or its like
    /// in the options of Gemini, Ollama, TGI, Bedrock or SGLang. `n` or `candidateCount` says how many
    /// choices to wait for. If neither the body nor the path names a model, the response does.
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
        let mut this = self.project();
        let poll = this.inner.as_mut().poll_frame(cx);
        if let Some(watch) = this.watch {
            watch.handle.set_awaits_client(poll.is_pending());
        }
        match (this.watch.as_deref_mut(), &poll) {
            (Some(watch), Poll::Ready(Some(Err(_)))) => watch.handle.set_upload_broke(),
            (Some(watch), Poll::Ready(item)) => watch.read_item(item, this.inner.is_end_stream()),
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
#[derive(Clone, Debug)]
pub(super) struct Watch {
    scanner: RequestScanner,
    compressed: Option<Compressed>,
    handle: HttpHandle,
    length: usize,
}

impl Watch {
    pub(super) fn new(handle: HttpHandle, compressed: Option<Compressed>) -> Self {
        Self {
            scanner: RequestScanner::default(),
            compressed,
            handle,
            length: 0,
        }
    }

    /// Takes what a poll of the body gave, and whether the body knows that to be its last.
    pub(super) fn read_item<D: AsRef<[u8]>, E>(
        &mut self,
        item: &Option<Result<Frame<D>, E>>,
        is_last: bool,
    ) {
        let frame = item.as_ref().and_then(|item| item.as_ref().ok());
        self.read(frame.and_then(Frame::data_ref).map(D::as_ref), is_last);
    }

    /// With no data, the body has ended.
    pub(super) fn read(&mut self, data: Option<&[u8]>, is_last: bool) {
        let mut apply = |setting| self.handle.apply(setting);
        let mut scan = |text: &[u8]| {
            self.length = self.length.saturating_add(text.len());
            self.scanner.read(text, &mut apply);
        };
        let mut has_ended = data.is_none() || is_last;
        if let Some(compressed) = &mut self.compressed {
            // Even a body that is never read must not leave its call to be judged as a stream.
            self.handle.apply(Setting::Start);
            has_ended |= data.is_some_and(|data| !compressed.keep(data));
            if let Some(whole) = self.compressed.take_if(|_| has_ended) {
                whole.inflate(scan);
                self.scanner.stop();
            }
        } else {
            scan(data.unwrap_or_default());
        }
        if has_ended {
            self.handle.note_body(self.length);
        }
    }
}
