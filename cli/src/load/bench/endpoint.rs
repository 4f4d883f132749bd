//! Where requests go, in which dialect, and with which key.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::{HeaderMap, Method};
use reqwest::{Certificate, RequestBuilder, Url};

use super::api::Api;
use super::headers;
use super::secrets::{self, Secrets};

/// Well under the 5 s after which uvicorn and llama-server close an idle connection. A request
/// that met the close would fail through no fault of the server's.
const IDLE_CONNECTION: Duration = Duration::from_secs(2);
const MAX_CERTIFICATE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Endpoint")]
pub struct EndpointArgs {
    /// The server's root, its /v1, or the full path
    #[arg(long)]
    url: String,

    /// The dialect [default: that of a full path, or else openai]
    #[arg(long)]
    api: Option<Api>,

    /// The variable that holds the key [default: OPENAI_API_KEY or ANTHROPIC_API_KEY, but only for
    /// that provider's own host, over HTTPS]
    #[arg(long, value_name = "NAME")]
    api_key_env: Option<String>,

    /// A further header, such as 'x-tenant: blue'; may be repeated
    #[arg(long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,

    /// Trust the certificate authorities in this PEM file, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
}

/// Deliberately not `Debug`: it holds the key.
pub struct Endpoint {
    pub api: Api,
    pub url: Url,
    /// Where the server lists its models.
    pub models_url: Url,
    key: Option<String>,
    pub secrets: Secrets,
    /// The user's own.
    pub headers: HeaderMap,
    authorities: Option<Vec<Certificate>>,
}

impl Endpoint {
    pub fn new(args: &EndpointArgs) -> anyhow::Result<Self> {
        let (api, url, models_url) = resolve(&args.url, args.api)?;
        let key = secrets::key_for(&url, args.api_key_env.as_deref())?;
        ensure!(
            args.ca_cert.is_none() || url.scheme() == "https",
            "--ca-cert is for a --url that begins with https://"
        );
        let authorities = args.ca_cert.as_deref().map(|path| {
            read_certificates(path).with_context(|| format!("--ca-cert {}", path.display()))
        });
        let headers = headers::parse(&args.headers)?;
        let mut secrets = Secrets::default();
        for secret in key.as_deref().into_iter().chain(url.password()) {
            secrets.add(secret);
        }
        let in_headers = headers.values().filter_map(|value| value.to_str().ok());
        for text in in_headers.chain(url.query()) {
            secrets.add_possible(text);
        }
        Ok(Self {
            headers,
            secrets,
            authorities: authorities.transpose()?,
            api,
            url,
            models_url,
            key,
        })
    }

    /// llama-server closes a connection after a stream without saying so, and a request sent on it
    /// fails. Without TLS a new connection costs only a round trip, so none is used again.
    pub fn reuses_connections(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub fn client(&self, reuses_connections: bool) -> anyhow::Result<reqwest::Client> {
        #[allow(deprecated, reason = "ring is far lighter to build than its successor")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let headers = headers::usual(self.api, &self.url, self.key.as_deref())?;
        let mut builder = reqwest::Client::builder()
            .default_headers(headers)
            .tcp_nodelay(true)
            .pool_idle_timeout(IDLE_CONNECTION)
            // A redirect would add its time to every request, and take the key elsewhere.
            .redirect(reqwest::redirect::Policy::none());
        if self.is_loopback() {
            builder = builder.no_proxy();
        }
        if let Some(authorities) = &self.authorities {
            builder = builder.tls_certs_only(authorities.clone());
        }
        if self.url.scheme() == "http" {
            // Plain HTTP must work where no root certificates are installed.
            builder = builder.tls_certs_only([]);
        }
        if !reuses_connections {
            builder = builder.pool_max_idle_per_host(0);
        }
        builder.build().context("cannot set up the HTTP client")
    }

    /// A request with the user's headers, which take the place of the client's usual ones.
    pub fn request(&self, client: &reqwest::Client, method: Method, url: &Url) -> RequestBuilder {
        let request = client.request(method, url.clone());
        request.headers(self.headers.clone())
    }

    fn is_loopback(&self) -> bool {
        let host = self
            .url
            .host_str()
            .unwrap_or_default()
            .trim_matches(['[', ']']);
        host == "localhost"
            || host
                .parse()
                .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }

    /// The URL without its user, password and query, any of which may hold a secret.
    pub fn shown_url(&self) -> String {
        self.url.origin().ascii_serialization() + &self.shown_path()
    }

    /// The path without the segments that the API does not fix. Some gateways take a key there.
    pub fn shown_path(&self) -> String {
        let base = self.url.path().strip_suffix(self.api.path());
        let segments = base.unwrap_or_default().split('/');
        let shown = segments.map(|part| match part.is_empty() || is_version(part) {
            true => part,
            false => "***",
        });
        shown.collect::<Vec<_>>().join("/") + self.api.path()
    }

    /// What to try after an answer with this status.
    pub fn advice_for(&self, status: u16) -> Option<&'static str> {
        match (status, &self.key) {
            (401 | 403, None) => Some("no key was sent; name its variable with --api-key-env"),
            (401, Some(_)) => Some("check the key, or name another variable with --api-key-env"),
            _ => None,
        }
    }
}

/// Such as `v1` or `v1beta`.
fn is_version(segment: &str) -> bool {
    let number = segment.strip_prefix('v').filter(|rest| rest.len() <= 7);
    number.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn read_certificates(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    file.take(MAX_CERTIFICATE_BYTES).read_to_end(&mut bytes)?;
    let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let certificates = Certificate::from_pem_bundle(pem).unwrap_or_default();
    ensure!(
        !certificates.is_empty(),
        "the file holds no certificate in PEM, which begins with -----BEGIN CERTIFICATE-----"
    );
    Ok(certificates)
}

/// The dialect, the URL to post to and the URL of the model list.
fn resolve(text: &str, api: Option<Api>) -> anyhow::Result<(Api, Url, Url)> {
    let text = text.trim();
    let url = if text.contains("://") {
        text.parse()
    } else {
        format!("http://{text}").parse()
    };
    let url: Url = url.context("--url is not a URL such as http://127.0.0.1:8000")?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "--url must begin with http:// or https://"
    );
    let path = url.path().trim_end_matches('/');
    let full = Api::ALL
        .into_iter()
        .find_map(|api| Some((api, path.strip_suffix(api.path())?)));
    let (api, base) = match (full, api) {
        (Some((found, _)), Some(asked)) if found != asked => {
            bail!(
                "--url ends in {}, but that --api posts to {}",
                found.path(),
                asked.path()
            )
        }
        (Some((api, base)), _) => (api, base.to_owned()),
        (None, _) if path.split('/').any(is_version) => (api.unwrap_or(Api::Openai), path.into()),
        (None, _) => (api.unwrap_or(Api::Openai), format!("{path}/v1")),
    };
    let below_base = |tail: &str| {
        let mut url = url.clone();
        url.set_path(&format!("{base}{tail}"));
        url
    };
    Ok((api, below_base(api.path()), below_base("/models")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_a_base_and_a_full_path_all_lead_to_the_endpoint() {
        let anthropic = Some(Api::Anthropic);
        let cases = [
            ("", None, Api::Openai, "/v1/chat/completions"),
            ("/v1/", None, Api::Openai, "/v1/chat/completions"),
            (
                "/v1/chat/completions",
                None,
                Api::Openai,
                "/v1/chat/completions",
            ),
            ("/team", None, Api::Openai, "/team/v1/chat/completions"),
            (
                "/v1beta/openai",
                None,
                Api::Openai,
                "/v1beta/openai/chat/completions",
            ),
            (
                "/d/chat/completions?v=2",
                None,
                Api::Openai,
                "/d/chat/completions?v=2",
            ),
            ("/v1/completions", None, Api::Completions, "/v1/completions"),
            ("/v1/responses", None, Api::Responses, "/v1/responses"),
            ("/v1/messages", None, Api::Anthropic, "/v1/messages"),
            ("/", anthropic, Api::Anthropic, "/v1/messages"),
        ];
        for (given, asked, api, path) in cases {
            let (found, url, _) = resolve(&format!("127.0.0.1:81{given}"), asked).unwrap();
            assert_eq!(
                (found, url.into()),
                (api, format!("http://127.0.0.1:81{path}"))
            );
        }
    }

    #[test]
    fn a_url_that_cannot_be_meant_is_refused() {
        assert!(resolve("", None).is_err());
        assert!(resolve("ftp://127.0.0.1", None).is_err());
        assert!(resolve("http://127.0.0.1/v1/messages", Some(Api::Openai)).is_err());
    }
}
