//! One turn of an agent on rig, measured. The lines marked `// +` are all that it takes.
//!
//! The arguments are the file of weather reports, a question and llama-server's URL. Ctrl-C cancels
//! the turn.

mod weather;

use std::io::Write;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use goodput::{Config, Monitor, Outcome, TrackExt, Tracker}; // +
use rig_agent::agent::MultiTurnStreamItem::{self, StreamAssistantItem};
use rig_agent::agent::{AgentBuilder, StreamingResult};
use rig_agent::streaming::{Item::Event, StreamEvent};
use rig_core::providers::llamacpp::LLAMA_CPP;
use rig_core::providers::openai::{OpenAIConfig, wire::LLAMACPP};

use crate::weather::Weather;

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let reports = args.next().context("give the file of reports")?.into();
    let question = args.next().context("give a question")?;
    let url = args.next().unwrap_or("http://127.0.0.1:8080/v1".to_owned());

    let monitor = Monitor::builder(Config::from_toml(include_str!("../slo.toml"))?) // +
        .on_miss(|turn| eprintln!("\nlate: {}", serde_json::json!(turn))) // +
        .on_record(|turn| eprintln!("\nrecord: {}", serde_json::json!(turn))) // +
        .build()?; // +

    let server = OpenAIConfig::with_key(&LLAMACPP, "").with_base_url(url);
    let agent = AgentBuilder::new(server.client().chat(LLAMA_CPP))
        .tool(Weather { reports })
        .default_max_turns(4)
        .temperature(0.0)
        .max_tokens(200)
        .build();

    let turn = agent.prompt(question).stream();
    let turn = measured(turn, monitor.start()); // +
    tokio::select! {
        shown = show(turn) => shown,
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
}

async fn show(mut turn: StreamingResult) -> Result<()> {
    while let Some(item) = turn.next().await {
        if let StreamAssistantItem(Event(StreamEvent::Text { text, .. })) = item? {
            print!("{text}");
            std::io::stdout().flush()?;
        }
    }
    Ok(())
}

// + from here to the end
fn measured(turn: StreamingResult, tracker: Tracker) -> StreamingResult {
    use MultiTurnStreamItem::{FinalResponse, ToolCall, ToolResult};
    let mut pauses = Vec::new();
    Box::pin(turn.track_with(tracker, move |item, tracker| match item {
        Ok(StreamAssistantItem(Event(StreamEvent::Text { text, .. }))) => tracker.text(text),
        Ok(StreamAssistantItem(Event(StreamEvent::Arguments { json, .. }))) => tracker.text(json),
        Ok(StreamAssistantItem(Event(StreamEvent::Reasoning { .. }))) => tracker.reasoning(1),
        Ok(ToolCall { tool_call }) => pauses.push(tracker.handle().pause(&tool_call.function.name)),
        // rig gives the results only when all the tools of a step have run.
        Ok(ToolResult { .. }) => pauses.clear(),
        Ok(FinalResponse(_)) => tracker.end(Outcome::Completed),
        Ok(_) => {}
        Err(_) => tracker.end(Outcome::Failed),
    }))
}
