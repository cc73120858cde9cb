//! Format specs, as in `f'{x:>10,.2f}'`.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

use crate::error::{Error, Result, type_error, value_error};
use crate::native::Vm;
use crate::numbers;
use crate::value::Value;

const MAX_FLOAT_PRECISION: usize = 10_000;

#[derive(Default)]
pub struct Spec {
    pub fill: Option<char>,
    pub align: Option<char>,
    pub sign: Option<char>,
    pub no_negative_zero: bool,
    pub alternate: bool,
    pub zero: bool,
    pub width: usize,
    pub grouping: Option<char>,
    pub precision: Option<usize>,
    pub kind: Option<char>,
}

/// Takes the first character if it is one of `choices`.
pub fn take_one(rest: &mut &str, choices: &str) -> Option<char> {
    let first = rest.chars().next().filter(|&first| choices.contains(first))?;
    *rest = &rest[first.len_utf8()..];
    Some(first)
}

pub fn take_number(rest: &mut &str) -> Option<usize> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}

impl Spec {
    fn parse(mut rest: &str) -> Option<Spec> {
        let (mut spec, rest) = (Spec::default(), &mut rest);
        let mut characters = rest.chars();
        if let (fill, Some('<' | '>' | '=' | '^')) = (characters.next(), characters.clone().next()) {
            (spec.fill, *rest) = (fill, characters.as_str());
        }
        spec.align = take_one(rest, "<>=^");
        spec.sign = take_one(rest, "+- ");
        spec.no_negative_zero = take_one(rest, "z").is_some();
        spec.alternate = take_one(rest, "#").is_some();
        spec.zero = take_one(rest, "0").is_some();
        spec.width = take_number(rest).unwrap_or(0);
        spec.grouping = take_one(rest, ",_");
        if take_one(rest, ".").is_some() {
            spec.precision = Some(take_number(rest)?);
        }
        spec.kind = take_one(rest, "sbcdoxXneEfFgG%");
        rest.is_empty().then_some(spec)
    }

    fn fill(&self) -> char {
        self.fill.unwrap_or(if self.zero { '0' } else { ' ' })
    }

    fn pad(&self, head: &str, body: &str, align: char) -> String {
        let missing = self.width.saturating_sub(head.len() + body.chars().count());
        let (before, between) = match self.align.unwrap_or(align) {
            '<' => (0, 0),
            '^' => (missing / 2, 0),
            '=' => (0, missing),
            _ => (missing, 0),
        };
        let fill = |count| self.fill().to_string().repeat(count);
        [&fill(before), head, &fill(between), body, &fill(missing - before - between)].concat()
    }

    pub fn text(&self, text: &str) -> String {
        let end = self.precision.and_then(|limit| text.char_indices().nth(limit));
        self.pad("", end.map_or(text, |(end, _)| &text[..end]), '<')
    }

    /// Lays out a sign, a prefix, the digits that are grouped, and what follows them.
    fn number(&self, negative: bool, prefix: &str, digits: &str, tail: &str) -> String {
        let sign = if negative { Some('-') } else { self.sign.filter(|&sign| sign != '-') };
        let head: String = sign.into_iter().chain(prefix.chars()).collect();
        let align = self.align.unwrap_or(if self.zero { '=' } else { '>' });
        let Some(separator) = self.grouping.filter(|_| !digits.is_empty()) else {
            return self.pad(&head, &[digits, tail].concat(), align);
        };
        let size = if matches!(self.kind, Some('b' | 'o' | 'x' | 'X')) { 4 } else { 3 };
        // Zeros that pad a number are grouped with it.
        let padded = align == '=' && self.fill() == '0';
        let width = if padded { self.width.saturating_sub(head.len() + tail.len()) } else { 0 };
        let mut reversed = String::new();
        for (at, digit) in digits.chars().rev().chain(std::iter::repeat('0')).enumerate() {
            if at >= digits.len() && reversed.len() >= width {
                break;
            }
            reversed.extend((at > 0 && at % size == 0).then_some(separator));
            reversed.push(digit);
        }
        self.pad(&head, &reversed.chars().rev().chain(tail.chars()).collect::<String>(), align)
    }

    /// The precision, which only `%` formatting allows, is the least number of digits.
    pub fn integer(&self, number: &BigInt) -> Result<String> {
        let (digits, prefix) = match self.kind {
            Some('b') => (number.magnitude().to_str_radix(2), "0b"),
            Some('o') => (number.magnitude().to_str_radix(8), "0o"),
            Some('x') => (number.magnitude().to_str_radix(16), "0x"),
            Some('X') => (number.magnitude().to_str_radix(16).to_uppercase(), "0X"),
            Some('c') => {
                let character = number.to_u32().and_then(char::from_u32);
                let character = character.ok_or_else(|| Error::new("OverflowError", "not a code point"))?;
                return Ok(self.number(false, "", "", &character.to_string()));
            }
            _ => (numbers::decimal(&number.abs())?, ""),
        };
        let digits = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len())) + &digits;
        Ok(self.number(number.is_negative(), if self.alternate { prefix } else { "" }, &digits, ""))
    }

    pub fn float(&self, number: f64) -> Result<String> {
        let precision = self.precision.unwrap_or(6);
        if precision > MAX_FLOAT_PRECISION {
            return Err(value_error("precision too big"));
        }
        let size = if self.kind == Some('%') { number.abs() * 100.0 } else { number.abs() };
        let mut text = match self.kind {
            _ if !size.is_finite() => float_repr(size),
            Some('f' | 'F' | '%') => format!("{size:.precision$}"),
            Some('e' | 'E') => {
                let (mantissa, exponent) = scientific(size, precision);
                format!("{mantissa}e{exponent:+03}")
            }
            None if self.precision.is_none() => float_repr(size),
            _ => self.general(size, precision.max(1)),
        };
        if self.alternate && size.is_finite() && !text.contains('.') {
            text.insert(text.find('e').unwrap_or(text.len()), '.');
        }
        let vanishes = self.no_negative_zero && text.parse() == Ok(0.0);
        match self.kind {
            Some('%') => text.push('%'),
            Some('E' | 'F' | 'G') => text.make_ascii_uppercase(),
            _ => {}
        }
        let (digits, tail) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        Ok(self.number(number.is_sign_negative() && !number.is_nan() && !vanishes, "", digits, tail))
    }

    fn general(&self, size: f64, significant: usize) -> String {
        let trim = |text: String| match self.alternate || !text.contains('.') {
            true => text,
            false => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        };
        let (mantissa, exponent) = scientific(size, significant - 1);
        if exponent < -4 || exponent >= significant as i32 - i32::from(self.kind.is_none()) {
            return format!("{}e{exponent:+03}", trim(mantissa));
        }
        let text = trim(format!("{size:.*}", (significant as i32 - 1 - exponent) as usize));
        if self.kind.is_none() && !text.contains('.') { text + ".0" } else { text }
    }
}

fn scientific(number: f64, precision: usize) -> (String, i32) {
    let text = format!("{number:.precision$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.into(), exponent.parse().unwrap_or(0))
}

/// The shortest text that reads back as the same float, laid out as Python does.
pub fn float_repr(number: f64) -> String {
    if !number.is_finite() {
        return number.to_string().to_lowercase();
    }
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(number);
    let (mantissa, exponent) = match text.split_once('e') {
        Some((mantissa, exponent)) => (mantissa.into(), exponent.parse().unwrap_or(0)),
        None if number == 0.0 || number.abs() >= 1e-4 => return text.into(),
        // Python turns to an exponent one place sooner.
        None => scientific(number, text.trim_start_matches(['-', '0', '.']).len() - 1),
    };
    format!("{mantissa}e{exponent:+03}")
}

impl Vm<'_> {
    /// Charges for the most that laying out a value can take.
    pub fn charge_layout(&mut self, spec: &Spec, value: &Value) -> Result<()> {
        let digits = if value.is_number() {
            spec.precision.unwrap_or(0).saturating_add(10 * value.weight())
        } else {
            0
        };
        self.charge_bytes(spec.width.saturating_mul(spec.fill().len_utf8()).saturating_add(digits))?;
        self.charge(digits / 8)?;
        self.charge_bytes(value.weight() + if value.is_number() { 320 } else { 0 })
    }

    pub fn format(&mut self, value: &Value, text: &str) -> Result<String> {
        if text.is_empty() {
            return self.str(value);
        }
        if let Value::Object(object) = value {
            return object.format(self, text);
        }
        let invalid =
            || value_error(format!("invalid format spec '{text}' for type '{}'", value.type_name()));
        let spec = Spec::parse(text).ok_or_else(invalid)?;
        self.charge_layout(&spec, value)?;
        let signed = spec.sign.is_some() || spec.alternate;
        match (value, spec.kind, spec.grouping) {
            (_, Some('b' | 'o' | 'x' | 'X'), Some(',')) | (_, Some('c' | 'n'), Some(_)) => Err(invalid()),
            (Value::Str(text), None | Some('s'), None)
                if !signed && !spec.no_negative_zero && spec.align != Some('=') =>
            {
                Ok(spec.text(text))
            }
            (Value::Str(_), ..) => Err(invalid()),
            _ if !value.is_number() => {
                Err(type_error(format!("'{}' takes no format spec", value.type_name())))
            }
            (Value::Float(number), None | Some('n'), _) => spec.float(*number),
            (_, Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | '%'), _) => spec.float(value.as_float()?),
            (Value::Float(_), ..) | (_, Some('s'), _) => Err(invalid()),
            _ if spec.precision.is_some() || spec.no_negative_zero || (signed && spec.kind == Some('c')) => {
                Err(invalid())
            }
            _ => spec.integer(&value.as_big()?),
        }
    }
}
