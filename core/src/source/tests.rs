//! Reading YAML and JSON: what was typed is what is read, and every refusal has a place.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

type Parser = fn(&str) -> Result<Document>;

/// Some problems are held back until the document is read.
fn read_with(parser: Parser, text: &str) -> Result<Value> {
    parser(text)?.read(|root| Some(root.value.clone()))
}

fn yaml(text: &str) -> Value {
    read_with(Document::yaml, text).unwrap()
}

fn places(error: Error) -> Vec<(Problem, usize, usize)> {
    error.problems.iter().map(|problem| (problem.code, problem.line, problem.column)).collect()
}

fn refusal_of(text: &str) -> Problem {
    read_with(Document::yaml, text).unwrap_err().problems[0].code
}

fn nested(levels: usize, core: &str) -> String {
    format!("{}{core}{}", "[".repeat(levels), "]".repeat(levels))
}

#[test]
fn trap_words_that_older_yaml_converts_stay_text() {
    let words = ["NO", "no", "on", "off", "yes", "y", "0123", "0x1F", "12:30", "1_000", ".inf", "2024-01-31"];
    for word in words {
        assert_eq!(yaml(&format!("{word}: {word}")), json!({word: word}));
    }
}

#[test]
fn trap_numbers_keep_their_digits() {
    for number in ["1", "1.0", "1.10", "-7", "9007199254740993", "123456789012345678901234567890"] {
        for parser in [Document::yaml, Document::json] {
            assert_eq!(read_with(parser, number).unwrap().to_string(), number);
        }
    }
}

#[test]
fn a_number_with_an_exponent_stays_as_typed_or_is_refused() {
    assert_eq!(["1e+3", "1e-3"].map(|number| yaml(number).to_string()), ["1e+3", "1e-3"]);
    for ambiguous in ["a: 1e3", "a: 12E45"] {
        let error = Document::yaml(ambiguous).unwrap_err();
        assert!(error.problems[0].hint.contains("quotes"));
        assert_eq!(places(error), [(Problem::BadValue, 1, 4)]);
    }
}

#[test]
fn quotes_and_the_str_tag_make_text() {
    assert_eq!(
        yaml("[true, 'true', null, \"null\", 7, !!str 7]"),
        json!([true, "true", null, "null", 7, "7"])
    );
}

#[test]
fn every_repeated_key_is_reported_where_it_repeats() {
    let error = read_with(Document::yaml, "a: 1\nb:\n  c: 1\n  'c': 2\na: 1\n").unwrap_err();
    assert_eq!(places(error), [(Problem::DuplicateKey, 4, 3), (Problem::DuplicateKey, 5, 1)]);
}

#[test]
fn a_body_is_one_json_value_with_each_key_once() {
    for text in [r#"{"a": 1, "a": 1}"#, r#"[{"a": 1, "\u0061": 2}]"#, "{} {}", "[1,]", "a: 1"] {
        assert_eq!(Document::json(text).unwrap_err().code, Code::Invalid, "{text}");
    }
    assert_eq!(Document::json(" \n").unwrap().value, json!({}));
}

#[test]
fn own_keys_outrank_merged_ones_and_earlier_merges_outrank_later() {
    let value = yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nboth: {x: 0, <<: [*a, *b]}\ncopy: *a\n");
    assert_eq!(value["both"], json!({"x": 0, "y": 1, "z": 2}));
    assert_eq!(value["copy"], value["a"]);
    assert_eq!(yaml(r#"{"<<": {"x": 1}}"#), json!({"<<": {"x": 1}}));
}

#[test]
fn what_json_cannot_hold_is_refused() {
    for text in ["a: &a [*a]", "a: *nowhere", "a: !include b", "[a]: 1", "a: 1\n---\nb: 2", "a: [1"] {
        assert_eq!(refusal_of(text), Problem::Syntax, "{text}");
    }
    assert_eq!(refusal_of("<<: 1"), Problem::WrongType);
}

#[test]
fn trap_aliases_cannot_expand_without_end() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(10));
    let bomb = format!("l0: &l0 [x]\n{}", (1..12).map(level).collect::<String>());
    assert_eq!(refusal_of(&bomb), Problem::OverLimit);
}

#[test]
fn nesting_is_limited_even_through_aliases() {
    for parser in [Document::yaml, Document::json] {
        assert!(parser(&nested(limits::NESTING, "")).is_ok());
        for levels in [limits::NESTING + 1, 100_000] {
            assert_eq!(parser(&nested(levels, "")).unwrap_err().code, Code::Invalid);
        }
    }
    let half = limits::NESTING / 2;
    assert_eq!(
        refusal_of(&format!("a: &a {}\nb: {}", nested(half, "1"), nested(half, "*a"))),
        Problem::OverLimit
    );
}

#[test]
fn the_nesting_limit_does_not_depend_on_the_parser_or_the_innermost_value() {
    let accepts =
        |core| [Document::yaml, Document::json].map(|read| read(&nested(limits::NESTING, core)).is_ok());
    assert_eq!(["1", "1.5"].map(accepts), [[true; 2]; 2]);
}

#[test]
fn an_oversized_document_is_too_large() {
    let text = " ".repeat(limits::DOCUMENT_BYTES + 1);
    for parser in [Document::yaml, Document::json] {
        assert_eq!(parser(&text).unwrap_err().code, Code::TooLarge);
    }
}

#[test]
fn places_count_characters_whatever_the_line_ending() {
    for (mark, ending) in [("", "\n"), ("", "\r\n"), ("\u{feff}", "\r\n")] {
        let document =
            Document::yaml(&format!("{mark}# größe{ending}{{a: é😀, né: 1,{ending} b: 日本}}")).unwrap();
        let error = document.read(|root| root.fields(&["a", "b"])?.require("b")?.flag()).unwrap_err();
        let underlined: Vec<&str> = error.problems.iter().map(|it| &document.text[it.span.clone()]).collect();
        assert_eq!(underlined, ["né", "日本"]);
        assert_eq!(places(error), [(Problem::UnknownKey, 2, 9), (Problem::WrongType, 3, 5)]);
    }
}

#[test]
fn a_misspelt_key_is_one_problem_with_the_right_key_as_its_hint() {
    let document = Document::yaml("nmae: x").unwrap();
    let error = document.read(|root| root.fields(&["name"])?.require("name").map(drop)).unwrap_err();
    assert!(error.problems[0].hint.contains("`name`"), "{error:?}");
    assert_eq!(places(error), [(Problem::UnknownKey, 1, 1)]);
}

#[test]
fn a_json_file_may_escape_a_character_as_a_surrogate_pair() {
    assert_eq!(yaml(r#"{"label": "\ud83d\ude00 \/"}"#), json!({"label": "😀 /"}));
}

#[test]
fn a_json_file_may_hold_any_character_that_json_allows() {
    let is_misread = |c: &char| {
        let value = json!({"text": format!("a {c} b")});
        read_with(Document::json, &value.to_string()).ok() != Some(value)
    };
    let unusual = ['\0', '\u{7f}', '\u{80}', '\u{85}', '\u{a0}', '\u{2028}', '\u{feff}', '\u{ffff}'];
    assert_eq!(unusual.into_iter().filter(is_misread).collect::<String>(), "");
}

/// The JSON library passes numbers and raw text to itself as maps with these keys.
#[test]
fn trap_a_key_that_the_json_library_reserves_never_turns_a_map_into_something_else() {
    for key in ["$serde_json::private::Number", "$serde_json::private::RawValue"] {
        let text = json!({key: "1"}).to_string();
        for parser in [Document::yaml, Document::json] {
            assert_eq!(parser(&text).unwrap_err().code, Code::Invalid);
        }
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = "[\\x00-~é日😀]{0,12}";
    let number = "-?(0|[1-9][0-9]{0,24})(\\.[0-9]{1,4})?([eE][+-]?[0-9]{1,2})?";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        number.prop_map(|digits| serde_json::from_str(&digits).unwrap()),
        text.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn yaml_like_text() -> impl Strategy<Value = String> {
    let piece = "[-\\[\\]{}:,&*!|>'\"#%?a1é\t\r\n ]|: |- |\n  |<<|---|&a |\\*a |\\PC";
    prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_json_read_as_yaml_is_itself(value in any_json()) {
        let tabbed = format!("{value:#}").replace("\n  ", "\r\n\t");
        for text in [value.to_string(), format!("{value:#}"), tabbed] {
            // Compared as text, so that the order of keys counts.
            prop_assert_eq!(yaml(&text).to_string(), value.to_string());
        }
    }

    #[test]
    fn any_text_is_read_or_refused_with_a_place_and_a_hint(text in yaml_like_text()) {
        for parser in [Document::yaml, Document::json] {
            let read = parser(&text).and_then(|document| document.read(|root| root.fields(&["a"]).map(drop)));
            for problem in read.err().into_iter().flat_map(|error| error.problems) {
                prop_assert!(problem.line >= 1 && problem.column >= 1 && !problem.hint.is_empty(), "{problem:?}");
                prop_assert!(text.get(problem.span.clone()).is_some(), "{problem:?}");
            }
        }
    }
}
