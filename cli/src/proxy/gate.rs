//! The proxy's use of admission control: who asks, and what follows an upstream's refusal.

use goodput::RequestHandle;
use goodput_tail::{Admission, Admit};
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, Response};

/// An upstream that asks for a longer pause than this, in seconds, has a quota and not a full batch.
const LONGEST_PAUSE: f64 = 5.0;

pub struct Gate {
    pub admission: Admission,
    /// Where the label of `--fair-by` comes from.
    pub tenant_header: Option<HeaderName>,
}

impl Gate {
    pub fn ask(&self, request: &RequestHandle, headers: &HeaderMap, is_retry: bool) -> Admit {
        let name = (self.tenant_header.as_ref()).and_then(|header| headers.get(header));
        let of_tenant = name.map(|name| self.admission.for_tenant(name));
        let admission = of_tenant.as_ref().unwrap_or(&self.admission);
        if is_retry {
            admission.admit_retry(request)
        } else {
            admission.admit(request)
        }
    }
}

/// Whether the upstream says that it is too busy just now.
pub fn is_busy<B>(response: &Response<B>) -> bool {
    let pause = response.headers().get(RETRY_AFTER);
    let seconds = pause.map(|pause| pause.to_str().ok()?.parse::<f64>().ok());
    let is_brief = seconds.is_none_or(|seconds| seconds.is_some_and(|it| it <= LONGEST_PAUSE));
    let is_hopeless = (response.headers().get("x-should-retry")).is_some_and(|it| it == "false");
    matches!(response.status().as_u16(), 429 | 503) && is_brief && !is_hopeless
}
