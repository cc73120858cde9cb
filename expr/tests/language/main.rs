//! Tests of the expression language through its public interface.

mod corpus;
mod differential;
mod examples;

use countersign_expr::{Data, Env, Error, Expr};

/// Evaluates a string of a task, with `_` given as JSON.
fn eval_with(text: &str, input: &str) -> Result<String, Error> {
    let input = Data::from_json(input)?;
    let names = |name: &str| (name == "_").then(|| input.clone());
    Expr::parse(text)?.eval(&Env { names: &names, now_ms: 0, seed: 0, spent: &Default::default() })
}

fn eval(code: &str) -> Result<String, Error> {
    eval_with(&format!("$ {code}"), "null")
}
