//! The `string` module's sets of characters.

use crate::value::Value;

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const DIGITS: &str = "0123456789";
const PUNCTUATION: &str = r##"!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~"##;
const WHITESPACE: &str = " \t\n\r\x0b\x0c";

pub(super) fn member(name: &str) -> Option<Value> {
    let parts: &[&str] = match name {
        "ascii_letters" => &[LOWER, UPPER],
        "ascii_lowercase" => &[LOWER],
        "ascii_uppercase" => &[UPPER],
        "digits" => &[DIGITS],
        "hexdigits" => &[DIGITS, "abcdefABCDEF"],
        "octdigits" => &["01234567"],
        "punctuation" => &[PUNCTUATION],
        "whitespace" => &[WHITESPACE],
        "printable" => &[DIGITS, LOWER, UPPER, PUNCTUATION, WHITESPACE],
        _ => return None,
    };
    Some(Value::str(parts.concat()))
}
