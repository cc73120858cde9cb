//! Lists and dicts that read from shared `Data` until they are changed.
//!
//! No borrow is held while other code runs, so a callback may change any container.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::mem::{discriminant, take};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap};
use num_bigint::BigInt;

use crate::budget::{Vm, with_stack};
use crate::data::{Data, Map};
use crate::error::{Error, Result, type_error};
use crate::numbers::float_to_int;
use crate::value::Value;

const MAX_KEY_DEPTH: usize = 100;

/// A hashable value, in a form that is the same for equal values such as `1`, `1.0` and `True`.
#[derive(Clone, Debug, PartialEq, Eq)]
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

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let kind = discriminant(self);
        match self {
            // As `str` does, so that text finds its key without being copied.
            Key::Str(text) => text.hash(hasher),
            Key::None => kind.hash(hasher),
            Key::Int(number) => (kind, number).hash(hasher),
            Key::Big(number) => (kind, number).hash(hasher),
            Key::Float(bits) => (kind, bits).hash(hasher),
            Key::Bytes(bytes) => (kind, bytes).hash(hasher),
            Key::Tuple(keys) => (kind, keys).hash(hasher),
            Key::Function(address) => (kind, address).hash(hasher),
            Key::Object(object) => (kind, object).hash(hasher),
        }
    }
}

impl Equivalent<Key> for str {
    fn equivalent(&self, key: &Key) -> bool {
        key.as_str() == Some(self)
    }
}

impl Key {
    pub fn as_str(&self) -> Option<&str> {
        if let Key::Str(text) = self { Some(text) } else { None }
    }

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
}

/// The containers given out of shared data, by place: a change to one must show in its parent.
type Given = BTreeMap<usize, Value>;

fn give(given: &mut Given, at: usize, child: &Data) -> Value {
    if child.is_container() {
        given.entry(at).or_insert_with(|| child.to_value()).clone()
    } else {
        child.to_value()
    }
}

#[derive(Default)]
pub struct List(RefCell<Items>);

#[derive(Default)]
struct Items {
    /// All the items, or while `shared` has the rest, the containers given out in order from the first.
    own: Vec<Value>,
    shared: Option<(Arc<[Data]>, Given)>,
}

impl List {
    pub fn new(items: Vec<Value>) -> List {
        List(RefCell::new(Items { own: items, shared: None }))
    }

    pub fn shared(data: Arc<[Data]>) -> List {
        List(RefCell::new(Items { own: Vec::new(), shared: Some((data, Given::new())) }))
    }

    pub fn len(&self) -> usize {
        let Items { own, shared } = &*self.0.borrow();
        shared.as_ref().map_or(own.len(), |(data, _)| data.len())
    }

    pub fn get(&self, at: usize) -> Option<Value> {
        let Items { own, shared } = &mut *self.0.borrow_mut();
        if let Some((data, given)) = shared.as_mut().filter(|_| at >= own.len()) {
            let child = data.get(at)?;
            if at > own.len() || !child.is_container() {
                return Some(give(given, at, child));
            }
            own.push(given.remove(&at).unwrap_or_else(|| child.to_value()));
        }
        own.get(at).cloned()
    }

    pub fn to_vec(&self) -> Vec<Value> {
        self.edit().clone()
    }

    pub fn edit(&self) -> RefMut<'_, Vec<Value>> {
        RefMut::map(self.0.borrow_mut(), |Items { own, shared }| {
            if let Some((data, mut given)) = shared.take() {
                let rest = own.len()..data.len();
                own.extend(rest.map(|at| given.remove(&at).unwrap_or_else(|| data[at].to_value())));
            }
            own
        })
    }
}

/// Randomly keyed, so that input cannot be made to collide.
type Table = IndexMap<Key, (Value, Value), RandomState>;

/// A dict, or a set whose values are all `None`.
pub struct Dict(RefCell<Entries>);

enum Entries {
    Shared(Arc<Map>, Given),
    Own(Table),
}

impl Default for Dict {
    fn default() -> Dict {
        Dict(RefCell::new(Entries::Own(Table::default())))
    }
}

impl Dict {
    pub fn shared(data: Arc<Map>) -> Dict {
        Dict(RefCell::new(Entries::Shared(data, Given::new())))
    }

    pub fn len(&self) -> usize {
        match &*self.0.borrow() {
            Entries::Shared(map, _) => map.values.len(),
            Entries::Own(table) => table.len(),
        }
    }

    fn find(&self, key: &(impl Hash + Equivalent<Key> + ?Sized)) -> Option<Value> {
        match &mut *self.0.borrow_mut() {
            Entries::Shared(map, given) => {
                map.keys.get_index_of(key).map(|at| give(given, at, &map.values[at]))
            }
            Entries::Own(table) => table.get(key).map(|(_, value)| value.clone()),
        }
    }

    pub fn get(&self, vm: &mut Vm, key: &Value) -> Result<Option<Value>> {
        match key {
            Value::Str(text) => vm.charge_scan(text.len()).map(|()| self.get_str(text)),
            _ => Ok(self.find(&Key::of(vm, key, 0)?)),
        }
    }

    pub fn get_str(&self, key: &str) -> Option<Value> {
        self.find(key)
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

    pub fn keys(&self) -> Vec<Value> {
        match &*self.0.borrow() {
            Entries::Shared(map, _) => map.keys.iter().map(Key::shared_value).collect(),
            Entries::Own(table) => table.values().map(|(key, _)| key.clone()).collect(),
        }
    }

    pub fn entries(&self) -> Vec<(Value, Value)> {
        match &mut *self.0.borrow_mut() {
            Entries::Shared(map, given) => {
                let entries = map.keys.iter().zip(&map.values).enumerate();
                entries.map(|(at, (key, child))| (key.shared_value(), give(given, at, child))).collect()
            }
            Entries::Own(table) => table.values().cloned().collect(),
        }
    }

    pub fn edit(&self) -> RefMut<'_, Table> {
        RefMut::map(self.0.borrow_mut(), |entries| {
            if let Entries::Shared(map, given) = entries {
                let keys = map.keys.iter().enumerate();
                let table = keys
                    .map(|(at, key)| (key.clone(), (key.shared_value(), give(given, at, &map.values[at]))));
                *entries = Entries::Own(table.collect());
            }
            let Entries::Own(table) = entries else { unreachable!("it was just made its own") };
            table
        })
    }
}

// Values nest as deeply as memory allows, and so does dropping them.
impl Drop for List {
    fn drop(&mut self) {
        with_stack(|| drop(take(self.0.get_mut())));
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        match self.0.get_mut() {
            Entries::Shared(_, given) if given.is_empty() => {}
            Entries::Shared(_, given) => with_stack(|| given.clear()),
            Entries::Own(table) => with_stack(|| table.clear()),
        }
    }
}
