//! The estate, secrets and tokens.

use crate::api::Api;
use crate::request::{Call, Unread};
use countersign_core::access::Tier::{Owner, Read};
use countersign_core::access::TokenRequest;
use countersign_core::estate::{Estate, Others};
use countersign_engine::api::estate::SecretValue;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Applying {
    #[serde(default)]
    others: Others,
}

pub(super) fn routes(api: &mut Api) {
    api.route("GET /identity", Read, 200, "Show who the caller is", |c: Call| async move {
        Ok(c.context.identity())
    });
    api.route("GET /estate", Read, 200, "Show the estate", |c: Call| async move { Ok(c.context.estate()) });
    api.route(
        "PUT /estate",
        Owner,
        200,
        "Apply an estate file, as JSON",
        |c: Call<Unread<serde_json::Value>, Applying>| async move {
            c.context.caller().require(Owner)?;
            c.context.apply_estate(&Estate::read(&c.document, None)?, c.query.others).await
        },
    );
    api.route("GET /quota", Read, 200, "Show the quota", |c: Call| async move { Ok(c.context.quota()) });
    api.route(
        "PUT /quota",
        Owner,
        200,
        "Set the quota",
        |c: Call<countersign_core::catalog::Quota>| async move { c.context.set_quota(c.body).await },
    );
    api.route("GET /secrets", Owner, 200, "List the names of secrets", |c: Call| async move {
        c.context.secrets(&c.paging)
    });
    api.route("PUT /secrets/{id}", Owner, 200, "Set a secret", |c: Call<SecretValue>| async move {
        c.context.set_secret(c.id(), c.body.text()?).await
    });
    api.route("DELETE /secrets/{id}", Owner, 204, "Delete a secret", |c: Call| async move {
        c.context.delete_secret(c.id()).await
    });
    api.route("POST /tokens", Owner, 201, "Create a token", |c: Call<TokenRequest>| async move {
        c.context.create_token(&c.body).await
    });
    api.route("GET /tokens", Owner, 200, "List tokens", |c: Call| async move { c.context.tokens(&c.paging) });
    api.route(
        "DELETE /tokens/{id}",
        Owner,
        204,
        "Revoke a token by id, or a principal's by name",
        |c: Call| async move { c.context.revoke_tokens(c.id()).await },
    );
}
