//! Turns the parser's tree into ours, refusing what the sandbox forbids and noting free names.

use std::sync::Arc;

use indexmap::IndexSet;
use ruff_python_ast::{self as ast, Expr, Operator};
use ruff_text_size::{Ranged, TextRange};

use crate::Parsed;
use crate::budget::with_stack;
use crate::builtins;
use crate::data::{Data, Shape};
use crate::error::{Error, Result};
use crate::native::{BinaryOp, UnaryOp};
use crate::numbers::parse_int;
use crate::source::Source;
use crate::tree::{Clause, Collection, Kind, Lambda, Name, Node, Parameter, Target};

const MAX_DEPTH: usize = 400;
const MAX_BOUND_NAMES: usize = 256;
const REFUSED_NAMES: [&str; 2] = ["nlp", "humanize_text_alpha"];

pub fn lower(source: &Source, syntax: &Expr) -> Result<Parsed> {
    let mut lowering =
        Lowering { source, names: IndexSet::new(), bound: Vec::new(), free: IndexSet::new(), depth: 0 };
    let root = lowering.node(syntax)?;
    Ok(Parsed { text: source.text.into(), root, free_names: lowering.free.into_iter().collect() })
}

struct Lowering<'a> {
    source: &'a Source<'a>,
    names: IndexSet<Arc<str>>,
    bound: Vec<Name>,
    free: IndexSet<String>,
    depth: usize,
}

fn syntax_error(reason: &str) -> Box<Error> {
    Error::new("SyntaxError", reason)
}

fn refused(what: &str) -> Box<Error> {
    Error::new("FeatureNotAvailable", format!("{what} is not available"))
}

impl Lowering<'_> {
    fn at(&self, range: TextRange, kind: Kind) -> Node {
        Node { kind, span: self.source.span(range) }
    }

    fn node(&mut self, syntax: &Expr) -> Result<Node> {
        self.depth += 1;
        let kind = match self.depth {
            ..=MAX_DEPTH => with_stack(|| self.kind(syntax)),
            _ => Err(syntax_error("the expression is nested too deeply")),
        };
        self.depth -= 1;
        let span = self.source.span(syntax.range());
        Ok(Node { kind: kind.map_err(|error| error.at(self.source.text, span.clone()))?, span })
    }

    fn boxed(&mut self, syntax: &Expr) -> Result<Box<Node>> {
        self.node(syntax).map(Box::new)
    }

    fn optional(&mut self, syntax: Option<&Expr>) -> Result<Option<Node>> {
        syntax.map(|syntax| self.node(syntax)).transpose()
    }

    /// Items of a display or a call, the only places where `*x` may stand.
    fn items(&mut self, items: &[Expr]) -> Result<Vec<Node>> {
        let item = |item: &Expr| match item {
            Expr::Starred(starred) => {
                let kind = Kind::Starred(self.boxed(&starred.value)?);
                Ok(self.at(item.range(), kind))
            }
            _ => self.node(item),
        };
        items.iter().map(item).collect()
    }

    fn kind(&mut self, syntax: &Expr) -> Result<Kind> {
        let constant = |shape| Kind::Constant(Data(shape));
        Ok(match syntax {
            Expr::NoneLiteral(_) => constant(Shape::None),
            Expr::BooleanLiteral(e) => constant(Shape::Bool(e.value)),
            Expr::StringLiteral(e) => constant(Shape::Str(e.value.to_str().into())),
            Expr::BytesLiteral(e) => constant(Shape::Bytes(e.value.bytes().collect())),
            Expr::NumberLiteral(e) => match &e.value {
                ast::Number::Int(int) => Kind::Constant(Data::integer(parse_int(&int.to_string(), 0)?)),
                ast::Number::Float(float) => constant(Shape::Float(*float)),
                ast::Number::Complex { .. } => return Err(refused("a complex number")),
            },
            Expr::FString(e) => self.f_string(e)?,
            Expr::Name(e) => self.name(e.id.as_str())?,
            Expr::Attribute(e) => {
                let name = e.attr.as_str();
                if name.starts_with('_') || name.starts_with("func_") || name == "mro" {
                    return Err(refused(&format!("the attribute '{name}' (for a key, write ['{name}'])")));
                }
                Kind::Attribute(self.boxed(&e.value)?, name.into())
            }
            Expr::Subscript(e) => self.subscript(e)?,
            Expr::Call(e) => self.call(e)?,
            Expr::UnaryOp(e) => match (e.op, self.boxed(&e.operand)?) {
                (ast::UnaryOp::Not, operand) => Kind::Not(operand),
                (ast::UnaryOp::USub, operand) => Kind::Unary(UnaryOp::Neg, operand),
                (ast::UnaryOp::UAdd, operand) => Kind::Unary(UnaryOp::Pos, operand),
                (ast::UnaryOp::Invert, operand) => Kind::Unary(UnaryOp::Invert, operand),
            },
            Expr::BinOp(e) => Kind::Binary(operator(e.op)?, self.boxed(&e.left)?, self.boxed(&e.right)?),
            Expr::BoolOp(e) => {
                let operands = e.values.iter().map(|operand| self.node(operand)).collect::<Result<_>>()?;
                Kind::Logic { stop_at: e.op == ast::BoolOp::Or, operands }
            }
            Expr::Compare(e) => {
                let first = self.boxed(&e.left)?;
                let rest = e.ops.iter().zip(&e.comparators).map(|(op, right)| Ok((*op, self.node(right)?)));
                Kind::Compare(first, rest.collect::<Result<_>>()?)
            }
            Expr::If(e) => {
                Kind::If(Box::new([self.node(&e.test)?, self.node(&e.body)?, self.node(&e.orelse)?]))
            }
            Expr::List(e) => Kind::Display(Collection::List, self.items(&e.elts)?),
            Expr::Tuple(e) => Kind::Display(Collection::Tuple, self.items(&e.elts)?),
            Expr::Set(e) => Kind::Display(Collection::Set, self.items(&e.elts)?),
            Expr::Dict(e) => {
                let entry =
                    |item: &ast::DictItem| Ok((self.optional(item.key.as_ref())?, self.node(&item.value)?));
                Kind::Dict(e.items.iter().map(entry).collect::<Result<_>>()?)
            }
            Expr::ListComp(e) => self.comprehension(Collection::List, None, &e.elt, &e.generators)?,
            Expr::Generator(e) => self.comprehension(Collection::List, None, &e.elt, &e.generators)?,
            Expr::SetComp(e) => self.comprehension(Collection::Set, None, &e.elt, &e.generators)?,
            Expr::DictComp(e) if e.key.is_some() => {
                self.comprehension(Collection::Dict, e.key.as_deref(), &e.value, &e.generators)?
            }
            Expr::Lambda(e) => self.lambda(e)?,
            Expr::Named(_) => return Err(refused("`:=`")),
            _ => return Err(refused("this syntax")),
        })
    }

    fn name(&mut self, name: &str) -> Result<Kind> {
        if !self.bound.iter().any(|bound| *bound.text == *name) {
            if REFUSED_NAMES.contains(&name) {
                return Err(refused(&format!("the function '{name}'")));
            }
            if !builtins::exists(name) {
                self.free.insert(name.into());
            }
        }
        Ok(Kind::Name(self.numbered(name)))
    }

    fn numbered(&mut self, name: &str) -> Name {
        let text = Arc::<str>::from(name);
        Name { id: self.names.insert_full(text.clone()).0, text }
    }

    fn bind(&mut self, name: &str) -> Result<Name> {
        // Names are found by a linear search, which fuel does not count.
        if self.bound.len() >= MAX_BOUND_NAMES {
            return Err(syntax_error("too many variables"));
        }
        let name = self.numbered(name);
        self.bound.push(name.clone());
        Ok(name)
    }

    fn subscript(&mut self, e: &ast::ExprSubscript) -> Result<Kind> {
        let sequence = self.node(&e.value)?;
        let Expr::Slice(slice) = &*e.slice else {
            return Ok(Kind::Index(Box::new(sequence), self.boxed(&e.slice)?));
        };
        let [start, stop, step] = [&slice.lower, &slice.upper, &slice.step].map(|bound| match bound {
            Some(bound) => self.node(bound),
            None => Ok(self.at(slice.range(), Kind::Constant(Data(Shape::None)))),
        });
        Ok(Kind::Slice(Box::new([sequence, start?, stop?, step?])))
    }

    fn call(&mut self, e: &ast::ExprCall) -> Result<Kind> {
        let (function, positional) = (self.boxed(&e.func)?, self.items(&e.arguments.args)?);
        let keywords = e.arguments.keywords.iter().map(|keyword| {
            Ok((keyword.arg.as_ref().map(|name| name.as_str().to_owned()), self.node(&keyword.value)?))
        });
        Ok(Kind::Call(function, positional, keywords.collect::<Result<_>>()?))
    }

    fn comprehension(
        &mut self,
        collection: Collection,
        key: Option<&Expr>,
        value: &Expr,
        generators: &[ast::Comprehension],
    ) -> Result<Kind> {
        let outer = self.bound.len();
        let mut clauses = Vec::new();
        for generator in generators {
            if generator.is_async {
                return Err(refused("`async`"));
            }
            let iterable = self.node(&generator.iter)?;
            let target = self.target(&generator.target)?;
            let conditions = generator.ifs.iter().map(|test| self.node(test)).collect::<Result<_>>()?;
            clauses.push(Clause { target, iterable, conditions });
        }
        let element = match (self.optional(key)?, self.node(value)?) {
            (Some(key), value) => {
                let span = key.span.start..value.span.end;
                Node { kind: Kind::Display(Collection::Tuple, vec![key, value]), span }
            }
            (None, value) => value,
        };
        self.bound.truncate(outer);
        Ok(Kind::Comprehension(collection, Box::new(element), clauses))
    }

    fn target(&mut self, syntax: &Expr) -> Result<Target> {
        let parts = match syntax {
            Expr::Name(name) => return self.bind(name.id.as_str()).map(Target::Name),
            Expr::Tuple(tuple) => &tuple.elts,
            Expr::List(list) => &list.elts,
            _ => return Err(syntax_error("a loop variable must be a name or a tuple of names")),
        };
        if parts.iter().filter(|part| part.is_starred_expr()).count() > 1 {
            return Err(syntax_error("more than one starred loop variable"));
        }
        let part = |part: &Expr| match part {
            Expr::Starred(starred) => Ok(Target::Starred(Box::new(self.target(&starred.value)?))),
            _ => with_stack(|| self.target(part)),
        };
        parts.iter().map(part).collect::<Result<_>>().map(Target::Unpack)
    }

    fn lambda(&mut self, e: &ast::ExprLambda) -> Result<Kind> {
        let none = ast::Parameters::default();
        let declared = e.parameters.as_deref().unwrap_or(&none);
        let mut parameters = Vec::new();
        for (group, by_position, by_name) in [
            (&declared.posonlyargs, true, false),
            (&declared.args, true, true),
            (&declared.kwonlyargs, false, true),
        ] {
            for parameter in group {
                let default = self.optional(parameter.default.as_deref())?;
                let name = self.numbered(parameter.parameter.name.as_str());
                parameters.push(Parameter { name, by_position, by_name, default });
            }
        }
        let outer = self.bound.len();
        for parameter in &parameters {
            self.bind(&parameter.name.text)?;
        }
        let [rest, keywords] = [&declared.vararg, &declared.kwarg]
            .map(|extra| extra.as_ref().map(|extra| self.bind(extra.name.as_str())).transpose());
        let lambda = Lambda { parameters, rest: rest?, keywords: keywords?, body: self.node(&e.body)? };
        self.bound.truncate(outer);
        Ok(Kind::Lambda(Arc::new(lambda)))
    }

    fn text(&self, range: TextRange, text: &str) -> Node {
        self.at(range, Kind::Constant(Data::text(text)))
    }

    fn f_string(&mut self, e: &ast::ExprFString) -> Result<Kind> {
        let mut parts = Vec::new();
        for part in e.value.iter() {
            match part {
                ast::FStringPart::Literal(literal) => parts.push(self.text(e.range(), &literal.value)),
                ast::FStringPart::FString(inner) => parts.extend(self.parts(&inner.elements)?),
            }
        }
        Ok(match &parts[..] {
            [] => Kind::Constant(Data::text("")),
            [Node { kind: Kind::Constant(text), .. }] => Kind::Constant(text.clone()),
            _ => Kind::Join(parts),
        })
    }

    fn parts(&mut self, elements: &ast::InterpolatedStringElements) -> Result<Vec<Node>> {
        let mut parts = Vec::new();
        for element in elements {
            let range = element.range();
            let field = match element {
                ast::InterpolatedStringElement::Interpolation(field) => field,
                ast::InterpolatedStringElement::Literal(literal) => {
                    parts.push(self.text(range, &literal.value));
                    continue;
                }
            };
            let mut conversion = field.conversion.to_char();
            if let Some(echo) = &field.debug_text {
                parts.push(self.text(range, echo.as_str()));
                conversion = conversion.or(field.format_spec.is_none().then_some('r'));
            }
            let value = self.boxed(&field.expression)?;
            let spec = field.format_spec.as_ref().map(|spec| with_stack(|| self.parts(&spec.elements)));
            let spec = spec.transpose()?.map(|spec| Box::new(self.at(range, Kind::Join(spec))));
            parts.push(self.at(range, Kind::Field { value, conversion, spec }));
        }
        Ok(parts)
    }
}

fn operator(operator: Operator) -> Result<BinaryOp> {
    Ok(match operator {
        Operator::Add => BinaryOp::Add,
        Operator::Sub => BinaryOp::Sub,
        Operator::Mult => BinaryOp::Mul,
        Operator::Div => BinaryOp::Div,
        Operator::FloorDiv => BinaryOp::FloorDiv,
        Operator::Mod => BinaryOp::Mod,
        Operator::Pow => BinaryOp::Pow,
        Operator::LShift => BinaryOp::Shl,
        Operator::RShift => BinaryOp::Shr,
        Operator::BitAnd => BinaryOp::And,
        Operator::BitOr => BinaryOp::Or,
        Operator::BitXor => BinaryOp::Xor,
        Operator::MatMult => return Err(refused("`@`")),
    })
}
