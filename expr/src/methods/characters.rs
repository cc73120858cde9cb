//! The string methods that classify characters or change their case.

use unicode_general_category::{GeneralCategory as Category, get_general_category as category};

use crate::repr::is_printable;
use crate::value::Value;

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "capitalize", "isalnum", "isalpha", "isascii", "isdigit", "islower", "isspace", "istitle", "isupper",
    "lower", "swapcase", "title", "upper",
];
/// Those that bytes lack.
pub const UNICODE_NAMES: &[&str] = &["casefold", "isdecimal", "isidentifier", "isnumeric", "isprintable"];

pub fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\x1c'..='\x1f')
}

fn is_letter(c: char) -> bool {
    use Category::*;
    matches!(category(c), UppercaseLetter | LowercaseLetter | TitlecaseLetter | ModifierLetter | OtherLetter)
}

fn is_decimal(c: char) -> bool {
    category(c) == Category::DecimalNumber
}

fn is_digit(c: char) -> bool {
    is_decimal(c) || matches!(c, '²' | '³' | '¹' | '⁰' | '⁴'..='⁹' | '₀'..='₉' | '①'..='⑨')
}

fn is_capital(c: char) -> bool {
    c.is_uppercase() || category(c) == Category::TitlecaseLetter
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || is_capital(c)
}

fn capitalize(word: &str) -> String {
    let Some(first) = word.chars().next() else { return String::new() };
    let mut upper = first.to_uppercase();
    // Lowering the whole word keeps the context that a final sigma depends on.
    let lower = word.to_lowercase();
    let rest = lower.chars().skip(first.to_lowercase().len());
    upper.next().into_iter().chain(upper.flat_map(char::to_lowercase)).chain(rest).collect()
}

fn is_title(text: &str) -> bool {
    let mut words = text.split(|c| !is_cased(c)).filter(|word| !word.is_empty());
    text.contains(is_cased)
        && words.all(|word| word.chars().enumerate().all(|(at, c)| is_capital(c) == (at == 0)))
}

pub fn call(text: &str, name: &str) -> Option<Value> {
    let all = |test: fn(char) -> bool| Value::Bool(!text.is_empty() && text.chars().all(test));
    let cased = |test: fn(char) -> bool| {
        Value::Bool(text.contains(test) && text.chars().all(|c| test(c) || !is_cased(c)))
    };
    Some(match name {
        "lower" => Value::str(text.to_lowercase()),
        "upper" => Value::str(text.to_uppercase()),
        "capitalize" => Value::str(capitalize(text)),
        "title" => Value::str(text.split_inclusive(|c| !is_cased(c)).map(capitalize).collect::<String>()),
        "casefold" => {
            let folded = text.to_lowercase().to_uppercase();
            Value::str(folded.chars().flat_map(char::to_lowercase).collect::<String>())
        }
        "swapcase" => {
            let swap = |c: char| {
                if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() }
            };
            Value::str(text.chars().map(swap).collect::<String>())
        }
        "isalnum" => all(|c| is_letter(c) || c.is_numeric()),
        "isalpha" => all(is_letter),
        "isdecimal" => all(is_decimal),
        "isdigit" => all(is_digit),
        "isnumeric" => all(|c| c.is_numeric() || "零一二三四五六七八九十百千万億".contains(c)),
        "isspace" => all(is_space),
        "isascii" => Value::Bool(text.is_ascii()),
        "isprintable" => Value::Bool(text.chars().all(is_printable)),
        "islower" => cased(char::is_lowercase),
        "isupper" => cased(char::is_uppercase),
        "istitle" => Value::Bool(is_title(text)),
        "isidentifier" if text.starts_with(is_decimal) => Value::Bool(false),
        "isidentifier" => all(|c| c == '_' || c.is_alphabetic() || is_decimal(c)),
        _ => return None,
    })
}
