//! A prompt step's conversation. Each turn of the model and each of its tool calls is a call of its own, so a crash
//! repeats none that has finished. The model chooses only among the tools that the plan offers it.

use super::run::{Failure, Moved};
use super::tools::Given;
use super::{Frame, FrameId, Talk};
use crate::estate::DEFAULT_MAX_TOKENS;
use crate::machine::calls::Request;
use crate::machine::turn::Turn;
use crate::machine::{Fact, World};
use crate::schema::Schema;
use crate::source::Document;
use crate::task::{Offer, Program, Prompt};
use crate::{Json, limits};
use serde_json::{Map, Value, json};

/// What has come of one tool call.
enum Answer {
    /// What the model is told.
    Given(String),
    Pending,
    /// The client carries it out, with these arguments.
    Function(String, Json),
}

impl Turn {
    pub(super) fn converse(
        &mut self,
        id: FrameId,
        frame: &Frame,
        program: &Program,
        prompt: &Prompt,
        world: &World,
    ) -> Moved {
        if frame.talk.is_none() {
            self.open_talk(id, frame, program, prompt)?;
        }
        let frame = &self.task().frames[&id].clone();
        let talk = frame.talk.as_deref().expect("it has been opened");
        let call = talk.call(frame);
        self.drive_call(&call, &talk.model, |_, _| Ok(talk.request.clone().into()), world)?;
        let Some(reply) = self.result_of(&call)? else { return Ok(false) };
        let completion = completion(&reply)?;
        let asked =
            completion["choices"][0]["message"]["tool_calls"].as_array().filter(|calls| !calls.is_empty());
        let Some(asked) = asked.filter(|_| prompt.runs_tools()) else {
            return self.close(id, frame, program, output(prompt, talk, completion)?, false);
        };
        if talk.turn >= prompt.max_turns {
            return Err(format!(
                "the model still calls tools after {} turns, which is its `max_turns`",
                talk.turn
            )
            .into());
        }
        if asked.len() > limits::TOOL_CALLS {
            return Err(format!(
                "the model made {} tool calls at once; the limit is {}",
                asked.len(),
                limits::TOOL_CALLS
            )
            .into());
        }
        let request =
            match self.legacy.as_ref().and_then(|legacy| legacy.sequel(&frame.place(), &talk.request)) {
                Some(earlier) => earlier,
                None => {
                    let (plan, message) = (self.run.plan.clone(), &completion["choices"][0]["message"]);
                    let (offers, mut answers) = (prompt.offers(&plan), Vec::new());
                    for (position, asked) in asked.iter().enumerate() {
                        answers.push(self.answer(
                            &format!("{call}.{position}"),
                            (frame, program),
                            &offers,
                            (asked, message),
                            world,
                        )?);
                    }
                    if answers.iter().any(|answer| matches!(answer, Answer::Pending)) {
                        return Ok(false);
                    }
                    let (mut results, mut from_client) = (Vec::new(), talk.answers.iter());
                    for (position, answer) in answers.into_iter().enumerate() {
                        results.push(match answer {
                            Answer::Given(text) => text,
                            Answer::Function(name, arguments) => match from_client.next() {
                                Some(given) => as_text(given),
                                None => {
                                    return self.ask_client(
                                        id,
                                        frame,
                                        &format!("{call}.{position}"),
                                        &name,
                                        &arguments,
                                    );
                                }
                            },
                            Answer::Pending => unreachable!("none is left"),
                        });
                    }
                    next_request(talk, message, results)?
                }
            };
        self.record(
            Fact::Said { frame: id, model: talk.model.clone(), is_capped: talk.is_capped },
            Some(request),
        );
        Ok(true)
    }

    fn open_talk(
        &mut self,
        id: FrameId,
        frame: &Frame,
        program: &Program,
        prompt: &Prompt,
    ) -> Result<(), String> {
        let (model, settings) = program.settle(&self.value_of(&prompt.settings, frame, program)?)?;
        let (messages, plan) = (self.value_of(&prompt.messages, frame, program)?, self.run.plan.clone());
        let chat = plan.target(&model).and_then(|target| target.action.as_ref()?.chat());
        let (request, is_capped) = prompt.request(
            &plan,
            chat.ok_or(format!("{model} is not in the approved plan"))?,
            settings,
            &messages,
        )?;
        self.record(Fact::Said { frame: id, model, is_capped }, Some(Json::of(&request)));
        Ok(())
    }

    /// A call that is refused, rejected or fails is told to the model, which may try something else.
    fn answer(
        &mut self,
        call: &str,
        (frame, program): (&Frame, &Program),
        offers: &[Offer],
        (asked, message): (&Value, &Value),
        world: &World,
    ) -> Result<Answer, Failure> {
        if !self.task().calls.get(call).is_some_and(|known| known.status.has_ended()) {
            let driven = chosen(offers, &asked["function"]).and_then(|(offer, arguments)| {
                let Some(reference) = &offer.tool.target else {
                    return Ok(Some(Answer::Function(offer.tool.name.clone(), arguments)));
                };
                let request = |turn: &mut Self, target: &_| {
                    let request = turn.request(
                        frame,
                        program,
                        offer.tool,
                        target,
                        Given::Model(&arguments, offer.inner),
                    )?;
                    Ok(Request {
                        explanation: message["content"]
                            .as_str()
                            .filter(|text| !text.is_empty())
                            .map(Into::into),
                        ..request
                    })
                };
                self.drive_call(call, reference, request, world).map(|()| None)
            });
            match driven {
                Ok(Some(function)) => return Ok(function),
                Ok(None) => {}
                Err(why) => self.refuse_arguments(call, &why),
            }
        }
        // A bare null would leave a model to think that nothing was done.
        if self.task().calls.get(call).is_some_and(|known| {
            known.status.has_succeeded() && known.reply.as_ref().is_none_or(|reply| reply.text() == "null")
        }) {
            return Ok(Answer::Given(json!({"done": true}).to_string()));
        }
        match self.result_of(call) {
            Ok(result) => Ok(result.map_or(Answer::Pending, |output| Answer::Given(as_text(&output)))),
            Err(Failure { why, ends_run: false }) => Ok(Answer::Given(json!({"error": why}).to_string())),
            Err(failure) => Err(failure),
        }
    }
}

/// The tool that a model names, and its arguments, read as strictly as any document.
fn chosen<'a>(offers: &'a [Offer], function: &Value) -> Result<(&'a Offer<'a>, Json), String> {
    let offer = offers.iter().find(|offer| function["name"] == offer.name);
    let offer = offer.ok_or_else(|| format!("there is no tool {:.80}", function["name"].to_string()))?;
    let text = function["arguments"].as_str().map_or_else(|| function["arguments"].to_string(), Into::into);
    let arguments = match Document::json(&text).map_err(|error| error.message)?.value {
        Value::Null => json!({}),
        map @ Value::Object(_) => map,
        _ => return Err("the arguments must be a JSON object".into()),
    };
    // A function's schema is only advice, as in Julep.
    if let Some(schema) = offer
        .tool
        .parameters
        .as_ref()
        .filter(|schema| offer.tool.target.is_some() && schema.defect().is_none())
    {
        schema.check(&arguments)?;
    }
    Ok((offer, Json::of(&arguments)))
}

fn as_text(value: &Json) -> String {
    value.parse().unwrap_or_else(|_| value.text().into())
}

/// With the keys that servers leave out when they are null, and that tasks read.
fn completion(reply: &Json) -> Result<Value, String> {
    let not_one = || format!("the model's reply is not a chat completion: {:.200}", reply.text());
    let mut completion: Value = reply.parse().map_err(|_| not_one())?;
    let choices =
        completion.get_mut("choices").and_then(Value::as_array_mut).filter(|choices| !choices.is_empty());
    for choice in choices.ok_or_else(not_one)? {
        let message = choice.get_mut("message").and_then(Value::as_object_mut).ok_or_else(not_one)?;
        for key in ["content", "tool_calls"] {
            message.entry(key).or_insert(Value::Null);
        }
    }
    Ok(completion)
}

/// The conversation goes on with exactly one result for each call, matched by an id that is each call's own.
fn next_request(talk: &Talk, message: &Value, results: Vec<String>) -> Result<Json, String> {
    let mut request: Map<String, Value> = talk.request.parse().map_err(|error| error.message)?;
    let (mut calls, mut told) = (Vec::<Value>::new(), Vec::new());
    for (position, (call, content)) in
        message["tool_calls"].as_array().into_iter().flatten().zip(results).enumerate()
    {
        let own = call["id"]
            .as_str()
            .filter(|id| !id.is_empty() && calls.iter().all(|earlier| earlier["id"] != *id));
        let id = own.map_or_else(|| format!("call_{}_{position}", talk.turn), Into::into);
        // Servers refuse a history in which a call's arguments are not the text of a JSON object.
        let arguments = match &call["function"]["arguments"] {
            Value::String(text) if serde_json::from_str::<Map<String, Value>>(text).is_ok() => text.clone(),
            map @ Value::Object(_) => map.to_string(),
            _ => "{}".into(),
        };
        let mut echoed = call.as_object().cloned().unwrap_or_default();
        let function =
            json!({"name": call["function"]["name"].as_str().unwrap_or("unnamed"), "arguments": arguments});
        echoed.extend([
            ("id".into(), json!(id)),
            ("type".into(), json!("function")),
            ("function".into(), function),
        ]);
        calls.push(echoed.into());
        told.push(json!({"role": "tool", "tool_call_id": id, "content": content}));
    }
    let mut said = message.as_object().cloned().unwrap_or_default();
    said.retain(|key, value| key == "content" || !value.is_null());
    said.extend([("role".into(), json!("assistant")), ("tool_calls".into(), calls.into())]);
    request["messages"]
        .as_array_mut()
        .ok_or("the request has no messages")?
        .extend(std::iter::once(said.into()).chain(told));
    // A forced choice would never let the model answer.
    request.shift_remove("tool_choice");
    Ok(Json::of(&request))
}

fn output(prompt: &Prompt, talk: &Talk, completion: Value) -> Result<Json, String> {
    #[derive(serde::Deserialize)]
    struct Asked {
        response_format: Value,
    }
    let format = talk.request.parse::<Asked>().map(|asked| asked.response_format).unwrap_or_default();
    let choices = completion["choices"].as_array().map_or(&[][..], Vec::as_slice);
    let has_calls =
        |choice: &Value| choice["message"]["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty());
    for choice in choices.iter().filter(|choice| !has_calls(choice)) {
        if talk.is_capped && choice["finish_reason"] == "length" {
            return Err(format!(
                "the answer was cut off at {DEFAULT_MAX_TOKENS} tokens; set `max_tokens` in `settings`"
            ));
        }
        if format["type"] == "json_schema" || format["type"] == "json_object" {
            let value = serde_json::from_str(choice["message"]["content"].as_str().unwrap_or_default());
            let value = value.map_err(|cause| {
                format!("the answer is not the JSON that `response_format` asks for: {cause}")
            })?;
            let schema = format["json_schema"].get("schema").cloned().map(Schema::new);
            schema
                .map_or(Ok(()), |schema| schema.check(&value))
                .map_err(|why| format!("the answer breaks the schema of `response_format`: {why}"))?;
        }
    }
    match choices {
        _ if !prompt.unwrap => Ok(Json::of(&completion)),
        [only]
            if only["finish_reason"] == "content_filter"
                || !has_calls(only) && only["message"]["content"].is_null() =>
        {
            Err(format!(
                "the model gave no answer: it ended with {}, and its refusal is {:.200}",
                only["finish_reason"],
                only["message"]["refusal"].to_string()
            ))
        }
        [only] if !has_calls(only) => Ok(Json::of(&only["message"]["content"])),
        [_] => Err("`unwrap` needs an answer, and the model called a tool; set `auto_run_tools`".into()),
        _ => Err("`unwrap` needs one choice, and the model gave several".into()),
    }
}
