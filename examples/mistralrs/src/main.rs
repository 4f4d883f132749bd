//! Measures the streams of mistral.rs. `observe` is all the glue that it takes.
//!
//! The one argument is a model's name on Hugging Face, or a folder with its files.

use std::io::Write;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use goodput::{Monitor, Outcome, Slo, ThinkSplitter, TrackExt, Tracker, Usage};
use mistralrs::{
    Model, ModelDType, Request, RequestBuilder, Response, TextMessageRole, TextModelBuilder,
};

use crate::Mishap::{EngineDies, ReaderLeaves};

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const CHUNKS_BEFORE_MISHAP: usize = 4;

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
                if let Some(answer) = content.filter(|text| !think.is_reasoning(text)) {
                    tracker.text(answer);
                } else if delta.tool_calls.is_some() {
                    tracker.tokens(1);
                } else if content.or(reasoning).is_some() {
                    tracker.reasoning(1);
                }
                if let Some(word) = &choice.finish_reason {
                    tracker.handle().set_finish_word(word);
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

/// What goes wrong once the reader has had `CHUNKS_BEFORE_MISHAP`.
enum Mishap {
    ReaderLeaves,
    EngineDies,
}

struct Question {
    id: &'static str,
    text: String,
    max_tokens: usize,
    mishap: Option<Mishap>,
}

async fn ask(model: &Model, monitor: &Monitor, question: Question) -> Result<()> {
    println!("\n{}", question.id);
    let chat = RequestBuilder::new()
        .add_message(TextMessageRole::User, question.text)
        .set_deterministic_sampler()
        .set_sampler_max_len(question.max_tokens);

    let mut tracker = monitor.start();
    let stream = model.stream_chat_request(chat).await;
    let stream = stream.inspect_err(|_| tracker.end(Outcome::Failed))?;
    let mut think = ThinkSplitter::new();
    let mut stream = stream.track_with(tracker, |item, tracker| observe(item, &mut think, tracker));
    let request = stream.handle().set_id(question.id).clone();

    match question.mishap {
        None => show(stream).await?,
        Some(ReaderLeaves) => show(stream.take(CHUNKS_BEFORE_MISHAP)).await?,
        Some(EngineDies) => {
            show(stream.by_ref().take(CHUNKS_BEFORE_MISHAP)).await?;
            // The engine's thread ends, and the stream ends with no error and no finish reason.
            let engine = model.inner().get_sender(None)?;
            let sent = engine.send(Request::Terminate).await;
            sent.ok().context("the engine has ended already")?;
            show(stream).await?;
        }
    }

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
    for (id, text, max_tokens, mishap) in [
        ("whole", capital.to_owned(), 64, None),
        ("out-of-tokens", story.to_owned(), 12, None),
        ("reader-leaves", story.to_owned(), 64, Some(ReaderLeaves)),
        ("prompt-too-long", story.repeat(2000), 64, None),
        ("engine-dies", story.to_owned(), 64, Some(EngineDies)),
    ] {
        let question = Question {
            id,
            text,
            max_tokens,
            mishap,
        };
        ask(&model, &monitor, question).await?;
    }
    println!("\n{}", monitor.snapshot());
    Ok(())
}
