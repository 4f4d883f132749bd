//! Reads a process's snapshot and open requests over HTTP.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use futures_util::future::join_all;
use goodput::snapshot::{OpenRequest, Snapshot};
use reqwest::{Client, Url};
use serde::de::DeserializeOwned;

use super::admission::Admission;

const TIMEOUT: Duration = Duration::from_secs(5);
const MOST_BYTES: usize = 64 << 20;
/// More than a replica streams at once, so that those behind its streams are seen too. A service
/// may ignore it.
const OLDEST_REQUESTS: usize = 1000;

/// The address below which a process serves `/snapshot` and `/open-requests`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source(Url);

impl Source {
    /// A URL, `HOST:PORT` or a port of the loopback address.
    pub fn parse(text: &str) -> Result<Self, String> {
        let url = match text.trim_start_matches(':').parse::<u16>() {
            Ok(port) => format!("http://127.0.0.1:{port}"),
            Err(_) if text.contains("://") => text.to_owned(),
            Err(_) => format!("http://{text}"),
        };
        let mut url = Url::parse(&url).map_err(|error| error.to_string())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("it must start with http:// or https://".into());
        }
        let path = url.path().trim_end_matches('/');
        let below = ["/snapshot", "/metrics"].map(|page| path.strip_suffix(page));
        url.set_path(&format!("{}/", below[0].or(below[1]).unwrap_or(path)));
        Ok(Self(url))
    }

    /// Without any password.
    pub fn name(&self) -> String {
        let host = self.0.authority().rsplit('@').next().unwrap_or_default();
        format!("{host}{}", self.0.path().trim_end_matches('/'))
    }
}

pub struct Reading {
    pub snapshot: Snapshot,
    pub open: Vec<OpenRequest>,
    pub admission: Option<Admission>,
}

/// What each source gave at one time, in their order.
pub struct Round {
    pub at: Instant,
    pub readings: Vec<anyhow::Result<Reading>>,
}

pub struct Reader {
    client: Client,
    sources: Vec<Source>,
}

impl Reader {
    pub fn new(sources: Vec<Source>) -> anyhow::Result<Self> {
        #[allow(deprecated, reason = "ring is far lighter to build than its successor")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder().timeout(TIMEOUT).no_proxy();
        if sources.iter().all(|source| source.0.scheme() == "http") {
            // Plain HTTP must work where no root certificates are installed.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().context("cannot set up the HTTP client")?;
        Ok(Self { client, sources })
    }

    pub async fn read(&self) -> Round {
        let read = async |source| {
            let snapshot = self.get(source, "snapshot").await?;
            let open = format!("open-requests?limit={OLDEST_REQUESTS}");
            let open = self.get(source, &open).await?;
            // A service need not serve its metrics here.
            let metrics = self.bytes(source, "metrics").await.unwrap_or_default();
            Ok(Reading {
                snapshot,
                open,
                admission: Admission::read(&String::from_utf8_lossy(&metrics)),
            })
        };
        Round {
            at: Instant::now(),
            readings: join_all(self.sources.iter().map(read)).await,
        }
    }

    async fn get<T: DeserializeOwned>(&self, source: &Source, page: &str) -> anyhow::Result<T> {
        let body = self.bytes(source, page).await?;
        serde_json::from_slice(&body).with_context(|| format!("/{page} is not a monitor's JSON"))
    }

    async fn bytes(&self, source: &Source, page: &str) -> anyhow::Result<Vec<u8>> {
        let plain = |error: reqwest::Error| anyhow!("{}", anyhow!(error).root_cause());
        let sent = self.client.get(source.0.join(page)?).send().await;
        let mut response = sent.map_err(plain)?;
        let status = response.status();
        ensure!(
            status.is_success(),
            "/{page} answered {status}; is this the admin address?"
        );
        let mut body = Vec::new();
        while let Some(bytes) = response.chunk().await.map_err(plain)? {
            body.extend_from_slice(&bytes);
            ensure!(body.len() <= MOST_BYTES, "/{page} is larger than 64 MiB");
        }
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_people_write_it() {
        let plain = Source::parse("http://127.0.0.1:9464/").unwrap();
        for text in ["9464", ":9464", "127.0.0.1:9464", "127.0.0.1:9464/metrics"] {
            assert_eq!(Source::parse(text).unwrap(), plain, "{text}");
        }
        let below = Source::parse("https://me:secret@api/goodput/snapshot").unwrap();
        assert_eq!(below.name(), "api/goodput");
    }
}
