//! Checkpoints, exports, approvers' keys, erasure and restores.

use crate::api::Api;
use crate::request::Call;
use countersign_core::access::Tier::{Admin, Owner, Read};
use countersign_core::retention::Retention;
use countersign_engine::api::custody::{ErasureRequest, Restoration};
use countersign_engine::api::export::ExportRequest;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Keys {
    /// Each as a line of an SSH `.pub` file.
    keys: Vec<String>,
}

pub(super) fn routes(api: &mut Api) {
    api.route("GET /keys", Read, 200, "Show the public keys that sign proofs", |c: Call| async move {
        c.context.public_keys().await
    });
    api.route("POST /keys/rotate", Owner, 200, "Sign with a new key from now on", |c: Call| async move {
        c.context.rotate_key().await
    });
    api.route("POST /checkpoints", Read, 200, "Make a signed checkpoint", |c: Call| async move {
        c.context.checkpoint().await
    });
    api.route(
        "POST /exports",
        Admin,
        200,
        "Get a page of a proof bundle",
        |c: Call<ExportRequest>| async move { c.context.export(&c.body).await },
    );
    api.route("GET /signers", Read, 200, "List approvers' SSH keys", |c: Call| async move {
        Ok(c.context.signers(&c.paging))
    });
    api.route("PUT /signers/{id}", Owner, 200, "Set a person's SSH keys", |c: Call<Keys>| async move {
        c.context.set_signer(c.id(), &c.body.keys).await
    });
    api.route("DELETE /signers/{id}", Owner, 204, "Remove a person's SSH keys", |c: Call| async move {
        c.context.delete_signer(c.id()).await
    });
    api.route(
        "POST /erasures",
        Owner,
        200,
        "Erase a run's or an approval's payloads",
        |c: Call<ErasureRequest>| async move { c.context.erase(&c.body).await },
    );
    api.route("GET /retention", Read, 200, "Show how long payloads are kept", |c: Call| async move {
        c.context.retention().await
    });
    api.route(
        "PUT /retention",
        Owner,
        200,
        "Set how long payloads are kept",
        |c: Call<Retention>| async move { c.context.set_retention(c.body).await },
    );
    api.route(
        "POST /restore",
        Owner,
        200,
        "Make a restored copy safe, part by part",
        |c: Call<Restoration>| async move { c.context.restore(c.body).await },
    );
    api.route("GET /held", Read, 200, "List the runs that a restore holds", |c: Call| async move {
        c.context.held_runs(&c.paging).await
    });
    api.route("POST /held/{run}/release", Admin, 200, "Let a held run go on", |c: Call| async move {
        c.context.release(c.run()?).await
    });
}
