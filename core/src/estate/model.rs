//! A model behind an OpenAI-compatible endpoint: its prices, and the most that a request can cost.

use super::{Action, Http};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::sync::Arc;

/// Sent with a request to a priced model that sets no limit, since without one its cost has no bound.
pub const DEFAULT_MAX_TOKENS: u64 = 4_096;
/// What a server's chat template may add to a request's own text.
const TEMPLATE_TOKENS: u64 = 512;
/// An image by link is short in the request, and may be long in tokens.
const IMAGE_TOKENS: u64 = 50_000;

/// An action whose transport is `Chat`. Models have names of their own, which no `tool` step can reach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Model(pub Arc<Action>);

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Chat {
    pub http: Http,
    /// What the server calls it.
    pub model: String,
    /// Micro-dollars for a million tokens.
    pub input_price: u64,
    pub output_price: u64,
    /// The most that the model takes in one request, if its owner has said.
    pub max_input_tokens: Option<u64>,
    /// What a prompt's own settings are laid over.
    pub settings: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

impl Chat {
    pub fn price(&self, usage: Usage) -> i64 {
        let priced = |tokens: u64, price: u64| u128::from(tokens) * u128::from(price);
        let sum = priced(usage.prompt_tokens, self.input_price)
            + priced(usage.completion_tokens, self.output_price);
        sum.div_ceil(1_000_000).min(1 << 53) as i64
    }

    /// The limit that these settings put on an answer's length, if any.
    pub fn answer_limit(settings: &Map<String, Value>) -> Option<u64> {
        ["max_tokens", "max_completion_tokens"]
            .iter()
            .filter_map(|key| settings.get(*key)?.as_u64())
            .max()
            .filter(|most| *most > 0)
    }

    /// The most tokens of a request of this size. No token is shorter than a byte.
    pub fn most_usage(&self, request: &Map<String, Value>, bytes: u64) -> Usage {
        let parts = request.get("messages").and_then(Value::as_array).into_iter().flatten();
        let images = parts
            .filter_map(|message| message["content"].as_array())
            .flatten()
            .filter(|part| part["type"] == "image_url");
        let input = bytes.saturating_add(TEMPLATE_TOKENS + images.count() as u64 * IMAGE_TOKENS);
        let answers = request.get("n").and_then(Value::as_u64).unwrap_or(1).max(1);
        Usage {
            prompt_tokens: input.min(self.max_input_tokens.unwrap_or(u64::MAX)),
            completion_tokens: Self::answer_limit(request)
                .unwrap_or(DEFAULT_MAX_TOKENS)
                .saturating_mul(answers),
        }
    }
}
