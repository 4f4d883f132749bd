//! One request, from the client to the upstream and back.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use goodput::RequestHandle;
use goodput::http::{HttpHandle, RequestBody};
use goodput::wire::MemoryBudget;
use goodput_tail::{AdmissionLayer, is_busy, note_retries};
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

use super::asker::{Asker, Trial};
use super::client::Client;
use super::download::Download;
use super::failure::Failure;
use super::headers::{self, REQUEST_ID};
use super::journal::Journal;
use super::link::Link;
use super::refusal::Refusal;
use super::server::REFUSAL_TIMEOUT;
use super::upload::Upload;
use super::upstream::{Answered, Upstream, may_repeat};
use super::usage;

/// How often a request is sent again after the upstream was too busy for it.
const MOST_RESENDS: usize = 2;

/// The refused question may have used up the call's turn under a rate limit. It waits this long for the next.
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(1);

/// The proxy's own answer, or the upstream's.
pub type Reply = Either<Full<Bytes>, Download>;

pub struct Forwarder {
    upstream: Arc<Upstream>,
    journal: Arc<Journal>,
    asker: Option<Arc<Asker>>,
    gate: Option<AdmissionLayer>,
    budget: MemoryBudget,
}

impl Forwarder {
    pub fn new(
        upstream: Upstream,
        journal: Arc<Journal>,
        asks_for_usage: bool,
        gate: Option<AdmissionLayer>,
        budget: MemoryBudget,
    ) -> Self {
        let upstream = Arc::new(upstream);
        tokio::spawn(Arc::clone(&upstream).close_old_links());
        Self {
            upstream,
            journal,
            asker: asks_for_usage.then(Arc::default),
            gate,
            budget,
        }
    }

    /// Runs inside the layer, so a request that is measured has its handle.
    pub async fn respond(
        &self,
        request: Request<RequestBody<Incoming>>,
        client: &Arc<Client>,
    ) -> Response<Reply> {
        let (mut head, body) = request.into_parts();
        let request = head.extensions.remove::<HttpHandle>();
        client.begin(request.as_deref());
        let client_timeout = self.upstream.limits.client_timeout();
        let upload = Upload::new(&head.headers, body, client, client_timeout);
        let mut response = match request {
            Some(request) => self.respond_measured(head, upload, client, &request).await,
            None => (self.forward(head, upload, client).await)
                .unwrap_or_else(|failure| self.answer_for(&failure, None)),
        };
        if client.upload.is_unfinished() {
            // No next request can follow a body that may never be read.
            let close = HeaderValue::from_static("close");
            response.headers_mut().insert(CONNECTION, close);
        }
        response
    }

    async fn respond_measured(
        &self,
        mut head: Parts,
        upload: Upload,
        client: &Client,
        request: &HttpHandle,
    ) -> Response<Reply> {
        let id = headers::request_id(&head.headers);
        // The layer has recorded a client's own id, unless it repeats a key.
        if head.headers.insert(REQUEST_ID, id.clone()).as_ref() != Some(&id) {
            request.set_id(&String::from_utf8_lossy(id.as_bytes()));
        }
        let mut response = (self.forward_measured(head, upload, client, request).await)
            .unwrap_or_else(|failure| self.answer_for(&failure, Some(request)));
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
        note_retries(request, &head.headers);
        if client.is_over_cap {
            // So that the refusal is counted in the right class.
            let _ = tokio::time::timeout(REFUSAL_TIMEOUT, upload.hold(&self.budget)).await;
            return Err(Failure::TooManyConnections);
        }
        // Java's client offers `h2c` with every request, and a tunnel could not be measured.
        head.headers.remove(UPGRADE);
        headers::accept_only_gzip(&mut head.headers);

        // The body may decide the class, and one that is held can be sent again. Besides, hyper
        // notices that a client has left a queue only once its body is read.
        let body = upload.hold(&self.budget).await?;
        let asker = self.asker.as_ref().filter(|_| Asker::may_ask(&head));
        // Nothing here may keep the body, whose memory is in the budget, for longer than it is needed.
        let asking = asker.and(body).and_then(|body| usage::asking(&body));
        let send = async |head, upload| match asker.zip(asking.as_ref()) {
            Some((asker, asking)) => {
                let trial = asker.trial(&head, &asking.model, request);
                let asking = Upload::of(asking.pieces.clone());
                (self.forward_asking(head, upload, asking, trial, client)).await
            }
            None => self.forward(head, upload, client).await,
        };
        let Some(gate) = &self.gate else {
            return send(head, upload).await;
        };
        let mut permit = match gate.admit(request, &head.headers).await {
            Ok(permit) => permit,
            Err(refused) => return Ok(refused.response().map(Either::Left)),
        };
        let mut resends = if may_repeat(&head, client) {
            MOST_RESENDS
        } else {
            0
        };
        loop {
            let spare = upload.copy().filter(|_| resends > 0);
            let mut response = send(head.clone(), upload).await?;
            if !is_busy(&response) {
                if let Either::Right(download) = response.body_mut() {
                    download.hold(permit);
                }
                return Ok(response);
            }
            let place = permit.turned_away();
            // If there is no next try, the client gets the upstream's own words.
            let Some(spare) = spare else {
                return Ok(response);
            };
            let Ok(next) = place.await else {
                return Ok(response);
            };
            request.add_retry();
            (permit, upload, resends) = (next, spare, resends - 1);
        }
    }

    /// Sends `asking`, and if the upstream may have refused that for the change, the `original`.
    async fn forward_asking(
        &self,
        head: Parts,
        original: Upload,
        asking: Upload,
        trial: Trial,
        client: &Client,
    ) -> Result<Response<Reply>, Failure> {
        let with_trial = |mut response: Response<Reply>, trial| {
            response.extensions_mut().insert(Arc::new(trial));
            response
        };
        if !trial.asks() {
            let response = self.forward(head, original, client).await?;
            return Ok(with_trial(response, trial));
        }
        let mut changed = head.clone();
        changed.headers.remove(CONTENT_LENGTH);
        changed.headers.insert(ACCEPT_ENCODING, headers::IDENTITY);
        let mut sent = self.forward(changed, asking, client).await;
        let refusal = match &mut sent {
            Ok(response) => Refusal::in_response(response, &trial).await,
            Err(Failure::UpstreamBroke(_)) if trial.is_in_doubt() => Some(Refusal::Possible),
            Err(Failure::Unreachable(_) | Failure::ConnectTimeout) => {
                trial.shows_nothing();
                return sent;
            }
            Err(_) => None,
        };
        let Some(refusal) = refusal else {
            if let Err(Failure::UpstreamBroke(_) | Failure::FirstByteTimeout) = sent {
                trial.has_failed();
                return sent;
            }
            return Ok(with_trial(sent?, trial));
        };
        drop(sent);
        if let (Refusal::Possible, Some(request)) = (refusal, client.request()) {
            // The failure may have been the upstream's own, so it must show.
            request.add_retry();
        }
        let status = |sent: &Result<Response<_>, _>| sent.as_ref().ok().map(Response::status);
        let spare = original.copy();
        let mut resent = self.forward(head.clone(), original, client).await;
        if let Some(spare) =
            spare.filter(|_| status(&resent) == Some(StatusCode::TOO_MANY_REQUESTS))
        {
            drop(resent);
            tokio::time::sleep(RATE_LIMIT_PAUSE).await;
            resent = self.forward(head, spare, client).await;
        }
        refusal.teach(trial, status(&resent));
        resent
    }

    async fn forward(
        &self,
        mut head: Parts,
        upload: Upload,
        client: &Client,
    ) -> Result<Response<Reply>, Failure> {
        let client_upgrade = head.extensions.remove::<OnUpgrade>();
        self.readdress(&mut head, &upload, client)?;
        let client_upgrade = client_upgrade.filter(|_| head.headers.contains_key(UPGRADE));
        let Answered {
            response,
            link,
            first_byte,
        } = self.upstream.send(head, upload, client).await?;
        let (mut head, body) = response.into_parts();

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
            client.request(),
            Arc::clone(&self.journal),
        );
        Ok(Response::from_parts(head, Either::Right(download)))
    }

    /// Turns the client's head into the upstream's.
    fn readdress(&self, head: &mut Parts, upload: &Upload, client: &Client) -> Result<(), Failure> {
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
        }
        Ok(())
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
