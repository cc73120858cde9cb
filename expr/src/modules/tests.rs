//! The modules against answers recorded from CPython, and where they have no counterpart there.

use serde_json::{Value, json};

use crate::{Env, Error, Expr};

fn eval(code: &str) -> Result<Value, Error> {
    let env = Env { names: &|_| None, now_ms: 1_700_000_000_500, seed: 7, spent: &Default::default() };
    Ok(serde_json::from_str(&Expr::parse_code(code)?.eval(&env)?).unwrap())
}

#[test]
fn answers_are_pythons() {
    let differences = include_str!("python_cases.jsonl").lines().filter_map(|line| {
        let case: Value = serde_json::from_str(line).unwrap();
        let answer = eval(case["expr"].as_str().unwrap());
        (answer.as_ref().ok() != case.get("value")).then(|| format!("{line}\n  gave {answer:?}\n"))
    });
    let report: String = differences.collect();
    assert!(report.is_empty(), "{report}");
}

#[test]
fn the_clock_and_randomness_come_from_the_environment() {
    assert_eq!(eval("str(datetime.datetime.now())"), Ok(json!("2023-11-14 22:13:20.500000")));
    assert_eq!(eval("time.time()"), Ok(json!(1_700_000_000.5)));
    assert_eq!(eval("random.random()"), eval("random.random()"));
    assert_eq!(eval("sorted({random.randint(1, 3) for i in range(99)})"), Ok(json!([1, 2, 3])));
}

#[test]
fn classes_in_patterns_are_ascii() {
    assert_eq!(eval(r"re.findall(r'\w+', 'café ٣')"), Ok(json!(["caf"])));
}

#[test]
fn csv_settings_last_for_one_evaluation() {
    let code = "csv.register_dialect('bar', delimiter='|') or list(csv.reader('a|b', 'bar'))";
    assert_eq!(eval(code), Ok(json!([["a", "b"]])));
    assert_eq!(eval("csv.list_dialects()"), Ok(json!(["excel", "excel-tab", "unix"])));
    assert!(eval("csv.field_size_limit(2) and list(csv.reader('abc'))").is_err());
}

#[test]
fn csv_writers_report_lengths() {
    assert_eq!(eval("csv.writer('').writerow(['a,b', 1])"), Ok(json!(9)));
    assert_eq!(eval("csv.DictWriter('', ['a', 'b']).writerow({'b': 2})"), Ok(json!(4)));
}

#[test]
fn documents_convert_and_split() {
    assert_eq!(eval("markdown_to_html('# A *b*')"), Ok(json!("<h1>A <em>b</em></h1>\n")));
    assert_eq!(eval("html_to_markdown('<h1>A</h1><ul><li><b>b</b></ul>')"), Ok(json!("# A\n\n* **b**")));
    assert_eq!(eval(r"[c.count('.') for c in chunk_doc('One\nmore. ' * 30)]"), Ok(json!([15, 15, 6])));
}

#[test]
fn oversized_work_is_refused() {
    for code in [
        "load_json('[' * 100000)",
        "load_yaml('- ' * 100000)",
        "load_yaml('&a [*a]')",
        r"len(load_yaml('- &a0 x\n' + ''.join(f'- &a{i + 1} [*a{i}, *a{i}]\n' for i in range(60))))",
        "json.dumps([1], indent=10 ** 12)",
        "re.search('(a{1000}){1000}', '')",
        "statistics.quantiles([1, 2], n=10 ** 15)",
        "html_to_markdown('<div>' * 1000)",
        "datetime.timedelta(days=1e300)",
    ] {
        assert!(eval(code).is_err(), "{code}");
    }
}
