//! The immutable input of evaluations, shared between threads.

use std::sync::Arc;

use indexmap::IndexMap;
use num_bigint::BigInt;

use crate::budget::with_stack;
use crate::containers::{Dict, Key, List};
use crate::error::{Error, Result};
use crate::numbers::MAX_DIGITS;
use crate::value::Value;

const MAX_DEPTH: usize = 256;

/// A JSON value that keeps key order, big integers and the difference between `2` and `2.0`.
#[derive(Clone, Debug)]
pub struct Data(pub(crate) Shape);

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    None,
    Bool(bool),
    Int(i64),
    Big(Arc<BigInt>),
    Float(f64),
    Str(Arc<str>),
    Bytes(Arc<[u8]>),
    List(Arc<[Data]>),
    Map(Arc<IndexMap<Key, Data>>),
}

impl Data {
    pub fn from_json(text: &str) -> std::result::Result<Data, Error> {
        let mut reader = Reader { text, at: 0 };
        let data = reader.value(0).map_err(|error| *error)?;
        match reader.peek() {
            None => Ok(data),
            Some(_) => Err(*reader.error("extra data")),
        }
    }

    pub fn text(s: &str) -> Data {
        Data(Shape::Str(s.into()))
    }

    pub fn index(n: usize) -> Data {
        Data::integer(n.into())
    }

    /// Keys are text or indexes, and any other is left out. A repeated key means the latest.
    pub fn map(entries: impl IntoIterator<Item = (Data, Data)>) -> Data {
        let entries = entries.into_iter().filter_map(|(key, value)| match key.0 {
            Shape::Str(text) => Some((Key::Str(text), value)),
            Shape::Int(index) => Some((Key::Int(index), value)),
            Shape::Big(index) => Some((Key::Big(index), value)),
            _ => None,
        });
        Data(Shape::Map(Arc::new(entries.collect())))
    }

    pub(crate) fn integer(number: BigInt) -> Data {
        Data(i64::try_from(&number).map_or_else(|_| Shape::Big(Arc::new(number)), Shape::Int))
    }

    /// A private copy, made in constant time.
    pub(crate) fn to_value(&self) -> Value {
        match &self.0 {
            Shape::None => Value::None,
            Shape::Bool(flag) => Value::Bool(*flag),
            Shape::Int(number) => Value::Int(*number),
            Shape::Big(number) => Value::Big(number.clone()),
            Shape::Float(number) => Value::Float(*number),
            Shape::Str(text) => Value::Str(text.clone()),
            Shape::Bytes(bytes) => Value::Bytes(bytes.clone()),
            Shape::List(items) => Value::List(List::shared(items.clone()).into()),
            Shape::Map(entries) => Value::Dict(Dict::shared(entries.clone()).into()),
        }
    }
}

/// Reads JSON straight into `Data`, with no tree in between.
struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl Reader<'_> {
    fn error(&self, reason: &str) -> Box<Error> {
        Error::new("JSONDecodeError", format!("{reason} at byte {}", self.at))
    }

    fn peek(&mut self) -> Option<u8> {
        let bytes = self.text.as_bytes();
        while matches!(bytes.get(self.at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.at += 1;
        }
        bytes.get(self.at).copied()
    }

    fn skip(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.skip(byte) { Ok(()) } else { Err(self.error(&format!("expected '{}'", byte as char))) }
    }

    fn until<T, C>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<C>
    where
        C: FromIterator<T>,
    {
        let mut items = Vec::new();
        while !self.skip(close) {
            if !items.is_empty() {
                self.expect(b',')?;
            }
            items.push(with_stack(|| item(self))?);
        }
        Ok(items.into_iter().collect())
    }

    fn value(&mut self, depth: usize) -> Result<Data> {
        if depth > MAX_DEPTH {
            Err(self.error("nested too deeply"))
        } else if self.skip(b'[') {
            Ok(Data(Shape::List(self.until(b']', |reader| reader.value(depth + 1))?)))
        } else if self.skip(b'{') {
            let entries = self.until(b'}', |reader| {
                let key = Key::Str(reader.string()?);
                reader.expect(b':')?;
                Ok((key, reader.value(depth + 1)?))
            })?;
            Ok(Data(Shape::Map(Arc::new(entries))))
        } else if self.peek() == Some(b'"') {
            Ok(Data(Shape::Str(self.string()?)))
        } else {
            self.word().map(Data).ok_or_else(|| self.error("expected a value"))
        }
    }

    fn string(&mut self) -> Result<Arc<str>> {
        self.expect(b'"')?;
        let (start, mut plain) = (self.at, true);
        loop {
            match self.text.as_bytes().get(self.at) {
                None => return Err(self.error("unterminated string")),
                Some(b'"') => break,
                Some(b'\\' | ..b' ') => (self.at, plain) = (self.at + 2, false),
                Some(_) => self.at += 1,
            }
        }
        self.at += 1;
        if plain {
            return Ok(self.text[start..self.at - 1].into());
        }
        let decoded = serde_json::from_str::<String>(&self.text[start - 1..self.at]);
        decoded.map(Arc::from).map_err(|_| self.error("invalid string"))
    }

    fn word(&mut self) -> Option<Shape> {
        let rest = &self.text[self.at..];
        let length = rest.bytes().take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b)).count();
        let word = &rest[..length];
        let shape = match word {
            "null" => Shape::None,
            "true" | "false" => Shape::Bool(word == "true"),
            _ if length > MAX_DIGITS + 1 || word.parse::<serde_json::Number>().is_err() => return None,
            _ if word.contains(['.', 'e', 'E']) => Shape::Float(word.parse().ok()?),
            _ => match word.parse() {
                Ok(small) => Shape::Int(small),
                Err(_) => Shape::Big(Arc::new(word.parse().ok()?)),
            },
        };
        self.at += length;
        Some(shape)
    }
}
