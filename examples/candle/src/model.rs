//! A Llama-architecture chat model on the CPU. Nothing here knows of `goodput`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use hf_hub::HFClientSync;
use serde::Deserialize;
use tokenizers::Tokenizer;

/// Chat models are trained with one, and ramble without.
const DEFAULT_SYSTEM_PROMPT: &str = "You are a helpful AI assistant.";

#[derive(Debug, Deserialize)]
pub struct Message {
    role: String,
    content: String,
}

pub struct Model {
    llama: Llama,
    empty_cache: Cache,
    pub tokenizer: Tokenizer,
    pub context_length: usize,
    /// Whether a prompt ends with `<think>`, as the templates of some reasoning models have it.
    pub opens_think: bool,
    turn_start: u32,
    pub turn_end: u32,
}

impl Model {
    /// Loads from a folder, or else from the Hugging Face model of that name.
    pub fn load(source: &str, opens_think: bool) -> Result<Self> {
        let read = |file| -> Result<Vec<u8>> {
            let path = locate(source, file)?;
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let config: LlamaConfig =
            serde_json::from_slice(&read("config.json")?).context("not a Llama configuration")?;
        let config = config.into_config(false);
        let mut tokenizer =
            Tokenizer::from_bytes(read("tokenizer.json")?).map_err(|e| anyhow!(e))?;
        // A user who types a turn marker gets its letters, not a new turn.
        tokenizer.set_encode_special_tokens(true);
        let marker = |text| {
            let id = tokenizer.token_to_id(text);
            id.with_context(|| format!("not a ChatML model: it has no token {text}"))
        };
        let weights = read("model.safetensors")?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
        Ok(Self {
            turn_start: marker("<|im_start|>")?,
            turn_end: marker("<|im_end|>")?,
            llama: Llama::load(weights, &config)?,
            empty_cache: Cache::new(true, DType::F32, &config, &Device::Cpu)?,
            context_length: config.max_position_embeddings,
            opens_think,
            tokenizer,
        })
    }

    /// The conversation in ChatML, up to where the assistant's answer begins.
    pub fn prompt(&self, messages: &[Message]) -> Result<Vec<u32>> {
        let encode = |text: &str| -> Result<Vec<u32>> {
            let encoding = self.tokenizer.encode(text, false).map_err(|e| anyhow!(e))?;
            Ok(encoding.get_ids().to_vec())
        };
        let has_system = messages.first().is_some_and(|first| first.role == "system");
        let default_turn = (!has_system).then_some(("system", DEFAULT_SYSTEM_PROMPT));
        let turns = messages.iter().map(|turn| (&*turn.role, &*turn.content));
        let mut prompt = Vec::new();
        for (role, content) in default_turn.into_iter().chain(turns) {
            prompt.push(self.turn_start);
            prompt.extend(encode(&format!("{role}\n{content}"))?);
            prompt.push(self.turn_end);
            prompt.extend(encode("\n")?);
        }
        prompt.push(self.turn_start);
        prompt.extend(encode("assistant\n")?);
        if self.opens_think {
            prompt.extend(encode("<think>\n")?);
        }
        Ok(prompt)
    }

    pub fn sequence(&self) -> Sequence<'_> {
        Sequence {
            llama: &self.llama,
            cache: self.empty_cache.clone(),
            length: 0,
        }
    }
}

/// The tokens that the model has seen of one conversation.
pub struct Sequence<'a> {
    llama: &'a Llama,
    cache: Cache,
    length: usize,
}

impl Sequence<'_> {
    /// Appends `tokens`, and returns the likeliest next one.
    pub fn step(&mut self, tokens: &[u32]) -> Result<u32> {
        let input = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        let logits = self.llama.forward(&input, self.length, &mut self.cache)?;
        self.length += tokens.len();
        Ok(logits.squeeze(0)?.argmax(0)?.to_scalar()?)
    }
}

fn locate(source: &str, file: &str) -> Result<PathBuf> {
    let folder = Path::new(source);
    if folder.is_dir() {
        return Ok(folder.join(file));
    }
    ensure!(!source.starts_with(['/', '.']), "no such folder");
    let (owner, name) = hf_hub::split_id(source);
    let repository = HFClientSync::new()?.model(owner, name);
    let download = repository.download_file().filename(file).send();
    download.with_context(|| format!("no such folder, and cannot download {file}"))
}
