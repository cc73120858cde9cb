//! A value whose strings are expressions, parsed once.

use crate::{Json, limits};
use countersign_expr::{Env, Expr};

#[derive(Clone, Debug)]
pub enum Template {
    Literal(Json),
    Expr(Expr),
    /// Text that does not parse, where Julep accepts the task and fails only if the step is reached.
    Broken(String),
    List(Vec<Template>),
    /// Each key as JSON text.
    Map(Vec<(Json, Template)>),
}

fn explain(error: countersign_expr::Error) -> String {
    error.to_string()
}

impl Template {
    /// Whether it takes `_` whole, without evaluating anything.
    pub fn has_identity(&self) -> bool {
        match self {
            Self::Expr(expr) => expr.is_identity(),
            Self::List(items) => items.iter().any(Self::has_identity),
            Self::Map(entries) => entries.iter().any(|(_, value)| value.has_identity()),
            Self::Literal(_) | Self::Broken(_) => false,
        }
    }

    /// `input` is `_`, which is shared instead of copied where it is the whole value.
    pub fn eval(&self, input: &Json, env: &Env) -> Result<Json, String> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Expr(expr) if expr.is_identity() => Ok(input.clone()),
            _ => {
                let mut text = String::with_capacity(128);
                self.write(input, env, &mut text)?;
                Json::from_text(text)
            }
        }
    }

    fn write(&self, input: &Json, env: &Env, out: &mut String) -> Result<(), String> {
        match self {
            Self::Literal(value) => out.push_str(value.text()),
            Self::Expr(expr) if expr.is_identity() => out.push_str(input.text()),
            Self::Expr(expr) => out.push_str(&expr.eval(env).map_err(explain)?),
            Self::Broken(why) => return Err(why.clone()),
            Self::List(items) => {
                out.push('[');
                for (position, item) in items.iter().enumerate() {
                    out.push_str(if position == 0 { "" } else { "," });
                    item.write(input, env, out)?;
                }
                out.push(']');
            }
            Self::Map(entries) => {
                out.push('{');
                for (position, (key, value)) in entries.iter().enumerate() {
                    out.extend([if position == 0 { "" } else { "," }, key.text(), ":"]);
                    value.write(input, env, out)?;
                }
                out.push('}');
            }
        }
        if out.len() > limits::COMPUTED_BYTES {
            return Err(format!("the value is larger than the limit of {} bytes", limits::COMPUTED_BYTES));
        }
        Ok(())
    }

    pub fn is_true(&self, input: &Json, env: &Env) -> Result<bool, String> {
        match self {
            Self::Expr(expr) => expr.eval_truth(env).map_err(explain),
            _ => {
                Ok(!["false", "null", "0", "0.0", "\"\"", "[]", "{}"]
                    .contains(&self.eval(input, env)?.text()))
            }
        }
    }

    /// The items of any iterable, as a list.
    pub fn items(&self, input: &Json, env: &Env) -> Result<Json, String> {
        match self {
            Self::Expr(expr) if expr.is_identity() && input.text().starts_with('[') => Ok(input.clone()),
            Self::Expr(expr) => Json::from_text(expr.eval_items(env).map_err(explain)?),
            _ => Some(self.eval(input, env)?)
                .filter(|list| list.text().starts_with('['))
                .ok_or("a loop needs a list".into()),
        }
    }
}
