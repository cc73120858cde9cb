//! Walks the tree: names, calls, comprehensions and lambdas.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use crate::budget::{Vm, with_stack};
use crate::containers::List;
use crate::data::{Data, Shape};
use crate::error::{Error, Result, type_error, value_error};
use crate::native::{Args, Function};
use crate::tree::{Clause, Collection, Kind, Lambda, Name, Node, Target};
use crate::value::Value;
use crate::{builtins, methods};

pub type Scope = Option<Rc<Frame>>;

/// The variables of one comprehension or one call of a lambda.
pub struct Frame {
    /// By the id of their names.
    variables: RefCell<Vec<(usize, Value)>>,
    parent: Scope,
}

pub struct Closure {
    lambda: Arc<Lambda>,
    /// One for each parameter.
    defaults: List,
    scope: Scope,
}

impl Frame {
    fn inside(parent: &Scope) -> Rc<Frame> {
        Rc::new(Frame { variables: RefCell::default(), parent: parent.clone() })
    }

    fn set(&self, name: &Name, value: Value) {
        let mut variables = self.variables.borrow_mut();
        match variables.iter_mut().find(|(known, _)| *known == name.id) {
            Some((_, slot)) => *slot = value,
            None => variables.push((name.id, value)),
        }
    }

    pub fn clear(&self) {
        with_stack(|| drop(self.variables.take()));
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Vm<'_> {
    pub fn eval(&mut self, node: &Node, scope: &Scope) -> Result<Value> {
        // Most nodes are leaves, which need no check of the stack.
        let mut result = match &node.kind {
            Kind::Constant(data) => self.descend().map(|()| data.to_value()),
            Kind::Name(name) => self.descend().and_then(|()| self.look_up(name, scope)),
            kind => self.nested(|vm| vm.step(kind, scope)),
        };
        if let Err(error) = &mut result {
            error.blame(self.source, node.span.clone());
        }
        result
    }

    fn step(&mut self, kind: &Kind, scope: &Scope) -> Result<Value> {
        match kind {
            Kind::Constant(data) => Ok(data.to_value()),
            Kind::PlainText(text) => Ok(Value::Str(text.clone())),
            Kind::Name(name) => self.look_up(name, scope),
            Kind::Attribute(owner, name) => {
                let owner = self.eval(owner, scope)?;
                methods::attribute(self, &owner, name)
            }
            Kind::Index(container, key) => {
                let container = self.eval(container, scope)?;
                // A literal key is read in place, since threads contend for its count of references.
                if let (Value::Dict(dict), Kind::Constant(Data(Shape::Str(key)))) = (&container, &key.kind)
                    && let Some(found) = dict.get_str(key)
                {
                    self.charge(1)?;
                    self.charge_scan(key.len())?;
                    return Ok(found);
                }
                let key = self.eval(key, scope)?;
                self.index(&container, &key)
            }
            Kind::Slice(parts) => {
                let parts = self.eval_all(&parts[..], scope)?;
                self.slice(&parts[0], &parts[1], &parts[2], &parts[3])
            }
            Kind::Call(function, positional, keywords) => {
                let (callee, method) = match &function.kind {
                    Kind::Attribute(owner, name) => (self.eval(owner, scope)?, Some(name)),
                    _ => (self.eval(function, scope)?, None),
                };
                let args = self.arguments(positional, keywords, scope)?;
                match method {
                    Some(name) => methods::call(self, &callee, name, args),
                    None => self.call(&callee, args),
                }
            }
            Kind::Starred(iterable) => self.eval(iterable, scope),
            Kind::Not(operand) => Ok(Value::Bool(!self.eval(operand, scope)?.truth())),
            Kind::Unary(op, operand) => {
                let operand = self.eval(operand, scope)?;
                self.unary(*op, &operand)
            }
            Kind::Binary(op, left, right) => {
                let (left, right) = (self.eval(left, scope)?, self.eval(right, scope)?);
                self.binary(*op, &left, &right)
            }
            Kind::Logic { stop_at, operands } => {
                let mut last = Value::None;
                for operand in operands {
                    last = self.eval(operand, scope)?;
                    if last.truth() == *stop_at {
                        break;
                    }
                }
                Ok(last)
            }
            Kind::Compare(first, rest) => {
                let mut left = self.eval(first, scope)?;
                for (op, right) in rest {
                    let right = self.eval(right, scope)?;
                    if !self.compare(*op, &left, &right)? {
                        return Ok(Value::Bool(false));
                    }
                    left = right;
                }
                Ok(Value::Bool(true))
            }
            Kind::If(parts) => {
                let [test, then, otherwise] = &**parts;
                let branch = if self.eval(test, scope)?.truth() { then } else { otherwise };
                self.eval(branch, scope)
            }
            Kind::Display(collection, items) => {
                self.charge_items(items.len())?;
                let items = self.eval_all(items, scope)?;
                self.collect(*collection, items)
            }
            Kind::Dict(entries) => self.dict_display(entries, scope),
            Kind::Comprehension(collection, element, clauses) => {
                self.charge_items(clauses.len())?;
                let mut items = Vec::new();
                let frame = Frame::inside(scope);
                self.loop_over(clauses, element, &frame, &Some(frame.clone()), &mut items)?;
                self.collect(*collection, items)
            }
            Kind::Lambda(lambda) => self.closure(lambda, scope),
            Kind::Join(parts) => {
                let mut text = String::new();
                for part in parts {
                    let part = self.eval(part, scope)?;
                    self.append(&mut text, part.as_str()?)?;
                }
                Ok(Value::str(text))
            }
            Kind::Field { value, conversion, spec } => {
                let mut value = self.eval(value, scope)?;
                let spec = spec.as_ref().map(|spec| self.eval(spec, scope)).transpose()?;
                if let Some(conversion) = conversion {
                    value = Value::str(self.convert(&value, *conversion)?);
                }
                match (&value, &spec) {
                    (Value::Str(text), None) => self.charge_bytes(text.len()).map(|()| value),
                    _ => self.format(&value, spec.as_ref().map_or(Ok(""), Value::as_str)?).map(Value::str),
                }
            }
        }
    }

    fn look_up(&mut self, Name { text: name, id }: &Name, mut scope: &Scope) -> Result<Value> {
        self.charge_scan(name.len())?;
        while let Some(frame) = scope {
            if let Some((_, value)) = frame.variables.borrow().iter().find(|(known, _)| known == id) {
                return Ok(value.clone());
            }
            scope = &frame.parent;
        }
        if let Some(Some(value)) = self.globals.get(*id) {
            return Ok(value.clone());
        }
        let value = (self.env.names)(name).map(|data| data.to_value()).or_else(|| builtins::global(name));
        let value = value.ok_or_else(|| Error::new("NameError", format!("name '{name}' is not defined")))?;
        self.globals.resize(self.globals.len().max(id + 1), None);
        self.globals[*id] = Some(value.clone());
        Ok(value)
    }

    fn eval_all(&mut self, nodes: &[Node], scope: &Scope) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(nodes.len());
        for node in nodes {
            let value = self.eval(node, scope)?;
            match node.kind {
                Kind::Starred(_) => values.extend(self.items(&value)?),
                _ => values.push(value),
            }
        }
        Ok(values)
    }

    fn collect(&mut self, collection: Collection, items: Vec<Value>) -> Result<Value> {
        match collection {
            Collection::List => Ok(Value::list(items)),
            Collection::Tuple => Ok(Value::tuple(items)),
            Collection::Set => Value::set(self, items),
            Collection::Dict => {
                let entries = self.pairs(&Value::list(items))?;
                Value::dict(self, entries)
            }
        }
    }

    fn mapping(&mut self, node: &Node, scope: &Scope) -> Result<Vec<(Value, Value)>> {
        match self.eval(node, scope)? {
            dict @ Value::Dict(_) => self.pairs(&dict),
            other => Err(other.expected("a mapping after **")),
        }
    }

    fn dict_display(&mut self, nodes: &[(Option<Node>, Node)], scope: &Scope) -> Result<Value> {
        self.charge_items(1)?;
        let mut entries = Vec::new();
        for (key, value) in nodes {
            match key {
                Some(key) => entries.push((self.eval(key, scope)?, self.eval(value, scope)?)),
                None => entries.extend(self.mapping(value, scope)?),
            }
        }
        Value::dict(self, entries)
    }

    fn arguments(
        &mut self,
        positional: &[Node],
        keywords: &[(Option<String>, Node)],
        scope: &Scope,
    ) -> Result<Args> {
        let mut args = Args::of(self.eval_all(positional, scope)?);
        if keywords.is_empty() {
            return Ok(args);
        }
        for (name, node) in keywords {
            let entries = match name {
                Some(name) => vec![(Value::str(name), self.eval(node, scope)?)],
                None => self.mapping(node, scope)?,
            };
            for (name, value) in entries {
                self.charge_bytes(name.weight())?;
                args.keywords.push((name.as_str()?.into(), value));
            }
        }
        let mut seen = BTreeSet::new();
        if let Some((name, _)) = args.keywords.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(type_error(format!("got multiple values for keyword argument '{name}'")));
        }
        Ok(args)
    }

    fn loop_over(
        &mut self,
        clauses: &[Clause],
        element: &Node,
        frame: &Frame,
        scope: &Scope,
        out: &mut Vec<Value>,
    ) -> Result<()> {
        let Some((clause, inner)) = clauses.split_first() else {
            self.charge_bytes(2 * size_of::<Value>())?;
            out.push(self.eval(element, scope)?);
            return Ok(());
        };
        let iterable = self.eval(&clause.iterable, scope)?;
        let source = self.source;
        let blame = |error: Box<Error>| error.at(source, clause.iterable.span.clone());
        'items: for item in self.iterate(&iterable).map_err(blame)? {
            self.assign(&clause.target, item, frame).map_err(blame)?;
            for condition in &clause.conditions {
                if !self.eval(condition, scope)?.truth() {
                    continue 'items;
                }
            }
            self.nested(|vm| vm.loop_over(inner, element, frame, scope, out))?;
        }
        Ok(())
    }

    fn assign(&mut self, target: &Target, value: Value, frame: &Frame) -> Result<()> {
        match target {
            Target::Name(name) => {
                frame.set(name, value);
                self.charge_scan(name.text.len())
            }
            Target::Starred(target) => self.assign(target, value, frame),
            Target::Unpack(targets) => {
                let mut items = self.items(&value)?;
                let (wanted, given) = (targets.len(), items.len());
                let star = targets.iter().position(|target| matches!(target, Target::Starred(_)));
                if let Some(at) = star.filter(|_| given + 1 >= wanted) {
                    let rest = items.drain(at..at + given + 1 - wanted).collect();
                    items.insert(at, Value::list(rest));
                }
                if items.len() != wanted {
                    return Err(value_error(format!("expected {wanted} values to unpack, got {given}")));
                }
                let mut pairs = targets.iter().zip(items);
                pairs.try_for_each(|(target, item)| self.nested(|vm| vm.assign(target, item, frame)))
            }
        }
    }

    fn closure(&mut self, lambda: &Arc<Lambda>, scope: &Scope) -> Result<Value> {
        self.charge_items(2 + lambda.parameters.len())?;
        let defaults = lambda.parameters.iter().map(|parameter| {
            parameter.default.as_ref().map_or(Ok(Value::None), |default| self.eval(default, scope))
        });
        let defaults = List::new(defaults.collect::<Result<_>>()?);
        if let Some(frame) = scope {
            self.charge_items(frame.variables.borrow().len())?;
            self.captured.push(frame.clone());
        }
        let closure = Closure { lambda: lambda.clone(), defaults, scope: scope.clone() };
        Ok(Value::Function(Rc::new(Function::Lambda(closure))))
    }

    pub fn call(&mut self, callee: &Value, args: Args) -> Result<Value> {
        self.nested(|vm| match callee {
            Value::Function(function) => match &**function {
                Function::Native(_, run) => run(vm, args),
                Function::Method(owner, name) => methods::call(vm, owner, name, args),
                Function::Lambda(closure) => vm.call_lambda(closure, args),
            },
            Value::Object(object) => object.call(vm, args),
            _ => Err(type_error(format!("'{}' object is not callable", callee.type_name()))),
        })
    }

    fn call_lambda(&mut self, closure: &Closure, mut args: Args) -> Result<Value> {
        let (lambda, frame) = (&closure.lambda, Frame::inside(&closure.scope));
        self.charge(lambda.parameters.len() * (1 + args.keywords.len()))?;
        let mut positional = std::mem::take(&mut args.positional).into_iter();
        for (at, parameter) in lambda.parameters.iter().enumerate() {
            let name = &parameter.name.text;
            let by_position = parameter.by_position.then(|| positional.next()).flatten();
            let by_name = parameter.by_name.then(|| args.take(name)).flatten();
            if by_position.is_some() && by_name.is_some() {
                return Err(type_error(format!("<lambda>() got multiple values for argument '{name}'")));
            }
            let default = || parameter.default.as_ref().and(closure.defaults.get(at));
            let missing = || type_error(format!("<lambda>() is missing the argument '{name}'"));
            frame.set(&parameter.name, by_position.or(by_name).or_else(default).ok_or_else(missing)?);
        }
        if let Some(name) = &lambda.rest {
            self.charge_items(positional.len())?;
            frame.set(name, Value::tuple(positional.by_ref().collect()));
        }
        if let Some(name) = &lambda.keywords {
            let entries = args.keywords.drain(..).map(|(name, value)| (Value::str(name), value));
            frame.set(name, Value::dict(self, entries)?);
        }
        if positional.next().is_some() {
            return Err(type_error("<lambda>() got too many arguments"));
        }
        args.rest("<lambda>")?;
        self.eval(&lambda.body, &Some(frame))
    }
}
