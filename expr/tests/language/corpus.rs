//! Model-written cases, with the values that Julep gives for them.

use countersign_expr::{Data, Env, Error, Expr};
use serde_json::Value;

fn evaluate(template: &Value, env: &Env) -> Result<Value, Error> {
    match template {
        Value::String(text) => Ok(serde_json::from_str(&Expr::parse(text)?.eval(env)?).unwrap()),
        Value::Array(items) => items.iter().map(|item| evaluate(item, env)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| Ok((key.clone(), evaluate(item, env)?))).collect(),
        other => Ok(other.clone()),
    }
}

/// Key order does not count, `2` is not `2.0`, and floats compare as doubles.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() && b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

#[test]
fn every_case_agrees() {
    let mut failures = Vec::new();
    for line in include_str!("../expressions.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let names =
            |name: &str| case["names"].get(name).map(|value| Data::from_json(&value.to_string()).unwrap());
        let result = evaluate(
            &case["expr"],
            &Env { names: &names, now_ms: 1_800_000_000_000, seed: 7, spent: &Default::default() },
        );
        match (&result, case.get("value")) {
            (Ok(actual), Some(expected)) if same(actual, expected) => {}
            (Err(_), None) => {}
            (_, expected) => {
                failures.push(format!("{} {}: {result:?}, not {expected:?}", case["id"], case["expr"]))
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn damaged_cases_never_panic() {
    let pieces = [
        "'",
        "\"",
        "{",
        "}",
        "{{",
        "(",
        ")",
        "[",
        "\\",
        "é",
        "\n",
        "\0",
        "*",
        "-",
        ":",
        "%",
        "$ ",
        "lambda ",
        "0",
        "9223372036854775807",
        "-9223372036854775808",
        "1e308",
    ];
    let mut state = 1_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    for line in include_str!("../expressions.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let names = |name: &str| Data::from_json(&case["names"].get(name)?.to_string()).ok();
        let Some(original) = case["expr"].as_str() else { continue };
        for _ in 0..40 {
            let mut text = original.to_owned();
            let start = text.floor_char_boundary(below(text.len() + 1));
            text.replace_range(start..text.ceil_char_boundary(start + below(3)), pieces[below(pieces.len())]);
            let result = Expr::parse(&text).and_then(|expr| {
                expr.eval(&Env { names: &names, now_ms: 0, seed: 0, spent: &Default::default() })
            });
            let span = result.err().and_then(|error| error.span);
            assert!(span.is_none_or(|span| text.get(span).is_some()), "{text}");
        }
    }
}
