//! Finds a wrong URL, key or model before a run, not during it.

use std::time::Instant;

use anyhow::{Context, bail};
use goodput::{Monitor, Outcome, Slo};
use serde::Deserialize;

use super::body::Template;
use super::exchange::{Requester, causes};
use super::prompt_file::Message;

/// Some servers refuse a smaller limit.
const PROBE_TOKENS: u32 = 16;
const MAX_LIST_BYTES: usize = 8 << 20;
const MODELS_NAMED: usize = 8;

/// Sends one short request, which is not recorded. Ctrl-C is left for the caller to notice.
pub async fn probe(requester: &Requester, template: &Template) -> anyhow::Result<()> {
    let monitor = Monitor::builder(Slo::builder().completion_only().build()?)
        .manual_upkeep()
        .build()?;
    let body = template.fill(vec![Message::user("Say hello.".into())], PROBE_TOKENS);
    match requester
        .exchange(monitor.start(), Instant::now(), "goodput-probe", body)
        .await
    {
        Some(trouble) if trouble.outcome != Outcome::Cancelled => {
            bail!(
                "a trial request to {} ended with {trouble}",
                requester.endpoint.shown_url()
            )
        }
        _ => Ok(()),
    }
}

#[derive(Deserialize)]
struct List {
    data: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
}

/// The one model that the server lists.
pub async fn only_model(requester: &Requester) -> anyhow::Result<String> {
    let listed = tokio::select! {
        listed = list_models(requester) => listed,
        outcome = requester.halt(Instant::now()) => Err(outcome.to_string()),
    };
    let mut names = listed
        .map_err(|said| anyhow::anyhow!(requester.endpoint.quote(&said)))
        .with_context(|| {
            format!(
                "without --model, the server of {} was asked for its models",
                requester.endpoint.shown_url()
            )
        })?;
    if names.len() != 1 {
        let some = requester
            .endpoint
            .quote(&names[..names.len().min(MODELS_NAMED)].join(", "));
        bail!(
            "give --model: the server lists {} models ({some})",
            names.len()
        );
    }
    Ok(names.remove(0))
}

async fn list_models(requester: &Requester) -> Result<Vec<String>, String> {
    let request = requester.client.get(requester.endpoint.models_url.clone());
    let mut response = request.send().await.map_err(causes)?;
    let mut body = Vec::new();
    while body.len() < MAX_LIST_BYTES
        && let Some(bytes) = response.chunk().await.map_err(causes)?
    {
        body.extend_from_slice(&bytes);
    }
    match serde_json::from_slice::<List>(&body) {
        Ok(list) => Ok(list.data.into_iter().map(|model| model.id).collect()),
        Err(_) => Err(format!(
            "{}: {}",
            response.status(),
            String::from_utf8_lossy(&body)
        )),
    }
}
