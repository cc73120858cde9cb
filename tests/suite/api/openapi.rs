//! The OpenAPI document, held against the server that gives it out.

use super::fixture::*;
use crate::support::Server;

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(references).collect(),
        Value::Object(fields) => {
            value["$ref"].as_str().into_iter().chain(fields.values().flat_map(references)).collect()
        }
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn every_reference_resolves() {
    let server = Server::start();
    let document = server.owner("acme").read("/openapi.json").await;
    let references = references(&document);
    assert!(!references.is_empty());
    for reference in references {
        let pointer = reference.strip_prefix('#');
        assert!(pointer.and_then(|pointer| document.pointer(pointer)).is_some(), "{reference}");
    }
}

#[tokio::test]
async fn every_operation_needs_a_valid_token() {
    let server = Server::start();
    let mut caller = server.owner("acme");
    let nearly_right = format!("{}0", std::mem::take(&mut caller.token));
    caller.read("/healthz").await;
    let document = caller.read("/openapi.json").await;
    assert!(document["paths"][WORKFLOWS]["post"].is_object());
    for token in [String::new(), nearly_right] {
        caller.token = token;
        for (template, operations) in document["paths"].as_object().unwrap() {
            let path =
                template.replace("{id}", UNKNOWN_ID).replace("{run}", UNKNOWN_ID).replace(['{', '}'], "");
            for method in operations.as_object().unwrap().keys() {
                let reply = caller.send(&method.to_uppercase(), &path, "").await;
                // Julep's SDK expects 403.
                if !template.starts_with("/v1/") {
                    assert_eq!(reply.status, 403, "{method} {template}");
                    continue;
                }
                assert_eq!(reply.status, 401, "{method} {template}");
                assert_eq!(reply.headers["www-authenticate"], "Bearer");
            }
        }
    }
}
