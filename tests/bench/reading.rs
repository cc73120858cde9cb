//! Reading while 64 runs keep the server busy.

use crate::throughput::Chain;
use crate::{millis_since, report_times, text};
use http_body_util::{BodyExt, Full};
use serde_json::json;
use std::time::{Duration, Instant};

pub async fn under_writes() {
    let chain = Chain::start().await;
    let run = chain.bench.execute(&chain.executions, json!({"run": u64::MAX, "steps": 10})).await;
    let execution = format!("/executions/{}", text(&run["id"]));
    let routes = [
        ("get an execution", execution.clone()),
        ("list 100 executions", chain.executions.clone()),
        ("list 100 runs", "/v1/m/orchestration/runs?order=newest".into()),
        ("list 100 ledger rows", "/v1/m/orchestration/decisions?order=newest".into()),
        ("stream an execution's 22 transitions", format!("{execution}/transitions.stream")),
    ];
    let client = &chain.bench.admin;
    let read = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        for (what, path) in routes {
            let mut times = Vec::new();
            for _ in 0..15 {
                let request = axum::http::Request::get(client.url() + &path)
                    .header("authorization", format!("Bearer {}", client.token));
                let start = Instant::now();
                let response = client.http.request(request.body(Full::default()).unwrap()).await.unwrap();
                assert!(
                    response.status().is_success()
                        && !response.collect().await.unwrap().to_bytes().is_empty()
                );
                times.push(millis_since(start));
            }
            report_times(&format!("{what}, under load"), times);
        }
    };
    tokio::join!(read, chain.load());
}
