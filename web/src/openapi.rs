//! The OpenAPI 3.1 document, from the table of routes and the types that they take and give.

use crate::api::Operation;
use crate::reply::ErrorBody;
use crate::request::Nothing;
use countersign_engine::api::page::Paging;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

pub(crate) fn document(operations: &[Operation]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = Map::new();
    for operation in operations {
        let methods = paths.entry(&operation.path).or_insert(json!({}));
        methods[operation.method.as_str().to_lowercase()] = describe(operation, &mut generator);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Countersign", "version": env!("CARGO_PKG_VERSION"), "license": {"name": "Apache-2.0"}},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": generator.take_definitions(true),
        },
    })
}

fn describe(operation: &Operation, generator: &mut SchemaGenerator) -> Value {
    let content = |schema: &Schema| json!({"application/json": {"schema": schema}});
    let reply = (operation.reply)(generator);
    let mut responses = Map::new();
    for status in &operation.statuses {
        let description =
            axum::http::StatusCode::from_u16(*status).ok().and_then(|status| status.canonical_reason());
        let mut response = json!({"description": description});
        if *status != 204 {
            response["content"] = content(&reply);
        }
        responses.insert(status.to_string(), response);
    }
    let error = generator.subschema_for::<ErrorBody>();
    responses.insert("default".into(), json!({"description": "An error", "content": content(&error)}));

    let in_path = operation.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let is_page = reply.get("$ref").and_then(Value::as_str).is_some_and(|name| name.ends_with("Page"));
    let in_query = properties(operation.query)
        .into_iter()
        .chain(properties(Paging::json_schema).into_iter().filter(|_| is_page));
    let in_query = in_query.map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema}));

    let words =
        operation.path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !["", "m"].contains(word));
    let id =
        std::iter::once(operation.method.as_str()).chain(words).collect::<Vec<_>>().join("_").to_lowercase();
    let mut described = json!({
        "operationId": id,
        "summary": operation.summary,
        "x-tier": operation.tier,
        "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
        "responses": responses,
    });
    let body = (operation.body)(generator);
    if body != generator.subschema_for::<Nothing>() {
        described["requestBody"] = json!({"content": content(&body)});
    }
    described
}

/// The fields of a type, each with a schema that stands alone.
pub(crate) fn properties(schema: fn(&mut SchemaGenerator) -> Schema) -> Map<String, Value> {
    let mut generator =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
    schema(&mut generator).get("properties").and_then(Value::as_object).cloned().unwrap_or_default()
}
