//! Measures the streams of mistral.rs. `observe` is all the glue that it takes.
//!
//! The one argument is a model's name on Hugging Face, or a folder with its files.

use std::io::Write;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use goodput::{Finish, Monitor, Outcome, Slo, ThinkSplitter, TrackExt, Tracker, Usage};
use mistralrs::{Model, ModelDType, RequestBuilder, Response, TextMessageRole, TextModelBuilder};

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Tells the tracker what one item of a mistral.rs chat stream means.
///
/// mistral.rs sets reasoning apart only if the chat template has tags for it, so `think` looks for
/// them in the content too.
fn observe(response: &Response, think: &mut ThinkSplitter, tracker: &mut Tracker) {
    match response {
        Response::Chunk(chunk) => {
            for choice in &chunk.choices {
                let delta = &choice.delta;
                let [content, reasoning] = [&delta.content, &delta.reasoning_content]
                    .map(|text| text.as_deref().filter(|text| !text.is_empty()));
                let answers = content.is_some_and(|text| !think.is_reasoning(text));
                if answers || delta.tool_calls.is_some() {
                    tracker.tokens(1);
                } else if content.or(reasoning).is_some() {
                    tracker.reasoning(1);
                }
                match choice.finish_reason.as_deref() {
                    None => {}
                    Some("stop" | "tool_calls") => tracker.finish_reason(Finish::Stop),
                    Some("length") => tracker.finish_reason(Finish::Length),
                    Some("canceled") => tracker.end(Outcome::CutOff),
                    Some(_) => tracker.finish_reason(Finish::Other),
                }
            }
            if let Some(usage) = &chunk.usage {
                let usage = Usage::new()
                    .input(usage.prompt_tokens as u64)
                    .output(usage.completion_tokens as u64);
                tracker.handle().set_usage(usage);
            }
        }
        Response::ValidationError(_) => tracker.end(Outcome::Invalid),
        Response::ModelError(..) | Response::InternalError(_) => tracker.end(Outcome::Failed),
        _ => {}
    }
}

struct Question {
    id: &'static str,
    text: String,
    max_tokens: usize,
    /// The reader leaves after this many chunks.
    patience: usize,
}

async fn ask(model: &Model, monitor: &Monitor, question: Question) -> Result<()> {
    println!("\n{}", question.id);
    let chat = RequestBuilder::new()
        .add_message(TextMessageRole::User, question.text)
        .set_deterministic_sampler()
        .set_sampler_max_len(question.max_tokens);

    let mut tracker = monitor.start();
    let request = tracker.handle().clone();
    request.set_id(question.id);
    let stream = model.stream_chat_request(chat).await;
    let stream = stream.inspect_err(|_| tracker.end(Outcome::Failed))?;
    let mut think = ThinkSplitter::new();
    let stream = stream.track_with(tracker, |item, tracker| observe(item, &mut think, tracker));
    show(stream.take(question.patience)).await?;

    let settled = request.settled().context("the request is still open")?;
    println!("\nverdict: {}", settled.verdict());
    println!("record: {}", serde_json::to_string(settled)?);
    Ok(())
}

async fn show(responses: impl StreamExt<Item = Response>) -> Result<()> {
    let mut responses = pin!(responses);
    while let Some(response) = responses.next().await {
        match response {
            Response::Chunk(chunk) => {
                for choice in chunk.choices {
                    print!("{}", choice.delta.content.unwrap_or_default());
                }
            }
            Response::ValidationError(error) | Response::InternalError(error) => print!("{error}"),
            Response::ModelError(error, _) => print!("{error}"),
            _ => {}
        }
        std::io::stdout().flush()?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let source = std::env::args().nth(1).unwrap_or(DEFAULT_MODEL.to_owned());
    let model = TextModelBuilder::new(&source)
        .with_dtype(ModelDType::F32)
        .with_force_cpu()
        .build()
        .await
        .with_context(|| format!("cannot load {source}"))?;

    // Limits for a small model on a CPU.
    let slo = Slo::builder()
        .ttft(Duration::from_secs(5))
        .ttfa(Duration::from_secs(30))
        .tpot(Duration::from_millis(500))
        .max_gap(Duration::from_secs(5))
        .build()?;
    let monitor = Monitor::new(slo)?;

    let (capital, story) = ("What is the capital of France?", "Tell me a long story.");
    for (id, text, max_tokens, patience) in [
        ("whole", capital.to_owned(), 64, usize::MAX),
        ("out-of-tokens", story.to_owned(), 12, usize::MAX),
        ("reader-leaves", story.to_owned(), 64, 4),
        ("prompt-too-long", story.repeat(2000), 64, usize::MAX),
    ] {
        let question = Question {
            id,
            text,
            max_tokens,
            patience,
        };
        ask(&model, &monitor, question).await?;
    }
    println!("\n{}", monitor.snapshot());
    Ok(())
}
