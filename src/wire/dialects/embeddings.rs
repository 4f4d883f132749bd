//! Embeddings and rerankings: answers that generate nothing, and so have no chunk and no finish.

use crate::wire::answer::Answer;
use crate::wire::json::{Json, Kind};
use crate::wire::output::Counts;

#[derive(Clone, Copy, Debug)]
pub(in crate::wire) enum Shape {
    OpenAi,
    OtherEmbeddings,
    Reranking,
}

impl Shape {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai-embeddings",
            Self::OtherEmbeddings => "embeddings",
            Self::Reranking => "rerank",
        }
    }
}

/// A body is only taken for one of these if it holds a vector or a score. `is_element` says that
/// the body is an array, and `json` its first element.
pub(super) fn recognise(json: Json<'_>, is_element: bool) -> Option<Shape> {
    let first_of = |key| json.get(key).items().next().unwrap_or_default();
    if has_vector(first_of("data")) || first_of("data").get("object").word() == b"pooling" {
        Some(Shape::OpenAi)
    } else if has_vector(json)
        || has_vector(first_of("predictions"))
        || (is_element && is_vector_or_matrix(json))
    {
        Some(Shape::OtherEmbeddings)
    } else if has_score(first_of("results"))
        || has_score(first_of("data"))
        || (is_element && has_score(json))
    {
        Some(Shape::Reranking)
    } else {
        None
    }
}

fn has_vector(holder: Json<'_>) -> bool {
    holder.get("embedding").is_filled() || holder.get("embeddings").is_filled()
}

fn is_vector_or_matrix(json: Json<'_>) -> bool {
    // A sparse vector has an object for each of its values.
    let holds_numbers = |item: Json<'_>| item.numbers() > 0 || item.get("value").is(Kind::Number);
    json.numbers() > 0 || json.items().next().is_some_and(holds_numbers)
}

fn has_score(result: Json<'_>) -> bool {
    result.get("index").is(Kind::Number)
        && ["relevance_score", "relevanceScore", "score"]
            .iter()
            .any(|key| result.get(key).is(Kind::Number))
}

pub(super) fn read(json: Json<'_>, answer: &mut Answer) {
    answer.mark_document();
    answer.mark_generates_nothing();
    answer.name_model(|| json.get("model"));
    let (usage, meta) = (json.get("usage"), json.get("meta"));
    let input = [
        usage.get("prompt_tokens"),
        usage.get("total_tokens"),
        meta.get("tokens").get("input_tokens"),
        meta.get("billed_units").get("input_tokens"),
        json.get("usageMetadata").get("promptTokenCount"),
        json.get("prompt_eval_count"),
        json.get("inputTextTokenCount"),
    ];
    answer.report(Counts {
        input: input.into_iter().find_map(Json::count),
        ..Counts::default()
    });
    answer.end_if_whole();
}
