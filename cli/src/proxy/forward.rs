//! One request, from the client to the upstream and back.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use goodput::RequestHandle;
use goodput::http::{HttpHandle, RequestBody};
use goodput::wire::MemoryBudget;
use goodput_tail::Admission;
use http::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, EXPECT, HOST, LOCATION, TE, TRANSFER_ENCODING,
    UPGRADE,
};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::Body;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::client::Client;
use super::download::Download;
use super::failure::Failure;
use super::headers::{self, REQUEST_ID};
use super::journal::Journal;
use super::stall_timer::StallTimer;
use super::upload::Upload;
use super::upstream::{Link, Upstream};
use super::usage;

/// How long a refusal waits for the rest of its request's body.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);

/// The proxy's own answer, or the upstream's.
pub type Reply = Either<Full<Bytes>, Download>;

pub struct Forwarder {
    upstream: Arc<Upstream>,
    journal: Arc<Journal>,
    asks_for_usage: bool,
    admission: Option<Admission>,
    budget: MemoryBudget,
}

impl Forwarder {
    pub fn new(
        upstream: Upstream,
        journal: Arc<Journal>,
        asks_for_usage: bool,
        admission: Option<Admission>,
        budget: MemoryBudget,
    ) -> Self {
        Self {
            upstream: Arc::new(upstream),
            journal,
            asks_for_usage,
            admission,
            budget,
        }
    }

    /// Runs inside the layer, so a request that is measured has its handle.
    pub async fn respond(
        &self,
        request: Request<RequestBody<Incoming>>,
        client: &Client,
    ) -> Response<Reply> {
        let (mut head, body) = request.into_parts();
        let upload = Upload::new(
            body,
            Arc::clone(&client.workload),
            self.upstream.limits.client_timeout,
        );
        let Some(request) = head.extensions.remove::<HttpHandle>() else {
            let response = self.forward(head, upload, client, None).await;
            return response.unwrap_or_else(|failure| self.answer_for(&failure, None));
        };

        let id = headers::request_id(&head.headers);
        request.set_id(&String::from_utf8_lossy(id.as_bytes()));
        head.headers.insert(REQUEST_ID, id.clone());
        let mut response = (self.forward_measured(head, upload, client, &request).await)
            .unwrap_or_else(|failure| self.answer_for(&failure, Some(&request)));
        // A provider's own id is what its support asks for, so the client keeps that.
        let answered = response.headers_mut().entry(REQUEST_ID);
        let answered = answered.or_insert(id.clone());
        let other = answered.to_str().ok().filter(|answered| *answered != id);
        if let Some(other) = other.filter(|other| request.may_record(other)) {
            request.set_attribute("upstream_id", other);
        }
        response
    }

    fn answer_for(&self, failure: &Failure, request: Option<&RequestHandle>) -> Response<Reply> {
        self.journal.note(failure, request);
        failure.response().map(Either::Left)
    }

    async fn forward_measured(
        &self,
        mut head: Parts,
        mut upload: Upload,
        client: &Client,
        request: &RequestHandle,
    ) -> Result<Response<Reply>, Failure> {
        client.begin(request);
        // It is about to be refused, and must not wait in a queue for that.
        if client.is_over_cap {
            return self.forward(head, upload, client, Some(request)).await;
        }
        // Java's client offers `h2c` with every request, and a tunnel could not be measured.
        head.headers.remove(UPGRADE);
        headers::accept_only_gzip(&mut head.headers);

        let may_ask = self.asks_for_usage && usage::applies_to(head.uri.path());
        let mut has_asked = false;
        // Admission needs the class, which the body may decide. And hyper notices that a client has
        // left the queue only once its body is read.
        if may_ask || self.admission.is_some() {
            let body = upload.hold(&self.budget).await?;
            if let Some(asking) = body.filter(|_| may_ask).as_ref().and_then(usage::asking) {
                upload.replace_held(asking);
                has_asked = true;
            }
        }
        if has_asked {
            head.headers.remove(CONTENT_LENGTH);
            head.headers.insert(ACCEPT_ENCODING, headers::IDENTITY);
        }
        let permit = match &self.admission {
            None => None,
            Some(admission) => match admission.admit(request).await {
                Ok(permit) => Some(permit),
                Err(refused) => {
                    upload.discard(DISCARD_TIMEOUT).await;
                    return Ok(refused.response().map(Either::Left));
                }
            },
        };

        let mut response = self.forward(head, upload, client, Some(request)).await?;
        if let Either::Right(download) = response.body_mut() {
            download.hold(permit);
        }
        if has_asked {
            response.extensions_mut().insert(usage::Unasked);
        }
        Ok(response)
    }

    async fn forward(
        &self,
        mut head: Parts,
        upload: Upload,
        client: &Client,
        request: Option<&RequestHandle>,
    ) -> Result<Response<Reply>, Failure> {
        let client_upgrade = head.extensions.remove::<OnUpgrade>();
        let mut link = match self.link_for(&mut head, &upload, client).await {
            Ok(link) => link,
            Err(failure) => {
                upload.discard(DISCARD_TIMEOUT).await;
                return Err(failure);
            }
        };
        let client_upgrade = client_upgrade.filter(|_| head.headers.contains_key(UPGRADE));
        let mut first_byte = StallTimer::new(self.upstream.limits.first_byte_timeout);
        let sent = Request::from_parts(head, upload);
        let (mut head, body) = link.exchange(sent, &mut first_byte).await?.into_parts();

        let protocol = head.headers.get(UPGRADE).cloned();
        headers::remove_hop_by_hop(&mut head.headers);
        head.version = Version::HTTP_11;
        if let Some(location) = head.headers.get_mut(LOCATION)
            && let Some(path) = self.upstream.origin.own_path(location)
        {
            *location = path;
        }
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            let ends = client_upgrade.zip(head.extensions.remove::<OnUpgrade>());
            let ((client, upstream), protocol) =
                ends.zip(protocol).ok_or(Failure::UnaskedUpgrade)?;
            headers::add_for_hop(&mut head.headers, UPGRADE, protocol);
            tokio::spawn(tunnel(client, link, upstream));
            return Ok(Response::from_parts(head, Either::Left(Full::default())));
        }
        let download = Download::new(
            body,
            link,
            first_byte,
            Arc::clone(&self.upstream),
            Arc::clone(&client.workload),
            request.cloned(),
            Arc::clone(&self.journal),
        );
        Ok(Response::from_parts(head, Either::Right(download)))
    }

    /// Turns the client's head into the upstream's, and gets a connection to send it on.
    async fn link_for(
        &self,
        head: &mut Parts,
        upload: &Upload,
        client: &Client,
    ) -> Result<Link, Failure> {
        if client.is_over_cap {
            return Err(Failure::TooManyConnections);
        }
        let target = (self.upstream.origin.target(&head.uri))
            .filter(|_| head.method != Method::CONNECT)
            .ok_or(Failure::NotForwardable)?;
        (head.uri, head.version) = (target, Version::HTTP_11);

        let all = &mut head.headers;
        let protocol = headers::upgrade(all);
        let takes_trailers = headers::lists(all, TE, "trailers");
        headers::remove_hop_by_hop(all);
        // hyper answers this itself when the body is first read.
        all.remove(EXPECT);
        all.insert(HOST, self.upstream.origin.authority.clone());
        headers::add_forwarded_for(all, client.address);
        if upload.size_hint().exact().is_none() {
            // Or hyper would send a GET without its body.
            all.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        if takes_trailers {
            headers::add_for_hop(all, TE, HeaderValue::from_static("trailers"));
        }
        if let Some(protocol) = protocol {
            headers::add_for_hop(all, UPGRADE, protocol);
        } else if !self.upstream.reuses_connections() {
            // The upstream then closes first, so this side does not run out of ports.
            all.append(CONNECTION, HeaderValue::from_static("close"));
        }
        self.upstream.link().await
    }
}

async fn tunnel(client: OnUpgrade, link: Link, upstream: OnUpgrade) {
    if let Ok((client, upstream)) = tokio::try_join!(client, link.upgraded(upstream)) {
        // How a tunnel ends is between its two ends.
        let _ =
            tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(upstream))
                .await;
    }
}
