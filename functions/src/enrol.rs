//! `enrol`: issues an owner's token, and so creates a tenant. Nothing triggers it; whoever IAM lets invoke it
//! is to a stack what the holder of the data directory is to a local store.

use countersign_core::access::{Tier, TokenRequest};
use countersign_engine::Engine;
use lambda_runtime::{Error, LambdaEvent, service_fn};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Owner {
    name: String,
    tenant: Option<String>,
}

pub async fn serve(engine: &Engine) -> Result<(), Error> {
    lambda_runtime::run(service_fn(|event: LambdaEvent<Owner>| async move {
        let Owner { name, tenant } = event.payload;
        let tenant = tenant.map(|name| name.parse()).transpose()?.unwrap_or_default();
        let request = TokenRequest { name, tier: Tier::Owner, approver: false, service: false };
        Ok::<_, Error>(engine.sign_in_at_terminal(&tenant).await?.create_token(&request).await?)
    }))
    .await
}
