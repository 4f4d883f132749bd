//! One thread that answers one request at a time, behind a bounded queue.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use goodput::{Finish, RequestHandle, StageGuard};
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::model::Model;

pub enum Event {
    /// A character may take several tokens, which then come as one event.
    Text {
        text: String,
        tokens: u64,
    },
    Done {
        finish: Finish,
        tokens: u64,
    },
    Error(String),
}

pub struct Task {
    pub prompt: Vec<u32>,
    pub max_tokens: u64,
    pub ignore_eos: bool,
}

struct Job {
    task: Task,
    request: RequestHandle,
    queued: StageGuard,
    events: mpsc::UnboundedSender<Event>,
}

/// Ways to break the engine, to see what is recorded.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Faults {
    /// Make the engine's thread panic when an answer has this many tokens
    #[arg(long, value_name = "TOKENS")]
    panic_after: Option<u64>,
    /// Make the engine's thread hang when an answer has this many tokens
    #[arg(long, value_name = "TOKENS")]
    freeze_after: Option<u64>,
}

pub struct Engine {
    queue: mpsc::Sender<Job>,
}

impl Engine {
    pub fn start(model: Arc<Model>, queue_length: NonZeroUsize, faults: Faults) -> Self {
        let (queue, mut jobs) = mpsc::channel::<Job>(queue_length.get());
        thread::spawn(move || {
            while let Some(job) = jobs.blocking_recv() {
                drop(job.queued);
                let answered = generate(&model, &job.task, &job.request, &job.events, faults);
                if let Err(error) = answered {
                    // If the client has left, there is nobody to tell.
                    let _ = job.events.send(Event::Error(error.to_string()));
                }
            }
        });
        Self { queue }
    }

    /// Fails if the queue is full or the thread has died. Dropping the stream stops the work.
    pub fn submit(
        &self,
        task: Task,
        request: &RequestHandle,
    ) -> Result<UnboundedReceiverStream<Event>, TrySendError<()>> {
        let place = self.queue.try_reserve()?;
        // `max_tokens` bounds this channel, and a slow client must not hold up the engine.
        let (events, receiver) = mpsc::unbounded_channel();
        place.send(Job {
            task,
            request: request.clone(),
            queued: request.stage("queue"),
            events,
        });
        Ok(receiver.into())
    }
}

fn generate(
    model: &Model,
    task: &Task,
    request: &RequestHandle,
    events: &mpsc::UnboundedSender<Event>,
    faults: Faults,
) -> Result<()> {
    if events.is_closed() {
        return Ok(());
    }
    let mut sequence = model.sequence();
    let prefill = request.stage("prefill");
    let mut token = sequence.step(&task.prompt)?;
    drop(prefill);

    let mut decoder = model.tokenizer.decode_stream(true);
    let (mut generated, mut unsent) = (0, 0);
    let finish = loop {
        if token == model.turn_end && !task.ignore_eos {
            break Finish::Stop;
        }
        assert!(
            faults.panic_after != Some(generated),
            "--panic-after was given"
        );
        if faults.freeze_after == Some(generated) {
            thread::sleep(Duration::MAX);
        }
        generated += 1;
        unsent += 1;
        if let Some(text) = decoder.step(token).map_err(|e| anyhow!(e))? {
            let tokens = std::mem::take(&mut unsent);
            let _ = events.send(Event::Text { text, tokens });
        }
        if generated == task.max_tokens || events.is_closed() {
            break Finish::Length;
        }
        token = sequence.step(&[token])?;
    };
    let _ = events.send(Event::Done {
        finish,
        tokens: generated,
    });
    Ok(())
}
