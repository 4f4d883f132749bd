//! The headers of every request, and the secrets among them.

use anyhow::{Context, ensure};
use http::header::{
    ACCEPT, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;

use super::api::Api;

/// Reads the `--header` options. No message repeats one, since it may hold a secret.
pub fn parse(options: &[String]) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (number, option) in (1..).zip(options) {
        let split = option.split_once(':');
        let split = split.and_then(|(name, value)| Some((name.trim().parse().ok()?, value)));
        let (name, value): (HeaderName, _) =
            split.with_context(|| format!("--header number {number} is not 'NAME: VALUE'"))?;
        ensure!(
            name != CONTENT_LENGTH && name != TRANSFER_ENCODING,
            "--header cannot set {name}, which depends on each request's body"
        );
        let value = secret(value.trim())
            .with_context(|| format!("--header {name} holds characters that a header cannot"))?;
        headers.try_append(name, value)?;
    }
    Ok(headers)
}

pub fn usual(api: Api, url: &Url, key: Option<&str>) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let agent = concat!("goodput/", env!("CARGO_PKG_VERSION"));
    headers.insert(USER_AGENT, HeaderValue::from_static(agent));
    headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if url.scheme() == "http" {
        // The server then closes first, so this side does not run out of ports.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if api == Api::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = key {
        const BAD_KEY: &str = "the API key holds characters that a header cannot";
        if api == Api::Anthropic {
            headers.insert("x-api-key", secret(key).context(BAD_KEY)?);
        }
        // vLLM and SGLang read only this one, whatever the API. To Anthropic it is another login.
        if api != Api::Anthropic || url.host_str() != Some("api.anthropic.com") {
            let bearer = secret(&format!("Bearer {key}")).context(BAD_KEY)?;
            headers.insert(AUTHORIZATION, bearer);
        }
    }
    Ok(headers)
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_anthropics_own_host_is_spared_the_bearer_key() {
        for (url, has_bearer) in [
            ("https://api.anthropic.com/v1/messages", false),
            ("http://127.0.0.1:8000/v1/messages", true),
        ] {
            let url = url.parse().unwrap();
            let headers = usual(Api::Anthropic, &url, Some("k")).unwrap();
            assert_eq!(headers["x-api-key"], "k");
            assert_eq!(headers.contains_key(AUTHORIZATION), has_bearer);
        }
    }
}
