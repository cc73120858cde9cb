//! A JSON Schema that an owner or author wrote, compiled on first use. Remote references are never fetched.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Schema {
    source: Value,
    #[serde(skip)]
    compiled: Arc<OnceLock<Result<jsonschema::Validator, String>>>,
}

impl Schema {
    pub fn new(mut source: Value) -> Self {
        source.sort_all_objects();
        Self { source, compiled: Arc::default() }
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    pub fn defect(&self) -> Option<&String> {
        self.validator().as_ref().err()
    }

    pub(crate) fn read(node: &crate::source::Node) -> Option<Self> {
        let schema = Self::new(node.value.clone());
        match schema.validator() {
            Ok(_) => Some(schema),
            Err(cause) => node.refuse(
                format!("this is not a usable JSON Schema: {cause}"),
                "write a self-contained schema, such as `{type: object, required: [version]}`",
            ),
        }
    }

    fn validator(&self) -> &Result<jsonschema::Validator, String> {
        self.compiled
            .get_or_init(|| jsonschema::validator_for(&self.source).map_err(|cause| cause.to_string()))
    }

    pub fn check(&self, input: &Value) -> Result<(), String> {
        let validator = self.validator().as_ref().map_err(String::clone)?;
        let problems: Vec<String> = validator
            .iter_errors(input)
            .take(10)
            .map(|problem| format!("input{}: {}", problem.instance_path(), problem.masked()))
            .collect();
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Schema {}
