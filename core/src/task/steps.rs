//! Reads one step of a task: what the machine runs, and its canonical form.

use super::read::Compiler;
use super::{Block, Case, Loop, Step, StepKind, Template};

use crate::source::{Document, Fields, Node, Problem, closest};
use crate::{Json, Millis, limits};
use countersign_expr::Expr;
use serde_json::{Map, Value, json};

/// Each kind's own key, what Julep calls the kind, and its further keys.
const KINDS: &[(&str, &str, &[&str])] = &[
    ("evaluate", "evaluate", &[]),
    ("tool", "tool_call", &["arguments"]),
    (
        "prompt",
        "prompt",
        &["settings", "tools", "tool_choice", "unwrap", "auto_run_tools", "max_turns", "disable_cache"],
    ),
    ("get", "get", &[]),
    ("set", "set", &[]),
    ("log", "log", &[]),
    ("workflow", "yield", &["arguments"]),
    ("return", "return", &[]),
    ("sleep", "sleep", &[]),
    ("error", "error", &[]),
    ("wait_for_input", "wait_for_input", &[]),
    ("if", "if_else", &["then", "else"]),
    ("switch", "switch", &[]),
    ("foreach", "foreach", &["on_error"]),
    ("parallel", "parallel", &[]),
    ("map", "map_reduce", &["over", "reduce", "initial", "parallelism", "on_error"]),
];

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Julep checks the expressions of these steps when the task is created.
    is_top_of_main: bool,
    is_in_loop: bool,
}

impl Place {
    pub fn top(is_main: bool) -> Self {
        Self { is_top_of_main: is_main, is_in_loop: false }
    }
}

type Written = Map<String, Value>;

impl Compiler {
    pub(super) fn step(&mut self, node: &Node, place: Place) -> Option<(Step, Value)> {
        let fields = node.open_fields()?;
        let Some(&(key, kind_name, others)) = KINDS.iter().find(|(key, ..)| fields.get(key).is_some()) else {
            let kinds = || KINDS.iter().map(|(key, ..)| *key);
            let meant = node.value.as_object()?.keys().find_map(|typed| closest(typed, kinds()));
            let hint = meant
                .map_or(format!("give it one of: {}", kinds().collect::<Vec<_>>().join(", ")), |meant| {
                    format!("did you mean `{meant}`?")
                });
            return node.refuse("this step is of no known kind", hint);
        };
        fields.warn_of_others(&[&[key, "label", "kind_"], others].concat());
        let label = fields.get("label").and_then(|label| match label.name(120)? {
            text if text.chars().all(|c| c.is_ascii_digit()) => {
                label.refuse("a label cannot be a number", "steps already have numbers")
            }
            text => Some(text.to_owned()),
        });
        let own = fields.get(key)?;
        let mut written =
            Written::from_iter([("kind_".into(), kind_name.into()), ("label".into(), json!(label))]);
        let given = std::iter::once(&key)
            .chain(others)
            .filter_map(|key| Some(((*key).to_owned(), fields.get(key)?.value.clone())));
        written.extend(given);
        let shown = |node: &Node| node.value.to_string();
        let mut summary = format!("{key} {}", shown(&own));
        let is_checked = place.is_top_of_main;
        let kind = match key {
            "evaluate" => StepKind::Evaluate(self.map_template(&own, is_checked)?),
            "set" => StepKind::Set(self.map_template(&own, is_checked)?),
            "return" if place.is_in_loop => {
                return own.refuse("a loop's step cannot `return`", "return after the loop");
            }
            "return" => StepKind::Return(self.map_template(&own, false)?),
            "get" => StepKind::Get(own.text(limits::DOCUMENT_BYTES)?.into()),
            "log" => StepKind::Log(self.template(&own, false)),
            "error" => StepKind::Error(own.text(limits::DOCUMENT_BYTES)?.into()),
            "sleep" => StepKind::Sleep(sleep(&own, &mut written)?),
            "wait_for_input" => self.wait(&own)?,
            "prompt" => StepKind::Prompt(self.prompt(&own, &fields)?.into()),
            "workflow" | "tool" => {
                let name = own.name(limits::TASK_NAME_CHARS)?;
                let arguments = written.entry("arguments").or_insert("_".into());
                summary = format!("{key} {name} with {arguments}");
                self.invocation(key, name, &own, fields.get("arguments"))?
            }
            "if" => self.if_else(&own, &fields, place, &mut written)?,
            "switch" => {
                let kind = self.switch(&own, place, &mut written)?;
                let cases = own.value.as_array()?.iter().map(|case| case["case"].to_string());
                summary = format!("switch on {}", cases.collect::<Vec<_>>().join(", "));
                kind
            }
            _ => {
                let items = fields
                    .get("over")
                    .or_else(|| Some(&own).filter(|_| key == "foreach")?.open_fields()?.get("in"));
                summary =
                    items.map_or("in parallel".into(), |items| format!("for each of {}", shown(&items)));
                StepKind::Loop(self.repetition(key, &own, &fields, is_checked, &mut written)?)
            }
        };
        // Defaults were added last, and leaving one out must give the same hash as writing it.
        let keys = ["kind_", "label", key].into_iter().chain(others.iter().copied());
        let written: Written = keys.filter_map(|key| written.remove_entry(key)).collect();
        Some((Step { label, kind, kind_name, summary }, written.into()))
    }

    fn map_template(&mut self, node: &Node, is_checked: bool) -> Option<Template> {
        node.entries().map(|_| self.template(node, is_checked))
    }

    /// A condition or a loop's items, for which fixed text is most likely a slip.
    fn computed(&mut self, node: &Node, is_checked: bool) -> Template {
        let template = self.template(node, is_checked);
        if let Template::Expr(expr) = &template
            && let Some(text) = expr.plain_text()
        {
            node.warn(
                Problem::BadExpression,
                "this is text, not an expression",
                format!("did you mean `$ {text:.60}`?"),
            );
        }
        template
    }

    fn branch(&mut self, node: &Node, is_in_loop: bool) -> Option<(Block, Value)> {
        if node.value.is_array() {
            return node.refuse(
                "this takes one step, not a list",
                "make the list a subworkflow, and write `workflow: NAME` here",
            );
        }
        let (step, written) = self.step(node, Place { is_top_of_main: false, is_in_loop })?;
        self.blocks.push(vec![step]);
        Some((self.blocks.len() - 1, written))
    }

    fn wait(&mut self, node: &Node) -> Option<StepKind> {
        let fields = node.open_fields()?;
        fields.warn_of_others(&["info", "timeout"]);
        let timeout = fields.get("timeout").and_then(|timeout| {
            let span = timeout
                .value
                .as_str()
                .and_then(Millis::parse)
                .filter(|span| *span <= limits::LONGEST_INPUT_WAIT);
            span.or_else(|| {
                timeout.refuse(
                    "`timeout` must be a time with its unit, of at most 31 days",
                    "write it like `90s` or `48h`",
                )
            })
        });
        Some(StepKind::Wait {
            info: self.map_template(&fields.require("info")?, false)?,
            timeout: timeout.unwrap_or(limits::LONGEST_INPUT_WAIT),
        })
    }

    fn invocation(
        &mut self,
        key: &str,
        name: &str,
        name_node: &Node,
        given: Option<Node>,
    ) -> Option<StepKind> {
        self.is_in_arguments = key == "tool";
        let arguments = match &given {
            Some(node) => self.template(node, false),
            None => Template::Expr(Expr::parse("_").ok()?),
        };
        self.is_in_arguments = false;
        if key == "workflow" {
            if !self.workflows.contains_key(name) {
                let meant = closest(name, self.workflows.keys().map(String::as_str));
                let hint = meant.map_or("add it as a list of steps beside `main`".into(), |meant| {
                    format!("did you mean `{meant}`?")
                });
                name_node.warn(Problem::UnknownStep, format!("there is no subworkflow `{name}`"), hint);
            }
            return Some(StepKind::Workflow { name: name.into(), arguments });
        }
        Some(StepKind::Call { tool: self.tool(name), arguments })
    }

    fn if_else(
        &mut self,
        condition: &Node,
        fields: &Fields,
        place: Place,
        written: &mut Written,
    ) -> Option<StepKind> {
        let condition = Some(self.computed(condition, place.is_top_of_main));
        let then = fields.require("then").and_then(|node| self.branch(&node, place.is_in_loop));
        let otherwise = match fields.get("else") {
            Some(node) => {
                let (block, step) = self.branch(&node, place.is_in_loop)?;
                written["else"] = step;
                block
            }
            None => {
                Document::stored(json!({"evaluate": {"output": "$ _"}}))
                    .read(|root| self.branch(root, false))
                    .ok()?
                    .0
            }
        };
        let (then, step) = then?;
        written["then"] = step;
        Some(StepKind::Choose(vec![
            Case { condition, body: then, name: "if_else.then" },
            Case { condition: None, body: otherwise, name: "if_else.else" },
        ]))
    }

    fn switch(&mut self, list: &Node, place: Place, written: &mut Written) -> Option<StepKind> {
        let cases = list.each(|case| {
            let fields = case.open_fields()?;
            fields.warn_of_others(&["case", "then"]);
            let (test, then) = (
                fields.require("case"),
                fields.require("then").and_then(|node| self.branch(&node, place.is_in_loop)),
            );
            let (test, (body, step)) = (test?, then?);
            let condition = (test.value != "_").then(|| self.computed(&test, false));
            Some((Case { condition, body, name: "case" }, json!({"case": test.value, "then": step})))
        })?;
        let (cases, steps): (Vec<Case>, Vec<Value>) = cases.into_iter().unzip();
        written["switch"] = steps.into();
        Some(StepKind::Choose(cases))
    }

    fn repetition(
        &mut self,
        key: &str,
        own: &Node,
        fields: &Fields,
        is_checked: bool,
        written: &mut Written,
    ) -> Option<Loop> {
        let plain = Loop {
            name: "foreach",
            items: None,
            bodies: Vec::new(),
            width: 1,
            reduce: None,
            initial: Json::of(&[(); 0]),
            carries_on: key != "parallel"
                && fields.get("on_error").and_then(|node| node.choice(&["fail", "continue"]))
                    == Some("continue"),
        };
        if key == "parallel" {
            let (bodies, steps): (Vec<Block>, Vec<Value>) =
                own.each(|step| self.branch(step, true))?.into_iter().unzip();
            if bodies.len() > limits::PARALLELISM {
                return own.report(
                    Problem::OverLimit,
                    format!("`parallel` takes up to {} steps", limits::PARALLELISM),
                    "split it",
                );
            }
            written[key] = steps.into();
            return Some(Loop { name: "parallel", width: limits::PARALLELISM, bodies, ..plain });
        }
        if key == "foreach" {
            let inner = own.open_fields()?;
            inner.warn_of_others(&["in", "do"]);
            let (items, body) =
                (inner.require("in"), inner.require("do").and_then(|node| self.branch(&node, true)));
            let (template, items, (body, step)) =
                (items.as_ref().map(|items| self.computed(items, is_checked)), items?, body?);
            written[key] = json!({"in": items.value, "do": step});
            return Some(Loop { items: template, bodies: vec![body], ..plain });
        }
        let items = fields.require("over").map(|node| self.computed(&node, false));
        let width = fields.get("parallelism").and_then(|node| node.integer(1..=limits::PARALLELISM as u64));
        let reduce = fields.get("reduce").and_then(|node| {
            let parsed = Expr::parse_code(node.text(limits::DOCUMENT_BYTES)?);
            (!parsed.as_ref().is_ok_and(Expr::is_append))
                .then(|| self.expression(&node, parsed, &["results", "_"], false))
        });
        if let Some(node) = fields
            .get("initial")
            .filter(|node| node.value.as_str().is_some_and(|text| text.starts_with("$ ")))
        {
            node.warn(
                Problem::BadValue,
                "`initial` is literal, so this is text",
                "write the value itself, like `[]`",
            );
        }
        let initial = Json::of(written.entry("initial").or_insert(json!([])));
        let (body, step) = self.branch(own, true)?;
        written[key] = step;
        let width = width.map_or(limits::PARALLELISM, |width| width as usize);
        Some(Loop {
            name: "mapreduce",
            items: Some(items?),
            bodies: vec![body],
            width,
            reduce,
            initial,
            ..plain
        })
    }
}

fn sleep(node: &Node, written: &mut Written) -> Option<Millis> {
    let fields = node.open_fields()?;
    let units = [("seconds", 60, 1), ("minutes", 60, 60), ("hours", 24, 3_600), ("days", 30, 86_400)];
    fields.warn_of_others(&units.map(|(unit, ..)| unit));
    let counts =
        units.map(|(unit, most, _)| fields.get(unit).and_then(|count| count.integer(0..=most)).unwrap_or(0));
    written["sleep"] = units.iter().zip(counts).map(|((unit, ..), count)| (*unit, count)).collect();
    let seconds = units.iter().zip(counts).map(|((.., length), count)| length * count).sum();
    if seconds == 0 {
        node.warn(
            Problem::BadValue,
            "a sleep of no time fails when it is reached",
            "give it `seconds`, `minutes`, `hours` or `days`",
        );
    }
    Some(Millis::seconds(seconds))
}
