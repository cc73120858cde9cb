//! Templates, the superset, the sandbox, limits and spans. Test threads have 2 MB stacks.

use countersign_expr::{Data, Env, Expr};

use crate::{eval, eval_with};

#[track_caller]
fn fails(code: &str, class: &str) {
    let error = eval(code).unwrap_err();
    assert!(error.message.starts_with(class), "{code:.80}: {error}");
}

#[test]
fn quotes_and_prose_are_plain_text() {
    for text in ["the dogs'", "a ''' b \"\"\"", "[draft] notes [v2]", "C:\\", "$5", ""] {
        assert_eq!(eval_with(text, "1").unwrap(), serde_json::to_string(text).unwrap());
        assert!(Expr::parse(text).unwrap().plain_text().is_some());
    }
    assert_eq!(
        eval_with("'{_['a']}' {'}'} {_['a']:'>3} it\\'s'", r#"{"a":1}"#).unwrap(),
        r#""'1' } ''1 it's'""#
    );
    assert_eq!(eval_with("a\r\n{_}\rb", "1").unwrap(), r#""a\n1\nb""#);
    assert_eq!(eval_with("{{ _ }}'\n{{{{'x'}}}}", "1").unwrap(), r#""1'\n{'x'}""#);
}

#[test]
fn the_superset_has_pythons_meaning() {
    for (code, json) in [
        ("sorted(['bb', 'a', 'cc'], key=lambda s: -len(s))", r#"["bb","cc","a"]"#),
        ("list(filter(lambda n: n % 2, reversed(range(4))))", "[3,1]"),
        ("[isinstance(True, int), isinstance(1, (str, float))]", "[true,false]"),
        ("list({n % 3 for n in [5, 4, 2]})", "[1,2]"),
        ("(lambda a, *b, c=3, **d: (a, b, c, d))(*[1, 2], **{'e': 5})", r#"[1,[2],3,{"e":5}]"#),
        ("sum([0.1] * 10)", "1.0"),
        ("{1: 'é', None: 1e16, 2.5: 2**64}", r#"{"1":"é","null":1e+16,"2.5":18446744073709551616}"#),
    ] {
        assert_eq!(eval(code).unwrap(), json, "{code}");
    }
}

#[test]
fn the_sandbox_refuses_before_running() {
    for code in
        ["''.__class__", "f.func_code", "(x := 1)", "nlp('a')", "humanize_text_alpha", "x = 5", "1; 2"]
    {
        assert!(Expr::parse_code(code).is_err(), "{code}");
    }
    fails("open('a')", "NameError");
    fails("'{}'.format(1)", "AttributeError");
}

#[test]
fn results_must_be_json() {
    for code in ["{1}", "float('nan')", "len", "{(1, 2): 3}", "[x.append(x) or x for x in [[]]]"] {
        assert!(eval(code).is_err(), "{code}");
    }
    assert!(eval("reduce(lambda a, b: [a], range(100), 0)").is_ok());
    fails("reduce(lambda a, b: [a], range(101), 0)", "ValueError");
    fails("['a' * 2**20] * 65", "MemoryError");
}

#[test]
fn floats_take_an_exponent_where_python_does() {
    let floats = "[0.0001,9.9e-05,-1e-05,1.5e-07,5e-324,-0.0,9999999999999998.0,1e+16,1.5e+300]";
    assert_eq!(eval(floats).unwrap(), floats);
}

#[test]
fn large_work_is_admitted() {
    assert_eq!(eval("len([{'id': n, 'name': f'n{n}'} for n in range(100000)])").unwrap(), "100000");
    assert_eq!(eval("[sum(n in xs for n in xs) for xs in [list(range(4000))]]").unwrap(), "[4000]");
    assert_eq!(eval("len('a' * 16_000_000 + 'b')").unwrap(), "16000001");
}

#[test]
fn runaway_work_is_stopped() {
    for code in [
        "'a' * 10**12",
        "[0] * 10**12",
        "1 << 10**12",
        "9 ** 9 ** 12",
        "f'{1:99999999999}'",
        "list(range(10**12))",
    ] {
        fails(code, "MemoryError");
    }
    fails("max(range(10**12))", "TimeoutError");
    fails("(lambda f: f(f))(lambda f: f(f))", "RecursionError");
    fails("str(10 ** 5000)", "ValueError");
}

#[test]
fn depth_never_overflows_the_stack() {
    for (open, close) in
        [("(", ")"), ("-", ""), ("", "+1"), ("", ".a"), ("lambda:", ""), ("1 if 1 else ", "")]
    {
        fails(&format!("{}x{}", open.repeat(20_000), close.repeat(20_000)), "SyntaxError");
    }
    for wrapped in ["[a]", "{1: a}", "lambda: a", "lambda x=a: 1", "zip([a])", "[a].pop"] {
        assert_eq!(eval(&format!("bool(reduce(lambda a, b: {wrapped}, range(30000), 0))")).unwrap(), "true");
    }
    fails("str(reduce(lambda a, b: [a], range(30000), 0))", "RecursionError");
    assert!(Data::from_json(&"[".repeat(100_000)).is_err());
}

#[test]
fn errors_point_at_the_part_at_fault() {
    for (text, part) in
        [("  $ 1 + _.nope", "_.nope"), ("é's {{ 1 // 0 }} it's", "1 // 0"), ("$ [_.__x]", "_.__x")]
    {
        let error = eval_with(text, "{}").unwrap_err();
        assert_eq!(&text[error.span.unwrap()], part);
        assert!(error.message.contains(part));
    }
}

#[test]
fn shapes_and_free_names_are_known() {
    let parse = |text| Expr::parse(text).unwrap();
    assert!(parse(" _ ").is_identity() && parse("$ results + [_]").is_append());
    assert!(!parse("{_}").is_identity() && parse("$ 'a'").plain_text().is_none());
    assert_eq!(
        parse("$ [x + y for x in x if len(json.dumps(lambda z: z + NEWLINE))]").free_names(),
        ["x", "y"]
    );
}

#[test]
fn input_objects_with_the_same_keys_stay_apart() {
    let input = r#"[{"a":1,"b":[]},{"\u0061":2,"b":[]},{"b":3,"a":4},{"a":5,"a":6},{"a":7,"a":8}]"#;
    assert_eq!(
        eval_with("$ [_[1].b.append(0), [x.pop('a') for x in _ if x is not _[2]], _][1:]", input).unwrap(),
        r#"[[1,2,6,8],[{"b":[]},{"b":[0]},{"b":3,"a":4},{},{}]]"#
    );
}

#[test]
fn input_numbers_are_those_of_json() {
    assert_eq!(eval_with("_", "[-0,10,0.5,1E+2,-1e-2]").unwrap(), "[0,10,0.5,100.0,-0.01]");
    for text in ["01", "+1", "-", "1.", ".5", "1e", "1e+-2", "1.5.2", "inf", "NaN"] {
        assert!(Data::from_json(text).is_err(), "{text}");
    }
}

#[test]
fn mutation_is_private_and_reading_does_not_copy() {
    let input = Data::from_json(&format!(r#"{{"items":[{}[1]]}}"#, "[0],".repeat(99_999))).unwrap();
    let env = Env {
        names: &|name| (name == "_").then(|| input.clone()),
        now_ms: 0,
        seed: 0,
        spent: &Default::default(),
    };
    let expr = Expr::parse_code("_.items[-1].append(2) or (len(_.items), _.items[-1])").unwrap();
    // Copying the list each time would take minutes.
    for _ in 0..20_000 {
        assert_eq!(expr.eval(&env).unwrap(), "[100000,[1,2]]");
    }
    assert_eq!(
        eval_with("$ _.a[0].append(2) or _", r#"{"a":[[1]],"b":2.0}"#).unwrap(),
        r#"{"a":[[1,2]],"b":2.0}"#
    );
    assert_eq!(Expr::parse_code("zip('a', [1])").unwrap().eval_items(&env).unwrap(), r#"[["a",1]]"#);
}
