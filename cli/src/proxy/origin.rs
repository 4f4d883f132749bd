//! The upstream's address.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, bail, ensure};
use http::uri::PathAndQuery;
use http::{HeaderValue, Uri};
use reqwest::Url;

#[derive(Debug)]
pub struct Origin {
    pub is_tls: bool,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// The value of `Host`.
    pub authority: HeaderValue,
    /// The whole URL, without a final slash.
    url: String,
    /// What is put before each request's path.
    prefix: String,
}

impl Origin {
    /// No error repeats the text, which may hold a key.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let is_tls = match text.trim().split_once("://") {
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("http") => false,
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("https") => true,
            _ => bail!("it must start with http:// or https://"),
        };
        let url = Url::parse(text)?;
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none(),
            "it must have no user, password or query: each client sends its own key"
        );
        let host = url.host_str().context("it has no host")?;
        let prefix = url.path().trim_end_matches('/');
        Ok(Self {
            is_tls,
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port_or_known_default().context("it has no port")?,
            authority: url.authority().parse()?,
            url: format!("{}://{}{prefix}", url.scheme(), url.authority()),
            prefix: prefix.to_owned(),
        })
    }

    /// The URL without its path, in which some gateways take a key.
    pub fn name(&self) -> &str {
        self.url.strip_suffix(&self.prefix).unwrap_or(&self.url)
    }

    /// The host and the port. Every sidecar's upstream is on loopback, so that goes by this host's name.
    pub fn replica(&self) -> String {
        if !self.address().is_some_and(|it| it.is_loopback()) {
            return String::from_utf8_lossy(self.authority.as_bytes()).into_owned();
        }
        format!("{}:{}", gethostname::gethostname().display(), self.port)
    }

    fn address(&self) -> Option<IpAddr> {
        self.host.replace("localhost", "127.0.0.1").parse().ok()
    }

    /// The SDKs' base URLs end so, and one that is copied here would give `/v1/v1`.
    pub fn ends_in_v1(&self) -> bool {
        self.prefix.ends_with("/v1")
    }

    /// Whether this is plainly the listener's own address, to which requests would go round for ever.
    pub fn is_at(&self, listener: SocketAddr) -> bool {
        let is_ours = |host: IpAddr| {
            host == listener.ip() || (host.is_loopback() && listener.ip().is_unspecified())
        };
        self.port == listener.port() && self.address().is_some_and(is_ours)
    }

    /// What to ask the upstream for. A host that the client's target names is ignored.
    pub fn target(&self, asked: &Uri) -> Option<Uri> {
        let path = asked.path_and_query()?;
        if !path.as_str().starts_with('/') {
            return None;
        }
        if self.prefix.is_empty() {
            return Some(path.clone().into());
        }
        let joined = PathAndQuery::try_from(format!("{}{path}", self.prefix));
        joined.ok().map(Uri::from)
    }

    /// A redirect to the upstream itself as a path, which keeps the client on the proxy.
    pub fn own_path(&self, location: &HeaderValue) -> Option<HeaderValue> {
        let location = location.to_str().ok()?;
        let path = (location.strip_prefix(&self.url)).or(location.strip_prefix(&self.prefix))?;
        (path.starts_with('/') && !path.starts_with("//"))
            .then(|| path.parse().ok())
            .flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_appended_as_it_is() {
        for (url, asked, target) in [
            ("http://a", "/v1/x?b=%2F", Some("/v1/x?b=%2F")),
            ("HTTPS://a/api/", "/v1//x", Some("/api/v1//x")),
            ("http://a", "http://elsewhere/v1", Some("/v1")),
            ("http://a", "*", None),
            ("http://a", "elsewhere:443", None),
        ] {
            let found = Origin::parse(url).unwrap().target(&asked.parse().unwrap());
            assert_eq!(found.map(|uri| uri.to_string()).as_deref(), target);
        }
    }

    #[test]
    fn an_ipv6_host_has_brackets_only_in_the_header() {
        let origin = Origin::parse("https://[::1]").unwrap();
        assert_eq!((&*origin.host, origin.port), ("::1", 443));
        assert_eq!(origin.authority, "[::1]");
    }

    #[test]
    fn only_redirects_to_the_upstream_are_rewritten() {
        let origin = Origin::parse("http://a:80/api").unwrap();
        for (location, path) in [
            ("http://a/api/docs/?x", Some("/docs/?x")),
            ("/api/docs", Some("/docs")),
            ("http://a/api//b/", None),
            ("http://a/apiary", None),
            ("http://b/api/docs", None),
        ] {
            let found = origin.own_path(&HeaderValue::from_static(location));
            assert_eq!(found, path.map(HeaderValue::from_static), "{location}");
        }
    }
}
