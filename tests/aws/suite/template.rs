//! What the template must say, where no stand-in would notice if it did not.

use countersign_core::source::Document;
use serde_json::{Value, json};

/// The template, with each `!Tag value` read as its value.
fn template() -> Value {
    let text = std::fs::read_to_string(format!("{}/infra/template.yaml", crate::ROOT)).unwrap();
    let tags = ["!Ref", "!GetAtt", "!Sub", "!If", "!Not", "!Equals", "!Split", "!FindInMap"];
    Document::yaml(&tags.iter().fold(text, |text, tag| text.replace(tag, ""))).unwrap().value
}

/// Every statement of every policy.
fn statements(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(map) if map.contains_key("Effect") => vec![value],
        Value::Object(map) => map.values().flat_map(statements).collect(),
        Value::Array(items) => items.iter().flat_map(statements).collect(),
        _ => Vec::new(),
    }
}

fn words(value: &Value) -> Vec<&str> {
    value
        .as_array()
        .map_or(value.as_str().into_iter().collect(), |items| items.iter().flat_map(words).collect())
}

#[test]
fn commits_can_be_put_and_read_and_no_role_has_a_wildcard() {
    let template = template();
    let mut on_ledger = Vec::new();
    for statement in statements(&template) {
        let (actions, resources) = (words(&statement["Action"]), words(&statement["Resource"]));
        assert!(
            !actions.iter().any(|action| action.contains('*')) && !resources.contains(&"*"),
            "{statement}"
        );
        if resources.iter().any(|resource| resource.contains("Ledger") || resource.contains("/commits/")) {
            on_ledger.extend(actions);
        }
    }
    let allowed = [
        "dynamodb:GetItem",
        "dynamodb:Query",
        "dynamodb:PutItem",
        "dynamodb:ConditionCheckItem",
        "s3:GetObject",
        "s3:PutObject",
    ];
    assert_eq!(on_ledger, allowed);
}

#[test]
fn the_step_function_may_loop_and_reports_failures_one_by_one() {
    let template = template();
    let step = &template["Resources"]["Step"]["Properties"];
    assert_eq!(step["RecursiveLoop"], "Allow");
    assert_eq!(
        step["Events"]["Messages"]["Properties"]["FunctionResponseTypes"],
        json!(["ReportBatchItemFailures"])
    );
    for timeout in words(&template["Parameters"]["StepTimeout"]["AllowedValues"]) {
        assert_eq!(
            template["Mappings"]["ByStepTimeout"][timeout]["Visibility"],
            6 * timeout.parse::<u64>().unwrap()
        );
    }
}

#[test]
fn stored_data_outlives_the_stack_and_can_be_recovered() {
    let template = template();
    let resources = &template["Resources"];
    for name in ["Ledger", "State", "Payloads", "MasterKey"] {
        assert_eq!(resources[name]["DeletionPolicy"], "Retain", "{name}");
    }
    for table in ["Ledger", "State"].map(|name| &resources[name]["Properties"]) {
        assert_eq!(table["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"], true);
    }
    let dashboard = resources["Dashboard"]["Properties"]["DashboardBody"].as_str().unwrap();
    assert!(!serde_json::from_str::<Value>(dashboard).unwrap()["widgets"].as_array().unwrap().is_empty());
}
