//! The immutable input of evaluations, shared between threads.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use num_bigint::BigInt;

use crate::budget::with_stack;
use crate::containers::{Dict, Key, List};
use crate::error::{Error, Result};
use crate::numbers::{MAX_DIGITS, json_number_is_float};
use crate::value::Value;

const MAX_DEPTH: usize = 256;
/// Where keys never repeat, remembering them all would only cost memory.
const MAX_KNOWN: usize = 1024;

/// A JSON value that keeps key order, big integers and the difference between `2` and `2.0`.
#[derive(Clone, Debug)]
pub struct Data(pub(crate) Shape);

#[derive(Clone, Debug)]
// A whole word for the tag, as in `Value`.
#[repr(u64)]
pub(crate) enum Shape {
    None,
    Bool(bool),
    Int(i64),
    Big(Arc<BigInt>),
    Float(f64),
    Str(Arc<str>),
    Bytes(Arc<[u8]>),
    List(Arc<[Data]>),
    Map(Arc<Map>),
}

type Keys = IndexSet<Key, RandomState>;

#[derive(Debug)]
pub(crate) struct Map {
    /// Shared by the maps of one document that have the same keys in the same order.
    pub keys: Arc<Keys>,
    pub values: Box<[Data]>,
}

impl Map {
    fn new(entries: impl Iterator<Item = (Key, Data)>) -> Map {
        let size = entries.size_hint().0;
        let mut keys = Keys::with_capacity_and_hasher(size, RandomState::default());
        let mut values = Vec::with_capacity(size);
        for (key, value) in entries {
            match keys.insert_full(key) {
                (_, true) => values.push(value),
                (at, false) => values[at] = value,
            }
        }
        Map { keys: Arc::new(keys), values: values.into() }
    }
}

impl Data {
    pub fn from_json(text: &str) -> std::result::Result<Data, Error> {
        let mut reader = Reader { text, ..Reader::default() };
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
        Data(Shape::Map(Arc::new(Map::new(entries))))
    }

    pub(crate) fn integer(number: BigInt) -> Data {
        Data(i64::try_from(&number).map_or_else(|_| Shape::Big(Arc::new(number)), Shape::Int))
    }

    pub(crate) fn is_container(&self) -> bool {
        matches!(self.0, Shape::List(_) | Shape::Map(_))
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
#[derive(Default)]
struct Reader<'a> {
    text: &'a str,
    at: usize,
    /// The keys and the values read so far in the containers that are still open.
    names: Vec<Cow<'a, str>>,
    values: Vec<Data>,
    /// The keys of earlier maps, by their hash.
    known: HashMap<u64, Arc<Keys>>,
}

impl<'a> Reader<'a> {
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

    /// Reads the members of a container onto the stacks, and tells where its values start.
    fn members(&mut self, close: u8, depth: usize) -> Result<usize> {
        let start = self.values.len();
        while !self.skip(close) {
            if self.values.len() > start {
                self.expect(b',')?;
            }
            if close == b'}' {
                let name = self.string()?;
                self.names.push(name);
                self.expect(b':')?;
            }
            let value = self.value(depth + 1)?;
            self.values.push(value);
        }
        Ok(start)
    }

    fn value(&mut self, depth: usize) -> Result<Data> {
        Ok(Data(if depth > MAX_DEPTH {
            return Err(self.error("nested too deeply"));
        } else if self.skip(b'[') {
            let start = with_stack(|| self.members(b']', depth))?;
            Shape::List(self.values.drain(start..).collect())
        } else if self.skip(b'{') {
            let start = with_stack(|| self.members(b'}', depth))?;
            Shape::Map(Arc::new(self.map(start)))
        } else if self.peek() == Some(b'"') {
            Shape::Str(self.string()?.into())
        } else {
            self.word().ok_or_else(|| self.error("expected a value"))?
        }))
    }

    fn map(&mut self, start: usize) -> Map {
        let values = self.values.drain(start..);
        let names = self.names.drain(self.names.len() - values.len()..);
        let hash = self.known.hasher().hash_one(names.as_slice());
        if let Some(keys) = self.known.get(&hash)
            && keys.iter().map(Key::as_str).eq(names.as_slice().iter().map(|name| Some(&**name)))
        {
            return Map { keys: keys.clone(), values: values.collect() };
        }
        let map = Map::new(names.map(|name| Key::Str(name.into())).zip(values));
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(hash, map.keys.clone());
        map
    }

    fn string(&mut self) -> Result<Cow<'a, str>> {
        self.expect(b'"')?;
        let (bytes, start, mut escaped) = (self.text.as_bytes(), self.at, false);
        loop {
            let next = bytes.get(self.at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest));
            self.at = next.map_or(bytes.len(), |next| self.at + next);
            match bytes.get(self.at) {
                None => return Err(self.error("unterminated string")),
                Some(b'"') => break,
                Some(_) => (self.at, escaped) = (self.at + 2, true),
            }
        }
        self.at += 1;
        if !escaped && bytes[start..self.at].iter().copied().min() >= Some(b' ') {
            return Ok(self.text[start..self.at - 1].into());
        }
        let decoded = serde_json::from_str::<String>(&self.text[start - 1..self.at]);
        decoded.map(Cow::Owned).map_err(|_| self.error("invalid string"))
    }

    fn word(&mut self) -> Option<Shape> {
        let rest = &self.text[self.at..];
        let length = rest.bytes().take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b)).count();
        let word = &rest[..length];
        let shape = match word {
            "null" => Shape::None,
            "true" | "false" => Shape::Bool(word == "true"),
            _ if length > MAX_DIGITS + 1 => return None,
            _ if json_number_is_float(word)? => Shape::Float(word.parse().ok()?),
            _ => match word.parse() {
                Ok(small) => Shape::Int(small),
                Err(_) => Shape::Big(Arc::new(word.parse().ok()?)),
            },
        };
        self.at += length;
        Some(shape)
    }
}
