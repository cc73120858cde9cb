//! The expressions of the task language: `$ _`, `$ _.field` and plain text.
//!
//! Text that the full language would compute is refused, never passed on as if it were a literal.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    Text(String),
    /// `_`, then these fields in turn.
    Path(Vec<String>),
}

impl Expr {
    pub fn parse(source: &str) -> Result<Self, String> {
        let source = source.trim();
        let Some(code) = source.strip_prefix("$ ") else {
            return if is_computed(source) {
                Err(format!("`{source}` is a template, and templates are not supported"))
            } else {
                Ok(Self::Text(source.to_owned()))
            };
        };
        let mut parts = code.trim().split('.');
        let root = parts.next();
        let fields: Vec<String> = parts.map(str::to_owned).collect();
        if root == Some("_") && fields.iter().all(|field| is_field_name(field)) {
            Ok(Self::Path(fields))
        } else {
            Err(format!("the expression `{}` is not supported", code.trim()))
        }
    }

    /// Whether the value is `_` itself, which a caller can share instead of copying.
    pub fn is_identity(&self) -> bool {
        matches!(self, Self::Path(fields) if fields.is_empty())
    }

    pub fn eval(&self, input: &Value) -> Result<Value, String> {
        let fields = match self {
            Self::Text(text) => return Ok(Value::String(text.clone())),
            Self::Path(fields) => fields,
        };
        let mut value = input;
        for (depth, field) in fields.iter().enumerate() {
            value = value.get(field).ok_or_else(|| {
                let walked: String = fields[..depth].iter().flat_map(|field| [".", field]).collect();
                format!("`_{walked}` has no field `{field}`")
            })?;
        }
        Ok(value.clone())
    }
}

/// Julep evaluates f-string syntax and its older expression forms without the `$ ` mark.
fn is_computed(text: &str) -> bool {
    text.contains(['{', '}', '\\'])
        || text == "_"
        || text.starts_with("_.")
        || (text.starts_with('[') || text.starts_with("_[")) && text.ends_with(']')
        || text.contains("inputs[")
        || text.contains("outputs[")
}

fn is_field_name(name: &str) -> bool {
    name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn eval(source: &str) -> Result<Value, String> {
        Expr::parse(source)?.eval(&json!({"order": {"id": 7}}))
    }

    #[test]
    fn paths_read_the_input() {
        assert_eq!(eval("$ _"), Ok(json!({"order": {"id": 7}})));
        assert_eq!(eval("  $ _.order.id\n"), Ok(json!(7)));
        assert_eq!(eval("$ _.order.total"), Err("`_.order` has no field `total`".into()));
    }

    #[test]
    fn plain_text_stays_text() {
        assert_eq!(eval("42"), Ok(json!("42")));
        assert_eq!(eval("$5 off"), Ok(json!("$5 off")));
    }

    #[test]
    fn what_the_full_language_computes_is_refused() {
        for source in ["$ 1 + 2", "$ _._private", "$ _.", "Hi {_.name}", "_.name", "[1]", "a\\n", "inputs[0]"]
        {
            assert!(Expr::parse(source).is_err(), "{source}");
        }
    }
}
