//! Compares generated expressions with CPython.

use std::process::Command;

#[test]
#[ignore = "needs python3"]
fn agrees_with_cpython() {
    let seed = std::env::var("EXPR_SEED").unwrap_or("1".into());
    let output =
        Command::new("python3").args(["-c", include_str!("generate.py"), &seed, "20000"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let cases: Vec<(String, Option<String>)> = serde_json::from_slice(&output.stdout).unwrap();
    let mut failures = Vec::new();
    for (code, expected) in &cases {
        let actual =
            crate::eval(&format!("str([{code}])")).map(|json| serde_json::from_str::<String>(&json).unwrap());
        if actual.as_ref().ok() != expected.as_ref() {
            failures.push(format!("{code}\n    ours {actual:?}, CPython's {expected:?}"));
        }
    }
    println!("{} cases, {} with a value", cases.len(), cases.iter().filter(|case| case.1.is_some()).count());
    assert!(failures.is_empty(), "{} differ:\n{}", failures.len(), failures.join("\n"));
}
