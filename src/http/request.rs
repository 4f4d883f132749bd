use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::HttpHandle;
use crate::wire::request::RequestScanner;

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
            (Some(watch), Poll::Ready(Some(Ok(frame)))) => watch.read_frame(frame),
            (Some(watch), Poll::Ready(Some(Err(_)))) => watch.handle.set_upload_broke(),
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
    handle: HttpHandle,
}

impl Watch {
    pub(super) fn new(handle: HttpHandle) -> Self {
        Self {
            scanner: RequestScanner::default(),
            handle,
        }
    }

    pub(super) fn read(&mut self, bytes: &[u8]) {
        self.scanner
            .read(bytes, &mut |setting| self.handle.apply(setting));
    }

    pub(super) fn read_frame(&mut self, frame: &Frame<impl AsRef<[u8]>>) {
        if let Some(data) = frame.data_ref() {
            self.read(data.as_ref());
        }
    }
}
