//! Budgets, routes and subscriptions: collections that all work alike.

use crate::api::Api;
use crate::request::Call;
use countersign_core::access::Tier::{Admin, Read, Write};
use countersign_core::catalog::budget::Budget;
use countersign_core::catalog::route::Route;
use countersign_core::catalog::subscription::{Subscription, SubscriptionSpec};
use countersign_engine::api::catalog::Editable;
use countersign_engine::api::spend::Cost;

pub(super) fn collection<T: Editable>(api: &mut Api, plural: &str) {
    api.route(
        &format!("POST /{plural}"),
        T::EDITOR,
        201,
        &format!("Create a {}", T::NAME),
        |c: Call<T::Spec>| async move { c.context.put_item::<T>(None, &c.body).await },
    );
    members::<T>(api, plural);
}

fn members<T: Editable>(api: &mut Api, plural: &str) {
    let (one, name) = (format!("/{plural}/{{id}}"), T::NAME);
    api.route(&format!("GET /{plural}"), Read, 200, &format!("List {plural}"), |c: Call| async move {
        Ok(c.context.items::<T>(&c.paging))
    });
    api.route(&format!("GET {one}"), Read, 200, &format!("Get a {name}"), |c: Call| async move {
        c.context.item::<T>(c.id())
    });
    api.route(
        &format!("PUT {one}"),
        T::EDITOR,
        200,
        &format!("Replace a {name}"),
        |c: Call<T::Spec>| async move { c.context.put_item::<T>(Some(c.id()), &c.body).await },
    );
    api.route(&format!("DELETE {one}"), T::DELETER, 204, &format!("Delete a {name}"), |c: Call| async move {
        c.context.delete_item::<T>(c.id()).await
    });
}

pub(super) fn finops(api: &mut Api) {
    collection::<Budget>(api, "budgets");
    api.route("GET /budgets/{id}/status", Read, 200, "Show how a budget stands", |c: Call| async move {
        c.context.budget_status(c.id()).await
    });
    api.route("POST /cost", Write, 202, "Report a cost", |c: Call<Cost>| async move {
        c.context.report_cost(&c.body).await
    });
}

pub(super) fn notify(api: &mut Api) {
    collection::<Route>(api, "routes");
    api.route("POST /routes/{id}/test", Admin, 200, "Send a test through a route", |c: Call| async move {
        c.context.test_route(c.id()).await
    });
    api.route("GET /destinations", Read, 200, "List the actions that routes may use", |c: Call| async move {
        Ok(c.context.destinations(&c.paging))
    });
}

pub(super) fn eventing(api: &mut Api) {
    api.route(
        "POST /subscriptions",
        Subscription::EDITOR,
        201,
        "Subscribe to events",
        |c: Call<SubscriptionSpec>| async move { c.context.subscribe(&c.body).await },
    );
    members::<Subscription>(api, "subscriptions");
}
