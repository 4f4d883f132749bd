//! The few headers that a proxy must change.

use std::net::IpAddr;

use http::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, HOST, PROXY_AUTHENTICATE,
    PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The items of a header that is a list, over all its lines.
fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter();
    let items = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    items.filter_map(|item| str::from_utf8(item.trim_ascii()).ok())
}

pub fn lists(headers: &HeaderMap, name: HeaderName, item: &str) -> bool {
    items(headers, name).any(|listed| listed.eq_ignore_ascii_case(item))
}

/// Removes what describes one connection (RFC 9110, section 7.6.1), since a proxy has two.
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // Beside a transfer coding a length means nothing, and passing it on would smuggle a request.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
        // hyper undoes only the chunks, so any other coding is still on the body.
        let codings = items(headers, TRANSFER_ENCODING);
        let left: Vec<HeaderValue> = codings
            .filter(|coding| !coding.eq_ignore_ascii_case("chunked"))
            .filter_map(|coding| coding.parse().ok())
            .collect();
        for coding in left {
            headers.append(CONTENT_ENCODING, coding);
        }
    }
    let listed: Vec<HeaderName> = items(headers, CONNECTION)
        .filter_map(|name| name.parse().ok())
        .collect();
    let always = [
        CONNECTION,
        HeaderName::from_static("keep-alive"),
        HeaderName::from_static("proxy-connection"),
        PROXY_AUTHENTICATE,
        PROXY_AUTHORIZATION,
        TE,
        TRANSFER_ENCODING,
        UPGRADE,
    ];
    for name in always.into_iter().chain(listed) {
        headers.remove(name);
    }
}

/// The protocol that a request asks to switch to, or that a response switches to.
pub fn upgrade(headers: &HeaderMap) -> Option<HeaderValue> {
    let protocol = headers.get(UPGRADE)?;
    lists(headers, CONNECTION, "upgrade").then(|| protocol.clone())
}

/// Adds a header for the next connection alone.
pub fn add_for_hop(headers: &mut HeaderMap, name: HeaderName, value: HeaderValue) {
    headers.append(CONNECTION, name.clone().into());
    headers.insert(name, value);
}

pub fn add_forwarded_for(headers: &mut HeaderMap, client: IpAddr) {
    let client = client.to_string();
    let chain: Vec<_> = items(headers, FORWARDED_FOR).chain([&*client]).collect();
    if let Ok(chain) = HeaderValue::try_from(chain.join(", ")) {
        headers.insert(FORWARDED_FOR, chain);
    }
}

/// Whether the request was first sent to somebody else, such as a load balancer, and not to `port`.
pub fn was_forwarded(headers: &HeaderMap, port: u16) -> bool {
    let host = headers.get(HOST).map(HeaderValue::as_bytes);
    let host = host.and_then(|host| Authority::try_from(host).ok());
    headers.contains_key(FORWARDED_FOR) || host.is_some_and(|it| it.port_u16() != Some(port))
}

/// An answer in Brotli or Zstandard would be `unreadable`, so those are not offered.
pub fn accept_only_gzip(headers: &mut HeaderMap) {
    if !headers.contains_key(ACCEPT_ENCODING) {
        return;
    }
    let is_gzip = |offer: &&str| {
        let coding = offer.split(';').next().unwrap_or_default();
        coding.trim_end().eq_ignore_ascii_case("gzip")
    };
    let gzip = items(headers, ACCEPT_ENCODING).find(is_gzip);
    let offer = gzip.and_then(|offer| offer.parse().ok());
    headers.insert(ACCEPT_ENCODING, offer.unwrap_or(IDENTITY));
}

pub const IDENTITY: HeaderValue = HeaderValue::from_static("identity");

/// The client's id for the request, or else a new one.
pub fn request_id(headers: &HeaderMap) -> HeaderValue {
    let given = headers.get(REQUEST_ID).filter(|id| !id.is_empty());
    given.cloned().unwrap_or_else(|| {
        let id = format!("{:032x}", rand::random::<u128>());
        HeaderValue::try_from(id).unwrap_or(HeaderValue::from_static("0"))
    })
}
