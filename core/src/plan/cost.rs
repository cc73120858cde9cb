//! The most that a plan can cost, as far as its definition and input tell. Attempts that end in doubt come on top.

use super::{Body, Plan, TargetRef};
use crate::Json;
use crate::estate::Action;
use crate::graph::StepKind as GraphKind;
use crate::spend::in_dollars;
use crate::task::{Block, Program, Prompt, Step, StepKind};
use countersign_expr::{Env, Spent};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorstCase {
    /// Absent if the plan itself sets no bound.
    pub cost_micro_usd: Option<i64>,
    pub detail: String,
}

/// A bound, or why there is none.
type Bound = Result<i64, &'static str>;

/// Steps looked at, each time that a loop or a subworkflow comes to them.
const EFFORT: usize = 200_000;
const FUEL: usize = 5_000_000;

impl Plan {
    pub fn worst_case(&self) -> Option<WorstCase> {
        let priced =
            |action: &&Action| action.cost_micro_usd > 0 || action.chat().is_some() && action.can_spend();
        let actions = || self.targets.values().flatten().filter_map(|target| target.action.as_deref());
        if actions().find(priced).is_none() {
            let detail = "its models have no `price`, so no budget counts them".into();
            return actions()
                .any(|action| action.chat().is_some())
                .then_some(WorstCase { cost_micro_usd: None, detail });
        }
        let bound = self.bound();
        let detail = match (bound, self.budget.cost_micro_usd) {
            (Ok(most), _) => format!("at most {}", in_dollars(most)),
            (Err(why), Some(_)) => format!("only the budget bounds it: {why}"),
            (Err(why), None) => format!("nothing bounds it, so give the run a budget: {why}"),
        };
        Some(WorstCase { cost_micro_usd: bound.ok(), detail })
    }

    fn bound(&self) -> Bound {
        match &self.body {
            Body::Task(program) => {
                let mut walk = Walk {
                    plan: self,
                    program,
                    entered: Vec::new(),
                    effort: 0,
                    lacks: false.into(),
                    spent: Spent::default(),
                };
                walk.block(program.workflows["main"], walk.input())
            }
            Body::Graph(steps) => {
                sum(steps.iter().filter(|step| !self.is_kept(&step.r#ref)).map(|step| match step.kind {
                    GraphKind::Task { .. } => self.of_embedded(step).map_or(Ok(0), |plan| plan.bound()),
                    _ => Ok(step.kind.target().map_or(0, |target| self.fixed_cost(&target))),
                }))
            }
        }
    }

    fn action(&self, reference: &TargetRef) -> Option<&Action> {
        self.target(reference)?.action.as_deref()
    }

    fn fixed_cost(&self, reference: &TargetRef) -> i64 {
        self.action(reference).map_or(0, |action| action.cost_micro_usd as i64)
    }
}

fn sum(mut bounds: impl Iterator<Item = Bound>) -> Bound {
    bounds.try_fold(0, |all: i64, bound| Ok(all.saturating_add(bound?)))
}

/// Follows a task with `_` in hand for as long as it comes from the input alone.
struct Walk<'a> {
    plan: &'a Plan,
    program: &'a Program,
    entered: Vec<Block>,
    effort: usize,
    /// Whether the last evaluation asked for a name that only running gives.
    lacks: std::cell::Cell<bool>,
    spent: Spent,
}

impl Walk<'_> {
    /// Null stands for any input.
    fn input(&self) -> Option<Json> {
        Some(self.plan.input.clone()).filter(|input| *input != Json::null())
    }

    fn known<T>(
        &self,
        value: Option<&Json>,
        work: impl FnOnce(&Json, &Env) -> Result<T, String>,
    ) -> Option<T> {
        self.lacks.set(false);
        let names = |name: &str| {
            let found = match name {
                "_" => value.cloned(),
                "arguments" => self.input(),
                _ => None,
            };
            self.lacks.set(self.lacks.get() || found.is_none() && self.program.names.contains(name));
            found?.data()
        };
        // An identity template gives this back without looking at any name.
        let unknown = Json::of("");
        self.spent.chance.set(false);
        let result =
            work(value.unwrap_or(&unknown), &Env { names: &names, now_ms: 0, seed: 0, spent: &self.spent });
        result.ok().filter(|_| !self.spent.chance.get())
    }

    fn value_of(&self, template: &crate::task::Template, value: Option<&Json>) -> Option<Json> {
        self.known(value, |input, env| template.eval(input, env))
            .filter(|_| value.is_some() || !template.has_identity())
    }

    fn block(&mut self, block: Block, mut value: Option<Json>) -> Bound {
        if self.entered.contains(&block) || self.entered.len() > crate::limits::NESTING {
            return Err("a subworkflow calls itself");
        }
        self.entered.push(block);
        let bound = sum(self.program.blocks[block].iter().map(|step| {
            let bound = self.step(step, value.as_ref());
            value = match &step.kind {
                StepKind::Evaluate(template) | StepKind::Set(template) => {
                    self.value_of(template, value.as_ref())
                }
                StepKind::Log(_) | StepKind::Sleep(_) => value.take(),
                _ => None,
            };
            bound
        }));
        self.entered.pop();
        bound
    }

    fn step(&mut self, step: &Step, value: Option<&Json>) -> Bound {
        self.effort += 1;
        if self.effort > EFFORT || self.spent.fuel.get() >= FUEL {
            return Err("it has too many steps to add up");
        }
        let is_priced = |target| self.plan.action(target).is_some_and(Action::can_spend);
        if !self.program.within(step).into_iter().flat_map(|step| self.plan.reached_by(step)).any(is_priced) {
            return Ok(0);
        }
        match &step.kind {
            StepKind::Call { tool, .. } => {
                Ok(tool.target.as_ref().map_or(0, |target| self.plan.fixed_cost(target)))
            }
            StepKind::Prompt(prompt) => self.prompt(step, prompt, value),
            StepKind::Workflow { name, arguments } => {
                self.block(self.program.workflows[name], self.value_of(arguments, value))
            }
            StepKind::Choose(cases) => cases
                .iter()
                .try_fold(0, |most: i64, case| Ok(most.max(self.block(case.body, value.cloned())?))),
            StepKind::Loop(repeat) => {
                let Some(items) = &repeat.items else {
                    return sum(repeat.bodies.iter().map(|body| self.block(*body, value.cloned())));
                };
                let list = self
                    .known(value, |input, env| items.items(input, env))
                    .filter(|_| value.is_some() || !items.has_identity());
                let items: Vec<Json> = list
                    .and_then(|list| list.parse().ok())
                    .ok_or("a loop's length is not known before it runs")?;
                sum(items.into_iter().map(|item| self.block(repeat.bodies[0], Some(item))))
            }
            _ => Ok(0),
        }
    }

    fn prompt(&self, step: &Step, prompt: &Prompt, value: Option<&Json>) -> Bound {
        let settings = self
            .value_of(&prompt.settings, value)
            .ok_or("a prompt's settings are not known before it runs")?;
        let (model, settings) =
            self.program.settle(&settings).map_err(|_| "a prompt's settings are not valid")?;
        let Some(chat) = self.plan.action(&model).and_then(Action::chat) else { return Ok(0) };
        let turns = if prompt.runs_tools() { prompt.max_turns as i64 } else { 1 };
        if turns > 1 && self.plan.reached_by(step).any(|target| self.plan.fixed_cost(target) > 0) {
            return Err("a model chooses how often to call a tool that costs money");
        }
        let messages = self.value_of(&prompt.messages, value);
        let is_certain =
            value.is_some() && !self.lacks.get() && !self.spent.chance.get() && self.spent.fuel.get() < FUEL;
        if messages.is_none() && is_certain {
            // It fails before anything is sent.
            return Ok(0);
        }
        let messages = messages.filter(|_| turns == 1);
        if messages.is_none() && chat.max_input_tokens.is_none() && chat.input_price > 0 {
            return Err("a prompt's length is not known, and its model has no `max_input_tokens`");
        }
        let given = messages.clone().unwrap_or(Json::of(""));
        let (request, _) =
            prompt.request(self.plan, chat, settings, &given).map_err(|_| "a prompt is not valid")?;
        let bytes = messages.map_or(u64::MAX, |_| Json::of(&request).text().len() as u64);
        Ok(chat.price(chat.most_usage(&request, bytes)).saturating_mul(turns))
    }
}
