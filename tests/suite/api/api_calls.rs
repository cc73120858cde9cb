//! `api_call` tools, which reach only what lies under an action's prefix.

use super::fixture::*;

async fn world() -> World {
    let w = World::new().await;
    w.set_estate(json!({"shop": {"http": {"prefix": w.target.url("shop/"), "methods": ["GET", "POST"], "headers": {"x-team": "ours"}}}})).await;
    w
}

fn task(w: &World, step: Value) -> Value {
    let definition = json!({"method": "GET", "url": w.target.url("shop/orders"), "headers": {"Accept": "text/plain"}, "params": {"v": 2}});
    json!({"name": "t", "tools": [{"name": "orders", "type": "api_call", "api_call": definition}], "main": [step]})
}

#[tokio::test]
async fn a_request_is_built_from_the_definition_and_the_arguments() {
    let w = world().await;
    let arguments = json!({"method": "post", "json_": {"a": 1}, "params": {"q": "a&b", "n": [1, 2]}, "headers": {"Accept": "mine", "X-Team": "mine", "x-own": "mine"}});
    let run = w
        .ended(&w.begin_with(task(&w, json!({"tool": "orders", "arguments": arguments})), json!({})).await)
        .await;
    run["output"].has(json!({"status_code": 200, "json": {"id": "shop/orders-1"}, "content": "eyJpZCI6InNob3Avb3JkZXJzLTEifQ=="}));
    let sent = w.target.received("shop/orders").remove(0);
    assert_eq!((&*sent.method, &*sent.query, &*sent.text), ("POST", "q=a%26b&n=1&n=2", r#"{"a":1}"#));
    assert_eq!(["accept", "x-team", "x-own"].map(|name| sent.header(name)), ["text/plain", "ours", "mine"]);
}

#[tokio::test]
async fn promise_02_no_argument_leads_out_of_the_prefix() {
    let w = world().await;
    let urls = ["deploy", "shop/../deploy", "shop/%2e%2e/deploy", "shop/..%2Fdeploy"]
        .map(|path| json!({"url": w.target.url(path)}));
    let others = [
        json!({"method": "DELETE"}),
        json!({"headers": {"Host": "other"}}),
        json!({"headers": {"X-HTTP-Method-Override": "DELETE"}}),
    ];
    for arguments in urls.into_iter().chain(others) {
        let run = w.begin_with(task(&w, json!({"tool": "orders", "arguments": arguments})), json!({})).await;
        w.ended(&run).await["detail"].mentions("does not take these arguments");
    }
    assert_eq!(w.target.most_at_once(), 0);
}

#[tokio::test]
async fn a_model_gives_only_the_query() {
    let w = world().await;
    w.target.script(CHAT, [calls(&[("orders", json!({"url": "elsewhere", "v": 9}))]), says("Done.")]);
    w.ended(&w.begin_with(task(&w, agent_step(&["orders"])), json!({})).await)
        .await
        .has(json!({"output": "Done."}));
    assert_eq!(w.target.received("shop/orders")[0].query, "url=elsewhere&v=2");
}
