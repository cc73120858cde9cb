//! Prompt steps: what a model is sent, what is made of its answer, and what that costs.

use super::fixture::*;

#[tokio::test]
async fn a_prompt_is_sent_with_the_agents_settings_and_its_usage_is_recorded() {
    let w = World::with(json!({MODEL: {"model": "upstream", "price": {"input": 2.5, "output": 10}}})).await;
    w.target.script(CHAT, [says("A cat.")]);
    let agent = w
        .editor
        .create("/agents", json!({"name": "a", "default_settings": {"temperature": 0.2, "seed": 1}}))
        .await;
    let content = json!(["About {_.topic}", {"type": "image_url", "image_url": {"url": "$ _.url"}}]);
    let prompt = json!({"prompt": [{"role": "user", "content": content}], "settings": {"seed": 2, "stream": true, "min_p": 0.1}});
    let read = json!({"evaluate": {"said": "$ _.choices[0].message.content", "calls": "$ _.choices[0].message.tool_calls"}});
    let task = w
        .editor
        .create(&under("/agents", &agent, "tasks"), json!({"name": "see", "main": [prompt, read]}))
        .await;
    let queued =
        w.try_execute(&task, json!({"topic": "pets", "url": "data:image/png;base64,AA=="})).await.expect(201);
    let ended = w.release(&queued).await;
    assert_eq!(ended["output"], json!({"said": "A cat.", "calls": null}));

    let parts = json!([{"type": "text", "text": "About pets"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]);
    let expected = json!({"model": "upstream", "temperature": 0.2, "seed": 2, "min_p": 0.1, "max_tokens": 4096, "messages": [{"role": "user", "content": parts}]});
    assert_eq!(w.target.received(CHAT)[0].json(), expected);
    w.entries(&ended, "usage").await[0]
        .has(json!({"cost_micro_usd": 118, "usage": {"prompt_tokens": 7, "completion_tokens": 10}}));
    assert_eq!(
        (
            &ended["metadata"]["spend"]["spent"]["cost_micro_usd"],
            &ended["metadata"]["spend"]["reserved"]["cost_micro_usd"]
        ),
        (&json!(118), &json!(0))
    );
    assert_eq!(w.viewer.read("/agents/models").await, json!({"models": [{"id": MODEL}]}));
}

#[tokio::test]
async fn rate_limits_and_server_errors_only_delay_a_prompt_and_cost_nothing() {
    let w = World::new().await;
    w.target.script(CHAT, [with_header(answer(429), "retry-after", "1"), answer(503), says("Done.")]);
    let run = w.complete(json!([{"prompt": "Hello", "unwrap": true}])).await;
    assert_eq!((&run["output"], &run["spend"]["spent"]["cost_micro_usd"]), (&json!("Done."), &json!(10_000)));
}

#[tokio::test]
async fn an_answer_that_is_not_what_was_asked_for_fails_its_step() {
    let w = World::new().await;
    let schema =
        json!({"type": "object", "required": ["code"], "properties": {"code": {"pattern": "^x{2}$"}}});
    let format = json!({"response_format": {"type": "json_schema", "json_schema": {"name": "code", "schema": schema}}});
    let asking = json!([{"prompt": "Hello", "unwrap": true, "settings": format}]);
    let cut = Answer { body: says("{").body.replace("stop", "length"), ..says("") };
    for (answer, why) in [
        (says("xx"), "not the JSON"),
        (says(r#"{"code": "x2"}"#), "breaks the schema"),
        (cut, "cut off"),
        (answer(200), "not a chat completion"),
        (answer(400), "400"),
    ] {
        w.target.script(CHAT, [answer]);
        w.complete(asking.clone()).await["detail"].mentions(why);
    }
    w.target.script(CHAT, [Answer { body: says("").body.replace("stop", "content_filter"), ..says("") }]);
    w.complete(json!([{"prompt": "Hello", "unwrap": true}])).await["detail"].mentions("gave no answer");
    w.target.script(CHAT, [says(r#"{"code": "xx"}"#)]);
    w.complete(asking).await.has(json!({"output": r#"{"code": "xx"}"#}));
}

#[tokio::test]
async fn only_a_registered_model_is_reached_however_it_is_named() {
    let w = World::new().await;
    w.target.respond(CHAT, |_| says("Hi."));
    let naming =
        |model: &str| json!({"name": "task", "main": [{"prompt": "Hello", "settings": {"model": model}}]});
    let fixed = w.editor.create("/tasks", naming("unknown")).await;
    w.try_execute(&fixed, json!({})).await.expect(409)["error"]["message"]
        .mentions("`unknown` under `models`");
    for (model, status) in [(MODEL, "succeeded"), ("unknown", "failed")] {
        w.release(&w.queue(naming("$ _.model"), json!({"model": model})).await)
            .await
            .has(json!({"status": status}));
    }
    assert_eq!(w.sent(CHAT), 1);
}

#[tokio::test]
async fn a_dry_run_gives_the_worst_case_or_says_what_bounds_it() {
    let w = World::with(json!({"deploy": {"cost": 0.5}})).await;
    let prompt = json!({"prompt": "Sum up {_}", "settings": {"max_tokens": 100}});
    let worst = async |main: Value, budget: Value| {
        let request = json!({"definition": {"name": "t", "main": main}, "input": {"docs": ["a", "b", "c"]}, "budget": budget});
        w.viewer.post("/v1/m/orchestration/dry-run", request).await.expect(200)["worst_case"].take()
    };
    let over_docs = json!({"over": "$ _.docs", "map": prompt});
    assert_eq!(worst(json!([over_docs, {"tool": "deploy"}]), json!({})).await["cost_micro_usd"], 800_000);
    let reading = json!({"over": "$ [{'text': 'a'}, {}]", "map": prompt.with(json!({"prompt": "$ _.text"}))});
    assert_eq!(worst(json!([reading]), json!({})).await["cost_micro_usd"], 100_000);
    for unknown in [over_docs, json!({"foreach": {"in": "$ _", "do": prompt}})] {
        let main = json!([{"tool": "build"}, unknown]);
        worst(main.clone(), json!({})).await.has(json!({"cost_micro_usd": null}))["detail"]
            .mentions("nothing bounds it");
        worst(main, json!({"cost_micro_usd": 1})).await["detail"].mentions("only the budget bounds it");
    }
}
