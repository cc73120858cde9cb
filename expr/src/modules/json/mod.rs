//! The `json` module and `extract_json`.

mod read;
mod write;

pub(super) use write::dumps;

use super::{function, input};
use crate::error::{Result, value_error};
use crate::native::{Args, Vm};
use crate::value::Value;

pub(super) fn member(name: &str) -> Option<Value> {
    function(&[("loads", loads), ("dumps", dumps)], name)
}

pub(super) fn loads(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], []) = args.bind("loads", ["s"], [])?;
    let source = input(vm, &source)?;
    read::document(vm, source, false)
}

pub(super) fn extract(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], []) = args.bind("extract_json", ["string"], [])?;
    let source = input(vm, &source)?;
    let body = match source.split_once("```json").or_else(|| source.split_once("```")) {
        Some((_, rest)) => {
            rest.split_once("```").ok_or_else(|| value_error("the code fence is not closed"))?.0
        }
        None => source,
    };
    read::document(vm, body.trim(), true)
}
