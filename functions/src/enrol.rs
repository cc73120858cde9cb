//! `enrol`: issues an owner's token, and so creates a tenant. Nothing triggers it; whoever IAM lets invoke it
//! is to a stack what the holder of the data directory is to a local store.

use countersign_core::access::{Tier, TokenRequest};
use countersign_engine::Engine;
use countersign_engine::api::access::IssuedToken;
use lambda_runtime::{Diagnostic, Error, LambdaEvent, service_fn};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Owner {
    name: String,
    tenant: Option<String>,
}

pub async fn serve(engine: &Engine) -> Result<(), Error> {
    lambda_runtime::run(service_fn(|event: LambdaEvent<serde_json::Value>| async move {
        enrol(engine, event.payload)
            .await
            .map_err(|cause| Diagnostic { error_type: "refused".into(), error_message: cause.to_string() })
    }))
    .await
}

async fn enrol(engine: &Engine, event: serde_json::Value) -> Result<IssuedToken, Error> {
    let Owner { name, tenant } = serde_json::from_value(event)?;
    let tenant = tenant.map(|name| name.parse()).transpose()?.unwrap_or_default();
    let request = TokenRequest { name, tier: Tier::Owner, approver: false, service: false };
    Ok(engine.sign_in_at_terminal(&tenant).await?.create_token(&request).await?)
}
