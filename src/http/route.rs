//! What a request's path says about it.

use std::borrow::Cow;

/// The kind of call that a path stands for in the well-known LLM APIs.
///
/// Only the end of the path counts, so a prefix such as `/openai/v1` makes no difference.
///
/// ```
/// use goodput::http::Route;
///
/// assert_eq!(Route::of("/v1/chat/completions"), Route::Generation);
/// assert_eq!(Route::of("/v2/rerank"), Route::Embedding);
/// assert_eq!(Route::of("/v1/messages/count_tokens"), Route::Other);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// A call that generates an answer: `completions`, `completion`, `responses`, `messages`, `chat`,
    /// `generate`, `infill`, `interactions`, `generateContent`, `rawPredict`, `converse`, `invoke` or
    /// `invocations`.
    ///
    /// These stream with no `stream` key: `/api/chat`, `/api/generate`, `generate_stream`,
    /// `streamGenerateContent`, `streamRawPredict`, `converse-stream` and `invoke-with-response-stream`.
    Generation,
    /// An embedding or a reranking, which generates nothing: `embeddings`, `embedding`, `embed`,
    /// `embed_all`, `embed_sparse`, `pooling`, `rerank`, `reranking`, `embedContent` or
    /// `batchEmbedContents`. So is `invoke` or `predict` on a model with `embed` or `rerank` in its name.
    Embedding,
    /// A path that is not known.
    Other,
}

impl Route {
    /// The kind of call that `path` stands for. Pass the path without its query.
    pub fn of(path: &str) -> Self {
        match action(path) {
            // Bedrock and Vertex call every kind of model in the same way.
            "invoke" | "predict" if names_embedding_model(path) => Self::Embedding,
            "completions" | "completion" | "responses" | "messages" | "chat" | "generate"
            | "infill" | "interactions" | "generateContent" | "rawPredict" | "converse"
            | "invoke" | "invocations" => Self::Generation,
            "embeddings" | "embedding" | "embed" | "embed_all" | "embed_sparse" | "rerank"
            | "reranking" | "pooling" | "embedContent" | "batchEmbedContents" => Self::Embedding,
            _ if streams_by_default(path) => Self::Generation,
            _ => Self::Other,
        }
    }
}

/// Whether a call to `path` gets a stream if its body has no `stream` key.
pub(super) fn streams_by_default(path: &str) -> bool {
    let path = path.trim_end_matches('/');
    path.ends_with("/api/chat")
        || path.ends_with("/api/generate")
        || matches!(
            action(path),
            "generate_stream"
                | "streamGenerateContent"
                | "streamRawPredict"
                | "converse-stream"
                | "invoke-with-response-stream"
        )
}

/// The model that the path of a known call names.
pub(super) fn model_in_path(path: &str) -> Option<Cow<'_, str>> {
    let model = escaped_model(path)?;
    (Route::of(path) != Route::Other).then(|| percent_decoded(model))
}

fn names_embedding_model(path: &str) -> bool {
    escaped_model(path).is_some_and(|model| model.contains("embed") || model.contains("rerank"))
}

/// Google names the model as `…/models/NAME:action`, and Bedrock as `…/model/NAME/action`.
fn escaped_model(path: &str) -> Option<&str> {
    let resource = path.trim_end_matches('/').strip_suffix(action(path))?;
    let (_, model) = match resource.strip_suffix(':') {
        Some(resource) => resource.rsplit_once("/models/")?,
        None => resource.strip_suffix('/')?.rsplit_once("/model/")?,
    };
    Some(model)
}

/// The last segment of a path, or what follows the colon in it.
fn action(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.rsplit_once(['/', ':']).map_or(path, |(_, last)| last)
}

/// AWS's SDKs escape the colons and slashes of a model's id.
fn percent_decoded(text: &str) -> Cow<'_, str> {
    if !text.contains('%') {
        return text.into();
    }
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let (mut rest, mut decoded) = (text.as_bytes(), Vec::with_capacity(text.len()));
    while let Some((&byte, after)) = rest.split_first() {
        if let [b'%', high, low, after @ ..] = rest
            && let (Some(high), Some(low)) = (digit(*high), digit(*low))
        {
            decoded.push((high * 16 + low) as u8);
            rest = after;
        } else {
            decoded.push(byte);
            rest = after;
        }
    }
    String::from_utf8_lossy(&decoded).into_owned().into()
}
