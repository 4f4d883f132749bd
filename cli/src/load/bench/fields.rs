//! The fields that servers take in a request: OpenAI's and Anthropic's APIs, vLLM, SGLang and
//! llama.cpp.

/// Numbers and keywords, which say how the load was made and nothing of who made it.
const SETTINGS: &str = "add_generation_prompt add_special_tokens background best_of cache_control \
    cache_prompt continue_final_message dry_allowed_length dry_base dry_multiplier \
    dry_penalty_last_n dynatemp_exponent dynatemp_range echo frequency_penalty ignore_eos include \
    include_reasoning include_stop_str_in_output inference_geo length_penalty logprobs \
    max_completion_tokens max_output_tokens max_tokens max_tool_calls min_keep min_p min_tokens \
    mirostat mirostat_eta mirostat_tau modalities model n n_keep n_predict n_probs no_stop_trim \
    parallel_tool_calls presence_penalty priority prompt_cache_retention prompt_logprobs reasoning \
    reasoning_effort reasoning_format repeat_last_n repeat_penalty repetition_penalty \
    return_token_ids samplers seed separate_reasoning service_tier skip_special_tokens \
    spaces_between_special_tokens speed stop_token_ids store stream stream_interval \
    stream_options stream_reasoning temperature thinking thinking_token_budget timings_per_token \
    top_k top_logprobs top_n_sigma top_p truncate_prompt_tokens truncation typical_p \
    use_beam_search verbosity xtc_probability xtc_threshold";

/// These can hold a part of a prompt, or name a person.
const CONTENTS: &str = "allowed_token_ids audio bad_words cache_salt chat_template \
    chat_template_kwargs container context_management conversation documents ebnf function_call \
    functions grammar instructions json_schema logit_bias lora lora_path mcp_servers metadata \
    mm_processor_kwargs output_config prediction previous_response_id prompt_cache_key regex \
    response_format safety_identifier stop stop_regex stop_sequences structured_outputs suffix \
    system text tool_choice tools user vllm_xargs web_search_options";

/// Whether the field's value may be saved with a run's facts.
pub fn is_setting(name: &str) -> bool {
    SETTINGS.split(' ').any(|known| known == name)
}

pub fn is_taken_by_a_server(name: &str) -> bool {
    is_setting(name) || CONTENTS.split(' ').any(|known| known == name)
}
