//! Finds a wrong URL, key or model before a run, not during it.
//!
//! The server may still be busy after a run. So the trial is repeated, for as long as `--timeout`
//! after a 429, 502, 503 or 504, and otherwise three times.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use goodput::{Monitor, Outcome, Slo};
use http::Method;
use serde::Deserialize;

use super::body::{Ask, Template};
use super::exchange::{Requester, Trouble, causes};
use crate::load::traffic::Message;

/// Some servers refuse a smaller limit.
const PROBE_TOKENS: u32 = 16;
const MAX_LIST_BYTES: usize = 8 << 20;
const MODELS_NAMED: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How often a server that has answered before is tried, however it fails.
const FEWEST_TRIES: u32 = 4;

/// Sends a short request, which is not recorded. Ctrl-C is left for the caller to notice.
///
/// A server that `has_served` a run may still be working off its overload. It is tried again, and
/// for as long as `--timeout` if it says that it is busy.
pub async fn probe(
    requester: &Requester,
    template: &Template,
    has_served: bool,
) -> anyhow::Result<()> {
    let monitor = Monitor::builder(Slo::builder().completion_only().build()?)
        .manual_upkeep()
        .build()?;
    let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
    for tries in 1.. {
        let body = template.fill(Ask {
            messages: vec![Message::new("user", "Say hello.")],
            max_tokens: PROBE_TOKENS,
            prompt: None,
            streamed: None,
        });
        let (tracker, now) = (monitor.start(), Instant::now());
        let trouble = requester.exchange(tracker, now, "goodput-probe", body, None);
        let Some(trouble) = (trouble.await).filter(|found| !found.is_interruption) else {
            break;
        };
        let may_recover = is_busy(&trouble) && began.elapsed() < requester.timeout();
        if !has_served || (tries >= FEWEST_TRIES && !may_recover) {
            let url = requester.endpoint.shown_url();
            let ending = format!("a trial request to {url} ended with {trouble}");
            return Err(anyhow!(trouble.message).context(ending));
        }
        if tokio::time::timeout(pause, requester.halt(Instant::now() + requester.timeout())).await
            == Ok(Outcome::Cancelled)
        {
            break;
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    Ok(())
}

fn is_busy(trouble: &Trouble) -> bool {
    matches!(trouble.outcome, Outcome::Rejected | Outcome::TimedOut) || trouble.status == Some(502)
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
        outcome = requester.halt(Instant::now() + requester.timeout()) => Err(outcome.to_string()),
    };
    let secrets = &requester.endpoint.secrets;
    let mut names = listed
        .map_err(|said| anyhow!(secrets.quote(&said)))
        .with_context(|| {
            format!(
                "without --model, the server of {} was asked for its models",
                requester.endpoint.shown_url()
            )
        })?;
    if names.len() != 1 {
        let some = secrets.quote(&names[..names.len().min(MODELS_NAMED)].join(", "));
        bail!(
            "give --model: the server lists {} models ({some})",
            names.len()
        );
    }
    let name = names.remove(0);
    ensure!(
        secrets.hide_in(&name) == name,
        "give --model: the name that the server lists holds a secret of the request"
    );
    Ok(name)
}

async fn list_models(requester: &Requester) -> Result<Vec<String>, String> {
    let endpoint = &requester.endpoint;
    let request = endpoint.request(&requester.client, Method::GET, &endpoint.models_url);
    let mut response = request.send().await.map_err(causes)?;
    let mut body = Vec::new();
    while body.len() < MAX_LIST_BYTES
        && let Some(bytes) = response.chunk().await.map_err(causes)?
    {
        body.extend_from_slice(&bytes);
    }
    let advice = endpoint.advice_for(response.status().as_u16());
    match serde_json::from_slice::<List>(&body) {
        Ok(list) => Ok(list.data.into_iter().map(|model| model.id).collect()),
        Err(_) => Err(format!(
            "{}{}: {}",
            response.status(),
            advice.map(|it| format!(" ({it})")).unwrap_or_default(),
            String::from_utf8_lossy(&body)
        )),
    }
}
