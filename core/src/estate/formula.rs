//! An owner's expression over a call's arguments, which are its `_`.

use crate::Json;
use crate::source::{Node, Problem};
use countersign_expr::{Env, Expr};
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Formula {
    pub source: String,
    #[serde(skip)]
    parsed: OnceLock<Option<Expr>>,
}

impl Formula {
    pub(super) fn read(node: &Node) -> Option<Self> {
        let source = node.name(crate::limits::DESCRIPTION_CHARS)?.trim();
        let problem = match Expr::parse_code(source) {
            Ok(parsed) => parsed
                .free_names()
                .iter()
                .find(|name| *name != "_" && *name != "tool")
                .map(|name| format!("the name `{name}` is not defined")),
            Err(error) => Some(error.to_string()),
        };
        match problem {
            Some(problem) => node.report(
                Problem::BadExpression,
                problem,
                "the call's arguments are `_`, as in `$ _.amount > 50`",
            ),
            None => Some(Self { source: source.trim_start_matches("$ ").into(), parsed: OnceLock::new() }),
        }
    }

    /// Its value as JSON. `None` if it fails or reads the clock or the seed, which no guard may take for a yes.
    pub(super) fn value(&self, arguments: &Json, tool: Option<&str>) -> Option<String> {
        let parsed = self.parsed.get_or_init(|| Expr::parse_code(&self.source).ok()).as_ref()?;
        let spent = Default::default();
        let names = |name: &str| match name {
            "_" => arguments.data(),
            "tool" => Json::of(&tool).data(),
            _ => None,
        };
        parsed
            .eval(&Env { names: &names, now_ms: 0, seed: 0, spent: &spent })
            .ok()
            .filter(|_| !spent.chance.get())
    }
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Formula {}
