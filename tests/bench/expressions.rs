//! Expressions beside CPython, each parsed once and given its input already read.

use crate::report;
use countersign_expr::{Data, Env, Expr};
use serde_json::json;
use std::time::Instant;

const ROUNDS: u32 = 200;
const EXPRESSIONS: [&str; 6] = [
    "_['orders'][7]['total'] > 50",
    "f\"{_['orders'][3]['customer']} owes {_['orders'][3]['total']:.2f}\"",
    "sum(order['total'] for order in _['orders'] if order['paid'])",
    "sorted(_['orders'], key=lambda order: -order['total'])[0]['id']",
    "len({order['customer'].split()[1].lower(): order['id'] for order in _['orders']})",
    "len(json.dumps(_['orders']))",
];
const TIMER: &str = "import json, sys, timeit
names = {'json': json, '_': json.loads(sys.argv[2])}
print(timeit.timeit(sys.argv[1], globals=names, number=int(sys.argv[3])))";

pub async fn beside_cpython() {
    let order = |n: u32| json!({"id": n, "customer": format!("Customer N{}", n % 97), "total": f64::from(n * 37 % 1_000) / 8.0, "paid": !n.is_multiple_of(3)});
    let input = json!({"orders": (0..1_000).map(order).collect::<Vec<_>>()}).to_string();
    let data = Data::from_json(&input).unwrap();
    for source in EXPRESSIONS {
        let (expr, start) = (Expr::parse_code(source).unwrap(), Instant::now());
        for _ in 0..ROUNDS {
            let names = |name: &str| (name == "_").then(|| data.clone());
            std::hint::black_box(
                expr.eval(&Env { names: &names, now_ms: 0, seed: 0, spent: &Default::default() }).unwrap(),
            );
        }
        let ours = start.elapsed().as_secs_f64();
        let timed = std::process::Command::new("python3")
            .args(["-c", TIMER, source, &input, &ROUNDS.to_string()])
            .output()
            .unwrap();
        let theirs: f64 = String::from_utf8_lossy(&timed.stdout).trim().parse().unwrap();
        let [ours, theirs] = [ours, theirs].map(|seconds| seconds * 1e6 / f64::from(ROUNDS));
        report(&format!("`{source}`"), format!("{ours:.1} µs; CPython {theirs:.1} µs"));
    }
}
