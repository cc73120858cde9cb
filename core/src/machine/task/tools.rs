//! Calling a tool, for a step or for a model: its arguments, the secrets in them, and its result.

use super::run::{Failure, Moved};
use super::{Frame, FrameId};
use crate::machine::calls::Request;
use crate::machine::turn::Turn;
use crate::machine::{SecretSlot, StepStatus, World};
use crate::plan::{Target, TargetRef, Via};
use crate::task::{Program, Template, Tool};
use crate::{Hash, Hasher, Json, limits};
use countersign_expr::{Data, Env};
use indexmap::IndexMap;
use serde_json::json;
use std::cell::Cell;

/// Every encoding changes one of these. The value itself would go unencoded, so that must not pass unnoticed.
const TOKEN_END: &str = "-\"'&</ \\é-";

type Fields = IndexMap<String, Json>;

pub(super) enum Given<'a> {
    Step(&'a Template),
    /// With the tool that it chose of a whole MCP server.
    Model(&'a Json, Option<&'a str>),
}

impl Turn {
    pub(super) fn call_tool(
        &mut self,
        id: FrameId,
        frame: &Frame,
        program: &Program,
        (tool, arguments): (&Tool, &Template),
        world: &World,
    ) -> Moved {
        let place = frame.place();
        let Some(target) = &tool.target else {
            let arguments = self.value_of(arguments, frame, program)?;
            return self.ask_client(id, frame, &place, &tool.name, &arguments);
        };
        self.drive_call(
            &place,
            target,
            |turn, target| turn.request(frame, program, tool, target, Given::Step(arguments)),
            world,
        )?;
        match self.result_of(&place)? {
            Some(output) => self.close(id, frame, program, output, false),
            None => Ok(false),
        }
    }

    /// Waits for the client to carry out a function.
    pub(super) fn ask_client(
        &mut self,
        id: FrameId,
        frame: &Frame,
        call: &str,
        name: &str,
        arguments: &Json,
    ) -> Moved {
        let call = format!("call_{:.24}", Hash::of(format!("{}/{call}", self.run.root()).as_bytes()));
        let info =
            json!({"id": call, "type": "function", "function": {"name": name, "arguments": arguments}});
        self.wait(id, frame, Json::of(&info), limits::LONGEST_INPUT_WAIT)
    }

    /// `None` while the call is under way, or held back.
    pub(super) fn result_of(&self, call: &str) -> Result<Option<Json>, Failure> {
        match self.task().calls.get(call) {
            Some(call) if call.status.has_succeeded() => {
                Ok(Some(call.reply.clone().unwrap_or_else(Json::null)))
            }
            // Without its target, whatever came next would be blocked as well.
            Some(call) if call.status.has_failed() => Err(Failure {
                why: call.story().unwrap_or_default(),
                ends_run: call.status == StepStatus::Blocked && call.gate_status.is_none(),
            }),
            _ => Ok(None),
        }
    }

    /// While the arguments are evaluated, each granted secret is a token made from this commit's id. No input, reply
    /// or earlier value can hold one, since they all came before that id was drawn.
    pub(super) fn request(
        &mut self,
        frame: &Frame,
        program: &Program,
        tool: &Tool,
        target: &Target,
        given: Given,
    ) -> Result<Request, String> {
        let granted = target.action.as_ref().map_or(&[][..], |action| &action.granted_secrets);
        let (commit, wants_secrets) = (self.stamp.id.0, Cell::new(false));
        let lead =
            || format!("secret-{:.32}-", Hasher::new("countersign/reference/1").field(commit).finish());
        let names = |name: &str| {
            let tokens = granted.iter().enumerate().map(|(position, name)| {
                (Data::text(name), Data::text(&format!("{}{position}{TOKEN_END}", lead())))
            });
            (name == "secrets").then(|| {
                wants_secrets.set(true);
                Data::map(tokens)
            })
        };
        let arguments = self.evaluate(frame, Some(program), &names, 0, |env| {
            arguments(tool, target, given, &frame.value, env)
        });
        if !wants_secrets.get() {
            return arguments.map(Request::from);
        }
        let hint = format!("the estate grants action {} the `secrets` {granted:?}", target.action_name);
        let arguments = arguments.map_err(|why| format!("{why}; {hint}"))?;
        let (lead, end, mut secrets) = (lead(), Json::of(TOKEN_END), Vec::new());
        let end = &end.text()[1..end.text().len() - 1];
        let mut parts = arguments.text().split(&lead);
        let mut text = parts.next().unwrap_or_default().to_owned();
        let mangled =
            || format!("a secret can only be placed whole in text, not encoded or computed with; {hint}");
        for part in parts {
            let found = part
                .split_once(end)
                .and_then(|(position, rest)| Some((granted.get(position.parse::<usize>().ok()?)?, rest)));
            let (name, rest) = found.ok_or_else(mangled)?;
            secrets.push(SecretSlot { name: name.clone(), at: text.len() });
            text.extend([&SecretSlot::placeholder(name), rest]);
        }
        if secrets.is_empty() {
            return Err(mangled());
        }
        Ok(Request { arguments: Json::from_text(text)?, secrets, explanation: None })
    }
}

/// A step's arguments outrank the definition's, but for its headers. A model's outrank nothing, and of a request
/// it gives only the query or the body.
fn arguments(tool: &Tool, target: &Target, given: Given, input: &Json, env: &Env) -> Result<Json, String> {
    let is_request = target.via == Via::Prefix;
    let is_unused = matches!(tool.target, Some(TargetRef::Api(_))) && !is_request;
    let defaults = if is_unused { &[][..] } else { &tool.defaults };
    let (mut arguments, is_models, inner) = match given {
        Given::Step(template) => (template.eval(input, env)?, false, None),
        Given::Model(arguments, inner) if is_request => {
            let method = defaults
                .iter()
                .find(|(key, _)| key == "method")
                .map(|(_, method)| method.eval(input, env))
                .transpose()?;
            let has_body = method.is_some_and(|method| method.text().to_ascii_uppercase().starts_with("\"P"));
            (
                Json::of(&Fields::from([(
                    if has_body { "json" } else { "params" }.into(),
                    arguments.clone(),
                )])),
                true,
                inner,
            )
        }
        Given::Model(arguments, inner) => (arguments.clone(), true, inner),
    };
    let fields = (!defaults.is_empty())
        .then(|| arguments.parse::<Fields>().ok().or(is_request.then(Fields::new)))
        .flatten();
    if let Some(mut fields) = fields {
        if let Some(body) = is_request.then(|| fields.shift_remove("json_")).flatten() {
            fields.insert("json".into(), body);
        }
        for (key, template) in defaults {
            let value = match fields.get(key) {
                None => template.eval(input, env)?,
                Some(given) if is_models || is_request && key == "headers" => {
                    laid_over(given, template.eval(input, env)?)
                }
                Some(_) => continue,
            };
            fields.insert(key.clone(), value);
        }
        arguments = Json::of(&fields);
    }
    Ok(match (&target.via, inner) {
        (Via::Tool(name), _) => Json::of(&json!({"tool_name": name, "arguments": arguments})),
        (_, Some(name)) => Json::of(&json!({"tool_name": name, "arguments": arguments})),
        _ => arguments,
    })
}

fn laid_over(below: &Json, above: Json) -> Json {
    match (below.parse::<Fields>(), above.parse::<Fields>()) {
        (Ok(below), Ok(above)) => Json::of(&below.into_iter().chain(above).collect::<Fields>()),
        _ => above,
    }
}
