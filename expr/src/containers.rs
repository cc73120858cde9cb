//! Lists and dicts that read from shared `Data` until they are changed or walked.
//!
//! No borrow is held while other code runs, so a callback may change any container.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use num_bigint::BigInt;

use crate::budget::{Vm, with_stack};
use crate::data::Data;
use crate::error::{Error, Result, type_error};
use crate::iterables::Range;
use crate::numbers::float_to_int;
use crate::value::Value;

const MAX_KEY_DEPTH: usize = 100;

/// A hashable value, in a form that is the same for equal values such as `1`, `1.0` and `True`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    None,
    Int(i64),
    Big(Arc<BigInt>),
    Float(u64),
    Str(Arc<str>),
    Bytes(Arc<[u8]>),
    Tuple(Box<[Key]>),
    Function(usize),
    Object(Box<(&'static str, String)>),
}

impl Key {
    fn of(vm: &mut Vm, value: &Value, depth: usize) -> Result<Key> {
        vm.charge_scan(value.weight())?;
        let unhashable = || type_error(format!("unhashable type: '{}'", value.type_name()));
        Ok(match value {
            _ if depth > MAX_KEY_DEPTH => return Err(Error::new("RecursionError", "key nested too deeply")),
            Value::None => Key::None,
            Value::Bool(_) | Value::Int(_) => Key::Int(value.as_int()?),
            Value::Big(number) => Key::Big(number.clone()),
            Value::Float(number) if number.fract() == 0.0 => Key::of(vm, &float_to_int(*number)?, depth)?,
            Value::Float(number) => Key::Float(number.to_bits()),
            Value::Str(text) => Key::Str(text.clone()),
            Value::Bytes(bytes) => Key::Bytes(bytes.clone()),
            Value::Tuple(_) => {
                let items = vm.items(value)?;
                let keys = items.iter().map(|item| vm.nested(|vm| Key::of(vm, item, depth + 1)));
                Key::Tuple(keys.collect::<Result<_>>()?)
            }
            Value::Function(function) => Key::Function(Rc::as_ptr(function).addr()),
            Value::Object(object) => match object.plain() {
                Some(plain) => Key::of(vm, &plain, depth + 1)?,
                None => {
                    Key::Object(Box::new((object.type_name(), object.hash_key().ok_or_else(unhashable)?)))
                }
            },
            _ => return Err(unhashable()),
        })
    }

    /// The key of a `Data` map as a value.
    fn shared_value(&self) -> Value {
        match self {
            Key::Int(index) => Value::Int(*index),
            Key::Big(index) => Value::Big(index.clone()),
            Key::Str(text) => Value::Str(text.clone()),
            _ => Value::None,
        }
    }
}

impl Value {
    /// The bytes that comparing or hashing it reads, apart from its children.
    pub fn weight(&self) -> usize {
        match self {
            Value::Str(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Big(number) => number.bits() as usize / 8,
            _ => 0,
        }
    }

    /// Whether it can refer to a list or a dict.
    fn can_hold(&self) -> bool {
        match self {
            Value::List(_) | Value::Tuple(_) | Value::Dict(_) | Value::Set(_) | Value::Function(_) => true,
            Value::Object(_) => self.downcast::<Range>().is_none(),
            _ => false,
        }
    }
}

/// Shared data, and the children given out so far: a change to one must show in its parent.
struct Shared<T: ?Sized> {
    data: Arc<T>,
    given: BTreeMap<usize, Value>,
}

fn give(given: &mut BTreeMap<usize, Value>, at: usize, child: &Data) -> Value {
    let value = child.to_value();
    if value.can_hold() { given.entry(at).or_insert(value).clone() } else { value }
}

#[derive(Default)]
pub struct List {
    shared: RefCell<Option<Shared<[Data]>>>,
    own: RefCell<Vec<Value>>,
}

impl List {
    pub fn new(items: Vec<Value>) -> List {
        List { shared: RefCell::new(None), own: RefCell::new(items) }
    }

    pub fn shared(data: Arc<[Data]>) -> List {
        List { shared: Some(Shared { data, given: BTreeMap::new() }).into(), own: RefCell::default() }
    }

    pub fn len(&self) -> usize {
        self.shared.borrow().as_ref().map_or_else(|| self.own.borrow().len(), |shared| shared.data.len())
    }

    pub fn get(&self, at: usize) -> Option<Value> {
        match &mut *self.shared.borrow_mut() {
            Some(Shared { data, given }) => data.get(at).map(|child| give(given, at, child)),
            None => self.own.borrow().get(at).cloned(),
        }
    }

    pub fn to_vec(&self) -> Vec<Value> {
        self.edit().clone()
    }

    pub fn edit(&self) -> RefMut<'_, Vec<Value>> {
        let mut own = self.own.borrow_mut();
        if let Some(Shared { data, mut given }) = self.shared.take() {
            let items = data.iter().enumerate();
            *own = items.map(|(at, child)| given.remove(&at).unwrap_or_else(|| child.to_value())).collect();
        }
        own
    }
}

/// A dict, or a set whose values are all `None`.
#[derive(Default)]
pub struct Dict {
    shared: RefCell<Option<Shared<IndexMap<Key, Data>>>>,
    own: RefCell<IndexMap<Key, (Value, Value)>>,
}

impl Dict {
    pub fn shared(data: Arc<IndexMap<Key, Data>>) -> Dict {
        Dict { shared: Some(Shared { data, given: BTreeMap::new() }).into(), own: RefCell::default() }
    }

    pub fn len(&self) -> usize {
        self.shared.borrow().as_ref().map_or_else(|| self.own.borrow().len(), |shared| shared.data.len())
    }

    fn find(&self, key: &Key) -> Option<Value> {
        match &mut *self.shared.borrow_mut() {
            Some(Shared { data, given }) => data.get_full(key).map(|(at, _, child)| give(given, at, child)),
            None => self.own.borrow().get(key).map(|(_, value)| value.clone()),
        }
    }

    pub fn get(&self, vm: &mut Vm, key: &Value) -> Result<Option<Value>> {
        Ok(self.find(&Key::of(vm, key, 0)?))
    }

    pub fn get_str(&self, key: &str) -> Option<Value> {
        self.find(&Key::Str(key.into()))
    }

    pub fn insert(&self, vm: &mut Vm, key: Value, value: Value) -> Result<()> {
        vm.charge_items(1)?;
        let hashed = Key::of(vm, &key, 0)?;
        self.edit().entry(hashed).or_insert((key, Value::None)).1 = value;
        Ok(())
    }

    pub fn remove(&self, vm: &mut Vm, key: &Value) -> Result<Option<Value>> {
        let key = Key::of(vm, key, 0)?;
        let Some((at, _, (_, value))) = self.edit().shift_remove_full(&key) else { return Ok(None) };
        vm.charge((self.len() - at) / 8)?;
        Ok(Some(value))
    }

    pub fn entries(&self) -> Vec<(Value, Value)> {
        self.edit().values().cloned().collect()
    }

    pub fn edit(&self) -> RefMut<'_, IndexMap<Key, (Value, Value)>> {
        let mut own = self.own.borrow_mut();
        if let Some(Shared { data, mut given }) = self.shared.take() {
            for (at, (key, child)) in data.iter().enumerate() {
                let value = given.remove(&at).unwrap_or_else(|| child.to_value());
                own.insert(key.clone(), (key.shared_value(), value));
            }
        }
        own
    }
}

// Values nest as deeply as memory allows, and so does dropping them.
impl Drop for List {
    fn drop(&mut self) {
        with_stack(|| drop((self.shared.take(), self.own.take())));
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        with_stack(|| drop((self.shared.take(), self.own.take())));
    }
}
