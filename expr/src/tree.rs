//! The syntax that the evaluator accepts. What has no form here cannot run.

use std::ops::Range;
use std::sync::Arc;

pub use ruff_python_ast::CmpOp;

use crate::data::Data;
use crate::native::{BinaryOp, UnaryOp};

#[derive(Clone)]
pub struct Name {
    pub text: Arc<str>,
    /// The same for equal names in one expression, counting from zero.
    pub id: usize,
}

pub struct Node {
    pub kind: Kind,
    pub span: Range<usize>,
}

pub enum Kind {
    Constant(Data),
    /// A template without fields.
    PlainText(Arc<str>),
    Name(Name),
    Attribute(Box<Node>, String),
    Index(Box<Node>, Box<Node>),
    /// The sequence, start, stop and step.
    Slice(Box<[Node; 4]>),
    /// A keyword without a name is `**value`.
    Call(Box<Node>, Vec<Node>, Vec<(Option<String>, Node)>),
    Starred(Box<Node>),
    Not(Box<Node>),
    Unary(UnaryOp, Box<Node>),
    Binary(BinaryOp, Box<Node>, Box<Node>),
    /// `or` stops at a true operand, `and` at a false one.
    Logic {
        stop_at: bool,
        operands: Vec<Node>,
    },
    Compare(Box<Node>, Vec<(CmpOp, Node)>),
    /// The test, then the two branches.
    If(Box<[Node; 3]>),
    Display(Collection, Vec<Node>),
    /// An entry without a key is `**value`.
    Dict(Vec<(Option<Node>, Node)>),
    /// The element of a dict comprehension is a pair.
    Comprehension(Collection, Box<Node>, Vec<Clause>),
    Lambda(Arc<Lambda>),
    /// The parts of an f-string.
    Join(Vec<Node>),
    Field {
        value: Box<Node>,
        conversion: Option<char>,
        spec: Option<Box<Node>>,
    },
}

#[derive(Clone, Copy)]
pub enum Collection {
    List,
    Tuple,
    Set,
    Dict,
}

pub struct Clause {
    pub target: Target,
    pub iterable: Node,
    pub conditions: Vec<Node>,
}

pub enum Target {
    Name(Name),
    Unpack(Vec<Target>),
    Starred(Box<Target>),
}

pub struct Lambda {
    pub parameters: Vec<Parameter>,
    pub rest: Option<Name>,
    pub keywords: Option<Name>,
    pub body: Node,
}

pub struct Parameter {
    pub name: Name,
    pub by_position: bool,
    pub by_name: bool,
    pub default: Option<Node>,
}

impl Node {
    pub fn is_name(&self, wanted: &str) -> bool {
        matches!(&self.kind, Kind::Name(name) if *name.text == *wanted)
    }
}
